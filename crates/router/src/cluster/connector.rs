//! Keeps a stream open to each router whose lease holds.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use prost::Message;
use reach_clients::{Channel, Credentials, Urls};
use reach_proto::{
    batched,
    ids::RouterId,
    internal::{
        self, LiveRouter, RelayRequest, RelayResponse, notice::Kind as Notice, relay_service_client::RelayServiceClient,
    },
    with_message_limits,
};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::{PeerStream, Peers, peers::SentWaiter};
use crate::rules::{Event, Recipient, ToClient, WaiterId};

/// Has the id of the router that a stream is meant for.
pub const ROUTER_HEADER: &str = "reach-router";

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// A peer that stays out of reach for this many tries, which outlast its lease, is worth a warning.
const TRIES_BEFORE_WARNING: u32 = 50;

#[derive(Clone)]
pub struct Connector {
    pub credentials: Credentials,
    pub peers: Peers,
    pub rules: Arc<dyn Recipient<Event>>,
}

impl Connector {
    pub async fn follow(self, mut live_peers: watch::Receiver<Vec<LiveRouter>>) -> anyhow::Result<()> {
        let mut tasks = HashMap::<String, AbortOnDropHandle<()>>::new();
        loop {
            let routers = live_peers.borrow_and_update().clone();
            tasks.retain(|id, _| routers.iter().any(|router| router.router_id == *id));
            for LiveRouter { router_id, url } in routers {
                // The router of `reach dev` has no address.
                let Ok(url) = url.parse() else { continue };
                let stream = self.clone().keep_open(router_id.as_str().into(), url);
                tasks.entry(router_id).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(stream)));
            }
            if live_peers.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    async fn keep_open(self, router: RouterId, url: Urls) {
        let channel = match url.connect(&self.credentials) {
            Ok(channel) => channel,
            Err(error) => return tracing::error!("another router cannot be reached, nor its agents: {error}"),
        };
        let mut client = with_message_limits!(client RelayServiceClient::new(channel));
        let mut failed_tries = 0;
        loop {
            let mut stream = OpenStream { connector: &self, router: &router, waiters: HashMap::new() };
            let ending = stream.run(&mut client).await;
            let had_connected = self.peers.stream_to(&router).is_some();
            drop(stream);
            failed_tries = if had_connected { 0 } else { failed_tries + 1 };
            if let Err(status) = ending
                && failed_tries == TRIES_BEFORE_WARNING
            {
                let cause = status.message();
                tracing::warn!(
                    "the router at {url} cannot be reached, nor its agents; check its REACH_ADVERTISE_URL: {cause}"
                );
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

/// One stream, with the waiters that have gone over it. Dropping it sends them back to their own router.
struct OpenStream<'a> {
    connector: &'a Connector,
    router: &'a RouterId,
    waiters: HashMap<WaiterId, SentWaiter>,
}

impl OpenStream<'_> {
    async fn run(&mut self, client: &mut RelayServiceClient<Channel>) -> Result<(), Status> {
        let (to_peer, mut unsent) = mpsc::unbounded_channel();
        let notices = futures::stream::poll_fn(move |context| unsent.poll_recv(context));
        let frames = batched(notices, |frame: &mut RelayRequest, notice| {
            frame.notices.push_mut(internal::Notice { kind: Some(notice) }).encoded_len()
        });
        let mut request = tonic::Request::new(frames);
        // A router that has taken over the address must not be taken for the one that had it.
        request.metadata_mut().insert(ROUTER_HEADER, self.router.parse().expect("an id is hex digits"));
        let mut answers = client.relay(request).await?.into_inner();

        let (stream, mut queued) = mpsc::unbounded_channel();
        self.connector.peers.add(self.router, PeerStream { notices: stream, client: Arc::new(client.clone()) });
        loop {
            tokio::select! {
                Some((notice, sent)) = queued.recv() => {
                    if let Notice::HangUp(id) = &notice {
                        self.waiters.remove(&WaiterId(*id));
                    }
                    self.waiters.extend(sent.map(|sent| (sent.waiter.id, sent)));
                    let _ = to_peer.send(notice);
                }
                answer = answers.next() => match answer {
                    Some(answer) => self.pass_on(answer?),
                    None => return Ok(()),
                },
            }
        }
    }

    fn pass_on(&mut self, RelayResponse { events, redirects, slots }: RelayResponse) {
        for report in slots {
            self.connector.rules.send(Event::PeerReported(self.router.clone(), report));
        }
        for event in events {
            let id = WaiterId(event.id);
            let is_last = event.is_last();
            let Some(message) = event.event.map(ToClient::Event) else { continue };
            if is_last {
                self.give_last_answer(id, message);
            } else if let Some(sent) = self.waiters.get(&id) {
                sent.tell(message);
            }
        }
        for redirect in redirects {
            self.give_last_answer(WaiterId(redirect.id), ToClient::Redirect(Box::new(redirect)));
        }
    }

    fn give_last_answer(&mut self, id: WaiterId, message: ToClient) {
        if let Some(sent) = self.waiters.remove(&id) {
            sent.give_last_answer(message);
        }
    }
}

impl Drop for OpenStream<'_> {
    fn drop(&mut self) {
        self.connector.peers.remove(self.router);
        self.connector.rules.send(Event::PeerDisconnected(self.router.clone()));
    }
}
