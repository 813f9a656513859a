//! One call as a task of the agent: its first message, its polls, and the answers to its questions.

use std::time::{Duration, Instant};

use reach_gateway::a2a::wire::{Event, Message, Part, State, Status, Task, USER, text_of};
use reach_json::{Tree, object};
use reach_proto::derived_keys::is_derived;
use reach_sdk::{Failure, Json, v1};
use serde_json::{Value, json};

use super::{
    client::Client,
    content::{Answer, one_group_each},
};
use crate::{adopt::asking::AdoptedCall, terminal::short};

const POLL_TIMEOUT: Duration = Duration::from_secs(20);
/// The pause between two polls of a task grows from the first of these to the second.
const FIRST_POLL_DELAY: Duration = Duration::from_millis(20);
const MAX_POLL_DELAY: Duration = Duration::from_secs(1);
/// How often a task whose status stays the same is reported as alive.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// How many polls in a row the agent may refuse. One that cannot be reached is waited for until the call times out.
const MAX_REFUSED_POLLS: u32 = 10;
/// A question with no timestamp that is still there this long after its answer is being asked again.
const STALE_QUESTION_TIME: Duration = Duration::from_secs(10);

pub struct RemoteTask<'a> {
    pub client: &'a Client,
    pub call: &'a AdoptedCall,
    pub skill: &'a str,
    /// It names the task while that is open, so that it can be cancelled once `run` has been dropped.
    pub open_id: Option<String>,
}

impl RemoteTask<'_> {
    pub async fn run(&mut self, first_part: Part) -> Result<Answer, Failure> {
        let key = self.call.context.idempotency_key();
        // The agent may be another hub, which would refuse a key of a form that it derives itself.
        let first_id = if is_derived(key) { format!("call-{key}") } else { key.to_owned() };
        let mut message = Message {
            message_id: first_id.clone(),
            role: USER.into(),
            parts: vec![first_part],
            metadata: [("skill".to_owned(), self.skill.into())].into_iter().collect(),
            ..Message::default()
        };
        let mut answered = None;
        let mut answers_sent = 0;
        loop {
            let task = match self.client.send(&message).await? {
                Event::Message(answer) => return Ok(one_group_each(answer.parts)),
                Event::Task(task) => self.poll(task, answered.take()).await?,
                _ => unreachable!("an answer is read as a task or a message"),
            };
            if task.status.state != State::InputRequired {
                return final_result(&task);
            }
            answered = Some(task.status.clone());
            let parts = self.ask(&task).await?;
            answers_sent += 1;
            let message_id = format!("{first_id}-{answers_sent}");
            message = Message { message_id, task_id: task.id, context_id: task.context_id, parts, ..message };
        }
    }

    /// Polls a task until it has ended or has a question, and reports its status as progress. For a while after an
    /// answer, a task may still show the question, whose status was `answered`.
    async fn poll(&mut self, mut task: Task, mut answered: Option<Status>) -> Result<Task, Failure> {
        let id = task.id.clone();
        let began_at = Instant::now();
        let mut delay = FIRST_POLL_DELAY;
        let mut refused_polls = 0;
        let mut is_stale = false;
        let mut reported_note = String::new();
        let mut reported_at = Instant::now();
        loop {
            let state = task.status.state;
            self.open_id = (!state.has_ended()).then(|| id.clone());
            answered.take_if(|answered| !is_same_question(answered, &task.status, began_at.elapsed()));
            if state.has_ended() || (state == State::InputRequired && answered.is_none()) {
                return Ok(Task { id, ..task });
            }
            let note = text_of(&status_parts(&task));
            let is_report_due = note != reported_note || reported_at.elapsed() > PROGRESS_INTERVAL;
            // After a failed poll the status is stale, and must not pass for a sign of life.
            if !is_stale && is_report_due {
                self.call.context.progress(&note, None);
                reported_note = note;
                reported_at = Instant::now();
            }
            tokio::time::sleep(delay).await;
            delay = (delay * 3 / 2).min(MAX_POLL_DELAY);
            let polled = tokio::time::timeout(POLL_TIMEOUT, self.client.get(&id)).await;
            is_stale = true;
            match polled.unwrap_or(Ok(None)) {
                Ok(Some(latest)) => {
                    task = latest;
                    refused_polls = 0;
                    is_stale = false;
                }
                Ok(None) => {}
                Err(cause) if refused_polls == MAX_REFUSED_POLLS => {
                    let id = short(&id, 200);
                    let message = format!("the A2A agent has started the task {id}, which cannot be polled: {cause:#}");
                    return Err(Failure::outcome_unknown(message));
                }
                Err(_) => refused_polls += 1,
            }
        }
    }

    /// Puts the task's question to a member, and gives the parts of the answer.
    async fn ask(&self, task: &Task) -> Result<Vec<Part>, Failure> {
        let parts = status_parts(task);
        let mut question = json!({"message": text_of(&parts)});
        if let Some(data) = parts.iter().find_map(|part| part.data.as_deref()) {
            question["data"] = serde_json::from_str::<Value>(data.get()).unwrap_or_default();
        }
        let request = self.call.ask(&self.call.addressee, &question, None).await?;
        if !request.is_approved() {
            return Err(Failure::permanent(format_args!(
                "the A2A agent's question got no answer: {}",
                request.refusal().message
            )));
        }
        Ok(answer_parts(&request))
    }
}

/// The field `text`, or else the reason, goes as text. Any other fields go as data.
fn answer_parts(request: &v1::Request) -> Vec<Part> {
    let answer = Tree::new(Json::given(&request.response_payload).unwrap_or("{}"));
    let text = ["text", "reason"].iter().find_map(|name| answer.get(name)?.as_str()).or(answer.as_str());
    let is_words = |name: &str, value: &Tree<'_>| matches!(name, "text" | "reason") && value.as_str().is_some();
    let fields: Vec<_> = answer
        .fields()
        .filter(|(name, value)| !is_words(name, value))
        .map(|(name, value)| (name, value.text()))
        .collect();
    let mut parts = Vec::from_iter(text.map(Part::text));
    if !fields.is_empty() {
        parts.push(Part::json(object(fields)));
    }
    if parts.is_empty() {
        parts.push(Part::text("yes"));
    }
    parts
}

/// Whether `latest` only shows the question that was answered this long ago.
fn is_same_question(answered: &Status, latest: &Status, since_answer: Duration) -> bool {
    let as_text = |status: &Status| serde_json::to_string(&status.message).unwrap_or_default();
    // The Python SDK of 0.3 moves the question to the history, and leaves the rest of the status as it was.
    let has_same_message = latest.message.is_none() || as_text(latest) == as_text(answered);
    let may_be_repeated = answered.timestamp.is_none() && since_answer > STALE_QUESTION_TIME;
    latest.state == answered.state && latest.timestamp == answered.timestamp && has_same_message && !may_be_repeated
}

fn status_parts(task: &Task) -> Vec<Part> {
    task.status.message.clone().unwrap_or_default().parts
}

/// The answer or the failure of a task that has ended.
fn final_result(task: &Task) -> Result<Answer, Failure> {
    let what_happened = match task.status.state {
        State::Completed => return Ok(answer_of(task)),
        State::Rejected => "rejected the task",
        State::Canceled => "cancelled the task",
        _ => "failed",
    };
    let note = text_of(&status_parts(task));
    Err(Failure::permanent(format_args!("the A2A agent {what_happened}: {note}")))
}

/// A completed task answers with its artifacts, or else its status message, or else the last message of its history.
fn answer_of(task: &Task) -> Answer {
    if !task.artifacts.is_empty() {
        return task.artifacts.iter().map(|artifact| artifact.parts.clone()).collect();
    }
    let last_of_agent = task.history.last().filter(|message| !message.is_from_user());
    one_group_each(task.status.message.as_ref().or(last_of_agent).cloned().unwrap_or_default().parts)
}
