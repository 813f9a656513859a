//! Finds an agent's card, and reads it in the form of any version.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use reach_gateway::a2a::{
    card::{OLDER_PATH, PATH},
    reading::{field, items, text},
    wire::Version,
};
use reach_json::{Kind, Tree};
use reach_sdk::v1;
use reqwest::{Method, Url, header::HeaderMap};

use super::client::{Binding, Interface};
use crate::adopt::{
    lenient_json,
    server::{Effects, Offer},
    web::{self, Web},
};

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Card {
    pub name: String,
    pub interface: Interface,
    pub offers: Vec<Offer>,
}

pub async fn read(web: &Web) -> anyhow::Result<Card> {
    let mut first_error = None;
    for url in places(&web.url) {
        let fetched = tokio::time::timeout(TIMEOUT, fetch(web, &url)).await;
        match fetched.map_err(|_| anyhow!("it gave no answer in {TIMEOUT:?}"))? {
            Ok(text) => return parse(&Tree::new(&text), &url),
            Err(error) => first_error.get_or_insert(error.context(format!("at {}", shown_path(&url)))),
        };
    }
    Err(first_error.expect("there is a place"))
}

/// The path that the user gave may hold a key.
fn shown_path(url: &Url) -> &'static str {
    if url.path().ends_with(PATH) { PATH } else { "the address" }
}

/// Where the card may be, the likeliest first.
fn places(given: &Url) -> Vec<Url> {
    let own_path = given.path();
    let folder = own_path.trim_end_matches('/');
    let mut paths = vec![format!("{folder}{PATH}"), format!("{folder}{OLDER_PATH}")];
    paths.insert(if own_path.ends_with(".json") { 0 } else { paths.len() }, own_path.to_owned());
    if !folder.is_empty() && !own_path.ends_with(".json") {
        paths.extend([PATH, OLDER_PATH].map(str::to_owned));
    }
    let at = |path: &String| {
        let mut url = given.clone();
        url.set_path(path);
        url
    };
    paths.iter().map(at).collect()
}

async fn fetch(web: &Web, url: &Url) -> anyhow::Result<String> {
    let answer = web.send(Method::GET, url, HeaderMap::new(), None).await?;
    let status = answer.status();
    let body = web::read_body(answer).await?;
    ensure!(status.is_success(), web::describe_status(status, ""));
    let is_card = |text: &String| {
        ["url", "supportedInterfaces", "skills"].iter().any(|name| field(&Tree::new(text), name).is_some())
    };
    lenient_json::repair(&body).filter(is_card).context("its answer is not a card")
}

fn parse(card: &Tree<'_>, card_url: &Url) -> anyhow::Result<Card> {
    let mut usable = interfaces(card, card_url);
    usable.sort_by_key(|interface| (interface.version != Version::V1_0, interface.binding != Binding::JsonRpc));
    let interface = usable.into_iter().next().context("it names no address for JSONRPC or HTTP+JSON")?;
    let name = text(card, "name");
    let skills = items(card, "skills").iter().filter(|skill| matches!(skill.kind(), Kind::Object | Kind::String));
    let mut offers: Vec<_> = skills.map(offer).collect();
    if offers.is_empty() {
        offers.push(offer(card));
    }
    Ok(Card { name, interface, offers })
}

fn interfaces(card: &Tree<'_>, card_url: &Url) -> Vec<Interface> {
    let read = |entry: &Tree<'_>, binding: String, version: Version| {
        let url = Some(text(entry, "url")).filter(|url| !url.is_empty()).and_then(|url| card_url.join(&url).ok())?;
        let binding = match binding.to_ascii_lowercase().as_str() {
            "" | "jsonrpc" | "json-rpc" => Binding::JsonRpc,
            "http+json" | "rest" => Binding::Http,
            _ => return None,
        };
        Some(Interface { url, binding, version, tenant: text(entry, "tenant") })
    };
    let supported = items(card, "supportedInterfaces")
        .iter()
        .filter_map(|entry| read(entry, text(entry, "protocolBinding"), version(entry).unwrap_or(Version::V1_0)));
    let supported: Vec<_> = supported.collect();
    if !supported.is_empty() {
        return supported;
    }
    let version = version(card).unwrap_or(Version::V0_3);
    let additional =
        items(card, "additionalInterfaces").iter().filter_map(|entry| read(entry, text(entry, "transport"), version));
    read(card, text(card, "preferredTransport"), version).into_iter().chain(additional).collect()
}

fn version(entry: &Tree<'_>) -> Option<Version> {
    let written = field(entry, "protocolVersion")?.text().trim_matches(['"', 'v', 'V']);
    Some(if written.starts_with('0') { Version::V0_3 } else { Version::V1_0 }).filter(|_| !written.is_empty())
}

/// A card that lists no skills is given as one itself. A skill may also be nothing but its id.
fn offer(declared: &Tree<'_>) -> Offer {
    let first_text = |names: [&str; 2]| names.iter().map(|name| text(declared, name)).find(|text| !text.is_empty());
    let skill = v1::Skill {
        name: declared.as_str().map(String::from).or(first_text(["id", "name"])).unwrap_or_else(|| "ask".to_owned()),
        description: first_text(["description", "name"]).unwrap_or_default(),
        examples: items(declared, "examples").iter().filter_map(Tree::as_str).map(String::from).collect(),
        // A2A allows an agent to ignore a repeated message id, but does not require it. A retry could work twice.
        delivery: v1::Delivery::AtMostOnce.into(),
        ..Default::default()
    };
    Ok((skill, Effects::MayWrite))
}
