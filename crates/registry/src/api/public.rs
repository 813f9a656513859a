//! `RegistryService`: the registry as users see it.

use reach_auth::{Caller, Role};
use reach_host::{Answers, kept_alive};
use reach_json::{clip, did_you_mean};
use reach_proto::{
    BATCH_BYTES, Code, Error,
    internal::Presence,
    names::{GRAPH_PREFIX, Name, Team},
    paging,
    time::timestamp,
    topics,
    v1::{self, AgentStatus, WatchAgentsResponse, registry_service_server::RegistryService},
};
use reach_telemetry::audit;
use tonic::{Request, Response, Status};

use crate::{
    rules::{AgentRecord, Event},
    runtime::Registry,
    store::{Changes, Write, Written},
};

#[tonic::async_trait]
impl RegistryService for Registry {
    async fn list_agents(
        &self,
        request: Request<v1::ListAgentsRequest>,
    ) -> Result<Response<v1::ListAgentsResponse>, Status> {
        let team = self.admit(Caller::of(&request)?).await?;
        let request = request.into_inner();
        let size = paging::page_size(request.page_size)?;
        let mut page = v1::ListAgentsResponse::default();
        let mut bytes = 0;
        for stored in self.store.list(&team, name_token(&request.page_token)?, size + 1).await.map_err(Error::from)? {
            if let Some(last) = page.agents.last().filter(|_| page.agents.len() == size || bytes > paging::PAGE_BYTES) {
                page.next_page_token = last.agent_id.clone();
                break;
            }
            bytes += stored.record.bytes();
            page.agents.extend(self.agent_view(&team, stored.record.presence, stored.record));
        }
        Ok(Response::new(page))
    }

    async fn get_agent(&self, request: Request<v1::GetAgentRequest>) -> Result<Response<v1::Agent>, Status> {
        let team = self.admit(Caller::of(&request)?).await?;
        let id = request.into_inner().agent_id;
        let record = match agent_name(&id) {
            Some(agent) => self.store.get(&team, &agent).await.map_err(Error::from)?,
            None => None,
        };
        if let Some(AgentRecord { removed_by: by, .. }) = record.as_ref().filter(|record| !record.removed_by.is_empty())
        {
            let error = Code::NotFound.error(format!("`{id}` was removed from the team by `{by}`"));
            return Err(error.with("agent_id", id).with("removed_by", by.as_str()).into());
        }
        self.agent_or_not_found(&team, &id, record.and_then(|record| self.agent_view(&team, record.presence, record)))
            .await
    }

    async fn remove_agent(&self, request: Request<v1::RemoveAgentRequest>) -> Result<Response<v1::Agent>, Status> {
        let caller = Caller::of(&request)?;
        let id = request.into_inner().agent_id;
        let team = &caller.team;
        let by = caller.name("")?;
        let mut removed = None;
        self.require_operator(&caller, &by, "remove an agent").await?;
        if let Some(agent) = agent_name(&id) {
            let event = Event::Removed { by: by.to_string() };
            let written = self.writer.run(Write { team: team.clone(), agent, event }).await;
            if let Written::Changed { before: Some(before), .. } = written.map_err(Error::from)? {
                audit::record("remove_agent", team, &by, &id);
                removed = self.agent_view(team, Presence::Offline, *before);
            }
        }
        self.agent_or_not_found(team, &id, removed).await
    }

    async fn list_members(
        &self,
        request: Request<v1::ListMembersRequest>,
    ) -> Result<Response<v1::ListMembersResponse>, Status> {
        let team = self.admit(Caller::of(&request)?).await?;
        let request = request.into_inner();
        let size = paging::page_size(request.page_size)?;
        let found = self.store.members(&team, name_token(&request.page_token)?, size + 1).await.map_err(Error::from)?;
        let next_page_token = if found.len() > size { found[size - 1].0.to_string() } else { String::new() };
        let members =
            found.into_iter().take(size).map(|(name, record)| self.member_view(&team, &name, record)).collect();
        Ok(Response::new(v1::ListMembersResponse { members, next_page_token }))
    }

    async fn add_member(&self, request: Request<v1::AddMemberRequest>) -> Result<Response<v1::Member>, Status> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        self.require_operator(&caller, &caller.name(&request.from)?, "add a member").await?;
        let name = Name::member(&request.name).map_err(|bad| Code::InvalidArgument.error(format!("`name`: {bad}")))?;
        if name.is_reserved() {
            return Err(Code::InvalidArgument.error(format!("`{name}` is a name that only the hub may use")).into());
        }
        self.enrol(&caller.team, &name).await?;
        let record = self.store.get(&caller.team, &name).await.map_err(Error::from)?;
        Ok(Response::new(self.member_view(&caller.team, &name, record)))
    }

    async fn get_identity(&self, request: Request<v1::GetIdentityRequest>) -> Result<Response<v1::Identity>, Status> {
        let caller = Caller::of(&request)?;
        let name = caller.name("")?;
        let pass = caller.pass();
        let role = match pass {
            Some(pass) => pass.grant.role,
            None if self.is_operator(&caller, &name).await? => Role::Operator,
            None => Role::Agent,
        };
        Ok(Response::new(v1::Identity {
            name: name.to_string(),
            team: caller.team.to_string(),
            role: role.name().to_owned(),
            groups: pass.map(|pass| pass.grant.groups.clone()).unwrap_or_default(),
            prefix: pass.is_some_and(|pass| pass.grant.prefix),
            uses_tokens: pass.is_some(),
            expires_at: pass.map(|pass| timestamp(pass.expires_at)),
            now: Some(timestamp(self.store.db.now())),
        }))
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Result<Response<v1::Revocation>, Status> {
        Ok(Response::new(self.revoke(&Caller::of(&request)?, request.get_ref()).await?))
    }

    type WatchAgentsStream = Answers<WatchAgentsResponse>;

    async fn watch_agents(
        &self,
        request: Request<v1::WatchAgentsRequest>,
    ) -> Result<Response<Self::WatchAgentsStream>, Status> {
        let team = Caller::of(&request)?.team;
        let mut after = request.into_inner().after_revision;
        let this = self.clone();
        let mut feed = self.bus.subscribe(topics::DIRECTORY);
        let answers = async_stream::try_stream! {
            let mut first = true;
            loop {
                let mut changes = this.store.changes(Some(&team), after).await.map_err(Error::from)?;
                // A directory that has never changed is at revision 0, which also asks for a snapshot.
                changes.snapshot &= std::mem::take(&mut first) || after != 0;
                after = changes.revision;
                for message in this.watch_messages(&team, changes) {
                    yield message;
                }
                feed.woken().await;
            }
        };
        let keepalive = WatchAgentsResponse { keepalive: true, ..Default::default() };
        Ok(Response::new(kept_alive(answers, keepalive, self.tasks.stopping())))
    }
}

impl Registry {
    /// A record as users see it, unless it has no card.
    fn agent_view(&self, team: &Team, presence: Presence, record: AgentRecord) -> Option<v1::Agent> {
        let card = record.card?;
        let slots =
            if presence.is_live() { self.busy_agents.slots_of(team, &card.agent_id) } else { Default::default() };
        let status = match presence {
            Presence::Online if slots.in_use > 0 => AgentStatus::Working,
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
            epoch: record.epoch.0,
            slots_in_use: slots.in_use,
            slots_stuck: slots.stuck,
            updated_at: Some(timestamp(record.updated_at)),
        })
    }

    fn member_view(&self, team: &Team, name: &Name, record: Option<AgentRecord>) -> v1::Member {
        let agent = record.and_then(|record| self.agent_view(team, record.presence, record));
        v1::Member { name: name.to_string(), status: agent.map_or(0, |agent| agent.status) }
    }

    async fn agent_or_not_found(
        &self,
        team: &Team,
        id: &str,
        agent: Option<v1::Agent>,
    ) -> Result<Response<v1::Agent>, Status> {
        if let Some(agent) = agent {
            return Ok(Response::new(agent));
        }
        let id = clip(id, 140);
        let known = self.store.list(team, "", 1000).await.map_err(Error::from)?;
        let advice = did_you_mean(&id, known.iter().map(|stored| &*stored.agent));
        Err(Code::NotFound.error(format!("no agent is named `{id}`{advice}")).with("agent_id", id).into())
    }

    /// Splits changes into messages that any client can read. There are none if nothing changed.
    fn watch_messages(&self, team: &Team, changes: Changes) -> Vec<WatchAgentsResponse> {
        if !changes.snapshot && changes.agents.is_empty() {
            return Vec::new();
        }
        let mut messages = Vec::new();
        let mut bytes = 0;
        let mut message = WatchAgentsResponse { snapshot: changes.snapshot, ..Default::default() };
        for stored in changes.agents {
            bytes += stored.record.bytes();
            match self.agent_view(team, stored.record.announced, stored.record) {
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

/// A saved graph has a record too, but is no agent.
fn agent_name(id: &str) -> Option<Name> {
    id.parse::<Name>().ok().filter(|name| !name.starts_with(GRAPH_PREFIX))
}

/// A page token, which is the last name of the page before.
fn name_token(token: &str) -> Result<&str, Error> {
    if token.is_empty() || token.parse::<Name>().is_ok() { Ok(token) } else { Err(paging::bad_token()) }
}
