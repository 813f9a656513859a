//! Takes tasks back from holders who have left.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use reach_graph::Command;
use reach_proto::{Code, Error, internal::ResolvedMember, names::Team, topics};

use super::Scheduler;
use crate::{
    rules::{Holder, why_claims_end},
    store::{CommandKey, HeldTask},
};

/// Changes of the directory that come within this time share one look at the holders.
const PAUSE: Duration = Duration::from_millis(500);
/// How often the holders are looked at without news from the registry, which the bus may have lost.
const RE_READ: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

impl Scheduler {
    /// It goes on for ever.
    pub(super) async fn watch_holders(self) -> anyhow::Result<()> {
        let mut changes = self.bus.subscribe(topics::DIRECTORY);
        let re_read = RE_READ.min(self.task_idle_limit.to_duration() / 4);
        loop {
            if let Err(error) = self.review_holders().await {
                tracing::warn!("looking for holders who have left failed, and will be tried again: {error}");
            }
            tokio::time::sleep(PAUSE).await;
            changes.woken_within(re_read).await;
        }
    }

    async fn review_holders(&self) -> Result<(), Error> {
        let holders = stream::iter(self.store.holders().await?);
        let outcomes: Vec<_> =
            holders.map(|holder| self.review_holder(holder)).buffer_unordered(AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    /// A name that the registry does not know has no process and no role.
    pub(super) async fn member_or_default(&self, team: &Team, name: &str) -> Result<ResolvedMember, Error> {
        match self.members.one(team, name).await {
            Err(error) if error.kind() == Code::NotFound => Ok(ResolvedMember::default()),
            member => member,
        }
    }

    async fn review_holder(&self, holder: Holder) -> Result<(), Error> {
        let member = self.member_or_default(&holder.team, &holder.name).await?;
        let Some(reason) = why_claims_end(&holder, &member, self.task_idle_limit, self.now()) else { return Ok(()) };
        let tasks = stream::iter(self.store.tasks_of(&holder).await?);
        tasks.map(|task| self.end_claim(&holder, task, &reason)).buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn end_claim(&self, holder: &Holder, task: HeldTask, reason: &str) -> Result<(), Error> {
        let command = Command::EndClaim { id: task.task_id.clone(), seq: task.seq, reason: reason.to_owned() };
        match self.send_command(&holder.team, &task.run_id, &command, &CommandKey::random()).await {
            Err(error) if error.kind() == Code::AlreadyResolved => Ok(self.store.forget_claim(&task).await?),
            outcome => outcome.map(drop),
        }
    }
}
