//! Calls and graph steps a second, with an agent that does no work.

use std::time::Duration;

use serde_json::json;

use crate::{
    hub::Hub,
    measure::{load, show, timed},
};

const STEPS: usize = 6;

pub async fn calls(hub: &Hub, duration: Duration) -> anyhow::Result<()> {
    let (_worker, client) = (hub.worker("calls", ["no_op".into()]).await?, hub.client("calls", "lead")?);
    for in_flight in [1, 256] {
        let times =
            load(in_flight, duration, async |n| timed(client.call("no_op", &json!({"n": n})).response()).await).await?;
        show(&format!("calls, {in_flight} in flight"), format!("{:.0} calls/s; {times}", times.per_second()));
    }
    Ok(())
}

pub async fn graphs(hub: &Hub, duration: Duration) -> anyhow::Result<()> {
    let (_worker, client) = (hub.worker("graphs", ["no_op".into()]).await?, hub.client("graphs", "lead")?);
    let node = |step: usize| {
        let parents: Vec<_> = step.checked_sub(1).iter().map(|parent| format!("step{parent}")).collect();
        json!({"id": format!("step{step}"), "intent": "no_op", "payload": {"n": step}, "depends_on": parents})
    };
    let graph = json!({"nodes": (0..STEPS).map(node).collect::<Vec<_>>()});
    let run = async || client.wait_for_completion(&client.create_task_graph(&graph).await?.run_id).await;
    for in_flight in [1, 256] {
        let times = load(in_flight, duration, async |_| timed(run()).await).await?;
        let steps = times.per_second() * STEPS as f64;
        show(&format!("runs of {STEPS} steps, {in_flight} in flight"), format!("{steps:.0} steps/s; a run: {times}"));
    }
    Ok(())
}
