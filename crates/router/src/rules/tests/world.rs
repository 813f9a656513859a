//! The model's routers, their callers, and the ledger and streams between them.

use std::collections::BTreeMap;

use clap::{Args, FromArgMatches};
use reach_matching::Payload;
use reach_proto::{
    internal::{Choice, Redirect, Way},
    time::millis,
    v1::{CallState, call_event},
};

use super::{
    agents::{Process, Work},
    *,
};

pub struct Caller {
    key: Key,
    /// Absent for a cancel.
    submission: Option<Submission>,
    /// The router that it called, and the one that has its waiter.
    home: usize,
    at: Option<usize>,
}

pub struct World {
    pub routers: [Dispatcher; 2],
    /// For each router: whether its stream to the other is open, and the notices that are on their way to it.
    linked: [bool; 2],
    notices: [Vec<RowChange>; 2],
    now: Micros,
    serial: i64,
    pub revision: i64,
    pub ledger: BTreeMap<Key, Row>,
    /// Each with the router that waits for it, if that is alive.
    under_way: Vec<(Option<usize>, Effect)>,
    pub processes: [Process; 2],
    /// By attempt id.
    pub work: BTreeMap<String, Work>,
    pub callers: BTreeMap<i64, Caller>,
    redirects: Vec<(i64, Redirect)>,
    pub outcomes: BTreeMap<String, (CallState, Option<v1::Json>, Option<Error>)>,
}

pub fn team() -> Team {
    Team::stored("t")
}

fn key(number: usize) -> Key {
    Key { team: team(), text: number.to_string().into() }
}

fn new_rules(id: i64) -> Dispatcher {
    let defaults = Settings::augment_args(clap::Command::new("test")).get_matches_from(["test"]);
    Dispatcher::new(Arc::new(Settings::from_arg_matches(&defaults).unwrap()), format!("router{id}"))
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            routers: [0, 1].map(new_rules),
            linked: [false; 2],
            notices: Default::default(),
            now: 1,
            serial: 1,
            revision: 0,
            ledger: BTreeMap::new(),
            under_way: Vec::new(),
            processes: Default::default(),
            work: BTreeMap::new(),
            callers: BTreeMap::new(),
            redirects: Vec::new(),
            outcomes: BTreeMap::new(),
        };
        (0..2).for_each(|agent| world.connect(agent, agent));
        (0..2).for_each(|router| world.catch_up(router));
        world
    }

    pub fn tell(&mut self, router: usize, event: Event) {
        self.routers[router].handle(event, self.now);
        for effect in std::mem::take(&mut self.routers[router].effects) {
            match effect {
                Effect::Reply(_, serial, note) => self.answered(serial, router, note),
                Effect::Send(link, down) => {
                    if let Down::Deliver(attempt) = &down {
                        let row = &self.ledger[&key(attempt.idempotency_key.parse().unwrap())];
                        assert!(row.record.attempts >= attempt.attempt, "an attempt was delivered before its claim");
                    }
                    let _ = link.sender.send(down);
                }
                Effect::Tell(_, notice) => match *notice {
                    Notice::Changed(change) => self.notices[1 - router].extend(self.linked[router].then_some(change)),
                    _ => panic!("nobody bids"),
                },
                Effect::WithdrawGates(_) => {}
                access => self.under_way.push((Some(router), access)),
            }
        }
    }

    fn answered(&mut self, serial: i64, router: usize, note: Note) {
        let Some(caller) = self.callers.get_mut(&serial).filter(|caller| caller.at == Some(router)) else { return };
        caller.at = None;
        match note {
            Note::Redirect(redirect) => return self.redirects.push((serial, *redirect)),
            Note::Event(call_event::Event::Response(response)) => {
                let stored = self.ledger[&caller.key].record.state();
                assert_eq!(response.state(), stored, "an outcome was told before it was stored");
                let outcome = (stored, response.result, response.error);
                let first = self.outcomes.entry(response.idempotency_key).or_insert_with(|| outcome.clone());
                assert_eq!(*first, outcome, "a key has two outcomes");
            }
            Note::Event(call_event::Event::Error(error)) => assert_eq!(error.code, "AGENT_UNREACHABLE"),
            other => panic!("a caller got {other:?}"),
        }
        self.callers.remove(&serial);
    }

    fn call(&mut self, number: usize, home: usize, submission: Option<Submission>) {
        self.serial += 1;
        self.callers.insert(self.serial, Caller { key: key(number), submission, home, at: None });
        self.send(self.serial, None);
    }

    /// Does what a line does.
    fn send(&mut self, serial: i64, redirect: Option<Redirect>) {
        let (Some(caller), redirected) = (self.callers.get_mut(&serial), redirect.is_some()) else { return };
        let (Redirect { router_id, way, .. }, other) = (redirect.unwrap_or_default(), 1 - caller.home);
        let to =
            if self.linked[caller.home] && self.routers[other].router_id == router_id { other } else { caller.home };
        caller.at = Some(to);
        let waiter = |wish| Waiter { outbox: Outbox::new().0, serial, wish, origin: 0, redirected, searching: false };
        let event = match &mut caller.submission {
            Some(submission) => {
                way.into_iter().for_each(|way| submission.way = way);
                Event::Submitted(caller.key.clone(), Arc::new(submission.clone()), waiter(Wish::Outcome))
            }
            None => Event::Asked(caller.key.clone(), waiter(Wish::Cancel { by: "lead".into(), own_only: false })),
        };
        self.tell(to, event);
    }

    fn commit(&mut self, which: usize) {
        let (router, access) = self.under_way.remove(which);
        let event = match access {
            Effect::Write(key, row) if self.ledger.get(&key).map_or(0, |old| old.version) + 1 == row.version => {
                self.ledger.insert(key.clone(), *row);
                Event::Written(key)
            }
            Effect::Read(key) | Effect::Write(key, _) => {
                let row = self.ledger.get(&key).cloned().map(Box::new);
                Event::Found(key, row)
            }
            _ => panic!("no skill is gated"),
        };
        if let Some(router) = router {
            self.tell(router, event);
        }
    }

    fn relay(&mut self, router: usize) {
        for change in std::mem::take(&mut self.notices[router]) {
            self.tell(router, Event::RowChanged(change));
        }
        let other = self.routers[1 - router].router_id.clone();
        if self.routers[router].peers.contains_key(&other) {
            let report = match std::mem::replace(&mut self.linked[router], true) {
                true => self.routers[1 - router].slot_report(true),
                false => self.routers[1 - router].first_slot_report(),
            };
            self.tell(router, Event::PeerReported(other, Some(report)));
        }
    }

    fn unlink(&mut self, router: usize) {
        (self.linked[router], self.notices[1 - router]) = (false, Vec::new());
        self.tell(router, Event::PeerReported(self.routers[1 - router].router_id.clone(), None));
        let relayed =
            self.callers.iter_mut().filter(|(_, caller)| caller.home == router && caller.at == Some(1 - router));
        let relayed = relayed.map(|(serial, caller)| (*serial, caller.at.take(), caller.key.clone()));
        for (serial, _, key) in relayed.collect::<Vec<_>>() {
            self.tell(1 - router, Event::HungUp(key, serial));
            self.redirects.push((serial, Redirect::default()));
        }
    }

    fn crash(&mut self, router: usize, commits: bool) {
        (0..2).for_each(|router| self.unlink(router));
        self.under_way.retain(|(waiting, _)| commits || *waiting != Some(router));
        self.under_way.iter_mut().for_each(|(waiting, _)| _ = waiting.take_if(|waiting| *waiting == router));
        self.callers.retain(|_, caller| caller.home != router);
        self.processes.iter_mut().filter(|process| process.router == router).for_each(|process| process.stream = None);
        self.serial += 1;
        self.routers[router] = new_rules(self.serial);
        self.catch_up(router);
    }

    fn catch_up(&mut self, router: usize) {
        [Move::Renew, Move::ReadDirectory, Move::Relay].into_iter().for_each(|next| self.play(next(router)));
    }

    pub fn play(&mut self, next: Move) {
        match next {
            Move::Submit(number, router) => {
                let choice = Choice { skill: DELIVERIES[number % 3].as_str_name().to_lowercase(), ..Choice::default() };
                let submission = Submission {
                    record: Record { fingerprint: vec![1], hops: 8, ..Record::default() },
                    payload: Payload::new("{}"),
                    way: Way { choices: vec![choice], ..Way::default() },
                    refusal: None,
                    pool: false,
                    derived_key: false,
                    private_key: false,
                };
                self.call(number, router, Some(submission));
            }
            Move::Cancel(number, router) => self.call(number, router, None),
            Move::HangUp(which) => {
                let Some(&serial) = self.callers.keys().nth(which) else { return };
                if let Some(Caller { key, at: Some(router), .. }) = self.callers.remove(&serial) {
                    self.tell(router, Event::HungUp(key, serial));
                }
            }
            Move::Commit(which) => {
                which.checked_rem(self.under_way.len()).into_iter().for_each(|which| self.commit(which))
            }
            Move::Follow(which) => {
                let Some(which) = which.checked_rem(self.redirects.len()) else { return };
                let (serial, redirect) = self.redirects.remove(which);
                self.send(serial, Some(redirect));
            }
            Move::Relay(router) => self.relay(router),
            Move::ReadDirectory(router) => self.read_directory(router),
            Move::Renew(router) => {
                let peers = vec![self.routers[1 - router].router_id.clone()];
                self.tell(router, Event::LeasesRead { reachable: true, peers });
            }
            Move::Sweep(router) => {
                let open = self.ledger.iter().filter(|(_, row)| row.record.expires_at.is_none());
                self.tell(
                    router,
                    Event::Swept(open.map(|(key, row)| (key.clone(), row.record.router_id.clone())).collect()),
                );
            }
            Move::Unlink(router) => self.unlink(router),
            Move::Hear(agent) => self.hear(agent),
            Move::Finish { agent, which, fails } => self.finish(agent, which, fails),
            Move::Wait(ms) => {
                self.now += millis(ms);
                (0..2).for_each(|router| self.tell(router, Event::TimePassed));
            }
            Move::Cut(agent, noticed) => self.cut(agent, noticed),
            Move::Connect(agent, router) => self.connect(agent, router),
            Move::Kill(agent) => self.kill(agent),
            Move::Crash(router, commits) => self.crash(router, commits),
        }
    }

    /// Lets everything work as it should, for longer than any back-off.
    pub fn heal(&mut self) {
        for _ in 0..40 {
            for number in 0..2 {
                self.connect(number, number);
                self.catch_up(number);
                self.play(Move::Sweep(number));
                self.hear(number);
                self.finish(number, 0, false);
            }
            (0..self.redirects.len()).for_each(|_| self.play(Move::Follow(0)));
            while !self.under_way.is_empty() {
                self.commit(0);
            }
            self.play(Move::Wait(500));
        }
    }
}
