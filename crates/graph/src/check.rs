//! Checks a graph whole, so that every fault is reported before anything runs.

mod additions;
mod checker;
mod expressions;
mod nodes;
mod ordering;
mod run_level;

use prost::Message;
use reach_json::child_place;
use reach_proto::{Error, v1::CreateRunRequest};

pub use self::{checker::Checker, nodes::call_of};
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
        order::link_children(&mut nodes, 0);
        let sorted = order::sorted(&nodes);
        self.check_cycles(&nodes, &sorted);
        let wrong_reads = order::not_ancestors(&nodes, &sorted, self.read_pairs());
        self.refuse_reads(&nodes, &wrong_reads);
        Ok(Graph {
            input_schema: self.input_schema(request, &input),
            output: self.output(request)?,
            on_failure: self.on_failure(request)?,
            input,
            timeout_ms: request.timeout_ms,
            max_duration_ms: request.max_duration_ms,
            is_open: request.open,
            has_tasks: nodes.iter().any(|node| node.task.is_some()),
            edges: checker::edge_count(&request.nodes),
            bytes: request.encoded_len(),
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
        Ok(Graph { input: Doc::new(self.json("input", &request.input)?), nodes, ids: self.ids, ..Graph::default() })
    }
}

#[cfg(test)]
mod tests;
