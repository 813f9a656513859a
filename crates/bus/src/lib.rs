//! Messages that may be lost: wake-ups, live progress and slot use. The database has everything that matters, so
//! whoever waits on the bus also reads it again now and then. With Redis down, the hub is slower but still correct.

mod pending;
mod relay;
mod topics;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::sync::{broadcast, mpsc};

use crate::{pending::PendingWakeUps, topics::Topics};

/// How long a waiter goes without a wake-up before it reads the database anyway.
pub const RE_READ: Duration = Duration::from_secs(2);

/// A handle to the bus. Subscribers in this process always hear a message; others do if Redis carries it.
#[derive(Clone, Default)]
pub struct Bus {
    topics: Arc<Topics>,
    relay: Option<mpsc::Sender<(String, Bytes)>>,
    is_cut_off: Arc<AtomicBool>,
    pending: Arc<PendingWakeUps>,
}

/// Messages that a slow subscriber may fall behind by before it loses the oldest.
const SUBSCRIBER_BACKLOG: usize = 32;
/// Messages that may wait for Redis before new ones are dropped.
const RELAY_BACKLOG: usize = 16_384;

impl Bus {
    /// A bus shared through the Redis server at `url`, and the task that keeps it connected. With no URL, the bus stays
    /// within the process.
    pub fn open(url: Option<&str>) -> anyhow::Result<(Self, impl Future<Output = anyhow::Result<()>> + Send + use<>)> {
        // The URL may hold a password, so it stays out of the message.
        let client = url.map(redis::Client::open).transpose();
        let client = client.map_err(|_| anyhow::anyhow!("REDIS_URL must look like redis://HOST:PORT"))?;
        let (sender, outgoing) = mpsc::channel(RELAY_BACKLOG);
        let bus = Self { relay: client.is_some().then_some(sender), ..Self::default() };
        let own = bus.clone();
        let task = async move {
            let relaying = async {
                if let Some(client) = client {
                    relay::run(&client, &own.topics, outgoing, &own.is_cut_off).await;
                }
            };
            tokio::join!(relaying, own.send_pending_wake_ups());
            Ok(())
        };
        Ok((bus, task))
    }

    /// Sends a message to whoever listens. It never waits.
    pub fn publish(&self, topic: &str, message: impl Into<Bytes>) {
        let message = message.into();
        self.send_to_other_processes(topic, message.clone());
        self.topics.deliver(topic, message);
    }

    /// Like [`wake`](Self::wake), but the waiters in this process are given the news itself, which spares them a read.
    pub fn wake_with(&self, topic: &str, news: impl FnOnce() -> Vec<u8>) {
        self.send_to_other_processes(topic, Bytes::new());
        if self.has_listeners(topic) {
            self.topics.deliver(topic, news().into());
        }
    }

    fn send_to_other_processes(&self, topic: &str, message: Bytes) {
        if let Some(relay) = &self.relay {
            let _ = relay.try_send((topic.to_owned(), message));
        }
    }

    /// Tells the waiters on `topic` to read again.
    pub fn wake(&self, topic: &str) {
        self.publish(topic, Bytes::new());
    }

    /// Like [`wake`](Self::wake), a moment later. However often it is called meanwhile, it sends one message.
    pub fn wake_soon(&self, topic: String) {
        self.pending.add(topic);
    }

    async fn send_pending_wake_ups(&self) {
        loop {
            for topic in self.pending.take().await {
                self.wake(&topic);
            }
        }
    }

    /// Whether Redis is down, so that nothing is heard from other processes.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Ordering::Relaxed)
    }

    /// Whether anybody in this process listens to `topic`.
    pub fn has_listeners(&self, topic: &str) -> bool {
        self.topics.lock().contains_key(topic)
    }

    /// Listens to `topic` from now on. Subscribe first and read second, so that nothing falls in between.
    pub fn subscribe(&self, topic: &str) -> Subscription {
        let mut topics = self.topics.lock();
        let sender = topics.entry(topic.to_owned()).or_insert_with(|| broadcast::Sender::new(SUBSCRIBER_BACKLOG));
        Subscription { receiver: sender.subscribe(), topic: topic.to_owned(), topics: self.topics.clone() }
    }
}

/// One listener on one topic.
pub struct Subscription {
    receiver: broadcast::Receiver<Bytes>,
    topic: String,
    topics: Arc<Topics>,
}

impl Subscription {
    /// The next message. An empty one is a wake-up: it also stands for messages that were lost by falling behind, and
    /// comes by itself after [`RE_READ`].
    pub async fn next(&mut self) -> Bytes {
        self.next_within(RE_READ).await
    }

    async fn next_within(&mut self, re_read: Duration) -> Bytes {
        match tokio::time::timeout(re_read, self.receiver.recv()).await {
            Ok(Ok(message)) => message,
            // The subscriber fell behind, or the time is up. Both count as a wake-up.
            Ok(Err(_)) | Err(_) => Bytes::new(),
        }
    }

    /// Waits for a message, however long that takes, and passes over the others that have piled up.
    pub async fn heard(&mut self) {
        let _ = self.receiver.recv().await;
        self.receiver = self.receiver.resubscribe();
    }

    /// Waits for a wake-up, and passes over the others that have piled up.
    pub async fn woken(&mut self) {
        self.woken_within(RE_READ).await;
    }

    /// Like [`woken`](Self::woken), for a waiter that can afford to read less often.
    pub async fn woken_within(&mut self, re_read: Duration) {
        self.next_within(re_read).await;
        self.receiver = self.receiver.resubscribe();
    }
}

/// Like [`Subscription::woken_within`], for whichever of several is woken first.
pub async fn any_woken(subscriptions: &mut [Subscription], re_read: Duration) {
    let mut waits = Vec::with_capacity(subscriptions.len());
    for subscription in subscriptions {
        waits.push(Box::pin(subscription.woken_within(re_read)));
    }
    futures::future::select_all(waits).await;
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.topics.lock();
        // The receiver must go while the lock is held, or two that are dropped together would each see the other.
        // A field cannot be moved out in `drop`, so it is replaced by a receiver of no topic.
        self.receiver = broadcast::channel(1).1;
        if topics.get(&self.topic).is_some_and(|sender| sender.receiver_count() == 0) {
            topics.remove(&self.topic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_topic_reaches_only_its_subscribers_and_goes_with_the_last() {
        let bus = Bus::default();
        let (mut first, mut second) = (bus.subscribe("a"), bus.subscribe("a"));
        bus.publish("b", "other");
        bus.publish("a", "mine");
        assert_eq!((first.next().await, second.next().await), ("mine".into(), "mine".into()));
        drop((first, second));
        assert!(bus.topics.lock().is_empty());
    }

    #[tokio::test]
    async fn redis_carries_a_message_to_another_process_and_echoes_none() {
        let Some(url) = reach_sql::testing::server_url("TEST_REDIS_URL", "Redis") else { return };
        let [here, there] = [(); 2].map(|()| {
            let (bus, task) = Bus::open(Some(&url)).unwrap();
            tokio::spawn(task);
            bus
        });
        let topic = uuid::Uuid::now_v7().to_string();
        let (mut near, mut far) = (here.subscribe(&topic), there.subscribe(&topic));
        // What is sent before both have connected is lost, as it may be.
        let crossed = async {
            for number in 0.. {
                here.publish(&topic, format!("{number}\0"));
                assert_eq!(near.next().await, format!("{number}\0"));
                if let Ok(message) = tokio::time::timeout(Duration::from_millis(50), far.next()).await {
                    assert!(message.ends_with(b"\0"));
                    break;
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(30), crossed).await.unwrap();
        there.publish(&topic, "back");
        while let message = near.next().await
            && message != "back"
        {
            assert!(message.is_empty(), "{message:?} was echoed");
        }
    }
}
