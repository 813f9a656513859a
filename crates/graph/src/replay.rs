//! What a node was given. Inputs are not stored: the graph, the outputs and the recorded sources bind the same again.

use std::{collections::BTreeSet, sync::Arc};

use reach_json::Faults;
use reach_proto::{
    Error, Json,
    internal::{Shape, ShapeField},
    v1::{CreateRunRequest, RunItem, RunNode},
};

use crate::{Doc, Graph, Limits, binding::Scope, check::Checker, source::Root};

/// One node of a stored graph, compiled without the others.
pub struct Replay {
    graph: Graph,
    place: usize,
}

impl Replay {
    /// `place` is the node's place in the graph.
    pub fn new(stored: &CreateRunRequest, place: usize) -> Result<Self, Error> {
        let graph = Checker::new(stored, &Limits::NONE, &mut Faults::default())?.graph_for_one_node(stored, place)?;
        Ok(Self { graph, place })
    }

    /// The places of the nodes whose outputs the node may read.
    pub fn reads(&self) -> BTreeSet<usize> {
        let node = &self.graph.nodes[self.place];
        let mut read: BTreeSet<usize> = node.parents.iter().copied().collect();
        let mappings = node.steps().flat_map(|step| &step.mapping);
        let mapped_sources = mappings.flat_map(|(_, mapping)| mapping.sources());
        for source in mapped_sources.chain(&node.for_each) {
            if let Root::Node(ancestor) = source.root {
                read.insert(ancestor);
            }
        }
        read
    }

    /// The node's input, without its schema's defaults. For a fan-out, it is the first item's input.
    /// `shown` is the node's state, and `known` has the outputs of the nodes that [`reads`](Self::reads) names.
    pub fn input(&self, shown: &RunNode, known: Vec<(usize, Arc<str>)>) -> Option<String> {
        // A node that never became ready was given no input.
        shown.ready_at?;
        let replayed = self.items(shown, known);
        if self.graph.nodes[self.place].for_each.is_none() {
            return replayed.bind(None, shown.used_fallback);
        }
        replayed.bind(replayed.list.as_ref()?.item(0), false)
    }

    /// What the items of a fan-out were given. The arguments are those of [`input`](Self::input).
    pub fn items(&self, shown: &RunNode, known: Vec<(usize, Arc<str>)>) -> ReplayedItems<'_> {
        let mut outputs: Vec<Option<Doc>> = self.graph.nodes.iter().map(|_| None).collect();
        for (index, output) in known {
            outputs[index] = Some(Doc::new(output));
        }
        let scope = Scope { graph: &self.graph, outputs: &outputs, node: self.place, item: None };
        let source = self.graph.nodes[self.place].for_each.as_ref();
        let list = source.and_then(|source| scope.find(source).ok().flatten()).map(|found| Doc::new(found.text()));
        ReplayedItems { replay: self, outputs, list, shape: shape_taken_from_parents(shown) }
    }
}

/// A node with all that it read.
pub struct ReplayedItems<'a> {
    replay: &'a Replay,
    outputs: Vec<Option<Doc>>,
    list: Option<Doc>,
    shape: Shape,
}

impl ReplayedItems<'_> {
    /// Gives an item its value and its input.
    pub fn fill_in(&self, shown: &mut RunItem) {
        let Some(item) = self.list.as_ref().and_then(|list| list.item(shown.index.into())) else { return };
        shown.item = Some(Json::new(item.text()));
        shown.input = self.bind(Some(item), shown.used_fallback).map(Json::new);
    }

    fn bind(&self, item: Option<&Doc>, used_fallback: bool) -> Option<String> {
        let Replay { graph, place } = self.replay;
        let node = &graph.nodes[*place];
        let step = node.fallback.as_deref().filter(|_| used_fallback).unwrap_or(&node.primary);
        let scope = Scope { graph, outputs: &self.outputs, node: *place, item };
        scope.bind(step, &self.shape).ok().map(|bound| bound.payload)
    }
}

/// A shape that asks for exactly the fields that the node took from its parents.
fn shape_taken_from_parents(shown: &RunNode) -> Shape {
    let mut fields = Vec::new();
    for (name, source) in &shown.input_sources {
        if source.starts_with("parent ") {
            // If no parent has a field of this name, the value was the parents' only list. `array` finds that again.
            fields.push(ShapeField { name: name.clone(), required: true, array: true, ..Default::default() });
        }
    }
    Shape { fields, ..Default::default() }
}
