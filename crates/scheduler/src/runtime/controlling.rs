//! Cancels and retries runs.

use std::time::Duration;

use reach_auth::Caller;
use reach_graph::{Command, Retry};
use reach_json::Faults;
use reach_proto::{
    Code, Error, Json,
    names::{Name, Team},
    options::Options,
    usage::Amounts,
    v1::{self, RunState},
};
use reach_telemetry::audit;

use super::{Scheduler, owner::Owner};
use crate::store::{Committed, topics};

/// How long a cancel waits for the run to end.
pub(super) const CANCEL_WAIT: Duration = Duration::from_secs(5);

impl Scheduler {
    pub async fn cancel(&self, caller: &Caller, by: &Name, run_id: &str) -> Result<(), Error> {
        if self.run_to_act_on(caller, by, run_id, "cancel").await?.state().has_ended() {
            return Ok(());
        }
        if self.store.cancel(run_id, by).await? {
            audit::record("cancel_run", &caller.team, by, run_id);
        }
        self.bus.publish(topics::CANCELS, format!("{run_id} {by}"));
        self.wait_for_end(&caller.team, run_id, CANCEL_WAIT).await?;
        Ok(())
    }

    pub async fn retry(
        &self,
        caller: &Caller,
        by: &Name,
        run_id: &str,
        how: Retry,
        budget: &Option<Json>,
    ) -> Result<(), Error> {
        let mut faults = Faults::default();
        (Options { place: "", faults: &mut faults }).budget(budget);
        faults.or(()).map_err(|faults| Code::InvalidArgument.faults("the request", &faults))?;
        let summary = self.run_to_act_on(caller, by, run_id, "retry").await?;
        if matches!(summary.state(), RunState::Running | RunState::Succeeded) {
            return Ok(());
        }
        let raise_budget = |owner: &mut Owner| {
            let mut amounts = Amounts::of_field(&owner.summary.budget);
            amounts.replace(Amounts::of_field(budget));
            owner.summary.budget = amounts.field();
        };
        if self.run_again(&caller.team, &summary, how, raise_budget).await? {
            audit::record("retry_run", &caller.team, by, run_id);
        }
        Ok(())
    }

    /// Retries a run that has ended, after `prepare` has changed what is to be different this time. It gives false if
    /// somebody else has just done so.
    pub(super) async fn run_again(
        &self,
        team: &Team,
        summary: &v1::Run,
        how: Retry,
        prepare: impl FnOnce(&mut Owner),
    ) -> Result<bool, Error> {
        let Some(owned) = self.owned_runs.add(team, &summary.run_id.as_str().into()) else {
            return Err(Code::Unavailable.error("the run has only just ended, or is being retried; try again"));
        };
        // If the run stands otherwise by now, somebody else has retried it.
        if let Some(mut owner) = self.read_back(owned).await?
            && owner.run.history().state == summary.state()
        {
            prepare(&mut owner);
            owner.run.retry(how, self.now())?;
            if !summary.board.is_empty() {
                // Its name was freed when it ended, so it is a closed board from now on.
                owner.run.obey(Command::Close, self.now())?;
            }
            let (committed, _) = self.launch(team, owner, None).await?;
            return Ok(committed == Committed::Done);
        }
        Ok(false)
    }

    /// A run that the caller may act on: its own, or any for an operator.
    pub(super) async fn run_to_act_on(
        &self,
        caller: &Caller,
        by: &Name,
        run_id: &str,
        verb: &str,
    ) -> Result<v1::Run, Error> {
        let summary = self.summary(&caller.team, run_id).await?;
        if summary.from != **by && !self.members.is_operator(caller, by).await? {
            let message = format!("the run is `{}`'s, and an agent may {verb} only its own", summary.from);
            return Err(Code::PermissionDenied.error(message));
        }
        Ok(summary)
    }
}
