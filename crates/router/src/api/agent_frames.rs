//! The frames of an agent's stream, converted to and from what the rules use.

use futures::{FutureExt, TryFutureExt};
use prost::Message;
use reach_host::{Limits, run_sized};
use reach_json::Invalid;
use reach_proto::{
    Code, Error, Json,
    ids::AttemptId,
    v1::{self, ConnectRequest, ConnectResponse, attempt_result, entry_answer},
};
use tonic::Status;

use super::{
    entry_frames::{self, Checked},
    output_frames,
};
use crate::{
    rules::{EntryAction, EntryRequest, Lending, Outcome, Recipient, Report, ToAgent},
    runtime::{AgentConnection, Outgoing},
};

/// Gives how many bytes the message adds to the frame.
pub fn add_outgoing(frame: &mut ConnectResponse, message: Outgoing) -> Result<usize, Status> {
    match message {
        Outgoing::FromRules(message) => return Ok(add_from_rules(frame, message)),
        Outgoing::Offer(offer, _permit) => return Ok(add_from_rules(frame, ToAgent::Offer(offer))),
        Outgoing::Request(request, _permit) => return Ok(frame.requests.push_mut(*request).encoded_len()),
        Outgoing::Fail(error) => return Err(error.into()),
        Outgoing::Confirmed(number) => frame.confirmed = number,
        Outgoing::Heartbeat => {}
    }
    Ok(0)
}

fn add_from_rules(frame: &mut ConnectResponse, message: ToAgent) -> usize {
    match message {
        ToAgent::Deliver(attempt) => return frame.deliveries.push_mut(*attempt).encoded_len(),
        ToAgent::Offer(offer) => return frame.offers.push_mut(offer).encoded_len(),
        ToAgent::Answer(answer) => return frame.entries.push_mut(*answer).encoded_len(),
        ToAgent::Cancel(attempt) => return frame.cancels.push_mut(attempt.to_string()).len(),
        ToAgent::Acknowledge(attempt) => return frame.acks.push_mut(attempt.to_string()).len(),
        ToAgent::AcknowledgeOutput(ack) => return frame.output_acks.push_mut(ack).encoded_len(),
        ToAgent::Drained => frame.drained = true,
        ToAgent::Reconnect => frame.reconnect = frame.stop.is_none(),
        ToAgent::Stop(stop) => {
            frame.stop = Some(stop);
            frame.reconnect = false;
        }
    }
    0
}

/// What a frame says of attempts, in the order in which it happened to each.
pub fn take_reports(frame: &mut ConnectRequest, connection: &AgentConnection) -> Vec<(AttemptId, Report)> {
    let limits = &connection.router.limits;
    let mut reports = Vec::new();
    for attempt_id in frame.started.drain(..) {
        reports.push((attempt_id.into(), Report::Started));
    }
    for progress in frame.progress.drain(..) {
        reports.push((
            progress.attempt_id.into(),
            Report::Progress(checked_progress(progress.note, progress.data, limits)),
        ));
    }
    output_frames::add_reports(std::mem::take(&mut frame.output), limits, &mut reports);
    for request in frame.entries.drain(..) {
        reports.extend(entry_report(request, connection));
    }
    for v1::Lending { attempt_id, waiting, step_running } in frame.lending.drain(..) {
        let lending = match (waiting, step_running) {
            (false, _) => Lending::None,
            (true, true) => Lending::WhileWorking,
            (true, false) => Lending::WhileWaiting,
        };
        reports.push((attempt_id.into(), Report::Lending(lending)));
    }
    for result in frame.results.drain(..) {
        if !result.skipped_entry_id.is_empty() {
            reports.push((result.attempt_id.as_str().into(), Report::Skipped(result.skipped_entry_id)));
        }
        reports.push((result.attempt_id.into(), Report::Returned(checked_outcome(result.outcome, limits))));
    }
    reports
}

/// A request that is refused is answered here. A nested call whose routing has to wait is passed on later.
fn entry_report(request: v1::EntryRequest, connection: &AgentConnection) -> Option<(AttemptId, Report)> {
    let v1::EntryRequest { attempt_id, request_id, entry_id, action } = request;
    let checked = entry_frames::check(&entry_id, action, &connection.router.limits);
    let outbox = connection.outbox.clone();
    let report_or_refuse = move |action: Result<EntryAction, Error>| match action {
        Ok(action) => Some((attempt_id.into(), Report::Entry(EntryRequest { request_id, entry_id, action }))),
        Err(refusal) => {
            let answer =
                v1::EntryAnswer { attempt_id, request_id, answer: Some(entry_answer::Answer::Refusal(refusal)) };
            outbox.send(ToAgent::Answer(Box::new(answer)));
            None
        }
    };
    let call = match checked {
        Ok(Checked::Call(call)) => *call,
        Ok(Checked::Action(action)) => return report_or_refuse(Ok(action)),
        Err(refusal) => return report_or_refuse(Err(refusal)),
    };
    let submitting = connection.router.clone().submission(connection.caller.clone(), call);
    let mut routing = submitting.map_ok(|(key, submission)| EntryAction::Call(key, submission)).boxed();
    if let Some(routed) = (&mut routing).now_or_never() {
        return report_or_refuse(routed);
    }
    let pass_to_rules = connection.reporter();
    tokio::spawn(async move {
        if let Some((attempt_id, report)) = report_or_refuse(routing.await) {
            pass_to_rules(attempt_id, report);
        }
    });
    None
}

/// A report whose data cannot be passed on still shows that the handler is alive.
fn checked_progress(note: String, data: Option<Json>, limits: &Limits) -> v1::Progress {
    match limits.value("its data", &data) {
        Ok(_) => v1::Progress { note, data: data.filter(|data| !data.text.is_empty()) },
        Err(error) => v1::Progress { note: format!("{note} ({})", error.message), data: None },
    }
}

fn checked_outcome(outcome: Option<attempt_result::Outcome>, limits: &Limits) -> Outcome {
    let refused =
        |invalid| Outcome::Refused(Code::InvalidResult.unreadable("the result", "max_payload_bytes", &invalid));
    match outcome {
        Some(attempt_result::Outcome::Result(Json { text })) => {
            match run_sized(text.len(), || reach_json::check(&text, limits.json())) {
                Ok(()) => Outcome::Result(text),
                Err(invalid) => refused(invalid),
            }
        }
        Some(attempt_result::Outcome::Failure(failure)) if failure.oversized_bytes > 0 => {
            refused(Invalid::TooLarge(limits.max_payload_bytes))
        }
        Some(attempt_result::Outcome::Failure(failure)) => Outcome::Failed(failure),
        Some(attempt_result::Outcome::Declined(reason)) => Outcome::Declined(reason),
        Some(attempt_result::Outcome::Suspended(suspension)) => Outcome::Suspended(suspension.entry_ids),
        None => {
            Outcome::Refused(Code::InvalidResult.error("the agent sent none of `result`, `failure` and `declined`"))
        }
    }
}
