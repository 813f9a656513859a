//! Turns an HTTP request into an RPC and its message.

use std::collections::BTreeMap;

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{header, request::Parts},
};
use percent_encoding::percent_decode_str;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, Value};
use reach_json::{Faults, Limits, Tree, clip, quote};
use reach_proto::{
    Code, Error, MAX_FRAME_BYTES,
    json::Reader,
    routes::{ROUTES, Route},
};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The route that a request asks for. If a plain RPC and a stream share the path, `Accept` chooses between them.
pub fn route(request: &Parts) -> Result<&'static Route, Error> {
    let method = request.method.as_str();
    let path = request.uri.path();
    let wants_stream = accepts_events(request);
    let candidates = ROUTES.iter().filter(|route| route.parameters(path).is_some() && route.verb == method);
    // `false` sorts first, so a route of the wanted kind wins.
    let best = candidates.min_by_key(|route| route.streams() != wants_stream);
    best.ok_or_else(|| no_such_route(method, path))
}

fn accepts_events(request: &Parts) -> bool {
    let accepted = request.headers.get_all(header::ACCEPT);
    accepted.iter().any(|value| value.to_str().is_ok_and(|text| text.contains("text/event-stream")))
}

fn no_such_route(method: &str, path: &str) -> Error {
    let at_path = ROUTES.iter().filter(|route| route.parameters(path).is_some());
    let mut verbs: Vec<_> = at_path.map(|route| route.verb).collect();
    verbs.sort_unstable();
    verbs.dedup();
    let advice = match verbs.as_slice() {
        [] => "/openapi.json lists them".to_owned(),
        verbs => format!("this path takes {}", verbs.join(" and ")),
    };
    Code::NotFound.error(format!("{} {} is not a route; {advice}", clip(method, 20), clip(path, 200)))
}

/// The message of a request. Its body and its query must agree. Its path and `Last-Event-ID` override both.
pub async fn message(route: &Route, request: &Parts, body: Body) -> Result<DynamicMessage, Error> {
    let descriptor = route.rpc.input();
    let body = read_body(body).await?;
    let mut message = message_from_body(route, &descriptor, &body)?;
    merge_query(&mut message, &descriptor, request.uri.query().unwrap_or_default())?;
    for (name, value) in route.parameters(request.uri.path()).unwrap_or_default() {
        let value = percent_decode_str(value).decode_utf8().map_err(|cause| not_utf8("the path", &cause))?;
        message.set_field_by_name(name, Value::String(value.into_owned()));
    }
    let resume_field = &route.options.resume_field;
    if !resume_field.is_empty()
        && let Some(cursor) = request.headers.get("last-event-id")
    {
        let cursor = String::from_utf8_lossy(cursor.as_bytes());
        set_fields(&mut message, "`Last-Event-ID`", &descriptor, [(resume_field, cursor)])?;
    }
    Ok(message)
}

/// The body is the whole message, unless the route names a `document_field`. Then it is the value of that field.
fn message_from_body(route: &Route, descriptor: &MessageDescriptor, body: &[u8]) -> Result<DynamicMessage, Error> {
    let body = str::from_utf8(body).map_err(|cause| not_utf8("the body", &cause))?;
    let body = body.trim_start_matches(BYTE_ORDER_MARK);
    match descriptor.get_field_by_name(&route.options.document_field) {
        Some(field) if field.kind() == Kind::String => {
            let mut message = DynamicMessage::new(descriptor.clone());
            message.set_field(&field, Value::String(body.to_owned()));
            Ok(message)
        }
        _ if body.trim_ascii().is_empty() => Ok(DynamicMessage::new(descriptor.clone())),
        Some(field) => {
            // The body must be one JSON value by itself, or it could add fields to the object that it is put in.
            check_json("the body", body)?;
            parse_json("the body", descriptor, &reach_json::object([(field.name(), body)]))
        }
        None => parse_json("the body", descriptor, body),
    }
}

/// Sets the fields that the query names, and refuses one to which the body gave another value.
fn merge_query(message: &mut DynamicMessage, descriptor: &MessageDescriptor, query: &str) -> Result<(), Error> {
    percent_decode_str(query).decode_utf8().map_err(|cause| not_utf8("the query", &cause))?;
    let mut from_body = Vec::new();
    for (name, _) in form_urlencoded::parse(query.as_bytes()) {
        // A query that repeats a name must not have a large value copied without limit.
        if from_body.len() == descriptor.fields().len() {
            break;
        }
        if let Some(field) = descriptor.get_field_by_name(&name)
            && message.has_field(&field)
        {
            let value = message.get_field(&field).into_owned();
            from_body.push((field, value));
        }
    }
    set_fields(message, "the query", descriptor, form_urlencoded::parse(query.as_bytes()))?;
    for (field, value) in &from_body {
        if *value != *message.get_field(field) {
            let conflict = format!("the query and the body give different values for `{}`; keep one", field.name());
            return Err(Code::InvalidArgument.error(conflict));
        }
    }
    Ok(())
}

/// Reads JSON text as a message. `what` names the text in an error.
pub fn parse_json(what: &str, descriptor: &MessageDescriptor, text: &str) -> Result<DynamicMessage, Error> {
    check_json(what, text)?;
    let mut faults = Faults::default();
    let message = Reader::new(&mut faults).message(descriptor, &Tree::new(text), "");
    faults.or(message).map_err(|faults| Code::InvalidArgument.faults(what, &faults))
}

fn check_json(what: &str, text: &str) -> Result<(), Error> {
    reach_json::check(text, Limits::NONE).map_err(|invalid| Code::InvalidArgument.error(format!("{what} {invalid}")))
}

fn not_utf8(what: &str, cause: &std::str::Utf8Error) -> Error {
    Code::InvalidArgument.error(format!("{what} is not UTF-8: {cause}"))
}

/// The whole body, unless it is larger than a message may be.
pub async fn read_body(body: Body) -> Result<Bytes, Error> {
    if body.size_hint().lower() > MAX_FRAME_BYTES as u64 {
        return Err(Error::request_too_large("the body"));
    }
    axum::body::to_bytes(body, MAX_FRAME_BYTES).await.map_err(|error| match error.into_inner() {
        cause if cause.is::<http_body_util::LengthLimitError>() => Error::request_too_large("the body"),
        cause => Code::InvalidArgument.error(format!("the body could not be read: {cause}")),
    })
}

/// Sets fields from values that have no quotes to tell text from numbers. An empty value is the same as none.
fn set_fields(
    message: &mut DynamicMessage,
    what: &str,
    descriptor: &MessageDescriptor,
    pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Result<(), Error> {
    let mut given: Vec<(String, String)> = Vec::new();
    // A list of texts is given by repeating its name.
    let mut lists = BTreeMap::<String, Vec<String>>::new();
    for (name, value) in pairs {
        let name: &str = name.as_ref();
        let value: &str = value.as_ref();
        if value.is_empty() {
            continue;
        }
        let json = value_as_json(descriptor, name, value);
        if descriptor.get_field_by_name(name).is_some_and(|field| field.is_list() && field.kind() == Kind::String) {
            lists.entry(name.to_owned()).or_default().push(json);
        } else {
            given.push((name.to_owned(), json));
        }
    }
    given.extend(lists.into_iter().map(|(name, items)| (name, reach_json::array(items))));
    let object = reach_json::object(given.iter().map(|(name, json)| (name.as_str(), json.as_str())));
    let mut parsed = parse_json(what, descriptor, &object)?;
    for (name, _) in &given {
        let Some(field) = descriptor.get_field_by_name(name) else { continue };
        match parsed.take_field(&field) {
            Some(value) => message.set_field(&field, value),
            None => message.clear_field(&field),
        }
    }
    Ok(())
}

/// Quotes a value if its field takes text, or if it is not JSON as it stands.
fn value_as_json(descriptor: &MessageDescriptor, name: &str, value: &str) -> String {
    match descriptor.get_field_by_name(name).map(|field| field.kind()) {
        Some(Kind::String | Kind::Enum(_)) => quote(value),
        _ if reach_json::check(value, Limits::NONE).is_ok() => value.to_owned(),
        _ => quote(value),
    }
}
