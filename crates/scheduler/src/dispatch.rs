//! The one stream that carries every run's calls to the router. Whatever has no outcome is sent again until it has one.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use futures::StreamExt;
use prost::Message;
use reach_graph::Event;
use reach_host::Channel;
use reach_proto::{
    Code, batched,
    internal::{DispatchRequest, DispatchResponse, Order, dispatch_service_client::DispatchServiceClient},
    v1::call_event,
};
use tokio::{sync::mpsc, time::Instant};

/// Where a run hears of its calls.
pub type Inbox = mpsc::UnboundedSender<Event>;

/// A handle to the stream. Its queue is bounded by the runs' windows.
#[derive(Clone)]
pub struct Dispatch(mpsc::UnboundedSender<Command>);

enum Command {
    Send(Box<Order>, Inbox),
    /// This owner has let its run go.
    Forget(u32),
}

/// How soon a broken stream is opened again.
const RECONNECT: Duration = Duration::from_millis(100);
/// How soon a call is sent again that the router had no room or no database for.
const RESEND: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Orders {
    /// By id, which is the owner's number and then the call's.
    open: BTreeMap<i64, (Box<Order>, Inbox)>,
    later: VecDeque<(Instant, i64)>,
}

impl Dispatch {
    pub fn new(router: Channel) -> (Self, impl Future<Output = anyhow::Result<()>> + Send) {
        let (sender, mut commands) = mpsc::unbounded_channel();
        let task = async move {
            let (mut client, mut orders) =
                (reach_proto::roomy!(client DispatchServiceClient::new(router)), Orders::default());
            loop {
                if let Err(status) = orders.stream(&mut client, &mut commands).await {
                    tracing::debug!("the stream to the router ended: {status}");
                }
                tokio::time::sleep(RECONNECT).await;
            }
        };
        (Self(sender), task)
    }

    /// Sends an order of the owner with this number, in place of any with the same id.
    pub fn send(&self, owner: u32, mut order: Box<Order>, inbox: &Inbox) {
        order.id |= i64::from(owner) << 32;
        let _ = self.0.send(Command::Send(order, inbox.clone()));
    }

    pub fn forget(&self, owner: u32) {
        let _ = self.0.send(Command::Forget(owner));
    }
}

impl Orders {
    async fn stream(
        &mut self,
        client: &mut DispatchServiceClient<Channel>,
        commands: &mut mpsc::UnboundedReceiver<Command>,
    ) -> Result<(), tonic::Status> {
        let (sender, mut outgoing) = mpsc::unbounded_channel::<Order>();
        let frames = batched(
            futures::stream::poll_fn(move |context| outgoing.poll_recv(context)),
            |frame: &mut DispatchRequest, order| frame.orders.push_mut(order).encoded_len(),
        );
        let mut answers = client.dispatch(frames).await?.into_inner();
        let send = |order: &Order| drop(sender.send(order.clone()));
        self.later.clear();
        self.open.values().for_each(|(order, _)| send(order));
        let mut batch = Vec::new();
        loop {
            let due = self.later.front().map(|(at, _)| *at);
            tokio::select! {
                _ = commands.recv_many(&mut batch, 1024) => for command in batch.drain(..) {
                    match command {
                        Command::Send(order, inbox) => {
                            send(&order);
                            self.open.insert(order.id, (order, inbox));
                        }
                        Command::Forget(owner) => {
                            let first = i64::from(owner) << 32;
                            self.open.extract_if(first..=first | i64::from(u32::MAX), |_, _| true).for_each(drop);
                        }
                    }
                },
                answer = answers.next() => match answer {
                    Some(answer) => self.take(answer?),
                    None => return Ok(()),
                },
                () = async { tokio::time::sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {
                    while let Some((_, id)) = self.later.pop_front_if(|(at, _)| *at <= Instant::now()) {
                        self.open.get(&id).into_iter().for_each(|(order, _)| send(order));
                    }
                }
            }
        }
    }

    fn take(&mut self, answer: DispatchResponse) {
        for event in answer.events {
            let (id, mut last) = (event.id, event.is_last());
            let (Some(mut news), Some((_, inbox))) = (event.event, self.open.get(&id)) else { continue };
            if let call_event::Event::Error(error) = &mut news
                && matches!(error.kind(), Code::Unavailable | Code::Overloaded)
                && error.detail("model") != "missing"
            {
                self.later.push_back((Instant::now() + RESEND, id));
                (news, last) = (call_event::Event::Waiting(std::mem::take(&mut error.message)), false);
            }
            let _ = inbox.send(Event::Call(id as u32, Box::new(news)));
            if last {
                self.open.remove(&id);
            }
        }
        for shape in answer.shapes {
            if let Some((_, inbox)) = self.open.remove(&shape.id) {
                let _ = inbox.send(Event::Shape(shape.id as u32, shape));
            }
        }
    }
}
