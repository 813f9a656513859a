//! What a `concurrency` costs: with a value for each call, and with all calls in one queue.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use reach_bench::{SLOTS, timed};
use reach_sdk::{Client, Skill};
use serde_json::json;

use crate::{hub::Hub, show};

pub async fn run(hub: &Hub, keys: usize) -> anyhow::Result<()> {
    let _worker = hub.worker("limits", ["plain".into(), Skill::from("limited").concurrency(1, "key")]).await?;
    let client = hub.client("limits", "lead")?;
    let rate = |calls: usize, took: Duration| calls as f64 / took.as_secs_f64();

    // The plain calls are on both sides, since a store slows as it fills.
    let before = make_calls(&client, "plain", keys / 2, |number| number).await?;
    let limited = rate(keys, make_calls(&client, "limited", keys, |number| number).await?);
    let plain = rate(keys, before + make_calls(&client, "plain", keys / 2, |number| number).await?);
    show(
        &format!("plain calls, and {keys} that each have a limit"),
        format!("{plain:.0} and {limited:.0} calls/s ({:.2} times)", limited / plain),
    );

    let calls = (keys / 50).max(1);
    let took = make_calls(&client, "limited", calls, |_| 0).await?;
    show("calls that take turns under one limit of 1", format!("{:.0} calls/s", rate(calls, took)));
    Ok(())
}

async fn make_calls(
    client: &Client,
    skill: &str,
    count: usize,
    key_of: fn(usize) -> usize,
) -> anyhow::Result<Duration> {
    let calls = stream::iter(0..count).map(|number| client.call(skill, &json!({"key": key_of(number)})).response());
    timed(calls.buffer_unordered(SLOTS as usize).try_for_each(async |_| Ok(()))).await
}
