//! Does for one call what the hub would: it carries out the entries, and decides which of them are replayed.

use std::collections::{HashMap, VecDeque};

use reach_proto::{
    Code, Error, Json,
    v1::{self, EntryKind, EntryState, RequestStatus, entry_answer::Answer, entry_request::Action},
};
use serde_json::Value;

use crate::{errors::Reject, request_fields::random_key};

type StandInSkill = Box<dyn Fn(&str) -> Result<Json, Error> + Send + Sync>;
type StandInHook = Box<dyn Fn(&v1::Request) -> Result<Json, Reject> + Send + Sync>;

/// What stands in for the rest of the team.
#[derive(Default)]
pub struct Surroundings {
    pub skills: HashMap<String, StandInSkill>,
    pub answers: HashMap<String, StandInHook>,
    pub messages: VecDeque<Json>,
}

pub struct MemoryCall<'a> {
    pub key: String,
    pub attempts: i32,
    pub ended_entries: i64,
    pub last_ended_id: String,
    /// What the present attempt has yet to be told.
    pub answers: Vec<v1::EntryAnswer>,
    /// What its handlers have emitted and used, in all attempts.
    pub output: Vec<v1::output::Content>,
    surroundings: &'a Surroundings,
    messages: VecDeque<Json>,
    entries: Vec<v1::JournalEntry>,
    places: HashMap<String, usize>,
    /// The payloads of the nested calls and the asks, by their entries' ids.
    payloads: HashMap<String, String>,
    /// The request of the present attempt that waits for each entry.
    request_ids: HashMap<String, i64>,
    timers: Vec<Timer>,
    /// The time that has been skipped.
    now_ms: i64,
}

struct Timer {
    due_ms: i64,
    entry_id: String,
    outcome: v1::JournalEntry,
}

impl<'a> MemoryCall<'a> {
    pub fn new(surroundings: &'a Surroundings) -> Self {
        Self {
            key: random_key(),
            attempts: 0,
            ended_entries: 0,
            last_ended_id: String::new(),
            answers: Vec::new(),
            output: Vec::new(),
            surroundings,
            messages: surroundings.messages.clone(),
            entries: Vec::new(),
            places: HashMap::new(),
            payloads: HashMap::new(),
            request_ids: HashMap::new(),
            timers: Vec::new(),
            now_ms: 0,
        }
    }

    /// Gives the journal that the new attempt starts with.
    pub fn begin_attempt(&mut self) -> Vec<v1::JournalEntry> {
        self.attempts += 1;
        self.answers.clear();
        self.request_ids.clear();
        self.entries.clone()
    }

    pub fn into_journal(mut self) -> Vec<v1::JournalEntry> {
        for entry in self.entries.iter_mut().filter(|entry| entry.state() == EntryState::Waiting) {
            entry.set_state(EntryState::Cancelled);
        }
        self.entries
    }

    pub fn take_request(&mut self, request: v1::EntryRequest) {
        let id = request.entry_id;
        match request.action {
            Some(Action::Keep(_)) => {
                if let Some(entry) = self.entry(&id) {
                    entry.kept = true;
                    entry.replayed = true;
                }
                self.answer(request.request_id, Answer::Done(true));
            }
            Some(Action::Abandon(_)) => self.abandon(&id),
            Some(Action::StepBegan(_) | Action::Repeat(_) | Action::CheckBudget(_)) | None => {}
            Some(action) => {
                self.request_ids.insert(id.clone(), request.request_id);
                // One that the crashed attempt began goes on as it is.
                if !self.is_waiting(&id) {
                    self.carry_out(&id, action);
                }
                if self.is_waiting(&id) {
                    self.answer(request.request_id, Answer::Wait(v1::EntryWait { only_waits: true, remaining_ms: 0 }));
                }
            }
        }
    }

    /// Ends the awaited entry whose time is over next. Says whether there was one.
    pub fn skip_time(&mut self) -> bool {
        let awaited =
            self.timers.iter().enumerate().filter(|(_, timer)| self.request_ids.contains_key(&timer.entry_id));
        let Some((place, _)) = awaited.min_by_key(|(_, timer)| timer.due_ms) else { return false };
        let timer = self.timers.remove(place);
        self.now_ms = self.now_ms.max(timer.due_ms);
        self.end(&timer.entry_id, timer.outcome);
        true
    }

    pub fn describe(&self, id: &str) -> String {
        let entry = &self.entries[self.places[id]];
        let name = &entry.name;
        match entry.kind() {
            EntryKind::Step => format!("the step `{name}` ({id})"),
            EntryKind::Call => format!("the call of `{name}` with {:.300}", self.payloads[id]),
            EntryKind::Ask => format!("the request `{name}` with {:.300}", self.payloads[id]),
            _ => format!("`{id}`"),
        }
    }

    pub fn describe_waits(&self) -> String {
        let awaited = self.entries.iter().filter(|entry| self.request_ids.contains_key(&entry.id));
        awaited.map(|entry| self.describe(&entry.id)).collect::<Vec<_>>().join(" and ")
    }

    fn carry_out(&mut self, id: &str, action: Action) {
        match action {
            Action::StepEnded(ending) => {
                self.begin(id, EntryKind::Step, &ending.name);
                self.end(id, v1::JournalEntry { result: ending.result, error: ending.error, ..Default::default() });
            }
            Action::SleepMs(length_ms) => {
                self.begin(id, EntryKind::Sleep, "");
                self.end_after(length_ms, id, v1::JournalEntry::default());
            }
            Action::Receive(receive) => self.receive(id, receive.timeout_ms),
            Action::Ask(ask) => self.ask(id, ask),
            Action::Call(call) => self.call(id, &call),
            Action::Keep(_)
            | Action::Abandon(_)
            | Action::StepBegan(_)
            | Action::Repeat(_)
            | Action::CheckBudget(_) => {}
        }
    }

    fn receive(&mut self, id: &str, timeout_ms: Option<i64>) {
        self.begin(id, EntryKind::Receive, "");
        match (self.messages.pop_front(), timeout_ms) {
            (None, None) => {}
            (None, Some(timeout_ms @ 1..)) => self.end_after(timeout_ms, id, v1::JournalEntry::default()),
            (message, _) => self.end(id, v1::JournalEntry { result: message, ..Default::default() }),
        }
    }

    fn ask(&mut self, id: &str, ask: v1::CreateRequestRequest) {
        self.begin(id, EntryKind::Ask, &ask.r#type);
        self.payloads.insert(id.to_owned(), Json::given(&ask.payload).unwrap_or("{}").to_owned());
        let mut request = v1::Request {
            req_id: format!("{}_{}", ask.r#type, random_key()),
            r#type: ask.r#type,
            to: ask.to,
            payload: ask.payload,
            answer_schema: ask.answer_schema,
            status: RequestStatus::Pending.into(),
            ..Default::default()
        };
        let Some(hook) = self.surroundings.answers.get(&request.r#type) else {
            if let Some(length_ms) = ask.expires_in_ms {
                request.set_status(RequestStatus::Expired);
                request.response_payload = Some(Json::new("{}"));
                self.end_after(length_ms, id, v1::JournalEntry { request: Some(request), ..Default::default() });
            }
            return;
        };
        match hook(&request) {
            Ok(fields) => {
                request.set_status(RequestStatus::Approved);
                request.response_payload = Some(if fields.text == "null" { Json::new("{}") } else { fields });
            }
            Err(Reject(details)) => {
                request.set_status(RequestStatus::Rejected);
                request.reason = details.get("reason").and_then(Value::as_str).unwrap_or_default().to_owned();
                request.response_payload = Some(Value::Object(details).into());
            }
        }
        request.decided_by = request.to.clone();
        self.end(id, v1::JournalEntry { request: Some(request), ..Default::default() });
    }

    fn call(&mut self, id: &str, call: &v1::CallRequest) {
        let intent = &call.intent;
        let payload = Json::given(&call.payload).unwrap_or("{}");
        self.begin(id, EntryKind::Call, intent);
        self.payloads.insert(id.to_owned(), payload.to_owned());
        let served = match self.surroundings.skills.get(intent) {
            Some(skill) => skill(payload),
            None => Err(Code::NoRoute.error(format!("the test has no skill `{intent}`; add one with `skill`"))),
        };
        let outcome = match served {
            Ok(result) => v1::JournalEntry { result: Some(result), ..Default::default() },
            Err(error) => {
                let replayed = error.kind() == Code::OutcomeUnknown || !call.idempotency_key.is_empty();
                v1::JournalEntry { error: Some(error), replayed, ..Default::default() }
            }
        };
        self.end(id, outcome);
    }

    fn abandon(&mut self, id: &str) {
        self.request_ids.remove(id);
        self.timers.retain(|timer| timer.entry_id != id);
        let Some(entry) = self.entry(id) else { return };
        let is_receive = entry.kind() == EntryKind::Receive;
        if is_receive || entry.state() == EntryState::Waiting {
            entry.set_state(EntryState::Cancelled);
            entry.replayed = false;
        }
        if let Some(message) = entry.result.take_if(|_| is_receive) {
            self.messages.push_front(message);
        }
    }

    /// Adds an entry that has not ended, in the place of any that has this id.
    fn begin(&mut self, id: &str, kind: EntryKind, name: &str) {
        let entry = v1::JournalEntry {
            id: id.to_owned(),
            kind: kind.into(),
            name: name.to_owned(),
            attempt: self.attempts,
            state: EntryState::Waiting.into(),
            ..Default::default()
        };
        if let Some(earlier) = self.entry(id) {
            *earlier = entry;
        } else {
            self.places.insert(id.to_owned(), self.entries.len());
            self.entries.push(entry);
        }
    }

    fn end_after(&mut self, length_ms: i64, id: &str, outcome: v1::JournalEntry) {
        self.timers.push(Timer { due_ms: self.now_ms.saturating_add(length_ms), entry_id: id.to_owned(), outcome });
    }

    /// `outcome` has the entry's result, error or request, and says whether an error is replayed.
    fn end(&mut self, id: &str, outcome: v1::JournalEntry) {
        self.ended_entries += 1;
        self.last_ended_id = id.to_owned();
        let entry = &mut self.entries[self.places[id]];
        entry.set_state(if outcome.error.is_some() { EntryState::Failed } else { EntryState::Succeeded });
        entry.replayed = outcome.replayed || outcome.error.is_none();
        entry.order = self.ended_entries;
        entry.result = outcome.result;
        entry.error = outcome.error;
        entry.request = outcome.request;
        let ended = Answer::Ended(entry.clone());
        if let Some(request_id) = self.request_ids.remove(id) {
            self.answer(request_id, ended);
        }
    }

    fn answer(&mut self, request_id: i64, answer: Answer) {
        self.answers.push(v1::EntryAnswer { request_id, answer: Some(answer), ..Default::default() });
    }

    fn entry(&mut self, id: &str) -> Option<&mut v1::JournalEntry> {
        self.entries.get_mut(*self.places.get(id)?)
    }

    fn is_waiting(&self, id: &str) -> bool {
        self.places.get(id).is_some_and(|place| self.entries[*place].state() == EntryState::Waiting)
    }
}
