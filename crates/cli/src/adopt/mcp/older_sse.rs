//! The transport of version 2024-11-05. The server speaks on one stream, which first names the address for messages.

use std::sync::Arc;

use reqwest::{
    Method, Url,
    header::{ACCEPT, HeaderMap, HeaderValue},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    event_stream::{self, EventStream, is_event_stream},
    exchanges::Exchanges,
    message::{self, Fault, Outgoing},
    streamable_http::refusal,
};
use crate::adopt::web::Web;

pub struct OlderSse {
    web: Web,
    endpoint: Url,
    _reading: AbortOnDropHandle<()>,
}

impl OlderSse {
    pub async fn open(web: Web, exchanges: Arc<Exchanges>) -> Result<Self, Fault> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(event_stream::MEDIA_TYPE))]);
        let response = web.send(Method::GET, &web.url, headers, None).await?;
        if !is_event_stream(&response) {
            return Err(refusal(response).await);
        }
        let mut events = EventStream::new(response);
        let endpoint = loop {
            let event = events.next().await?.ok_or_else(|| Fault::new("its stream names no endpoint"))?;
            if event.name == "endpoint" {
                break web.url.join(event.data.trim()).ok().filter(|endpoint| web.is_own(endpoint));
            }
        };
        let endpoint = endpoint.ok_or_else(|| Fault::new("its endpoint is not on its own origin"))?;
        let reading = tokio::spawn(async move {
            while let Ok(Some(event)) = events.next().await {
                for message in message::parse(&event.data).into_iter().filter(|_| event.is_message()) {
                    exchanges.deliver(message, None);
                }
            }
            exchanges.end(&Fault::new("its connection ended before the answer"));
        });
        Ok(Self { web, endpoint, _reading: AbortOnDropHandle::new(reading) })
    }

    pub async fn send(&self, outgoing: &Outgoing) -> Result<(), Fault> {
        let response =
            self.web.send(Method::POST, &self.endpoint, outgoing.headers.clone(), Some(&outgoing.text)).await?;
        if response.status().is_success() {
            return Ok(());
        }
        Err(refusal(response).await.within_session())
    }
}
