//! The work of each tool. It is done in the caller's name, through the services' public APIs.

use std::{sync::OnceLock, time::Duration};

use reach_auth::Caller;
use reach_clients::Channel;
use reach_json::{array, object, quote};
use reach_matching::{OFFERED, name_words, spelled_like_a_name};
use reach_proto::{
    Code, Error, Json,
    internal::{ReadNextRequest, inbox_service_client::InboxServiceClient},
    json,
    names::LEAD,
    time::duration,
    v1::{
        self, CallToolRequest, Decision, RequestStatus, protocol_tracker_service_client::ProtocolTrackerServiceClient,
        registry_service_client::RegistryServiceClient, router_service_client::RouterServiceClient,
    },
    with_message_limits,
};
use tokio::time::Instant;

use super::{definitions::checked_input, input::Input};
use crate::runtime::Scheduler;

const LONGEST_WAIT_MS: i64 = 3_600_000;
const NODES_ON_A_PAGE: i32 = 100;

/// JSON, or why there is none.
pub type Outcome = Result<String, Error>;

/// One use of a tool.
pub struct ToolUse<'a> {
    pub scheduler: &'a Scheduler,
    pub caller: &'a Caller,
    pub request: &'a CallToolRequest,
    /// The key of the tool's call, if that goes on after the answer.
    pub open_call: OnceLock<String>,
}

impl ToolUse<'_> {
    pub async fn run(&self) -> Outcome {
        let text = checked_input(&self.request.name, self.scheduler.limits.value("the input", &self.request.input)?)?;
        let input = &Input(&text);
        match self.request.name.as_str() {
            "list_teammates" => self.list_teammates().await,
            "spawn_teammate" => self.spawn_teammate(&text).await,
            "find_skills" => self.find_skills(input).await,
            "delegate" => self.delegate(input.text("intent"), input.text("to"), input.json("payload")).await,
            "wait_for_result" => self.wait_for_result(input.text("call_id"), self.deadline(input)).await,
            "cancel_call" => self.cancel_call(input.text("call_id")).await,
            "send_message" => self.send_message(input.text("to"), input).await,
            "broadcast" => self.send_message("*".to_owned(), input).await,
            "read_inbox" => self.read_inbox(input).await,
            "submit_plan" => self.submit_plan(input).await,
            "request_shutdown" => {
                self.ask("shutdown", input.text("agent_id"), input.only(&["reason"]), String::new()).await
            }
            "respond_to_request" => self.respond_to_request(input).await,
            "wait_for_response" => self.wait_for_response(input).await,
            "run_graph" => self.run_graph(&text).await,
            "get_run" => self.get_run(input).await,
            "add_tasks" => self.add_tasks(&text).await,
            "list_tasks" => self.list_tasks(input).await,
            "claim_task" => self.claim_task(input).await,
            "finish_task" => self.finish_task(input).await,
            other => unreachable!("`{other}` is defined and has no work"),
        }
    }

    /// What every answer ends with: the requests that wait for the caller. It is empty if they cannot be read.
    pub async fn pending_block(&self) -> String {
        let pending = self.tracker().get_pending(self.caller.request(v1::GetPendingRequest::default())).await;
        pending.map(|pending| pending.into_inner().block).unwrap_or_default()
    }

    /// When a tool that may wait for long has to answer.
    fn deadline(&self, input: &Input<'_>) -> Instant {
        let longest_ms = if self.request.brief { self.scheduler.tool_wait_ms } else { LONGEST_WAIT_MS };
        Instant::now() + duration(input.number("wait_ms").unwrap_or(longest_ms).min(longest_ms))
    }

    pub(super) fn key(&self) -> String {
        self.request.idempotency_key.clone()
    }

    pub(super) fn tracker(&self) -> ProtocolTrackerServiceClient<Channel> {
        with_message_limits!(client ProtocolTrackerServiceClient::new(self.scheduler.upstreams.tracker.clone()))
    }

    pub(super) fn router(&self) -> RouterServiceClient<Channel> {
        with_message_limits!(client RouterServiceClient::new(self.scheduler.upstreams.router.clone()))
    }
}

/// Teammates and their skills.
impl ToolUse<'_> {
    async fn list_teammates(&self) -> Outcome {
        let mut registry =
            with_message_limits!(client RegistryServiceClient::new(self.scheduler.upstreams.registry.clone()));
        let mut list = v1::ListAgentsRequest::default();
        let mut teammates = Vec::new();
        loop {
            let page = registry.list_agents(self.caller.request(list.clone())).await?.into_inner();
            teammates.extend(page.agents.iter().map(describe_teammate));
            list.page_token = page.next_page_token;
            if list.page_token.is_empty() {
                return Ok(object([("teammates", array(teammates).as_str())]));
            }
        }
    }

    /// `reach up` offers a skill of the tool's name.
    async fn spawn_teammate(&self, input: &str) -> Outcome {
        match self.delegate(self.request.name.clone(), String::new(), Some(Json::new(input))).await {
            Err(error) if error.kind() == Code::NoRoute => Err(Code::NoRoute
                .error("this hub starts no teammates: that takes `reach up`, and `roles` in the team file")),
            outcome => outcome,
        }
    }

    async fn find_skills(&self, input: &Input<'_>) -> Outcome {
        let mut route = v1::RouteRequest {
            intent: input.text("intent"),
            to: input.text("to"),
            payload: input.json("payload"),
            ..Default::default()
        };
        let mut found = self.router().route(self.caller.request(route.clone())).await?.into_inner();
        if found.candidates.is_empty() && spelled_like_a_name(&route.intent) {
            // No skill has this name. Since nothing is called, a search by its words does no harm.
            route.intent = name_words(&route.intent);
            found = self.router().route(self.caller.request(route)).await?.into_inner();
        }
        let candidates = match found.error.map(|refusal| refusal.detail("candidates")) {
            Some(offered) if offered.is_array() => offered.to_string(),
            _ => array(found.candidates.iter().take(OFFERED).map(json::to_string)),
        };
        Ok(object([("candidates", candidates.as_str())]))
    }
}

/// Messages and requests.
impl ToolUse<'_> {
    async fn send_message(&self, to: String, input: &Input<'_>) -> Outcome {
        let content = input.json("content");
        let message = v1::SendMessageRequest { to, content, idempotency_key: self.key(), ..Default::default() };
        Ok(json::to_string(self.tracker().send_message(self.caller.request(message)).await?.get_ref()))
    }

    async fn read_inbox(&self, input: &Input<'_>) -> Outcome {
        let read = ReadNextRequest {
            team: self.caller.team.to_string(),
            addresses: self.caller.addresses(&self.caller.name("")?).iter().map(ToString::to_string).collect(),
            idempotency_key: self.key(),
            again: input.is_true("again"),
            wait_ms: input.number("wait_ms").unwrap_or(0),
        };
        let mut inboxes =
            with_message_limits!(client InboxServiceClient::new(self.scheduler.upstreams.tracker.clone()));
        let messages = inboxes.read_next(read).await?.into_inner().messages;
        Ok(object([("messages", array(messages.iter().map(json::to_string)).as_str())]))
    }

    async fn submit_plan(&self, input: &Input<'_>) -> Outcome {
        let named = input.text("to");
        let to = if named.is_empty() { LEAD.to_owned() } else { named };
        self.ask("plan", to, input.json("plan"), input.text("revises")).await
    }

    async fn ask(&self, request_type: &str, to: String, payload: Option<Json>, revises: String) -> Outcome {
        let create = v1::CreateRequestRequest {
            r#type: request_type.into(),
            to,
            payload,
            revises,
            idempotency_key: self.key(),
            parent_context: self.request.parent_context.clone(),
            ..Default::default()
        };
        Ok(json::to_string(self.tracker().create_request(self.caller.request(create)).await?.get_ref()))
    }

    async fn respond_to_request(&self, input: &Input<'_>) -> Outcome {
        let decision = if input.text("decision") == "approve" { Decision::Approve } else { Decision::Reject };
        let answer = v1::RespondRequest {
            req_id: input.text("req_id"),
            decision: decision.into(),
            payload: input.answer(),
            ..Default::default()
        };
        Ok(json::to_string(self.tracker().respond(self.caller.request(answer)).await?.get_ref()))
    }

    async fn wait_for_response(&self, input: &Input<'_>) -> Outcome {
        let deadline = self.deadline(input);
        // The tracker answers each question sooner than that.
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let get = v1::GetRequestRequest { req_id: input.text("req_id"), wait_ms: left.as_millis() as i64 };
            let request = self.tracker().get_request(self.caller.request(get)).await?.into_inner();
            if request.status() != RequestStatus::Pending || left < Duration::from_millis(1) {
                return Ok(json::to_string(&request));
            }
        }
    }
}

/// Runs.
impl ToolUse<'_> {
    async fn run_graph(&self, graph: &str) -> Outcome {
        let create =
            v1::CreateRunRequest { document: graph.to_owned(), idempotency_key: self.key(), ..Default::default() };
        Ok(json::to_string(&self.scheduler.create(self.caller, create).await?))
    }

    async fn get_run(&self, input: &Input<'_>) -> Outcome {
        let get = v1::GetRunRequest {
            run_id: input.text("run_id"),
            wait_ms: input.number("wait_ms").unwrap_or(0),
            page_size: NODES_ON_A_PAGE,
            page_token: input.text("page_token"),
        };
        Ok(json::to_string(&self.scheduler.get(&self.caller.team, &get).await?))
    }
}

/// Tasks.
impl ToolUse<'_> {
    async fn add_tasks(&self, input: &str) -> Outcome {
        let add = v1::AddTasksRequest { idempotency_key: self.key(), ..json::from_hub(input)? };
        Ok(json::to_string(&self.scheduler.add_to_board(self.caller, add).await?))
    }

    async fn list_tasks(&self, input: &Input<'_>) -> Outcome {
        let list = v1::ListTasksRequest {
            board: input.text("board"),
            page_size: NODES_ON_A_PAGE,
            page_token: input.text("page_token"),
        };
        Ok(json::to_string(&self.scheduler.page_of_tasks(&self.caller.team, &list).await?))
    }

    async fn claim_task(&self, input: &Input<'_>) -> Outcome {
        let claim = v1::ClaimTaskRequest {
            board: input.text("board"),
            id: input.text("id"),
            wait_ms: input.number("wait_ms").unwrap_or(0),
            idempotency_key: self.key(),
            ..Default::default()
        };
        Ok(json::to_string(&v1::ClaimTaskResponse { task: self.scheduler.claim_from_board(self.caller, claim).await? }))
    }

    async fn finish_task(&self, input: &Input<'_>) -> Outcome {
        let finish = v1::FinishTaskRequest { idempotency_key: self.key(), ..json::from_hub(input.0)? };
        Ok(json::to_string(&self.scheduler.finish_held_task(self.caller, finish).await?))
    }
}

/// An agent without its schemas, which would crowd a model's context.
fn describe_teammate(agent: &v1::Agent) -> String {
    let describe_skill =
        |skill: &v1::Skill| object([("name", &*quote(&skill.name)), ("description", &quote(&skill.description))]);
    object([
        ("agent_id", &*quote(&agent.agent_id)),
        ("role", &quote(&agent.role)),
        ("status", &quote(&json::choice("reach.v1.AgentStatus", agent.status))),
        ("skills", &array(agent.skills.iter().map(describe_skill))),
    ])
}
