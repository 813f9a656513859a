//! A run's events as they happen, on standard error: a line for each step, and on a terminal a live bar.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::Duration,
};

use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use reach_proto::time::{Micros, micros};
use reach_sdk::{Client, Error, v1};

use super::state::node_state;
use crate::terminal::{plain, short};

/// A run with more nodes than this gets a line only for what goes wrong or asks somebody.
const FEW_NODES: i32 = 100;

/// What the events so far say of a run's nodes.
#[derive(Default)]
struct Nodes {
    ended: HashSet<String>,
    fan_outs: HashMap<String, FanOut>,
}

#[derive(Default)]
struct FanOut {
    item_count: i32,
    succeeded: HashSet<i32>,
}

impl Nodes {
    fn record(&mut self, event: &v1::RunEvent) {
        if event.item.is_none() {
            if event.state().has_ended() {
                self.ended.insert(event.node_id.clone());
            } else {
                // A retry starts a node again after it has ended.
                self.ended.remove(&event.node_id);
            }
        }
        if event.items > 0 {
            self.fan_outs.entry(event.node_id.clone()).or_default().item_count = event.items;
        }
        if event.state() == v1::NodeState::Succeeded
            && let Some(item) = event.item
            && let Some(fan_out) = self.fan_outs.get_mut(&event.node_id)
        {
            fan_out.succeeded.insert(item);
        }
    }

    /// Says how far a fan-out has come. Any other node has no items.
    fn items_done(&self, node_id: &str) -> Option<String> {
        let fan_out = self.fan_outs.get(node_id)?;
        Some(format!("{} of {} items done", fan_out.succeeded.len(), fan_out.item_count))
    }
}

/// Shows the run's events until it ends. Those up to `since` move the bar, but print no line.
pub async fn show(run: &v1::Run, since: Option<Micros>, client: &Client) -> Result<(), Error> {
    let bar = progress_bar(run);
    bar.suspend(|| eprintln!("following run {}", run.run_id));
    let mut events =
        pin!(client.watch(v1::WatchRunRequest { run_id: run.run_id.clone(), after_seq: 0, stored_only: false }));
    let mut nodes = Nodes::default();
    while let Some(event) = events.try_next().await? {
        let node = match event.item {
            Some(item) => format!("{}[{item}]", event.node_id),
            None => event.node_id.clone(),
        };
        if let Some(progress) = &event.progress {
            bar.set_message(short(&format!("{node}: {}", progress.note), 200));
            continue;
        }
        if event.node_id.is_empty() {
            continue;
        }
        nodes.record(&event);
        if event.item.is_none() {
            let ended = nodes.ended.len() as u64;
            // An open run may have been given more nodes.
            bar.set_length(ended.max(bar.length().unwrap_or(0)));
            bar.set_position(ended);
        }
        let line = describe(&node, &event, nodes.items_done(&event.node_id));
        if deserves_a_line(run, &event) && event.at.map(micros) > since {
            bar.suspend(|| eprintln!("  {line}"));
        }
        bar.set_message(line);
    }
    Ok(())
}

fn progress_bar(run: &v1::Run) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}").expect("it is valid");
    let bar = ProgressBar::new(run.node_count.try_into().unwrap_or(0)).with_style(style);
    let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

fn deserves_a_line(run: &v1::Run, event: &v1::RunEvent) -> bool {
    if event.error.is_some() || !event.req_id.is_empty() {
        return true;
    }
    if run.node_count > FEW_NODES || event.item.is_some() {
        return false;
    }
    event.state() > v1::NodeState::Ready || !event.reason.is_empty()
}

fn describe(node: &str, event: &v1::RunEvent, items: Option<String>) -> String {
    let mut line = format!("{node}: {}", node_state(event.state));
    if !event.agent_id.is_empty() {
        line += &format!(" on {}", event.agent_id);
    }
    // A fan-out's attempts are those of all its items.
    if event.attempts > 1 && (items.is_none() || event.item.is_some()) {
        line += &format!(", {} attempts", event.attempts);
    }
    if let Some(items) = items {
        line += &format!(", {items}");
    }
    let error = event.error.as_ref().map(ToString::to_string).unwrap_or_default();
    // A reason already names its request, so the request's id is shown only when there is no reason.
    let reason = if event.reason.is_empty() { &event.req_id } else { &event.reason };
    for detail in [reason, &error] {
        if !detail.is_empty() {
            line += &format!("; {}", short(detail, 400));
        }
    }
    plain(&line)
}
