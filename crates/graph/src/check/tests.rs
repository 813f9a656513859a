use reach_proto::v1::CreateRunRequest;

use crate::Limits;

/// The place and the message of the one fault of a graph with these nodes.
fn only_fault(nodes: &str) -> (String, String) {
    let request = CreateRunRequest { document: format!("nodes: [{nodes}]"), ..Default::default() };
    let faults = crate::read(request, &Limits::DEFAULT).unwrap_err().detail("faults");
    let [fault] = &faults.as_array().unwrap()[..] else { panic!("{nodes} has not one fault, but {faults}") };
    (fault["place"].as_str().unwrap().to_owned(), fault["message"].as_str().unwrap().to_owned())
}

#[test]
fn a_fault_is_refused_with_its_place() {
    let cases = [
        ("", "nodes", "at least one"),
        (
            "{id: a, intent: x, depends_on: [b]}, {id: b, intent: x, depends_on: [a]}",
            "nodes[0].depends_on",
            "a -> b -> a",
        ),
        ("{id: a, intent: x, depends_on: [a]}", "nodes[0].depends_on", "a -> a"),
        (
            "{id: collect, intent: x}, {id: b, intent: x, depends_on: [colect]}",
            "nodes[1].depends_on[0]",
            "mean `collect`?",
        ),
        ("{id: twin, intent: x}, {id: twin, intent: x}", "nodes[1].id", "twin"),
        ("{id: input, intent: x}", "nodes[0].id", "input"),
        ("{id: a, intent: x, depend_on: []}", "nodes[0].depend_on", "depends_on"),
        ("{id: a, intent: x, fallback: {intent: y, timeout: 1}}", "nodes[0].fallback.timeout", "timeout_ms"),
        ("{id: a}", "nodes[0].intent", "missing"),
        ("{id: a, intent: x, approval: {to: lead}}", "nodes[0].intent", "beside `approval`"),
        ("{id: a, approval: {to: ''}}", "nodes[0].approval.to", "approver"),
        ("{id: a, intent: x, data_mapping: {x: ghost.x}}", "nodes[0].data_mapping.x", "ghost"),
        ("{id: sib, intent: x}, {id: b, intent: x, data_mapping: {x: sib.x}}", "nodes[1].data_mapping.x", "ancestor"),
        ("{id: a, intent: x, data_mapping: {x: 'input.items['}}", "nodes[0].data_mapping.x", "JSONPath"),
        ("{id: a, intent: x, data_mapping: {x: item.x}}", "nodes[0].data_mapping.x", "for_each"),
        ("{id: a, intent: x, for_each: ghost.items}", "nodes[0].for_each", "ghost"),
        ("{id: a, intent: x, when: '1 +'}", "nodes[0].when", "CEL"),
        ("{id: a, intent: x, when: 'ghost.n > 1'}", "nodes[0].when", "ghost"),
        ("{id: a, intent: x, timeout_ms: -5}", "nodes[0].timeout_ms", "from 1 ms"),
        ("{id: a, intent: x, max_duration_ms: 4611686018427387904}", "nodes[0].max_duration_ms", "from 1 ms"),
        ("{id: a, task: {title: t}, retry_policy: {max_retries: 1}}", "nodes[0].retry_policy", "beside `task`"),
        ("{id: a, intent: x, priority: urgent}", "nodes[0].priority", "review"),
    ];
    for (nodes, expected_place, words) in cases {
        let (place, message) = only_fault(nodes);
        assert_eq!(place, expected_place, "{nodes}");
        assert!(message.contains(words), "{words} is not in: {message}");
    }
}

#[test]
fn nothing_unrelated_is_suggested() {
    let cases = ["colour: red", "depends_on: [zzz]", "data_mapping: {x: ghost.x}", "when: 'ghost.n > 1'"];
    for fields in cases {
        let (_, message) = only_fault(&format!("{{id: fetch, intent: x}}, {{id: b, intent: x, {fields}}}"));
        assert!(!message.contains("did you mean"), "{message}");
    }
}
