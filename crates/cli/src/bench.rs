//! `reach bench`: the rates and times of a hub, with an agent of this process that does no work.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reach_bench::{SKILL, SLOTS, Times, Work, load, timed, with_echo};
use reach_sdk::{Agent, Client, Code, Config, Error, v1};
use serde_json::json;

use crate::{
    arguments,
    error::{CliError, CliResult},
    terminal::{Output, print_json, print_lines, table},
};

/// The agent's role. Without a token it is its name too, and its team unless one is given.
const BENCH: &str = "bench";

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: both]
    work: Vec<Work>,
    /// How many operations are kept in flight. Each of several, with commas, is a measure of its own
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,256", value_parser = clap::value_parser!(u16).range(1..))]
    in_flight: Vec<u16>,
    /// How long each measure lasts
    #[arg(long, default_value = "5s", value_parser = arguments::duration)]
    duration: Duration,
    /// The length of the text in each payload and result
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1 << 24))]
    payload_bytes: u32,
}

/// The times of one kind of work, with one number of operations in flight.
struct Measurement {
    work: Work,
    in_flight: u16,
    times: Times,
}

pub async fn run(args: Args, mut config: Config, output: Output) -> CliResult {
    if config.current_token()?.is_none() {
        config.name = BENCH.to_owned();
        config.team.get_or_insert_with(|| BENCH.to_owned());
    }
    config.role = BENCH.to_owned();
    config.max_task_concurrency = Some(SLOTS);
    let client = Client::new(config.clone())?;
    check_name_is_free(&client, &config.name).await?;
    let agent = with_echo(Agent::new(config)?, SKILL).connect().await?;
    let done = tokio::sync::Notify::new();
    let measuring = async {
        let measurements = measure_all(&args, &client).await;
        done.notify_one();
        measurements
    };
    let serving = async { agent.serve_until(done.notified()).await.map_err(CliError::Hub) };
    let (measurements, ()) = tokio::try_join!(measuring, serving)?;
    show(&measurements, output);
    Ok(())
}

/// Fails if a real agent has this name, since joining under it would replace that agent.
async fn check_name_is_free(client: &Client, name: &str) -> CliResult {
    match client.send(v1::GetAgentRequest { agent_id: name.to_owned() }).await {
        Ok(agent) if agent.role != BENCH => Err(CliError::input(format!(
            "`{name}` is an agent of the team, and the benchmark's would replace it; use a token with another name"
        ))),
        Err(error) if error.kind() != Code::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

async fn measure_all(args: &Args, client: &Client) -> CliResult<Vec<Measurement>> {
    let text = "x".repeat(args.payload_bytes as usize);
    let kinds_of_work = if args.work.is_empty() { Work::value_variants() } else { args.work.as_slice() };
    let mut measurements = Vec::new();
    for &work in kinds_of_work {
        for &in_flight in &args.in_flight {
            let bar = progress_bar(work, in_flight, args.duration);
            let began = Instant::now();
            let once = async |_| {
                bar.set_position(began.elapsed().as_millis() as u64);
                timed(work.once(client, &text)).await
            };
            let times = load(in_flight.into(), args.duration, once).await.map_err(hub_or_local_error)?;
            measurements.push(Measurement { work, in_flight, times });
        }
    }
    Ok(measurements)
}

fn progress_bar(work: Work, in_flight: u16, duration: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {msg}").expect("it is valid");
    ProgressBar::new(duration.as_millis() as u64)
        .with_style(style)
        .with_message(format!("{}, {in_flight} in flight", name(work)))
        .with_finish(ProgressFinish::AndClear)
}

fn hub_or_local_error(cause: anyhow::Error) -> CliError {
    match cause.downcast::<Error>() {
        Ok(error) => CliError::Hub(error),
        Err(cause) => CliError::Local(cause),
    }
}

fn name(work: Work) -> String {
    work.to_possible_value().expect("none is hidden").get_name().to_owned()
}

fn show(measurements: &[Measurement], output: Output) {
    match output {
        Output::Json => {
            let measures: Vec<_> = measurements.iter().map(Measurement::to_json).collect();
            print_json(&json!({"measures": measures}).to_string());
        }
        Output::Text => {
            let header = ["WORK", "IN FLIGHT", "STEPS A SECOND", "P50", "P90", "P99", "MAX"];
            print_lines(table(header, measurements.iter().map(Measurement::row), ""));
        }
    }
}

impl Measurement {
    fn steps_per_second(&self) -> f64 {
        self.times.per_second() * self.work.steps() as f64
    }

    fn to_json(&self) -> serde_json::Value {
        json!({
            "work": name(self.work),
            "in_flight": self.in_flight,
            "count": self.times.count(),
            "steps_per_second": self.steps_per_second(),
            "p50_ms": self.times.percentile_ms(50),
            "p90_ms": self.times.percentile_ms(90),
            "p99_ms": self.times.percentile_ms(99),
            "max_ms": self.times.percentile_ms(100),
        })
    }

    fn row(&self) -> [String; 7] {
        let percentile = |percent: usize| format!("{:.1} ms", self.times.percentile_ms(percent));
        [
            name(self.work),
            self.in_flight.to_string(),
            format!("{:.0}", self.steps_per_second()),
            percentile(50),
            percentile(90),
            percentile(99),
            percentile(100),
        ]
    }
}
