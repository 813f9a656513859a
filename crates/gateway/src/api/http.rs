//! Serves the HTTP routes, as one JSON answer or as server-sent events.

use std::{convert::Infallible, pin::Pin};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, future::ready, stream};
use prost_reflect::{DynamicMessage, FieldDescriptor};
use reach_host::{Rpc, error_body, error_response, is_grpc, kept_alive};
use reach_proto::{
    Code, Error, json,
    routes::{Route, WATCH_LINK_PREFIX},
};
use tonic::Status;

use super::{request, sse};
use crate::runtime::Gateway;

/// Answers any request that is not for a gRPC service of the gateway's.
pub async fn serve(State(gateway): State<Gateway>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    if is_grpc(&request.headers) {
        return Status::unimplemented("the gateway serves only the package reach.v1").into_http();
    }
    if request.method == Method::OPTIONS && request.uri.path().starts_with(WATCH_LINK_PREFIX) {
        // A page that resumes a link with `fetch` asks first whether it may send `Last-Event-ID`.
        let allowed = [(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"), (header::ACCESS_CONTROL_ALLOW_HEADERS, "*")];
        return (StatusCode::NO_CONTENT, allowed).into_response();
    }
    let route = match request::route(&request) {
        Ok(route) => route,
        Err(error) => return error_response(&request.headers, error),
    };
    let mut response = match call_rpc(&gateway, route, &request, body).await {
        Ok(response) => response,
        Err(error) => error_response(&request.headers, error),
    };
    if route.path.starts_with(WATCH_LINK_PREFIX) {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
    (axum::Extension(Rpc::of(&route.rpc)), response).into_response()
}

async fn call_rpc(gateway: &Gateway, route: &'static Route, request: &Parts, body: Body) -> Result<Response, Error> {
    let message = request::message(route, request, body).await?;
    let upstream = gateway.upstream(route.rpc.parent_service().full_name()).clone();
    let answers = upstream.call(&route.rpc, &request.headers, stream::once(ready(message))).await?;
    if !route.streams() {
        let answers: Vec<_> = answers.try_collect().await.map_err(|status| upstream.error(status))?;
        let answer = answers.first().ok_or_else(|| Code::Unavailable.error("the service gave no answer"))?;
        let body = json::write(answer) + "\n";
        return Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response());
    }
    let mut answers = answers.peekable();
    // A browser connects again whenever a stream ends, unless it is told that there is no content.
    if !route.options.event_oneof.is_empty() && Pin::new(&mut answers).peek().await.is_none() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let events = answers.map_ok(|message| event(route, &message));
    let shutdown = gateway.shutdown_signal(route.rpc.name());
    let events = kept_alive(events, sse::KEEPALIVE_COMMENT.to_owned(), shutdown);
    // The HTTP status has been sent by now, so a failure becomes the last event.
    let events = events.map(move |event| {
        let text = event.unwrap_or_else(|status| error_event(&upstream.error(status)));
        Ok::<_, Infallible>(text)
    });
    Ok(sse::response(events))
}

/// A message as an event. Its cursor is the event's `id`, which a client sends back as `Last-Event-ID` to resume.
fn event(route: &Route, message: &DynamicMessage) -> String {
    let is_keepalive = message.get_field_by_name("keepalive").is_some_and(|value| value.as_bool() == Some(true));
    if is_keepalive {
        return sse::KEEPALIVE_COMMENT.to_owned();
    }
    let data = match named_event(route, message) {
        Some((name, content)) => format!("event: {name}\n{}", sse::data(&json::write(content))),
        None => sse::data(&json::write(message)),
    };
    let cursor = message.get_field_by_name(&route.options.cursor_field).and_then(|value| value.as_i64());
    match cursor {
        Some(cursor) if cursor > 0 => format!("id: {cursor}\n{data}"),
        _ => data,
    }
}

/// The field that is set in the route's `event_oneof`, if it has one.
fn named_event<'a>(route: &Route, message: &'a DynamicMessage) -> Option<(String, &'a DynamicMessage)> {
    let is_event = |field: &FieldDescriptor| {
        field.containing_oneof().is_some_and(|oneof| oneof.name() == route.options.event_oneof)
    };
    let (field, value) = message.fields().find(|(field, _)| is_event(field))?;
    Some((field.name().to_owned(), value.as_message()?))
}

fn error_event(error: &Error) -> String {
    format!("event: error\ndata: {}\n\n", error_body(error))
}
