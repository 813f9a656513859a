//! One interface to the two transports, gRPC and HTTP. Nothing here sends anything twice: `HubConnection` does that.

mod call_batch;
mod grpc;
mod http;
mod http_request;
mod identity;
mod run_batch;
mod shared;

use std::any::Any;

use futures::stream::BoxStream;
use prost::Name;
use reach_proto::{
    Error,
    v1::{CallEvent, CallRequest, ConnectRequest, ConnectResponse, Run},
};

pub use self::shared::{BROKEN_CONNECTION, Events, NO_CONNECTION, WantedEvents, connection_cut};
use self::{call_batch::CallBatch, grpc::Grpc, http::Http, identity::Identity, run_batch::RunBatch, shared::hub_url};
use crate::{
    background,
    config::{Config, Transport},
};

#[expect(clippy::large_enum_variant, reason = "a client has one")]
pub enum HubTransport {
    Grpc { grpc: Grpc, calls: CallBatch, runs: RunBatch },
    Http(Http),
}

impl HubTransport {
    /// Connects at its first use.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let url = hub_url(config)?;
        let identity = Identity::new(config)?;
        // The tasks that the transports spawn here must go to the background runtime.
        let _runtime = background::runtime().enter();
        match config.transport {
            Transport::Grpc => {
                let grpc = Grpc::new(url, identity)?;
                let calls = CallBatch::new(grpc.clone());
                let runs = RunBatch::new(grpc.clone());
                Ok(Self::Grpc { grpc, calls, runs })
            }
            Transport::HttpWs => Ok(Self::Http(Http::new(&url, identity)?)),
        }
    }

    pub async fn send<M: Name + 'static, A: Name + Default + 'static>(&self, request: M) -> Result<A, Error> {
        match self {
            Self::Grpc { grpc, runs, .. } => match runs.ask(&request).await? {
                Some(run) => Ok(run_as_answer(run)),
                // This future is large. Without the box, so would be that of whatever awaits a request.
                None => Box::pin(grpc.send(request)).await,
            },
            Self::Http(http) => http.send(&request).await,
        }
    }

    pub async fn watch<M: Name + 'static, A: Name + Default + 'static>(&self, request: M) -> Result<Events<A>, Error> {
        match self {
            Self::Grpc { grpc, .. } => grpc.watch(request).await,
            Self::Http(http) => http.watch(&request).await,
        }
    }

    /// Makes a call, and gives its events but for its chunks.
    pub async fn call(&self, request: CallRequest, wanted: WantedEvents) -> Result<Events<CallEvent>, Error> {
        match self {
            Self::Grpc { calls, .. } => calls.call(request, wanted),
            Self::Http(http) => http.watch(&CallRequest { skip_chunks: true, ..request }).await,
        }
    }

    /// Opens an agent's stream, on a new connection of its own.
    pub async fn connect(&self, frames: BoxStream<'static, ConnectRequest>) -> Result<Events<ConnectResponse>, Error> {
        match self {
            Self::Grpc { grpc, .. } => grpc.connect(frames).await,
            Self::Http(http) => http.connect(frames).await,
        }
    }
}

/// `RunBatch` takes only requests whose answer `A` is a `Run`, but the compiler cannot know that.
fn run_as_answer<A: 'static>(run: Run) -> A {
    let run: Box<dyn Any> = Box::new(run);
    *run.downcast::<A>().expect("both questions have a run as their answer")
}
