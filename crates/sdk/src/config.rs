//! Who a program is, and where its hub is.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use reach_json::{Faults, Limits};
use reach_proto::{Code, Error, files, json, options::Options, time::duration, v1};

/// How a program talks to the hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// gRPC.
    Grpc,
    /// HTTP/JSON and a WebSocket, for networks that carry no HTTP/2.
    HttpWs,
}

/// The settings of a [`Client`](crate::Client) or an [`Agent`](crate::Agent).
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The caller's name, which is an agent's id.
    pub name: String,
    /// The hub's one address.
    pub url: String,
    /// The team, unless it is `default`.
    pub team: Option<String>,
    /// The token to send.
    pub token: Option<String>,
    /// A file that holds the token, unless `token` is set. It is read again as it changes.
    pub token_file: Option<PathBuf>,
    /// How to talk to the hub.
    pub transport: Transport,
    /// An agent's role: a word for people.
    pub role: String,
    /// How many calls an agent works on at once. Default 8.
    pub max_task_concurrency: Option<i32>,
    /// How often an agent sends a heartbeat. Default: the hub's.
    pub heartbeat_interval_ms: Option<i64>,
    /// How long an agent may go unheard. Default: the hub's.
    pub heartbeat_timeout_ms: Option<i64>,
    /// How long a stopping agent waits for its handlers.
    pub drain_timeout: Duration,
    /// How long a durable handler only waits before it is unloaded, unless its skill says.
    pub suspend_after: Duration,
    /// The timeout, retries and hop budget with which each of the program's calls starts.
    pub call_defaults: v1::CallHeader,
    /// The routing with which each of its calls starts.
    pub routing: Option<v1::Routing>,
    /// Whether an agent's handlers get spans from the program's OpenTelemetry tracer, if it has one.
    pub enable_tracing: bool,
    /// A port on which an agent serves `/metrics` and `/readyz`, on every address of the machine.
    pub metrics_port: Option<u16>,
}

impl Config {
    /// The defaults. `REACH_URL`, `REACH_TOKEN_FILE` or else `REACH_TOKEN`, `REACH_TEAM` and `REACH_ROLE` are read, and
    /// `REACH_AGENT_ID` takes the place of `name`.
    pub fn new(name: &str) -> Self {
        let token_file = variable("REACH_TOKEN_FILE").map(PathBuf::from);
        Self {
            name: variable("REACH_AGENT_ID").unwrap_or_else(|| name.to_owned()),
            url: variable("REACH_URL").unwrap_or_else(|| "http://127.0.0.1:8080".to_owned()),
            team: variable("REACH_TEAM"),
            token: variable("REACH_TOKEN").filter(|_| token_file.is_none()),
            token_file,
            transport: Transport::Grpc,
            role: variable("REACH_ROLE").unwrap_or_default(),
            max_task_concurrency: None,
            heartbeat_interval_ms: None,
            heartbeat_timeout_ms: None,
            drain_timeout: Duration::from_secs(30),
            suspend_after: Duration::from_secs(30),
            call_defaults: v1::CallHeader::default(),
            routing: None,
            enable_tracing: true,
            metrics_port: None,
        }
    }

    /// The token that would be sent now.
    pub fn current_token(&self) -> Result<Option<String>, Error> {
        let (None, Some(path)) = (&self.token, &self.token_file) else { return Ok(self.token.clone()) };
        let unusable = |fault: &str| Code::InvalidArgument.error(format!("the token file {} {fault}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|cause| unusable(&format!("cannot be read: {cause}")))?;
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(unusable("is empty")),
            token => Ok(Some(token.to_owned())),
        }
    }

    /// Reads a `reach.yaml`. The variables that [`new`](Self::new) reads override it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let shown = path.as_ref().display().to_string();
        let unreadable = |cause: String| Code::InvalidArgument.error(format!("{shown} {cause}"));
        let source = std::fs::read_to_string(path).map_err(|cause| unreadable(format!("cannot be read: {cause}")))?;
        let mut faults = Faults::default();
        let text = reach_json::to_json(&source, Limits::PAYLOAD, &mut faults);
        let text = text.map_err(|invalid| unreadable(invalid.to_string()))?;
        let file = json::read(&text, &mut faults);
        let config = Self::from_sections(file, &mut faults);
        reach_json::locate(&source, Limits::PAYLOAD, &mut faults);
        faults.or(config).map_err(|faults| Code::InvalidArgument.faults(&shown, &faults))
    }

    fn from_sections(file: files::AgentConfig, faults: &mut Faults) -> Self {
        let agent = file.agent.unwrap_or_default();
        let protocol = file.protocol.unwrap_or_default();
        let observability = file.observability.unwrap_or_default();
        let files::RoutingSection { semantic_weight, constraint_weight, min_score, max_hops } =
            file.routing.unwrap_or_default();
        let weights = file.routing.map(|_| v1::Routing { semantic_weight, constraint_weight, min_score });

        check_agent_section(&agent, faults);
        let transport = read_transport(&protocol, faults);
        Options { place: "protocol", faults }
            .duration("request_timeout_ms", protocol.request_timeout_ms)
            .retry_policy("retry", protocol.retry.as_ref());
        Options { place: "", faults }.routing(weights.as_ref());
        Options { place: "routing", faults }.hops(max_hops);
        check_log_level(&observability, faults);
        let metrics_port = read_metrics_port(&observability, faults);

        let defaults = Self::new(&agent.id);
        let uses_files_url = !agent.registry_url.is_empty() && variable("REACH_URL").is_none();
        Self {
            url: if uses_files_url { agent.registry_url } else { defaults.url },
            transport: transport.unwrap_or(defaults.transport),
            max_task_concurrency: agent.max_task_concurrency,
            heartbeat_interval_ms: agent.heartbeat_interval_ms,
            heartbeat_timeout_ms: agent.heartbeat_timeout_ms,
            drain_timeout: agent.drain_timeout_ms.map_or(defaults.drain_timeout, duration),
            suspend_after: agent.suspend_after_ms.map_or(defaults.suspend_after, duration),
            call_defaults: v1::CallHeader {
                timeout_ms: protocol.request_timeout_ms,
                retry_policy: protocol.retry,
                max_hops,
                ..Default::default()
            },
            routing: weights,
            enable_tracing: observability.enable_tracing.unwrap_or(true),
            metrics_port,
            ..defaults
        }
    }
}

fn check_agent_section(agent: &files::AgentSection, faults: &mut Faults) {
    let heartbeats = agent.heartbeat_interval_ms.zip(agent.heartbeat_timeout_ms);
    let has_three_intervals = heartbeats.is_none_or(|(interval_ms, timeout_ms)| timeout_ms / 3 >= interval_ms);
    let mut options = Options { place: "agent", faults };
    options
        .duration("heartbeat_interval_ms", agent.heartbeat_interval_ms)
        .duration("heartbeat_timeout_ms", agent.heartbeat_timeout_ms)
        .require(has_three_intervals, "heartbeat_timeout_ms", "must be at least three times `heartbeat_interval_ms`")
        .require(agent.drain_timeout_ms.is_none_or(|ms| ms >= 0), "drain_timeout_ms", "cannot be negative")
        .require(agent.suspend_after_ms.is_none_or(|ms| ms >= 0), "suspend_after_ms", "cannot be negative");
}

fn read_transport(protocol: &files::ProtocolSection, faults: &mut Faults) -> Option<Transport> {
    let transport = match protocol.transport.to_ascii_lowercase().as_str() {
        "" | "grpc" => Some(Transport::Grpc),
        "http+ws" => Some(Transport::HttpWs),
        _ => None,
    };
    Options { place: "protocol", faults }.require(transport.is_some(), "transport", "must be grpc or http+ws");
    transport
}

fn check_log_level(observability: &files::ObservabilitySection, faults: &mut Faults) {
    let level = observability.log_level.to_ascii_lowercase();
    let is_known = ["", "debug", "info", "warn", "error"].contains(&level.as_str());
    Options { place: "observability", faults }.require(is_known, "log_level", "must be debug, info, warn or error");
}

fn read_metrics_port(observability: &files::ObservabilitySection, faults: &mut Faults) -> Option<u16> {
    let port = u16::try_from(observability.metrics_port?).ok();
    Options { place: "observability", faults }.require(port.is_some(), "metrics_port", "must be from 0 to 65535");
    port
}

/// An environment variable. An empty one counts as not set.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
