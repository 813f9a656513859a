//! The gRPC transport.

use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use http::{HeaderMap, HeaderValue, Uri, uri::PathAndQuery};
use http_body_util::BodyExt;
use prost::{Message, Name};
use reach_proto::{
    Code, ERROR_IN_BODY, Error, MAX_HEADER_BYTES, WHOLE_ERRORS,
    v1::{ConnectRequest, ConnectResponse},
    with_message_limits,
};
use tonic::{
    Status,
    body::Body,
    metadata::MetadataMap,
    transport::{Channel, ClientTlsConfig, Endpoint},
};
use tonic_prost::ProstCodec;
use tower::ServiceExt;

use super::{
    identity::Identity,
    shared::{BROKEN_CONNECTION, Events, NO_CONNECTION, causes, connection_cut, not_a_gateway},
};
use crate::{
    rpc::{RpcKind, route},
    telemetry::current_span,
};

#[derive(Clone)]
pub struct Grpc {
    endpoint: Endpoint,
    channel: Channel,
    identity: Identity,
}

impl Grpc {
    pub fn new(url: Uri, identity: Identity) -> Result<Self, Error> {
        let uses_tls = url.scheme_str() == Some("https");
        let mut endpoint = Endpoint::from(url);
        if uses_tls {
            endpoint = endpoint
                .tls_config(ClientTlsConfig::new().with_native_roots())
                .map_err(|_| Code::InvalidArgument.error("no certificate authority is trusted; set SSL_CERT_FILE"))?;
        }
        let endpoint = endpoint
            .connect_timeout(Duration::from_secs(5))
            .initial_stream_window_size(2 << 20)
            .initial_connection_window_size(64 << 20)
            .http2_max_header_list_size(MAX_HEADER_BYTES);
        // An agent's stream has heartbeats; every other wait needs pings to notice a dead connection.
        let pinging = endpoint.clone().http2_keep_alive_interval(Duration::from_secs(10));
        Ok(Self { channel: pinging.connect_lazy(), endpoint, identity })
    }

    pub async fn send<M: Name + 'static, A: Name + Default + 'static>(&self, request: M) -> Result<A, Error> {
        let path = rpc_path::<M>(RpcKind::Plain);
        let opening = self.identity.open(|mut headers| {
            if let Some(span) = current_span() {
                span.set(&mut headers);
            }
            self.open_with(headers, &path, stream::once(ready(request)))
        });
        let events: Events<A> = opening.await?;
        // The stream is read to its end, where the status is.
        let answers: Vec<A> = events.try_collect().await?;
        answers.into_iter().next().ok_or_else(connection_cut)
    }

    pub async fn watch<M: Name + 'static, A: Name + Default + 'static>(&self, request: M) -> Result<Events<A>, Error> {
        self.open(&rpc_path::<M>(RpcKind::Streaming), stream::once(ready(request))).await
    }

    pub async fn connect(
        &self,
        frames: stream::BoxStream<'static, ConnectRequest>,
    ) -> Result<Events<ConnectResponse>, Error> {
        let own_connection = Self { channel: self.endpoint.connect_lazy(), ..self.clone() };
        own_connection.open("/reach.v1.AgentService/Connect", frames).await
    }

    /// Calls the RPC at `path`. On the wire, a plain RPC is a stream of one message each way.
    pub async fn open<M: Message + 'static, A: Message + Default + 'static>(
        &self,
        path: &str,
        messages: impl Stream<Item = M> + Send + 'static,
    ) -> Result<Events<A>, Error> {
        self.identity.open(|headers| self.open_with(headers, path, messages)).await
    }

    async fn open_with<M: Message + 'static, A: Message + Default + 'static>(
        &self,
        mut headers: HeaderMap,
        path: &str,
        messages: impl Stream<Item = M> + Send + 'static,
    ) -> Result<Events<A>, Error> {
        headers.insert(WHOLE_ERRORS, HeaderValue::from_static("body"));
        let mut request = tonic::Request::new(messages);
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        let channel =
            self.channel.clone().map_err(|cause| Status::from_error(cause.into())).and_then(fail_on_error_in_body);
        let mut client = with_message_limits!(client tonic::client::Grpc::new(channel));
        client.ready().await.map_err(status_to_error)?;
        let path = PathAndQuery::try_from(path).expect("the names of RPCs are ASCII");
        let answers = client.streaming(request, path, ProstCodec::default()).await.map_err(status_to_error)?;
        Ok(answers.into_inner().map_err(status_to_error).boxed())
    }
}

/// An error that is too long for headers comes as the answer's one message.
async fn fail_on_error_in_body(answer: http::Response<Body>) -> Result<http::Response<Body>, Status> {
    if !answer.headers().contains_key(ERROR_IN_BODY) {
        return Ok(answer);
    }
    let body = answer.into_body().collect().await?.to_bytes();
    // The message has a byte of flags and four of length before it.
    let details = body.slice(body.len().min(5)..);
    let whole = tonic_types::pb::Status::decode(&*details).map_err(|_| connection_cut())?;
    Err(Status::with_details(whole.code.into(), whole.message, details))
}

fn rpc_path<M: Name>(kind: RpcKind) -> String {
    let rpc = &route::<M>(kind).rpc;
    format!("/{}/{}", rpc.parent_service().full_name(), rpc.name())
}

/// Marks the failures of the connection, since the rules for sending again tell them from answers of the hub.
fn status_to_error(status: Status) -> Error {
    if status.code() == tonic::Code::Unimplemented {
        not_a_gateway()
    } else if causes(&status).any(|cause| cause.is::<tonic::ConnectError>()) {
        Error::from(status).with(NO_CONNECTION, true)
    } else if std::error::Error::source(&status).is_some() {
        Error::from(status).with(BROKEN_CONNECTION, true)
    } else {
        status.into()
    }
}
