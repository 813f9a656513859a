//! A call's record, its journal and its output as they are stored. The record goes from one router to another in the same form.

use prost::{DecodeError, Message};
use reach_storage::{StoredForm, stored, stored_as};

use crate::rules::{
    Ancestor, CallEntry, CallRecord, EarlierAttempt, EntryKind, EntryOutcome, EntryRecord, EntryState, JournalSummary,
    Keeping, LingeringTurn, OutsideSteps, PendingApproval, StreamChunk, StreamEvent, StreamReset, Subscriber, Tally,
    Turn, UnsettledStep,
};

stored_as!(CallRecord => stored::CallRecord {
    state, fingerprint, from, to, intent, skill, route, trace_id, span_id, parent_span_id, hops, priority, lineage,
    parent_attempt, parent_agent, timeout_ms, max_duration_ms, queue_timeout_ms, retry_policy, delivery, attempts,
    retries, attempt_id, agent_id, epoch, router_id, created_at, deadline, not_before, finished_at, expires_at, error,
    round, approvals, submission_id, parent_key, connection, placement, handler_span_id, secret, submitted_by,
    parent_owner, wake_at, has_node_key, pending_approval, keeping, journal, try_id, paused_since, suspension_reason,
    subscribers, parent_journal, is_in_backlog, unserved_since, labels, budget, ancestors, progress, turn, rate_wait,
    put_off_since,
});
stored_as!(Ancestor => stored::Ancestor { tally_id, gets_chunks, budget, turn_id });
stored_as!(Turn => stored::Turn { queue, rank, limit, per, is_held, subject });
stored_as!(LingeringTurn => stored::LingeringTurn { turn, agent_id, epoch, connection, attempt_id });
stored_as!(PendingApproval => stored::PendingApproval { req_id, request_key, approver });
stored_as!(Subscriber => stored::Subscriber { parent_key, entry_key, try_id });
stored_as!(JournalSummary => stored::JournalSummary {
    id, skill, generation, is_durable, may_have_requests, has_messages, has_output,
});
stored_as!(EntryRecord => stored::EntryRecord {
    id, kind, name, state, attempt, attempt_id, try_id, generation, started_at, finished_at, due_at, revision, order,
    is_kept, bytes, req_id, is_unapproved, message, unheard_after_attempts, fingerprint, call, entry_key,
});
stored_as!(CallEntry => stored::CallEntry {
    key, agent_id, attempts, is_guarded, is_always_replayed, payload_excerpt,
});
stored_as!(EntryOutcome => stored::EntryOutcome { result, error, request });

stored_as!(Tally => stored::Tally {
    usage, own_usage, last_event_id, chunks, chunk_bytes, attempt_id, last_number, stored_outside_steps,
    seen_outside_steps, unsettled_steps, earlier_attempts, is_closed,
});
stored_as!(EarlierAttempt => stored::EarlierAttempt { attempt_id, last_number });
stored_as!(OutsideSteps => stored::OutsideSteps { chunks, usages });
stored_as!(UnsettledStep => stored::UnsettledStep { id, chunks, failed_in_try });
stored_as!(StreamEvent => stored::StreamEvent { id, chunk, reset });
stored_as!(StreamChunk => stored::StreamChunk { source, step_id, skill, key, data, own_id });
stored_as!(StreamReset => stored::StreamReset { after, own_after });

/// Stores each value of an enum as the number of the stored value beside it.
macro_rules! stored_as_number {
    ($type:ident { $($live:ident => $stored:ident),* }) => {
        impl StoredForm<$type> for i32 {
            fn from_live(live: &$type) -> Self {
                match live { $($type::$live => stored::$type::$stored.into(),)* }
            }

            fn into_live(self) -> $type {
                match stored::$type::try_from(self) {
                    $(Ok(stored::$type::$stored) => $type::$live,)*
                    _ => $type::default(),
                }
            }
        }
    };
}

stored_as_number!(Keeping { WhileWanted => Unspecified, WithoutCaller => WithoutCaller, WithoutTimeLimit => WithoutTimeLimit, Always => Always });
stored_as_number!(EntryKind { Step => Step, Sleep => Sleep, Ask => Ask, Receive => Receive, Call => Call, Message => Message });
stored_as_number!(EntryState { Open => Open, Succeeded => Succeeded, Failed => Failed, Cancelled => Cancelled });

pub fn encode_record(record: &CallRecord) -> Vec<u8> {
    stored::CallRecord::bytes_of(record)
}

pub fn decode_record(bytes: &[u8]) -> Result<CallRecord, DecodeError> {
    Ok(stored::CallRecord::decode(bytes)?.into_live())
}

pub fn encode_ancestors(ancestors: &Vec<Ancestor>) -> Vec<u8> {
    stored::Ancestors { ancestors: StoredForm::from_live(ancestors) }.encode_to_vec()
}

pub fn decode_ancestors(bytes: &[u8]) -> Result<Vec<Ancestor>, DecodeError> {
    Ok(stored::Ancestors::decode(bytes)?.ancestors.into_live())
}
