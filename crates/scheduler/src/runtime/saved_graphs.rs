//! Saves graphs, and shows and changes them.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use prost::Message;
use reach_auth::Caller;
use reach_json::{clip, did_you_mean};
use reach_proto::{
    Code, Error,
    internal::{CheckGraphNameRequest, OfferGraphRequest},
    names::{Name, Team},
    paging,
    v1::{self, CreateRunRequest, SavedGraph},
};
use reach_telemetry::audit;

use super::{Scheduler, creating::has_same_value, loading::compile};
use crate::{rules::GraphRecord, store::NewVersion};

const SHOWN_TIMES: usize = 5;
const GRAPHS_AT_A_TIME: usize = 100;

impl Scheduler {
    pub async fn save_new_version(&self, caller: &Caller, request: v1::SaveGraphRequest) -> Result<SavedGraph, Error> {
        let team = &caller.team;
        let by = caller.name(&request.from)?;
        self.require_operator(caller, &by, "save a graph").await?;
        self.check_size(request.document.len())?;
        let written = CreateRunRequest { document: request.document.clone(), ..Default::default() };
        let (written, graph) = compile(written, self.graph_limits).await?;
        let written = CreateRunRequest {
            idempotency_key: String::new(),
            from: String::new(),
            trace_id: String::new(),
            ..written
        };
        let name = reach_graph::check_saved_name(&written.graph_name)?;
        let skill = reach_graph::skill_of(&written)?;
        let certain_intents = reach_graph::certain_intents(&graph);
        loop {
            let mut record = self.store.graph_record(team, &name).await?;
            let latest = self.store.saved_graph(team, &name, record.version()).await?;
            if latest.is_some_and(|latest| has_same_value(&latest, &written)) {
                self.offer_as_skill(team, &name, &mut record).await?;
                return Ok(record.shown(&name, SHOWN_TIMES));
            }
            if record.skill.is_none() {
                self.check_new_name(team, &name).await?;
            }
            self.refuse_recursion(team, &name, &certain_intents).await?;
            record.certain_intents.clone_from(&certain_intents);
            record.save(skill.clone(), written.schedule.clone(), &by, self.now());
            let version = NewVersion { graph: &written, document: &request.document };
            if self.store.replace_graph(team, &name, &mut record, Some(version)).await? {
                audit::record("save_graph", team, &by, &name);
                self.offer_as_skill(team, &name, &mut record).await?;
                return Ok(SavedGraph { changed: true, ..record.shown(&name, SHOWN_TIMES) });
            }
        }
    }

    pub async fn set_paused(
        &self,
        caller: &Caller,
        from: &str,
        name: &str,
        is_paused: bool,
    ) -> Result<SavedGraph, Error> {
        let by = caller.name(from)?;
        self.require_operator(caller, &by, if is_paused { "pause a graph" } else { "resume a graph" }).await?;
        loop {
            let mut record = self.existing_graph(&caller.team, name).await?;
            let is_change = record.is_paused != is_paused;
            record.set_paused(is_paused, self.now());
            if self.store.replace_graph(&caller.team, name, &mut record, None).await? {
                if is_change {
                    audit::record(if is_paused { "pause_graph" } else { "resume_graph" }, &caller.team, &by, name);
                }
                return Ok(record.shown(name, SHOWN_TIMES));
            }
        }
    }

    pub async fn remove_saved_graph(&self, caller: &Caller, name: &str) -> Result<SavedGraph, Error> {
        let team = &caller.team;
        let by = caller.name("")?;
        self.require_operator(caller, &by, "remove a graph").await?;
        loop {
            let mut record = self.existing_graph(team, name).await?;
            let removed = record.shown(name, 0);
            record.remove();
            if self.store.replace_graph(team, name, &mut record, None).await? {
                audit::record("remove_graph", team, &by, name);
                // The graph is gone whether or not the registry is there. It is told later if not.
                let _ = self.offer_as_skill(team, name, &mut record).await;
                return Ok(removed);
            }
        }
    }

    pub async fn shown_graph(&self, team: &Team, request: &v1::GetGraphRequest) -> Result<SavedGraph, Error> {
        let name = request.graph_name.as_str();
        let mut record = self.existing_graph(team, name).await?;
        let versions = self.store.graph_versions(team, name).await?;
        let wanted = if request.version == 0 { record.version() } else { request.version };
        let no_version = || Code::NotFound.error(format!("the graph `{name}` has no version {wanted}"));
        let document = self.store.graph_document(team, name, wanted).await?.ok_or_else(no_version)?;
        if wanted != record.version() {
            let graph = self.store.saved_graph(team, name, wanted).await?.ok_or_else(no_version)?;
            let latest = versions.iter().find(|version| version.version == wanted).cloned();
            let skill = Some(reach_graph::skill_of(&graph)?);
            // An earlier version has no times to come.
            record = GraphRecord { latest, skill, schedule: graph.schedule, next_time: None, ..record };
        }
        Ok(SavedGraph { document, versions, ..record.shown(name, SHOWN_TIMES) })
    }

    pub async fn page_of_graphs(
        &self,
        team: &Team,
        request: &v1::ListGraphsRequest,
    ) -> Result<v1::ListGraphsResponse, Error> {
        let size = paging::page_size(request.page_size)?;
        let mut after = request.page_token.clone();
        if !after.is_empty() && after.parse::<Name>().is_err() {
            return Err(paging::bad_token());
        }
        let mut graphs = Vec::new();
        let mut bytes = 0;
        loop {
            let batch = self.store.graphs(team, &after, GRAPHS_AT_A_TIME).await?;
            let is_last_batch = batch.len() < GRAPHS_AT_A_TIME;
            for (name, record) in batch {
                if graphs.len() == size || bytes > paging::PAGE_BYTES {
                    return Ok(v1::ListGraphsResponse { graphs, next_page_token: after });
                }
                bytes += graphs.push_mut(record.shown(&name, 1)).encoded_len();
                after = name;
            }
            if is_last_batch {
                return Ok(v1::ListGraphsResponse { graphs, next_page_token: String::new() });
            }
        }
    }

    /// Tells the registry of a record that has been stored, unless it knows.
    pub(super) async fn offer_as_skill(&self, team: &Team, name: &str, record: &mut GraphRecord) -> Result<(), Error> {
        if record.is_offered {
            return Ok(());
        }
        let skill = record.skill.clone();
        let offer =
            OfferGraphRequest { team: team.to_string(), graph_name: name.to_owned(), skill, revision: record.revision };
        self.registry().offer_graph(offer).await?;
        record.is_offered = true;
        // If somebody has changed the graph meanwhile, it is still due, and is offered again.
        self.store.replace_graph(team, name, record, None).await?;
        Ok(())
    }

    pub(super) async fn existing_graph(&self, team: &Team, name: &str) -> Result<GraphRecord, Error> {
        if name.parse::<Name>().is_ok() {
            let record = self.store.graph_record(team, name).await?;
            if record.skill.is_some() {
                return Ok(record);
            }
        }
        Err(self.no_such_graph(team, name).await)
    }

    pub(super) async fn no_such_graph(&self, team: &Team, name: &str) -> Error {
        let name = clip(name, 140);
        let known = self.store.graphs(team, "", GRAPHS_AT_A_TIME).await.unwrap_or_default();
        let advice = did_you_mean(&name, known.iter().map(|(name, _)| name.as_str()));
        Code::NotFound.error(format!("no saved graph is named {name:?}{advice}")).with("graph_name", name)
    }

    async fn check_new_name(&self, team: &Team, name: &str) -> Result<(), Error> {
        let max = self.max_saved_graphs;
        if self.store.graph_count(team).await? >= max {
            return Err(Error::limit(
                format!("the team has {max} saved graphs; remove one first"),
                "max_saved_graphs",
                max,
            ));
        }
        self.registry()
            .check_graph_name(CheckGraphNameRequest { team: team.to_string(), graph_name: name.to_owned() })
            .await?;
        Ok(())
    }

    /// Follows the calls that every run makes, from graph to graph, and refuses one that leads back to `name`.
    async fn refuse_recursion(&self, team: &Team, name: &str, own_intents: &[String]) -> Result<(), Error> {
        let mut callers: HashMap<String, String> = HashMap::new();
        let mut to_visit: VecDeque<_> = own_intents.iter().map(|intent| (name.to_owned(), intent.clone())).collect();
        while let Some((caller, called)) = to_visit.pop_front() {
            if called == name {
                let chain = std::iter::successors(Some(&caller), |graph| callers.get(*graph));
                let mut path: Vec<_> = chain.take_while(|graph| *graph != name).cloned().collect();
                path.reverse();
                return Err(reach_graph::endless_recursion(name, &path));
            }
            if let Entry::Vacant(unvisited) = callers.entry(called.clone()) {
                unvisited.insert(caller);
                let intents = self.store.graph_record(team, &called).await?.certain_intents;
                to_visit.extend(intents.into_iter().map(|intent| (called.clone(), intent)));
            }
        }
        Ok(())
    }
}
