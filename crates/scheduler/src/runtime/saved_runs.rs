//! Makes runs of saved graphs.

use reach_auth::Caller;
use reach_json::Fingerprinter;
use reach_proto::{Error, Json, json, labels::Labels, names::Team, v1};

use super::{
    Scheduler,
    creating::{NewRun, key_conflict},
    loading::compile,
};
use crate::store::RunKey;

/// What a run has in place of its saved graph's own.
#[derive(Default)]
pub struct Overrides {
    pub input: Option<Json>,
    /// These are added to the graph's.
    pub labels: Labels,
    pub budget: Option<Json>,
}

impl Scheduler {
    pub async fn start_saved(&self, caller: &Caller, request: v1::StartGraphRequest) -> Result<v1::Run, Error> {
        let from = caller.name(&request.from)?;
        self.limits.key(&request.idempotency_key)?;
        self.limits.value("the input", &request.input)?;
        self.members.enrol_soon(&caller.team, &from);
        // A resend gives the first run, even if the graph has been changed or removed in between.
        let asked = v1::StartGraphRequest { from: String::new(), ..request };
        let fingerprint = Fingerprinter::default().json(&json::to_string(&asked)).finish();
        let v1::StartGraphRequest { graph_name, input, idempotency_key, labels, budget, .. } = asked;
        if !idempotency_key.is_empty()
            && let Some((first, first_fingerprint)) =
                self.store.run_with_key(&caller.team, &RunKey::Given(idempotency_key.clone())).await?
        {
            if first_fingerprint != fingerprint {
                return Err(key_conflict(&idempotency_key, first.run_id));
            }
            return self.first_page(&caller.team, first.run_id).await;
        }
        let overrides = Overrides { input, labels, budget };
        let key = RunKey::Given(idempotency_key);
        let mut new_run = self.run_of_saved(&caller.team, &graph_name, overrides, key, &from).await?;
        new_run.fingerprint = Some(fingerprint);
        new_run.place_in_trace(caller, "");
        self.start_run(&caller.team, new_run).await
    }

    /// A run of a saved graph's latest version, which is yet to be started.
    pub(super) async fn run_of_saved(
        &self,
        team: &Team,
        name: &str,
        overrides: Overrides,
        key: RunKey,
        from: &str,
    ) -> Result<NewRun, Error> {
        let version = self.existing_graph(team, name).await?.version();
        let Some(mut written) = self.store.saved_graph(team, name, version).await? else {
            return Err(self.no_such_graph(team, name).await);
        };
        // A call with no payload has `{}`, and must get the graph's own input too.
        if Json::given(&overrides.input).is_some_and(|input| !reach_json::is_empty_object(input)) {
            written.input = overrides.input;
        }
        written.labels.extend(overrides.labels);
        written.budget = overrides.budget.or(written.budget);
        written.schedule = None;
        let (written, graph) = compile(written, self.graph_limits).await?;
        let mut new_run = NewRun::new(written, graph, key, from);
        new_run.origin.graph_version = version;
        Ok(new_run)
    }
}
