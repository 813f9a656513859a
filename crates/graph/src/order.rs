//! The order of a graph's nodes: its cycles, and which nodes are ancestors of which.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::graph::Node;

/// Lists each node from `first` on among the children of its parents.
pub fn link_children(nodes: &mut [Node], first: usize) {
    for index in first..nodes.len() {
        for parent in nodes[index].parents.clone() {
            nodes[parent].children.push(index);
        }
    }
}

/// A topological sort, with parents before children. Nodes in or after a cycle are left out.
pub fn sorted(nodes: &[Node]) -> Vec<usize> {
    let mut unsorted_parents: Vec<usize> = nodes.iter().map(|node| node.parents.len()).collect();
    let mut order: Vec<usize> = (0..nodes.len()).filter(|node| unsorted_parents[*node] == 0).collect();
    let mut next = 0;
    while let Some(&node) = order.get(next) {
        for &child in &nodes[node].children {
            unsorted_parents[child] -= 1;
            if unsorted_parents[child] == 0 {
                order.push(child);
            }
        }
        next += 1;
    }
    order
}

/// Finds cycles that share no node. In each, a node depends on the next, and the last on the first.
pub fn cycles(nodes: &[Node], sorted: &[usize]) -> Vec<Vec<usize>> {
    let mut is_sorted = vec![false; nodes.len()];
    for &node in sorted {
        is_sorted[node] = true;
    }
    let mut visited = is_sorted.clone();
    let mut cycles = Vec::new();
    for start in 0..nodes.len() {
        let mut path = Vec::new();
        let mut current = start;
        while !visited[current] {
            visited[current] = true;
            path.push(current);
            let unsorted_parent = nodes[current].parents.iter().find(|parent| !is_sorted[**parent]);
            current = *unsorted_parent.expect("or else it would have been sorted");
        }
        if let Some(first) = path.iter().position(|node| *node == current) {
            cycles.push(path.split_off(first));
        }
    }
    cycles
}

/// Takes pairs of a node and its supposed ancestor, and returns those in which it is not an ancestor.
///
/// Each pass over the graph settles 128 supposed ancestors, with one bit for each.
pub fn not_ancestors(
    nodes: &[Node],
    sorted: &[usize],
    pairs: impl Iterator<Item = (usize, usize)>,
) -> HashSet<(usize, usize)> {
    let mut edges = HashSet::new();
    for (index, node) in nodes.iter().enumerate() {
        for &parent in &node.parents {
            edges.insert((index, parent));
        }
    }
    let mut readers_by_ancestor = HashMap::<usize, Vec<usize>>::new();
    for (node, ancestor) in pairs {
        if !edges.contains(&(node, ancestor)) {
            readers_by_ancestor.entry(ancestor).or_default().push(node);
        }
    }
    let mut wrong = HashSet::new();
    for batch in Vec::from_iter(readers_by_ancestor).chunks(128) {
        let mut own_bit = vec![0_u128; nodes.len()];
        for (bit, (ancestor, _)) in batch.iter().enumerate() {
            own_bit[*ancestor] = 1 << bit;
        }
        // A node that could not be sorted keeps every bit, so that a cycle causes no further faults.
        let mut ancestor_bits = vec![u128::MAX; nodes.len()];
        for &node in sorted {
            let mut bits = 0_u128;
            for &parent in &nodes[node].parents {
                bits |= own_bit[parent] | ancestor_bits[parent];
            }
            ancestor_bits[node] = bits;
        }
        for (ancestor, readers) in batch {
            for &reader in readers {
                if ancestor_bits[reader] & own_bit[*ancestor] == 0 {
                    wrong.insert((reader, *ancestor));
                }
            }
        }
    }
    wrong
}

/// Every ancestor of a node.
pub fn ancestors(nodes: &[Node], node: usize) -> HashSet<usize> {
    let mut found = HashSet::new();
    let mut to_visit = vec![node];
    while let Some(node) = to_visit.pop() {
        for &parent in &nodes[node].parents {
            if found.insert(parent) {
                to_visit.push(parent);
            }
        }
    }
    found
}

/// Searches the nearest ancestors first, since those are the ones that nodes mostly read.
pub fn is_ancestor(nodes: &[Node], ancestor: usize, node: usize) -> bool {
    let mut seen = HashSet::new();
    let mut to_visit = VecDeque::from([node]);
    while let Some(node) = to_visit.pop_front() {
        for &parent in &nodes[node].parents {
            if parent == ancestor {
                return true;
            }
            if seen.insert(parent) {
                to_visit.push_back(parent);
            }
        }
    }
    false
}
