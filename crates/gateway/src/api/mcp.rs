//! The team tools as an MCP server. Over HTTP it keeps no sessions, so any gateway can answer any request.

mod http;
mod hub;
mod results;
mod server;
mod tool_use;

pub(crate) use http::serve;
pub use hub::Hub;
pub use server::TeamTools;
pub use tool_use::UnfinishedWork;
