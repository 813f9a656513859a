//! This router's streams to the others, which carry its clients' calls there and bring back news of their agents.

use std::{collections::HashMap, time::Duration};

use futures::StreamExt;
use prost::Message;
use reach_host::Urls;
use reach_proto::{
    batched,
    internal::{
        LiveRouter, Notice, Redirect, RelayRequest, RelayResponse, notice::Kind,
        relay_service_client::RelayServiceClient,
    },
    roomy,
};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    engine::Engine,
    outbox::{Note, Outbox},
    relay,
    rules::{Event, Key, Submission, Waiter},
};

/// The routers to which a stream is open, by id.
#[derive(Clone, Default)]
pub struct Peers(watch::Sender<HashMap<String, PeerLink>>);

/// One stream. Its queue is bounded by the open calls.
#[derive(Clone)]
pub struct PeerLink(mpsc::UnboundedSender<(Kind, Option<Waiting>)>);

/// A waiter that has been sent to a peer. If it is dropped unanswered, as when the stream breaks, it asks again.
struct Waiting {
    outbox: Option<Outbox>,
    serial: i64,
}

/// The tasks that keep the streams open, one for each live router.
pub struct Dialler {
    pub keys: Option<reach_auth::Keys>,
    pub peers: Peers,
    pub engine: Engine,
    pub tasks: HashMap<String, AbortOnDropHandle<()>>,
}

const RECONNECT: Duration = Duration::from_millis(200);
/// A peer that stays out of reach for this many tries, which outlast its lease, is worth a warning.
const QUIET_TRIES: u32 = 50;

impl Peers {
    pub fn link(&self, router: &str) -> Option<PeerLink> {
        self.0.borrow().get(router).cloned()
    }

    pub fn linked(&self) -> Vec<String> {
        self.0.borrow().keys().cloned().collect()
    }

    /// Completes once no other router can be reached.
    pub async fn alone(&self) {
        let _ = self.0.subscribe().wait_for(HashMap::is_empty).await;
    }
}

impl PeerLink {
    pub fn open(&self, key: &Key, submission: Option<&Submission>, waiter: Waiter) {
        let notice = Kind::Open(relay::pack(key, submission, &waiter));
        let _ = self.0.send((notice, Some(Waiting { outbox: Some(waiter.outbox), serial: waiter.serial })));
    }

    pub fn hang_up(&self, serial: i64) {
        self.tell(Kind::HangUp(serial));
    }

    /// Sends a notice that may be lost.
    pub fn tell(&self, notice: Kind) {
        let _ = self.0.send((notice, None));
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(outbox) = &self.outbox {
            // No router has this id, so the line pauses, and then asks its own.
            outbox.put(self.serial, Note::Redirect(Box::new(Redirect { router_id: "?".into(), ..Default::default() })));
        }
    }
}

impl Dialler {
    pub fn follow(&mut self, routers: &[LiveRouter]) {
        self.tasks.retain(|id, _| routers.iter().any(|router| router.router_id == *id));
        for LiveRouter { router_id, url } in routers {
            // The router of `reach dev` has no address.
            if let (false, Ok(url)) = (self.tasks.contains_key(router_id), url.parse()) {
                let stream =
                    keep_open(self.peers.clone(), self.engine.clone(), router_id.clone(), url, self.keys.clone());
                self.tasks.insert(router_id.clone(), AbortOnDropHandle::new(tokio::spawn(stream)));
            }
        }
    }
}

async fn keep_open(peers: Peers, engine: Engine, router: String, url: Urls, keys: Option<reach_auth::Keys>) {
    let (mut client, mut tries) = (roomy!(client RelayServiceClient::new(url.connect(keys.as_ref()))), 0);
    loop {
        let mut stream = Stream { peers: &peers, engine: &engine, router: &router, waiting: HashMap::new() };
        let ended = stream.run(&mut client).await;
        tries = if peers.link(&router).is_some() { 0 } else { tries + 1 };
        drop(stream);
        if let (QUIET_TRIES, Err(status)) = (tries, ended) {
            let cause = status.message();
            tracing::warn!(
                "the router at {url} cannot be reached, nor its agents; check its REACH_ADVERTISE_URL: {cause}"
            );
        }
        tokio::time::sleep(RECONNECT).await;
    }
}

struct Stream<'a> {
    peers: &'a Peers,
    engine: &'a Engine,
    router: &'a str,
    waiting: HashMap<i64, Waiting>,
}

impl Stream<'_> {
    async fn run(&mut self, client: &mut RelayServiceClient<reach_host::Channel>) -> Result<(), tonic::Status> {
        let ((link, mut queued), (sender, mut outgoing)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let notices = futures::stream::poll_fn(move |context| outgoing.poll_recv(context));
        let frames = batched(notices, |frame: &mut RelayRequest, kind| {
            frame.notices.push_mut(Notice { kind: Some(kind) }).encoded_len()
        });
        let mut request = tonic::Request::new(frames);
        // A router that has taken over the address must not be taken for the one that had it.
        request.metadata_mut().insert(relay::ROUTER_HEADER, self.router.parse().expect("an id is hex digits"));
        let mut answers = client.relay(request).await?.into_inner();
        self.peers.0.send_modify(|links| drop(links.insert(self.router.to_owned(), PeerLink(link))));
        loop {
            tokio::select! {
                Some((notice, waiting)) = queued.recv() => {
                    if let Kind::HangUp(serial) = &notice {
                        self.waiting.remove(serial);
                    }
                    self.waiting.extend(waiting.map(|waiting| (waiting.serial, waiting)));
                    let _ = sender.send(notice);
                }
                answer = answers.next() => match answer {
                    Some(answer) => self.take(answer?),
                    None => return Ok(()),
                },
            }
        }
    }

    fn take(&mut self, RelayResponse { events, redirects, slots }: RelayResponse) {
        slots
            .into_iter()
            .for_each(|report| self.engine.send(Event::PeerReported(self.router.to_owned(), Some(report))));
        let events =
            events.into_iter().filter_map(|event| Some((event.id, event.is_last(), Note::Event(event.event?))));
        let redirects = redirects.into_iter().map(|redirect| (redirect.id, true, Note::Redirect(Box::new(redirect))));
        for (serial, last, note) in events.chain(redirects) {
            let outbox = match last {
                true => self.waiting.remove(&serial).and_then(|mut waiting| waiting.outbox.take()),
                false => self.waiting.get(&serial).and_then(|waiting| waiting.outbox.clone()),
            };
            if let Some(outbox) = outbox {
                outbox.put(serial, note);
            }
        }
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.peers.0.send_modify(|links| drop(links.remove(self.router)));
        self.engine.send(Event::PeerReported(self.router.to_owned(), None));
    }
}
