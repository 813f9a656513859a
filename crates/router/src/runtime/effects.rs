//! Does what the rules ask. Nothing here waits: each answer comes back to the rules as an event.

use std::time::Duration;

use reach_host::Tasks;
use reach_sql::Batcher;
use tokio::sync::mpsc;

use super::{engine_handle::EngineHandle, requests::Requests};
use crate::{
    cluster::Peers,
    rules::{Effect, Event, Order, Recipient},
    store::{Access, Accessed, Ledger},
    telemetry,
};

const DATABASE_RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct Effects {
    engine: EngineHandle,
    /// Reads have a queue of their own, so that they do not wait for commits.
    reader: Batcher<Ledger>,
    writer: Batcher<Ledger>,
    requests: Requests,
    nested_calls: mpsc::UnboundedSender<Order>,
    peers: Peers,
}

impl Effects {
    pub fn start(
        ledger: &Ledger,
        engine: EngineHandle,
        requests: Requests,
        nested_calls: mpsc::UnboundedSender<Order>,
        peers: Peers,
        tasks: &Tasks,
    ) -> Self {
        let start_batcher = |name| {
            let (batcher, task) = Batcher::new(&ledger.db, ledger.clone());
            tasks.spawn(name, task);
            batcher
        };
        Self {
            engine,
            reader: start_batcher("ledger reader"),
            writer: start_batcher("ledger writer"),
            requests,
            nested_calls,
            peers,
        }
    }

    pub fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Read(key) => self.access(Access::Read(key)),
            Effect::Write(key, row, side_writes) => self.access(Access::Write(key, row, side_writes)),
            Effect::Journal(key, journal_id, access) => self.access(Access::Journal(key, journal_id, access)),
            Effect::ToClient(client, waiter, message) => client.send((waiter, message)),
            Effect::ToAgent(agent, message) => agent.send(message),
            Effect::ToPeer(router, notice) => {
                if let Some(stream) = self.peers.stream_to(&router) {
                    stream.notify(*notice);
                }
            }
            Effect::OpenGate { call, member, ask, is_for_stored_call } => {
                self.requests.open_gate(call, member, *ask, is_for_stored_call);
            }
            Effect::FollowGate { call, member, approval, is_for_stored_call } => {
                self.requests.follow_gate(call, member, approval, is_for_stored_call);
            }
            Effect::LeaveGate(call) => self.requests.leave_gate(&call),
            Effect::Order(Order::Ask { follower, member, ask }) => self.requests.ask(follower, member, ask),
            Effect::Order(Order::FollowRequest { follower, member, req_id }) => {
                self.requests.follow_ask(follower, member, req_id);
            }
            // That task is gone only when the process is ending.
            Effect::Order(order) => drop(self.nested_calls.send(order)),
        }
    }

    fn access(&self, access: Access) {
        let batcher = if access.is_write() { &self.writer } else { &self.reader };
        access_row(self.engine.clone(), batcher.clone(), access);
    }
}

/// Reads or writes a row, however long the database is away.
fn access_row(engine: EngineHandle, batcher: Batcher<Ledger>, access: Access) {
    batcher.clone().submit(access, move |access, accessed| {
        let key = access.key().clone();
        match accessed {
            Ok(Accessed::Written) => {
                engine.send(Event::RowWritten(key));
                if let Access::Write(key, row, _) = &access {
                    telemetry::call_stored(key, &row.record);
                }
            }
            Ok(Accessed::Found(row)) => engine.send(Event::RowFound(key, row)),
            Ok(Accessed::Journal(answer)) => engine.send(Event::JournalAnswered(key, answer)),
            Err(error) => {
                engine.send(Event::DatabaseFailed(key, error.into()));
                tokio::spawn(async move {
                    tokio::time::sleep(DATABASE_RETRY_PAUSE).await;
                    access_row(engine, batcher, access);
                });
            }
        }
    });
}
