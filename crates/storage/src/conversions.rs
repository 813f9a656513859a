//! Which fields of the API's messages are stored. An enum is stored as its number.

use reach_proto::{internal, v1};

use crate::{stored, stored_as};

stored_as!(v1::Json => stored::Json { text });
stored_as!(v1::Error => stored::Error { code, message, details });
stored_as!(v1::RetryPolicy => stored::RetryPolicy { max_retries, backoff, backoff_base_ms, backoff_multiplier });

// The registry's.
stored_as!(v1::Card => stored::Card { agent_id, role, max_task_concurrency, skills });
stored_as!(v1::Skill => stored::Skill {
    name, description, examples, input_schema, output_schema, delivery, requires_approval, timeout_ms,
    max_duration_ms, fill_defaults, suspend_after_ms, concurrency, rate,
});
stored_as!(v1::Concurrency => stored::Concurrency { limit, by });
stored_as!(v1::Rate => stored::Rate { limit, per_ms, by, name });

// The protocol-tracker's. A message is shown with the status that its request has at that time.
stored_as!(v1::Request => stored::Request {
    req_id, r#type, from, to, payload, status, response_payload, created_at, expires_at, decided_by, decided_at,
    reason, bound_epoch, revises, delivery, trace_id, parent_span_id, answer_schema, edits, asker_epoch,
    answer_id,
});
stored_as!(v1::InboxMessage => stored::InboxMessage {
    id, r#type, from, content, req_id, created_at,
} without { status });
stored_as!(v1::SendMessageResponse => stored::SentMessage { receipts, delivery });
stored_as!(v1::Receipt => stored::Receipt { to, id, delivery });

// The router's.
stored_as!(v1::Candidate => stored::Candidate {
    skill, semantic, constraint, score, verdict, reason, description, input_schema,
});
stored_as!(v1::Progress => stored::Progress { note, data });
stored_as!(internal::Placement => stored::Placement {
    choices, declined, avoided, approvals, created_at, approved_payload,
});
stored_as!(internal::Choice => stored::Choice { skill, route, agent });
stored_as!(internal::Declined => stored::Declined { skill, agent, reason });

// The scheduler's.
stored_as!(v1::CreateRunRequest => stored::Graph {
    graph_name, input, nodes, data_mapping, timeout_ms, max_duration_ms, labels, budget, description, examples,
    input_schema, output, schedule, on_failure, open,
} without { idempotency_key, from, trace_id, document });
stored_as!(v1::Node => stored::Node {
    id, intent, depends_on, payload, data_mapping, to, strategy, priority, idempotency_key, timeout_ms,
    max_duration_ms, queue_timeout_ms, retry_policy, routing, max_hops, fallback, for_each, when, approval, tolerate,
    task,
});
stored_as!(v1::Schedule => stored::Schedule { cron, timezone, overlap });
stored_as!(v1::TaskDescription => stored::TaskDescription { title, description, role });
stored_as!(v1::Approval => stored::Approval { to, r#type, expires_in_ms, answer_schema, on_reject });
stored_as!(v1::Fallback => stored::Fallback {
    intent, payload, data_mapping, to, strategy, priority, idempotency_key, timeout_ms, max_duration_ms,
    queue_timeout_ms, retry_policy, routing, max_hops,
});
stored_as!(v1::Routing => stored::Routing { semantic_weight, constraint_weight, min_score });
stored_as!(v1::Run => stored::RunSummary {
    run_id, graph_name, state, trace_id, error, from, created_at, finished_at, node_count, labels, budget,
    graph_version, open, board, parent_call, scheduled_for,
} without { nodes, next_page_token, usage, output });
stored_as!(v1::RunEvent => stored::RunEvent {
    seq, at, node_id, item, state, run_state, agent_id, skill, attempts, error, reason, input_sources, fallback,
    items, skips_descendants, generation, req_id, fresh, forced, added_nodes, closed, holder_epoch,
} without { progress, keepalive });
stored_as!(v1::GraphVersion => stored::GraphVersion { version, saved_by, saved_at });
stored_as!(v1::ScheduleSkip => stored::ScheduleSkip { first_time, last_time, reason });
stored_as!(v1::Task => stored::Task {
    id, title, description, role, state, holder, depends_on, blocked_by, result, error, reason, run_id, parent_results,
    large_parents, input,
});

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! assert_same_numbers {
        ($($package:ident::$name:ident),*) => {$(
            for number in 0..100 {
                let live = $package::$name::try_from(number).ok().map(|value| value.as_str_name());
                let stored = stored::$name::try_from(number).ok().map(|value| value.as_str_name());
                assert_eq!(live, stored, "{} {number}", stringify!($name));
            }
        )*};
    }

    #[test]
    fn each_number_of_a_stored_enum_means_what_it_means_in_the_api() {
        assert_same_numbers!(
            v1::Backoff,
            v1::CallState,
            v1::Delivery,
            v1::NodeState,
            v1::OnReject,
            v1::Overlap,
            v1::Priority,
            v1::Reception,
            v1::RequestStatus,
            v1::RunState,
            v1::StopReason,
            v1::Strategy,
            v1::TaskOutcome,
            v1::Verdict,
            internal::Presence
        );
    }
}
