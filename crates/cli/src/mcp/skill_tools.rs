//! `reach mcp --skills`: the team's skills and saved graphs, as tools of their own.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use reach_card::Schema;
use reach_json::{Faults, Fingerprinter, Tree, object, quote};
use reach_proto::topics::Part;
use reach_sdk::{Client, Error, Json, v1};
use serde_json::{Value, json};

/// It keeps a skill's tool apart from the team tools, which the gate lets through.
const PREFIX: &str = "skill_";
/// Models take names of 64 characters, and hosts put `mcp__reach__` in front.
const MAX_NAME_BYTES: usize = 52;
const HASH_DIGITS: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct SkillTools {
    client: Client,
    /// What the host was last given.
    listed: Arc<Mutex<Option<Catalogue>>>,
}

/// By the name of the tool.
type Catalogue = BTreeMap<String, SkillTool>;

#[derive(Clone, PartialEq)]
struct SkillTool {
    skill: String,
    description: String,
    schema: Value,
    /// The payload is under `input`.
    is_wrapped: bool,
}

impl SkillTools {
    pub fn new(client: Client) -> Self {
        Self { client, listed: Arc::default() }
    }

    pub async fn list(&self) -> Result<Vec<v1::Tool>, Error> {
        let catalogue = self.read().await?;
        *self.listed.lock() = Some(catalogue.clone());
        let tool = |(name, tool): (String, SkillTool)| v1::Tool {
            name,
            description: tool.description,
            input_schema: Some(tool.schema.into()),
        };
        Ok(catalogue.into_iter().map(tool).collect())
    }

    /// The `delegate` that a skill's tool stands for. The request for any other tool stays as it is.
    pub async fn as_delegate(&self, request: v1::CallToolRequest) -> Result<v1::CallToolRequest, Error> {
        if !request.name.starts_with(PREFIX) {
            return Ok(request);
        }
        let listed = self.listed.lock().as_ref().and_then(|listed| listed.get(&request.name).cloned());
        let tool = match listed {
            Some(tool) => Some(tool),
            None => self.read().await?.remove(&request.name),
        };
        let Some(tool) = tool else { return Ok(request) };
        let input = Tree::new(Json::given(&request.input).unwrap_or("{}"));
        let payload = if tool.is_wrapped { input.get("input").map_or("{}", Tree::text) } else { input.text() };
        let delegate = object([("intent", &*quote(&tool.skill)), ("payload", payload)]);
        Ok(v1::CallToolRequest { name: "delegate".to_owned(), input: Some(Json::new(delegate)), ..request })
    }

    /// Gives an item whenever the tools are no longer those that the host was given.
    pub fn changes(&self) -> BoxStream<'static, ()> {
        let this = self.clone();
        let changes = async_stream::stream! {
            let mut announced = None;
            loop {
                let mut changes = pin!(this.client.watch(v1::WatchChangesRequest {}));
                while let Some(Ok(change)) = changes.next().await {
                    let is_named = |part: Part| change.changed.iter().any(|name| name == part.name());
                    if !is_named(Part::Agents) && !is_named(Part::Graphs) {
                        continue;
                    }
                    let Ok(latest) = this.read().await else { break };
                    let is_stale = this.listed.lock().as_ref().is_some_and(|listed| *listed != latest);
                    if is_stale && announced.as_ref() != Some(&latest) {
                        yield;
                    }
                    announced = Some(latest).filter(|_| is_stale);
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        changes.boxed()
    }

    async fn read(&self) -> Result<Catalogue, Error> {
        let agents = self.client.all(v1::ListAgentsRequest::default()).await?.agents;
        let graphs = self.client.all(v1::ListGraphsRequest::default()).await?.graphs;
        let mut catalogue = Catalogue::new();
        // A pool's skill is shown as an agent that is there has it.
        let (live, away): (Vec<_>, Vec<_>) = agents.into_iter().partition(crate::agents::is_live);
        for skill in live.into_iter().chain(away).flat_map(|agent| agent.skills) {
            let name = tool_name(&skill.name);
            catalogue.entry(name).or_insert_with(|| SkillTool::new(skill.name, skill.description, &skill.input_schema));
        }
        for graph in graphs {
            let name = tool_name(&graph.graph_name);
            catalogue.insert(name, SkillTool::new(graph.graph_name, graph.description, &graph.input_schema));
        }
        // A tool's input is an object, and so is the payload of `delegate`.
        catalogue.retain(|_, tool| tool.schema["type"] == "object");
        Ok(catalogue)
    }
}

impl SkillTool {
    fn new(skill: String, description: String, schema: &Option<Json>) -> Self {
        let schema = Json::given(schema).and_then(|text| Schema::json_schema(text, &mut Faults::default()));
        let mut schema = schema.filter(Value::is_object).unwrap_or_else(|| json!({}));
        // One schema that is not plainly an object's makes some hosts refuse every tool.
        let is_wrapped = ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
        if is_wrapped {
            schema = under_input(schema);
        }
        let may_be_object = schema["type"].as_array().is_some_and(|types| types.contains(&"object".into()));
        if schema.get("type").is_none() || may_be_object {
            schema["type"] = "object".into();
        }
        let description = if description.is_empty() { skill.clone() } else { description };
        Self { skill, description, schema, is_wrapped }
    }
}

/// References start from the root, so the definitions stay there.
fn under_input(mut schema: Value) -> Value {
    let mut wrapper = json!({"required": ["input"]});
    for keyword in ["$schema", "$defs", "definitions"] {
        if let Some(value) = schema.as_object_mut().and_then(|schema| schema.shift_remove(keyword)) {
            wrapper[keyword] = value;
        }
    }
    wrapper["properties"] = json!({"input": schema});
    wrapper
}

/// A name that has to change ends with a hash of the skill's own, so that no two skills get the same.
fn tool_name(skill: &str) -> String {
    let safe: String = skill.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let mut name = format!("{PREFIX}{safe}");
    if safe != skill || name.len() > MAX_NAME_BYTES {
        name.truncate(MAX_NAME_BYTES - HASH_DIGITS - 1);
        name = format!("{name}_{}", &Fingerprinter::default().text(skill).hex()[..HASH_DIGITS]);
    }
    name
}
