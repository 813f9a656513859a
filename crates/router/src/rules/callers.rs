//! What callers do to a call: begin it, join it, ask about it, cancel it, and hang up.

use std::sync::Arc;

use reach_json::clip;
use reach_proto::{
    Code, Error,
    v1::{CallState, Started, call_event::Event},
};

use super::{
    Dispatcher, Effect, Key, Note, Record, Submission, Waiter, Wish,
    call::{Call, Input, Phase},
};

impl Dispatcher {
    pub(super) fn submitted(&mut self, call: &mut Call, submission: &Submission, waiter: Waiter) {
        let (stored, sent) = (&call.record, &submission.record);
        let failure = stored.error.as_ref().map(Error::kind);
        // A parent that runs again tries its children's failures afresh. A resend by the same attempt does not.
        let afresh = submission.derived_key
            && failure.is_some_and(|code| code != Code::OutcomeUnknown)
            && stored.parent_attempt != sent.parent_attempt;
        if matches!(call.phase, Phase::Free) || afresh {
            let round = stored.round + i32::from(afresh && !matches!(call.phase, Phase::Free));
            if let Some(refusal) = &submission.refusal {
                return self.reply(&waiter, Event::Error(refusal.clone()));
            }
            self.begin(call, submission, &waiter, round);
            call.waiters.push(waiter);
            return if submission.pool { self.open_bidding(call) } else { self.place(call) };
        }
        if !submission.private_key && !stored.fingerprint.is_empty() && stored.fingerprint != sent.fingerprint {
            let key = clip(&call.key.text, 200);
            let message = format!("the key {key:?} was used with another `to`, intent or payload; use a new key");
            return self.reply(&waiter, Event::Error(Code::KeyConflict.error(message).with("idempotency_key", key)));
        }
        self.join(call, waiter);
    }

    /// Makes a submission the key's call.
    pub(super) fn begin(&mut self, call: &mut Call, submission: &Submission, waiter: &Waiter, round: i32) {
        let way = &submission.way;
        call.record = Record {
            round,
            created_at: if way.created_at > 0 { way.created_at } else { self.now },
            approvals: way.approvals.clone(),
            state: CallState::Waiting.into(),
            ..submission.record.clone()
        };
        (call.payload, call.sent_here) = (submission.payload.clone(), waiter.redirected);
        call.follow(way.clone());
    }

    pub(super) fn asked(&mut self, call: &mut Call, waiter: Waiter) {
        match (&waiter.wish, &call.phase) {
            (Wish::Cancel { by, own_only: true }, phase)
                if !matches!(phase, Phase::Free) && call.record.from != *by =>
            {
                let message = format!("the call is `{}`'s, and an agent may cancel only its own", call.record.from);
                self.reply(&waiter, Event::Error(Code::PermissionDenied.error(message)));
            }
            (_, Phase::Ended) => self.join(call, waiter),
            (_, Phase::Free) if waiter.searching => self.redirect(&waiter, "", None),
            // A router that cannot be reached finds the cancel in the ledger.
            (Wish::Cancel { .. }, Phase::Remote(router)) if self.is_linked(router) => {
                self.redirect(&waiter, router, None)
            }
            (Wish::Cancel { by, .. }, phase) => {
                if matches!(phase, Phase::Free) {
                    call.record = Record { from: by.clone(), created_at: self.now, ..Record::default() };
                    self.effects.push(Effect::WithdrawGates(call.key.clone()));
                }
                let cause = format!("`{by}` cancelled it");
                call.waiters.push(waiter);
                self.cancel(call, &cause);
            }
            (_, Phase::Free) => self.reply(&waiter, Event::Error(no_call(&call.key))),
            (Wish::State, _) => self.answer(call, &waiter),
            (_, Phase::Remote(router)) => self.redirect(&waiter, router, None),
            _ => self.join(call, waiter),
        }
    }

    pub(super) fn cancel(&mut self, call: &mut Call, cause: &str) {
        self.end(call, Err(Code::Cancelled.error(format!("the call was cancelled: {cause}"))));
    }

    pub(super) fn hung_up(&mut self, call: &mut Call, serial: i64) {
        call.waiters.retain(|waiter| waiter.serial != serial);
        let waits = matches!(call.phase, Phase::Bidding(_) | Phase::Gated(_) | Phase::Queued(_));
        if waits && call.record.attempts == 0 && !call.has_callers() {
            self.give_up(call, no_call(&call.key));
        }
    }

    pub(super) fn admit_child(&mut self, call: &mut Call, child: Key, submission: Arc<Submission>, waiter: Waiter) {
        if call.record.was_stopped() {
            let refusal = Code::Cancelled.error("the call was cancelled: its parent call was stopped");
            self.reply(&waiter, Event::Error(refusal));
            // It may have begun before a restart.
            self.letters.push_back((child, Input::ParentStopped));
        } else {
            // Noted at once, for the parent's next input may stop it.
            self.children.entry(call.key.clone()).or_default().insert(child.clone());
            self.letters.push_back((child, Input::Submitted(submission, waiter)));
        }
    }

    fn join(&mut self, call: &mut Call, waiter: Waiter) {
        let news = match &call.phase {
            Phase::Ended => return self.answer(call, &waiter),
            _ if waiter.wish != Wish::Events => None,
            Phase::Working if call.attempt.as_ref().is_some_and(|attempt| attempt.started) => Some(started(call)),
            Phase::Gated(gate) if !gate.req_id.is_empty() => Some(Event::Waiting(gate.reason())),
            Phase::Queued(place) => Some(Event::Waiting(place.reason())),
            _ => None,
        };
        news.into_iter().for_each(|news| self.reply(&waiter, news));
        call.waiters.push(waiter);
    }

    /// Tells a waiter where the call stands.
    pub(super) fn answer(&mut self, call: &Call, waiter: &Waiter) {
        let deduplicated = waiter.is_caller() && waiter.origin != call.record.founder;
        self.reply(waiter, Event::Response(call.record.response(&call.key, &call.result, deduplicated)));
    }

    /// Tells those who follow the call.
    pub(super) fn announce(&mut self, call: &Call, event: impl Fn() -> Event) {
        for waiter in call.waiters.iter().filter(|waiter| waiter.wish == Wish::Events) {
            self.reply(waiter, event());
        }
    }

    pub(super) fn reply(&mut self, waiter: &Waiter, event: Event) {
        self.effects.push(Effect::Reply(waiter.outbox.clone(), waiter.serial, Note::Event(event)));
    }
}

pub(super) fn started(call: &Call) -> Event {
    let Record { agent_id, skill, attempts, .. } = &call.record;
    Event::Started(Started { agent_id: agent_id.clone(), skill: skill.clone(), attempt: *attempts })
}

pub(super) fn no_call(key: &Key) -> Error {
    let key = clip(&key.text, 200);
    let message = format!("no call has the key {key:?}: it never reached a handler, or the key has expired");
    Code::NotFound.error(message).with("idempotency_key", key)
}
