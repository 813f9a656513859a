//! The headers in which a request over HTTP repeats parts of its body, for the proxies on its way.

use base64::{Engine, engine::general_purpose::STANDARD};
use reach_json::{Kind, Tree};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// The error of a server that finds the headers and the body to differ.
pub const MISMATCH: i64 = -32020;

/// An argument that its tool's schema wants in a header too.
#[derive(Clone)]
pub struct MirroredParameter {
    path: Vec<String>,
    header: HeaderName,
}

pub fn of_version(version: &str) -> HeaderMap {
    HeaderMap::from_iter([(HeaderName::from_static("mcp-protocol-version"), encoded(version))])
}

pub fn of_method(method: &str) -> HeaderMap {
    HeaderMap::from_iter([(HeaderName::from_static("mcp-method"), encoded(method))])
}

pub fn of_tool_call(tool: &str, arguments: &str, mirrored: &[MirroredParameter]) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(HeaderName::from_static("mcp-name"), encoded(tool))]);
    let arguments = Tree::new(arguments);
    for MirroredParameter { path, header } in mirrored {
        let value = path.iter().try_fold(&arguments, |parent, name| parent.get(name));
        if let Some(value) = value.filter(|value| matches!(value.kind(), Kind::String | Kind::Number | Kind::Boolean)) {
            headers.insert(header, encoded(&value.as_str().unwrap_or(value.text().into())));
        }
    }
    headers
}

/// A property whose `x-mcp-header` makes no header's name is passed over.
pub fn mirrored_parameters(schema: &Value) -> Vec<MirroredParameter> {
    let mut found = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let header = property["x-mcp-header"].as_str().and_then(|name| format!("mcp-param-{name}").parse().ok());
        let own = header.map(|header| MirroredParameter { path: Vec::new(), header });
        for mut parameter in own.into_iter().chain(mirrored_parameters(property)) {
            parameter.path.insert(0, name.clone());
            found.push(parameter);
        }
    }
    found
}

fn encoded(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    let value =
        if is_plain && !looks_encoded { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    HeaderValue::try_from(value).expect("it is visible ASCII")
}
