//! Makes a stream within one process behave as one over a socket does.

use axum::{body::Body, extract::Request, middleware::Next, response::Response};
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::Rpc;

/// Gives a watch a task of its own. Otherwise it would run only while its reader polls it. A reader that turned to
/// something else could then leave it holding one of the database's few connections, and wait for one itself.
pub async fn drive_watches(request: Request, next: Next) -> Response {
    // The streams that go both ways are fed by tasks already.
    let only_server_streams = |rpc: &Rpc| rpc.method.is_server_streaming() && !rpc.method.is_client_streaming();
    let is_watch = Rpc::at(request.uri().path()).is_some_and(only_server_streams);
    let response = next.run(request).await;
    if !is_watch || response.headers().contains_key(Status::GRPC_STATUS) {
        return response;
    }
    response.map(|body| {
        let (sender, mut receiver) = mpsc::channel(1);
        let reading = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut frames = BodyStream::new(body);
            while let Some(frame) = frames.next().await
                && sender.send(frame).await.is_ok()
            {}
        }));
        Body::new(StreamBody::new(async_stream::stream! {
            let _reading = reading;
            while let Some(frame) = receiver.recv().await {
                yield frame;
            }
        }))
    })
}
