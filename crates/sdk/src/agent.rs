//! An agent: its skills and hooks, and its life from joining to leaving.

mod agent_stream;
mod attempt;
mod context;
mod entries;
mod handler_driver;
mod held_attempts;
mod hooks;
mod journal;
mod liveness;
mod metrics;
mod output;
mod progress;
mod replay;
mod run_attempt;
mod shared;
mod shutdown;
mod skills;
pub mod testing;
mod to_hub;
mod waits;

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
};

pub use context::Context;
pub use entries::Ask;
use futures::FutureExt;
pub(crate) use journal::EntryId;
pub(crate) use journal::HANDLER_RETURNED;
use reach_proto::{Code, Error, v1};
use serde::{Serialize, de::DeserializeOwned};
pub use skills::Skill;
use tokio::{
    runtime::Handle,
    sync::{mpsc, watch},
    task::JoinError,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
pub(crate) use waits::WaitKind;

use self::{
    agent_stream::AgentStream,
    held_attempts::HeldAttempts,
    hooks::Hooks,
    shared::{DEFAULT_SLOTS, SharedAgent},
    shutdown::{CleanUp, leave_when_asked, termination_signal},
    skills::{Skills, json_handler},
};
use crate::{
    background,
    client::Client,
    config::Config,
    errors::{Failure, Reject},
    transport::connection_cut,
};

/// An agent that has not joined yet.
#[must_use = "an agent does nothing until it is served"]
pub struct Agent {
    client: Client,
    skills: Skills,
    hooks: Hooks,
    clean_up: Option<CleanUp>,
}

/// A handle to the skills of an agent that has joined.
#[derive(Clone)]
pub struct Repertoire(watch::Sender<Skills>);

impl Repertoire {
    /// Gives the agent the skills of `other` in place of its own. Attempts under way go on.
    pub fn replace(&self, other: Agent) {
        self.0.send_replace(other.skills);
    }
}

/// An agent that has joined, and works. Dropping it ends its stream with no goodbye.
#[must_use = "an agent that is dropped stops working"]
pub struct Connected {
    shared: Arc<SharedAgent>,
    clean_up: Option<CleanUp>,
    /// The ids of the shutdown requests that the agent has accepted.
    accepted_shutdowns: mpsc::UnboundedReceiver<String>,
    stream: AbortOnDropHandle<Result<(), Error>>,
    _metrics_server: Option<AbortOnDropHandle<std::io::Result<()>>>,
}

impl Agent {
    /// An agent with no skills, whose id is the config's name.
    pub fn new(config: Config) -> Result<Self, Error> {
        let client = Client::new(config)?;
        Ok(Self { client, skills: Skills::default(), hooks: Hooks::default(), clean_up: None })
    }

    /// A client that acts in the agent's name.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Adds a skill. Take and give `Box<serde_json::value::RawValue>` to keep JSON exactly as it was written.
    pub fn skill<I, O, F>(
        mut self,
        skill: impl Into<Skill>,
        handler: impl Fn(I, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        self.skills.add(skill.into(), json_handler(handler));
        self
    }

    /// Answers the requests of one type. For `shutdown`, the hook decides before the drain.
    pub fn on_request<F>(mut self, kind: &str, hook: impl Fn(v1::Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Reject>> + Send + 'static,
    {
        self.hooks.requests.insert(kind.to_owned(), Box::new(move |request| hook(request).boxed()));
        self
    }

    /// Bids for calls with the strategy `pool`, from 0 to 1. `None` declines; the offer's `score` is no opinion.
    pub fn on_offer<F>(mut self, hook: impl Fn(v1::Offer) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<f64>> + Send + 'static,
    {
        self.hooks.offer = Some(Box::new(move |offer| hook(offer).boxed()));
        self
    }

    /// Cleans up after the drain. It can still send messages, to hand work over.
    pub fn on_shutdown<F>(mut self, hook: impl FnOnce() -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.clean_up = Some(Box::new(|| hook().boxed()));
        self
    }

    /// Joins the team, waiting for the hub if it is not there yet. Handlers run on the current runtime.
    pub async fn connect(self) -> Result<Connected, Error> {
        let config = self.client.config();
        let metrics_port = config.metrics_port;
        let card = v1::Card {
            agent_id: config.name.clone(),
            role: config.role.clone(),
            max_task_concurrency: config.max_task_concurrency,
            skills: Vec::new(),
        };
        let slot_count = usize::try_from(card.max_task_concurrency.unwrap_or(DEFAULT_SLOTS)).unwrap_or(0);
        let (shutdown_sender, accepted_shutdowns) = mpsc::unbounded_channel();
        let shared = Arc::new(SharedAgent {
            client: self.client,
            card,
            skills: watch::Sender::new(self.skills),
            hooks: self.hooks,
            user_runtime: Handle::current(),
            held: Arc::new(HeldAttempts::new(slot_count)),
            max_result_bytes: OnceLock::new(),
            welcomed: CancellationToken::new(),
            drained: CancellationToken::new(),
            accepted_shutdowns: shutdown_sender,
            attempt_durations: metrics::attempt_durations(),
        });
        let metrics_server = match metrics_port {
            Some(port) => Some(metrics::serve(shared.clone(), port)?),
            None => None,
        };

        let stream_task = background::runtime().spawn(AgentStream::new(shared.clone()).stay_connected());
        let mut stream = AbortOnDropHandle::new(stream_task);
        tokio::select! {
            biased;
            () = shared.welcomed.cancelled() => {}
            ending = &mut stream => {
                stream_outcome(ending)?;
                return Err(connection_cut());
            }
        }
        Ok(Connected { shared, clean_up: self.clean_up, accepted_shutdowns, stream, _metrics_server: metrics_server })
    }

    /// Joins, and works until it is shut down by a request, SIGTERM or SIGINT.
    pub async fn serve(self) -> Result<(), Error> {
        let mut signal = pin!(termination_signal()?);
        tokio::select! {
            connected = self.connect() => connected?.serve_until(signal).await,
            () = &mut signal => Ok(()),
        }
    }
}

impl Connected {
    /// A handle with which to change its skills.
    pub fn repertoire(&self) -> Repertoire {
        Repertoire(self.shared.skills.clone())
    }

    /// Works until it is shut down by a request, SIGTERM or SIGINT. An eviction or a removal is an error.
    pub async fn serve(self) -> Result<(), Error> {
        self.serve_until(termination_signal()?).await
    }

    /// Like [`serve`](Self::serve), with `stop` in place of the signals.
    pub async fn serve_until(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let clean_up = self.clean_up.take();
        let leaving = leave_when_asked(&self.shared, stop, &mut self.accepted_shutdowns, clean_up);
        tokio::select! {
            ending = &mut self.stream => stream_outcome(ending),
            () = leaving => Ok(()),
        }
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        self.shared.held.lock().cancel_all();
    }
}

/// How the stream's task ended, with a panic in it as an error.
fn stream_outcome(ending: Result<Result<(), Error>, JoinError>) -> Result<(), Error> {
    match ending {
        Ok(outcome) => outcome,
        Err(cause) => Err(Code::Unavailable.error(format!("the agent's stream failed: {cause}"))),
    }
}
