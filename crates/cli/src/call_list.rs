//! `reach calls` with no command: the list of calls.

use reach_proto::{json::choice, v1};
use reach_sdk::Client;

use crate::{
    accounting::{LabelFlags, amounts},
    arguments,
    error::CliResult,
    terminal::{Output, between, instant, short, table},
};

#[derive(clap::Args)]
pub struct Listing {
    /// List only the calls in this state, such as running, suspended or failed
    #[arg(long, value_parser = |text: &str| arguments::choice("reach.v1.CallState", text))]
    state: Option<i32>,
    /// Only those whose latest attempt this agent has had
    #[arg(long)]
    agent: Option<String>,
    /// Only those of this skill
    #[arg(long)]
    skill: Option<String>,
    /// Only those that this member has made, or run:ID for the nodes of a run
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    #[command(flatten)]
    labels: LabelFlags,
    /// Only those made since then, such as 1h, or 2026-01-31T08:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The most calls to list, newest first
    #[arg(long, value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(i32).range(1..))]
    limit: i32,
}

pub async fn list(listing: Listing, client: &Client, output: Output) -> CliResult {
    let mut request = v1::ListCallsRequest {
        state: listing.state.unwrap_or(0),
        agent_id: listing.agent.unwrap_or_default(),
        skill: listing.skill.unwrap_or_default(),
        from: listing.from.unwrap_or_default(),
        label: listing.labels.pairs,
        since: listing.since.unwrap_or_default(),
        ..Default::default()
    };
    let mut list = v1::ListCallsResponse::default();
    loop {
        request.page_size = listing.limit - list.calls.len() as i32;
        let page = client.send(request.clone()).await?;
        list.calls.extend(page.calls);
        list.next_page_token = page.next_page_token;
        if list.next_page_token.is_empty() || list.calls.len() >= listing.limit as usize {
            break;
        }
        request.page_token.clone_from(&list.next_page_token);
    }
    output.show(&list, |list| {
        let more = (!list.next_page_token.is_empty()).then(|| "There are more; raise --limit.".to_owned());
        as_table(&list.calls, "No call.").into_iter().chain(more).collect()
    });
    Ok(())
}

pub fn as_table(calls: &[v1::CallResponse], if_empty: &str) -> Vec<String> {
    table(["CALL", "SKILL", "STATE", "AGENT", "MADE", "TOOK", "USAGE", "NOTE"], calls.iter().map(row), if_empty)
}

fn row(call: &v1::CallResponse) -> [String; 8] {
    let note = match (&call.error, &call.progress) {
        (Some(error), _) => error.to_string(),
        (None, Some(progress)) if call.reason.is_empty() => progress.note.clone(),
        _ => call.reason.clone(),
    };
    [
        short(&call.idempotency_key, 80),
        short(&call.skill, 30),
        choice("reach.v1.CallState", call.state),
        call.agent_id.clone(),
        instant(call.created_at),
        between(call.created_at, call.finished_at),
        short(&amounts(&call.usage), 50),
        short(&note, 100),
    ]
}
