//! One use of a tool by a host, which gives up after a minute or so. Slow work goes on without it, and is not begun twice.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use moka::sync::Cache;
use reach_json::Fingerprinter;
use reach_proto::{Error, v1};
use rmcp::{RoleServer, model::ProgressNotificationParam, service::RequestContext};
use serde_json::{Value, json};

use super::hub::Hub;

/// Some hosts wait for as long as they hear of progress, so they hear something this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: u64 = 10_000;
/// A retry comes at once. After this long, the same request is taken for new work, unless the first is still running.
const REMEMBERED_FOR: Duration = Duration::from_secs(120);

/// The calls whose results their hosts have not been given. A host that asks for the same again gets that result.
#[derive(Clone)]
pub struct UnfinishedWork {
    /// The key of each call, by a fingerprint of its caller, tool and input.
    calls: Cache<[u8; 16], String>,
    /// That fingerprint, by the key.
    requests: Cache<String, [u8; 16]>,
}

impl Default for UnfinishedWork {
    fn default() -> Self {
        Self {
            calls: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_idle(REMEMBERED_FOR).build(),
            requests: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_idle(REMEMBERED_FOR).build(),
        }
    }
}

impl UnfinishedWork {
    fn remember(&self, request: [u8; 16], key: &str) {
        self.calls.insert(request, key.to_owned());
        self.requests.insert(key.to_owned(), request);
    }

    fn forget(&self, key: &str) {
        if let Some(request) = self.requests.remove(key) {
            self.calls.invalidate(&request);
        }
    }
}

pub struct ToolUse<'a, H> {
    pub hub: &'a H,
    pub unfinished: &'a UnfinishedWork,
    pub context: &'a RequestContext<RoleServer>,
}

impl<H: Hub> ToolUse<'_, H> {
    pub async fn run(&self, name: &str, input: Value) -> Result<v1::CallToolResponse, Error> {
        let call_id = input["call_id"].as_str().unwrap_or_default().to_owned();
        match name {
            "wait_for_result" => return self.wait_for_result(&call_id, input).await,
            "cancel_call" => self.unfinished.forget(&call_id),
            _ => {}
        }
        let request = Fingerprinter::default().text(self.hub.caller_id()).text(name).json(&input.to_string()).finish();
        let key = match self.unfinished.calls.get(&request) {
            Some(key) => key,
            None => {
                let response = self.use_with_progress(name, input, futures::stream::empty().boxed()).await?;
                if response.open_call.is_empty() {
                    return Ok(response);
                }
                response.open_call
            }
        };
        self.unfinished.remember(request, &key);
        self.wait_for_result(&key, json!({"call_id": key})).await
    }

    async fn wait_for_result(&self, key: &str, input: Value) -> Result<v1::CallToolResponse, Error> {
        let response = self.use_with_progress("wait_for_result", input, self.hub.progress_of(key)).await?;
        if response.open_call.is_empty() {
            self.unfinished.forget(key);
        }
        Ok(response)
    }

    async fn use_with_progress(
        &self,
        name: &str,
        input: Value,
        reports: BoxStream<'static, v1::Progress>,
    ) -> Result<v1::CallToolResponse, Error> {
        let request = v1::CallToolRequest {
            name: name.to_owned(),
            input: Some(input.into()),
            idempotency_key: uuid::Uuid::now_v7().simple().to_string(),
            brief: true,
            ..Default::default()
        };
        tokio::select! {
            response = self.hub.use_tool(request) => response,
            never = self.pass_on_progress(reports) => match never {},
        }
    }

    async fn pass_on_progress(&self, reports: BoxStream<'static, v1::Progress>) -> std::convert::Infallible {
        let Some(token) = self.context.meta.get_progress_token() else { return std::future::pending().await };
        let mut reports = reports.chain(futures::stream::pending());
        let mut note = "still waiting".to_owned();
        let mut count = 0.0;
        loop {
            if let Ok(Some(report)) = tokio::time::timeout(PROGRESS_INTERVAL, reports.next()).await {
                note = report.note;
            }
            count += 1.0;
            let progress = ProgressNotificationParam::new(token.clone(), count).with_message(note.clone());
            let _ = self.context.peer.notify_progress(progress).await;
        }
    }
}
