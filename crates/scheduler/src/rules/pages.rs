//! A run as users see it.

use reach_proto::v1::{Node, NodeState, Run, RunNode};

/// A summary with a page of its nodes. `shown` is where they stand, from the place `first` on.
pub fn with_nodes(summary: Run, graph: &[Node], first: usize, shown: impl IntoIterator<Item = RunNode>) -> Run {
    let mut nodes = Vec::new();
    for (written, mut node) in graph[first..].iter().zip(shown) {
        if node.state() == NodeState::Pending {
            node.reason = "its parents have not all ended".to_owned();
        }
        node.id = written.id.clone();
        node.intent = written.intent.clone();
        node.idempotency_key = written.idempotency_key.clone();
        node.task = written.task.clone();
        node.depends_on = written.depends_on.clone();
        nodes.push(node);
    }
    let end = first + nodes.len();
    let next_page_token = if end < graph.len() { end.to_string() } else { String::new() };
    Run { nodes, next_page_token, ..summary }
}
