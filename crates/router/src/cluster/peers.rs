//! The handles through which the rest of the router uses its streams to other routers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use reach_clients::Channel;
use reach_proto::{
    ids::RouterId,
    internal::{ListLoadedCallsRequest, Redirect, notice::Kind as Notice, relay_service_client::RelayServiceClient},
    v1::CallResponse,
};
use tokio::sync::{mpsc, watch};

use super::relayed_waiter;
use crate::rules::{CallKey, Submission, ToClient, Waiter, WaiterId};

/// No router has this id. A waiter that is redirected to it pauses, and then asks its own router.
const NO_ROUTER: &str = "none";
const LISTING_TIMEOUT: Duration = Duration::from_secs(2);

/// The routers to which a stream is open.
#[derive(Clone, Default)]
pub struct Peers(watch::Sender<HashMap<RouterId, PeerStream>>);

/// One stream. Its queue is bounded by the open calls.
#[derive(Clone)]
pub struct PeerStream {
    pub(super) notices: mpsc::UnboundedSender<(Notice, Option<SentWaiter>)>,
    pub(super) client: Arc<RelayServiceClient<Channel>>,
}

/// A waiter that has been sent to a peer. If it is dropped unanswered, as when the stream breaks, it asks again.
pub(super) struct SentWaiter {
    pub waiter: Waiter,
    is_answered: bool,
}

impl Peers {
    pub fn stream_to(&self, router: &RouterId) -> Option<PeerStream> {
        self.0.borrow().get(router).cloned()
    }

    pub fn connected(&self) -> Vec<RouterId> {
        self.0.borrow().keys().cloned().collect()
    }

    /// Gives `None` if the router does not answer.
    pub async fn list_loaded_calls(
        &self,
        router: &RouterId,
        request: ListLoadedCallsRequest,
    ) -> Option<Vec<CallResponse>> {
        let mut client = RelayServiceClient::clone(&self.stream_to(router)?.client);
        let answer = tokio::time::timeout(LISTING_TIMEOUT, client.list_loaded_calls(request)).await;
        Some(answer.ok()?.ok()?.into_inner().calls)
    }

    /// Completes once no other router can be reached.
    pub async fn none_left(&self) {
        let _ = self.0.subscribe().wait_for(HashMap::is_empty).await;
    }

    pub(super) fn add(&self, router: &RouterId, stream: PeerStream) {
        self.0.send_modify(|streams| {
            streams.insert(router.clone(), stream);
        });
    }

    pub(super) fn remove(&self, router: &RouterId) {
        self.0.send_modify(|streams| {
            streams.remove(router);
        });
    }
}

impl PeerStream {
    pub fn open(&self, key: &CallKey, submission: Option<&Submission>, waiter: Waiter) {
        let notice = Notice::Open(relayed_waiter::new(key, submission, &waiter));
        let _ = self.notices.send((notice, Some(SentWaiter { waiter, is_answered: false })));
    }

    pub fn hang_up(&self, waiter: WaiterId) {
        self.notify(Notice::HangUp(waiter.0));
    }

    /// Sends a notice that may be lost.
    pub fn notify(&self, notice: Notice) {
        let _ = self.notices.send((notice, None));
    }
}

impl SentWaiter {
    pub fn tell(&self, message: ToClient) {
        self.waiter.client.send((self.waiter.id, message));
    }

    pub fn give_last_answer(mut self, message: ToClient) {
        self.is_answered = true;
        self.tell(message);
    }
}

impl Drop for SentWaiter {
    fn drop(&mut self) {
        if !self.is_answered {
            self.tell(ToClient::Redirect(Box::new(Redirect { router_id: NO_ROUTER.into(), ..Redirect::default() })));
        }
    }
}
