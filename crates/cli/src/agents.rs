//! `reach agents` and `reach members`.

use std::time::Duration;

use reach_proto::{
    Json,
    json::choice,
    v1::{self, AgentStatus, RequestStatus},
};
use reach_sdk::Client;

use crate::{
    arguments::duration,
    call_list,
    error::CliResult,
    requests,
    terminal::{Output, instant, short, table},
};

/// How long an agent that has agreed to shut down gets to disconnect.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the agents, as with no command
    List,
    /// Show an agent's status, the calls that it works on, and its card
    Show {
        /// The agent
        id: String,
    },
    /// Ask an agent to finish its calls and leave, and wait for its answer
    Shutdown {
        /// The agent
        id: String,
        /// Why, for the agent
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
        /// Remove the agent if it has not answered after this long, such as 30s
        #[arg(long, value_name = "TIME", value_parser = duration)]
        force_after: Option<Duration>,
    },
    /// Forget an agent's card and stop its process at once. Its calls count as lost
    Remove {
        /// The agent
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Members {
    #[command(subcommand)]
    action: Option<MemberAction>,
}

#[derive(clap::Subcommand)]
enum MemberAction {
    /// List the members, as with no command
    List,
    /// Make a name addressable before it has called in
    Add {
        /// The name
        name: String,
    },
}

pub async fn run(args: Args, client: &Client, output: Output) -> CliResult {
    match args.action.unwrap_or(Action::List) {
        Action::List => list(client, output).await,
        Action::Show { id } => show(id, client, output).await,
        Action::Remove { id } => remove(id, client, output).await,
        Action::Shutdown { id, reason, force_after } => shut_down(id, &reason, force_after, client, output).await,
    }
}

async fn list(client: &Client, output: Output) -> CliResult {
    let list = client.all(v1::ListAgentsRequest::default()).await?;
    let header = ["AGENT", "ROLE", "STATUS", "SLOTS", "SKILLS"];
    output.show(&list, |list| table(header, list.agents.iter().map(row), "No agent has joined."));
    Ok(())
}

async fn show(agent_id: String, client: &Client, output: Output) -> CliResult {
    let agent = client.send(v1::GetAgentRequest { agent_id }).await?;
    let mut open_calls = Vec::new();
    if output == Output::Text && is_live(&agent) {
        let in_state = |state: v1::CallState| v1::ListCallsRequest {
            state: state.into(),
            agent_id: agent.agent_id.clone(),
            ..Default::default()
        };
        open_calls = client.all(in_state(v1::CallState::Running)).await?.calls;
        // These take no slot, so there may be millions. Only the newest page is shown.
        for state in [v1::CallState::Suspended, v1::CallState::Waiting] {
            open_calls.extend(client.send(in_state(state)).await?.calls);
        }
    }
    output.show(&agent, |agent| describe(agent, &open_calls));
    Ok(())
}

async fn shut_down(
    agent_id: String,
    reason: &str,
    force_after: Option<Duration>,
    client: &Client,
    output: Output,
) -> CliResult {
    let request = client.request_shutdown(&agent_id, reason).await?;
    let time_limit = force_after.unwrap_or(Duration::MAX);
    let Ok(answer) = tokio::time::timeout(time_limit, client.wait_for_response(&request.req_id)).await else {
        return remove(agent_id, client, output).await;
    };
    let answer = answer?;
    if answer.status() == RequestStatus::Approved {
        // An agent approves just before it disconnects. Without this wait, the next command could still find it live.
        let _ = tokio::time::timeout(DISCONNECT_TIMEOUT, wait_until_gone(&agent_id, client)).await;
    }
    output.show(&answer, requests::verdict);
    requests::require_approval(&answer)
}

pub async fn members(args: Members, client: &Client, output: Output) -> CliResult {
    match args.action {
        None | Some(MemberAction::List) => {
            let list = client.all(v1::ListMembersRequest::default()).await?;
            output.show(&list, |list| {
                let rows = list.members.iter().map(|member| [member.name.clone(), status(member.status)]);
                table(["MEMBER", "STATUS"], rows, "")
            });
        }
        Some(MemberAction::Add { name }) => {
            let member = client.send(v1::AddMemberRequest { name, ..Default::default() }).await?;
            output.show(&member, |member| vec![format!("{} is a member", member.name)]);
        }
    }
    Ok(())
}

/// Whether an agent's process is connected to the hub.
pub fn is_live(agent: &v1::Agent) -> bool {
    matches!(agent.status(), AgentStatus::Idle | AgentStatus::Working | AgentStatus::Draining)
}

async fn wait_until_gone(id: &str, client: &Client) {
    while client.send(v1::GetAgentRequest { agent_id: id.to_owned() }).await.is_ok_and(|agent| is_live(&agent)) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn remove(agent_id: String, client: &Client, output: Output) -> CliResult {
    let removed = client.send(v1::RemoveAgentRequest { agent_id }).await?;
    output.show(&removed, |agent| vec![format!("{} was removed", agent.agent_id)]);
    Ok(())
}

fn status(number: i32) -> String {
    choice("reach.v1.AgentStatus", number)
}

fn slots(agent: &v1::Agent) -> String {
    let stuck = if agent.slots_stuck > 0 { format!(" ({} stuck)", agent.slots_stuck) } else { String::new() };
    format!("{}/{}{stuck}", agent.slots_in_use, agent.max_task_concurrency)
}

fn row(agent: &v1::Agent) -> [String; 5] {
    let skills: Vec<_> = agent.skills.iter().map(|skill| skill.name.as_str()).collect();
    [agent.agent_id.clone(), short(&agent.role, 24), status(agent.status), slots(agent), short(&skills.join(", "), 80)]
}

fn describe(agent: &v1::Agent, open_calls: &[v1::CallResponse]) -> Vec<String> {
    // The hub records when an agent joins, drains and leaves, and not when it takes up work.
    let online = if matches!(agent.status(), AgentStatus::Idle | AgentStatus::Working) { ", online" } else { "" };
    let since = instant(agent.updated_at);
    let mut lines = vec![format!("{}: {}{online} since {since}", agent.agent_id, status(agent.status))];
    if !agent.role.is_empty() {
        lines.push(format!("  role: {}", agent.role));
    }
    lines.push(format!("  slots in use: {}", slots(agent)));
    if !open_calls.is_empty() {
        lines.push(String::new());
        lines.extend(call_list::as_table(open_calls, ""));
    }
    for skill in &agent.skills {
        lines.push(String::new());
        lines.extend(describe_skill(skill));
    }
    lines
}

fn describe_skill(skill: &v1::Skill) -> Vec<String> {
    let fields = [
        ("description", skill.description.clone()),
        ("examples", skill.examples.join("; ")),
        ("input", on_one_line(&skill.input_schema)),
        ("output", on_one_line(&skill.output_schema)),
        ("delivery", choice("reach.v1.Delivery", skill.delivery)),
        ("approver", skill.requires_approval().to_owned()),
        ("concurrency", skill.concurrency.as_ref().map(describe_concurrency).unwrap_or_default()),
        ("rate", skill.rate.as_ref().map(describe_rate).unwrap_or_default()),
    ];
    let mut lines = vec![format!("skill {}", skill.name)];
    for (name, value) in fields {
        if !value.is_empty() {
            lines.push(format!("  {name}: {value}"));
        }
    }
    lines
}

fn describe_concurrency(concurrency: &v1::Concurrency) -> String {
    format!("{} at a time{}", concurrency.limit, for_each(&concurrency.by))
}

fn describe_rate(rate: &v1::Rate) -> String {
    let shared = if rate.name.is_empty() { String::new() } else { format!(", shared as {}", rate.name) };
    format!("{} in {} ms{}{shared}", rate.limit, rate.span().as_millis(), for_each(&rate.by))
}

fn for_each(field: &str) -> String {
    if field.is_empty() { String::new() } else { format!(" for each {field}") }
}

fn on_one_line(schema: &Option<Json>) -> String {
    let text = Json::given(schema).unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
