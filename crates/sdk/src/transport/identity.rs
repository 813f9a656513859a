//! The headers that say who calls. A token from a file is read again, since a platform may replace it at any time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use parking_lot::Mutex;
use reach_proto::{Code, Error, headers};

use super::shared::Events;
use crate::config::Config;

/// How long a token that was read from its file is used.
const MAX_TOKEN_AGE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Identity {
    config: Arc<Config>,
    /// With the time at which they were made.
    latest: Arc<Mutex<(HeaderMap, Instant)>>,
}

impl Identity {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let latest = Arc::new(Mutex::new((read_headers(config)?, Instant::now())));
        Ok(Self { config: Arc::new(config.clone()), latest })
    }

    /// Sends a request with the present headers.
    pub async fn send<T, F>(&self, send: impl FnOnce(HeaderMap) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let headers = self.headers(MAX_TOKEN_AGE);
        let token = headers.get(AUTHORIZATION).cloned();
        send(headers).await.map_err(|error| self.retry_if_token_changed(token.as_ref(), error))
    }

    /// Opens a stream with the present headers.
    pub async fn open<T: 'static, F>(&self, open: impl FnOnce(HeaderMap) -> F) -> Result<Events<T>, Error>
    where
        F: Future<Output = Result<Events<T>, Error>>,
    {
        let mut token = None;
        let opening = self.send(|headers| {
            token = headers.get(AUTHORIZATION).cloned();
            open(headers)
        });
        let events = opening.await?;
        if self.config.token_file.is_none() {
            return Ok(events);
        }
        let this = self.clone();
        Ok(events.map_err(move |error| this.retry_if_token_changed(token.as_ref(), error)).boxed())
    }

    /// The refusal of a token that its file no longer holds counts as an outage, so the request is sent again.
    fn retry_if_token_changed(&self, sent: Option<&HeaderValue>, error: Error) -> Error {
        if error.kind() == Code::Unauthenticated && self.headers(Duration::ZERO).get(AUTHORIZATION) != sent {
            return Code::Unavailable.error("its token has been replaced");
        }
        error
    }

    fn headers(&self, max_age: Duration) -> HeaderMap {
        let (headers, read_at) = &mut *self.latest.lock();
        // A file that cannot be read is most likely being replaced, so its last token serves meanwhile.
        if self.config.token_file.is_some() && read_at.elapsed() >= max_age {
            if let Ok(read) = read_headers(&self.config) {
                *headers = read;
            }
            *read_at = Instant::now();
        }
        headers.clone()
    }
}

fn read_headers(config: &Config) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    if !config.name.is_empty() {
        headers.insert(headers::NAME, headers::value(&config.name));
    }
    if let Some(team) = &config.team {
        headers.insert(headers::TEAM, headers::value(team));
    }
    if let Some(token) = config.current_token()? {
        let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
        let mut value = value.map_err(|_| Code::InvalidArgument.error("the token holds a control character"))?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    Ok(headers)
}
