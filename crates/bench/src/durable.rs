//! What durable handlers cost while they sleep, how punctually they wake, and how soon a long journal is replayed.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reach_bench::{load, timed};
use reach_sdk::{
    Agent, Client, Context, Failure, Skill,
    v1::{CallResponse, CallState, GetCallRequest},
};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{hub::Hub, show};

const STARTS_IN_FLIGHT: usize = 1024;
const SHORT_SLEEP: Duration = Duration::from_millis(500);
const LONG_SLEEP: Duration = Duration::from_secs(30 * 86_400);
const POLL_PAUSE: Duration = Duration::from_millis(20);

pub async fn run(hub: &Hub, duration: Duration, sleepers: usize) -> anyhow::Result<()> {
    // It gains a permit for each handler that goes to sleep for long.
    let fallen_asleep = Arc::new(Semaphore::new(0));
    let counter = fallen_asleep.clone();
    let unloaded_at_once = |name| Skill::from(name).suspend_after_ms(0);
    let agent = Agent::new(hub.config("durable", "worker"))?
        .skill(unloaded_at_once("nap"), nap)
        .skill(unloaded_at_once("long_loop"), long_loop)
        .skill("hibernate", move |_: Value, context: Context| {
            counter.add_permits(1);
            async move { Ok(context.sleep(LONG_SLEEP).await?) }
        });
    let _worker = agent.connect().await?;
    let client = hub.client("durable", "lead")?;

    let megabytes_before = hub.megabytes()?;
    let percent_before = hub.percent_of_a_core(duration).await?;
    let fall_asleep = async |_| {
        let key = client.start_call("hibernate", &()).await?.idempotency_key;
        fallen_asleep.acquire().await?.forget();
        anyhow::Ok(key)
    };
    let keys = stream::iter(0..sleepers).map(&fall_asleep).buffer_unordered(STARTS_IN_FLIGHT);
    let all_asleep = async {
        let last = keys.try_fold(None, async |_, key| Ok(Some(key))).await?.context("no call was started")?;
        wait_until_suspended(&client, &last).await
    };
    let took = timed(all_asleep).await?;
    show("calls that are started, sleep and are suspended", format!("{:.0}/s", sleepers as f64 / took.as_secs_f64()));
    // The database tidies up after the writes.
    tokio::time::sleep(6 * duration).await;
    let percent = hub.percent_of_a_core(3 * duration).await?;
    let megabytes = hub.megabytes()?;
    show(
        &format!("no sleeping calls, and {sleepers}"),
        format!("{percent_before:.1} and {percent:.1}% of a core; {megabytes_before:.0} and {megabytes:.0} MB"),
    );

    show(
        "among those, how late a suspended sleeper wakes",
        load(8, duration, async |_| lateness(&client).await).await?,
    );
    let steps = (sleepers / 100).max(10);
    for steps in [steps / 10, steps] {
        let took = resume_time(&client, steps).await?;
        show(&format!("a journal of {steps} steps resumes"), format!("{:.0} ms", took.as_secs_f64() * 1000.0));
    }
    Ok(())
}

/// Gives when it woke.
async fn nap(_: Value, context: Context) -> Result<SystemTime, Failure> {
    context.sleep(SHORT_SLEEP).await?;
    Ok(SystemTime::now())
}

async fn long_loop(steps: usize, context: Context) -> Result<usize, Failure> {
    let mut count = 0;
    for _ in 0..steps {
        (count, _) = context.step("count", async |_| Ok((count + 1, "x".repeat(200)))).await?;
    }
    context.receive::<bool>(None).await?;
    Ok(count)
}

async fn lateness(client: &Client) -> anyhow::Result<Duration> {
    let call = client.call("nap", &()).response().await?;
    let woke_at: SystemTime = serde_json::from_str(&call.result.context("the call has no result")?.text)?;
    let journal = client.get_journal(&call.idempotency_key).await?;
    let due_at = journal.first().and_then(|sleep| sleep.due_at).context("the journal has no sleep")?;
    Ok(woke_at.duration_since(SystemTime::try_from(due_at)?).unwrap_or_default())
}

/// From the message that wakes a suspended call to its result.
async fn resume_time(client: &Client, steps: usize) -> anyhow::Result<Duration> {
    let key = client.start_call("long_loop", &steps).await?.idempotency_key;
    wait_until_suspended(client, &key).await?;
    timed(async {
        client.send_to_call(&key, &true).await?;
        let result = get_call(client, &key, 25_000).await?.result.map(|result| result.text);
        ensure!(result == Some(steps.to_string()), "the loop gave {result:?}");
        Ok(())
    })
    .await
}

async fn wait_until_suspended(client: &Client, key: &str) -> anyhow::Result<()> {
    loop {
        match get_call(client, key, 0).await?.state() {
            CallState::Suspended => return Ok(()),
            state => ensure!(!state.has_ended(), "a call has ended in place of being suspended"),
        }
        tokio::time::sleep(POLL_PAUSE).await;
    }
}

async fn get_call(client: &Client, key: &str, wait_ms: i64) -> anyhow::Result<CallResponse> {
    Ok(client.send(GetCallRequest { idempotency_key: key.to_owned(), wait_ms }).await?)
}
