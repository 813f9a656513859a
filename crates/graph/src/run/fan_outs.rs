//! A node with `for_each`: its list, and what the ends of its items make of it.

use reach_json::{Kind, array, clip, object};
use reach_proto::{Code, Error, json, v1::NodeState};

use super::Run;
use crate::{Doc, Job, history::Item, source::Found};

/// How many failed items a fan-out's error names.
const MAX_NAMED_ITEMS: usize = 20;

impl Run {
    /// Finds and keeps a fan-out's list, and returns its length. Returns `None` for a node without `for_each`.
    /// The items count toward the limit only if the node `is_new`, and was not under way before a restart.
    pub(super) fn load_list(&mut self, job: Job, is_new: bool) -> Result<Option<usize>, Error> {
        let Some(source) = &self.graph.nodes[job.node].for_each else { return Ok(None) };
        let not_a_list = |there: &str| {
            Code::InvalidPayload
                .error(format!("`for_each` needs a list, and `{}` {there}", source.text))
                .with("source", source.text.as_str())
        };
        let list = match self.scope(job).find(source)? {
            None => return Err(not_a_list("is from a node that was skipped")),
            Some(Found::One(doc)) if doc.kind() != Kind::Array => {
                return Err(not_a_list(&format!("is {}", doc.describe())));
            }
            Some(found) => Doc::new(found.text()),
        };
        let items = list.len();
        if is_new {
            let max = self.limits.nodes;
            if self.job_count + items > max {
                let message =
                    format!("with the {items} items of `{}`, the run would have more than {max} nodes", source.text);
                return Err(Error::limit(message, "max_graph_nodes", max));
            }
            self.job_count += items;
        }
        self.lists.insert(job.node, list);
        Ok(Some(items))
    }

    /// Ends a fan-out, if its items all have.
    pub(super) fn end_fan_out_if_done(&mut self, index: usize) {
        let node = &self.history.nodes[index];
        if node.shown.items_ended < node.shown.items || node.shown.state().has_ended() {
            return;
        }
        let job = Job::whole_node(index);
        if !self.tolerates_failures(index)
            && let Some(mut error) = fan_out_error(&node.items)
        {
            if let Some(tolerance) = self.graph.nodes[index].tolerance {
                error.message = format!("{}; `tolerate` allows {}", error.message, tolerance.of(node.items.len()));
            }
            self.fail(job, error);
            return;
        }
        let items = 0..node.shown.items as usize;
        let outputs: Vec<_> = items.map(|item| self.item_outputs.remove(&Job::item_of(index, item))).collect();
        // The items' outputs are counted already, and recording the node's output would count them again.
        self.used_bytes = self.used_bytes.saturating_sub(outputs.iter().flatten().map(|output| output.len()).sum());
        let results = array(outputs.iter().map(|output| output.as_deref().unwrap_or("null")));
        let output = match self.graph.nodes[index].tolerance {
            Some(_) => object([("results", results.as_str()), ("failures", &self.failures(index))]),
            None => object([("results", results.as_str())]),
        };
        let event = self.event(job, NodeState::Succeeded);
        self.end(job, event, Some(output.into()));
    }

    /// A stop of the run or a spent budget is no fault of an item, and a retry has to take such items up again.
    fn tolerates_failures(&self, index: usize) -> bool {
        let Some(tolerance) = self.graph.nodes[index].tolerance else { return false };
        let node = &self.history.nodes[index];
        let is_over_budget = |error: &Error| error.kind() == Code::BudgetExceeded;
        self.history.error.is_none()
            && node.shown.items_failed as usize <= tolerance.of(node.items.len())
            && !node.items.iter().filter_map(|item| item.error.as_deref()).any(is_over_budget)
    }

    /// The failed items as a JSON list.
    fn failures(&self, node: usize) -> String {
        let mut failures = Vec::new();
        for (index, item) in self.history.nodes[node].items.iter().enumerate() {
            let Some(error) = &item.error else { continue };
            let value = self.lists.get(&node).and_then(|list| list.item(index as i64)).map_or("null", Doc::text);
            failures.push(object([
                ("index", &*index.to_string()),
                ("item", value),
                ("error", &json::to_string(&**error)),
            ]));
        }
        array(failures)
    }
}

/// The error of a fan-out whose items have all ended, or `None` if none of them failed.
fn fan_out_error(items: &[Item]) -> Option<Error> {
    let mut failures: Vec<(usize, &Error)> = Vec::new();
    for (index, item) in items.iter().enumerate() {
        if let Some(error) = item.error.as_deref() {
            failures.push((index, error));
        }
    }
    // An unknown outcome decides the code, since a retry must not do such work again unless it is forced.
    let unknown = failures.iter().find(|(_, error)| error.kind() == Code::OutcomeUnknown);
    let &(_, worst) = unknown.or(failures.first())?;
    let message = describe_failures(&failures, items.len());
    let failed_items: Vec<usize> = failures.iter().take(100).map(|(index, _)| *index).collect();
    let error = Error { message, ..worst.clone() };
    Some(error.with("items", failed_items))
}

/// Names a fan-out's failed items. Those with the same cause share it.
fn describe_failures(failures: &[(usize, &Error)], items: usize) -> String {
    // An unknown outcome comes first, so that it is never among those left out.
    let mut failures = failures.to_vec();
    failures.sort_by_key(|(_, error)| error.kind() != Code::OutcomeUnknown);
    let mut causes: Vec<(&str, Vec<String>)> = Vec::new();
    for (item, error) in failures.iter().take(MAX_NAMED_ITEMS) {
        match causes.iter_mut().find(|(cause, _)| *cause == error.message) {
            Some((_, named)) => named.push(format!("item {item}")),
            None => causes.push((&error.message, vec![format!("item {item}")])),
        }
    }
    let mut message = format!("{} of {items} items did not succeed", failures.len());
    for (number, (cause, named)) in causes.iter().enumerate() {
        let cause = if number == 0 { (*cause).into() } else { clip(cause, 300) };
        message += &format!("; {}: {cause}", named.join(", "));
    }
    if failures.len() > MAX_NAMED_ITEMS {
        message += &format!("; and {} more", failures.len() - MAX_NAMED_ITEMS);
    }
    message
}
