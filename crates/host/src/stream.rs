//! Keepalives for long streams, which proxies count as traffic.

use std::{pin::pin, time::Duration};

use futures::{Stream, StreamExt, stream::BoxStream};
use reach_proto::Code;
use tonic::Status;

use crate::Tasks;

/// The answer of a streaming RPC.
pub type Answers<T> = BoxStream<'static, Result<T, Status>>;

/// The longest that a stream stays quiet.
pub const KEEPALIVE: Duration = Duration::from_secs(15);

/// Sends `keepalive` whenever `answers` has been quiet for [`KEEPALIVE`], and ends with `UNAVAILABLE` when the process
/// stops, so that the client moves to another replica.
pub fn kept_alive<T: Clone + Send + 'static>(
    answers: impl Stream<Item = Result<T, Status>> + Send + 'static,
    keepalive: T,
    tasks: &Tasks,
) -> Answers<T> {
    let stopping = tasks.stopping();
    Box::pin(async_stream::stream! {
        let (mut answers, mut stopping) = (pin!(answers), pin!(stopping));
        loop {
            tokio::select! {
                biased;
                answer = answers.next() => match answer {
                    Some(answer) => yield answer,
                    None => break,
                },
                () = &mut stopping => {
                    yield Err(Code::Unavailable.error("the hub is stopping; connect again").into());
                    break;
                }
                () = tokio::time::sleep(KEEPALIVE) => yield Ok(keepalive.clone()),
            }
        }
    })
}
