//! A task's history. It is made from what the hub keeps anyway: the node's intent and input, and the questions' answers.

use reach_json::{Tree, is_empty_object};
use reach_proto::{Error, Json, v1};

use super::{
    answering::answer_parts,
    requests::{TaskRequests, question_message},
    task::{self, NODE_ID},
    wire::{Message, Part, Task, USER},
};
use crate::runtime::HubClient;

/// The task, with the latest `length` messages of its history, or with all of them.
pub async fn task_with_history(hub: &HubClient, run: &v1::Run, length: Option<usize>) -> Result<Task, Error> {
    if length == Some(0) {
        return task::read(hub, run).await;
    }
    let requests = TaskRequests::read(hub, run).await?;
    let mut task = task::from_run(run, &requests);
    let request = v1::GetRunNodeRequest { run_id: run.run_id.clone(), node_id: NODE_ID.to_owned() };
    let mut history = Vec::new();
    match hub.scheduler().get_run_node(hub.request(request)).await {
        Ok(node) => history.push(first_message(&task, node.into_inner())),
        // A graph of one node may have the name of a task without being one.
        Err(status) if status.code() == tonic::Code::NotFound => {}
        Err(status) => return Err(status.into()),
    }
    for question in requests.questions() {
        history.push(question_message(&task, question));
        if let Some(parts) = answer_parts(question) {
            let own_id = Some(question.answer_id.clone()).filter(|id| !id.is_empty());
            history.push(users_message(&task, own_id.unwrap_or_else(|| format!("{}-answer", question.req_id)), parts));
        }
    }
    task.history = history;
    task.cut_history(length);
    Ok(task)
}

fn first_message(task: &Task, node: v1::RunNode) -> Message {
    let input = Json::given(&node.input).unwrap_or("{}");
    let fields = Tree::new(input);
    let only_text = fields.get("text").filter(|_| fields.fields().len() == 1).and_then(Tree::as_str);
    if let Some(text) = only_text {
        let message = users_message(task, node.idempotency_key, vec![Part::text(text)]);
        return Message { metadata: [("skill".to_owned(), node.intent.into())].into_iter().collect(), ..message };
    }
    let mut parts = vec![Part::text(node.intent)];
    if !is_empty_object(input) {
        parts.push(Part::json(input));
    }
    users_message(task, node.idempotency_key, parts)
}

fn users_message(task: &Task, message_id: String, parts: Vec<Part>) -> Message {
    let Task { id, context_id, .. } = task;
    Message {
        message_id,
        context_id: context_id.clone(),
        task_id: id.clone(),
        role: USER.into(),
        parts,
        ..Message::default()
    }
}
