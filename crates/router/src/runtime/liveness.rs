//! When each agent was last heard. Any bytes count, so a large frame on a slow connection loses nobody.

use std::{
    collections::HashMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reach_proto::{ids::ConnectionId, internal::SilentAgent};

use crate::rules::{AgentId, Directory};

/// The latest stream of each agent that this router answers for, open or not.
#[derive(Default)]
pub struct Liveness(Mutex<HashMap<AgentId, Watched>>);

pub struct Watched {
    pub connection: ConnectionId,
    pub last_heard: LastHeard,
    pub timeout_ms: i64,
}

/// A handle to when one stream was last heard.
#[derive(Clone)]
pub struct LastHeard(Arc<Mutex<Silences>>);

struct Silences {
    current_since: Instant,
    longest: Duration,
}

impl Default for LastHeard {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Silences { current_since: Instant::now(), longest: Duration::ZERO })))
    }
}

impl LastHeard {
    pub fn hear(&self) {
        let mut silences = self.0.lock();
        silences.longest = silences.longest.max(silences.current_since.elapsed());
        silences.current_since = Instant::now();
    }

    /// The longest time for which the stream has gone unheard, up to its latest bytes.
    pub fn longest_silence(&self) -> Duration {
        self.0.lock().longest
    }

    /// An agent sends nothing until it is welcomed, so the time that its `greeting` takes does not count as silence.
    pub async fn not_counting<T>(&self, greeting: impl Future<Output = T>) -> T {
        let mut greeting = pin!(greeting);
        loop {
            let ended = tokio::time::timeout(Duration::from_millis(50), &mut greeting).await;
            self.0.lock().current_since = Instant::now();
            if let Ok(output) = ended {
                return output;
            }
        }
    }
}

impl Liveness {
    pub fn watch(&self, agent: AgentId, stream: Watched) {
        let mut streams = self.0.lock();
        if streams.get(&agent).is_none_or(|known| known.connection < stream.connection) {
            streams.insert(agent, stream);
        }
    }

    /// The agents that have gone unheard past their timeouts. The registry decides whether they are lost.
    pub fn silent_agents(&self, directory: &Directory) -> Vec<SilentAgent> {
        let now = Instant::now();
        let mut silent = Vec::new();
        self.0.lock().retain(|agent, Watched { connection, last_heard, timeout_ms }| {
            let silent_ms = now.duration_since(last_heard.0.lock().current_since).as_millis() as i64;
            if silent_ms < *timeout_ms {
                return true;
            }
            if directory.live_entry(agent).is_none_or(|entry| entry.connection != *connection) {
                return !directory.knows_of(*connection);
            }
            let team = agent.team.to_string();
            silent.push(SilentAgent { team, agent_id: agent.name.to_string(), connection: connection.0, silent_ms });
            true
        });
        silent
    }
}
