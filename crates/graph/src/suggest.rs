//! Suggests ids for misspelled ones, with a bounded amount of work for a whole graph.

use std::collections::HashMap;

use reach_json::{clip, quote, suggestion};

/// How many pairs of letters may be compared.
const MAX_COMPARISONS: usize = 4_000_000;

pub struct IdSuggester {
    /// Counted at the first suggestion, so that adding a sound node to a large run costs nothing here.
    id_bytes: Option<usize>,
    comparisons_left: usize,
}

impl IdSuggester {
    pub fn new() -> Self {
        Self { id_bytes: None, comparisons_left: MAX_COMPARISONS }
    }

    /// A clause that names which of `ids` and `others` may be meant, or nothing.
    pub fn did_you_mean(&mut self, word: &str, ids: &HashMap<String, usize>, others: &[&str]) -> String {
        self.suggest(word, ids, others).map_or_else(String::new, |meant| format!("; did you mean `{meant}`?"))
    }

    /// What is wrong with a condition that reads `name`, which is no node's id.
    pub fn explain_unknown_name(&mut self, name: &str, condition: &str, ids: &HashMap<String, usize>) -> String {
        if let Some(id) = id_that_cel_split(name, condition, ids) {
            return format!("CEL does not read `{id}` as one name; write `{}`", in_cel(id));
        }
        let advice = self.suggest(name, ids, &["input"]).map(|meant| format!("; did you mean `{}`?", in_cel(meant)));
        format!("no node is named `{}`{}", clip(name, 256), advice.unwrap_or_default())
    }

    /// Suggests nothing if that would take more comparisons than the graph has left.
    fn suggest<'a>(&mut self, word: &str, ids: &'a HashMap<String, usize>, others: &[&'a str]) -> Option<&'a str> {
        let id_bytes = *self.id_bytes.get_or_insert_with(|| ids.keys().map(String::len).sum());
        self.comparisons_left = self.comparisons_left.checked_sub((word.len() + 1) * id_bytes)?;
        suggestion(word, ids.keys().map(String::as_str).chain(others.iter().copied()))
    }
}

/// An id such as `fetch-data` that stands unquoted in a condition, and of which CEL took `name` for a variable.
fn id_that_cel_split<'a>(name: &str, condition: &'a str, ids: &HashMap<String, usize>) -> Option<&'a str> {
    let words = condition.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.' | '/'));
    for word in words {
        // The id may be followed by fields, so it may end at any dot.
        let dots = word.match_indices('.').map(|(at, _)| at);
        for end in dots.chain([word.len()]) {
            let id = &word[..end];
            if ids.contains_key(id) && id.split(['-', '.', '/']).any(|part| part == name) {
                return Some(id);
            }
        }
    }
    None
}

/// How a condition reads a node.
fn in_cel(id: &str) -> String {
    let is_name =
        !id.starts_with(|c: char| c.is_ascii_digit()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name { id.to_owned() } else { format!("nodes[{}]", quote(id)) }
}
