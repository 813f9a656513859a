//! The requests that a task's work has made. A handler's question to the task's sender is the one kind that the sender
//! answers over A2A.

use std::collections::HashSet;

use prost_types::Timestamp;
use reach_json::{Tree, object, quote};
use reach_proto::{
    Error, Json,
    names::ASKING_CALL_PREFIX,
    time::{micros, rfc3339},
    v1::{self, RequestStatus},
};

use super::wire::{AGENT, Message, Part, State, Status, Task};
use crate::runtime::HubClient;

#[derive(Default)]
pub struct TaskRequests {
    /// Who sent the task's first message.
    sender: String,
    /// The oldest first.
    requests: Vec<v1::Request>,
}

impl TaskRequests {
    pub async fn read(hub: &HubClient, run: &v1::Run) -> Result<Self, Error> {
        let mut requests = requests_of_trace(hub, &run.trace_id).await?;
        // A client that traces its own work may put several tasks into one trace.
        if !requests.is_empty() {
            let own = own_request_ids(hub, run).await?;
            requests.retain(|request| own.contains(&request.req_id));
        }
        Ok(Self { sender: run.from.clone(), requests })
    }

    /// What handlers have asked the sender.
    pub fn questions(&self) -> impl Iterator<Item = &v1::Request> {
        self.requests.iter().filter(|request| request.from.starts_with(ASKING_CALL_PREFIX) && request.to == self.sender)
    }

    /// The question that the sender's next message answers.
    pub fn open_question(&self) -> Option<&v1::Request> {
        self.questions().find(|request| request.status() == RequestStatus::Pending)
    }

    /// When a request last ended.
    pub fn last_ending(&self) -> Option<Timestamp> {
        self.requests.iter().filter_map(|request| request.decided_at).max_by_key(|at| micros(*at))
    }

    /// The task's status, if it waits for an answer.
    pub fn interruption(&self, task: &Task) -> Option<Status> {
        let (state, request, parts) = match self.open_question() {
            Some(question) => (State::InputRequired, question, question_parts(question)),
            None => {
                let request = self.requests.iter().find(|request| request.status() == RequestStatus::Pending)?;
                let reason = v1::Request::waiting_reason(&request.to, &request.req_id);
                (State::AuthRequired, request, vec![Part::text(reason)])
            }
        };
        let timestamp = request.created_at.map(|at| rfc3339(micros(at)));
        Some(Status { state, message: Some(message_about(task, request, parts)), timestamp })
    }
}

pub fn question_message(task: &Task, question: &v1::Request) -> Message {
    message_about(task, question, question_parts(question))
}

fn message_about(task: &Task, request: &v1::Request, parts: Vec<Part>) -> Message {
    Message {
        message_id: request.req_id.clone(),
        context_id: task.context_id.clone(),
        task_id: task.id.clone(),
        role: AGENT.into(),
        parts,
        ..Message::default()
    }
}

/// The question as text for a person, and as data for a program.
fn question_parts(question: &v1::Request) -> Vec<Part> {
    let payload = Json::given(&question.payload).unwrap_or("{}");
    let tree = Tree::new(payload);
    let words = ["message", "question", "text"].iter().find_map(|name| tree.get(name)?.as_str()).or(tree.as_str());
    let text = words.map_or_else(|| format!("{}: {payload}", question.r#type), String::from);
    let data = object([
        ("req_id", &*quote(&question.req_id)),
        ("type", &quote(&question.r#type)),
        ("payload", payload),
        ("answer_schema", Json::given(&question.answer_schema).unwrap_or("null")),
    ]);
    vec![Part::text(text), Part::json(data)]
}

async fn requests_of_trace(hub: &HubClient, trace_id: &str) -> Result<Vec<v1::Request>, Error> {
    let mut list = v1::ListRequestsRequest { trace_id: trace_id.to_owned(), ..Default::default() };
    let mut requests = Vec::new();
    loop {
        let page = hub.tracker().list_requests(hub.request(list.clone())).await?.into_inner();
        requests.extend(page.requests);
        list.page_token = page.next_page_token;
        if list.page_token.is_empty() {
            return Ok(requests);
        }
    }
}

/// The requests beneath the run in its trace. A call at its gate may be in no trace yet, so it is asked itself.
async fn own_request_ids(hub: &HubClient, run: &v1::Run) -> Result<HashSet<String>, Error> {
    let request = v1::GetTraceRequest { trace_id: run.trace_id.clone(), ..Default::default() };
    let roots = hub.scheduler().get_trace(hub.request(request)).await?.into_inner().spans;
    let mut ids = HashSet::new();
    let mut to_visit: Vec<_> = roots.into_iter().map(|span| (span, false)).collect();
    while let Some((span, is_beneath_run)) = to_visit.pop() {
        let is_own = is_beneath_run || (span.kind == "run" && span.id == run.run_id);
        if is_own && span.kind == "request" {
            ids.insert(span.id);
        }
        to_visit.extend(span.children.into_iter().map(|child| (child, is_own)));
    }
    if let Some(node) = run.nodes.first().filter(|node| node.attempts == 0) {
        let request = v1::GetCallRequest { idempotency_key: node.idempotency_key.clone(), wait_ms: 0 };
        match hub.router().get_call(hub.request(request)).await {
            Ok(call) => ids.extend([call.into_inner().req_id]),
            Err(status) if status.code() == tonic::Code::NotFound => {}
            Err(status) => return Err(status.into()),
        }
    }
    Ok(ids)
}
