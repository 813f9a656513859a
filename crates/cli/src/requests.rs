//! `reach requests`.

use std::time::Duration;

use reach_proto::{
    Json,
    json::choice,
    v1::{self, Decision, RequestStatus},
};
use reach_sdk::Client;
use serde_json::{Map, Value};

use crate::{
    files::json_argument,
    messages::reception,
    problem::{Outcome, Problem},
    terminal::{Output, duration, instant, laid_out, millis, short, table},
};

#[derive(clap::Args)]
pub struct Args {
    /// List the whole team's requests, ended ones too
    #[arg(long)]
    all: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Ask a member to approve or reject something
    Create {
        /// The protocol, such as plan or deploy
        #[arg(value_name = "TYPE")]
        kind: String,
        /// Who may answer
        to: String,
        /// What is asked
        #[arg(long, value_name = "JSON|@FILE")]
        payload: Option<String>,
        /// Expire after this long, such as 2h
        #[arg(long, value_name = "TIME", value_parser = duration)]
        expires_in: Option<Duration>,
        /// An earlier request of yours that this one replaces
        #[arg(long, value_name = "ID")]
        revises: Option<String>,
        /// The idempotency key
        #[arg(long)]
        key: Option<String>,
    },
    /// Lay a request out for reading
    Show(Id),
    /// Wait until a request has ended. Exits 0 only if it is approved
    Wait(Id),
    /// Say yes
    Approve(Answer),
    /// Say no
    Reject(Answer),
    /// Withdraw a request of yours
    Cancel(Id),
}

#[derive(clap::Args)]
struct Id {
    /// The request
    id: String,
}

#[derive(clap::Args)]
struct Answer {
    /// The request
    id: String,
    /// Why
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// What to do instead
    #[arg(long, value_name = "TEXT")]
    suggestion: Option<String>,
    /// The whole answer, in place of --reason and --suggestion
    #[arg(long, value_name = "JSON|@FILE", conflicts_with_all = ["reason", "suggestion"])]
    payload: Option<String>,
}

pub async fn run(args: Args, me: &str, client: &Client, output: Output) -> Outcome {
    match args.action {
        None => {
            let mine =
                v1::ListRequestsRequest { to: me.into(), status: RequestStatus::Pending.into(), ..Default::default() };
            let (filter, empty) =
                if args.all { (Default::default(), "No request.") } else { (mine, "Nothing waits for you.") };
            output.show(&client.all(filter).await?, |list| {
                table(["REQUEST", "FROM", "TO", "STATUS", "ASKED", "ABOUT"], list.requests.iter().map(row), empty)
            });
        }
        Some(Action::Create { kind, to, payload, expires_in, revises, key }) => {
            let request = v1::CreateRequestRequest {
                r#type: kind,
                to,
                payload: json_argument("--payload", payload.as_deref())?,
                expires_in_ms: expires_in.map(millis),
                revises: revises.unwrap_or_default(),
                idempotency_key: key.unwrap_or_default(),
                ..Default::default()
            };
            output.show(&client.send(request).await?, |request| {
                eprintln!("{}", reception(&request.to, request.delivery()));
                vec![request.req_id.clone()]
            });
        }
        Some(Action::Show(Id { id })) => output.show(&client.get_request(&id).await?, describe),
        Some(Action::Wait(Id { id })) => {
            let request = client.wait_for_response(&id).await?;
            output.show(&request, verdict);
            Problem::unless(request.status() == RequestStatus::Approved)?;
        }
        Some(Action::Approve(answer)) => output.show(&client.send(answer.request(Decision::Approve)?).await?, verdict),
        Some(Action::Reject(answer)) => output.show(&client.send(answer.request(Decision::Reject)?).await?, verdict),
        Some(Action::Cancel(Id { id })) => {
            output.show(&client.send(v1::CancelRequestRequest { req_id: id, ..Default::default() }).await?, verdict);
        }
    }
    Ok(())
}

impl Answer {
    fn request(self, decision: Decision) -> Outcome<v1::RespondRequest> {
        let words = [("reason", self.reason), ("suggestion", self.suggestion)];
        let words: Map<_, _> =
            words.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?.into()))).collect();
        let payload = json_argument("--payload", self.payload.as_deref())?.or_else(|| Some(Value::from(words).into()));
        Ok(v1::RespondRequest { req_id: self.id, decision: decision.into(), payload, ..Default::default() })
    }
}

/// Where a request stands, and what came with its answer.
pub fn verdict(request: &v1::Request) -> Vec<String> {
    let by = if request.decided_by.is_empty() { String::new() } else { format!(" by {}", request.decided_by) };
    let mut said = laid_out(&request.response_payload);
    if said.is_empty() && !request.reason.is_empty() {
        said.push(format!("  {}", request.reason));
    }
    [vec![format!("{} is {}{by}", request.req_id, status(request))], said].concat()
}

fn status(request: &v1::Request) -> String {
    choice("reach.v1.RequestStatus", request.status)
}

fn row(request: &v1::Request) -> [String; 6] {
    let about = short(Json::given(&request.payload).unwrap_or_default(), 60);
    [
        request.req_id.clone(),
        request.from.clone(),
        request.to.clone(),
        status(request),
        instant(request.created_at),
        about,
    ]
}

fn describe(request: &v1::Request) -> Vec<String> {
    let mut lines =
        vec![format!("{} from {} to {}, {}", request.r#type, request.from, request.to, instant(request.created_at))];
    lines.extend((!request.revises.is_empty()).then(|| format!("revises {}", request.revises)));
    lines.extend(request.expires_at.map(|_| format!("expires {}", instant(request.expires_at))));
    [lines, vec![String::new()], laid_out(&request.payload), vec![String::new()], verdict(request)].concat()
}
