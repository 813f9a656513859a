//! A gRPC error travels in headers, where proxies and libraries have little room. This makes a long one fit.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, header::CONTENT_TYPE},
    response::Response,
};
use bytes::{BufMut, BytesMut};
use http_body_util::StreamBody;
use hyper::body::Frame;
use reach_proto::{ERROR_IN_BODY, Error, MAX_HEADER_BYTES, STOCK_HEADER_BYTES, WHOLE_ERRORS};
use tonic::Status;

use crate::cut_short::trailers;

/// How a client wants an error that does not fit stock headers.
#[derive(Clone, Copy, PartialEq)]
pub enum LongErrors {
    Shortened,
    InHeaders,
    InBody,
}

impl LongErrors {
    pub fn wanted_by(request: &HeaderMap) -> Self {
        match request.get(WHOLE_ERRORS) {
            None => Self::Shortened,
            Some(value) if value == "body" => Self::InBody,
            Some(_) => Self::InHeaders,
        }
    }

    pub fn fit(self, response: Response) -> Response {
        let room = if self == Self::InHeaders { MAX_HEADER_BYTES as usize - 4096 } else { STOCK_HEADER_BYTES };
        if response.headers().values().map(HeaderValue::len).sum::<usize>() <= room {
            return response;
        }
        let Some(whole) = Status::from_header_map(response.headers()) else { return response };
        let short = Status::from(Error::from(whole.clone()).shortened());
        if self == Self::InBody { error_in_body(&whole, short) } else { short.into_http() }
    }
}

fn error_in_body(whole: &Status, short: Status) -> Response {
    // A gRPC message has a byte of flags and four of length before it.
    let mut message = BytesMut::new();
    message.put_u8(0);
    message.put_u32(whole.details().len() as u32);
    message.put_slice(whole.details());
    let frames = [Frame::data(message.freeze()), trailers(short)].map(Ok::<_, Infallible>);
    let mut response = Response::new(Body::new(StreamBody::new(futures::stream::iter(frames))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response.headers_mut().insert(ERROR_IN_BODY, HeaderValue::from_static("1"));
    response
}
