//! What the MCP server needs of a hub, whether it is inside the gateway or in `reach mcp`.

use futures::stream::BoxStream;
use reach_proto::{Error, v1};

/// A hub, as one caller reaches it.
pub trait Hub: Send + Sync + 'static {
    /// Text that tells this caller from any other that the same process serves.
    fn caller_id(&self) -> String {
        String::new()
    }

    /// Calls `ListTools`, and adds any tools of its own.
    fn tools(&self) -> impl Future<Output = Result<v1::ListToolsResponse, Error>> + Send;

    /// Calls `CallTool`.
    fn use_tool(
        &self,
        request: v1::CallToolRequest,
    ) -> impl Future<Output = Result<v1::CallToolResponse, Error>> + Send;

    /// The live reports of a call's handler. It ends if they cannot be had.
    fn progress_of(&self, key: &str) -> BoxStream<'static, v1::Progress>;

    /// Gives an item whenever its tools have changed. It is `None` if they never do.
    fn tool_changes(&self) -> Option<BoxStream<'static, ()>> {
        None
    }
}
