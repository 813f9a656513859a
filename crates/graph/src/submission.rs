//! Reads a submitted graph, which may be a YAML or JSON document, the fields of a request, or both.

use prost::Name;
use reach_json::Faults;
use reach_proto::{
    Code, Error, json,
    options::Options,
    v1::{AddNodesRequest, CreateRunRequest},
};

use crate::{Graph, Limits, check::Checker};

/// Reads and checks a submission. The request that is returned has its `document` read into its other fields.
pub fn read(mut request: CreateRunRequest, limits: &Limits) -> Result<(CreateRunRequest, Graph), Error> {
    let mut faults = Faults::default();
    let document = std::mem::take(&mut request.document);
    let document_limits = document_limits(limits);
    if !document.is_empty() {
        let written = read_document(&document, document_limits, &mut faults)?;
        request = overlay(written, request);
        let mut options = Options { place: "", faults: &mut faults };
        options.require(request.document.is_empty(), "document", "cannot be set inside a document");
    }
    let graph = Checker::new(&request, limits, &mut faults)?.graph(&request)?;
    if !faults.is_empty() {
        reach_json::locate(&document, document_limits, &mut faults);
        return Err(Code::InvalidGraph.faults("the graph", &faults));
    }
    Ok((request, graph))
}

/// Reads the `document` of an addition into its other fields. The run's owner checks the nodes.
pub fn read_added_nodes(mut request: AddNodesRequest, limits: &Limits) -> Result<AddNodesRequest, Error> {
    let document = std::mem::take(&mut request.document);
    if document.is_empty() {
        return Ok(request);
    }
    let mut faults = Faults::default();
    let written: AddNodesRequest = read_document(&document, document_limits(limits), &mut faults)?;
    if !faults.is_empty() {
        reach_json::locate(&document, document_limits(limits), &mut faults);
        return Err(Code::InvalidGraph.faults("the addition", &faults));
    }
    Ok(AddNodesRequest {
        nodes: first_list(request.nodes, written.nodes),
        idempotency_key: first_text(request.idempotency_key, written.idempotency_key),
        from: first_text(request.from, written.from),
        ..request
    })
}

/// A payload may be as deep as its own limit allows, and the document's own levels lie above it.
fn document_limits(limits: &Limits) -> reach_json::Limits {
    reach_json::Limits { bytes: limits.graph_bytes, depth: limits.json.depth + 4 }
}

fn read_document<M: Name + Default>(
    document: &str,
    limits: reach_json::Limits,
    faults: &mut Faults,
) -> Result<M, Error> {
    if reach_json::is_plain_json(document, limits) {
        return Ok(json::read(document, faults));
    }
    let converted = reach_json::to_json(document, limits, faults)
        .map_err(|invalid| Code::InvalidGraph.unreadable("the graph", "max_graph_bytes", &invalid))?;
    // A document that is JSON already is read as it is, to keep the spelling of its values.
    let is_json = faults.is_empty() && reach_json::check(document, limits).is_ok();
    let text = if is_json { document } else { converted.as_str() };
    Ok(json::read(text, faults))
}

/// Merges what is `written` in the document with the request's fields `beside` it, which win.
fn overlay(written: CreateRunRequest, beside: CreateRunRequest) -> CreateRunRequest {
    CreateRunRequest {
        graph_name: first_text(beside.graph_name, written.graph_name),
        input: beside.input.or(written.input),
        nodes: first_list(beside.nodes, written.nodes),
        data_mapping: beside.data_mapping.or(written.data_mapping),
        timeout_ms: beside.timeout_ms.or(written.timeout_ms),
        max_duration_ms: beside.max_duration_ms.or(written.max_duration_ms),
        idempotency_key: first_text(beside.idempotency_key, written.idempotency_key),
        from: first_text(beside.from, written.from),
        trace_id: first_text(beside.trace_id, written.trace_id),
        document: written.document,
        labels: written.labels.into_iter().chain(beside.labels).collect(),
        budget: beside.budget.or(written.budget),
        description: first_text(beside.description, written.description),
        examples: first_list(beside.examples, written.examples),
        input_schema: beside.input_schema.or(written.input_schema),
        output: beside.output.or(written.output),
        schedule: beside.schedule.or(written.schedule),
        on_failure: beside.on_failure.or(written.on_failure),
        open: beside.open || written.open,
    }
}

fn first_text(beside: String, written: String) -> String {
    if beside.is_empty() { written } else { beside }
}

fn first_list<T>(beside: Vec<T>, written: Vec<T>) -> Vec<T> {
    if beside.is_empty() { written } else { beside }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fault_is_reported_with_its_place_and_line() {
        let document = "nodes:
  - {id: a, intent: x, depends_on: [b]}
  - {id: b, intent: x, depends_on: [a, colect]}
  - {id: collect, intnet: x}
  - {id: d, intent: x, data_mapping: {f: collect.items, g: item.x}, timeout_ms: -1}
  - {id: d, approval: {to: lead}, when: 'size('}";
        let error =
            read(CreateRunRequest { document: document.into(), ..Default::default() }, &Limits::DEFAULT).unwrap_err();
        let expected = [
            "nodes[2].intnet (line 4): unknown key; did you mean `intent`?",
            "nodes[4].id (line 6): another node is also named `d`",
            "nodes[1].depends_on[1] (line 3): no node is named `colect`; did you mean `collect`?",
            "nodes[3].timeout_ms (line 5): must be from 1 ms",
            "nodes[3].data_mapping.g (line 5): `item` is only for",
            "nodes[4].when (line 6): is not valid CEL",
            "there is a cycle: a -> b -> a",
            "nodes[3].data_mapping.f (line 5): `collect` is not an ancestor of `d`",
        ];
        for part in expected {
            assert!(error.message.contains(part), "{part} is not in {error}");
        }
    }
}
