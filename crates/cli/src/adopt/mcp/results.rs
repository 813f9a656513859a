//! A tool's result, as that of a skill.

use reach_json::{Kind, Tree, object, quote};
use reach_sdk::Failure;
use serde_json::value::RawValue;

use super::message::{is_true, value_of};
use crate::adopt::lenient_json;

pub fn skill_result(result: &str) -> Result<Box<RawValue>, Failure> {
    let result = Tree::new(result);
    let given = |name| result.get(name).filter(|value| value.kind() != Kind::Null);
    let content = given("content");
    let blocks = match content {
        Some(content) if content.kind() != Kind::Array => std::slice::from_ref(content),
        _ => content.map(Tree::items).unwrap_or_default(),
    };
    let texts: Vec<_> = blocks.iter().filter_map(text_of_block).collect();
    let text = texts.join("\n");
    // Version 2024-10-07 has `toolResult`.
    let structured = given("structuredContent").or(given("toolResult")).map(Tree::text);
    if is_true(&value_of(given("isError"))) {
        let words = if text.is_empty() { structured.unwrap_or_default() } else { &text };
        return Err(Failure::permanent(format_args!("the tool failed: {words}")));
    }
    let text_as_json = Some(&text)
        .filter(|text| text.trim_start().starts_with(['{', '[']))
        .and_then(|text| lenient_json::repair(text));
    let value = match (structured, text_as_json) {
        // The text is usually the same value. It is preferred, because it may have more of a large number's digits.
        (Some(structured), Some(json)) if is_same_value(structured, &json) => json,
        (Some(structured), _) => structured.to_owned(),
        (None, _) if texts.len() < blocks.len() => {
            object([("text", &*quote(&text)), ("content", content.map_or("[]", Tree::text))])
        }
        (None, Some(json)) => json,
        (None, None) if !matches!(result.kind(), Kind::Object | Kind::Null) => result.text().to_owned(),
        (None, None) => object([("text", &*quote(&text))]),
    };
    Ok(RawValue::from_string(value)?)
}

fn text_of_block(block: &Tree<'_>) -> Option<String> {
    let is_text = block.get("type").is_none_or(|kind| kind.text() == "\"text\"");
    Some(block.get("text").filter(|_| is_text).unwrap_or(block).as_str()?.into_owned())
}

fn is_same_value(first: &str, second: &str) -> bool {
    let parsed = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    parsed(first).is_some_and(|first| Some(first) == parsed(second))
}
