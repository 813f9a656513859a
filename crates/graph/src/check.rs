//! Checks a graph whole, so that every fault is reported before anything runs.

mod checker;
mod expressions;
mod nodes;

use reach_json::child_place;
use reach_proto::{Error, options::Options, trace, v1::CreateRunRequest};

pub use self::checker::Checker;
use crate::{Doc, Graph, graph::Node, order};

impl Checker<'_> {
    /// Builds the graph. It may be used only if no fault was recorded.
    pub fn graph(mut self, request: &CreateRunRequest) -> Result<Graph, Error> {
        self.check_run_options(request);
        let input = Doc::new(self.json("input", &request.input)?);
        let mappings_by_node = self.object("data_mapping", &request.data_mapping)?;
        for (id, _) in mappings_by_node.fields() {
            self.find_node(id, || child_place("data_mapping", id));
        }
        let mut nodes: Vec<Node> = Vec::with_capacity(request.nodes.len());
        for (index, node) in request.nodes.iter().enumerate() {
            nodes.push(self.node(index, node, mappings_by_node.get(&node.id))?);
        }
        for index in 0..nodes.len() {
            for parent in nodes[index].parents.clone() {
                nodes[parent].children.push(index);
            }
        }
        let sorted = order::sorted(&nodes);
        self.check_cycles(&nodes, &sorted);
        self.check_reads(&nodes, &sorted);
        Ok(Graph {
            input,
            timeout_ms: request.timeout_ms,
            max_duration_ms: request.max_duration_ms,
            nodes,
            ids: self.ids,
            has_expressions: self.has_expressions,
        })
    }

    /// Builds one node of a graph that has passed the checks before. Every other node has only its id.
    pub fn graph_for_one_node(mut self, request: &CreateRunRequest, place: usize) -> Result<Graph, Error> {
        let mut nodes: Vec<Node> = request.nodes.iter().map(|node| Node::with_only_id(&node.id)).collect();
        let mappings_by_node = self.object("data_mapping", &request.data_mapping)?;
        let written = &request.nodes[place];
        nodes[place] = self.node(place, written, mappings_by_node.get(&written.id))?;
        Ok(Graph {
            input: Doc::new(self.json("input", &request.input)?),
            timeout_ms: request.timeout_ms,
            max_duration_ms: request.max_duration_ms,
            nodes,
            ids: self.ids,
            has_expressions: self.has_expressions,
        })
    }

    fn check_run_options(&mut self, request: &CreateRunRequest) {
        if request.nodes.is_empty() {
            self.faults.add_missing("nodes", "must list at least one node");
        }
        let is_valid_trace_id = request.trace_id.is_empty() || trace::trace_id(&request.trace_id).is_some();
        (Options { place: "", faults: self.faults })
            .duration("timeout_ms", request.timeout_ms)
            .duration("max_duration_ms", request.max_duration_ms)
            .labels(&request.labels)
            .budget(&request.budget)
            .require(request.graph_name.len() <= 1024, "graph_name", "is longer than 1024 bytes")
            .require(is_valid_trace_id, "trace_id", trace::BAD_TRACE_ID);
    }

    fn check_cycles(&mut self, nodes: &[Node], sorted: &[usize]) {
        for cycle in order::cycles(nodes, sorted) {
            let first = cycle[0];
            let mut path: Vec<&str> = cycle.iter().map(|node| nodes[*node].id.as_str()).collect();
            path.push(&nodes[first].id);
            if path.len() > 50 {
                path.splice(25..path.len() - 25, ["…"]);
            }
            let place = format!("nodes[{first}].depends_on");
            self.faults.add(place, format_args!("there is a cycle: {}", path.join(" -> ")));
        }
    }

    /// Checks that nodes read only the outputs of their ancestors.
    fn check_reads(&mut self, nodes: &[Node], sorted: &[usize]) {
        let pairs = self.reads.iter().map(|read| (read.reader, read.target));
        let wrong = order::not_ancestors(nodes, sorted, pairs);
        for read in &self.reads {
            if wrong.contains(&(read.reader, read.target)) {
                let target = &nodes[read.target].id;
                let reader = &nodes[read.reader].id;
                let message = format!("`{target}` is not an ancestor of `{reader}`; add it to `depends_on`");
                self.faults.add(&read.place, message);
            }
        }
    }
}

#[cfg(test)]
mod tests;
