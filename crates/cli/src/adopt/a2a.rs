//! An adopted A2A agent. Its tasks are polled, since every agent allows that and it survives a broken connection.

mod card;
mod client;
mod content;
mod task;

use std::time::Duration;

use anyhow::Context as _;
use parking_lot::Mutex;
use reach_sdk::Failure;
use serde_json::value::RawValue;

use self::{card::Card, client::Client, task::RemoteTask};
use super::{
    asking::AdoptedCall,
    server::{AdoptedServer, Listing},
    web::Web,
};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct RemoteAgent {
    web: Web,
    /// It is set once the card has been read, and follows that.
    client: Mutex<Option<Client>>,
}

impl RemoteAgent {
    /// The address is that of the agent, or of its card.
    pub fn new(web: Web) -> Self {
        Self { web, client: Mutex::default() }
    }
}

impl AdoptedServer for RemoteAgent {
    const ROLE: &str = "a2a";

    async fn list(&self) -> anyhow::Result<Listing> {
        let Card { name, interface, offers } =
            card::read(&self.web).await.context("the A2A agent's card cannot be used")?;
        // A client that stays keeps what it has learnt of the agent's true version.
        let mut client = self.client.lock();
        if client.as_ref().is_none_or(|client| client.interface != interface) {
            *client = Some(Client::new(self.web.clone(), interface));
        }
        Ok(Listing { server_name: name, offers })
    }

    async fn changed(&self) {
        std::future::pending().await
    }

    async fn call(&self, skill: &str, payload: &RawValue, call: &AdoptedCall) -> Result<Box<RawValue>, Failure> {
        let client = self.client.lock().clone().expect("a skill is served only once the card has been read");
        let mut task = RemoteTask { client: &client, call, skill, open_id: None };
        let answer = tokio::select! {
            answer = task.run(content::part_of(payload, call.context.intent())) => answer,
            () = call.context.cancelled() => Err(Failure::new("it was cancelled")),
        };
        if answer.is_err()
            && let Some(id) = task.open_id
        {
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, client.cancel(&id)).await;
        }
        Ok(content::result_of(answer?)?)
    }
}
