//! Reading calls' streams.

use futures::{Stream, TryStreamExt, future::ready};
use reach_proto::{
    Error,
    v1::{self, watch_call_response::Event},
};

use crate::client::Client;

/// A stored event of a call's stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Streamed {
    /// A handler emitted this. The number is the event's id.
    Chunk(i64, v1::Chunk),
    /// Drop every chunk whose id is larger than this. Those of them that still stand come again.
    Reset(i64),
}

impl Client {
    /// Gives a call's chunks from its first, its live reports, and last its `end`. It resumes whenever it is cut.
    pub fn watch_call(
        &self,
        key: &str,
        nested: bool,
    ) -> impl Stream<Item = Result<v1::WatchCallResponse, Error>> + use<> {
        let request =
            v1::WatchCallRequest { idempotency_key: key.to_owned(), nested, progress: true, ..Default::default() };
        self.watch(request).try_filter(|response| ready(!matches!(response.event, Some(Event::Keepalive(_)))))
    }

    /// A URL at which a page of any origin can read a call's events, and nothing else.
    pub async fn watch_url(&self, request: v1::CreateWatchLinkRequest) -> Result<String, Error> {
        let link = self.send(request).await?;
        Ok(format!("{}{}", self.config().url.trim_end_matches('/'), link.path))
    }
}
