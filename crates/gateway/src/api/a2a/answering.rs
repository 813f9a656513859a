//! A further message to a task, which answers its handler's question.

use reach_card::Schema;
use reach_json::{Faults, Fingerprinter, Kind, Tree, object, quote};
use reach_proto::{
    Json,
    v1::{self, Decision, RequestStatus},
};

use super::{
    error::{A2aError, ErrorKind},
    requests::TaskRequests,
    task,
    wire::{Message, Part, text_of},
};
use crate::runtime::HubClient;

const INPUT: &str = "input";
const YES: [&str; 5] = ["yes", "y", "ok", "approve", "approved"];
const NO: [&str; 4] = ["no", "n", "reject", "rejected"];

struct Answer {
    decision: Decision,
    payload: String,
}

pub async fn answer(hub: &HubClient, message: &Message) -> Result<(), A2aError> {
    let run = task::find(hub, &message.task_id).await?;
    if !message.context_id.is_empty() && task::context_id(&run) != Some(&message.context_id) {
        return Err(ErrorKind::InvalidParams.error("`contextId` is not that of the task"));
    }
    let requests = TaskRequests::read(hub, &run).await?;
    // A message that is sent again must not answer the next question.
    if requests.questions().any(|question| was_answered_by(question, message)) {
        return Ok(());
    }
    let Some(question) = requests.open_question().filter(|_| !run.state().has_ended()) else {
        let message = "the task waits for no input; leave `taskId` out to start another";
        return Err(ErrorKind::UnsupportedOperation.error(message));
    };
    let Answer { decision, payload } = answer_to(question, message)?;
    let respond = v1::RespondRequest {
        req_id: question.req_id.clone(),
        decision: decision.into(),
        payload: Some(Json::new(payload)),
        answer_id: message.message_id.clone(),
        ..Default::default()
    };
    hub.tracker().respond(hub.request(respond)).await?;
    Ok(())
}

fn was_answered_by(question: &v1::Request, message: &Message) -> bool {
    let fingerprint = |text: &str| Fingerprinter::default().json(text).finish();
    let Some(stored) = Json::given(&question.response_payload) else { return false };
    question.answer_id == message.message_id
        && answer_to(question, message).is_ok_and(|answer| {
            let is_same_decision = (answer.decision == Decision::Approve) == question.is_approved();
            is_same_decision && fingerprint(&answer.payload) == fingerprint(stored)
        })
}

fn answer_to(question: &v1::Request, message: &Message) -> Result<Answer, A2aError> {
    let text = text_of(&message.parts);
    let Some(data) = message.parts.iter().find_map(|part| part.data.as_deref()) else {
        return answer_in_words(question, &text);
    };
    let data = Tree::new(data.get());
    let decision = match data.get("approved").map(Tree::text) {
        Some("false") => Decision::Reject,
        None if data.kind() == Kind::Object && is_rejection(question, &text) => Decision::Reject,
        None | Some("true") if data.kind() == Kind::Object => Decision::Approve,
        _ => {
            let message = "an answer's data must be an object, in which `approved` is true or false if it is there";
            return Err(ErrorKind::InvalidParams.error(message));
        }
    };
    let reason = quote(&text);
    let mut fields: Vec<_> =
        data.fields().filter(|(name, _)| *name != "approved").map(|(name, value)| (name, value.text())).collect();
    if !text.is_empty() && data.get("reason").is_none() {
        fields.push(("reason", &reason));
    }
    Ok(Answer { decision, payload: object(fields) })
}

/// Words approve only where words were asked for, or if they are a plain yes. "No, wait" must not approve a refund.
fn answer_in_words(question: &v1::Request, text: &str) -> Result<Answer, A2aError> {
    let words = quote(text);
    if let Some(field) = only_text_field(question).filter(|_| !is_rejection(question, text)) {
        let mut fields = vec![(field.as_str(), words.as_str()), ("reason", words.as_str())];
        fields.dedup();
        return Ok(Answer { decision: Decision::Approve, payload: object(fields) });
    }
    let Some(decision) = plain_decision(text) else {
        let message = r#"answer "yes" or "no"; to give the question's fields, send them in a data part"#;
        return Err(ErrorKind::InvalidParams.error(message));
    };
    Ok(Answer { decision, payload: object([("reason", words.as_str())]) })
}

fn plain_decision(text: &str) -> Option<Decision> {
    match text.trim().trim_end_matches(['.', '!']).to_lowercase().as_str() {
        word if YES.contains(&word) => Some(Decision::Approve),
        word if NO.contains(&word) => Some(Decision::Reject),
        _ => None,
    }
}

/// To a request for input, "no" is an answer like any other.
fn is_rejection(question: &v1::Request, text: &str) -> bool {
    question.r#type != INPUT && plain_decision(text) == Some(Decision::Reject)
}

/// The name of the field that takes the answer's words, if the question asks for nothing but words. An approval that
/// merely allows a note does not.
fn only_text_field(question: &v1::Request) -> Option<String> {
    let is_for_input = question.r#type == INPUT;
    let Some(schema) = Json::given(&question.answer_schema) else {
        return is_for_input.then(|| "text".to_owned());
    };
    let schema = Schema::json_schema(schema, &mut Faults::default())?;
    let fields = Vec::from_iter(schema["properties"].as_object()?);
    let [(name, field)] = fields[..] else { return None };
    let is_required = schema["required"][0] == *name;
    (field["type"] == "string" && (is_for_input || is_required)).then(|| name.clone())
}

/// The answer that a question has had, as the parts of a message.
pub fn answer_parts(question: &v1::Request) -> Option<Vec<Part>> {
    let payload = Tree::new(Json::given(&question.response_payload)?);
    let reason = payload.get("reason");
    let mut parts = Vec::from_iter(reason.and_then(Tree::as_str).map(Part::text));
    let is_reason = |value: &Tree<'_>| reason.is_some_and(|reason| reason.text() == value.text());
    let mut fields: Vec<_> =
        payload.fields().filter(|(_, value)| !is_reason(value)).map(|(name, value)| (name, value.text())).collect();
    if question.status() == RequestStatus::Rejected {
        fields.push(("approved", "false"));
    }
    if !fields.is_empty() || parts.is_empty() {
        parts.push(Part::json(object(fields)));
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_yes_or_what_was_asked_for_approves() {
        let note = r#"{"note": {"type": "string"}}"#;
        let required_note = r#"{"note": {"type": "string", "required": true}}"#;
        let cases = [
            ("refund", note, "No, wait", None, None),
            ("refund", note, "Yes.", None, Some(Decision::Approve)),
            ("refund", note, "no", Some("{}"), Some(Decision::Reject)),
            ("refund", note, "", Some("{}"), Some(Decision::Approve)),
            ("refund", required_note, "the parcel was lost", None, Some(Decision::Approve)),
            ("refund", required_note, "No", None, Some(Decision::Reject)),
            ("input", note, "no", None, Some(Decision::Approve)),
        ];
        for (kind, schema, text, data, expected) in cases {
            let question =
                v1::Request { r#type: kind.into(), answer_schema: Some(Json::new(schema)), ..Default::default() };
            let mut parts = vec![Part::text(text)];
            parts.extend(data.map(|data| Part::json(data.to_owned())));
            let answer = answer_to(&question, &Message { parts, ..Message::default() });
            assert_eq!(answer.ok().map(|answer| answer.decision), expected, "{kind}: {text}");
        }
    }
}
