//! `reach call` and `reach route`.

use std::time::Duration;

use reach_proto::{Json, json::choice, v1};
use reach_sdk::{Call, Client};

use crate::{
    accounting::{BudgetFlags, LabelFlags},
    arguments::{self, duration, millis},
    chunks,
    error::{CliError, CliResult},
    files::json_argument,
    terminal::{Output, print_json, short, table},
};

#[derive(clap::Args)]
pub struct RouteArgs {
    /// A skill's name, or what you want in any words
    intent: String,
    /// The skill's input
    #[arg(long, value_name = "JSON|@FILE", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Consider only this agent's skills
    #[arg(long, value_name = "AGENT")]
    to: Option<String>,
    /// The least score, from 0 to 1, at which a skill may get the call [default: the hub's]
    #[arg(long, value_name = "SCORE")]
    min_score: Option<f64>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    envelope: Envelope,
    /// Make it a run of one node, print the run's id, and return
    #[arg(long)]
    detach: bool,
}

#[derive(clap::Args)]
pub struct Envelope {
    #[command(flatten)]
    route_args: RouteArgs,
    /// The idempotency key. Calls that share one have one outcome
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// The longest silence of an attempt, such as 90s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// review, high, normal or batch
    #[arg(long, default_value = "normal", value_parser = |text: &str| arguments::choice("reach.v1.Priority", text))]
    priority: i32,
    /// best, or pool to have agents bid
    #[arg(long, default_value = "best", value_parser = |text: &str| arguments::choice("reach.v1.Strategy", text))]
    strategy: i32,
    #[command(flatten)]
    labels: LabelFlags,
    #[command(flatten)]
    budget: BudgetFlags,
}

impl RouteArgs {
    fn into_request(self) -> CliResult<v1::RouteRequest> {
        Ok(v1::RouteRequest {
            payload: json_argument("--payload", self.payload.as_deref())?,
            routing: self.min_score.map(|score| v1::Routing { min_score: Some(score), ..Default::default() }),
            intent: self.intent,
            to: self.to.unwrap_or_default(),
            from: String::new(),
        })
    }
}

impl Envelope {
    pub fn into_call(self, client: &Client) -> CliResult<Call> {
        let v1::RouteRequest { intent, payload, to, routing, .. } = self.route_args.into_request()?;
        let key = self.key.unwrap_or_default();
        let timeout_ms = self.timeout.map(millis);
        let call = client.call(&intent, &()).key(&key).to(&to).header(|header| header.timeout_ms = timeout_ms);
        let labels = self.labels.labels()?;
        Ok(call.envelope(|call| {
            call.labels = labels;
            call.budget = self.budget.budget();
            call.payload = payload;
            call.routing = routing;
            call.priority = self.priority;
            call.strategy = self.strategy;
        }))
    }
}

/// With a `parent_context`, it is a nested call of the command that makes it, and under that call's budget.
pub async fn call(args: Args, parent_context: Option<String>, client: &Client, output: Output) -> CliResult {
    if args.detach {
        return call_detached(args.envelope, client, output).await;
    }
    let parent = parent_context.map(|context| v1::Parent { context, ..Default::default() });
    let call = args.envelope.into_call(client)?.envelope(|call| call.parent = parent);
    match output {
        Output::Json => {
            let answer = call.response().await?;
            output.show(&answer, |_| Vec::new());
        }
        Output::Text => {
            let call = call.on_waiting(|reason| chunks::note(&format!("waiting: {reason}")));
            let call = call.on_progress(|report| chunks::note(&report.note));
            let answer = call.on_output(true, chunks::show).response().await;
            chunks::end_line();
            print_json(Json::given(&answer?.result).unwrap_or("null"));
        }
    }
    Ok(())
}

/// Submits the call as a run of one node, and prints the run's id.
async fn call_detached(args: Envelope, client: &Client, output: Output) -> CliResult {
    let v1::RouteRequest { intent, payload, to, routing, .. } = args.route_args.into_request()?;
    let key = args.key.unwrap_or_default();
    let graph_name = short(&intent, 60);
    let node = v1::Node {
        id: "call".to_owned(),
        intent,
        payload,
        to,
        routing,
        priority: args.priority,
        strategy: args.strategy,
        timeout_ms: args.timeout.map(millis),
        idempotency_key: key.clone(),
        ..Default::default()
    };
    let graph = v1::CreateRunRequest {
        graph_name,
        nodes: vec![node],
        idempotency_key: key,
        labels: args.labels.labels()?,
        budget: args.budget.budget(),
        ..Default::default()
    };
    let run = client.send(graph).await?;
    output.show(&run, |run| vec![run.run_id.clone()]);
    Ok(())
}

pub async fn route(args: RouteArgs, client: &Client, output: Output) -> CliResult {
    let route = client.send(args.into_request()?).await?;
    output.show(&route, |route| {
        let decision = match &route.chosen {
            Some(chosen) if chosen.agent_id.is_empty() => {
                format!("It goes to {}, whose agents are offline.", chosen.skill)
            }
            Some(chosen) => format!("It goes to {} on {}.", chosen.skill, chosen.agent_id),
            None => route.error.clone().unwrap_or_default().to_string(),
        };
        let header = ["SKILL", "SCORE", "SEMANTIC", "CONSTRAINT", "VERDICT", "WHY"];
        let mut lines = vec![decision, String::new()];
        lines.extend(table(header, route.candidates.iter().map(candidate_row), "No skill was scored."));
        lines
    });
    if route.chosen.is_none() {
        return Err(CliError::AlreadyReported);
    }
    Ok(())
}

fn candidate_row(candidate: &v1::Candidate) -> [String; 6] {
    [
        candidate.skill.clone(),
        format!("{:.2}", candidate.score),
        format!("{:.2}", candidate.semantic),
        format!("{:.2}", candidate.constraint),
        choice("reach.v1.Verdict", candidate.verdict),
        short(&candidate.reason, 100),
    ]
}
