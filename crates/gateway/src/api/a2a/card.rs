//! The agent card. Its skills are those of the caller's team, so it lists none if a token is needed and missing.

use std::collections::BTreeMap;

use axum::{
    extract::State,
    http::{header, request::Parts, uri::Scheme},
    response::{IntoResponse, Response},
};
use reach_host::error_response;
use reach_json::Fingerprinter;
use reach_proto::{Code, Error, v1};
use serde_json::{Value, json};

use super::{
    error::{A2aError, ErrorKind},
    jsonrpc,
};
use crate::runtime::{Gateway, HubClient};

/// Where clients look for it.
pub const PATH: &str = "/.well-known/agent-card.json";
/// Where clients of version 0.2 look for it.
pub const OLDER_PATH: &str = "/.well-known/agent.json";

/// Whether the hub asks its callers for tokens.
#[derive(Clone, Copy, PartialEq)]
enum Tokens {
    Required,
    NotUsed,
}

pub(crate) async fn serve(State(gateway): State<Gateway>, request: Parts) -> Response {
    let hub = HubClient { gateway, headers: request.headers.clone() };
    let sent_token = request.headers.contains_key(header::AUTHORIZATION);
    let card = match skills(&hub).await {
        Ok(skills) if sent_token => card(&request, skills, Tokens::Required),
        Ok(skills) => card(&request, skills, Tokens::NotUsed),
        Err(error) if error.kind() == Code::Unauthenticated => card(&request, Vec::new(), Tokens::Required),
        Err(error) => return error_response(&request.headers, error),
    };
    let text = card.to_string();
    let etag = format!("\"{}\"", Fingerprinter::default().text(&text).hex());
    let headers =
        [(header::CACHE_CONTROL, "private, max-age=5"), (header::ETAG, etag.as_str()), (header::VARY, "A2A-Version")];
    (headers, jsonrpc::json_response(text)).into_response()
}

/// Answers `GetExtendedAgentCard`.
pub(super) async fn extended(hub: &HubClient, request: &Parts) -> Result<Value, A2aError> {
    if !request.headers.contains_key(header::AUTHORIZATION) {
        return Err(
            ErrorKind::UnsupportedOperation.error("this hub has no tokens, so its public card is its whole card")
        );
    }
    let skills = skills(hub).await?;
    Ok(card(request, skills, Tokens::Required))
}

/// The team's skills and saved graphs, in the order of their names. A skill that several agents have is shown as the first one has it.
async fn skills(hub: &HubClient) -> Result<Vec<Value>, Error> {
    let mut skills = saved_graphs(hub).await?;
    let mut request = v1::ListAgentsRequest::default();
    loop {
        let page = hub.registry().list_agents(hub.request(request.clone())).await?.into_inner();
        for agent in page.agents {
            let tag = if agent.role.is_empty() { &agent.agent_id } else { &agent.role };
            for skill in &agent.skills {
                skills.entry(skill.name.clone()).or_insert_with(|| describe_skill(skill, tag));
            }
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(skills.into_values().collect());
        }
    }
}

async fn saved_graphs(hub: &HubClient) -> Result<BTreeMap<String, Value>, Error> {
    let mut skills = BTreeMap::new();
    let mut request = v1::ListGraphsRequest::default();
    loop {
        let page = hub.graphs().list_graphs(hub.request(request.clone())).await?.into_inner();
        for v1::SavedGraph { graph_name, description, examples, .. } in page.graphs {
            let skill = v1::Skill { name: graph_name.clone(), description, examples, ..Default::default() };
            skills.insert(graph_name, describe_skill(&skill, "graph"));
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(skills);
        }
    }
}

fn describe_skill(skill: &v1::Skill, tag: &str) -> Value {
    let v1::Skill { name, description, examples, .. } = skill;
    let description = if description.is_empty() { name } else { description };
    json!({"id": name, "name": name, "description": description, "tags": [tag], "examples": examples})
}

/// The URL of the A2A server, with the scheme and host by which this client reached the hub.
fn server_url(request: &Parts) -> String {
    let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
    let secure = header("x-forwarded-proto") == Some("https") || request.extensions.get() == Some(&Scheme::HTTPS);
    let scheme = if secure { "https" } else { "http" };
    let host = match request.uri.authority() {
        Some(authority) => authority.as_str(),
        None => header("host").unwrap_or("localhost"),
    };
    format!("{scheme}://{host}/a2a")
}

fn card(request: &Parts, skills: Vec<Value>, tokens: Tokens) -> Value {
    let url = server_url(request);
    let has_tokens = tokens == Tokens::Required;
    let mut card = json!({
        "name": "Reach",
        "description": "A team of agents. Say what you want in a text part, or name a skill there or in `metadata.skill`, \
            and give its input as a data part. It sends no push notifications.",
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
        ],
        "capabilities": {"streaming": true, "pushNotifications": false, "extendedAgentCard": has_tokens},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": skills,
    });
    if has_tokens {
        card["securitySchemes"] =
            json!({"token": {"httpAuthSecurityScheme": {"scheme": "Bearer", "bearerFormat": "JWT"}}});
        card["securityRequirements"] = json!([{"schemes": {"token": {"list": []}}}]);
    }
    // A client that says that it speaks 1.0 may refuse the fields of 0.3.
    if !request.headers.get("a2a-version").is_some_and(|version| version.as_bytes().starts_with(b"1")) {
        add_fields_of_0_3(&mut card, &url, tokens);
    }
    card
}

fn add_fields_of_0_3(card: &mut Value, url: &str, tokens: Tokens) {
    card["url"] = url.into();
    card["preferredTransport"] = "JSONRPC".into();
    card["protocolVersion"] = "0.3.0".into();
    if tokens == Tokens::Required {
        card["supportsAuthenticatedExtendedCard"] = true.into();
        card["security"] = json!([{"token": []}]);
        let scheme = &mut card["securitySchemes"]["token"];
        scheme["type"] = "http".into();
        scheme["scheme"] = "Bearer".into();
        scheme["bearerFormat"] = "JWT".into();
    }
}
