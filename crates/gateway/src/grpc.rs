//! Passes gRPC through without reading its messages.

use std::{convert::Infallible, pin::pin};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use reach_auth::VIA_HEADER;
use reach_host::stopping_error;
use tonic::Status;
use tower::ServiceExt;

use crate::upstream::Upstream;

/// Hands a request to its service. If that cannot be reached, or dies mid-answer, the client gets `UNAVAILABLE`, as it
/// does between two messages once `stopping` has completed.
pub async fn pass(
    upstream: Upstream,
    stopping: impl Future<Output = ()> + Send + 'static,
    mut request: Request,
) -> Response {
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
            let frames = async_stream::stream! {
                let (mut frames, mut stopping, mut place) = (BodyStream::new(body), pin!(stopping), Place::default());
                let failure = loop {
                    tokio::select! {
                        biased;
                        () = &mut stopping, if place.is_between_messages() => break stopping_error(),
                        frame = frames.next() => match frame {
                            Some(Ok(frame)) => {
                                frame.data_ref().into_iter().for_each(|bytes| place.advance(bytes));
                                yield frame;
                            }
                            Some(Err(status)) => break upstream.error(status),
                            None => return,
                        },
                    }
                };
                yield trailers(failure.into());
            };
            Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
        }),
    }
}

/// How far a body has got in its present message, which has a byte of flags and four of length before it.
#[derive(Default)]
struct Place {
    prefix_read: usize,
    left: u32,
}

impl Place {
    fn is_between_messages(&self) -> bool {
        self.prefix_read == 0
    }

    fn advance(&mut self, mut bytes: &[u8]) {
        while let Some(first) = bytes.first() {
            if self.prefix_read < 5 {
                // The flags are shifted out.
                (self.prefix_read, self.left) = (self.prefix_read + 1, self.left << 8 | u32::from(*first));
                bytes = &bytes[1..];
            } else {
                let taken = bytes.len().min(self.left as usize);
                (self.left, bytes) = (self.left - taken as u32, &bytes[taken..]);
            }
            if self.prefix_read == 5 && self.left == 0 {
                self.prefix_read = 0;
            }
        }
    }
}

fn trailers<T>(status: Status) -> Frame<T> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).expect("a status's fields are encoded as valid header values");
    Frame::trailers(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_messages_are_found_however_the_bytes_are_split() {
        let body = [&[1, 0, 0, 1, 2][..], &[9; 258], &[0; 5], &[0, 0, 0, 0, 1, 7]].concat();
        for size in 1..body.len() {
            let (mut place, mut read) = (Place::default(), 0);
            for chunk in body.chunks(size) {
                place.advance(chunk);
                read += chunk.len();
                assert_eq!(place.is_between_messages(), [263, 268, 274].contains(&read), "{read} by {size}");
            }
        }
    }
}
