//! From a payload to the part of a message, and from an agent's answer to a skill's result.

use reach_gateway::a2a::wire::{Part, Parts};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// What an agent answers with, in groups of parts. The parts of one group are chunks of one text.
pub type Answer = Vec<Vec<Part>>;

/// A message is sent whole, so each of its parts is a text of its own and not a chunk.
pub fn one_group_each(parts: Vec<Part>) -> Answer {
    parts.into_iter().map(|part| vec![part]).collect()
}

/// The skill's result. An artifact's parts are the chunks in which it was streamed, and may end inside a word.
pub fn result_of(answer: Answer) -> serde_json::Result<Box<RawValue>> {
    #[derive(Serialize)]
    struct Text {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        parts: Option<Vec<Part>>,
    }
    let mut texts: Vec<String> = Vec::new();
    for chunks in &answer {
        texts.push(chunks.iter().filter_map(|part| part.text.as_deref()).collect());
    }
    let parts = answer.concat();
    if let [Part { data: Some(data), .. }] = parts.as_slice() {
        return Ok(data.clone());
    }
    if parts.iter().any(|part| part.text.is_none()) {
        return to_raw_value(&Parts { parts });
    }
    let has_labels = parts.iter().any(Part::has_labels);
    to_raw_value(&Text { text: texts.join("\n"), parts: has_labels.then_some(parts) })
}

/// Most agents read only text. So the payload `{"text": ...}` is sent as a text part, and an empty payload is replaced
/// by the caller's intent. Any other payload is sent as a data part.
pub fn part_of(payload: &RawValue, intent: &str) -> Part {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct TextPayload {
        text: Option<String>,
    }
    match serde_json::from_str(payload.get()) {
        Ok(TextPayload { text }) if payload.get().starts_with('{') => Part::text(text.as_deref().unwrap_or(intent)),
        _ => Part::data(payload.to_owned()),
    }
}
