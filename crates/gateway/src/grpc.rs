//! Passes gRPC through without reading its messages.

use std::convert::Infallible;

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use futures::{StreamExt, future::ready};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use reach_auth::VIA_HEADER;
use tonic::Status;
use tower::ServiceExt;

use crate::upstream::Upstream;

/// Hands a request to its service. If that cannot be reached, or dies mid-answer, the client gets `UNAVAILABLE`.
pub async fn pass(upstream: Upstream, mut request: Request) -> Response {
    let headers = request.headers_mut();
    // They name the gateway, and were checked at its door.
    headers.remove(header::HOST);
    headers.remove(header::ORIGIN);
    headers.insert(VIA_HEADER, HeaderValue::from_static("1"));
    match upstream.channel.clone().oneshot(request.map(tonic::body::Body::new)).await {
        Err(status) => Status::from(upstream.error(status)).into_http(),
        // A status in the headers has to end the stream with them, which a wrapped body would not.
        Ok(response) if response.headers().contains_key(Status::GRPC_STATUS) => response.map(|_| Body::empty()),
        Ok(response) => response.map(|body| {
            let frames = BodyStream::new(body).scan(false, move |broken, frame| {
                let was_broken = std::mem::replace(broken, frame.is_err());
                let frame = frame.unwrap_or_else(|status| trailers(upstream.error(status).into()));
                ready((!was_broken).then_some(Ok::<_, Infallible>(frame)))
            });
            Body::new(StreamBody::new(frames))
        }),
    }
}

fn trailers<T>(status: Status) -> Frame<T> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).expect("a status's fields are encoded as valid header values");
    Frame::trailers(headers)
}
