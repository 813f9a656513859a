//! How soon a chunk reaches its reader while many calls stream.

use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use futures::{TryStreamExt, future::try_join_all};
use reach_bench::Times;
use reach_sdk::{Agent, Client, Context, Failure, v1::watch_call_response::Event};

use crate::{hub::Hub, show};

const CHUNKS_A_SECOND: u32 = 50;

pub async fn run(hub: &Hub, duration: Duration, calls: usize) -> anyhow::Result<()> {
    let mut config = hub.config("streams", "worker");
    config.max_task_concurrency = Some(calls as i32);
    let _worker = Agent::new(config)?.skill("speak", speak).connect().await?;
    let client = hub.client("streams", "lead")?;
    let chunks = (duration.as_secs_f64() * f64::from(CHUNKS_A_SECOND)).ceil() as usize;

    let began = Instant::now();
    let delays = try_join_all((0..calls).map(|_| read_one(&client, chunks))).await?.concat();
    let times = Times::new(delays, began.elapsed());
    show(&format!("a chunk to its reader, of {calls} calls with {CHUNKS_A_SECOND} a second"), times);
    Ok(())
}

/// Each chunk is the time at which it was emitted. It starts once it is told that it has a reader.
async fn speak(chunks: usize, context: Context) -> Result<(), Failure> {
    context.emit(&SystemTime::now())?;
    context.receive::<bool>(None).await?;
    let speaking = context.step("model", async |context| {
        let mut ticks = tokio::time::interval(Duration::from_secs(1) / CHUNKS_A_SECOND);
        for _ in 0..chunks {
            ticks.tick().await;
            context.emit(&SystemTime::now())?;
        }
        Ok(())
    });
    Ok(speaking.await?)
}

/// Gives how long each chunk took.
async fn read_one(client: &Client, chunks: usize) -> anyhow::Result<Vec<Duration>> {
    let key = client.start_call("speak", &chunks).await?.idempotency_key;
    let mut events = std::pin::pin!(client.watch_call(&key, false));
    events.try_next().await?;
    client.send_to_call(&key, &true).await?;
    let mut delays = Vec::new();
    while let Some(response) = events.try_next().await? {
        if let Some(Event::Chunk(chunk)) = response.event {
            let emitted_at: SystemTime = serde_json::from_str(&chunk.data.unwrap_or_default().text)?;
            delays.push(emitted_at.elapsed().unwrap_or_default());
        }
    }
    ensure!(delays.len() == chunks, "a reader got {} of {chunks} chunks", delays.len());
    Ok(delays)
}
