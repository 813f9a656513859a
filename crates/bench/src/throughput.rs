//! Calls and graph steps a second, with an agent that does no work.

use std::{cell::Cell, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use reach_bench::{SKILL, Work, load, timed};
use serde_json::json;

use crate::{hub::Hub, show};

/// How many operations in flight keep a hub busy, and what its rate counts.
fn busy(work: Work) -> (usize, &'static str) {
    match work {
        Work::Calls => (1024, "calls"),
        Work::Graphs => (256, "steps"),
    }
}

pub async fn run(hub: &Hub, work: Work, duration: Duration) -> anyhow::Result<()> {
    let (_worker, client) = (hub.worker("rate", [SKILL.into()]).await?, hub.client("rate", "lead")?);
    let ((many, unit), once) = (busy(work), async |_| timed(work.once(&client, "")).await);
    show("one at a time", load(1, duration, once).await?);
    let (cpu_before, bytes_before) = (hub.cpu_seconds().await?, hub.bytes_written().await?);
    let times = load(many, duration, once).await?;
    show(&format!("{many} in flight"), format!("{:.0} {unit}/s; {times}", times.per_second() * work.steps() as f64));
    let count = (times.count() * work.steps()) as f64;
    let cost =
        |((name, after), (_, before)): ((&str, f64), _)| format!("{name} {:.0} µs", (after - before) / count * 1e6);
    let costs: Vec<_> = hub.cpu_seconds().await?.into_iter().zip(cpu_before).map(cost).collect();
    let kilobytes = (hub.bytes_written().await? - bytes_before) / count / 1000.0;
    show(&format!("the cost of each of those {unit}"), format!("{}; {kilobytes:.1} kB written", costs.join(", ")));
    Ok(())
}

/// The rates on an empty store, and again once it holds `calls` calls, of which six in ten are the steps of runs.
pub async fn stored(hub: &Hub, duration: Duration, calls: usize) -> anyhow::Result<()> {
    let (_worker, client) = (hub.worker("stored", [SKILL.into()]).await?, hub.client("stored", "lead")?);
    // Callers' own keys fall all over the index, where the SDK's are in order of time.
    let count = Cell::new(0_u128);
    let scattered = async || {
        let key = count.replace(count.get() + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        client.call(SKILL, &json!({"text": ""})).key(&format!("{key:032x}")).response().await.map(drop)
    };
    let rate = async |work: Work| {
        let times = load(busy(work).0, duration, async |_| timed(work.once(&client, "")).await).await?;
        anyhow::Ok(times.per_second() * work.steps() as f64)
    };
    let rates = async || {
        let own_keys = load(busy(Work::Calls).0, duration, async |_| timed(scattered()).await).await?;
        anyhow::Ok([own_keys.per_second(), rate(Work::Calls).await?, rate(Work::Graphs).await?])
    };
    let empty = rates().await?;
    let runs = stream::iter(0..calls / 10).map(|_| Work::Graphs.once(&client, ""));
    runs.buffer_unordered(busy(Work::Graphs).0).try_collect::<()>().await?;
    let others = stream::iter(0..calls * 4 / 10).map(|_| scattered());
    others.buffer_unordered(busy(Work::Calls).0).try_collect::<()>().await?;
    for ((what, empty), full) in ["calls with scattered keys", "calls", "steps"].iter().zip(empty).zip(rates().await?) {
        show(
            &format!("{what}, before and after {calls} calls"),
            format!("{empty:.0}/s and {full:.0}/s ({:.2} times)", full / empty),
        );
    }
    Ok(())
}
