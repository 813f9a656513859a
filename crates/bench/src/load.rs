//! Closed-loop load, and its times.

use std::{
    cell::Cell,
    fmt,
    time::{Duration, Instant},
};

use futures::future::try_join_all;

/// The time that each operation took, in order of size.
pub struct Times {
    sorted: Vec<Duration>,
    elapsed: Duration,
}

/// Keeps `in_flight` operations going. Each gets a number of its own, and gives the time that counts for it.
pub async fn load(
    in_flight: usize,
    duration: Duration,
    operation: impl AsyncFn(usize) -> anyhow::Result<Duration>,
) -> anyhow::Result<Times> {
    let began = Instant::now();
    let count = Cell::new(0);
    let lanes = (0..in_flight).map(|_| async {
        let mut times = Vec::new();
        while times.is_empty() || began.elapsed() < duration {
            times.push(operation(count.replace(count.get() + 1)).await?);
        }
        anyhow::Ok(times)
    });
    let times = try_join_all(lanes).await?.concat();
    Ok(Times::new(times, began.elapsed()))
}

/// How long something takes to succeed.
pub async fn timed<T, E: Into<anyhow::Error>>(work: impl Future<Output = Result<T, E>>) -> anyhow::Result<Duration> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed()).map_err(Into::into)
}

impl Times {
    /// The times of the operations that ended within `elapsed`.
    pub fn new(mut times: Vec<Duration>, elapsed: Duration) -> Self {
        times.sort();
        Self { sorted: times, elapsed }
    }

    /// How many operations ended.
    pub fn count(&self) -> usize {
        self.sorted.len()
    }

    /// How many ended each second.
    pub fn per_second(&self) -> f64 {
        self.sorted.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// The milliseconds within which this share of them ended.
    pub fn percentile_ms(&self, percent: usize) -> f64 {
        self.sorted[(self.sorted.len() * percent).div_ceil(100).max(1) - 1].as_secs_f64() * 1000.0
    }
}

impl fmt::Display for Times {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "median {:.2} ms, p99 {:.2} ms", self.percentile_ms(50), self.percentile_ms(99))
    }
}
