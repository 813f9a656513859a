//! The program of `docs/rust.md`: it joins a hub, calls its own skill, and leaves.

use reach_sdk::{Agent, Client, Config, Context, Error, Failure, Skill};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Text {
    text: String,
}

async fn count_words(input: Text, context: Context) -> Result<usize, Failure> {
    context.progress("counting", None);
    Ok(input.text.split_whitespace().count())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let skill = Skill::new("count_words", "Counts the words of a text.")
        .input_schema(json!({"text": {"type": "string", "required": true}}));
    let agent = Agent::new(Config::new("counter"))?.skill(skill, count_words).connect().await?;

    let lead = Client::new(Config::new("lead"))?;
    let words: usize = lead.call("count_words", &json!({"text": "one two three"})).result().await?;
    println!("{words} words");

    agent.serve_until(async {}).await
}
