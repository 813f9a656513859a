//! Tells calls of the endings that they depend on, wherever they are: those of requests, of nested calls and of parents.
//!
//! Each ending is stored until its call has stored the news. So no crash leaves a suspended call waiting for ever.

use std::{future::ready, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use reach_clients::Approvals;
use reach_proto::{
    Code, Error,
    internal::{FollowedRequest, NestedEnding, call_news::Kind as CallNews},
    names::{HUB, Team},
    v1::{CallEvent, CallResponse, Request, RequestStatus, call_event::Event},
};

use super::{Answer, ClientCalls, Prepared, Router};
use crate::rules::{CallKey, CallRow, Cancel, EntryState, Interest};

/// The pause between two rounds, so that a burst of endings shares one.
pub const PAUSE: Duration = Duration::from_millis(10);
/// How often the endings are read without a wake-up, for those of routers that have died.
const RE_READ: Duration = Duration::from_secs(3);
/// A call whose router cannot be reached is told in a later round.
const TELLING_TIMEOUT: Duration = Duration::from_secs(5);
const CALLS_AT_ONCE: usize = 256;

impl Router {
    /// Gives the one answer to a waiter that follows no events.
    pub async fn ask(&self, key: CallKey, interest: Interest) -> Result<CallResponse, Error> {
        let mut calls = ClientCalls::new(self);
        calls.open(0, interest, ready(Ok(Prepared::Ask(key))));
        self.only_answer(calls).await
    }

    pub async fn only_answer(&self, mut calls: ClientCalls) -> Result<CallResponse, Error> {
        tokio::select! {
            answer = calls.next() => match answer {
                Answer::Event(CallEvent { event: Some(Event::Response(response)), .. }) => Ok(response),
                Answer::Event(CallEvent { event: Some(Event::Error(error)), .. }) => Err(error),
                Answer::Stored(_, response) => Ok(*response),
                _ => unreachable!("a waiter that follows no events gets only the last"),
            },
            () = self.clone().stopping_alone() => {
                Err(Code::Unavailable.error("the hub is stopping; send the call again under its key"))
            }
        }
    }

    /// Passes the endings of the requests that stored calls follow on to those calls, for ever.
    pub async fn announce_request_endings(self, approvals: Approvals) -> anyhow::Result<()> {
        let announce_all = async |ended: Vec<FollowedRequest>| {
            let announcements = ended.iter().map(|followed| self.announce_request_ending(&approvals, followed));
            join_all(announcements).await.into_iter().collect()
        };
        approvals.take_endings(announce_all).await
    }

    async fn announce_request_ending(&self, approvals: &Approvals, followed: &FollowedRequest) -> Result<(), Error> {
        let key: String = serde_json::from_str(&followed.label).unwrap_or_default();
        let request = match approvals.follow(HUB, followed).await {
            // It ended so long ago that it has been deleted.
            Err(error) if error.kind() == Code::NotFound => {
                Request { req_id: followed.req_id.clone(), status: RequestStatus::Expired.into(), ..Request::default() }
            }
            request => request?,
        };
        let news = Interest::Tell(Arc::new(CallNews::RequestEnded(request)));
        self.tell(CallKey::new(&Team::stored(&followed.team), &key), news).await
    }

    /// Waits for calls to end, and tells their parents and their nested calls.
    pub async fn announce_call_endings(self) -> Result<(), Error> {
        let _ = tokio::time::timeout(RE_READ, self.ledger.has_endings.notified()).await;
        let mut endings = self.ledger.unannounced_endings(None).await?;
        let mut failure = Ok(());
        while !endings.is_empty() {
            let rows = self.ledger.rows_with_usage(endings.iter().map(|ending| &ending.key).collect()).await?;
            let announce = async |key| match rows.get(key) {
                Some(row) if row.record.state.has_ended() => self.announce_call_ending(key, row).await,
                // It is being tried afresh, with the same nested calls.
                _ => Ok(()),
            };
            let outcomes = join_all(endings.iter().map(|ending| announce(&ending.key))).await;
            let done = endings.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
            self.ledger.delete_endings(&done.map(|(ending, _)| ending).collect::<Vec<_>>()).await?;
            failure = failure.and(outcomes.into_iter().collect());
            endings = self.ledger.unannounced_endings(endings.last()).await?;
        }
        failure
    }

    async fn announce_call_ending(&self, key: &CallKey, row: &CallRow) -> Result<(), Error> {
        let record = &row.record;
        let mut tellings = Vec::new();
        for subscriber in &record.subscribers {
            let ending = NestedEnding {
                entry_key: subscriber.entry_key.clone(),
                try_id: subscriber.try_id.to_string(),
                response: Some(record.response(key, &row.body, &row.usage)),
            };
            tellings.push((subscriber.parent_key.clone(), Interest::Tell(Arc::new(CallNews::NestedEnded(ending)))));
        }
        if record.has_entries() {
            let entries = self.ledger.entries_of(&[record.journal_id()]).await?.into_values().flatten();
            for nested in entries.filter(|entry| entry.state == EntryState::Open).filter_map(|entry| entry.call) {
                let cancel = match record.was_stopped() {
                    true => Cancel::of_stopped_parents_child(key, &nested.key),
                    false => Cancel::of_ended_parents_child(key),
                };
                tellings.push((nested.key, Interest::Cancel(cancel)));
            }
        }
        let tell = |(other, interest): (String, Interest)| self.tell(CallKey::new(&key.team, &other), interest);
        stream::iter(tellings).map(tell).buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// A call that is gone needs no telling.
    async fn tell(&self, key: CallKey, interest: Interest) -> Result<(), Error> {
        match tokio::time::timeout(TELLING_TIMEOUT, self.ask(key, interest)).await {
            Ok(Err(error)) if error.kind() != Code::NotFound => Err(error),
            Ok(_) => Ok(()),
            Err(_) => Err(Code::Unavailable.error("the router that has a call cannot be reached")),
        }
    }
}
