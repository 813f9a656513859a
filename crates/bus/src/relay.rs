//! Carries the bus between processes over one Redis channel.
//!
//! A Redis message is the sender's id, then any number of bus messages, each a topic and a body with their lengths.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures::StreamExt;
use redis::{Client, RedisResult};
use tokio::{sync::mpsc, time::timeout};
use uuid::Uuid;

use crate::Topics;

const CHANNEL: &str = "reach";
const BATCH: usize = 256;
/// A quiet relay sends an empty message this often. Hearing nothing for three times as long, not even its own, means
/// that the subscription has died.
const PULSE: Duration = Duration::from_secs(3);

/// Relays until the bus is dropped, and reconnects whenever it must.
pub(crate) async fn run(client: &Client, topics: &Topics, mut outgoing: mpsc::Receiver<(String, Bytes)>) {
    let (id, mut warned) = (Uuid::now_v7(), false);
    while let Err(error) = connected(client, topics, &mut outgoing, id, &mut warned).await {
        if !std::mem::replace(&mut warned, true) {
            tracing::warn!("cannot use Redis, so waiters are woken late until it is back: {error}");
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
        // Old wake-ups are of no use: their waiters have re-read by now.
        while outgoing.try_recv().is_ok() {}
    }
}

async fn connected(
    client: &Client,
    topics: &Topics,
    outgoing: &mut mpsc::Receiver<(String, Bytes)>,
    id: Uuid,
    warned: &mut bool,
) -> RedisResult<()> {
    let connect = async {
        let mut subscriber = client.get_async_pubsub().await?;
        subscriber.subscribe(CHANNEL).await?;
        RedisResult::Ok((subscriber.into_on_message(), client.get_multiplexed_async_connection().await?))
    };
    let (mut incoming, mut publisher) = timeout(PULSE, connect).await.map_err(std::io::Error::from)??;
    if std::mem::take(warned) {
        tracing::info!("Redis is back");
    }
    let receive = async {
        while let Ok(Some(message)) = timeout(3 * PULSE, incoming.next()).await {
            let Some((sender, mut rest)) = message.get_payload_bytes().split_first_chunk() else { continue };
            while sender != id.as_bytes()
                && let (Some(topic), Some(body)) = (take(&mut rest), take(&mut rest))
            {
                topics.deliver(&String::from_utf8_lossy(topic), Bytes::copy_from_slice(body));
            }
        }
        Err(std::io::Error::other("the subscription ended").into())
    };
    let send = async {
        let mut batch = Vec::new();
        while timeout(PULSE, outgoing.recv_many(&mut batch, BATCH)).await != Ok(0) {
            let mut packed = id.as_bytes().to_vec();
            for part in batch.drain(..).flat_map(|(topic, body)| [topic.into(), body]) {
                packed.put_u32(part.len() as u32);
                packed.put(part);
            }
            redis::cmd("PUBLISH").arg(CHANNEL).arg(packed).exec_async(&mut publisher).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}

fn take<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32().ok()?;
    rest.split_off(..length as usize)
}
