//! Calls to the services for a client of MCP or A2A, in that client's name.

use axum::http::HeaderMap;
use reach_clients::Channel;
use reach_proto::{
    v1::{
        self, graph_service_client::GraphServiceClient, protocol_tracker_service_client::ProtocolTrackerServiceClient,
        registry_service_client::RegistryServiceClient, router_service_client::RouterServiceClient,
        scheduler_service_client::SchedulerServiceClient,
    },
    with_message_limits,
};

use super::{gateway::Gateway, upstream::request_as_caller};

/// Makes gRPC clients and requests for one caller.
#[derive(Clone)]
pub struct HubClient {
    pub gateway: Gateway,
    /// The headers of the caller's HTTP request, which say who it is.
    pub headers: HeaderMap,
}

impl HubClient {
    /// A request that carries the caller's name, team, token and trace.
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        request_as_caller(&self.headers, message)
    }

    pub fn registry(&self) -> RegistryServiceClient<Channel> {
        with_message_limits!(client RegistryServiceClient::new(self.channel(v1::registry_service_server::SERVICE_NAME)))
    }

    pub fn router(&self) -> RouterServiceClient<Channel> {
        with_message_limits!(client RouterServiceClient::new(self.channel(v1::router_service_server::SERVICE_NAME)))
    }

    pub fn scheduler(&self) -> SchedulerServiceClient<Channel> {
        with_message_limits!(client SchedulerServiceClient::new(self.channel(v1::scheduler_service_server::SERVICE_NAME)))
    }

    pub fn tracker(&self) -> ProtocolTrackerServiceClient<Channel> {
        let channel = self.channel(v1::protocol_tracker_service_server::SERVICE_NAME);
        with_message_limits!(client ProtocolTrackerServiceClient::new(channel))
    }

    pub fn graphs(&self) -> GraphServiceClient<Channel> {
        with_message_limits!(client GraphServiceClient::new(self.channel(v1::graph_service_server::SERVICE_NAME)))
    }

    fn channel(&self, service: &str) -> Channel {
        self.gateway.upstream(service).channel.clone()
    }
}
