//! `RegistryService`: the registry as users see it.

use prost::Message;
use reach_auth::Caller;
use reach_host::{Answers, kept_alive};
use reach_json::{clip, did_you_mean};
use reach_proto::{
    BATCH_BYTES, Code, Error,
    internal::Presence,
    names::{Name, Team},
    paging,
    time::timestamp,
    v1::{self, AgentStatus, WatchAgentsResponse, registry_service_server::RegistryService},
};
use tonic::{Request, Response, Status};

use crate::{
    FEED, Registry,
    rules::{Event, Record},
    store::{Changes, Write, Written},
};

#[tonic::async_trait]
impl RegistryService for Registry {
    async fn list_agents(
        &self,
        request: Request<v1::ListAgentsRequest>,
    ) -> Result<Response<v1::ListAgentsResponse>, Status> {
        let (team, request) = (Caller::of(&request)?.team, request.into_inner());
        let size = paging::page_size(request.page_size)?;
        if !request.page_token.is_empty() && request.page_token.parse::<Name>().is_err() {
            return Err(paging::bad_token().into());
        }
        let (mut page, mut bytes) = (v1::ListAgentsResponse::default(), 0);
        for stored in self.store.list(&team, &request.page_token, size + 1).await.map_err(Error::from)? {
            if let Some(last) = page.agents.last().filter(|_| page.agents.len() == size || bytes > paging::PAGE_BYTES) {
                page.next_page_token = last.agent_id.clone();
                break;
            }
            bytes += stored.record.encoded_len();
            page.agents.extend(self.agent(&team, stored.record.presence(), stored.record));
        }
        Ok(Response::new(page))
    }

    async fn get_agent(&self, request: Request<v1::GetAgentRequest>) -> Result<Response<v1::Agent>, Status> {
        let (team, id) = (Caller::of(&request)?.team, request.into_inner().agent_id);
        let record = match id.parse() {
            Ok(agent) => self.store.get(&team, &agent).await.map_err(Error::from)?,
            Err(_) => None,
        };
        self.found(&team, &id, record.and_then(|record| self.agent(&team, record.presence(), record))).await
    }

    async fn remove_agent(&self, request: Request<v1::RemoveAgentRequest>) -> Result<Response<v1::Agent>, Status> {
        let (caller, id) = (Caller::of(&request)?, request.into_inner().agent_id);
        let (team, by, mut removed) = (&caller.team, caller.name("")?, None);
        if let Ok(agent) = id.parse() {
            let written = self.writer.run(Write { team: team.clone(), agent, event: Event::Removed }).await;
            if let Written::Changed { before: Some(before), .. } = written.map_err(Error::from)? {
                tracing::info!(%team, agent = id, %by, "agent removed");
                removed = self.agent(team, Presence::Offline, *before);
            }
        }
        self.found(team, &id, removed).await
    }

    type WatchAgentsStream = Answers<WatchAgentsResponse>;

    async fn watch_agents(
        &self,
        request: Request<v1::WatchAgentsRequest>,
    ) -> Result<Response<Self::WatchAgentsStream>, Status> {
        let (team, mut after) = (Caller::of(&request)?.team, request.into_inner().after_revision);
        let (this, mut feed) = (self.clone(), self.bus.subscribe(FEED));
        let answers = async_stream::try_stream! {
            let mut first = true;
            loop {
                let mut changes = this.store.changes(Some(&team), after).await.map_err(Error::from)?;
                // A directory that has never changed is at revision 0, which also asks for a snapshot.
                changes.snapshot &= std::mem::take(&mut first) || after != 0;
                after = changes.revision;
                for message in this.messages(&team, changes) {
                    yield message;
                }
                feed.woken().await;
            }
        };
        let keepalive = WatchAgentsResponse { keepalive: true, ..Default::default() };
        Ok(Response::new(kept_alive(answers, keepalive, &self.tasks)))
    }
}

impl Registry {
    /// A record as users see it, unless it has no card.
    fn agent(&self, team: &Team, presence: Presence, record: Record) -> Option<v1::Agent> {
        let card = record.card?;
        let (slots_in_use, slots_stuck) = if presence.is_live() { self.slots.of(team, &card.agent_id) } else { (0, 0) };
        let status = match presence {
            Presence::Online if slots_in_use > 0 => AgentStatus::Working,
            Presence::Online => AgentStatus::Idle,
            Presence::Draining => AgentStatus::Draining,
            Presence::Shutdown => AgentStatus::Shutdown,
            Presence::Offline | Presence::Removed | Presence::Unspecified => AgentStatus::Offline,
        };
        Some(v1::Agent {
            agent_id: card.agent_id,
            role: card.role,
            status: status.into(),
            skills: card.skills,
            max_task_concurrency: card.max_task_concurrency.unwrap_or(reach_card::DEFAULT_CONCURRENCY),
            epoch: record.epoch,
            slots_in_use,
            slots_stuck,
            updated_at: Some(timestamp(record.updated_at)),
        })
    }

    async fn found(&self, team: &Team, id: &str, agent: Option<v1::Agent>) -> Result<Response<v1::Agent>, Status> {
        if let Some(agent) = agent {
            return Ok(Response::new(agent));
        }
        let (id, known) = (clip(id, 140), self.store.list(team, "", 1000).await.map_err(Error::from)?);
        let advice = did_you_mean(&id, known.iter().map(|stored| &*stored.agent));
        Err(Code::NotFound.error(format!("no agent is named `{id}`{advice}")).with("agent_id", id).into())
    }

    /// Splits changes into messages that any client can read. There are none if nothing changed.
    fn messages(&self, team: &Team, changes: Changes) -> Vec<WatchAgentsResponse> {
        if !changes.snapshot && changes.agents.is_empty() {
            return Vec::new();
        }
        let (mut messages, mut bytes) = (Vec::new(), 0);
        let mut message = WatchAgentsResponse { snapshot: changes.snapshot, ..Default::default() };
        for stored in changes.agents {
            bytes += stored.record.encoded_len();
            match self.agent(team, stored.record.announced(), stored.record) {
                Some(agent) => message.agents.push(agent),
                None if changes.snapshot => {}
                None => message.removed.push(stored.agent.to_string()),
            }
            if bytes > BATCH_BYTES {
                messages.push(std::mem::take(&mut message));
                bytes = 0;
            }
        }
        messages.push(WatchAgentsResponse { revision: changes.revision, ..message });
        messages
    }
}
