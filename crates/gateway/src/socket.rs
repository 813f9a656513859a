//! `AgentService.Connect` over a WebSocket: the same frames, as JSON.

use std::time::Duration;

use axum::{
    extract::{
        State,
        ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code, rejection::WebSocketUpgradeRejection},
    },
    http::HeaderMap,
    response::Response,
};
use futures::{SinkExt, StreamExt, stream::SplitStream};
use prost_reflect::{DynamicMessage, MessageDescriptor};
use reach_host::{error_body, error_response};
use reach_proto::{Code, Error, MAX_FRAME_BYTES, POOL, json, v1::agent_service_server::SERVICE_NAME};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_tungstenite::tungstenite;

use crate::{Gateway, request};

/// How long a client gets to answer a close. Closing a socket that has unread bytes can lose the last frame sent.
const LINGER: Duration = Duration::from_secs(5);

/// Accepts an agent's WebSocket.
pub async fn upgrade(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    match upgrade {
        Ok(upgrade) => (upgrade.max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES))
            // The default of 128 KiB would be kept for every quiet agent.
            .read_buffer_size(16 << 10)
            .on_upgrade(move |socket| relay(gateway, headers, socket)),
        Err(cause) => {
            error_response(&headers, Code::InvalidArgument.error(format!("this route takes a WebSocket: {cause}")))
        }
    }
}

async fn relay(gateway: Gateway, headers: HeaderMap, socket: WebSocket) {
    let connect = POOL.get_service_by_name(SERVICE_NAME).and_then(|service| service.methods().next());
    let (connect, upstream) = (connect.expect("it has one RPC"), gateway.upstream(SERVICE_NAME));
    let ((mut sink, mut frames), (sender, receiver)) = (socket.split(), mpsc::channel(4));
    let outbound = async {
        let mut answers = upstream.call(&connect, &headers, ReceiverStream::new(receiver)).await?;
        while let Some(answer) = answers.message().await.map_err(|status| upstream.error(status))? {
            if sink.send(Message::text(json::write(&answer))).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let stopping = async {
        gateway.tasks.stopping().await;
        // A router in the same process gets a moment to say `reconnect` first.
        tokio::time::sleep(Duration::from_millis(500)).await;
    };
    let ending = tokio::select! {
        Err(error) = inbound(&mut frames, connect.input(), sender) => Err(error),
        ending = outbound => ending,
        () = stopping => Err(Code::Unavailable.error("the hub is stopping; connect again")),
    };
    let closing = async {
        if let Err(error) = &ending {
            sink.send(Message::text(error_body(error))).await?;
        }
        sink.send(Message::Close(Some(CloseFrame { code: close_code::NORMAL, reason: "".into() }))).await?;
        while frames.next().await.transpose()?.is_some() {}
        Ok::<_, axum::Error>(())
    };
    // The client may be gone already.
    let _ = tokio::time::timeout(LINGER, closing).await;
}

/// Passes the agent's frames on until it closes its side, or sends a bad one.
async fn inbound(
    frames: &mut SplitStream<WebSocket>,
    descriptor: MessageDescriptor,
    sender: mpsc::Sender<DynamicMessage>,
) -> Result<(), Error> {
    while let Some(frame) = frames.next().await {
        let message = match frame.map_err(|error| error.into_inner().downcast::<tungstenite::Error>().map(|e| *e)) {
            Ok(Message::Text(text)) => request::read("the frame", &descriptor, &text)?,
            Ok(Message::Binary(_)) | Err(Ok(tungstenite::Error::Utf8(_))) => {
                return Err(Code::InvalidArgument.error("a frame must be text in UTF-8"));
            }
            Ok(Message::Ping(_) | Message::Pong(_)) => continue,
            Err(Ok(tungstenite::Error::Capacity(_))) => return Err(request::too_large("the frame")),
            Ok(Message::Close(_)) | Err(_) => break,
        };
        if sender.send(message).await.is_err() {
            break;
        }
    }
    Ok(())
}
