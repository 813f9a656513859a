//! The limit on stored calls. Counting them reads an index, so it is done seldom, and starts are added up in between.

use std::time::{Duration, Instant};

use reach_proto::Error;
use tokio::sync::Mutex;

use crate::store::Ledger;

/// How old a count may be, since other routers start calls too.
const MAX_AGE: Duration = Duration::from_secs(60);
/// At the limit, the pause between two counts is this many times as long as a count.
const PAUSE_FACTOR: u32 = 10;

pub struct StoredCallsLimit {
    ledger: Ledger,
    max: usize,
    count: Mutex<Option<Count>>,
}

struct Count {
    /// The open calls at that time, with every start since. It errs upward, since some of those have ended.
    calls: usize,
    made_at: Instant,
    took: Duration,
}

impl StoredCallsLimit {
    pub fn new(ledger: Ledger, max: usize) -> Self {
        Self { ledger, max, count: Mutex::default() }
    }

    /// Counts one more started call, or refuses it.
    pub async fn admit(&self) -> Result<(), Error> {
        let max = self.max;
        let mut count = self.count.lock().await;
        count.take_if(|count| {
            count.made_at.elapsed() > if count.calls >= max { count.took * PAUSE_FACTOR } else { MAX_AGE }
        });
        let count = match &mut *count {
            Some(count) => count,
            outdated => outdated.insert(Box::pin(self.count_now()).await?),
        };
        if count.calls >= max {
            return Err(Error::limit(format!("the hub has {max} stored calls"), "max_stored_calls", max));
        }
        count.calls += 1;
        Ok(())
    }

    async fn count_now(&self) -> Result<Count, Error> {
        let began_at = Instant::now();
        let calls = self.ledger.count_open_calls().await? as usize;
        Ok(Count { calls, made_at: Instant::now(), took: began_at.elapsed() })
    }
}
