//! The handlers of everything that the gateway serves: gRPC, HTTP, WebSocket, MCP, A2A, OpenAPI and the dashboard.

pub mod a2a;
mod dashboard;
mod grpc;
mod http;
pub mod mcp;
mod openapi;
mod request;
mod routes;
mod sign_in;
mod sse;
mod websocket;

pub use routes::routes;
