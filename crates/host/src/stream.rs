//! Keepalives for long streams, which proxies count as traffic.

use std::{pin::pin, time::Duration};

use futures::{Stream, StreamExt, stream::BoxStream};
use reach_proto::{Code, Error};
use tokio::time::Instant;
use tonic::Status;

/// The answer of a streaming RPC.
pub type Answers<T> = BoxStream<'static, Result<T, Status>>;

/// The longest that a stream stays quiet.
pub const KEEPALIVE: Duration = Duration::from_secs(15);

/// Sends `keepalive` whenever `answers` has been quiet for [`KEEPALIVE`], and ends with `UNAVAILABLE` once `stopping`
/// completes, so that the client moves to another replica.
pub fn kept_alive<T: Clone + Send + 'static>(
    answers: impl Stream<Item = Result<T, Status>> + Send + 'static,
    keepalive: T,
    stopping: impl Future<Output = ()> + Send + 'static,
) -> Answers<T> {
    Box::pin(async_stream::stream! {
        let mut answers = pin!(answers);
        let mut stopping = pin!(stopping);
        // Moving a timer for every answer would cost more than letting it run out early.
        let mut timer = pin!(tokio::time::sleep(KEEPALIVE));
        let mut quiet_since = Instant::now();
        loop {
            tokio::select! {
                biased;
                answer = answers.next() => match answer {
                    Some(answer) => {
                        quiet_since = Instant::now();
                        yield answer;
                    }
                    None => break,
                },
                () = &mut stopping => {
                    yield Err(stopping_error().into());
                    break;
                }
                () = &mut timer => {
                    if quiet_since.elapsed() >= KEEPALIVE {
                        quiet_since = Instant::now();
                        yield Ok(keepalive.clone());
                    }
                    timer.as_mut().reset(quiet_since + KEEPALIVE);
                }
            }
        }
    })
}

/// How a stopping process ends a stream.
pub fn stopping_error() -> Error {
    Code::Unavailable.error("the hub is stopping; connect again")
}
