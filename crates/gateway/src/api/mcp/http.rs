//! The MCP server at `/mcp`.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::header::AUTHORIZATION,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream::BoxStream};
use reach_json::Fingerprinter;
use reach_proto::{
    Error, MAX_FRAME_BYTES, headers,
    v1::{self, watch_call_response::Event},
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use super::{hub::Hub, server::TeamTools, tool_use::UnfinishedWork};
use crate::runtime::{Gateway, HubClient};

impl Hub for HubClient {
    fn caller_id(&self) -> String {
        let value = |name| self.headers.get(name).map(|value| value.as_bytes()).unwrap_or_default();
        let names = [AUTHORIZATION.as_str(), headers::TEAM, headers::NAME];
        names.into_iter().map(value).fold(Fingerprinter::default(), Fingerprinter::text).hex()
    }

    async fn tools(&self) -> Result<v1::ListToolsResponse, Error> {
        Ok(self.scheduler().list_tools(self.request(v1::ListToolsRequest {})).await?.into_inner())
    }

    async fn use_tool(&self, request: v1::CallToolRequest) -> Result<v1::CallToolResponse, Error> {
        Ok(self.scheduler().call_tool(self.request(request)).await?.into_inner())
    }

    fn progress_of(&self, key: &str) -> BoxStream<'static, v1::Progress> {
        let mut router = self.router();
        let watch = v1::WatchCallRequest { idempotency_key: key.to_owned(), progress: true, ..Default::default() };
        let request = self.request(watch);
        let reports = async_stream::stream! {
            let Ok(events) = router.watch_call(request).await else { return };
            for await response in events.into_inner() {
                if let Ok(v1::WatchCallResponse { event: Some(Event::Progress(progress)), .. }) = response {
                    yield progress;
                }
            }
        };
        reports.boxed()
    }
}

pub(crate) async fn serve(State(gateway): State<Gateway>, unfinished: UnfinishedWork, request: Request) -> Response {
    // The listener has already checked `Host` and `Origin`.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_FRAME_BYTES);
    let hub = HubClient { gateway, headers: request.headers().clone() };
    let tools = move || Ok(TeamTools { hub: hub.clone(), unfinished: unfinished.clone() });
    let service = StreamableHttpService::new(tools, Arc::new(NeverSessionManager::default()), config);
    service.handle(request).await.into_response()
}
