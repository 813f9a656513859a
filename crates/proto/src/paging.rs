//! The parameters that every list and every wait share.

use std::time::Duration;

use crate::{Code, Error, time};

/// A page of items ends once they pass this many bytes, so that it fits gRPC's default limit where it can.
pub const PAGE_BYTES: usize = 2 << 20;

/// How many items a page has, unless a request says.
pub const DEFAULT_SIZE: usize = 1000;

/// How many items a request's `page_size` asks for.
pub fn page_size(asked: i32) -> Result<usize, Error> {
    match usize::try_from(asked) {
        Ok(0) => Ok(DEFAULT_SIZE),
        Ok(size) => Ok(size.min(100_000)),
        Err(_) => Err(Code::InvalidArgument.error("`page_size` cannot be negative")),
    }
}

/// Reads a `page_token` that is the position of a page's first item.
pub fn position(token: &str) -> Result<usize, Error> {
    if token.is_empty() { Ok(0) } else { token.parse().map_err(|_| bad_token()) }
}

/// The answer to a `page_token` that no page gave.
pub fn bad_token() -> Error {
    Code::InvalidArgument.error("`page_token` is not the `next_page_token` of an earlier page")
}

/// How long a request's `wait_ms` holds the answer. The cap keeps it under the idle timeouts of proxies.
pub fn wait(wait_ms: i64) -> Result<Duration, Error> {
    if wait_ms < 0 {
        return Err(Code::InvalidArgument.error("`wait_ms` cannot be negative"));
    }
    Ok(time::duration(wait_ms.min(25_000)))
}
