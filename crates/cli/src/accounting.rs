//! `reach usage`, and the flags that give a call or a run its labels and its budget.

use reach_json::Tree;
use reach_proto::{
    Json,
    labels::{self, Labels},
    usage::Amounts,
    v1,
};
use reach_sdk::Client;

use crate::{
    error::CliResult,
    terminal::{Output, short, table},
};

#[derive(clap::Args)]
pub struct UsageArgs {
    /// skill, agent, or the name of a label
    #[arg(long, default_value = "skill", value_name = "skill|agent|LABEL")]
    by: String,
    /// Count only what was reported since then, such as 1d, or 2026-01-31T08:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
}

#[derive(clap::Args)]
pub struct LabelFlags {
    /// A label. Give the flag once for each
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = label)]
    pub pairs: Vec<String>,
}

#[derive(clap::Args)]
pub struct BudgetFlags {
    /// The most that it may use, such as usd=5. Give the flag once for each name
    #[arg(long = "budget", value_name = "NAME=AMOUNT", value_parser = amount)]
    amounts: Vec<Amounts>,
}

impl LabelFlags {
    pub fn labels(&self) -> CliResult<Labels> {
        Ok(labels::parse(&self.pairs)?)
    }
}

impl BudgetFlags {
    pub fn budget(self) -> Option<Json> {
        let mut budget = Amounts::default();
        self.amounts.into_iter().for_each(|amount| budget.replace(amount));
        budget.field()
    }
}

fn label(text: &str) -> Result<String, String> {
    labels::parse(&[text.to_owned()]).map(|_| text.to_owned()).map_err(|error| error.message)
}

fn amount(text: &str) -> Result<Amounts, String> {
    let (name, amount) = text.split_once('=').ok_or("give a name and an amount, such as usd=5")?;
    if amount.contains('=') {
        return Err("give the flag once for each name, as in --budget usd=5 --budget input_tokens=9000".to_owned());
    }
    if amount.parse::<serde_json::Number>().is_err() {
        return Err("the amount must be a number, such as 5 or 0.25".to_owned());
    }
    Amounts::parse(&reach_json::object([(name, amount)])).map_err(|fault| format!("it {fault}"))
}

pub async fn show_usage(args: UsageArgs, client: &Client, output: Output) -> CliResult {
    let heading = short(&args.by.to_uppercase(), 40);
    let usage =
        client.send(v1::GetUsageRequest { by: args.by, since: args.since.unwrap_or_default(), step_ms: 0 }).await?;
    output.show(&usage, |usage| {
        let name =
            |group: &v1::UsageGroup| if group.name.is_empty() { "(none)".to_owned() } else { short(&group.name, 60) };
        let groups = usage.groups.iter().map(|group| [name(group), amounts(&group.usage)]);
        let total = (usage.groups.len() > 1).then(|| ["(all)".to_owned(), amounts(&usage.total)]);
        table([&heading, "USAGE"], groups.chain(total), "No usage was reported.")
    });
    Ok(())
}

/// Usage or a budget on one line, such as `input_tokens=900 usd=0.02`.
pub fn amounts(amounts: &Option<Json>) -> String {
    let amounts = Tree::new(Json::given(amounts).unwrap_or("{}"));
    amounts.fields().map(|(name, amount)| format!("{name}={}", amount.text())).collect::<Vec<_>>().join(" ")
}

/// A line for each of these that a call or a run has.
pub fn describe(labels: &Labels, usage: &Option<Json>, budget: &Option<Json>) -> Vec<String> {
    let labels = labels::pairs(labels).collect::<Vec<_>>().join(" ");
    let fields = [("labels", labels), ("usage", amounts(usage)), ("budget", amounts(budget))];
    fields.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("  {name}: {text}")).collect()
}
