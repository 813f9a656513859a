//! `reach tasks`.

use std::time::Duration;

use reach_proto::{Json, v1};
use reach_sdk::{Client, Config};

use crate::{
    arguments,
    error::{CliError, CliResult},
    files,
    runs::{heading, node_state},
    terminal::{Output, json_as_lines, short, table},
};

#[derive(clap::Args)]
pub struct Args {
    /// The board's name, or the id of a run that has tasks
    #[arg(long, global = true, default_value = "main")]
    board: String,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tasks, as with no command
    List,
    /// Add a task
    Add {
        /// A name that no other task on the board has
        id: String,
        /// What is to be done, in one line
        #[arg(id = "title_as_argument", value_name = "TITLE", conflicts_with = "title")]
        title_as_argument: Option<String>,
        /// The same, as an option
        #[arg(long, value_name = "TEXT")]
        title: Option<String>,
        /// All else that its holder needs to know
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The role of the teammates that it is for
        #[arg(long)]
        role: Option<String>,
        /// A task that must be done first. Repeat it for more
        #[arg(long, value_name = "ID")]
        depends_on: Vec<String>,
    },
    /// Take a task. Exits 1 if none is ready
    Claim {
        /// The task [default: the first that is ready for your role]
        id: Option<String>,
        /// How long to wait for one, such as 30s or 5m
        #[arg(long, value_parser = arguments::duration, default_value = "0s")]
        wait: Duration,
    },
    /// End your work on a task that you hold
    Finish {
        /// The task
        id: String,
        /// done, failed or released
        #[arg(long, default_value = "done", value_parser = |text: &str| arguments::choice("reach.v1.TaskOutcome", text))]
        outcome: i32,
        /// What it gave, or why it is not done
        #[arg(long, value_name = "JSON|@FILE")]
        result: Option<String>,
    },
    /// Make a claimed or failed task ready again
    Release {
        /// The task
        id: String,
    },
    /// Let the board end once its tasks have. The next use of its name makes a new one
    Close,
}

pub async fn run(Args { board, action }: Args, config: Config, output: Output) -> CliResult {
    let client = Client::new(config)?;
    match action.unwrap_or(Action::List) {
        Action::List => output.show(&client.all(v1::ListTasksRequest { board, ..Default::default() }).await?, as_table),
        Action::Add { id, title_as_argument, title, description, role, depends_on } => {
            let task = v1::NewTask {
                id,
                title: title_as_argument.or(title).unwrap_or_default(),
                description: description.unwrap_or_default(),
                role: role.unwrap_or_default(),
                depends_on,
            };
            let added = client.add_tasks(vec![task], &board).await?;
            output.show(&added, |added| vec![format!("{} is on the board {board}", added.added.join(", "))]);
        }
        Action::Claim { id, wait } => {
            let claimed = v1::ClaimTaskResponse { task: client.claim_task(id.as_deref(), wait, &board).await? };
            output.show(&claimed, |claimed| {
                claimed.task.as_ref().map_or_else(|| vec!["No task is ready.".to_owned()], describe)
            });
            if claimed.task.is_none() {
                return Err(CliError::AlreadyReported);
            }
        }
        Action::Finish { id, outcome, result } => {
            let result = files::json_argument("--result", result.as_deref())?;
            let finish = v1::FinishTaskRequest { board, id, outcome, result, ..Default::default() };
            output.show(&client.send(finish).await?, state_line);
        }
        Action::Release { id } => {
            output.show(&client.send(v1::ReleaseTaskRequest { board, id, ..Default::default() }).await?, state_line);
        }
        Action::Close => {
            output.show(&client.send(v1::CloseBoardRequest { board, ..Default::default() }).await?, heading)
        }
    }
    Ok(())
}

fn as_table(list: &v1::ListTasksResponse) -> Vec<String> {
    let mut lines = table(["TASK", "STATE", "HOLDER", "ROLE", "TITLE", "NOTE"], list.tasks.iter().map(row), "No task.");
    for run_id in &list.closed_run_ids {
        lines.push(format!("A closed board still has tasks; `reach tasks --board {run_id}` lists them."));
    }
    lines
}

fn row(task: &v1::Task) -> [String; 6] {
    let note = match &task.error {
        Some(error) => error.message.clone(),
        None if task.blocked_by.is_empty() => task.reason.clone(),
        None => format!("blocked by {}", task.blocked_by.join(", ")),
    };
    let role = short(&task.role, 20);
    [short(&task.id, 40), node_state(task.state), task.holder.clone(), role, short(&task.title, 50), short(&note, 80)]
}

fn state_line(task: &v1::Task) -> Vec<String> {
    vec![format!("{}: {}", task.id, node_state(task.state))]
}

fn describe(task: &v1::Task) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", task.id, task.title)];
    lines.extend(task.description.lines().map(|line| format!("  {line}")));
    for (name, value) in [("input", &task.input), ("results before it", &task.parent_results)] {
        if Json::given(value).is_some_and(|value| value != "{}") {
            lines.push(format!("{name}:"));
            lines.extend(json_as_lines(value));
        }
    }
    lines
}
