//! The daily report's reporter, in Rust: writes report.md in the current folder, and returns its absolute path.

use reach_sdk::{Agent, Config, Context, Error, Failure, Skill, v1::Delivery};
use serde::Deserialize;
use serde_json::{Value, json};

const MOODS: [&str; 3] = ["positive", "negative", "neutral"];

#[derive(Deserialize)]
struct Item {
    title: String,
    summary: String,
    published: String,
}

#[derive(Deserialize)]
struct Day {
    topic: String,
    items: Vec<Item>,
    moods: Vec<String>,
    keywords: Vec<String>,
}

async fn write_report(day: Day, _: Context) -> Result<Value, Failure> {
    if day.items.len() != day.moods.len() {
        return Err(Failure::permanent("`moods` must have one entry for each of `items`"));
    }
    let tally = MOODS.map(|mood| format!("{} {mood}", day.moods.iter().filter(|found| *found == mood).count()));
    let keywords = if day.keywords.is_empty() { "none".to_owned() } else { day.keywords.join(", ") };
    let mut report = format!("# Daily report: {}\n\nMood: {}.\n\nKeywords: {keywords}.\n", day.topic, tally.join(", "));
    for (Item { title, summary, published }, mood) in day.items.iter().zip(&day.moods) {
        report += &format!("\n## {title}\n\n{published}, {mood}. {summary}\n");
    }
    let path = std::path::absolute("report.md")?;
    tokio::fs::write(&path, report).await?;
    Ok(json!({"report": path}))
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let skill = Skill::new("write_report", "Writes a Markdown report from news items and their moods.")
        .input_schema(json!({
            "topic": {"type": "string", "required": true},
            "items": {"type": "array", "required": true},
            "moods": {"type": "array", "items": {"enum": MOODS}, "required": true},
            "keywords": {"type": "array", "items": {"type": "string"}, "required": true},
        }))
        .output_schema(json!({"report": {"type": "string", "required": true}}))
        .delivery(Delivery::Idempotent);
    let mut config = Config::new("reporter");
    config.role = "reporter".to_owned();
    Agent::new(config)?.skill(skill, write_report).serve().await
}
