//! The agent's stream to the hub: its `hello`, its heartbeats, the hub's frames, and connecting again.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, TryStreamExt, stream};
use reach_proto::{
    Code, Error, batched,
    time::duration,
    v1::{self, ConnectRequest, ConnectResponse, StopReason},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, Interval, MissedTickBehavior, sleep, sleep_until, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{run_attempt::run_attempt, shared::SharedAgent, skills::Skills, to_hub::ToHub};
use crate::{
    hub_connection::backoff,
    request_fields::random_key,
    transport::{Events, NO_CONNECTION, connection_cut},
};

/// How long the hub gets to welcome a new stream.
const WELCOME_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct AgentStream {
    agent: Arc<SharedAgent>,
    process_id: String,
    epoch: i64,
    /// How many streams it has opened.
    stream_number: i64,
    tries_since_welcome: u32,
    /// How many streams in a row were dropped because the hub was silent.
    silent_streams: u32,
}

impl AgentStream {
    pub fn new(agent: Arc<SharedAgent>) -> Self {
        Self { agent, process_id: random_key(), epoch: 0, stream_number: 0, tries_since_welcome: 0, silent_streams: 0 }
    }

    /// Keeps a stream open until the hub says that this process must stop.
    pub async fn stay_connected(mut self) -> Result<(), Error> {
        loop {
            let ending = self.run_one_stream().await;
            self.agent.held.lock().disconnect();
            let error = match ending {
                Ok(stop) => return self.outcome_of_stop(stop),
                Err(error) => error,
            };
            if !matches!(error.kind(), Code::Unavailable | Code::Overloaded) {
                return Err(error);
            }
            if self.tries_since_welcome == 0 {
                self.warn_of_outage(&error);
            } else if self.is_draining_with_nothing_held() {
                // With no result to hand in, an absent hub must not hold up the exit.
                self.agent.drained.cancel();
            }
            sleep(backoff(self.tries_since_welcome)).await;
            self.tries_since_welcome += 1;
        }
    }

    /// A stop is an error, unless the agent was leaving anyway.
    fn outcome_of_stop(&self, stop: v1::Stop) -> Result<(), Error> {
        if stop.reason() == StopReason::Goodbye || self.agent.held.lock().is_leaving() {
            return Ok(());
        }
        let agent_id = &self.agent.card.agent_id;
        let reason = reach_proto::json::choice("reach.v1.StopReason", stop.reason);
        Err(Code::Cancelled.error(format!("`{agent_id}` stops: {}", stop.message)).with("reason", reason))
    }

    fn warn_of_outage(&self, error: &Error) {
        if error.detail(NO_CONNECTION) == true {
            tracing::warn!("{}", self.agent.client.hub.no_hub_error(error).message);
        } else {
            tracing::warn!("{} connects again: {}", self.agent.card.agent_id, error.message);
        }
    }

    fn is_draining_with_nothing_held(&self) -> bool {
        let table = self.agent.held.lock();
        table.is_draining() && table.is_empty()
    }

    /// Opens one stream, and serves it until it breaks or the hub stops the agent.
    async fn run_one_stream(&mut self) -> Result<v1::Stop, Error> {
        self.stream_number += 1;
        let (outbox, queued) = mpsc::unbounded_channel();
        // This subscribes before the `hello` reads the skills, so that no change falls between the two.
        let mut skills = self.agent.skills.subscribe();
        let (mut frame, mut frames) = match timeout(WELCOME_TIMEOUT, self.open(queued)).await {
            Ok(opened) => opened?,
            Err(_) => return Err(hub_is_silent()),
        };
        let Some(welcome) = frame.welcome else { return frame.stop.ok_or_else(connection_cut) };
        self.accept_welcome(&welcome);
        self.agent.held.lock().connect(outbox);
        // A `welcome` ends a doubt too.
        self.agent.held.confirmed.notify_waiters();

        let answer_timeout = self.answer_timeout(&welcome);
        let interval = duration(welcome.heartbeat_interval_ms);
        let mut heartbeats = tokio::time::interval_at(first_heartbeat(interval), interval);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            if let Some(stop) = self.apply(frame)? {
                return Ok(stop);
            }
            frame = self.next_frame(&mut frames, &mut heartbeats, &mut skills, answer_timeout).await?;
        }
    }

    /// Connects and says `hello`. Gives the hub's first frame, and the stream of its later ones.
    async fn open(
        &self,
        queued: mpsc::UnboundedReceiver<ToHub>,
    ) -> Result<(ConnectResponse, Events<ConnectResponse>), Error> {
        let hello = ConnectRequest { hello: Some(self.hello()), ..Default::default() };
        let batches = batched(UnboundedReceiverStream::new(queued), |frame, message: ToHub| message.add_to(frame));
        let outgoing = stream::iter([hello]).chain(batches).boxed();
        let mut frames = self.agent.client.hub.transport.connect(outgoing).await?;
        let first = frames.try_next().await?.ok_or_else(connection_cut)?;
        Ok((first, frames))
    }

    fn hello(&self) -> v1::Hello {
        let config = self.agent.client.config();
        let mut table = self.agent.held.lock();
        table.drop_queued_if_unconfirmed();
        let skills = self.agent.skills.borrow().declared.clone();
        v1::Hello {
            card: Some(v1::Card { skills, ..self.agent.card.clone() }),
            process_id: self.process_id.clone(),
            epoch: self.epoch,
            held: table.ids(),
            heartbeat_interval_ms: config.heartbeat_interval_ms,
            heartbeat_timeout_ms: config.heartbeat_timeout_ms,
            draining: table.is_draining(),
            stream_number: self.stream_number,
        }
    }

    fn accept_welcome(&mut self, welcome: &v1::Welcome) {
        self.epoch = welcome.epoch;
        self.tries_since_welcome = 0;
        let agent = &self.agent;
        agent.max_result_bytes.get_or_init(|| welcome.max_result_bytes.try_into().unwrap_or(usize::MAX));
        let heartbeat_interval = duration(welcome.heartbeat_interval_ms);
        let heartbeat_timeout = duration(welcome.heartbeat_timeout_ms);
        agent.held.lock().liveness.set_heartbeat(heartbeat_interval, heartbeat_timeout);
        agent.client.hub.mark_reached();
        agent.welcomed.cancel();
        tracing::info!("{} has joined {}", agent.card.agent_id, agent.client.config().url);
    }

    /// How long the hub gets to answer a heartbeat. At first this leaves time to connect again before the hub would
    /// declare the agent lost. Each silent stream doubles it, so that a large frame on a slow network gets through in
    /// the end.
    fn answer_timeout(&self, welcome: &v1::Welcome) -> Duration {
        let interval = duration(welcome.heartbeat_interval_ms);
        let spare = duration(welcome.heartbeat_timeout_ms).saturating_sub(2 * interval);
        let factor: u32 = 1 << self.silent_streams.min(5);
        spare.max(Duration::from_secs(1)) * factor
    }

    /// Waits for the hub's next frame, and sends heartbeats meanwhile.
    async fn next_frame(
        &mut self,
        frames: &mut Events<ConnectResponse>,
        heartbeats: &mut Interval,
        skills: &mut watch::Receiver<Skills>,
        answer_timeout: Duration,
    ) -> Result<ConnectResponse, Error> {
        let mut answer_due = None;
        loop {
            tokio::select! {
                biased;
                _ = heartbeats.tick() => {
                    self.agent.held.lock().send(ToHub::Heartbeat);
                    answer_due.get_or_insert(Instant::now() + answer_timeout);
                }
                // Only a `hello` carries a card, so new skills need a new stream.
                _ = skills.changed() => return Err(Code::Unavailable.error("its skills have changed")),
                received = frames.try_next() => {
                    let frame = received?.ok_or_else(connection_cut)?;
                    if answer_due.is_some() {
                        self.silent_streams = 0;
                    }
                    return Ok(frame);
                }
                () = sleep_until_due(answer_due) => {
                    self.silent_streams += 1;
                    return Err(hub_is_silent());
                }
            }
        }
    }

    /// Acts on one frame from the hub. Gives the frame's stop, if it has one.
    fn apply(&self, frame: ConnectResponse) -> Result<Option<v1::Stop>, Error> {
        let agent = &self.agent;
        let mut table = agent.held.lock();
        // The frame may have lain unread for as long as the process was frozen, so the silence before it counts.
        table.ask_to_confirm_after_silence();
        table.liveness.restart_silence();
        table.liveness.confirm(frame.confirmed);
        for delivery in frame.deliveries {
            if let Some(signals) = table.deliver(&delivery.attempt_id) {
                agent.user_runtime.spawn(run_attempt(agent.clone(), delivery, signals));
            }
        }
        for attempt_id in &frame.cancels {
            table.cancel(attempt_id);
        }
        for attempt_id in &frame.acks {
            table.acknowledge(attempt_id);
        }
        for ack in &frame.output_acks {
            table.acknowledge_output(ack);
        }
        for answer in frame.entries {
            table.add_answer(answer);
        }
        drop(table);

        if frame.confirmed != 0 {
            agent.held.confirmed.notify_waiters();
        }
        for offer in frame.offers {
            agent.user_runtime.spawn(answer_offer(agent.clone(), offer));
        }
        if frame.drained {
            agent.drained.cancel();
        }
        if frame.reconnect && frame.stop.is_none() {
            return Err(Code::Unavailable.error("its router is stopping"));
        }
        for request in frame.requests {
            agent.user_runtime.spawn(answer_request(agent.clone(), request));
        }
        Ok(frame.stop)
    }
}

/// Up to a fiftieth of an interval early, at a round time by the wall clock. The heartbeats of many agents then reach the
/// hub in bursts, which cost it much less than being woken for each.
fn first_heartbeat(interval: Duration) -> Instant {
    let grain_us = (interval.as_micros() / 50).max(1);
    let past_round_time_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() % grain_us;
    Instant::now() + interval - Duration::from_micros(past_round_time_us as u64)
}

async fn answer_offer(agent: Arc<SharedAgent>, offer: v1::Offer) {
    let bid = agent.hooks.bid(offer).await;
    agent.held.lock().send(ToHub::Bid(bid));
}

async fn answer_request(agent: Arc<SharedAgent>, request: v1::Request) {
    agent.hooks.handle_request(request, &agent.client, &agent.accepted_shutdowns).await;
}

/// Never completes if nothing is due.
async fn sleep_until_due(due: Option<Instant>) {
    match due {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending::<()>().await,
    }
}

fn hub_is_silent() -> Error {
    Code::Unavailable.error("the hub does not answer")
}
