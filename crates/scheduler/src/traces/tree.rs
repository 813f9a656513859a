//! Puts spans under their parents.

use std::collections::HashMap;

use reach_proto::{time::micros, v1::Span};

/// Stock protobuf libraries stop at 100 levels, and some JSON libraries sooner.
const MAX_DEPTH: usize = 32;

/// Where a span goes.
#[derive(Clone, Copy)]
struct Position {
    /// Its parent's index.
    parent: Option<usize>,
    depth: usize,
}

/// Callers choose span ids, so they may repeat or loop. A span's parent is the first one with that id, if it is older.
pub fn roots(mut spans: Vec<Span>) -> Vec<Span> {
    // A gated call's request is made before the call's own time is stored, and requests have no children.
    spans.sort_by_key(|span| (span.kind == "request", span.started_at.map(micros), span.kind != "run"));
    let mut positions = positions(&spans);
    let mut roots = Vec::new();
    // A child comes after its parent, so each span has all of its children by the time that it is taken from the end.
    while let (Some(mut span), Some(position)) = (spans.pop(), positions.pop()) {
        sort_by_start(&mut span.children);
        match position.parent {
            Some(parent) => spans[parent].children.push(span),
            None => roots.push(span),
        }
    }
    sort_by_start(&mut roots);
    roots
}

/// Leaves the spans that have an error, and those above them.
pub fn keep_failures(spans: &mut Vec<Span>) {
    spans.retain_mut(|span| {
        keep_failures(&mut span.children);
        span.error.is_some() || !span.children.is_empty()
    });
}

fn positions(spans: &[Span]) -> Vec<Position> {
    let mut indexes = HashMap::<&str, usize>::new();
    let mut positions = Vec::<Position>::new();
    for (index, span) in spans.iter().enumerate() {
        positions.push(match indexes.get(span.parent_span_id.as_str()) {
            None => Position { parent: None, depth: 1 },
            // It goes beside its parent.
            Some(&parent) if positions[parent].depth == MAX_DEPTH => positions[parent],
            Some(&parent) => Position { parent: Some(parent), depth: positions[parent].depth + 1 },
        });
        if !span.span_id.is_empty() {
            indexes.entry(&span.span_id).or_insert(index);
        }
    }
    positions
}

/// Spans that started together go by their ids, so that every reading gives one order.
fn sort_by_start(spans: &mut [Span]) {
    spans.sort_by_cached_key(|span| (span.started_at.map(micros), span.id.clone()));
}

#[cfg(test)]
mod tests {
    use reach_proto::time::{Micros, timestamp};

    use super::*;

    fn span(id: usize, parent: usize) -> Span {
        let started_at = Some(timestamp(Micros(id as i64)));
        Span { span_id: id.to_string(), parent_span_id: parent.to_string(), started_at, ..Default::default() }
    }

    fn depth(span: &Span) -> usize {
        1 + span.children.iter().map(depth).max().unwrap_or(0)
    }

    fn count(span: &Span) -> usize {
        1 + span.children.iter().map(count).sum::<usize>()
    }

    #[test]
    fn a_loop_of_parents_is_cut_and_a_long_chain_is_flattened_with_no_span_lost() {
        let chain = (1..=100).map(|id| span(id, if id == 1 { 100 } else { id - 1 }));
        let [root] = &roots(chain.collect())[..] else { panic!("the oldest span is the one root") };
        assert_eq!((depth(root), count(root)), (MAX_DEPTH, 100));
    }
}
