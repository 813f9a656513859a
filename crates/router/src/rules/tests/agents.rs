//! The model's two agents, and the registry's directory of them.

use reach_json::Faults;
use reach_proto::{internal::Presence, v1::Delivery};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{world::team, *};
use crate::directory::Entry;

const CONCURRENCY: usize = 2;
const MAX_RETRIES: usize = 3;

/// One start of a handler.
pub struct Work {
    key: usize,
    agent: usize,
    /// Whether it failed, once it has returned.
    failed: Option<bool>,
    /// Its process has died.
    lost: bool,
    acknowledged: bool,
}

#[derive(Default)]
pub struct Process {
    epoch: i64,
    connection: i64,
    alive: bool,
    pub router: usize,
    router_id: String,
    pub stream: Option<UnboundedReceiver<Down>>,
}

fn agent_id(agent: usize) -> AgentId {
    (team(), Name::stored(&format!("agent-{agent}")))
}

fn returned(attempt_id: &str, fails: bool) -> (String, Report) {
    let outcome = match fails {
        true => Outcome::Failed(v1::Failure { message: attempt_id.into(), ..Default::default() }),
        false => Outcome::Result(format!("{attempt_id:?}")),
    };
    (attempt_id.to_owned(), Report::Returned(outcome))
}

impl World {
    pub fn read_directory(&mut self, router: usize) {
        if self.routers[router].directory.revision == self.revision {
            return;
        }
        let skill = |delivery: &Delivery| {
            let name = delivery.as_str_name().to_lowercase();
            let declared = v1::Skill { name, delivery: (*delivery).into(), ..Default::default() };
            Arc::new(reach_card::Skill::compile(declared, "", &mut Faults::default()))
        };
        let entry = |process: &Process| Entry {
            presence: if process.alive { Presence::Online } else { Presence::Offline },
            epoch: process.epoch,
            connection: process.connection,
            router_id: process.router_id.clone(),
            concurrency: CONCURRENCY,
            heartbeat_timeout_ms: 15_000,
            skills: DELIVERIES.iter().map(skill).collect(),
        };
        let entries = (0..2).map(|agent| (agent_id(agent), entry(&self.processes[agent]))).collect();
        let update = Update { revision: self.revision, snapshot: false, entries };
        self.tell(router, Event::DirectoryChanged(Arc::new(update)));
    }

    pub fn held(&self, agent: usize) -> impl Iterator<Item = (&String, &Work)> {
        self.work.iter().filter(move |(_, work)| work.agent == agent && !work.lost && !work.acknowledged)
    }

    fn running(&self, agent: usize) -> Vec<String> {
        self.held(agent).filter(|(_, work)| work.failed.is_none()).map(|(id, _)| id.clone()).collect()
    }

    fn report(&mut self, agent: usize, reports: Vec<(String, Report)>) {
        if let Process { connection, router, stream: Some(_), .. } = self.processes[agent] {
            self.tell(
                router,
                Event::Received { agent: agent_id(agent), connection, reports, bids: Vec::new(), drain: false },
            );
        }
    }

    /// Holds a new start to the table of deliveries.
    fn start(&mut self, agent: usize, attempt: &v1::Attempt) {
        let key = attempt.idempotency_key.parse().unwrap();
        let earlier: Vec<_> = self.work.values().filter(|work| work.key == key).collect();
        assert!(earlier.len() <= MAX_RETRIES, "an attempt started with no retry left");
        match DELIVERIES[key % 3] {
            Delivery::AtMostOnce => assert!(earlier.is_empty(), "`at_most_once` ran twice"),
            Delivery::AtLeastOnce => assert!(
                earlier.iter().all(|work| work.lost || work.failed == Some(true)),
                "`at_least_once` ran again for no reason"
            ),
            _ => {}
        }
        assert!(self.running(agent).len() < CONCURRENCY, "an agent got more than its concurrency");
        self.work
            .insert(attempt.attempt_id.clone(), Work { key, agent, failed: None, lost: false, acknowledged: false });
        self.report(agent, vec![(attempt.attempt_id.clone(), Report::Started)]);
    }

    pub fn connect(&mut self, agent: usize, router: usize) {
        let (process, (sender, stream)) = (&mut self.processes[agent], unbounded_channel());
        if process.stream.is_some() {
            return;
        }
        self.revision += 1;
        process.epoch += i64::from(!process.alive);
        (process.alive, process.connection, process.stream) = (true, self.revision, Some(stream));
        (process.router, process.router_id) = (router, self.routers[router].router_id.clone());
        let link = Link { sender, connection: process.connection, epoch: process.epoch, draining: false };
        self.read_directory(router);
        let is_open = |record: &Record| record.expires_at.is_none() && *record.agent_id == *agent_id(agent).1;
        let open = self.ledger.iter().filter(|(_, row)| is_open(&row.record));
        let open = open.map(|(key, row)| (row.record.attempt_id.clone(), key.clone(), row.version)).collect();
        let held = self.held(agent).map(|(id, _)| id.clone()).collect();
        self.tell(router, Event::Attached { agent: agent_id(agent), link, held, open });
        let results = self.held(agent).filter_map(|(id, work)| Some(returned(id, work.failed?))).collect();
        self.report(agent, results);
    }

    pub fn hear(&mut self, agent: usize) {
        while let Some(down) = self.processes[agent].stream.as_mut().and_then(|stream| stream.try_recv().ok()) {
            match down {
                Down::Deliver(attempt) => match self.work.get(&attempt.attempt_id) {
                    Some(work) => assert!(!work.acknowledged && !work.lost, "a finished attempt was delivered again"),
                    None => self.start(agent, &attempt),
                },
                Down::Ack(id) => self.work.get_mut(&id).unwrap().acknowledged = true,
                // A handler may ignore its cancel.
                Down::Cancel(_) => {}
                Down::Reconnect => self.cut(agent, true),
                other => panic!("a sound stream got {other:?}"),
            }
        }
    }

    pub fn finish(&mut self, agent: usize, which: usize, fails: bool) {
        if let Some(id) = self.running(agent).get(which) {
            self.work.get_mut(id).unwrap().failed = Some(fails);
            self.report(agent, vec![returned(id, fails)]);
        }
    }

    pub fn cut(&mut self, agent: usize, noticed: bool) {
        let Process { connection, router, .. } = self.processes[agent];
        if self.processes[agent].stream.take().is_some() && noticed {
            self.tell(router, Event::Detached { agent: agent_id(agent), connection });
        }
    }

    pub fn kill(&mut self, agent: usize) {
        self.cut(agent, true);
        (self.processes[agent].alive, self.revision) = (false, self.revision + 1);
        self.work
            .values_mut()
            .filter(|work| work.agent == agent && !work.acknowledged)
            .for_each(|work| work.lost = true);
    }
}
