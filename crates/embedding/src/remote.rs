//! An OpenAI-compatible embeddings service.

use std::{sync::OnceLock, time::Duration};

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::Settings;

pub struct Remote {
    client: reqwest::Client,
    url: reqwest::Url,
    model: String,
    key: Option<String>,
    /// The length of its first vector, which all others must have.
    width: OnceLock<usize>,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(url: &reqwest::Url, settings: &Settings) -> anyhow::Result<Self> {
        let client =
            reqwest::Client::builder().timeout(Duration::from_millis(settings.embedding_timeout_ms)).build()?;
        let (model, key) = (settings.embedding_model.clone(), settings.embedding_api_key.clone());
        Ok(Self { client, url: url.clone(), model, key, width: OnceLock::new() })
    }

    pub async fn embed(&self, texts: Vec<String>) -> anyhow::Result<Vec<Vec<f32>>> {
        let request =
            self.client.post(self.url.clone()).json(&serde_json::json!({"model": self.model, "input": texts}));
        let request = self.key.iter().fold(request, reqwest::RequestBuilder::bearer_auth);
        let answer = async { request.send().await?.error_for_status()?.json::<Answer>().await };
        // The URL may hold a key.
        let mut items =
            answer.await.map_err(reqwest::Error::without_url).context("the embeddings service failed")?.data;
        ensure!(
            items.len() == texts.len(),
            "the embeddings service gave {} vectors for {} texts",
            items.len(),
            texts.len()
        );
        let first = items[0].embedding.len();
        let expected = self.width.get().copied().unwrap_or(first.max(1));
        for Item { embedding, .. } in &items {
            ensure!(
                embedding.len() == expected,
                "the embeddings service gave a vector of length {}, not {expected}",
                embedding.len()
            );
            ensure!(
                embedding.iter().all(|value| value.is_finite()),
                "the embeddings service gave a number that is too large"
            );
        }
        self.width.get_or_init(|| first);
        items.sort_by_key(|item| item.index);
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}
