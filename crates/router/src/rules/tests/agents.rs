//! The model's two agents, and the registry's directory of them.

use std::{collections::BTreeMap, sync::mpsc};

use reach_json::Faults;
use reach_proto::{
    Json,
    ids::{AttemptId, ConnectionId, Epoch, RouterId},
    internal::{AttemptContext, Presence},
    v1::{self, Delivery},
};

use super::{
    calls::{PAYLOAD, team},
    durable::Script,
    *,
};

const CONCURRENCY: usize = 2;
const MAX_RETRIES: usize = 3;

/// One start of a handler.
pub struct Work {
    key: usize,
    pub context: AttemptContext,
    pub script: Option<Script>,
    agent: usize,
    /// Whether it failed, once it has returned.
    pub failed: Option<bool>,
    /// Its process has died.
    lost: bool,
    acknowledged: bool,
}

#[derive(Default)]
pub struct Process {
    epoch: Epoch,
    connection: ConnectionId,
    alive: bool,
    pub router: usize,
    router_id: RouterId,
    pub stream: Option<mpsc::Receiver<ToAgent>>,
}

impl<Message: Send> Recipient<Message> for mpsc::Sender<Message> {
    fn send(&self, message: Message) {
        let _ = mpsc::Sender::send(self, message);
    }
}

fn agent_id(agent: usize) -> AgentId {
    AgentId::stored(&team(), &format!("agent-{agent}"))
}

impl World {
    pub fn read_directory(&mut self, router: usize) {
        if self.routers[router].context.directory.revision == self.revision {
            return;
        }
        let declared: BTreeMap<_, _> = CALLS.iter().map(|call| (call.skill().name, call.skill())).collect();
        let compile = |skill| Arc::new(reach_card::Skill::compile(skill, "", &mut Faults::default()));
        let skills: Vec<_> = declared.into_values().map(compile).collect();
        let entry = |process: &Process| Entry {
            presence: if process.alive { Presence::Online } else { Presence::Offline },
            epoch: process.epoch,
            connection: process.connection,
            router_id: process.router_id.clone(),
            concurrency: CONCURRENCY,
            heartbeat_timeout_ms: 15_000,
            skills: skills.clone(),
        };
        let entries = (0..2).map(|agent| (agent_id(agent), entry(&self.processes[agent]))).collect();
        let update = DirectoryUpdate { revision: self.revision, snapshot: false, entries };
        self.tell(router, Event::DirectoryChanged(Arc::new(update)));
    }

    pub fn held(&self, agent: usize) -> impl Iterator<Item = (&AttemptId, &Work)> {
        self.work.iter().filter(move |(_, work)| work.agent == agent && !work.lost && !work.acknowledged)
    }

    pub fn running(&self, agent: usize) -> Vec<AttemptId> {
        self.held(agent).filter(|(_, work)| work.failed.is_none()).map(|(id, _)| id.clone()).collect()
    }

    pub fn result_of(&self, id: &AttemptId) -> (AttemptId, Report) {
        let work = &self.work[id];
        let outcome = match &work.script {
            Some(script) if script.is_suspended => Outcome::Suspended(script.awaited()),
            _ if work.failed == Some(true) => {
                Outcome::Failed(v1::Failure { message: id.to_string(), ..Default::default() })
            }
            _ => Outcome::Result(format!("{:?}", &**id)),
        };
        (id.clone(), Report::Returned(outcome))
    }

    /// The nested call that one of an agent's running handlers would make, and that handler's context.
    pub fn nested_call(&self, agent: usize, which: usize) -> Option<(usize, AttemptContext)> {
        let work = &self.work[self.running(agent).get(which)?];
        Some((CALLS[work.key].child.filter(|_| work.script.is_none())?, work.context.clone()))
    }

    pub fn report(&mut self, agent: usize, reports: Vec<(AttemptId, Report)>) {
        self.send_frame(agent, reports, Vec::new());
    }

    fn send_frame(&mut self, agent: usize, reports: Vec<(AttemptId, Report)>, bids: Vec<v1::Bid>) {
        if let Process { connection, router, stream: Some(_), .. } = self.processes[agent] {
            self.tell(
                router,
                Event::Received(AgentFrame { agent: agent_id(agent), connection, reports, bids, drain: false }),
            );
        }
    }

    /// Holds a new start to the table of deliveries, and to what was approved.
    fn start(&mut self, agent: usize, attempt: &v1::Attempt) {
        let key: usize = attempt.idempotency_key.parse().unwrap();
        let context = AttemptContext::parse(&attempt.context, "").unwrap();
        let allowed = match CALLS[key].is_gated {
            true => self.tracker.approved_payload(&attempt.idempotency_key, context.round),
            false => Some(PAYLOAD),
        };
        assert_eq!(Json::given(&attempt.payload), allowed, "a handler got what nobody had approved");
        let earlier: Vec<_> =
            self.work.values().filter(|work| work.key == key && work.context.round == context.round).collect();
        assert!(CALLS[key].is_durable || earlier.len() <= MAX_RETRIES, "an attempt started with no retry left");
        match CALLS[key].delivery {
            Delivery::AtMostOnce => assert!(earlier.is_empty(), "`at_most_once` ran twice"),
            Delivery::AtLeastOnce => assert!(
                earlier.iter().all(|work| work.lost || work.failed == Some(true)),
                "`at_least_once` ran again for no reason"
            ),
            _ => {}
        }
        let mut at_work = (0..2).flat_map(|agent| self.running(agent));
        let shares_a_turn = CALLS[key].takes_turns && at_work.any(|id| CALLS[self.work[&id].key].takes_turns);
        assert!(!shares_a_turn, "a skill had more at work than its concurrency");
        // A durable handler frees its slot while it waits, and takes it back without asking the hub.
        let plain_handlers = self.running(agent).iter().filter(|id| self.work[id].script.is_none()).count();
        let script = CALLS[key].is_durable.then(|| self.replay(attempt));
        assert!(plain_handlers < CONCURRENCY, "an agent got more than its concurrency");
        self.work.insert(
            attempt.attempt_id.as_str().into(),
            Work { key, context, script, agent, failed: None, lost: false, acknowledged: false },
        );
        self.report(agent, vec![(attempt.attempt_id.as_str().into(), Report::Started)]);
    }

    pub fn connect(&mut self, agent: usize, router: usize) {
        let process = &mut self.processes[agent];
        if process.stream.is_some() {
            return;
        }
        let (sender, receiver) = mpsc::channel();
        self.revision += 1;
        *process = Process {
            epoch: Epoch(process.epoch.0 + i64::from(!process.alive)),
            connection: ConnectionId(self.revision),
            alive: true,
            router,
            router_id: self.routers[router].context.router_id.clone(),
            stream: Some(receiver),
        };
        let stream = AgentStream {
            recipient: Arc::new(sender),
            connection: process.connection,
            epoch: process.epoch,
            draining: false,
        };
        self.read_directory(router);
        let mut open = Vec::new();
        for (key, CallRow { record, version, .. }) in &self.ledger {
            if record.is_open() && record.wake_at.is_none() && *record.agent_id == *agent_id(agent).name {
                open.push(OpenAttempt { id: record.attempt_id.clone(), call: key.clone(), row_version: *version });
            }
        }
        let held = self.held(agent).map(|(id, _)| id.clone()).collect();
        self.tell(
            router,
            Event::Attached(Attachment { agent: agent_id(agent), stream, held, is_numbered: true, open }),
        );
        let where_it_stands = |(id, work): (&AttemptId, &Work)| match work.failed {
            Some(_) => vec![self.result_of(id)],
            None => self.open_entry(id),
        };
        let reports = self.held(agent).flat_map(where_it_stands).collect();
        self.report(agent, reports);
    }

    pub fn hear(&mut self, agent: usize, bid: Option<u8>) {
        while let Some(down) = self.processes[agent].stream.as_mut().and_then(|stream| stream.try_recv().ok()) {
            match down {
                ToAgent::Deliver(attempt) => match self.work.get(&attempt.attempt_id.as_str().into()) {
                    Some(work) => assert!(!work.acknowledged && !work.lost, "a finished attempt was delivered again"),
                    None => self.start(agent, &attempt),
                },
                ToAgent::Acknowledge(id) => self.work.get_mut(&id).unwrap().acknowledged = true,
                ToAgent::Offer(offer) => {
                    let value = f64::from(bid.unwrap_or(0)) / 255.0;
                    let bid = v1::Bid { offer_id: offer.offer_id, value, declined: bid.is_none() };
                    self.send_frame(agent, Vec::new(), vec![bid]);
                }
                ToAgent::Answer(answer) => self.take_answer(agent, *answer),
                // A durable handler's entries fail. Any other may ignore its cancel.
                ToAgent::Cancel(id) => {
                    if self.work.get(&id).is_some_and(|work| work.script.is_some() && work.failed.is_none()) {
                        self.finish_attempt(agent, &id, true);
                    }
                }
                ToAgent::Reconnect => self.cut(agent, true),
                other => panic!("a sound stream got {other:?}"),
            }
        }
    }

    pub fn finish(&mut self, agent: usize, which: usize, fails: bool) {
        let may_end = |id: &AttemptId| fails || self.work[id].script.is_none();
        if let Some(id) = self.running(agent).into_iter().filter(may_end).nth(which) {
            self.finish_attempt(agent, &id, fails);
        }
    }

    pub fn finish_attempt(&mut self, agent: usize, id: &AttemptId, fails: bool) {
        self.work.get_mut(id).unwrap().failed = Some(fails);
        self.report(agent, vec![self.result_of(id)]);
    }

    pub fn cut(&mut self, agent: usize, noticed: bool) {
        let Process { connection, router, .. } = self.processes[agent];
        if self.processes[agent].stream.take().is_some() && noticed {
            self.tell(router, Event::Detached(agent_id(agent), connection));
        }
    }

    pub fn kill(&mut self, agent: usize) {
        self.cut(agent, true);
        self.processes[agent].alive = false;
        self.revision += 1;
        self.work
            .values_mut()
            .filter(|work| work.agent == agent && !work.acknowledged)
            .for_each(|work| work.lost = true);
    }
}
