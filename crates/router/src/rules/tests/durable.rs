//! The model's durable handler. It takes two steps, sleeps, receives a message, makes a nested call, and takes a third.

use reach_proto::{
    Json,
    ids::AttemptId,
    time::Micros,
    v1::{self, entry_answer::Answer},
};

use super::{calls::key, *};

pub const DURABLE_CALL: usize = 7;
pub const SCRIPT: [&str; 6] = ["step:a#0", "step:b#0", "sleep#0", "receive#0", "call:child#0", "step:c#0"];

/// How far one attempt's handler has come.
#[derive(Default)]
pub struct Script {
    next: usize,
    /// It has sent its next entry, and has no last answer.
    has_asked: bool,
    only_waits: bool,
    pub is_suspended: bool,
}

impl World {
    fn durable_work(&self, agent: usize) -> Option<AttemptId> {
        self.running(agent).into_iter().find(|id| self.work[id].script.is_some())
    }

    /// The durable call's entry with this id, as it is stored.
    pub fn stored_entry(&self, id: &str) -> Option<&EntryWrite> {
        let journal_id = self.ledger.get(&key(DURABLE_CALL))?.record.journal_id();
        self.journals.get(journal_id)?.values().find(|entry| entry.record.id == id)
    }

    /// A new attempt passes over the entries that its journal has.
    pub fn replay(&self, attempt: &v1::Attempt) -> Script {
        let has_succeeded =
            |id: &&&str| self.stored_entry(id).is_some_and(|entry| entry.record.state == EntryState::Succeeded);
        let next = if attempt.has_journal { SCRIPT.iter().take_while(has_succeeded).count() } else { 0 };
        Script { next, ..Script::default() }
    }

    /// The handler makes its next entry, or returns if it has made all.
    pub fn advance(&mut self, agent: usize) {
        let Some(id) = self.durable_work(agent) else { return };
        let script = self.work.get_mut(&id).unwrap().script.as_mut().unwrap();
        if script.next == SCRIPT.len() {
            self.finish_attempt(agent, &id, false);
        } else if !std::mem::replace(&mut script.has_asked, true) {
            let entry_id = SCRIPT[script.next];
            let is_present = self.ledger[&key(DURABLE_CALL)].record.attempt_id == id;
            let is_recorded =
                self.stored_entry(entry_id).is_some_and(|entry| entry.record.state == EntryState::Succeeded);
            assert!(!(is_present && is_recorded && entry_id.starts_with("step")), "a recorded step ran again");
            self.report(agent, self.open_entry(&id));
        }
    }

    /// What an attempt says of its open entry, also on each new stream.
    pub fn open_entry(&self, id: &AttemptId) -> Vec<(AttemptId, Report)> {
        let work = &self.work[id];
        let Some(script) = work.script.as_ref().filter(|script| script.has_asked) else { return Vec::new() };
        let entry_id = SCRIPT[script.next];
        let action = match entry_id {
            "sleep#0" => EntryAction::Sleep(Micros::from_millis(5000)),
            "receive#0" => EntryAction::Receive { timeout: None },
            "call:child#0" => {
                let child = CALLS[DURABLE_CALL].child.unwrap();
                EntryAction::Call(
                    key(child),
                    Arc::new(CALLS[child].submission(self.serial as u64, Some(work.context.clone()))),
                )
            }
            _ => {
                let outcome = Box::new(EntryOutcome::of_result(Some(Json::new(format!("{:?}", &**id)))));
                EntryAction::StepEnded { name: String::new(), outcome, took: Micros::ZERO }
            }
        };
        let lending = if entry_id.starts_with("step") { Lending::None } else { Lending::WhileWaiting };
        let request = EntryRequest { request_id: script.next as i64 + 1, entry_id: entry_id.into(), action };
        vec![(id.clone(), Report::Entry(request)), (id.clone(), Report::Lending(lending))]
    }

    pub fn take_answer(&mut self, agent: usize, answer: v1::EntryAnswer) {
        let id = AttemptId::from(answer.attempt_id);
        let work = self.work.get_mut(&id).unwrap();
        let is_open = |script: &&mut Script| script.has_asked && script.next as i64 + 1 == answer.request_id;
        let Some(script) = work.script.as_mut().filter(is_open).filter(|_| work.failed.is_none()) else { return };
        match answer.answer.unwrap() {
            Answer::Wait(wait) => {
                script.only_waits = wait.only_waits;
                if wait.only_waits && self.unloads_waiting_handlers {
                    self.suspend(agent);
                }
            }
            Answer::Ended(entry) if entry.error.is_none() => {
                let entry_id = SCRIPT[script.next];
                *script = Script { next: script.next + 1, ..Script::default() };
                let stored = self.stored_entry(entry_id).map(|entry| entry.record.state);
                assert_eq!(stored, Some(EntryState::Succeeded), "a handler heard of {entry_id} before it was stored");
                if entry_id == "receive#0" {
                    assert_eq!(entry.result, Some(Json::new("\"hello\"")));
                }
                self.report(agent, vec![(id, Report::Lending(Lending::None))]);
            }
            _ => self.finish_attempt(agent, &id, true),
        }
    }

    /// The handler is unloaded: while it only waits, or between two entries as in a drain.
    pub fn suspend(&mut self, agent: usize) {
        let Some(id) = self.durable_work(agent) else { return };
        let work = self.work.get_mut(&id).unwrap();
        let script = work.script.as_mut().unwrap();
        if script.only_waits || !script.has_asked {
            script.is_suspended = true;
            work.failed = Some(true);
            self.report(agent, vec![self.result_of(&id)]);
        }
    }
}

impl Script {
    pub fn awaited(&self) -> Vec<String> {
        SCRIPT.get(self.next).filter(|_| self.only_waits).map(|id| (*id).to_owned()).into_iter().collect()
    }
}
