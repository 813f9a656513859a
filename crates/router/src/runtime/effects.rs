//! Does what the rules ask. Nothing here waits: each answer comes back to the rules as an event.

use std::time::Duration;

use reach_host::Tasks;
use reach_sql::Batcher;
use tokio::sync::mpsc;

use super::{engine_handle::EngineHandle, requests::Requests};
use crate::{
    cluster::Peers,
    rules::{Effect, EntryEffect, Event},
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
    nested_calls: mpsc::UnboundedSender<EntryEffect>,
    peers: Peers,
}

impl Effects {
    pub fn start(
        ledger: &Ledger,
        engine: EngineHandle,
        requests: Requests,
        nested_calls: mpsc::UnboundedSender<EntryEffect>,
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

    pub fn carry_out(&mut self, effects: impl Iterator<Item = Effect>) {
        let mut accesses = Vec::new();
        for effect in effects {
            self.start_or_gather(effect, &mut accesses);
        }
        let reads = accesses.extract_if(.., |access| !access.is_write()).collect();
        access_rows(&self.engine, &self.writer, accesses);
        access_rows(&self.engine, &self.reader, reads);
    }

    fn start_or_gather(&mut self, effect: Effect, accesses: &mut Vec<Access>) {
        match effect {
            Effect::Read(key) => accesses.push(Access::Read(key)),
            Effect::Write(key, row, side_writes) => accesses.push(Access::Write(key, row, side_writes)),
            Effect::Journal(key, journal_id, access) => accesses.push(Access::Journal(key, journal_id, access)),
            Effect::ToClient(client, waiter, message) => client.send((waiter, *message)),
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
            Effect::ForEntry(EntryEffect::Ask { follower, member, ask }) => self.requests.ask(follower, member, ask),
            Effect::ForEntry(EntryEffect::FollowRequest { follower, member, req_id }) => {
                self.requests.follow_ask(follower, member, req_id);
            }
            // That task is gone only when the process is ending.
            Effect::ForEntry(effect) => drop(self.nested_calls.send(effect)),
        }
    }
}

/// Reads or writes rows, however long the database is away.
fn access_rows(engine: &EngineHandle, batcher: &Batcher<Ledger>, accesses: Vec<Access>) {
    if accesses.is_empty() {
        return;
    }
    let engine = engine.clone();
    let batcher_for_retries = batcher.clone();
    batcher.submit_all(accesses, move |answered| {
        let mut events = Vec::with_capacity(answered.len());
        let mut written = Vec::with_capacity(answered.len());
        let mut failed = Vec::new();
        for (access, accessed) in answered {
            let key = access.key().clone();
            match accessed {
                Ok(Accessed::Written(mut receipt)) => {
                    let own_usage = receipt.as_mut().map(|receipt| std::mem::take(&mut receipt.own_usage));
                    events.push(Event::RowWritten(key, receipt));
                    written.push((access, own_usage.unwrap_or_default()));
                }
                Ok(Accessed::Found(row)) => events.push(Event::RowFound(key, row)),
                Ok(Accessed::Journal(answer)) => events.push(Event::JournalAnswered(key, answer)),
                Err(error) => {
                    events.push(Event::DatabaseFailed(key, error.into()));
                    failed.push(access);
                }
            }
        }
        engine.send_all(events);
        for (access, own_usage) in &written {
            if let Access::Write(key, row, _) = access {
                telemetry::call_stored(key, &row.record, own_usage);
            }
        }
        if !failed.is_empty() {
            tokio::spawn(async move {
                tokio::time::sleep(DATABASE_RETRY_PAUSE).await;
                access_rows(&engine, &batcher_for_retries, failed);
            });
        }
    });
}
