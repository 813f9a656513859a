//! Checks that nodes can be put in an order, and read only the outputs of their ancestors.

use std::collections::HashSet;

use super::checker::Checker;
use crate::{graph::Node, order};

impl Checker<'_> {
    pub(super) fn check_cycles(&mut self, nodes: &[Node], sorted: &[usize]) {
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

    /// Each node that reads an output, with the node whose output that is.
    pub(super) fn read_pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.reads.iter().map(|read| (read.reader, read.target))
    }

    /// `wrong` has those of the [pairs](Self::read_pairs) whose second node is not an ancestor of the first.
    pub(super) fn refuse_reads(&mut self, nodes: &[Node], wrong: &HashSet<(usize, usize)>) {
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
