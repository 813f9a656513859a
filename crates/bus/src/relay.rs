//! Carries the bus between processes over one Redis channel.
//!
//! A Redis message is the sender's id, then any number of bus messages, each a topic and a body with their lengths.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytes::{Buf, BufMut, Bytes};
use futures::StreamExt;
use redis::{Client, RedisResult};
use tokio::{sync::mpsc, time::timeout};
use uuid::Uuid;

use crate::topics::Topics;

const MAX_BATCH_MESSAGES: usize = 256;
/// A quiet relay sends an empty message this often. Hearing nothing for three times as long, not even its own, means
/// that the subscription has died.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);

/// Relays until the bus is dropped, and reconnects whenever it must. `is_down` says whether there is an outage.
pub(crate) async fn run(
    client: &Client,
    topics: &Topics,
    mut outgoing: mpsc::Receiver<(String, Bytes)>,
    is_down: &AtomicBool,
) {
    let own_id = Uuid::now_v7();
    while let Err(error) = run_one_connection(client, topics, &mut outgoing, own_id, is_down).await {
        if !is_down.swap(true, Ordering::Relaxed) {
            tracing::warn!("cannot use Redis, so waiters are woken late until it is back: {error}");
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
        // Old wake-ups are of no use, since their waiters have read the database again by now.
        while outgoing.try_recv().is_ok() {}
    }
}

/// Connects, and relays in both directions until the connection fails or the bus is dropped.
async fn run_one_connection(
    client: &Client,
    topics: &Topics,
    outgoing: &mut mpsc::Receiver<(String, Bytes)>,
    own_id: Uuid,
    is_down: &AtomicBool,
) -> RedisResult<()> {
    let channel = channel(client);
    let connect = async {
        let mut subscriber = client.get_async_pubsub().await?;
        subscriber.subscribe(&channel).await?;
        let incoming = subscriber.into_on_message();
        let publisher = client.get_multiplexed_async_connection().await?;
        RedisResult::Ok((incoming, publisher))
    };
    let (mut incoming, mut publisher) = timeout(CONNECT_TIMEOUT, connect).await.map_err(std::io::Error::from)??;
    if is_down.swap(false, Ordering::Relaxed) {
        tracing::info!("Redis is back");
    }

    let receive = async {
        while let Ok(Some(message)) = timeout(3 * HEARTBEAT_INTERVAL, incoming.next()).await {
            deliver_batch(message.get_payload_bytes(), own_id, topics);
        }
        Err(std::io::Error::other("the subscription ended").into())
    };
    let send = async {
        let mut batch = Vec::new();
        loop {
            // After a timeout the batch is empty, and is sent as the heartbeat.
            let received = timeout(HEARTBEAT_INTERVAL, outgoing.recv_many(&mut batch, MAX_BATCH_MESSAGES)).await;
            let bus_was_dropped = received == Ok(0);
            if bus_was_dropped {
                break;
            }
            let packed = pack_batch(own_id, &mut batch);
            redis::cmd("PUBLISH").arg(&channel).arg(packed).exec_async(&mut publisher).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}

/// Redis shares its channels among its databases, so the name keeps hubs on different ones apart.
fn channel(client: &Client) -> String {
    format!("reach:{}", client.get_connection_info().redis_settings().db())
}

/// Empties `batch` into one Redis message.
fn pack_batch(own_id: Uuid, batch: &mut Vec<(String, Bytes)>) -> Vec<u8> {
    let mut packed = own_id.as_bytes().to_vec();
    for (topic, body) in batch.drain(..) {
        put_part(&mut packed, topic.as_bytes());
        put_part(&mut packed, &body);
    }
    packed
}

/// Hands the bus messages in one Redis message to their subscribers.
fn deliver_batch(packed: &[u8], own_id: Uuid, topics: &Topics) {
    let Some((sender_id, mut rest)) = packed.split_first_chunk::<16>() else { return };
    // Redis echoes this process's own messages, which its subscribers got when they were published.
    if sender_id == own_id.as_bytes() {
        return;
    }
    while let Some(topic) = take_part(&mut rest)
        && let Some(body) = take_part(&mut rest)
    {
        topics.deliver(&String::from_utf8_lossy(topic), Bytes::copy_from_slice(body));
    }
}

fn put_part(packed: &mut Vec<u8>, part: &[u8]) {
    packed.put_u32(part.len() as u32);
    packed.put_slice(part);
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32().ok()?;
    rest.split_off(..length as usize)
}
