//! `reach gate`: a coding agent's hook before each use of a tool. Its host runs the tool on any exit code but 2, and
//! when the hook takes too long. So every failure here, even a panic or a hang, must end quickly in exit code 2.

mod shell;
mod shell_words;
mod tools;

use std::{
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use reach_proto::{
    Json,
    names::{LEAD, Name},
};
use reach_sdk::{
    Client, Code, Config, Error,
    v1::{self, RequestStatus},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agents::is_live,
    terminal::{plain, short},
};

/// Without it, a model whose search is denied stops exploring.
const SHELL_ADVICE: &str = "Commands that only read, such as ls, cat, grep, find and git log, need no plan if they have no \
    variables, parentheses or redirections";
/// The gate denies after this long, well before its host would give up and run the tool.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Who must have approved the plan
    #[arg(long, value_name = "NAME", default_value = "lead", value_parser = Name::member)]
    approver: Name,
    /// Further tools that need no plan, with commas
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    allow: Vec<String>,
}

#[derive(Deserialize)]
struct HookInput {
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    cursor_version: Option<Value>,
}

/// Cursor takes a hook that prints nothing for one that has failed. Other hosts would skip their own prompts if told to
/// allow.
static PRINTS_VERDICT: AtomicBool = AtomicBool::new(false);

/// `wanted` is the name that the hook was given, which a token may have overruled in `config`.
pub fn run(args: &Args, wanted: &str, config: Config) -> ! {
    std::panic::set_hook(Box::new(|panic| deny(&format!("the gate failed: {panic}"))));
    std::thread::spawn(|| {
        std::thread::sleep(TIMEOUT);
        deny(
            "the hub, or the hook's input, did not come within 2 s. Tell your user, and make no change until it works",
        );
    });
    match reach_host::block_on(decide(args, wanted, config)) {
        Ok(()) => exit_with(&json!({"permission": "allow"}), 0),
        Err(why) => deny(&why),
    }
}

fn deny(why: &str) -> ! {
    let message = format!("Reach denies this tool: {}.", plain(why));
    let _ = writeln!(std::io::stderr(), "{message}");
    exit_with(&json!({"permission": "deny", "user_message": message, "agent_message": message}), 2)
}

fn exit_with(verdict: &Value, code: i32) -> ! {
    if PRINTS_VERDICT.load(Ordering::Relaxed) {
        let _ = writeln!(std::io::stdout(), "{verdict}");
    }
    std::process::exit(code)
}

/// Returns `Ok` to allow the tool, or the reason to deny it.
async fn decide(Args { approver, allow }: &Args, wanted: &str, config: Config) -> Result<(), String> {
    let hook = read_input()?;
    PRINTS_VERDICT.store(hook.cursor_version.is_some(), Ordering::Relaxed);
    if allow.contains(&hook.tool_name) || tools::changes_nothing(&hook.tool_name, &hook.tool_input) {
        return Ok(());
    }
    let name = Name::member(&config.name).map_err(|bad| format!("the agent's name {bad}"))?;
    if wanted != LEAD && wanted != config.name {
        return Err(format!("the hook's token is for `{name}`. Tell your user to give it the token of `{wanted}`"));
    }
    if name == *approver {
        return Err(format!(
            "`{name}` cannot approve its own plan. Tell your user to give the hook `--as` and your name"
        ));
    }
    let verdict = check_latest_plan(&name, approver, config).await;
    verdict.map_err(|why| if tools::is_shell(&hook.tool_name) { format!("{why}. {SHELL_ADVICE}") } else { why })
}

fn read_input() -> Result<HookInput, String> {
    let input = std::io::read_to_string(std::io::stdin())
        .map_err(|cause| format!("the hook's input cannot be read: {cause}"))?;
    let input = input.trim_start_matches('\u{feff}').trim_start();
    let malformed = |cause: &str| format!("the hook's input must be JSON with a `tool_name`: {cause}");
    let hook = serde_json::from_str::<HookInput>(input).map_err(|cause| malformed(&cause.to_string()))?;
    // Serde also fills a struct from a list.
    if !input.starts_with('{') {
        return Err(malformed("it is a list"));
    }
    Ok(hook)
}

async fn check_latest_plan(name: &Name, approver: &Name, config: Config) -> Result<(), String> {
    let latest = v1::ListRequestsRequest {
        from: name.to_string(),
        r#type: "plan".into(),
        newest_first: true,
        page_size: 1,
        ..Default::default()
    };
    let unchecked =
        |error| format!("your plan cannot be checked ({error}). Tell your user, and make no change until it works");
    let client = Client::new(config).map_err(unchecked)?;
    let plans = client.send(latest).await.map_err(unchecked)?;
    let submit = format!("Use submit_plan to ask `{approver}`, and then wait_for_response");
    let Some(plan) = plans.requests.first() else { return Err(format!("`{name}` has no approved plan. {submit}")) };
    let id = &plan.req_id;
    if !is_of_present_process(plan, &client).await.map_err(unchecked)? {
        return Err(format!(
            "the plan {id} is not that of the present process of `{name}`: a plan ends with its process. {submit}"
        ));
    }
    if plan.to != **approver {
        return Err(format!("your latest plan, {id}, went to `{}`. {submit}", plan.to));
    }
    match plan.status() {
        RequestStatus::Approved => Ok(()),
        RequestStatus::Pending => Err(format!("your plan {id} is pending. Use wait_for_response")),
        RequestStatus::Rejected => {
            let answer = short(Json::given(&plan.response_payload).unwrap_or("{}"), 1000);
            Err(format!("your plan {id} was rejected with {answer}. Revise it. {submit}"))
        }
        _ => Err(format!("your plan {id} has expired or was withdrawn. {submit}")),
    }
}

/// Whether a plan is that of the process which is connected under its name now. A plan that was submitted while none
/// was connected has the epoch 0, and holds only while none is.
async fn is_of_present_process(plan: &v1::Request, client: &Client) -> Result<bool, Error> {
    match client.send(v1::GetAgentRequest { agent_id: plan.from.clone() }).await {
        Ok(agent) if is_live(&agent) => Ok(agent.epoch == plan.asker_epoch),
        Ok(_) => Ok(plan.asker_epoch == 0),
        Err(error) if error.kind() == Code::NotFound => Ok(plan.asker_epoch == 0),
        Err(error) => Err(error),
    }
}
