//! The state that all checks of one graph share, and the small checks that several of them use.

use std::collections::HashMap;

use reach_json::{Faults, Kind, Tree, clip};
use reach_proto::{
    Code, Error, Json,
    names::check_label,
    v1::{CreateRunRequest, Node},
};

use crate::{Limits, suggest::IdSuggester};

pub struct Checker<'a> {
    pub(super) limits: &'a Limits,
    pub(super) faults: &'a mut Faults,
    pub(super) ids: HashMap<String, usize>,
    /// How many nodes the graph had before those that are being checked.
    pub(super) earlier_nodes: usize,
    /// Collected while the nodes are checked, and checked once all edges are known.
    pub(super) reads: Vec<OutputRead>,
    pub(super) suggester: IdSuggester,
    pub(super) has_expressions: bool,
}

/// One node's use of another's output, which is allowed only if that other is its ancestor.
pub struct OutputRead {
    pub reader: usize,
    pub target: usize,
    /// Where in the document the use is written.
    pub place: String,
}

/// The node that is being checked.
#[derive(Clone, Copy)]
pub struct NodeContext {
    pub node: usize,
    /// Whether a source may start with `item`.
    pub has_item: bool,
}

impl<'a> Checker<'a> {
    /// Checks the graph's size and its nodes' ids.
    pub fn new(request: &CreateRunRequest, limits: &'a Limits, faults: &'a mut Faults) -> Result<Self, Error> {
        check_limit(request.nodes.len(), limits.nodes, "the graph has more than", "nodes", "max_graph_nodes")?;
        check_limit(edge_count(&request.nodes), limits.edges, "the graph has more than", "edges", "max_graph_edges")?;
        let mut checker = Self::after(HashMap::with_capacity(request.nodes.len()), limits, faults);
        checker.add_ids(&request.nodes);
        Ok(checker)
    }

    /// For nodes that follow those with these `ids`.
    pub(super) fn after(ids: HashMap<String, usize>, limits: &'a Limits, faults: &'a mut Faults) -> Self {
        let suggester = IdSuggester::new();
        Self { limits, faults, suggester, earlier_nodes: ids.len(), ids, reads: Vec::new(), has_expressions: false }
    }

    pub(super) fn add_ids(&mut self, nodes: &[Node]) {
        for (index, node) in nodes.iter().enumerate() {
            let place = || format!("nodes[{index}].id");
            if let Err(fault) = check_label(&node.id) {
                self.faults.add_missing(&place(), fault);
            } else if matches!(node.id.as_str(), "input" | "item") {
                self.faults.add(place(), format_args!("`{}` is a word that mappings use; choose another", node.id));
            } else if self.ids.contains_key(&node.id) {
                self.faults.add(place(), format_args!("another node is also named `{}`", node.id));
            } else {
                self.ids.insert(node.id.clone(), self.earlier_nodes + index);
            }
        }
    }

    pub(super) fn find_node(&mut self, id: &str, place: impl FnOnce() -> String) -> Option<usize> {
        let found = self.ids.get(id).copied();
        if found.is_none() {
            let advice = self.suggester.did_you_mean(id, &self.ids, &[]);
            self.faults.add(place(), format_args!("no node is named `{}`{advice}", clip(id, 256)));
        }
        found
    }

    /// Checks a user's JSON. A value that is absent or malformed becomes `{}`, so that the other checks can go on.
    pub(super) fn json<'t>(&mut self, place: &str, value: &'t Option<Json>) -> Result<&'t str, Error> {
        let text = Json::given(value).unwrap_or("{}");
        match reach_json::check(text, self.limits.json) {
            Ok(()) => Ok(text),
            Err(invalid @ reach_json::Invalid::Syntax { .. }) => {
                self.faults.add(place, invalid);
                Ok("{}")
            }
            Err(invalid) => Err(Code::InvalidGraph.unreadable(place, "max_payload_bytes", &invalid)),
        }
    }

    pub(super) fn object<'t>(&mut self, place: &str, value: &'t Option<Json>) -> Result<Tree<'t>, Error> {
        let tree = Tree::new(self.json(place, value)?);
        if tree.kind() == Kind::Object {
            return Ok(tree);
        }
        self.faults.add(place, format_args!("must be an object, not {}", tree.kind()));
        Ok(Tree::new("{}"))
    }
}

pub fn check_limit(count: usize, max: usize, before: &str, unit: &str, setting: &str) -> Result<(), Error> {
    if count <= max { Ok(()) } else { Err(Error::limit(format!("{before} {max} {unit}"), setting, max)) }
}

pub fn edge_count(nodes: &[Node]) -> usize {
    nodes.iter().map(|node| node.depends_on.len()).sum()
}
