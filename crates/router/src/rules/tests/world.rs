//! The model's routers, their callers, and the ledger and streams between them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::mpsc,
};

use reach_proto::{
    ids::AttemptId,
    internal::{
        AskRequest, AttemptContext, CallMessage, NestedEnding, Redirect, call_news::Kind as CallNews,
        notice::Kind as Notice,
    },
    time::Micros,
    v1::{CreateRequestRequest, call_event},
};

use super::{
    agents::{Process, Work},
    calls::{key, team},
    durable::DURABLE_CALL,
    tracker::Tracker,
    turns::Turns,
    *,
};

pub const APPROVAL_TIMEOUT_MS: i64 = 3_600_000;

pub struct Caller {
    key: CallKey,
    submission: Option<Submission>,
    interest: Interest,
    kind: CallerKind,
    /// The router that it called, and the one that has its waiter.
    home: usize,
    at: Option<usize>,
}

enum CallerKind {
    User,
    Forger,
    /// Its router, for an entry of a parent.
    Parent(Follower),
    /// Its router, with news that stays owed until it is answered.
    Announcer,
}

pub struct World {
    pub routers: [Dispatcher; 2],
    /// For each router: whether its stream to the other is open, and the notices that are on their way to it.
    linked: [bool; 2],
    notices: [Vec<Notice>; 2],
    pub now: Micros,
    pub serial: i64,
    pub revision: i64,
    pub ledger: BTreeMap<CallKey, CallRow>,
    pub journals: BTreeMap<Vec<u8>, BTreeMap<EntryNumber, EntryWrite>>,
    /// What calls are yet to be told of the endings that are stored.
    pub owed_news: Vec<(CallKey, Interest)>,
    /// Each with the router that waits for it, if that is alive.
    under_way: Vec<(Option<usize>, Effect)>,
    pub processes: [Process; 2],
    pub work: BTreeMap<AttemptId, Work>,
    pub callers: BTreeMap<i64, Caller>,
    redirects: Vec<(i64, Redirect)>,
    /// Events that a router gets once the effects of the present one have been carried out.
    later: VecDeque<(usize, Event)>,
    /// Every row with an outcome that has been stored. A nested call has one for each round.
    pub endings: Vec<(CallKey, CallRow)>,
    pub tracker: Tracker,
    pub turns: Turns,
    /// A durable handler is unloaded as soon as it hears that it only waits.
    pub unloads_waiting_handlers: bool,
}

fn new_rules(id: i64) -> Dispatcher {
    let day = Micros::from_millis(86_400_000);
    let policy = Policy {
        key_retention: day,
        at_most_once_retention: day,
        approval_timeout: Micros::from_millis(APPROVAL_TIMEOUT_MS),
        bid_window: Micros::from_millis(500),
    };
    Dispatcher::new(policy, format!("router{id}").into(), WaitingLimits::new(100_000, 1 << 30))
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            routers: [0, 1].map(new_rules),
            linked: [false; 2],
            notices: Default::default(),
            now: Micros(1),
            serial: 1,
            revision: 0,
            ledger: BTreeMap::new(),
            journals: BTreeMap::new(),
            owed_news: Vec::new(),
            under_way: Vec::new(),
            processes: Default::default(),
            work: BTreeMap::new(),
            callers: BTreeMap::new(),
            redirects: Vec::new(),
            later: VecDeque::new(),
            endings: Vec::new(),
            tracker: Tracker::default(),
            turns: Turns::default(),
            unloads_waiting_handlers: false,
        };
        (0..2).for_each(|agent| world.connect(agent, agent));
        (0..2).for_each(|router| world.catch_up(router));
        world
    }

    pub fn tell(&mut self, router: usize, event: Event) {
        self.later.push_back((router, event));
        self.tell_what_is_left();
    }

    fn tell_what_is_left(&mut self) {
        while let Some((router, event)) = self.later.pop_front() {
            self.handle(router, event);
        }
    }

    fn handle(&mut self, router: usize, event: Event) {
        self.routers[router].handle(event, self.now);
        for effect in self.routers[router].take_effects().collect::<Vec<_>>() {
            match effect {
                Effect::ToClient(_, waiter, message) => self.answered(waiter.0, router, *message),
                Effect::ToAgent(agent, message) => {
                    if let ToAgent::Deliver(attempt) = &message {
                        let row = &self.ledger[&key(attempt.idempotency_key.parse().unwrap())];
                        let round = AttemptContext::parse(&attempt.context, "").unwrap().round;
                        assert!(
                            (row.record.round, row.record.attempts) >= (round, attempt.attempt),
                            "an attempt was delivered before its claim"
                        );
                    }
                    agent.send(message);
                }
                Effect::ToPeer(_, notice) => self.notices[1 - router].extend(self.linked[router].then_some(*notice)),
                Effect::ForEntry(effect) => self.carry_out_for_entry(router, effect),
                Effect::OpenGate { call, ask, is_for_stored_call, .. } => {
                    self.tracker.followed.insert((router, call), (*ask, is_for_stored_call));
                }
                Effect::FollowGate { call, approval, is_for_stored_call, .. } => {
                    // The model's tracker finds a request by its key.
                    let request = CreateRequestRequest { idempotency_key: approval.request_key, ..Default::default() };
                    let ask = AskRequest { request: Some(request), ..Default::default() };
                    self.tracker.followed.insert((router, call), (ask, is_for_stored_call));
                }
                Effect::LeaveGate(key) => {
                    self.tracker.abandoned.extend(self.tracker.followed.remove(&(router, key)).map(|(ask, _)| ask));
                }
                access => self.under_way.push((Some(router), access)),
            }
        }
    }

    /// Does what the task of nested calls does. Its sends wait among the redirects.
    fn carry_out_for_entry(&mut self, router: usize, effect: EntryEffect) {
        let (key, submission, interest, follower) = match effect {
            EntryEffect::Call(follower, key, submission) => {
                (key, Some((*submission).clone()), Interest::Parent, follower)
            }
            EntryEffect::Cancel(follower, key, cancel) => (key, None, Interest::Cancel(cancel), follower),
            EntryEffect::Leave(id) => {
                let is_left = |caller: &Caller| {
                    let is_its_own = matches!(&caller.kind, CallerKind::Parent(follower) if follower.id == id);
                    is_its_own && caller.home == router && caller.interest == Interest::Parent
                };
                let left = self.callers.iter().find(|(_, caller)| is_left(caller)).map(|(serial, _)| *serial);
                return left.into_iter().for_each(|serial| self.hang_up(serial));
            }
            EntryEffect::Ask { .. } | EntryEffect::FollowRequest { .. } => unreachable!("no handler of the model asks"),
        };
        self.serial += 1;
        let kind = CallerKind::Parent(follower);
        self.callers.insert(self.serial, Caller { key, submission, interest, kind, home: router, at: None });
        self.redirects.push((self.serial, Redirect::default()));
    }

    fn hang_up(&mut self, serial: i64) {
        if let Some(caller) = self.callers.remove(&serial) {
            self.tell_of_hang_up(serial, caller.at, caller.key, caller.submission);
        }
    }

    fn tell_of_hang_up(&mut self, serial: i64, at: Option<usize>, key: CallKey, submission: Option<Submission>) {
        let Some(router) = at else { return };
        for key in submission.and_then(|submission| submission.parent_to_ask(&team())).into_iter().chain([key]) {
            self.later.push_back((router, Event::HungUp(key, WaiterId(serial))));
        }
    }

    fn answered(&mut self, serial: i64, router: usize, message: ToClient) {
        let Some(caller) = self.callers.get_mut(&serial).filter(|caller| caller.at == Some(router)) else { return };
        let event = match message {
            ToClient::Event(event) => event,
            ToClient::Redirect(redirect) => {
                caller.at = None;
                return self.redirects.push((serial, *redirect));
            }
            ToClient::ResultDeferred => unreachable!("the rules defer nothing"),
        };
        let is_last = matches!(event, call_event::Event::Response(_) | call_event::Event::Error(_));
        match (&caller.kind, event) {
            (CallerKind::Parent(follower), event) => {
                let news = match (&caller.interest, event) {
                    (Interest::Cancel(_), call_event::Event::Response(response)) => EntryNews::Dropping(Ok(response)),
                    (Interest::Cancel(_), call_event::Event::Error(error)) => EntryNews::Dropping(Err(error)),
                    (_, event) => EntryNews::Call(event),
                };
                self.later.push_back((caller.home, Event::EntryChanged(follower.clone(), Box::new(news))));
            }
            (CallerKind::Announcer, _) => {}
            (CallerKind::Forger, call_event::Event::Error(error)) => assert_eq!(error.code, "PERMISSION_DENIED"),
            (CallerKind::User, call_event::Event::Response(_)) if caller.interest == Interest::Stored => {
                let record = &self.ledger[&caller.key].record;
                assert!(record.keeping == Keeping::Always || record.state.has_ended(), "a start was not stored");
            }
            (CallerKind::User, call_event::Event::Response(_)) if matches!(caller.interest, Interest::Tell(_)) => {
                let entries = &self.journals[self.ledger[&caller.key].record.journal_id()];
                let messages = entries.values().filter(|entry| entry.record.kind == EntryKind::Message);
                assert_eq!(messages.count(), 1, "a message was not stored once");
            }
            (CallerKind::User, call_event::Event::Response(response)) => {
                let is_told = |(key, row): &(CallKey, CallRow)| {
                    let stored = row.record.response(key, &row.body, &None);
                    *key == caller.key && (stored.state, &stored.result) == (response.state, &response.result)
                };
                assert!(self.endings.iter().any(is_told), "an outcome was told that was not stored");
            }
            (CallerKind::User, call_event::Event::Error(error)) => {
                let is_replayed = error.detail("deduplicated") == true;
                let refusals = ["AGENT_UNREACHABLE", "NO_ROUTE", "CANCELLED", "NOT_FOUND", "ALREADY_RESOLVED"];
                assert!(is_replayed || refusals.contains(&error.code.as_str()), "{error}");
            }
            (_, other) => panic!("a caller got {other:?}"),
        }
        if is_last {
            self.callers.remove(&serial);
        }
    }

    fn call(
        &mut self,
        key: CallKey,
        home: usize,
        submission: Option<Submission>,
        interest: Interest,
        kind: CallerKind,
    ) {
        self.serial += 1;
        self.callers.insert(self.serial, Caller { key, submission, interest, kind, home, at: None });
        self.send(self.serial, None);
    }

    fn announce(&mut self, router: usize) {
        self.collect_request_endings();
        for (key, interest) in std::mem::take(&mut self.owed_news) {
            self.call(key, router, None, interest, CallerKind::Announcer);
        }
    }

    /// Does what `announcing.rs` does with a stored ending.
    fn owe_news_of_end(&mut self, key: &CallKey, row: &CallRow) {
        let record = &row.record;
        for Subscriber { parent_key, entry_key, try_id } in record.subscribers.clone() {
            let response = Some(record.response(key, &row.body, &None));
            let news = CallNews::NestedEnded(NestedEnding { entry_key, try_id: try_id.to_string(), response });
            self.owed_news.push((CallKey::new(&team(), &parent_key), Interest::Tell(Arc::new(news))));
        }
        let entries = self.journals.get(record.journal_id()).into_iter().flat_map(BTreeMap::values);
        for nested in entries
            .filter(|entry| entry.record.state == EntryState::Open)
            .filter_map(|entry| entry.record.call.as_ref())
        {
            let cancel = match record.was_stopped() {
                true => Cancel::of_stopped_parents_child(key, &nested.key),
                false => Cancel::of_ended_parents_child(key),
            };
            self.owed_news.push((CallKey::new(&team(), &nested.key), Interest::Cancel(cancel)));
        }
    }

    fn store_entries(&mut self, journal_id: &[u8], writer: &AttemptId, entries: Vec<EntryWrite>) {
        for mut entry in entries {
            let journal = self.journals.entry(journal_id.to_vec()).or_default();
            let old = journal.get(&entry.number);
            if entry.record.kind == EntryKind::Step {
                assert!(old.is_none(), "a step's result was stored twice");
                assert_eq!(entry.record.attempt_id, *writer, "a replaced attempt stored a step");
            }
            assert!(
                old.is_none_or(|old| old.record.revision < entry.record.revision),
                "an entry was overwritten unread"
            );
            entry.outcome = entry.outcome.or_else(|| old?.outcome.clone());
            journal.insert(entry.number, entry);
        }
    }

    fn use_journal(&mut self, key: CallKey, id: &[u8], access: JournalAccess) -> Event {
        let entries = self.journals.get(id).cloned().unwrap_or_default();
        let answer = match access {
            JournalAccess::Write { row_version, .. } if self.ledger[&key].version != row_version => {
                return Event::RowFound(key.clone(), Some(Box::new(self.ledger[&key].clone())));
            }
            JournalAccess::Write { entries, .. } => {
                self.store_entries(id, &self.ledger[&key].record.attempt_id.clone(), entries);
                JournalAnswer::Written(None)
            }
            JournalAccess::ReadEntries => {
                JournalAnswer::Entries(entries.into_values().map(|entry| entry.record).collect())
            }
            JournalAccess::ReadOutcomes(numbers) => {
                let outcome = |number| (number, entries[&number].outcome.as_deref().unwrap().clone());
                JournalAnswer::Outcomes(numbers.into_iter().map(outcome).collect())
            }
        };
        Event::JournalAnswered(key, answer)
    }

    /// Does what `ClientCalls` does.
    fn send(&mut self, serial: i64, redirect: Option<Redirect>) {
        let Some(caller) = self.callers.get_mut(&serial) else { return };
        let was_redirected = redirect.is_some();
        let Redirect { router_id, placement, .. } = redirect.unwrap_or_default();
        let other = 1 - caller.home;
        let goes_to_other = self.linked[caller.home] && *self.routers[other].context.router_id == *router_id;
        let to = if goes_to_other { other } else { caller.home };
        caller.at = Some(to);
        let client = Arc::new(mpsc::channel().0);
        let interest = caller.interest.clone();
        let waiter =
            Waiter { client, id: WaiterId(serial), interest, submission_id: 0, was_redirected, is_searching: false };
        let event = match &mut caller.submission {
            Some(submission) => {
                if let Some(placement) = placement {
                    submission.placement = placement;
                }
                Event::Submitted(caller.key.clone(), Arc::new(submission.clone()), waiter)
            }
            None => Event::Asked(caller.key.clone(), waiter),
        };
        self.tell(to, event);
    }

    fn commit(&mut self, which: usize) {
        let (router, access) = self.under_way.remove(which);
        let event = match access {
            Effect::Write(key, row, side) if self.ledger.get(&key).map_or(0, |old| old.version) + 1 == row.version => {
                let has_ended =
                    |(ended, ending): &(CallKey, CallRow)| *ended == key && ending.record.round >= row.record.round;
                assert!(!self.endings.iter().any(has_ended), "a key has two outcomes");
                if row.record.state.has_ended() {
                    self.endings.push((key.clone(), (*row).clone()));
                }
                self.store_entries(row.record.journal_id(), &row.record.attempt_id, side.entries);
                if side.announces_end {
                    self.owe_news_of_end(&key, &row);
                }
                self.tracker.owed.extend(side.withdrawals.into_iter().map(|withdrawal| withdrawal.owner));
                let receipt = self.store_row(&key, *row, side.turn_changes, side.conditional_claim);
                Event::RowWritten(key, Some(Box::new(receipt)))
            }
            Effect::Read(key) | Effect::Write(key, ..) => {
                let row = self.ledger.get(&key).cloned().map(Box::new);
                Event::RowFound(key, row)
            }
            Effect::Journal(key, id, access) => self.use_journal(key, &id, access),
            _ => unreachable!("only reads and writes are under way"),
        };
        if let Some(router) = router {
            self.tell(router, event);
        }
    }

    fn relay(&mut self, router: usize) {
        for notice in std::mem::take(&mut self.notices[router]) {
            let event = match notice {
                Notice::Changed(change) => Event::RowChanged(change),
                Notice::Offer(offer) => Event::Offered(AgentId::stored(&team(), &offer.agent_id), offer.offer.unwrap()),
                Notice::Bid(bid) => Event::Bid(bid),
                Notice::Open(_) | Notice::HangUp(_) => unreachable!("the rules send neither"),
            };
            self.tell(router, event);
        }
        let other = self.routers[1 - router].context.router_id.clone();
        if self.routers[router].context.peers.is_live(&other) {
            let report = match std::mem::replace(&mut self.linked[router], true) {
                true => self.routers[1 - router].report_busy_slots(),
                false => self.routers[1 - router].report_all_slots(),
            };
            self.tell(router, Event::PeerReported(other, report));
        }
    }

    fn unlink(&mut self, router: usize) {
        self.linked[router] = false;
        self.notices[1 - router].clear();
        self.tell(router, Event::PeerDisconnected(self.routers[1 - router].context.router_id.clone()));
        let relayed =
            self.callers.iter_mut().filter(|(_, caller)| caller.home == router && caller.at == Some(1 - router));
        let relayed =
            relayed.map(|(serial, caller)| (*serial, caller.at.take(), caller.key.clone(), caller.submission.clone()));
        for (serial, at, key, submission) in relayed.collect::<Vec<_>>() {
            self.tell_of_hang_up(serial, at, key, submission);
            self.redirects.push((serial, Redirect::default()));
        }
        self.tell_what_is_left();
    }

    fn crash(&mut self, router: usize, commits: bool) {
        (0..2).for_each(|router| self.unlink(router));
        self.under_way.retain(|(waiting, _)| commits || *waiting != Some(router));
        self.under_way.iter_mut().for_each(|(waiting, _)| _ = waiting.take_if(|waiting| *waiting == router));
        for (_, caller) in self.callers.extract_if(.., |_, caller| caller.home == router) {
            if matches!(caller.kind, CallerKind::Announcer) {
                self.owed_news.push((caller.key, caller.interest));
            }
        }
        let followed = self.tracker.followed.extract_if(.., |(follower, _), _| *follower == router);
        self.tracker.abandoned.extend(followed.map(|(_, (ask, _))| ask));
        self.processes.iter_mut().filter(|process| process.router == router).for_each(|process| process.stream = None);
        self.serial += 1;
        self.routers[router] = new_rules(self.serial);
        self.catch_up(router);
    }

    fn sweep(&mut self, router: usize) {
        self.free_lingering_turns(router);
        let mut loaded = Vec::new();
        let mut due = Vec::new();
        for (key, CallRow { record, .. }) in &self.ledger {
            if record.is_due(self.now) {
                due.push(key.clone());
            } else if record.is_open() && record.wake_at.is_none() {
                loaded.push((key.clone(), record.router_id.clone()));
            }
        }
        self.tell(router, Event::LoadedCallsListed(loaded));
        self.tell(router, Event::WakeTimeReached(due));
    }

    fn catch_up(&mut self, router: usize) {
        [Move::Renew, Move::ReadDirectory, Move::Relay].into_iter().for_each(|next| self.play(next(router)));
    }

    pub fn play(&mut self, next: Move) {
        match next {
            Move::Submit(number, router) => {
                let submission = CALLS[number].submission(self.serial as u64, None);
                let interest = if CALLS[number].is_started { Interest::Stored } else { Interest::Outcome };
                self.call(key(number), router, Some(submission), interest, CallerKind::User);
            }
            Move::Nest { agent, which, router, forged } => {
                let Some((child, mut context)) = self.nested_call(agent, which) else { return };
                context.secret += u64::from(forged) << 32;
                let submission = CALLS[child].submission(self.serial as u64, Some(context));
                let kind = if forged { CallerKind::Forger } else { CallerKind::User };
                self.call(key(child), router, Some(submission), Interest::Outcome, kind);
            }
            Move::Cancel(number, router) => {
                let cancel = Interest::Cancel(Cancel { by: "lead".into(), ..Cancel::default() });
                self.call(key(number), router, None, cancel, CallerKind::User);
            }
            Move::Message(router) => {
                let message = CallNews::Message(CallMessage { data: "\"hello\"".into(), ..CallMessage::default() });
                self.call(key(DURABLE_CALL), router, None, Interest::Tell(Arc::new(message)), CallerKind::User);
            }
            Move::Announce(router) => self.announce(router),
            Move::Advance(agent) => self.advance(agent),
            Move::Suspend(agent) => self.suspend(agent),
            Move::Ask(which) => self.ask(which),
            Move::Answer(which, verdict) => self.tracker.answer(which, verdict),
            Move::Withdraw(which) => self.tracker.withdraw(which),
            Move::HangUp(which) => {
                let mut users = self.callers.iter().filter(|(_, caller)| matches!(caller.kind, CallerKind::User));
                let Some((&serial, _)) = users.nth(which) else { return };
                self.hang_up(serial);
                self.tell_what_is_left();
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
                let peers = vec![self.routers[1 - router].context.router_id.clone()];
                self.tell(router, Event::LeasesRead { reachable: true, peers });
            }
            Move::Sweep(router) => self.sweep(router),
            Move::Unlink(router) => self.unlink(router),
            Move::Hear(agent, bid) => self.hear(agent, bid),
            Move::Finish { agent, which, fails } => self.finish(agent, which, fails),
            Move::Wait(ms) => {
                self.now = self.now + Micros::from_millis(ms);
                (0..2).for_each(|router| self.tell(router, Event::TimePassed));
            }
            Move::Cut(agent, noticed) => self.cut(agent, noticed),
            Move::Connect(agent, router) => self.connect(agent, router),
            Move::Kill(agent) => self.kill(agent),
            Move::Crash(router, commits) => self.crash(router, commits),
        }
    }

    pub fn has_ended(&self, number: usize) -> bool {
        self.endings.iter().any(|(ended, _)| *ended == key(number))
    }

    /// Lets the database and the tracker catch up. Withdrawals go first, since a question may come after its own.
    pub fn finish_what_is_on_its_way(&mut self) {
        loop {
            while !self.under_way.is_empty() {
                self.commit(0);
            }
            (0..self.tracker.owed.len()).for_each(|_| self.tracker.withdraw(0));
            (0..self.tracker.followed.len() + self.tracker.abandoned.len()).rev().for_each(|which| self.ask(which));
            if self.under_way.is_empty() {
                return;
            }
        }
    }

    /// Lets everything work as it should, for longer than any back-off.
    pub fn heal(&mut self) {
        for round in 0..80 {
            self.announce(round % 2);
            if round % 10 == 0 {
                self.play(Move::Message(0));
            }
            for number in 0..2 {
                self.connect(number, number);
                self.catch_up(number);
                self.play(Move::Sweep(number));
                self.hear(number, Some(1));
                self.finish(number, 0, false);
                self.advance(number);
            }
            (0..self.redirects.len()).for_each(|_| self.play(Move::Follow(0)));
            self.tracker.answer(0, Verdict::ApproveWithEdit);
            self.finish_what_is_on_its_way();
            self.play(Move::Wait(500));
        }
    }
}
