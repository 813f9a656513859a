//! Ends a gRPC answer with an error of this process's own, without reading its messages.

use std::{convert::Infallible, pin::pin};

use axum::{body::Body, http::HeaderMap, response::Response};
use bytes::Bytes;
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use reach_proto::Error;
use tonic::Status;

/// The answer, up to the first gap between two messages after `ending` has completed. If its body breaks off, the client
/// gets the error that `broken` makes of that.
pub fn cut_short<B>(
    response: Response<B>,
    ending: impl Future<Output = Error> + Send + 'static,
    broken: impl FnOnce(Status) -> Error + Send + 'static,
) -> Response
where
    B: hyper::body::Body<Data = Bytes, Error: Into<axum::BoxError> + Send> + Send + Unpin + 'static,
{
    // A status in the headers has to end the stream with them, which a wrapped body would not.
    if response.headers().contains_key(Status::GRPC_STATUS) {
        return response.map(|_| Body::empty());
    }
    response.map(|body| {
        let frames = async_stream::stream! {
            let mut frames = BodyStream::new(body);
            let mut ending = pin!(ending);
            let mut position = MessagePosition::default();
            let failure = loop {
                tokio::select! {
                    biased;
                    error = &mut ending, if position.is_between_messages() => break error,
                    frame = frames.next() => match frame {
                        Some(Ok(frame)) => {
                            if let Some(bytes) = frame.data_ref() {
                                position.advance(bytes);
                            }
                            yield frame;
                        }
                        Some(Err(cause)) => break broken(Status::from_error(cause.into())),
                        None => return,
                    },
                }
            };
            drop(frames);
            yield trailers(failure.into());
        };
        Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))
    })
}

/// How far a body has got in its present message, which has a byte of flags and four of length before it.
#[derive(Default)]
struct MessagePosition {
    prefix_read: usize,
    left: u32,
}

impl MessagePosition {
    fn is_between_messages(&self) -> bool {
        self.prefix_read == 0
    }

    fn advance(&mut self, mut bytes: &[u8]) {
        while let Some(first) = bytes.first() {
            if self.prefix_read < 5 {
                // The flags are shifted out.
                self.prefix_read += 1;
                self.left = self.left << 8 | u32::from(*first);
                bytes = &bytes[1..];
            } else {
                let taken = bytes.len().min(self.left as usize);
                self.left -= taken as u32;
                bytes = &bytes[taken..];
            }
            if self.prefix_read == 5 && self.left == 0 {
                self.prefix_read = 0;
            }
        }
    }
}

pub(crate) fn trailers<T>(status: Status) -> Frame<T> {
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
            let mut position = MessagePosition::default();
            let mut read = 0;
            for chunk in body.chunks(size) {
                position.advance(chunk);
                read += chunk.len();
                assert_eq!(position.is_between_messages(), [263, 268, 274].contains(&read), "{read} by {size}");
            }
        }
    }
}
