//! The everyday requests, by name: started calls, graphs, requests, messages and the team tools. [`Client::send`] has every option.

use reach_proto::{Error, Json, v1};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    client::{Client, LONGEST_WAIT_MS},
    request_fields::to_json,
};

/// Whose form the team tools' definitions take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolFormat {
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's Chat Completions API.
    OpenAi,
}

impl Client {
    /// Stores a call, and gives its key and state at once. [`Call::start`](crate::Call::start) has every option.
    pub async fn start_call(&self, intent: &str, payload: &impl Serialize) -> Result<v1::CallResponse, Error> {
        self.call(intent, payload).start().await
    }

    /// Keeps a message for a call's handler, until that receives it.
    pub async fn send_to_call(&self, key: &str, data: &impl Serialize) -> Result<(), Error> {
        let data = Some(to_json("the message", data)?);
        self.send(v1::SendToCallRequest { key: key.to_owned(), data, ..Default::default() }).await.map(drop)
    }

    /// Every entry of a call's journal.
    pub async fn get_journal(&self, key: &str) -> Result<Vec<v1::JournalEntry>, Error> {
        Ok(self.all(v1::GetJournalRequest { idempotency_key: key.to_owned(), ..Default::default() }).await?.entries)
    }

    /// Submits a graph: any value that has the keys of a graph's file.
    pub async fn create_task_graph(&self, graph: &impl Serialize) -> Result<v1::Run, Error> {
        let document = to_json("the graph", graph)?.text;
        self.send(v1::CreateRunRequest { document, ..Default::default() }).await
    }

    /// Saves a graph under its `graph_name`, which makes it a skill. Only an operator may.
    pub async fn save_graph(&self, graph: &impl Serialize) -> Result<v1::SavedGraph, Error> {
        self.send(v1::SaveGraphRequest { document: to_json("the graph", graph)?.text, ..Default::default() }).await
    }

    /// Starts a run of a saved graph. With `()` or an empty object as `input`, the graph's own is used.
    pub async fn start_graph(&self, name: &str, input: &impl Serialize) -> Result<v1::Run, Error> {
        let input = Some(to_json("the input", input)?);
        self.send(v1::StartGraphRequest { graph_name: name.to_owned(), input, ..Default::default() }).await
    }

    /// Waits until a run has ended, however it does, and gives it with all its nodes.
    pub async fn wait_for_run(&self, run_id: &str) -> Result<v1::Run, Error> {
        let request = v1::GetRunRequest { run_id: run_id.to_owned(), ..Default::default() };
        loop {
            let mut run = self.send(v1::GetRunRequest { wait_ms: LONGEST_WAIT_MS, ..request.clone() }).await?;
            if !run.state().has_ended() {
                continue;
            }
            let page_token = std::mem::take(&mut run.next_page_token);
            if !page_token.is_empty() {
                let mut later_pages = self.all(v1::GetRunRequest { page_token, ..request }).await?;
                run.nodes.append(&mut later_pages.nodes);
            }
            return Ok(run);
        }
    }

    /// Like [`wait_for_run`](Self::wait_for_run), but a run that did not succeed is an error, which names the node.
    pub async fn wait_for_completion(&self, run_id: &str) -> Result<v1::Run, Error> {
        let mut run = self.wait_for_run(run_id).await?;
        match run.error.take() {
            Some(error) => Err(error.with("run_id", run_id)),
            None => Ok(run),
        }
    }

    /// Asks a member to approve or reject something.
    pub async fn create_request(&self, kind: &str, to: &str, payload: &impl Serialize) -> Result<v1::Request, Error> {
        let payload = Some(to_json("the payload", payload)?);
        self.send(v1::CreateRequestRequest { r#type: kind.into(), to: to.into(), payload, ..Default::default() }).await
    }

    /// Asks an agent to finish its work and leave.
    pub async fn request_shutdown(&self, agent_id: &str, reason: &str) -> Result<v1::Request, Error> {
        let payload = if reason.is_empty() { json!({}) } else { json!({"reason": reason}) };
        self.create_request("shutdown", agent_id, &payload).await
    }

    /// Asks `to` to approve a plan: text, or `summary`, `files`, `risk` and `change_count`.
    pub async fn submit_plan(
        &self,
        plan: &impl Serialize,
        to: &str,
        revises: Option<&str>,
    ) -> Result<v1::Request, Error> {
        let payload = Some(to_json("the plan", plan)?);
        let revises = revises.unwrap_or_default().to_owned();
        let request =
            v1::CreateRequestRequest { r#type: "plan".into(), to: to.into(), payload, revises, ..Default::default() };
        self.send(request).await
    }

    /// Gives a request as it stands.
    pub async fn get_request(&self, req_id: &str) -> Result<v1::Request, Error> {
        self.send(v1::GetRequestRequest { req_id: req_id.into(), wait_ms: 0 }).await
    }

    /// Waits until a request has ended, however it does.
    pub async fn wait_for_response(&self, req_id: &str) -> Result<v1::Request, Error> {
        loop {
            let request = self.send(v1::GetRequestRequest { req_id: req_id.into(), wait_ms: LONGEST_WAIT_MS }).await?;
            if request.status() != v1::RequestStatus::Pending {
                return Ok(request);
            }
        }
    }

    /// The requests that wait for this caller, oldest first.
    pub async fn get_pending(&self) -> Result<Vec<v1::Request>, Error> {
        let to = self.config().name.clone();
        let status = v1::RequestStatus::Pending.into();
        Ok(self.all(v1::ListRequestsRequest { to, status, ..Default::default() }).await?.requests)
    }

    /// Answers a request.
    pub async fn respond(
        &self,
        req_id: &str,
        decision: v1::Decision,
        payload: &impl Serialize,
    ) -> Result<v1::Request, Error> {
        let req_id = req_id.to_owned();
        let payload = Some(to_json("the payload", payload)?);
        self.send(v1::RespondRequest { req_id, decision: decision.into(), payload, ..Default::default() }).await
    }

    /// Puts a message in a member's inbox.
    pub async fn send_message(&self, to: &str, content: &impl Serialize) -> Result<v1::SendMessageResponse, Error> {
        let content = Some(to_json("the message", content)?);
        self.send(v1::SendMessageRequest { to: to.into(), content, ..Default::default() }).await
    }

    /// Sends a message to every teammate.
    pub async fn broadcast(&self, content: &impl Serialize) -> Result<v1::SendMessageResponse, Error> {
        self.send_message("*", content).await
    }

    /// The team's agents, offline ones included.
    pub async fn list_teammates(&self) -> Result<Vec<v1::Agent>, Error> {
        Ok(self.all(v1::ListAgentsRequest::default()).await?.agents)
    }

    /// What waits for this caller, as a block for a model's prompt. Empty if nothing does.
    pub async fn pending_requests_block(&self) -> Result<String, Error> {
        Ok(self.send(v1::GetPendingRequest::default()).await?.block)
    }

    /// The team tools' definitions, for a model.
    pub async fn team_tools(&self, format: ToolFormat) -> Result<Vec<Value>, Error> {
        let tools = self.send(v1::ListToolsRequest {}).await?.tools;
        Ok(tools.into_iter().map(|tool| tool_definition(tool, format)).collect())
    }

    /// Uses a team tool for a model, and gives the text for it to read: the result, or what went wrong.
    pub async fn dispatch_tool(&self, name: &str, input: &Value) -> String {
        let answer = if name == "read_inbox" {
            self.use_inbox_tool(input.clone()).await
        } else {
            let input = Some(Json::from(input.clone()));
            self.send(v1::CallToolRequest { name: name.into(), input, ..Default::default() }).await
        };
        match answer {
            Ok(answer) => answer.text,
            Err(error) => error.to_string(),
        }
    }
}

fn tool_definition(tool: v1::Tool, format: ToolFormat) -> Value {
    let v1::Tool { name, description, input_schema } = tool;
    let schema = input_schema.as_ref().map(Json::value);
    match format {
        ToolFormat::Anthropic => json!({"name": name, "description": description, "input_schema": schema}),
        ToolFormat::OpenAi => {
            let function = json!({"name": name, "description": description, "parameters": schema});
            json!({"type": "function", "function": function})
        }
    }
}
