//! Finds a model's files, and downloads those that are missing. A file gets its name only once it is whole.

use std::{
    io::Seek,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::io::AsyncWriteExt;

use crate::Settings;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";

/// The folder that holds the model's files.
pub async fn folder(settings: &Settings, bar: &ProgressBar) -> anyhow::Result<PathBuf> {
    let name = &settings.embedding_model;
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    let plain = |part: &str| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    ensure!(
        name.split('/').count() <= 2 && name.split('/').all(plain),
        "the model `{name}` is neither a folder nor a name like OWNER/MODEL"
    );
    let cache = settings.model_cache.clone().or_else(|| Some(std::env::home_dir()?.join(".cache/reach/models")));
    let folder = cache.context("there is no home folder to keep models in; set REACH_MODEL_CACHE")?.join(name);
    for file in [CONFIG, TOKENIZER, WEIGHTS].into_iter().filter(|file| !folder.join(file).exists()) {
        tracing::info!("downloading {file} of {name} into {}", folder.display());
        let fetched = fetch(settings, file, &folder, bar).await;
        bar.finish_and_clear();
        fetched.with_context(|| format!("{file} of the model `{name}` could not be downloaded"))?;
    }
    Ok(folder)
}

async fn fetch(settings: &Settings, file: &'static str, folder: &Path, bar: &ProgressBar) -> anyhow::Result<()> {
    let client =
        reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(300));
    let url = format!("{}/{}/resolve/main/{file}", settings.model_hub.trim_end_matches('/'), settings.embedding_model);
    let request = settings.model_hub_token.iter().fold(client.build()?.get(url), reqwest::RequestBuilder::bearer_auth);
    // A redirect's URL holds a signature, so errors leave it out.
    let mut response =
        request.send().await.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
    bar.reset();
    bar.set_length(response.content_length().unwrap_or(0));
    bar.set_style(ProgressStyle::with_template(
        "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
    )?);
    bar.set_message(file);
    bar.set_draw_target(ProgressDrawTarget::stderr());
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    // It has no name, so a process that is killed during the download leaves nothing behind.
    let mut part = tokio::fs::File::from_std(tempfile::tempfile_in(folder)?);
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        part.write_all(&chunk).await?;
        bar.inc(chunk.len() as u64);
    }
    part.flush().await?;
    let (mut part, mut whole, path) =
        (part.into_std().await, tempfile::NamedTempFile::new_in(folder)?, folder.join(file));
    let keep = move || {
        part.rewind()?;
        std::io::copy(&mut part, whole.as_file_mut())?;
        whole.as_file().sync_all()?;
        Ok(whole.into_temp_path().persist(path)?)
    };
    tokio::task::spawn_blocking(keep).await?
}
