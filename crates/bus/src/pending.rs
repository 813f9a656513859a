//! Wake-ups that are gathered for a moment, so that busy work causes few messages.

use std::{collections::HashSet, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

const GATHERING_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct PendingWakeUps {
    topics: Mutex<HashSet<String>>,
    has_topics: Notify,
}

impl PendingWakeUps {
    pub fn add(&self, topic: String) {
        let mut topics = self.topics.lock();
        if topics.is_empty() {
            self.has_topics.notify_one();
        }
        topics.insert(topic);
    }

    /// Waits for a topic, and gives it with those that follow within a moment.
    pub async fn take(&self) -> HashSet<String> {
        self.has_topics.notified().await;
        tokio::time::sleep(GATHERING_TIME).await;
        std::mem::take(&mut *self.topics.lock())
    }
}
