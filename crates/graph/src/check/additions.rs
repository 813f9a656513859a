//! Checks the nodes that are added to an open run. The work depends on them, and not on how many the run has.

use std::collections::HashSet;

use prost::Message;
use reach_json::Faults;
use reach_proto::{Code, Error, v1};

use super::checker::{Checker, edge_count};
use crate::{Graph, Limits, graph::Node, order};

/// Up to this many reads from beyond a node's parents are each searched for. More take one pass over the whole graph.
const SEARCHED_READS: usize = 32;

impl Graph {
    /// Adds all of the nodes, or none. The run's fan-outs have `items`, which count as nodes.
    pub fn add(&mut self, written: &[v1::Node], items: usize, limits: &Limits) -> Result<(), Error> {
        let edges = self.edges + edge_count(written);
        let bytes = self.bytes + written.iter().map(Message::encoded_len).sum::<usize>();
        check_room(self.nodes.len() + items + written.len(), limits.nodes, "nodes", "max_graph_nodes")?;
        check_room(edges, limits.edges, "edges", "max_graph_edges")?;
        check_room(bytes, limits.graph_bytes, "bytes of nodes", "max_graph_bytes")?;

        let first = self.nodes.len();
        let mut faults = Faults::default();
        let mut checker = Checker::after(std::mem::take(&mut self.ids), limits, &mut faults);
        let checked = checker.append(&mut self.nodes, written);
        let has_expressions = checker.has_expressions;
        self.ids = checker.ids;
        let checked = checked.and(faults.or(()).map_err(|faults| Code::InvalidGraph.faults("the addition", &faults)));
        if let Err(refusal) = checked {
            self.nodes.truncate(first);
            for node in written {
                if self.ids.get(&node.id).is_some_and(|place| *place >= first) {
                    self.ids.remove(&node.id);
                }
            }
            return Err(refusal);
        }
        order::link_children(&mut self.nodes, first);
        self.has_expressions |= has_expressions;
        self.has_tasks |= written.iter().any(|node| node.task.is_some());
        self.edges = edges;
        self.bytes = bytes;
        Ok(())
    }
}

impl Checker<'_> {
    /// Pushes the new nodes on `nodes`. Their parents do not list them as children yet.
    fn append(&mut self, nodes: &mut Vec<Node>, written: &[v1::Node]) -> Result<(), Error> {
        if written.is_empty() {
            self.faults.add_missing("nodes", "must list at least one node");
        }
        let first = nodes.len();
        self.add_ids(written);
        for (index, node) in written.iter().enumerate() {
            nodes.push(self.node(index, node, None)?);
        }

        // No earlier node depends on a new one, so a cycle can only be among the new ones.
        let mut among_themselves = Vec::new();
        for node in &nodes[first..] {
            let parents = node.parents.iter().filter_map(|parent| parent.checked_sub(first)).collect();
            among_themselves.push(Node { parents, ..Node::with_only_id(&node.id) });
        }
        order::link_children(&mut among_themselves, 0);
        let new_in_order = order::sorted(&among_themselves);
        self.check_cycles(&among_themselves, &new_in_order);

        let is_far = |(reader, target): &(usize, usize)| !nodes[*reader].parents.contains(target);
        let mut wrong: HashSet<_> = self.read_pairs().filter(is_far).collect();
        if wrong.len() <= SEARCHED_READS {
            wrong.retain(|(reader, target)| !order::is_ancestor(nodes, *target, *reader));
        } else {
            let mut sorted = order::sorted(&nodes[..first]);
            sorted.extend(new_in_order.iter().map(|node| first + node));
            wrong = order::not_ancestors(nodes, &sorted, wrong.into_iter());
        }
        self.refuse_reads(nodes, &wrong);
        Ok(())
    }
}

fn check_room(count: usize, max: usize, unit: &str, setting: &str) -> Result<(), Error> {
    if count <= max {
        return Ok(());
    }
    let message = format!("the run is full: it may have {max} {unit}. Close it, and add these to a new one");
    Err(Error::limit(message, setting, max))
}
