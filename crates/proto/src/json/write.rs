//! Protos to JSON.

use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, ReflectMessage, Value};
use reach_json::quote;

use super::{JSON, TIMESTAMP, enum_name, typed};
use crate::time;

/// A message as JSON. Users' values inside it are copied as they are, so they must have been checked.
pub fn write(message: &DynamicMessage) -> String {
    let mut out = String::new();
    write_message(message, false, &mut out);
    out
}

/// Like [`write`], with only the fields that are set. A request needs this, since `null` is a value of a user's JSON.
pub fn write_given(message: &DynamicMessage) -> String {
    let mut out = String::new();
    write_message(message, true, &mut out);
    out
}

fn write_message(message: &DynamicMessage, only_given: bool, out: &mut String) {
    let descriptor = message.descriptor();
    match descriptor.full_name() {
        JSON => {
            let text = message.get_field_by_number(1);
            out.push_str(
                text.as_ref().and_then(|text| text.as_str()).filter(|text| !text.is_empty()).unwrap_or("null"),
            );
        }
        TIMESTAMP => out.push_str(&quote(&time::rfc3339(time::micros(typed(message))))),
        _ => {
            let is_choice = |field: &FieldDescriptor| field.containing_oneof().is_some_and(|one| !one.is_synthetic());
            let fields =
                descriptor.fields().filter(|field| !(only_given || is_choice(field)) || message.has_field(field));
            enclose(['{', '}'], fields, out, |field, out| {
                out.extend(["\"", field.name(), "\":"]);
                if field.supports_presence() && !message.has_field(&field) {
                    out.push_str("null");
                } else {
                    write_value(&message.get_field(&field), &field.kind(), only_given, out);
                }
            });
        }
    }
}

fn write_value(value: &Value, kind: &Kind, only_given: bool, out: &mut String) {
    match value {
        Value::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
        Value::I32(value) => out.push_str(&value.to_string()),
        Value::I64(value) => out.push_str(&value.to_string()),
        Value::F64(value) => out.push_str(&serde_json::Value::from(*value).to_string()),
        Value::String(value) => out.push_str(&quote(value)),
        Value::EnumNumber(number) => {
            let name = kind.as_enum().and_then(|values| values.get_value(*number)).and_then(|value| enum_name(&value));
            out.push_str(&name.map_or_else(|| "null".to_owned(), |name| quote(&name)));
        }
        Value::Message(message) => write_message(message, only_given, out),
        Value::List(items) => enclose(['[', ']'], items, out, |item, out| write_value(item, kind, only_given, out)),
        Value::Map(map) => {
            let kind = kind.as_message().map_or(Kind::String, |entry| entry.map_entry_value_field().kind());
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            enclose(['{', '}'], entries, out, |(key, value), out| {
                out.extend([&quote(key.as_str().unwrap_or_default()), ":"]);
                write_value(value, &kind, only_given, out);
            });
        }
        Value::U32(_) | Value::U64(_) | Value::F32(_) | Value::Bytes(_) => {
            unreachable!("the public protos have no {kind:?} field")
        }
    }
}

fn enclose<T>(
    [open, close]: [char; 2],
    parts: impl IntoIterator<Item = T>,
    out: &mut String,
    mut write_part: impl FnMut(T, &mut String),
) {
    out.push(open);
    for (index, part) in parts.into_iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        write_part(part, out);
    }
    out.push(close);
}
