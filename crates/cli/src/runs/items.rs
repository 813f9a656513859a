//! The items of a fan-out, as a table.

use reach_proto::{Json, v1};

use super::state::node_state;
use crate::terminal::{short, table};

pub fn as_table(list: &v1::ListRunItemsResponse) -> Vec<String> {
    table(["INDEX", "STATE", "ITEM", "OUTPUT OR ERROR"], list.items.iter().map(row), "No item.")
}

fn row(item: &v1::RunItem) -> [String; 4] {
    let outcome = match &item.error {
        Some(error) => error.to_string(),
        None => Json::given(&item.output).unwrap_or_default().to_owned(),
    };
    let fallback = if item.used_fallback { " (fallback)" } else { "" };
    let state = node_state(item.state) + fallback;
    [item.index.to_string(), state, short(Json::given(&item.item).unwrap_or("null"), 60), short(&outcome, 120)]
}
