//! Spreads the fields of a request over the path, the query and the body of its HTTP route.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Name;
use reach_json::{Kind, Tree};
use reach_proto::{json, routes::Route};

pub struct HttpRequest {
    pub path_and_query: String,
    pub body: String,
}

/// What the body of a request holds.
enum Body {
    /// The whole message, so that nothing goes in the query.
    WholeMessage,
    /// The value of the route's `document_field`.
    Document(String),
    Empty,
}

impl HttpRequest {
    pub fn new<M: Name>(route: &Route, request: &M) -> Self {
        let text = json::write_given(&json::dynamic(request));
        let fields = Tree::new(&text);
        let body = choose_body(route, &fields);

        let mut path = route.path.clone();
        let mut query = Vec::new();
        for (name, value) in fields.fields() {
            if name == route.options.document_field.as_str() {
                continue;
            }
            let placeholder = format!("{{{name}}}");
            if path.contains(&placeholder) {
                path = path.replace(&placeholder, &percent_encoded(value));
            } else if !matches!(body, Body::WholeMessage) {
                let items = if value.kind() == Kind::Array { value.items() } else { std::slice::from_ref(value) };
                query.extend(items.iter().map(|item| format!("{name}={}", percent_encoded(item))));
            }
        }

        let body = match body {
            Body::WholeMessage => text.clone(),
            Body::Document(document) => document,
            Body::Empty => String::new(),
        };
        Self { path_and_query: format!("{path}?{}", query.join("&")), body }
    }
}

fn choose_body(route: &Route, fields: &Tree<'_>) -> Body {
    let document_name = route.options.document_field.as_str();
    let document_field = route.rpc.input().get_field_by_name(document_name);
    let document_is_message = document_field.is_some_and(|field| field.kind().as_message().is_some());
    match fields.get(document_name) {
        Some(value) if document_is_message => Body::Document(value.text().to_owned()),
        Some(value) => Body::Document(unquoted(value)),
        None if route.verb == "POST" && !document_is_message => Body::WholeMessage,
        None => Body::Empty,
    }
}

/// The content of a string, or the JSON text of any other value.
fn unquoted(value: &Tree<'_>) -> String {
    match value.as_str() {
        Some(content) => content.into(),
        None => value.text().to_owned(),
    }
}

fn percent_encoded(value: &Tree<'_>) -> String {
    utf8_percent_encode(&unquoted(value), NON_ALPHANUMERIC).to_string()
}
