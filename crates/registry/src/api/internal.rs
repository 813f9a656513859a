//! `DirectoryService`: the registry as routers and gateways use it.

use std::{net::SocketAddr, time::Duration};

use prost::Message;
use reach_proto::{
    Code, Error,
    ids::Epoch,
    internal::{self, Presence, directory_service_server::DirectoryService},
    names::{BadName, Name},
    paging, topics,
    v1::{Card, Welcome},
};
use tokio::time::Instant;
use tonic::{Request, Response, Status};

use crate::{
    rules::{self, Connected, Event, Holder},
    runtime::Registry,
    store::{StoredAgent, Write, Written},
};

/// A `hello` up to this size is checked on the spot.
const SMALL_HELLO_BYTES: usize = 2 << 10;
/// It is short, so that a service soon notices a replica that has frozen, and asks another.
const REVOCATIONS_WAIT: Duration = Duration::from_secs(2);

#[tonic::async_trait]
impl DirectoryService for Registry {
    async fn register(
        &self,
        request: Request<internal::RegisterRequest>,
    ) -> Result<Response<internal::RegisterResponse>, Status> {
        let internal::RegisterRequest { team, hello, router_id, via_gateway } = request.into_inner();
        let hello = hello.unwrap_or_default();
        let check = || rules::check_hello(&hello, &self.policy);
        // Compiling many schemas is too much work for an async thread.
        let is_small = hello.encoded_len() <= SMALL_HELLO_BYTES;
        let heartbeat = if is_small { check()? } else { reach_host::run_heavy(check).await? };
        let agent_id = hello.card.as_ref().map(|card| card.agent_id.clone()).unwrap_or_default();
        if let Some(card) = hello.card.as_ref().filter(|_| hello.epoch == 0) {
            self.refuse_graphs_names(&team.parse().map_err(bad_name)?, card).await?;
        }
        let connected =
            Connected { hello, router_id: router_id.into(), via_gateway, heartbeat_timeout_ms: heartbeat.timeout_ms };
        let write = checked_write(&team, &agent_id, Event::Connected(connected))?;
        let response = match self.writer.run(write).await.map_err(Error::from)? {
            Written::Changed { before, after } => {
                if before.is_none_or(|before| before.epoch != after.epoch || !before.presence.is_live()) {
                    tracing::info!(%team, agent = %agent_id, epoch = after.epoch.0, "agent joined");
                }
                let welcome = Welcome {
                    epoch: after.epoch.0,
                    heartbeat_interval_ms: heartbeat.interval_ms,
                    heartbeat_timeout_ms: heartbeat.timeout_ms,
                    max_result_bytes: 0,
                };
                internal::RegisterResponse { stop: None, welcome: Some(welcome), connection: after.connection.0 }
            }
            Written::Refused(stop) => internal::RegisterResponse { stop: Some(stop), ..Default::default() },
            Written::Unchanged => {
                return Err(Code::Unavailable
                    .error("this process has connected again since it sent this `hello`")
                    .into());
            }
        };
        Ok(Response::new(response))
    }

    async fn report(
        &self,
        request: Request<internal::ReportRequest>,
    ) -> Result<Response<internal::ReportResponse>, Status> {
        let report = request.into_inner();
        let team = &report.team;
        let agent = &report.agent_id;
        let presence = report.presence();
        if !matches!(presence, Presence::Draining | Presence::Offline | Presence::Shutdown) {
            return Err(Code::InvalidArgument.error("an agent reports only that it drains or leaves").into());
        }
        let write = checked_write(team, agent, Event::Reported { epoch: Epoch(report.epoch), presence })?;
        let written = self.writer.run(write).await.map_err(Error::from)?;
        if matches!(written, Written::Changed { .. }) && !presence.is_live() {
            tracing::info!(%team, %agent, "agent left");
        }
        Ok(Response::new(internal::ReportResponse {}))
    }

    async fn renew(
        &self,
        request: Request<internal::RenewRequest>,
    ) -> Result<Response<internal::RenewResponse>, Status> {
        let url = reachable_url(&request.get_ref().url, request.extensions().get());
        let request = internal::RenewRequest { url, ..request.into_inner() };
        let renew_in_ms = self.policy.renew_ms();
        let reported_at = self.store.db.now();
        let leases = self.store.renew(&request, renew_in_ms).await.map_err(Error::from)?;
        if !request.gateway {
            self.declare_losses(request.silent, reported_at, &leases).await.map_err(Error::from)?;
        }
        let live_routers = leases
            .held_by(Holder::Router)
            .filter(|lease| leases.is_valid(lease))
            .map(|lease| internal::LiveRouter { router_id: lease.holder_id.clone(), url: lease.url.clone() })
            .collect();
        Ok(Response::new(internal::RenewResponse { renew_in_ms, live_routers, reachable: leases.is_hub_reachable() }))
    }

    async fn resolve(
        &self,
        request: Request<internal::ResolveRequest>,
    ) -> Result<Response<internal::ResolveResponse>, Status> {
        let internal::ResolveRequest { team, name, called_in } = request.into_inner();
        let team = team.parse().map_err(bad_name)?;
        if called_in {
            self.enrol(&team, &name.parse().map_err(bad_name)?).await?;
        }
        let members = if name == "*" { self.teammates(&team).await? } else { vec![self.member(&team, &name).await?] };
        Ok(Response::new(internal::ResolveResponse { members }))
    }

    async fn note_use(
        &self,
        request: Request<internal::NoteUseRequest>,
    ) -> Result<Response<internal::NoteUseResponse>, Status> {
        let internal::NoteUseRequest { team, name } = request.into_inner();
        self.note_member_use(&team.parse().map_err(bad_name)?, &name.parse().map_err(bad_name)?).await?;
        Ok(Response::new(internal::NoteUseResponse {}))
    }

    async fn check_graph_name(
        &self,
        request: Request<internal::CheckGraphNameRequest>,
    ) -> Result<Response<internal::CheckGraphNameResponse>, Status> {
        let internal::CheckGraphNameRequest { team, graph_name } = request.into_inner();
        self.refuse_skills_name(&team.parse().map_err(bad_name)?, &graph_name).await?;
        Ok(Response::new(internal::CheckGraphNameResponse {}))
    }

    async fn offer_graph(
        &self,
        request: Request<internal::OfferGraphRequest>,
    ) -> Result<Response<internal::OfferGraphResponse>, Status> {
        let internal::OfferGraphRequest { team, graph_name, skill, revision } = request.into_inner();
        let name = Name::of_graph(&graph_name);
        let card = skill.map(|skill| Card { agent_id: name.to_string(), skills: vec![skill], ..Card::default() });
        let write = checked_write(&team, &name, Event::GraphOffered { card, epoch: Epoch(revision) })?;
        self.writer.run(write).await.map_err(Error::from)?;
        Ok(Response::new(internal::OfferGraphResponse {}))
    }

    async fn read_revocations(
        &self,
        request: Request<internal::ReadRevocationsRequest>,
    ) -> Result<Response<internal::ReadRevocationsResponse>, Status> {
        let no_keys = || Code::Unavailable.error("the registry has no REACH_AUTH_SECRET, and the caller has one");
        let revocations = self.keys.as_ref().ok_or_else(no_keys)?.revocations();
        let newer = tokio::time::timeout(REVOCATIONS_WAIT, revocations.newer_than(request.get_ref().after_version));
        tokio::select! {
            newer = newer => Ok(Response::new(newer.unwrap_or_default())),
            () = self.tasks.stopping() => Err(reach_host::stopping_error().into()),
        }
    }

    async fn read_directory(
        &self,
        request: Request<internal::ReadDirectoryRequest>,
    ) -> Result<Response<internal::ReadDirectoryResponse>, Status> {
        let internal::ReadDirectoryRequest { after_revision, wait_ms } = request.into_inner();
        let mut feed = self.bus.subscribe(topics::DIRECTORY);
        let deadline = Instant::now() + paging::wait(wait_ms)?;
        let changes = loop {
            let changes = self.store.changes(None, after_revision).await.map_err(Error::from)?;
            if changes.revision != after_revision || wait_ms == 0 {
                break changes;
            }
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(deadline) => break changes,
                () = self.tasks.stopping() => return Err(Code::Unavailable.error("the registry is stopping").into()),
                () = feed.woken() => {}
            }
        };
        Ok(Response::new(internal::ReadDirectoryResponse {
            revision: changes.revision,
            snapshot: changes.snapshot,
            entries: changes.agents.into_iter().map(directory_entry).collect(),
        }))
    }
}

fn directory_entry(StoredAgent { team, agent, record }: StoredAgent) -> internal::DirectoryEntry {
    internal::DirectoryEntry {
        team: team.to_string(),
        agent_id: agent.to_string(),
        card: record.card,
        epoch: record.epoch.0,
        presence: record.presence.into(),
        router_id: record.router_id.to_string(),
        connection: record.connection.0,
        revision: record.revision,
        heartbeat_timeout_ms: record.heartbeat_timeout_ms,
    }
}

/// A router that listens on every address is reached at the one from which it calls.
fn reachable_url(url: &str, source: Option<&SocketAddr>) -> String {
    let Some((scheme, address)) = url.split_once("://") else { return url.to_owned() };
    match (address.parse::<SocketAddr>(), source) {
        (Ok(own), Some(source)) if own.ip().is_unspecified() => {
            format!("{scheme}://{}", SocketAddr::new(source.ip().to_canonical(), own.port()))
        }
        _ => url.to_owned(),
    }
}

fn checked_write(team: &str, agent_id: &str, event: Event) -> Result<Write, Error> {
    Ok(Write { team: team.parse().map_err(bad_name)?, agent: agent_id.parse().map_err(bad_name)?, event })
}

fn bad_name(bad: BadName) -> Error {
    Code::InvalidArgument.error(bad.to_string())
}
