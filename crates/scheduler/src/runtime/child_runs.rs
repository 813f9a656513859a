//! Runs saved graphs for the calls that the router has for them, and stops them with those calls.
//!
//! Every scheduler is given every call until one has dealt with it. So each step here may be done twice.

use std::{collections::HashSet, time::Duration};

use reach_graph::Retry;
use reach_proto::{
    Code, Error, Json,
    internal::{ChildRunNews, GraphCall, GraphCallId, TakeGraphCallsRequest, TellGraphCallRequest},
    names::{HUB, Team},
    v1::{self, RunState},
};
use tokio::{task::JoinSet, time::Instant};

use super::{Scheduler, controlling::CANCEL_WAIT, saved_runs::Overrides};
use crate::{
    rules::{ParentCall, error_for_parent},
    store::{RunKey, topics},
};

const LONG_POLL_MS: i64 = 25_000;
const FAILURE_PAUSE: Duration = Duration::from_millis(250);
/// Calls that take longer go on by themselves, so that they hold up no others.
const ROUND_TIME: Duration = Duration::from_millis(100);
/// The router that has a call may be cut off.
const TELLING_TIMEOUT: Duration = Duration::from_secs(5);

impl Scheduler {
    /// It goes on for ever.
    pub(super) async fn serve_graph_calls(self) -> anyhow::Result<()> {
        let mut serving = JoinSet::new();
        let mut under_way = HashSet::new();
        let mut done = Vec::new();
        loop {
            let take = TakeGraphCallsRequest { done: done.clone(), wait_ms: LONG_POLL_MS };
            let Ok(answer) = self.router().take_graph_calls(take).await else {
                tokio::time::sleep(FAILURE_PAUSE).await;
                continue;
            };
            done.clear();
            for call in answer.into_inner().calls {
                if under_way.insert(call.id) {
                    serving.spawn(self.clone().try_to_serve(call));
                }
            }
            let round_end = Instant::now() + ROUND_TIME;
            while let Ok(Some(served)) = tokio::time::timeout_at(round_end, serving.join_next()).await {
                let (id, is_done) = served?;
                under_way.remove(&id);
                done.extend(id.filter(|_| is_done));
            }
        }
    }

    /// Says whether the call has been dealt with.
    async fn try_to_serve(self, call: GraphCall) -> (Option<GraphCallId>, bool) {
        let outcome = self.serve_graph_call(&call).await;
        if let Err(error) = &outcome {
            tracing::debug!(call = call.key, "a graph's call will be tried again: {error}");
            tokio::time::sleep(FAILURE_PAUSE).await;
        }
        (call.id, outcome.is_ok())
    }

    async fn serve_graph_call(&self, call: &GraphCall) -> Result<(), Error> {
        let team = Team::stored(&call.team);
        let id = call.id.unwrap_or_default();
        let key = RunKey::Child(call.run_key.clone());
        let run = self.store.run_with_key(&team, &key).await?.map(|(run, _)| run);
        if id.is_stop {
            // A run that is only now being made finds its call gone when it tells that of its start.
            let Some(run) = run else { return Ok(()) };
            return self.cancel_child(&run.run_id, id.serial).await;
        }
        let parent = ParentCall {
            key: call.key.clone(),
            serial: id.serial,
            generation: call.generation,
            run_id: call.parent_run_id.clone(),
            hops: call.hops - 1,
            ancestors: call.ancestors.clone(),
        };
        let outcome = match run {
            None => self.start_child(&team, call, key, parent.clone()).await,
            Some(run) => self.take_over_child(&team, call, run, &parent).await,
        };
        match outcome {
            Err(error) if error.kind() != Code::Unavailable => {
                let news = ChildRunNews { error: Some(error), ..Default::default() };
                self.tell_parent(&team, &parent, news).await.map(drop)
            }
            outcome => outcome,
        }
    }

    async fn start_child(&self, team: &Team, call: &GraphCall, key: RunKey, parent: ParentCall) -> Result<(), Error> {
        let overrides = Overrides { input: call.input.clone(), labels: call.labels.clone(), budget: None };
        let mut new_run = self.run_of_saved(team, &call.graph_name, overrides, key, &call.member).await?;
        new_run.origin.trace_id.clone_from(&call.trace_id);
        new_run.parent_span_id.clone_from(&call.span_id);
        new_run.parent = Some(parent);
        let run = self.start_run(team, new_run).await?;
        self.check_parent_is(&run, call).await
    }

    /// The call is made again, as in a retry of its parent, and goes on with the run that the earlier call had.
    async fn take_over_child(
        &self,
        team: &Team,
        call: &GraphCall,
        mut run: v1::Run,
        parent: &ParentCall,
    ) -> Result<(), Error> {
        let earlier = self.store.parent_call(&run).await?.unwrap_or_default();
        if earlier.generation >= parent.generation {
            return Ok(());
        }
        if run.state() == RunState::Running {
            // The earlier call has ended, and its stop may still be on its way.
            self.cancel_child(&run.run_id, earlier.serial).await?;
            run = self.wait_for_end(team, &run.run_id, CANCEL_WAIT).await?;
        }
        match run.state() {
            RunState::Running => Err(Code::Unavailable.error("the run is still being cancelled")),
            RunState::Succeeded => self.tell_parent_of_ending(team, parent, &run, None).await,
            _ => {
                let error = error_for_parent(&run, &self.store.load(&run.run_id).await?.history);
                let is_unknown = error.as_ref().is_some_and(|error| error.kind() == Code::OutcomeUnknown);
                if is_unknown && !self.was_forced(&call.parent_run_id).await? {
                    // Nobody has said that work whose outcome is unknown may be done again.
                    return self.tell_parent_of_ending(team, parent, &run, error).await;
                }
                let how = Retry { force: is_unknown, fresh: false };
                self.run_again(team, &run, how, |owner| owner.set_parent(parent.clone())).await?;
                self.check_parent_is(&run, call).await
            }
        }
    }

    /// Another scheduler, or a user, may have got to the run first. The call is then served again.
    async fn check_parent_is(&self, run: &v1::Run, call: &GraphCall) -> Result<(), Error> {
        match self.store.parent_call(run).await? {
            Some(parent) if parent.generation >= call.generation => Ok(()),
            _ => Err(Code::Unavailable.error("the run works for an earlier call")),
        }
    }

    async fn was_forced(&self, parent_run_id: &str) -> Result<bool, Error> {
        Ok(!parent_run_id.is_empty() && self.store.load(parent_run_id).await?.history.was_forced)
    }

    pub(super) async fn cancel_child(&self, run_id: &str, parent_serial: i64) -> Result<(), Error> {
        if self.store.cancel_child(run_id, parent_serial).await? {
            self.bus.publish(topics::CANCELS, format!("{run_id} {HUB}"));
        }
        Ok(())
    }

    pub(super) async fn tell_parent_of_ending(
        &self,
        team: &Team,
        parent: &ParentCall,
        run: &v1::Run,
        error: Option<Error>,
    ) -> Result<(), Error> {
        let mut news = ChildRunNews { run_id: run.run_id.clone(), error, ..Default::default() };
        if news.error.is_none() {
            match self.store.run_output(&run.run_id).await? {
                Some(output) => news.result = Some(Json::new(output)),
                None => news.error = Some(Code::OutcomeUnknown.error("the run has succeeded, and has expired since")),
            }
        }
        self.tell_parent(team, parent, news).await.map(drop)
    }

    /// Says whether the call still waits.
    pub(super) async fn tell_parent(
        &self,
        team: &Team,
        parent: &ParentCall,
        news: ChildRunNews,
    ) -> Result<bool, Error> {
        let news = Some(ChildRunNews { serial: parent.serial, ..news });
        let telling = TellGraphCallRequest { team: team.to_string(), key: parent.key.clone(), news };
        match tokio::time::timeout(TELLING_TIMEOUT, self.router().tell_graph_call(telling)).await {
            Ok(answer) => Ok(answer?.into_inner().is_waiting),
            Err(_) => Err(Code::Unavailable.error("the router has not answered")),
        }
    }
}
