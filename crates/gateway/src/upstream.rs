//! Calls to the service behind a route, with messages that are known only by their descriptors.

use axum::http::{HeaderMap, HeaderValue, uri::PathAndQuery};
use futures::Stream;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor};
use reach_host::Channel;
use reach_proto::{
    Code, Error,
    headers::{NAME, TEAM, TRACE, VIA},
};
use tonic::{
    Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

/// The headers of an HTTP request that say who calls, and in which trace.
const CALLER_HEADERS: [&str; 5] = [NAME, TEAM, "authorization", TRACE, "tracestate"];

/// A request in the name of whoever sent `headers`.
pub fn in_name_of<T>(headers: &HeaderMap, message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    let passed = request.metadata_mut().as_mut();
    for name in CALLER_HEADERS {
        headers.get(name).and_then(|value| passed.insert(name, value.clone()));
    }
    passed.insert(VIA, HeaderValue::from_static("1"));
    request
}

/// One public gRPC service, and the way to it.
#[derive(Clone)]
pub struct Upstream {
    /// Its full name.
    pub service: &'static str,
    /// What people call the program that serves it.
    pub owner: &'static str,
    pub channel: Channel,
}

impl Upstream {
    /// Calls `method` in the name of whoever sent `headers`. On the wire, a plain RPC is a stream of one message.
    pub async fn call(
        &self,
        method: &MethodDescriptor,
        headers: &HeaderMap,
        messages: impl Stream<Item = DynamicMessage> + Send + 'static,
    ) -> Result<Streaming<DynamicMessage>, Error> {
        let request = in_name_of(headers, messages);
        let path = PathAndQuery::try_from(format!("/{}/{}", self.service, method.name())).expect("names are ASCII");
        let mut client = reach_proto::roomy!(client Grpc::new(self.channel.clone()));
        client.ready().await.map_err(|status| self.error(status))?;
        let answer = client.streaming(request, path, Dynamic(method.output())).await;
        answer.map(tonic::Response::into_inner).map_err(|status| self.error(status))
    }

    /// The error in a status. One that the transport made says which service is at fault.
    pub fn error(&self, status: Status) -> Error {
        let from_transport = status.details().is_empty();
        match Error::from(status) {
            error if from_transport && error.kind() == Code::Unavailable => {
                Code::Unavailable.error(format!("the hub's {} cannot be reached: {}", self.owner, error.message))
            }
            error => error,
        }
    }
}

/// Writes any message, and reads those of one descriptor.
#[derive(Clone)]
struct Dynamic(MessageDescriptor);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        message.encode(out).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        DynamicMessage::decode(self.0.clone(), bytes).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
