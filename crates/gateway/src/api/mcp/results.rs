//! Tools and their results, as MCP has them.

use reach_proto::{Error, v1};
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations},
};
use serde_json::Value;

const READ_ONLY_TOOLS: [&str; 6] =
    ["list_teammates", "find_skills", "wait_for_response", "wait_for_result", "get_run", "list_tasks"];

pub fn mcp_tool(tool: v1::Tool) -> Tool {
    let schema: Option<JsonObject> = tool.input_schema.and_then(|json| serde_json::from_str(&json.text).ok());
    let hints = ToolAnnotations::new().read_only(READ_ONLY_TOOLS.contains(&tool.name.as_str()));
    Tool::new(tool.name, tool.description, schema.unwrap_or_default()).with_annotations(hints)
}

/// In MCP an unknown tool is an error of the protocol. Any other failure is a result, which the model gets to read.
pub fn tool_result(response: v1::CallToolResponse) -> Result<CallToolResult, ErrorData> {
    match response.error {
        None => Ok(CallToolResult::success(vec![ContentBlock::text(response.text)])),
        Some(error) if error.detail("tool").is_string() => Err(ErrorData::invalid_params(error.message, None)),
        Some(_) => Ok(CallToolResult::error(vec![ContentBlock::text(response.text)])),
    }
}

/// A whole number past 64 bits, if the value has one. The MCP library has parsed it, and so may have changed its digits.
pub fn rounded_whole_number(value: &Value) -> Option<f64> {
    // A number such as 6.022e23 has few digits, and is taken to have been written so.
    let has_few_digits = |number: f64| format!("{number:.11e}").parse() == Ok(number);
    match value {
        Value::Number(number) if number.is_f64() => {
            number.as_f64().filter(|number| number.abs() >= i64::MAX as f64 && !has_few_digits(*number))
        }
        Value::Array(items) => items.iter().find_map(rounded_whole_number),
        Value::Object(fields) => fields.values().find_map(rounded_whole_number),
        _ => None,
    }
}

/// An error in the same form as a tool's own. `<` is escaped, so that no text can pose as a `<pending-requests>` block.
pub fn failure(error: &Error) -> CallToolResult {
    let text = reach_host::error_body(error).replace('<', "\\u003c");
    CallToolResult::error(vec![ContentBlock::text(text)])
}
