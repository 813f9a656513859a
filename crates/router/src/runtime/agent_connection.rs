//! One stream of an agent: its registration, and what the registry and the rules are told of it.

use std::sync::Arc;

use reach_auth::Caller;
use reach_proto::{
    Code, Error,
    ids::{AttemptId, ConnectionId, Epoch},
    internal::{Presence, RegisterRequest, RegisterResponse, ReportRequest},
    time::duration,
    v1::{self, ConnectResponse},
};

use super::{AgentOutbox, LastHeard, Router, liveness::Watched};
use crate::rules::{AgentFrame, AgentId, AgentStream, Attachment, Event, Recipient, Report};

/// An attached stream. Dropping it detaches the agent, which is not yet its loss.
pub struct AgentConnection {
    pub router: Router,
    pub outbox: Arc<AgentOutbox>,
    agent: AgentId,
    pub caller: Caller,
    id: ConnectionId,
    epoch: Epoch,
    last_heard: LastHeard,
}

impl AgentConnection {
    /// Gives the first frame to send. There is no connection if that tells the agent to stop.
    pub async fn open(
        router: Router,
        caller: &Caller,
        mut request: RegisterRequest,
        last_heard: LastHeard,
        outbox: Arc<AgentOutbox>,
    ) -> Result<(ConnectResponse, Option<Self>), Error> {
        let hello = request.hello.get_or_insert_default();
        let held = std::mem::take(&mut hello.held).into_iter().map(AttemptId::from).collect();
        let draining = hello.draining;
        let is_numbered = hello.stream_number > 0;
        let agent = AgentId::stored(&caller.team, hello.card.as_ref().map_or("", |card| &card.agent_id));
        let caller = caller.as_agent(&agent.name)?;

        // If the agent hangs up now, the registry may still record it, and then somebody must report its silence.
        let registering = tokio::spawn(register(router.clone(), agent.clone(), request, last_heard.clone()));
        let registered = registering.await.map_err(|panic| Code::Unavailable.error(panic.to_string()))??;
        let Some(mut welcome) = registered.welcome else {
            return Ok((ConnectResponse { stop: registered.stop, ..Default::default() }, None));
        };
        for group in &caller.addresses(&agent.name)[1..] {
            router.members.enrol(&caller.team, group).await?;
        }
        let id = ConnectionId(registered.connection);
        let epoch = Epoch(welcome.epoch);
        router.directory.wait_for(id).await?;
        let open = router.ledger.open_attempts(&agent).await?;
        let stream = AgentStream { recipient: outbox.clone(), connection: id, epoch, draining };
        router.engine.send(Event::Attached(Attachment { agent: agent.clone(), stream, held, is_numbered, open }));
        router.prepare_for_free_text(&caller.team);

        welcome.max_result_bytes = router.limits.max_payload_bytes as i64;
        let connection = Self { router, outbox, agent, caller, id, epoch, last_heard };
        Ok((ConnectResponse { welcome: Some(welcome), ..Default::default() }, Some(connection)))
    }

    pub fn pass_to_rules(&self, reports: Vec<(AttemptId, Report)>, bids: Vec<v1::Bid>, drain: bool) {
        let frame = AgentFrame { agent: self.agent.clone(), connection: self.id, reports, bids, drain };
        self.router.engine.send(Event::Received(frame));
    }

    /// A function that passes one later report on, even if the connection has gone by then.
    pub fn reporter(&self) -> impl FnOnce(AttemptId, Report) + use<> {
        let engine = self.router.engine.clone();
        let frame = AgentFrame {
            agent: self.agent.clone(),
            connection: self.id,
            reports: Vec::new(),
            bids: Vec::new(),
            drain: false,
        };
        move |attempt, report| engine.send(Event::Received(AgentFrame { reports: vec![(attempt, report)], ..frame }))
    }

    pub async fn tell_registry(&self, presence: Presence) -> Result<(), Error> {
        let request = ReportRequest {
            team: self.agent.team.to_string(),
            agent_id: self.agent.name.to_string(),
            epoch: self.epoch.0,
            presence: presence.into(),
        };
        self.router.registry.clone().report(request).await?;
        Ok(())
    }

    /// It never completes.
    pub async fn push_requests(&self) {
        self.router.request_pusher.push_to(&self.caller, &self.agent.name, self.epoch, &self.outbox).await;
    }

    /// Whether the registry has given this stream up, or may be about to because of a silence that was reported to it.
    pub fn may_be_lost(&self) -> bool {
        let directory = self.router.directory.read();
        let Some(entry) = directory.live_entry(&self.agent) else { return true };
        let was_silent = self.last_heard.longest_silence() >= duration(entry.heartbeat_timeout_ms);
        was_silent || entry.connection != self.id
    }

    pub fn detach(&self) {
        self.router.engine.send(Event::Detached(self.agent.clone(), self.id));
    }
}

impl Drop for AgentConnection {
    fn drop(&mut self) {
        self.detach();
    }
}

async fn register(
    router: Router,
    agent: AgentId,
    request: RegisterRequest,
    last_heard: LastHeard,
) -> Result<RegisterResponse, Error> {
    let registered = router.registry.clone().register(request).await?.into_inner();
    if let Some(welcome) = &registered.welcome {
        let connection = ConnectionId(registered.connection);
        router.liveness.watch(agent, Watched { connection, last_heard, timeout_ms: welcome.heartbeat_timeout_ms });
    }
    Ok(registered)
}
