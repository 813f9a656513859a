//! What schedules cost while none is due, what an added node costs as its run grows, and the rates of tasks and child runs.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use reach_bench::{load, timed};
use reach_sdk::{
    Client,
    v1::{NewTask, TaskOutcome},
};
use serde_json::json;

use crate::{hub::Hub, show};

const SMALL_BOARD: usize = 100;
const TIMED_ADDITIONS: usize = 101;
const TASKS_IN_ONE_ADDITION: usize = 1000;
const IN_FLIGHT: usize = 16;

pub async fn schedules(hub: &Hub, duration: Duration, count: usize) -> anyhow::Result<()> {
    let lead = hub.client("schedules", "lead")?;
    let percent_before = hub.percent_of_a_core(duration).await?;
    let megabytes_before = hub.megabytes()?;
    let save = async |number: usize| {
        let schedule = json!({"cron": "0 3 29 2 *", "timezone": "Europe/Oslo"});
        let nodes = json!([{"id": "work", "intent": "no_op"}]);
        lead.save_graph(&json!({"graph_name": format!("g{number}"), "schedule": schedule, "nodes": nodes})).await
    };
    let saving = stream::iter(0..count).map(&save).buffer_unordered(IN_FLIGHT).try_for_each(async |_| Ok(()));
    show(&format!("saving {count} graphs"), format!("{:.1} s", timed(saving).await?.as_secs_f64()));
    // The database tidies up after the writes.
    tokio::time::sleep(duration).await;
    let percent = hub.percent_of_a_core(3 * duration).await?;
    show(
        &format!("no schedules, and {count} of which none is due"),
        format!(
            "{percent_before:.1} and {percent:.1}% of a core; {megabytes_before:.0} and {:.0} MB",
            hub.megabytes()?
        ),
    );
    Ok(())
}

pub async fn boards(hub: &Hub, duration: Duration, large: usize) -> anyhow::Result<()> {
    let lead = hub.client("boards", "lead")?;
    let small_ms = median_addition_ms(&lead, "small", SMALL_BOARD).await?;
    let large_ms = median_addition_ms(&lead, "large", large).await?;
    show(
        &format!("adding a node to a run of {SMALL_BOARD}, and of {large}"),
        format!("{small_ms:.2} and {large_ms:.2} ms ({:.2} times)", large_ms / small_ms),
    );

    let one_task = async |number: usize| {
        lead.add_tasks(vec![NewTask { id: format!("t{number}"), ..Default::default() }], "busy").await?;
        let task = lead.claim_task(None, duration, "busy").await?.unwrap_or_default();
        lead.finish_task(&task.id, TaskOutcome::Done, &number, "busy").await
    };
    let tasks = load(IN_FLIGHT, duration, async |number| timed(one_task(number)).await).await?.count();
    show(
        "tasks that are added, claimed and finished",
        format!("{:.0} a second", tasks as f64 / duration.as_secs_f64()),
    );

    let _worker = hub.worker("boards", ["no_op".into()]).await?;
    lead.save_graph(&json!({"graph_name": "child", "nodes": [{"id": "work", "intent": "no_op"}]})).await?;
    let calls =
        load(IN_FLIGHT, duration, async |_| timed(lead.call("child", &json!({})).response()).await).await?.count();
    show("calls of a saved graph of one node", format!("{:.0} a second", calls as f64 / duration.as_secs_f64()));
    Ok(())
}

/// Fills a board with a chain of `size` tasks, and times the addition of single ones.
async fn median_addition_ms(lead: &Client, board: &str, size: usize) -> anyhow::Result<f64> {
    let task = |number: usize| NewTask {
        id: format!("t{number}"),
        depends_on: number.checked_sub(1).iter().map(|parent| format!("t{parent}")).collect(),
        ..Default::default()
    };
    for first in (0..size).step_by(TASKS_IN_ONE_ADDITION) {
        lead.add_tasks((first..size.min(first + TASKS_IN_ONE_ADDITION)).map(task).collect(), board).await?;
    }
    let mut times = Vec::new();
    for number in size..size + TIMED_ADDITIONS {
        times.push(timed(lead.add_tasks(vec![task(number)], board)).await?);
    }
    times.sort();
    Ok(times[TIMED_ADDITIONS / 2].as_secs_f64() * 1000.0)
}
