//! Delivers what runs have to tell the router, until it has been heard.

use std::time::Duration;

use futures::future::join_all;
use reach_proto::{
    Code, Error,
    internal::{ChildRunNews, Order, StartCallRequest},
    names::Team,
    time::{Micros, micros},
    v1::{Fallback, Run},
};

use super::Scheduler;
use crate::{rules::Notice, store::DueNotice};

/// One router that cannot be reached must not hold up the notices for the others.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);
/// A notice is tried again after a quarter of its age, within these bounds.
const SHORTEST_PAUSE: Micros = Micros::from_millis(250);
const LONGEST_PAUSE: Micros = Micros::from_millis(10_000);
/// How long a refused `on_failure` is tried again. Its skill, for example, may be on no card yet.
const FAILURE_CALL_RETRY_TIME: Micros = Micros::from_millis(86_400_000);

impl Scheduler {
    /// Delivers some notices that are due or, if none is, waits until one may be.
    pub(super) async fn deliver_due_notices(self) -> Result<(), Error> {
        let next = self.store.next_notice_time().await?;
        if next.is_none_or(|next| next > self.now()) {
            self.store.notices_alarm.wait(next).await;
            return Ok(());
        }
        let due = self.store.due_notices().await?;
        let retry_times = join_all(due.iter().map(|due| self.try_to_deliver(due))).await;
        Ok(self.store.settle_notices(due.iter().map(|due| due.id.as_str()).zip(retry_times).collect()).await?)
    }

    /// Gives when to try again, unless the notice is done with.
    async fn try_to_deliver(&self, DueNotice { team, notice, .. }: &DueNotice) -> Option<Micros> {
        let run = notice.run.as_ref()?;
        let delivery = tokio::time::timeout(DELIVERY_TIMEOUT, self.deliver(team, run, notice)).await;
        let error = delivery.unwrap_or_else(|_| Err(Code::Unavailable.error("the router has not answered"))).err()?;
        let age = run.finished_at.map_or(Micros::ZERO, |at| self.now() - micros(at));
        let is_worth_retrying = match error.kind() {
            _ if notice.parent.is_some() => true,
            Code::Unavailable | Code::Overloaded => true,
            Code::HopsExceeded => false,
            _ => age < FAILURE_CALL_RETRY_TIME,
        };
        if !is_worth_retrying {
            tracing::error!(run = run.run_id, "the run has failed, and its `on_failure` was refused: {error}");
            return None;
        }
        if notice.failure_call.is_some() && age < SHORTEST_PAUSE {
            tracing::warn!(
                run = run.run_id,
                "the run's `on_failure` cannot be called yet, and will be tried again: {error}"
            );
        }
        Some(self.now() + Micros(age.0 / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    async fn deliver(&self, team: &Team, run: &Run, notice: &Notice) -> Result<(), Error> {
        if let Some(call) = &notice.failure_call {
            return self.call_on_failure(team, run, call).await;
        }
        let Some(parent) = &notice.parent else { return Ok(()) };
        if run.state().has_ended() {
            return self.tell_parent_of_ending(team, parent, run, notice.error_for_parent.clone()).await;
        }
        let begun = ChildRunNews { run_id: run.run_id.clone(), ..Default::default() };
        if !self.tell_parent(team, parent, begun).await? {
            self.cancel_child(&run.run_id, parent.serial).await?;
        }
        Ok(())
    }

    /// The order has no budget and no ancestors, so that a spent budget cannot keep its own failure from being told.
    async fn call_on_failure(&self, team: &Team, run: &Run, written: &Fallback) -> Result<(), Error> {
        let mut call = reach_graph::call_of(written);
        call.from = format!("run:{}", run.run_id);
        call.labels.clone_from(&run.labels);
        let header = call.reach.get_or_insert_default();
        header.trace_id.clone_from(&run.trace_id);
        header.parent_span_id = reach_graph::Run::span_id(&run.run_id).to_owned();
        let order = Order {
            team: team.to_string(),
            private_key: call.idempotency_key.starts_with(&run.run_id),
            call: Some(call),
            submitted_by: run.from.clone(),
            ..Default::default()
        };
        self.router().start_call(StartCallRequest { order: Some(order) }).await?;
        Ok(())
    }
}
