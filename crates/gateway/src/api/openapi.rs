//! The OpenAPI document, derived from the protos and their comments.

use std::sync::LazyLock;

use axum::{
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use reach_proto::{
    Error, POOL,
    json::{JSON, TIMESTAMP, descriptor, enum_name},
    routes::{ROUTES, Route},
};
use serde_json::{Map, Value, json};

/// Serves the document, which is built at the first request.
pub async fn serve() -> Response {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| build().to_string());
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str()).into_response()
}

fn build() -> Value {
    let error_schema =
        json!({"type": "object", "required": ["error"], "properties": {"error": reference(&descriptor::<Error>())}});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Reach",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A hub that lets AI agents work as one team. Agents join by a WebSocket at `/v1/connect`, \
                whose frames are `ConnectRequest` and `ConnectResponse`.",
        },
        "paths": paths(),
        "security": [{"token": []}, {}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "Needed if the hub has a signing key."}},
            "schemas": schemas(),
            "parameters": {
                "caller": header_parameter("Reach-As", "The caller's name, percent-encoded. Default `lead`."),
                "team": header_parameter("Reach-Team", "The caller's team, percent-encoded. Default `default`."),
            },
            "responses": {"error": {"description": "Why it failed.", "content": {"application/json": {"schema": error_schema}}}},
        },
    })
}

fn paths() -> Value {
    let mut paths = json!({});
    // Plain RPCs go first. A stream that shares a route with one then only adds a second kind of answer.
    let (streams, plain): (Vec<_>, Vec<_>) = ROUTES.iter().partition(|route| route.streams());
    for route in plain.into_iter().chain(streams) {
        let operation = &mut paths[&route.path][route.verb.to_lowercase()];
        describe_operation(route, operation);
        describe_input(route, operation);
    }
    paths
}

fn schemas() -> Map<String, Value> {
    let mut schemas = Map::new();
    for message in POOL.all_messages() {
        if message.package_name() == "reach.v1" && !message.is_map_entry() {
            schemas.insert(message.name().to_owned(), message_schema(&message));
        }
    }
    schemas
}

fn header_parameter(name: &str, description: &str) -> Value {
    json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}})
}

/// Writes an operation's name, description and answer, or adds to those of the plain RPC on the same route.
fn describe_operation(route: &Route, operation: &mut Value) {
    let rpc = &route.rpc;
    let mut description = comment(&rpc.parent_file(), rpc.path());
    if let Some(plain) = operation["description"].as_str() {
        description = format!("{plain}\n\nWith `Accept: text/event-stream`: {description}");
    } else {
        *operation = json!({
            "operationId": rpc.name(),
            "tags": [rpc.parent_service().name()],
            "parameters": [{"$ref": "#/components/parameters/caller"}, {"$ref": "#/components/parameters/team"}],
            "responses": {"200": {"description": "Success."}, "default": {"$ref": "#/components/responses/error"}},
        });
    }
    operation["description"] = description.into();
    let content_type = if route.streams() { "text/event-stream" } else { "application/json" };
    operation["responses"]["200"]["content"][content_type] = json!({"schema": reference(&rpc.output())});
}

/// Adds an operation's parameters and body.
fn describe_input(route: &Route, operation: &mut Value) {
    let input = route.rpc.input();
    let document = input.get_field_by_name(&route.options.document_field);
    let body = match &document {
        Some(field) if field.kind() != Kind::String => Some(field_schema(field)),
        _ if route.verb == "POST" => Some(reference(&input)),
        _ => None,
    };
    // A document that is text holds the whole request. Any other leaves the rest of the fields to the query.
    let has_query = body.is_none() || document.as_ref().is_some_and(|field| field.kind() != Kind::String);
    let parameters = operation["parameters"].as_array_mut().expect("it was made as a list");
    for field in input.fields() {
        let in_path = route.path.contains(&format!("{{{}}}", field.name()));
        let in_query = has_query && document.as_ref() != Some(&field);
        let is_listed = parameters.iter().any(|known| known["name"] == field.name());
        if (in_path || in_query) && !is_listed {
            parameters.push(json!({
                "name": field.name(),
                "in": if in_path { "path" } else { "query" },
                "required": in_path,
                "description": comment(&field.parent_file(), field.path()),
                "schema": if field.is_list() { json!({"type": "array", "items": kind_schema(&field.kind())}) } else { kind_schema(&field.kind()) },
            }));
        }
    }
    if let Some(schema) = body {
        operation["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    }
}

fn message_schema(message: &MessageDescriptor) -> Value {
    let description = comment(&message.parent_file(), message.path());
    if message.full_name() == JSON {
        return json!({"description": "Any JSON value. It arrives as it was sent."});
    }
    let properties: Map<_, _> = message.fields().map(|field| (field.name().to_owned(), field_schema(&field))).collect();
    json!({"type": "object", "description": description, "properties": properties, "additionalProperties": false})
}

fn field_schema(field: &FieldDescriptor) -> Value {
    let kind = field.kind();
    let mut schema = match &kind {
        Kind::Message(entry) if field.is_map() => {
            json!({"type": "object", "additionalProperties": kind_schema(&entry.map_entry_value_field().kind())})
        }
        _ if field.is_list() => json!({"type": "array", "items": kind_schema(&kind)}),
        Kind::Message(message) if message.full_name() == JSON => kind_schema(&kind),
        _ if field.supports_presence() || kind.as_enum().is_some() => {
            json!({"anyOf": [kind_schema(&kind), {"type": "null"}]})
        }
        _ => kind_schema(&kind),
    };
    schema["description"] = comment(&field.parent_file(), field.path()).into();
    schema
}

fn kind_schema(kind: &Kind) -> Value {
    match kind {
        Kind::Bool => json!({"type": "boolean"}),
        Kind::String => json!({"type": "string"}),
        Kind::Int32 => json!({"type": "integer", "format": "int32"}),
        Kind::Int64 => json!({"type": "integer", "format": "int64"}),
        Kind::Double => json!({"type": "number"}),
        Kind::Enum(values) => {
            let names: Vec<_> = values.values().filter_map(|value| enum_name(&value)).collect();
            json!({"type": "string", "enum": names})
        }
        Kind::Message(message) if message.full_name() == TIMESTAMP => json!({"type": "string", "format": "date-time"}),
        Kind::Message(message) => reference(message),
        _ => unreachable!("the public protos have no {kind:?} field"),
    }
}

fn reference(message: &MessageDescriptor) -> Value {
    json!({"$ref": format!("#/components/schemas/{}", message.name())})
}

/// The comment above the element at `path`, as one line.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let Some(source) = &file.file_descriptor_proto().source_code_info else { return String::new() };
    let Some(location) = source.location.iter().find(|location| location.path == path) else { return String::new() };
    let lines = location.leading_comments().lines().map(str::trim);
    // A line that starts with `buf:` is meant for the linter.
    let prose: Vec<_> = lines.filter(|line| !line.starts_with("buf:")).collect();
    prose.join(" ")
}
