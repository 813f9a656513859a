//! HTTP to an adopted server. The user's headers, and the server's cookies, go to that server's origin alone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use reach_proto::MAX_FRAME_BYTES;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue, LOCATION, SET_COOKIE},
};

use crate::{
    error::{CliError, CliResult},
    terminal::short,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 10;
const MAX_COOKIES: usize = 50;

#[derive(clap::Args)]
pub struct WebOptions {
    /// The bearer token that the adopted server wants
    #[arg(long, env = "REACH_ADOPT_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    server_token: Option<String>,
    /// A header that it wants, as in 'X-Api-Key: 123'. It may be given again
    #[arg(long = "header", id = "headers", value_name = "NAME: VALUE")]
    headers: Vec<String>,
}

impl WebOptions {
    pub fn open(&self, url: &str) -> CliResult<Web> {
        let mut headers = Vec::new();
        headers.extend(
            self.server_token.iter().map(|token| (AUTHORIZATION.to_string(), format!("Bearer {}", token.trim()))),
        );
        for header in &self.headers {
            let (name, value) =
                header.split_once(':').ok_or_else(|| CliError::input("--header must look like 'Name: value'"))?;
            headers.push((name.to_owned(), value.to_owned()));
        }
        Web::new(url, headers).map_err(|cause| CliError::input(format!("{cause:#}")))
    }
}

#[derive(Clone)]
pub struct Web {
    /// The address that the user gave.
    pub url: Url,
    http: reqwest::Client,
    own_headers: HeaderMap,
    /// A load balancer may keep a session on one server by a cookie.
    cookies: Arc<Mutex<BTreeMap<String, String>>>,
}

impl Web {
    /// No error repeats a header's value or the address, which may hold secrets.
    pub fn new(url: &str, headers: Vec<(String, String)>) -> anyhow::Result<Self> {
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("the address must start with http:// or https://; a command goes after `--`")?;
        let mut own_headers = HeaderMap::new();
        for (name, value) in headers {
            let name = HeaderName::try_from(name.trim()).ok().context("a header's name must be one word of ASCII")?;
            let value = HeaderValue::from_bytes(value.trim().as_bytes());
            let mut value = value.ok().with_context(|| format!("the header `{name}` holds a control character"))?;
            value.set_sensitive(true);
            own_headers.insert(name, value);
        }
        let http =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let http = http.user_agent(concat!("reach/", env!("CARGO_PKG_VERSION"))).build()?;
        Ok(Self { url, http, own_headers, cookies: Arc::default() })
    }

    /// Whether `url` has the origin that the user gave, or that origin with TLS.
    pub fn is_own(&self, url: &Url) -> bool {
        let has_default_ports = url.port().is_none() && self.url.port().is_none();
        let is_upgrade = url.scheme() == "https" && url.host() == self.url.host() && has_default_ports;
        url.origin() == self.url.origin() || is_upgrade
    }

    /// Sends a request, with a `body` of JSON. A GET follows any redirect, and a POST those that keep it whole and on its
    /// server.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<&str>,
    ) -> anyhow::Result<Response> {
        let mut url = url.clone();
        for _ in 0..MAX_REDIRECTS {
            let answer = self.send_once(method.clone(), &url, headers.clone(), body).await?;
            let location = answer.headers().get(LOCATION).filter(|_| answer.status().is_redirection());
            let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
                return Ok(answer);
            };
            let keeps_body = matches!(answer.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            let stays = next.origin() == url.origin() || self.is_own(&next);
            if method != Method::GET && !(keeps_body && stays) {
                let place = short(&format!("{}{}", next.origin().ascii_serialization(), next.path()), 300);
                bail!(NotSent(format!("it redirects to {place}; give that address, if you trust it")));
            }
            url = next;
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }

    async fn send_once(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<&str>,
    ) -> anyhow::Result<Response> {
        let mut request = self.http.request(method, url.clone());
        if self.is_own(url) {
            let cookies: Vec<_> = self.cookies.lock().iter().map(|(name, value)| format!("{name}={value}")).collect();
            if !cookies.is_empty() {
                request = request.header(COOKIE, cookies.join("; "));
            }
            request = request.headers(self.own_headers.clone());
        }
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_owned());
        }
        let answer = request.headers(headers).send().await.map_err(in_plain_words)?;
        if self.is_own(url) {
            self.keep_cookies(answer.headers());
        }
        Ok(answer)
    }

    fn keep_cookies(&self, headers: &HeaderMap) {
        let mut cookies = self.cookies.lock();
        let pairs = headers
            .get_all(SET_COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok()?.split(';').next()?.split_once('='));
        for (name, value) in pairs {
            if cookies.len() < MAX_COOKIES || cookies.contains_key(name) {
                cookies.insert(name.to_owned(), value.to_owned());
            }
        }
    }
}

pub async fn read_body(mut answer: Response) -> anyhow::Result<String> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(in_plain_words)? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_FRAME_BYTES, "its answer is longer than {MAX_FRAME_BYTES} bytes");
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

/// The root cause alone. The library's own words name the address, whose query may hold a key.
pub fn in_plain_words(error: reqwest::Error) -> anyhow::Error {
    let is_unsent = error.is_connect();
    let error = anyhow::Error::from(error.without_url());
    let message = format!("the connection failed: {}", error.root_cause());
    if is_unsent { NotSent(message).into() } else { anyhow::anyhow!(message) }
}

/// A request has not reached its server, which has therefore done nothing.
#[derive(Debug)]
pub struct NotSent(String);

impl std::fmt::Display for NotSent {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for NotSent {}

pub fn is_denial(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// What to tell the user of an answer that is not a success.
pub fn describe_status(status: StatusCode, body: &str) -> String {
    match body.trim() {
        _ if is_denial(status) => {
            format!(
                "it answered {status}; its token or key is missing or wrong. Give it with --server-token or \
                --header, or in a host's file. It goes only to the origin that you gave"
            )
        }
        "" => format!("it answered {status}"),
        body => format!("it answered {status}: {}", short(body, 300)),
    }
}
