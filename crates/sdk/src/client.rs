//! A program's handle to its hub. Its other methods are in `call_options.rs`, `team.rs`, `tasks.rs` and `inbox.rs`.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use reach_proto::Error;

use crate::{
    acknowledgements::Acknowledgements,
    config::Config,
    hub_connection::HubConnection,
    request_fields::random_key,
    rpc::{Paged, Rpc, Watch},
    running_handler::RunningHandler,
};

/// The longest that the hub holds back the answer to a request with a `wait_ms`.
pub(crate) const LONGEST_WAIT_MS: i64 = 25_000;

/// Calls skills, runs graphs, asks and answers. Clones share one connection.
#[derive(Clone)]
pub struct Client {
    pub(crate) hub: Arc<HubConnection>,
    pub(crate) acknowledgements: Arc<Acknowledgements>,
    /// The handler that this client belongs to, if it came from a `Context`.
    pub(crate) handler: Option<Arc<RunningHandler>>,
}

impl Client {
    /// Checks the settings. It connects at its first use.
    pub fn new(config: Config) -> Result<Self, Error> {
        let hub = Arc::new(HubConnection::new(config)?);
        Ok(Self { hub, acknowledgements: Arc::default(), handler: None })
    }

    /// Sends any request. One that creates something gets a key, and is sent again through an outage of the hub.
    pub async fn send<R: Rpc>(&self, mut request: R) -> Result<R::Answer, Error> {
        if let Some(key) = request.key()
            && key.is_empty()
        {
            *key = random_key();
        }
        if let Some(parent_context) = request.parent_context()
            && parent_context.is_empty()
        {
            *parent_context = RunningHandler::parent_context(self.handler.clone(), self.config()).unwrap_or_default();
        }
        self.hub.send(request).await
    }

    /// Like [`send`](Self::send), with every page in one answer.
    pub async fn all<R: Paged>(&self, mut request: R) -> Result<R::Answer, Error> {
        let mut answer = self.send(request.clone()).await?;
        while request.turn(&mut answer) {
            let page = self.send(request.clone()).await?;
            R::append(&mut answer, page);
        }
        Ok(answer)
    }

    /// Follows a stream, and resumes it whenever it is cut.
    pub fn watch<W: Watch>(&self, mut request: W) -> impl Stream<Item = Result<W::Event, Error>> + use<W> {
        let client = self.clone();
        async_stream::try_stream! {
            // The stream owns the whole client, and not only its connection.
            let client = client;
            let mut resender = client.hub.resender();
            loop {
                let error = match client.hub.transport.watch(request.clone()).await {
                    Ok(mut events) => loop {
                        match events.next().await {
                            Some(Ok(event)) => {
                                request.pass(&event);
                                resender.record_success();
                                yield event;
                            }
                            Some(Err(error)) => break error,
                            None => return,
                        }
                    },
                    Err(error) => error,
                };
                resender.wait_to_resend(error).await?;
            }
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.hub.config
    }

    /// A clone whose requests belong to `handler`, from whichever task they are made.
    pub(crate) fn for_handler(&self, handler: Arc<RunningHandler>) -> Self {
        Self { handler: Some(handler), ..self.clone() }
    }
}
