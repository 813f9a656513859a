//! Lists a server's tools, and makes a skill of each. A fault in one tool or one page costs nothing else.

use std::{collections::HashSet, time::Duration};

use reach_card::Schema;
use reach_json::{Faults, Tree};
use reach_sdk::{Json, v1};
use serde_json::{Map, Value, json};

use super::{
    message::{Fault, METHOD_NOT_FOUND, is_true, value_of},
    session::Session,
};
use crate::adopt::server::{Effects, Offer};

const PAGE_TIMEOUT: Duration = Duration::from_secs(20);
/// A faulty server may list pages without end.
const MAX_PAGES: usize = 2000;
const MAX_TOOLS: usize = 10_000;
const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// The tools that a host's file has turned on and off.
#[derive(Default)]
pub struct ToolFilter {
    pub only: Option<Vec<String>>,
    pub except: Vec<String>,
}

impl ToolFilter {
    pub fn admits(&self, tool: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| name == tool);
        self.only.as_deref().is_none_or(is_among) && !is_among(&self.except)
    }
}

struct Page {
    tools: Vec<Value>,
    /// As JSON text.
    next_cursor: Option<String>,
}

pub fn name(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}

/// If a later page fails, the tools in `known` that have not been listed yet are taken to be still there.
pub async fn list(session: &Session, known: &[Value]) -> Result<Vec<Value>, Fault> {
    let mut page = match read_page(session, None).await {
        Err(fault) if fault.code == Some(METHOD_NOT_FOUND) && !session.has_tools => return Ok(Vec::new()),
        first => first?,
    };
    let mut tools = Vec::new();
    let mut earlier_names = HashSet::new();
    let mut cursors = HashSet::new();
    loop {
        page.tools.retain(|tool| !earlier_names.contains(name(tool)));
        earlier_names.extend(page.tools.iter().map(|tool| name(tool).to_owned()));
        let has_news = !page.tools.is_empty();
        tools.append(&mut page.tools);
        // Some servers keep the place themselves, and give the same cursor each time.
        let Some(cursor) = page.next_cursor.filter(|cursor| cursors.insert(cursor.clone()) || has_news) else {
            return Ok(tools);
        };
        if tools.len() > MAX_TOOLS || cursors.len() > MAX_PAGES {
            tracing::warn!("the server's list of tools does not end, so the rest of it is left out");
            return Ok(tools);
        }
        page = match read_page(session, Some(&cursor)).await {
            Ok(page) => page,
            Err(fault) if fault.has_lost_session => return Err(fault),
            Err(fault) => {
                tracing::warn!("a page of the server's tools is left out: {}", fault.message);
                tools.extend(known.iter().filter(|tool| !earlier_names.contains(name(tool))).cloned());
                return Ok(tools);
            }
        };
    }
}

async fn read_page(session: &Session, cursor: Option<&str>) -> Result<Page, Fault> {
    let params = Vec::from_iter(cursor.map(|cursor| ("cursor", cursor)));
    let answer = tokio::time::timeout(PAGE_TIMEOUT, session.connection.request("tools/list", &params)).await;
    let result = answer.map_err(|_| Fault::new(format_args!("it gave no answer in {PAGE_TIMEOUT:?}")))??;
    let result = Tree::new(&result);
    let tools =
        result.get("tools").ok_or_else(|| Fault { is_answer: true, ..Fault::new("its answer has no `tools`") })?;
    let next_cursor = result.get("nextCursor").map(Tree::text).filter(|cursor| *cursor != "null").map(str::to_owned);
    Ok(Page { tools: tools.items().iter().map(read_tool).collect(), next_cursor })
}

/// A schema that cannot even be parsed, for its depth or for a huge number, does not cost its tool.
fn read_tool(tool: &Tree<'_>) -> Value {
    tool.fields().map(|(name, value)| (name, value_of(Some(value)))).collect()
}

pub fn offer(tool: &Value) -> Offer {
    if name(tool).is_empty() {
        return Err("a tool with no name is left out".to_owned());
    }
    let hints = &tool["annotations"];
    let is_read_only = is_true(&hints["readOnlyHint"]);
    let is_idempotent = is_read_only || is_true(&hints["idempotentHint"]);
    let delivery = if is_idempotent { v1::Delivery::Idempotent } else { v1::Delivery::AtMostOnce };
    let description = [&tool["description"], &tool["title"], &hints["title"]].into_iter().find_map(Value::as_str);
    // The output's schema is left out. A tool that has run must not be reported as failed for the form of its result.
    let skill = v1::Skill {
        name: name(tool).to_owned(),
        description: description.unwrap_or_default().to_owned(),
        input_schema: Some(input_schema(&tool["inputSchema"])),
        delivery: delivery.into(),
        ..Default::default()
    };
    Ok((skill, if is_read_only { Effects::ReadOnly } else { Effects::MayWrite }))
}

/// If the hub cannot compile the schema, it gets the fields' names and descriptions, and the server checks the input.
fn input_schema(declared: &Value) -> Json {
    let schema = Json::from(with_dialect(declared));
    if Schema::compile(&schema.text, "", &mut Faults::default()).is_some() {
        return schema;
    }
    let describe = |(name, field): (&String, &Value)| {
        let description = field["description"].as_str().map(|text| ("description", text));
        (name.clone(), description.into_iter().collect::<Value>())
    };
    let properties: Map<_, _> = declared["properties"].as_object().into_iter().flatten().map(describe).collect();
    json!({"$schema": DIALECT, "type": "object", "properties": properties}).into()
}

/// Naming the dialect keeps the hub from reading a schema as Reach's short form.
pub fn with_dialect(schema: &Value) -> Value {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.entry("$schema").or_insert(DIALECT.into());
    schema.into()
}
