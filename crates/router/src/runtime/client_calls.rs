//! One client's open calls, which it follows from router to router. Whatever is open when it is dropped has hung up.

use std::{collections::VecDeque, future::ready, sync::Arc, time::Duration};

use ahash::AHashMap;
use futures::{
    FutureExt, Stream, StreamExt,
    future::{AbortHandle, BoxFuture, abortable},
    stream::FuturesUnordered,
};
use reach_proto::{
    Code, Error,
    ids::RouterId,
    internal::{Redirect, ShapeAnswer},
    v1::{CallEvent, CallResponse, call_event},
};
use tonic::Status;

use super::{
    Router,
    client_outbox::{ClientOutbox, UnreadMessages},
    new_serial,
};
use crate::{
    cluster::PeerStream,
    rules::{CallKey, Event, Interest, Recipient, Submission, ToClient, Waiter, WaiterId},
    telemetry,
};

/// Routers whose views differ may send a waiter back and forth. After this many sends, each waits first.
const QUICK_SENDS: u32 = 4;
/// That wait, and how often a call is read whose router cannot be reached.
const RESEND_PAUSE: Duration = Duration::from_millis(100);

pub struct ClientCalls {
    router: Router,
    /// The client is another router, which follows redirects by itself.
    is_peer: bool,
    outbox: Arc<ClientOutbox>,
    unread: UnreadMessages,
    open: AHashMap<WaiterId, OpenCall>,
    waiters_by_client_id: AHashMap<i64, WaiterId>,
    /// Calls that wait for the model or the registry, or to be sent again. They hold up no others.
    preparing: FuturesUnordered<BoxFuture<'static, (WaiterId, Result<Prepared, Error>)>>,
    /// Ended calls whose results had no room. Only the first is being read.
    deferred: VecDeque<WaiterId>,
}

struct OpenCall {
    /// What the client calls it.
    client_id: i64,
    interest: Interest,
    /// Set if its preparing had to wait. A hang-up ends that wait.
    preparation: Option<AbortHandle>,
    /// Absent until it is prepared.
    key: Option<CallKey>,
    submission: Option<Arc<Submission>>,
    /// The peer that has its waiter.
    peer: Option<PeerStream>,
    sends: u32,
    /// A call that waits for a slot has no row, so a question about it goes to these routers in turn.
    unsearched: Option<Vec<RouterId>>,
}

/// What a client's request comes to.
pub enum Prepared {
    Submit(CallKey, Arc<Submission>),
    Ask(CallKey),
    /// As [`Ask`](Self::Ask), from a router that will look further if the call is not here.
    Search(CallKey),
    Shape(ShapeAnswer),
    Resend(RouterId),
}

#[expect(clippy::large_enum_variant, reason = "nearly every answer is an event")]
pub enum Answer {
    Event(CallEvent),
    /// Where a started call stands, with the client's id for it. A failure is a state like any other here.
    Stored(i64, Box<CallResponse>),
    Shape(ShapeAnswer),
    Redirect(Box<Redirect>),
    /// The answer to an empty batch.
    Keepalive,
    Broken(Status),
}

/// What the client does.
impl ClientCalls {
    pub fn new(router: &Router) -> Self {
        let (outbox, unread) = ClientOutbox::new();
        Self {
            router: router.clone(),
            is_peer: false,
            outbox,
            unread,
            open: AHashMap::default(),
            waiters_by_client_id: AHashMap::default(),
            preparing: FuturesUnordered::new(),
            deferred: VecDeque::new(),
        }
    }

    pub fn of_peer(router: &Router) -> Self {
        let mut calls = Self::new(router);
        calls.is_peer = true;
        calls
    }

    /// Opens a call under the client's id, in place of any other that has that id.
    pub fn open(
        &mut self,
        client_id: i64,
        interest: Interest,
        prepare: impl Future<Output = Result<Prepared, Error>> + Send + 'static,
    ) {
        let id = WaiterId(new_serial());
        let replaced = self.waiters_by_client_id.insert(client_id, id);
        self.open.insert(id, OpenCall::new(client_id, interest));
        let mut preparing = prepare.boxed();
        match (&mut preparing).now_or_never() {
            Some(answered @ (Err(_) | Ok(Prepared::Shape(_)))) => self.preparing.push(ready((id, answered)).boxed()),
            Some(prepared) => drop(self.take_prepared(id, prepared)),
            None => self.prepare_in_background(id, preparing),
        }
        // This comes last, so that a waiting call does not lose its last caller on the way.
        if let Some(replaced) = replaced {
            self.close(replaced);
        }
    }

    pub fn hang_up(&mut self, client_id: i64) {
        if let Some(id) = self.waiters_by_client_id.remove(&client_id) {
            self.close(id);
        }
    }

    /// The next answer to an open call. It is safe to cancel.
    pub async fn next(&mut self) -> Answer {
        loop {
            let (id, answer) = tokio::select! {
                biased;
                Some((id, prepared)) = self.preparing.next() => (id, self.take_prepared(id, prepared)),
                Some((id, message)) = self.unread.next() => (id, self.take_message(id, message)),
            };
            let Some(answer) = answer else { continue };
            let has_more = matches!(&answer, Answer::Event(event) if !event.is_last());
            if !has_more && let Some(call) = self.forget(id) {
                self.waiters_by_client_id.remove(&call.client_id);
                self.count_if_refusal(&call, &answer);
            }
            return answer;
        }
    }

    /// Serves a stream of batches. `take` opens a batch's calls. An empty batch is answered with a keepalive.
    pub fn serve<Batch: Default + PartialEq>(
        mut self,
        mut batches: impl Stream<Item = Result<Batch, Status>> + Unpin,
        mut take: impl FnMut(&mut Self, Batch),
    ) -> impl Stream<Item = Answer> {
        async_stream::stream! {
            let mut is_listening = true;
            while is_listening || !self.open.is_empty() {
                tokio::select! {
                    biased;
                    batch = batches.next(), if is_listening => match batch {
                        Some(Ok(batch)) => {
                            if batch == Batch::default() {
                                yield Answer::Keepalive;
                            }
                            take(&mut self, batch);
                            // A refused call holds its payload until it is answered, so answers must keep up with batches.
                            for _ in 0..self.open.len() {
                                let Some(answer) = self.next().now_or_never() else { break };
                                yield answer;
                            }
                        }
                        Some(Err(status)) => {
                            yield Answer::Broken(status);
                            break;
                        }
                        None => is_listening = false,
                    },
                    answer = self.next() => yield answer,
                }
            }
        }
    }
}

/// Following a call.
impl ClientCalls {
    fn prepare_in_background(&mut self, id: WaiterId, preparing: BoxFuture<'static, Result<Prepared, Error>>) {
        let (preparing, handle) = abortable(preparing);
        let hung_up = |_| Err(Code::Cancelled.error("the caller has hung up"));
        self.preparing.push(preparing.map(move |prepared| (id, prepared.unwrap_or_else(hung_up))).boxed());
        self.open.entry(id).and_modify(|call| call.preparation = Some(handle));
    }

    fn take_prepared(&mut self, id: WaiterId, prepared: Result<Prepared, Error>) -> Option<Answer> {
        let call = self.open.get_mut(&id)?;
        let mut router = None;
        match prepared {
            Err(error) => return Some(call.event(call_event::Event::Error(error))),
            Ok(Prepared::Shape(shape)) => return Some(Answer::Shape(ShapeAnswer { id: call.client_id, ..shape })),
            Ok(Prepared::Submit(key, submission)) => {
                call.key = Some(key);
                call.submission = Some(submission);
            }
            Ok(Prepared::Search(key)) => {
                call.key = Some(key);
                call.unsearched = Some(Vec::new());
            }
            Ok(Prepared::Ask(key)) => {
                call.key = Some(key);
                call.unsearched =
                    Some(self.router.peers.connected()).filter(|peers| !peers.is_empty() && !self.is_peer);
            }
            Ok(Prepared::Resend(to)) => router = Some(to),
        }
        self.send(id, router);
        None
    }

    fn take_message(&mut self, id: WaiterId, message: ToClient) -> Option<Answer> {
        let call = self.open.get_mut(&id)?;
        match message {
            ToClient::Event(call_event::Event::Response(response)) if call.interest == Interest::Stored => {
                return Some(Answer::Stored(call.client_id, Box::new(response)));
            }
            ToClient::Event(event) => return Some(call.event(event)),
            ToClient::Redirect(mut redirect) if self.is_peer => {
                redirect.id = call.client_id;
                return Some(Answer::Redirect(redirect));
            }
            ToClient::Redirect(redirect) if redirect.router_id.is_empty() => {
                // After the last peer, this router is asked once more, and then gives the final answer.
                let next = call.unsearched.as_mut().and_then(Vec::pop);
                if next.is_none() {
                    call.unsearched = None;
                }
                self.send(id, next);
            }
            ToClient::Redirect(redirect) => self.follow_redirect(id, *redirect),
            ToClient::ResultDeferred => self.defer(id),
        }
        None
    }

    fn follow_redirect(&mut self, id: WaiterId, redirect: Redirect) {
        let Some(call) = self.open.get_mut(&id) else { return };
        if let Some(placement) = redirect.placement
            && let Some(submission) = &mut call.submission
        {
            let submission = Arc::make_mut(submission);
            submission.placement = placement;
            submission.refusal = None;
            submission.needs_bids = false;
        }
        let router = RouterId::from(redirect.router_id);
        let is_reachable = router == self.router.id || self.router.peers.stream_to(&router).is_some();
        if is_reachable && call.sends < QUICK_SENDS {
            self.send(id, Some(router));
            return;
        }
        call.peer = None;
        self.preparing.push(tokio::time::sleep(RESEND_PAUSE).map(move |()| (id, Ok(Prepared::Resend(router)))).boxed());
    }

    fn defer(&mut self, id: WaiterId) {
        if self.deferred.front() != Some(&id) {
            self.deferred.push_back(id);
        }
        if self.deferred.front() == Some(&id) {
            self.send(id, None);
        }
    }

    /// Gives a waiter to a peer or, if there is no stream to that one, to this router's rules.
    fn send(&mut self, id: WaiterId, router: Option<RouterId>) {
        let Some(call) = self.open.get_mut(&id) else { return };
        let Some(key) = call.key.clone() else { return };
        let waiter = Waiter {
            client: self.outbox.clone(),
            id,
            interest: call.interest.clone(),
            submission_id: call.submission.as_ref().map_or(0, |submission| submission.record.submission_id),
            was_redirected: self.is_peer || call.sends > 0,
            is_searching: call.unsearched.is_some(),
        };
        call.sends += 1;
        call.peer = router.and_then(|router| self.router.peers.stream_to(&router));
        match (&call.peer, call.submission.clone()) {
            (Some(peer), submission) => peer.open(&key, submission.as_deref(), waiter),
            (None, Some(submission)) => self.router.engine.send(Event::Submitted(key, submission, waiter)),
            (None, None) => self.router.engine.send(Event::Asked(key, waiter)),
        }
    }

    fn close(&mut self, id: WaiterId) {
        match self.forget(id) {
            Some(OpenCall { peer: Some(peer), .. }) => peer.hang_up(id),
            Some(OpenCall { key: Some(key), submission, .. }) => {
                // The client of a nested call waits on that call's entry in its parent.
                if let Some(parent) = submission.and_then(|submission| submission.parent_to_ask(&key.team)) {
                    self.router.engine.send(Event::HungUp(parent, id));
                }
                self.router.engine.send(Event::HungUp(key, id));
            }
            Some(OpenCall { preparation: Some(preparation), .. }) => preparation.abort(),
            _ => {}
        }
    }

    fn forget(&mut self, id: WaiterId) -> Option<OpenCall> {
        let call = self.open.remove(&id);
        if self.deferred.front() == Some(&id) {
            while self.deferred.pop_front_if(|id| !self.open.contains_key(id)).is_some() {}
            if let Some(&next) = self.deferred.front() {
                self.send(next, None);
            }
        }
        call
    }

    fn count_if_refusal(&self, call: &OpenCall, answer: &Answer) {
        let is_own_caller =
            !self.is_peer && matches!(call.interest, Interest::Outcome | Interest::Events | Interest::Stored);
        if is_own_caller && let Answer::Event(CallEvent { event: Some(call_event::Event::Error(error)), .. }) = answer {
            telemetry::call_refused(error);
        }
    }
}

impl Drop for ClientCalls {
    fn drop(&mut self) {
        self.deferred.clear();
        for id in std::mem::take(&mut self.waiters_by_client_id).into_values() {
            self.close(id);
        }
    }
}

impl OpenCall {
    fn new(client_id: i64, interest: Interest) -> Self {
        Self {
            client_id,
            interest,
            preparation: None,
            key: None,
            submission: None,
            peer: None,
            sends: 0,
            unsearched: None,
        }
    }

    fn event(&self, event: call_event::Event) -> Answer {
        Answer::Event(CallEvent { id: self.client_id, event: Some(event), event_id: 0 })
    }
}

impl Answer {
    pub fn stored_event(id: i64, response: CallResponse) -> CallEvent {
        CallEvent { id, event: Some(call_event::Event::Response(response)), event_id: 0 }
    }
}
