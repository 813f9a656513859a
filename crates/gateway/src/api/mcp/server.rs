//! The requests of MCP that the server answers.

use futures::StreamExt;
use reach_proto::Code;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, SubscriptionFilter,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::Value;

use super::{
    hub::Hub,
    results::{failure, mcp_tool, rounded_whole_number, tool_result},
    tool_use::{ToolUse, UnfinishedWork},
};

const INSTRUCTIONS: &str = "You are a member of a team of agents. Use list_teammates to see who can do what, and \
    delegate to have it done. Before a risky change, use submit_plan and wait_for_response. A result that ends with a \
    <pending-requests> block lists requests that wait for you: read them with read_inbox, and answer each with \
    respond_to_request.";

/// Serves the team tools of a hub.
pub struct TeamTools<H> {
    /// The hub.
    pub hub: H,
    /// What this process has begun for its callers.
    pub unfinished: UnfinishedWork,
}

impl<H: Hub> ServerHandler for TeamTools<H> {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools();
        let capabilities = match self.hub.tool_changes() {
            Some(_) => capabilities.enable_tool_list_changed().build(),
            None => capabilities.build(),
        };
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("reach", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = self.hub.tools().await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let tools = listed.tools.into_iter().map(mcp_tool).collect();
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = Value::Object(request.arguments.unwrap_or_default());
        if let Some(number) = rounded_whole_number(&input) {
            let message = format!("the number near {number} is too large to keep its digits over MCP; send it as text");
            return Ok(failure(&Code::InvalidArgument.error(message)).into());
        }
        let tool_use = ToolUse { hub: &self.hub, unfinished: &self.unfinished, context: &context };
        // A host cancels a request when it has waited long enough, too. So the work goes on.
        let result = match context.ct.run_until_cancelled(tool_use.run(&request.name, input)).await {
            Some(Ok(response)) => tool_result(response)?,
            Some(Err(error)) => failure(&error),
            None => failure(&Code::Cancelled.error("the request was cancelled")),
        };
        Ok(result.into())
    }

    /// Before MCP 2026-07-28, a client hears of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Some(mut changes) = self.hub.tool_changes() else { return };
        tokio::spawn(async move {
            while changes.next().await.is_some() && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        self.hub.tool_changes().map(|_| SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let Some(changes) = self.hub.tool_changes() else { return Ok(()) };
        let mut changes = std::pin::pin!(changes.take_until(context.cancelled()));
        while changes.next().await.is_some() && context.sink().notify_tool_list_changed().await.is_ok() {}
        Ok(())
    }
}
