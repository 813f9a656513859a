//! `reach calls`: starting a call, and finding it again by its key.

use std::{pin::pin, time::Duration};

use clap::builder::NonEmptyStringValueParser;
use futures::TryStreamExt;
use reach_proto::{
    Json,
    json::{self, choice},
    v1::{self, watch_call_response::Event},
};
use reach_sdk::{Client, Streamed};

use crate::{
    accounting,
    arguments::{duration, millis},
    call_list::{self, Listing},
    calls::Envelope,
    chunks,
    error::{CliError, CliResult, describe},
    files::json_argument,
    terminal::{Output, between, print_json, print_lines, short, table},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listing: Listing,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the calls, as with no command
    List(Listing),
    /// Store a call, print its key, and return. It needs no caller from then on
    Start(Envelope),
    /// Keep a message for a call's handler, until that receives it
    Send {
        /// The call's key
        call: String,
        /// The message. A text needs JSON's quotes, as in '"hello"'
        #[arg(value_name = "JSON|@FILE", allow_negative_numbers = true)]
        data: String,
        /// The message's idempotency key. Of those that share one, only the first is kept
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        key: Option<String>,
    },
    /// Print where a call stands, and its journal. With --json, the journal alone
    Show {
        /// The call's key
        call: String,
    },
    /// Print a call's chunks from the first, as they come, and then its result. With --json, each event on a line
    Watch {
        /// The call's key
        call: String,
        /// Also print the chunks of its nested calls
        #[arg(long)]
        nested: bool,
    },
    /// Print a link at which any web page can read a call's events, and nothing else
    Link {
        /// The call's key
        call: String,
        /// How long the link works, such as 10m [default: 1h]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        expires_in: Option<Duration>,
        /// The link also gives the chunks of its nested calls
        #[arg(long)]
        nested: bool,
    },
    /// Cancel a call and its nested calls
    Cancel {
        /// The call's key
        call: String,
    },
}

pub async fn run(args: Args, client: &Client, output: Output) -> CliResult {
    match args.action.unwrap_or(Action::List(args.listing)) {
        Action::List(listing) => call_list::list(listing, client, output).await?,
        Action::Watch { call, nested } => watch(&call, nested, client, output).await?,
        Action::Link { call, expires_in, nested } => {
            let request =
                v1::CreateWatchLinkRequest { idempotency_key: call, expires_in_ms: expires_in.map(millis), nested };
            match output {
                Output::Json => print_json(&json::to_string(&client.send(request).await?)),
                Output::Text => print_lines([client.watch_url(request).await?]),
            }
        }
        Action::Start(envelope) => {
            let started = envelope.into_call(client)?.start().await?;
            output.show(&started, |call| vec![call.idempotency_key.clone()]);
            if let Some(error) = started.error.filter(|_| output == Output::Text) {
                eprintln!("A call with this key has ended already: {}", describe(&error));
            }
        }
        Action::Send { call, data, key } => {
            let data = json_argument("the message", Some(&data))?;
            let idempotency_key = key.unwrap_or_default();
            let sent =
                client.send(v1::SendToCallRequest { key: call, data, idempotency_key, ..Default::default() }).await?;
            output.show(&sent, |sent| vec![if sent.deduplicated { "It was sent before." } else { "Sent." }.to_owned()]);
        }
        Action::Show { call } => show(call, client, output).await?,
        Action::Cancel { call } => {
            output.show(&client.send(v1::CancelCallRequest { idempotency_key: call }).await?, summary);
        }
    }
    Ok(())
}

async fn watch(key: &str, nested: bool, client: &Client, output: Output) -> CliResult {
    let mut responses = pin!(client.watch_call(key, nested));
    while let Some(response) = responses.try_next().await? {
        if output == Output::Json {
            print_json(&json::to_string(&response));
        }
        match (response.event, output) {
            (Some(Event::End(call)), Output::Json) if call.error.is_some() => return Err(CliError::AlreadyReported),
            (Some(Event::End(call)), Output::Text) => {
                chunks::end_line();
                print_json(Json::given(&call.into_result()?.result).unwrap_or("null"));
            }
            (Some(Event::Chunk(chunk)), Output::Text) => chunks::show(Streamed::Chunk(response.id, chunk)),
            (Some(Event::Reset(reset)), Output::Text) => chunks::show(Streamed::Reset(reset.after)),
            (Some(Event::Progress(report)), Output::Text) => chunks::note(&report.note),
            _ => {}
        }
    }
    Ok(())
}

async fn show(key: String, client: &Client, output: Output) -> CliResult {
    let journal = client.all(v1::GetJournalRequest { idempotency_key: key.clone(), ..Default::default() }).await?;
    if output == Output::Json {
        print_json(&json::to_string(&journal));
        return Ok(());
    }
    let mut lines = summary(&client.send(v1::GetCallRequest { idempotency_key: key, wait_ms: 0 }).await?);
    lines.push(String::new());
    let header = ["KIND", "NAME", "STATE", "ATTEMPT", "TOOK", "OUTCOME"];
    lines.extend(table(header, journal.entries.iter().map(entry_row), "Its journal is empty."));
    print_lines(lines);
    Ok(())
}

fn summary(call: &v1::CallResponse) -> Vec<String> {
    let state = choice("reach.v1.CallState", call.state);
    let mut lines = vec![format!("{}  {}  {state}", call.idempotency_key, call.skill)];
    if call.skill.is_empty() && call.state() == v1::CallState::Cancelled {
        lines.push("  No call had this key. One that comes with it is cancelled.".to_owned());
    }
    if !call.reason.is_empty() {
        lines.push(format!("  {}", call.reason));
    }
    lines.extend(call.progress.iter().map(|report| format!("  last report: {}", short(&report.note, 200))));
    lines.extend(accounting::describe(&call.labels, &call.usage, &call.budget));
    lines.extend(call.result.iter().map(|result| format!("  result: {}", short(&result.text, 200))));
    lines.extend(call.error.iter().map(|error| format!("  {}", describe(error))));
    lines.extend(call.unreceived.iter().map(|data| format!("  not received: {}", short(&data.text, 200))));
    lines
}

fn entry_row(entry: &v1::JournalEntry) -> [String; 6] {
    let outcome = match (&entry.error, &entry.request) {
        (Some(error), _) => error.message.clone(),
        (None, Some(request)) => format!("{} {}", request.req_id, choice("reach.v1.RequestStatus", request.status)),
        (None, None) => Json::given(&entry.result).unwrap_or(&entry.req_id).to_owned(),
    };
    let indent = "  ".repeat(entry.id.matches('/').count());
    [
        indent + &choice("reach.v1.EntryKind", entry.kind),
        short(&entry.name, 40),
        choice("reach.v1.EntryState", entry.state),
        entry.attempt.to_string(),
        between(entry.started_at, entry.finished_at),
        short(&outcome, 80),
    ]
}
