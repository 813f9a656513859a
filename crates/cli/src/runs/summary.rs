//! The summary of a run: its state, and the outputs of its last nodes.

use std::collections::HashSet;

use reach_json::{Tree, clip};
use reach_proto::{Json, v1};

use super::state::run_state;
use crate::{
    accounting,
    terminal::{between, short},
};

/// How many outputs a summary lists.
const MAX_OUTPUTS: usize = 10;

/// The most of one output that is shown to a person.
const MAX_OUTPUT_BYTES: usize = 16 << 10;

pub fn heading(run: &v1::Run) -> Vec<String> {
    let mut title = format!("run {}", run.run_id);
    if !run.graph_name.is_empty() {
        title += &format!(" ({})", short(&run.graph_name, 40));
    }
    if run.graph_version > 0 {
        title += &format!(", version {}", run.graph_version);
    }
    title += &format!(": {}", run_state(run));
    if run.open {
        title += ", and open for more nodes";
    }
    if run.finished_at.is_some() {
        title += &format!(" after {}", between(run.created_at, run.finished_at));
    }
    let mut lines = vec![title, format!("  trace {}", run.trace_id)];
    lines.extend(accounting::describe(&run.labels, &run.usage, &run.budget));
    if let Some(error) = &run.error {
        lines.push(format!("  {}", short(&error.to_string(), 2000)));
    }
    lines
}

/// The fields of the run's own output, or else the outputs of the nodes that nothing depends on.
pub fn outputs(run: &v1::Run) -> Vec<String> {
    if let Some(output) = Json::given(&run.output) {
        return Tree::new(output).fields().flat_map(|(name, value)| output_lines(name, value.text())).collect();
    }
    let parents: HashSet<_> = run.nodes.iter().flat_map(|node| &node.depends_on).collect();
    let mut outputs = Vec::new();
    for node in &run.nodes {
        if !parents.contains(&node.id)
            && let Some(output) = Json::given(&node.output)
        {
            outputs.push((&node.id, output));
        }
    }
    let mut lines = Vec::new();
    for (id, output) in outputs.iter().take(MAX_OUTPUTS) {
        lines.extend(output_lines(id, output));
    }
    if outputs.len() > MAX_OUTPUTS {
        lines.push(format!("  and {} more; --json gives them all", outputs.len() - MAX_OUTPUTS));
    }
    lines
}

/// A text of several lines goes below its node's id. Any other output goes beside it, as JSON.
fn output_lines(id: &str, output: &str) -> Vec<String> {
    let value = Tree::new(output);
    let Some(text) = value.as_str().filter(|text| text.contains('\n')) else {
        let one_line = output.replace(['\r', '\n'], "");
        return vec![format!("  {id}: {}", clip(&one_line, MAX_OUTPUT_BYTES))];
    };
    let mut lines = vec![format!("  {id}:")];
    for line in clip(&text, MAX_OUTPUT_BYTES).lines() {
        lines.push(format!("    {line}"));
    }
    lines
}
