//! The tools' names, descriptions and schemas, from `definitions.yaml`.

use std::sync::LazyLock;

use reach_card::Schema;
use reach_json::{Faults, Limits, clip, did_you_mean};
use reach_proto::{
    Code, Error, Json, json,
    v1::{ListToolsResponse, Tool},
};

use super::input::without_nulls;

pub static DEFINITIONS: LazyLock<ListToolsResponse> = LazyLock::new(|| {
    let mut faults = Faults::default();
    let text =
        reach_json::to_json(include_str!("definitions.yaml"), Limits::PAYLOAD, &mut faults).expect("the file is YAML");
    let tools = json::read(&text, &mut faults);
    faults.or(tools).expect("the file lists tools")
});

static SCHEMAS: LazyLock<Vec<Schema>> = LazyLock::new(|| {
    let compile = |tool: &Tool| Schema::compile(Json::given(&tool.input_schema)?, "", &mut Faults::default());
    DEFINITIONS.tools.iter().map(|tool| compile(tool).expect("each tool has a sound schema")).collect()
});

/// The names of the team tools.
pub fn tool_names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.tools.iter().map(|tool| tool.name.as_str())
}

/// A tool's input, once it has passed that tool's schema.
pub fn checked_input(name: &str, input: &str) -> Result<String, Error> {
    let mut tools = DEFINITIONS.tools.iter().zip(SCHEMAS.iter());
    let (tool, schema) = tools.find(|(tool, _)| tool.name == name).ok_or_else(|| no_such_tool(name))?;
    let input = without_nulls(input, tool);
    if let Err(violation) = schema.validate(&input) {
        let error = Code::InvalidArgument.error(format!("the input does not fit `{name}`: {violation}"));
        return Err(error.with("field", violation.field));
    }
    Ok(input)
}

fn no_such_tool(name: &str) -> Error {
    let name = clip(name, 100);
    let names: Vec<_> = DEFINITIONS.tools.iter().map(|tool| tool.name.as_str()).collect();
    let advice = did_you_mean(&name, names.iter().copied());
    let message = format!("no tool is named {name:?}{advice} The tools are {}", names.join(", "));
    Code::NotFound.error(message).with("tool", &*name)
}
