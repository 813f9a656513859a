//! A call's record and its journal as they are stored. The record goes from one router to another in the same form.

use prost::{DecodeError, Message};
use reach_storage::{StoredForm, stored, stored_as};

use crate::rules::{
    CallEntry, CallRecord, EntryKind, EntryOutcome, EntryRecord, EntryState, JournalSummary, Keeping, PendingApproval,
    Subscriber,
};

stored_as!(CallRecord => stored::CallRecord {
    state, fingerprint, from, to, intent, skill, route, trace_id, span_id, parent_span_id, hops, priority, lineage,
    parent_attempt, parent_agent, timeout_ms, max_duration_ms, queue_timeout_ms, retry_policy, delivery, attempts,
    retries, attempt_id, agent_id, epoch, router_id, created_at, deadline, not_before, finished_at, expires_at, error,
    round, approvals, submission_id, parent_key, connection, placement, handler_span_id, secret, submitted_by,
    parent_owner, wake_at, has_node_key, pending_approval, keeping, journal, try_id, paused_since, suspension_reason,
    subscribers, parent_journal, is_in_backlog, unserved_since,
});
stored_as!(PendingApproval => stored::PendingApproval { req_id, request_key, approver });
stored_as!(Subscriber => stored::Subscriber { parent_key, entry_key, try_id });
stored_as!(JournalSummary => stored::JournalSummary {
    id, skill, generation, is_durable, may_have_requests, has_messages,
});
stored_as!(EntryRecord => stored::EntryRecord {
    id, kind, name, state, attempt, attempt_id, try_id, generation, started_at, finished_at, due_at, revision, order,
    is_kept, bytes, req_id, is_unapproved, message, unheard_after_attempts, fingerprint, call, entry_key,
});
stored_as!(CallEntry => stored::CallEntry {
    key, agent_id, attempts, is_guarded, is_always_replayed, payload_excerpt,
});
stored_as!(EntryOutcome => stored::EntryOutcome { result, error, request });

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

stored_as_number!(Keeping { WhileWanted => Unspecified, WithoutCaller => WithoutCaller, Always => Always });
stored_as_number!(EntryKind { Step => Step, Sleep => Sleep, Ask => Ask, Receive => Receive, Call => Call, Message => Message });
stored_as_number!(EntryState { Open => Open, Succeeded => Succeeded, Failed => Failed, Cancelled => Cancelled });

pub fn encode_record(record: &CallRecord) -> Vec<u8> {
    stored::CallRecord::bytes_of(record)
}

pub fn decode_record(bytes: &[u8]) -> Result<CallRecord, DecodeError> {
    Ok(stored::CallRecord::decode(bytes)?.into_live())
}
