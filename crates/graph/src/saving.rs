//! What a graph must be to be saved, and what it then offers as a skill.

use prost::Message;
use reach_json::{Faults, clip};
use reach_proto::{
    Code, Error,
    names::{GRAPH_PREFIX, Name},
    v1::{CreateRunRequest, Skill},
};

use crate::{Graph, order};

/// With [`GRAPH_PREFIX`], it must still be a member's name.
const MAX_NAME_BYTES: usize = 120;
/// Every router keeps the skill in memory.
const MAX_SKILL_BYTES: usize = 1 << 20;

/// Checks the name under which a graph is to be saved.
pub fn check_saved_name(name: &str) -> Result<Name, Error> {
    let fault = match name.parse::<Name>() {
        Ok(name) if name.len() <= MAX_NAME_BYTES && !name.starts_with(GRAPH_PREFIX) => return Ok(name),
        _ if name.is_empty() => "is missing, and a graph is saved under it".to_owned(),
        _ => format!(
            "{:?} cannot be a saved graph's: use 1 to {MAX_NAME_BYTES} bytes, with no spaces, `/` or `*`, and not dots alone",
            clip(name, 140)
        ),
    };
    let mut faults = Faults::default();
    faults.add("graph_name", fault);
    Err(Code::InvalidGraph.faults("the graph", &faults))
}

/// A graph as a skill.
pub fn skill_of(graph: &CreateRunRequest) -> Result<Skill, Error> {
    let skill = Skill {
        name: graph.graph_name.clone(),
        description: graph.description.clone(),
        examples: graph.examples.clone(),
        input_schema: graph.input_schema.clone(),
        ..Skill::default()
    };
    if skill.encoded_len() > MAX_SKILL_BYTES {
        let message = format!("`description`, `examples` and `input_schema` are larger than {MAX_SKILL_BYTES} bytes");
        return Err(Error::limit(message, "max_graph_skill_bytes", MAX_SKILL_BYTES));
    }
    Ok(skill)
}

/// The intents that every successful run calls, as far as they could name a saved graph. A `when` or an empty list may
/// keep a node from being called, and so may end a recursion.
pub fn certain_intents(graph: &Graph) -> Vec<String> {
    let mut may_be_skipped = vec![false; graph.nodes.len()];
    let mut intents = Vec::new();
    for index in order::sorted(&graph.nodes) {
        let node = &graph.nodes[index];
        may_be_skipped[index] = node.when.is_some() || node.parents.iter().any(|parent| may_be_skipped[*parent]);
        let intent = &node.primary.call.intent;
        if !may_be_skipped[index] && node.for_each.is_none() && intent.parse::<Name>().is_ok() {
            intents.push(intent.clone());
        }
    }
    intents.sort_unstable();
    intents.dedup();
    intents
}

/// The refusal of a graph that calls itself. `path` has the graphs in between.
pub fn endless_recursion(name: &str, path: &[String]) -> Error {
    let cycle: Vec<&str> = [name].into_iter().chain(path.iter().map(String::as_str)).chain([name]).collect();
    let fault =
        format!("would call itself without end: {}; add a `when` that ends it", clip(&cycle.join(" -> "), 2000));
    let mut faults = Faults::default();
    faults.add("graph_name", format_args!("`{name}` {fault}"));
    Code::InvalidGraph.faults("the graph", &faults)
}
