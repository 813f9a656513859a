//! Closed-loop load, and how its times are shown.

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
    let (began, count) = (Instant::now(), Cell::new(0));
    let lanes = (0..in_flight).map(|_| async {
        let mut times = Vec::new();
        while times.is_empty() || began.elapsed() < duration {
            times.push(operation(count.replace(count.get() + 1)).await?);
        }
        anyhow::Ok(times)
    });
    let mut sorted = try_join_all(lanes).await?.concat();
    sorted.sort();
    Ok(Times { sorted, elapsed: began.elapsed() })
}

/// How long something takes to succeed.
pub async fn timed<T, E: Into<anyhow::Error>>(work: impl Future<Output = Result<T, E>>) -> anyhow::Result<Duration> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed()).map_err(Into::into)
}

pub fn show(what: &str, figure: impl fmt::Display) {
    println!("  {what:<52}{figure}");
}

impl Times {
    pub fn count(&self) -> usize {
        self.sorted.len()
    }

    pub fn per_second(&self) -> f64 {
        self.sorted.len() as f64 / self.elapsed.as_secs_f64()
    }
}

impl fmt::Display for Times {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |percent: usize| self.sorted[(self.sorted.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
        write!(out, "median {:.2} ms, p99 {:.2} ms", ms(50), ms(99))
    }
}
