//! `reach mcp`: the team tools over standard I/O.

mod host_config;
mod skill_tools;

use std::time::Duration;

use anyhow::Context as _;
use futures::{StreamExt, future::ready, stream::BoxStream};
use parking_lot::{Mutex, MutexGuard};
use reach_auth::Role;
use reach_gateway::mcp::{Hub, TeamTools, UnfinishedWork};
use reach_proto::names::{LEAD, Name};
use reach_sdk::{
    Agent, Client, Config, Error, Json, Reject,
    v1::{self, watch_call_response::Event},
};
use rmcp::ServiceExt;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::{host_config::Host, skill_tools::SkillTools};
use crate::error::CliResult;

/// How long the server waits for its agent to join, before it serves tools anyway.
const JOIN_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Also list the team's skills and saved graphs, as tools of their own
    #[arg(long)]
    skills: bool,
    /// Print what a host's configuration needs to run this command, and exit
    #[arg(long, value_name = "HOST", ignore_case = true)]
    print_config: Option<Host>,
}

/// The hub, as one MCP client's session reaches it.
struct RemoteHub {
    client: Client,
    /// The ids of the messages in the last reply of `read_inbox`. The next use of a tool shows that they arrived.
    last_read: Mutex<Vec<String>>,
    skill_tools: Option<SkillTools>,
}

impl RemoteHub {
    fn last_read(&self) -> MutexGuard<'_, Vec<String>> {
        self.last_read.lock()
    }

    async fn acknowledge_last_read(&self) -> Result<(), Error> {
        let ids = self.last_read().clone();
        if !ids.is_empty() {
            self.client.send(v1::AckMessagesRequest { ids: ids.clone(), ..Default::default() }).await?;
            self.last_read().retain(|id| !ids.contains(id));
        }
        Ok(())
    }

    /// The hub takes a new read as proof that the previous reply arrived, but that reply may have gone to a session
    /// that has since died. So the hub is always asked to read `again`, which acknowledges nothing, and this session
    /// acknowledges only the messages that it has passed on itself.
    async fn read_inbox(&self, mut request: v1::CallToolRequest) -> Result<v1::CallToolResponse, Error> {
        let mut input = match &request.input {
            Some(input) => Json::value(input),
            None => json!({}),
        };
        if input["again"] != true {
            self.acknowledge_last_read().await?;
        }
        input["again"] = true.into();
        request.input = Some(input.into());
        let answer = self.client.send(request).await?;
        let ids = message_ids(&answer.text);
        *self.last_read() = ids;
        Ok(answer)
    }
}

/// The ids of the messages in a reply of `read_inbox`.
fn message_ids(reply: &str) -> Vec<String> {
    // A block of pending requests may follow the JSON, so only the first value is read.
    let mut values = serde_json::Deserializer::from_str(reply).into_iter::<Value>();
    let Some(Ok(result)) = values.next() else { return Vec::new() };
    let Some(messages) = result["messages"].as_array() else { return Vec::new() };
    messages.iter().filter_map(|message| message["id"].as_str().map(str::to_owned)).collect()
}

impl Hub for RemoteHub {
    async fn tools(&self) -> Result<v1::ListToolsResponse, Error> {
        let mut listed = self.client.send(v1::ListToolsRequest {}).await?;
        if let Some(skill_tools) = &self.skill_tools {
            listed.tools.extend(skill_tools.list().await?);
        }
        Ok(listed)
    }

    async fn use_tool(&self, mut request: v1::CallToolRequest) -> Result<v1::CallToolResponse, Error> {
        if request.name == "read_inbox" {
            return self.read_inbox(request).await;
        }
        if let Some(skill_tools) = &self.skill_tools {
            request = skill_tools.as_delegate(request).await?;
        }
        self.acknowledge_last_read().await?;
        self.client.send(request).await
    }

    fn progress_of(&self, key: &str) -> BoxStream<'static, v1::Progress> {
        let report = |response: Result<v1::WatchCallResponse, Error>| match response.ok()?.event? {
            Event::Progress(progress) => Some(progress),
            _ => None,
        };
        self.client.watch_call(key, false).filter_map(move |response| ready(report(response))).boxed()
    }

    fn tool_changes(&self) -> Option<BoxStream<'static, ()>> {
        self.skill_tools.as_ref().map(SkillTools::changes)
    }
}

pub async fn run(args: Args, config: Config) -> CliResult {
    match args.print_config {
        Some(host) => host_config::print(host, &config, args.skills),
        None => serve(config, args.skills).await,
    }
}

async fn serve(config: Config, lists_skills: bool) -> CliResult {
    let client = Client::new(config.clone())?;
    let skill_tools = lists_skills.then(|| SkillTools::new(client.clone()));
    let hub = RemoteHub { client, last_read: Mutex::default(), skill_tools };
    let signal = reach_host::termination()?;
    let ended = CancellationToken::new();
    let joined = CancellationToken::new();
    let serving = async {
        // However the session ends, the agent then leaves the team.
        let _end_on_drop = ended.drop_guard_ref();
        tokio::select! {
            result = serve_tools(hub, &joined) => result,
            () = signal => Ok(()),
        }
    };
    tokio::try_join!(serving, join_as_teammate(config, &joined, ended.clone()))?;
    Ok(())
}

async fn serve_tools(hub: RemoteHub, joined: &CancellationToken) -> CliResult {
    // Without this wait, the first tool could run before its caller is in the team.
    let _ = tokio::time::timeout(JOIN_WAIT, joined.cancelled()).await;
    let tools = TeamTools { hub, unfinished: UnfinishedWork::default() };
    let server = tools.serve(rmcp::transport::stdio()).await.context("the MCP client did not begin")?;
    server.waiting().await.context("the MCP server failed")?;
    Ok(())
}

async fn acts_as_agent(config: &Config) -> CliResult<bool> {
    if config.current_token()?.is_none() {
        return Ok(Name::member(&config.name).is_ok_and(|name| &*name != LEAD));
    }
    match crate::token::own_grant(config) {
        Some(grant) => Ok(grant.role == Role::Agent),
        // Only the hub can tell the role in a provider's token. If it refuses that, each tool says so.
        None => {
            let identity = Client::new(config.clone())?.send(v1::GetIdentityRequest {}).await;
            Ok(identity.is_ok_and(|identity| identity.role == Role::Agent.name()))
        }
    }
}

/// Lists this session as a teammate until `leave` is cancelled. Cancels `joined` once it has joined, or will not.
async fn join_as_teammate(mut config: Config, joined: &CancellationToken, leave: CancellationToken) -> CliResult {
    let joining = joined.drop_guard_ref();
    // A card would take away an operator's rights, so an operator stays a plain member.
    if !acts_as_agent(&config).await? {
        return Ok(());
    }
    config.name = crate::token::own_name(config.clone()).await?;
    if config.role.is_empty() {
        config.role = "mcp".to_owned();
    }
    let agent = Agent::new(config)?;
    let client = agent.client();
    // Only the model knows whether it is halfway through a change. So the hook decides nothing, and waits for the
    // answer that the model gives with a tool.
    let agent = agent.on_request("shutdown", move |request| {
        let client = client.clone();
        async move {
            match client.wait_for_response(&request.req_id).await {
                Ok(request) if request.status() == v1::RequestStatus::Approved => Ok(()),
                _ => Err(Reject::new("the teammate has not agreed")),
            }
        }
    });
    let Some(connected) = leave.run_until_cancelled(agent.connect()).await else { return Ok(()) };
    let connected = connected?;
    drop(joining);
    connected.serve_until(leave.cancelled()).await?;
    Ok(())
}
