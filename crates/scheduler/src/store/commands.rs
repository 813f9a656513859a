//! The commands that wait for their runs' owners, and their answers.

use prost::Message;
use reach_graph::{Claimer, Command};
use reach_proto::{
    Error,
    ids::{Epoch, RunId, SchedulerId},
    time::Micros,
    v1::{Task, TaskOutcome},
};
use reach_sql::{Row, Session, SqlError, values};
use reach_storage::{
    StoredForm,
    stored::{self, CommandKind},
};

use super::Store;

/// How long a command waits for an owner, and an answer for its reader.
const WAITING_TIME: Micros = Micros::from_millis(20_000);
/// How long a resend gets the answer of a command that has changed its run.
const FINAL_ANSWER_TIME: Micros = Micros::from_millis(86_400_000);
const COMMANDS_AT_A_TIME: usize = 64;

/// Tells one command from all others.
pub struct CommandKey {
    pub id: [u8; 16],
    /// Of what the user asked for.
    pub fingerprint: [u8; 16],
    /// Whether the id was made from an idempotency key, so that a resend may come.
    pub is_given: bool,
}

impl CommandKey {
    /// For a command that is sent only once.
    pub fn random() -> Self {
        Self { id: uuid::Uuid::now_v7().into_bytes(), fingerprint: [0; 16], is_given: false }
    }
}

/// A command as its sender sees it.
pub struct Answer {
    pub run_id: String,
    pub fingerprint: Vec<u8>,
    /// `None` until the run's owner has answered.
    pub outcome: Option<Result<Option<Task>, Error>>,
    /// The command has changed its run.
    pub is_final: bool,
}

/// What an owner has made of a command.
pub struct Verdict {
    pub command_id: Vec<u8>,
    pub outcome: Result<Option<Task>, Error>,
    pub is_final: bool,
}

impl Store {
    /// Changes nothing if the key's command still waits, or has a final answer.
    pub async fn add_command(&self, key: &CommandKey, run_id: &str, command: &Command) -> Result<(), SqlError> {
        let sql = "INSERT INTO run_commands VALUES ($1, $2, $3, $4, NULL, 0, $5) ON CONFLICT (command_id) DO UPDATE
            SET fingerprint = $2, run_id = $3, command = $4, answer = NULL, is_final = 0, expires_at = $5
            WHERE (run_commands.answer IS NOT NULL AND run_commands.is_final = 0) OR run_commands.expires_at <= $6";
        let now = self.db.now();
        let command = stored_command(command).encode_to_vec();
        let row = values![&key.id[..], &key.fingerprint[..], run_id, command, now + WAITING_TIME, now];
        self.db.execute(sql, row).await.map(drop)
    }

    pub async fn answer(&self, key: &CommandKey) -> Result<Option<Answer>, SqlError> {
        let sql =
            "SELECT run_id, fingerprint, answer, is_final FROM run_commands WHERE command_id = $1 AND expires_at > $2";
        let rows = self.db.fetch(sql, values![&key.id[..], self.db.now()]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let stored = row.get::<Option<&[u8]>>(2)?.map(stored::CommandAnswer::decode).transpose()?;
        let outcome = stored.map(|answer| match answer.error {
            Some(error) => Err(error.into_live()),
            None => Ok(answer.task.into_live()),
        });
        let fingerprint = row.get::<&[u8]>(1)?.to_vec();
        Ok(Some(Answer { run_id: row.get(0)?, fingerprint, outcome, is_final: row.get::<i64>(3)? == 1 }))
    }

    /// Takes back a command that has no answer, and says whether it had none.
    pub async fn withdraw_command(&self, key: &CommandKey) -> Result<bool, SqlError> {
        let sql = "DELETE FROM run_commands WHERE command_id = $1 AND answer IS NULL";
        Ok(self.db.execute(sql, values![&key.id[..]]).await? > 0)
    }

    /// The oldest of a run's waiting commands, each with its id. It also says whether there may be more.
    pub async fn unanswered_commands(&self, run_id: &RunId) -> Result<(Vec<(Vec<u8>, Command)>, bool), SqlError> {
        let sql =
            "SELECT command_id, command FROM run_commands WHERE run_id = $1 AND answer IS NULL AND expires_at > $2
            ORDER BY expires_at LIMIT $3";
        let rows = self.db.fetch_by_index(sql, values![run_id, self.db.now(), COMMANDS_AT_A_TIME as i64]).await?;
        let command = |row: &Row| Ok((row.get::<&[u8]>(0)?.to_vec(), live_command(row.message(1)?)));
        Ok((rows.iter().map(command).collect::<Result<_, SqlError>>()?, rows.len() == COMMANDS_AT_A_TIME))
    }

    pub async fn delete_expired_commands(self) -> Result<(), SqlError> {
        let expired = "SELECT command_id FROM run_commands WHERE expires_at <= $1 LIMIT 500";
        let delete = format!("DELETE FROM run_commands WHERE command_id IN ({expired}) AND expires_at + 0 <= $1");
        while !self.db.fetch_by_index(expired, values![self.db.now()]).await?.is_empty() {
            self.db.execute(&delete, values![self.db.now()]).await?;
        }
        Ok(())
    }
}

/// An answer that changes nothing has no event to prove that its writer owns the run, so that is checked here.
pub async fn store_verdicts(
    session: &mut Session,
    verdicts: Vec<(&RunId, &Verdict)>,
    owner: &SchedulerId,
    now: Micros,
) -> Result<(), SqlError> {
    let sql = "WITH batch (command_id, run_id, writer, answer, is_final, expires_at) AS ({rows})
        UPDATE run_commands SET command = NULL, answer = batch.answer, is_final = batch.is_final, expires_at = batch.expires_at
        FROM batch WHERE run_commands.command_id = batch.command_id AND run_commands.run_id || '' = batch.run_id
            AND (batch.is_final = 1 OR (run_commands.is_final = 0
                AND batch.writer = (SELECT owner FROM runs WHERE runs.run_id = batch.run_id)))";
    let mut rows = Vec::new();
    for (run_id, Verdict { command_id, outcome, is_final }) in verdicts {
        let answer = match outcome {
            Ok(task) => stored::CommandAnswer { task: StoredForm::from_live(task), error: None },
            Err(error) => stored::CommandAnswer { task: None, error: Some(StoredForm::from_live(error)) },
        };
        let expires_at = now + if *is_final { FINAL_ANSWER_TIME } else { WAITING_TIME };
        rows.push(values![&command_id[..], run_id, owner, answer.encode_to_vec(), *is_final, expires_at]);
    }
    session.execute_rows(sql, rows).await.map(drop)
}

fn stored_command(command: &Command) -> stored::RunCommand {
    let of = |kind: CommandKind, task_id: &str, member: &str, epoch: Epoch| stored::RunCommand {
        kind: kind.into(),
        task_id: task_id.to_owned(),
        member: member.to_owned(),
        epoch: epoch.0,
        ..Default::default()
    };
    let none = Epoch::default();
    match command {
        Command::AddNodes(nodes) => {
            stored::RunCommand { nodes: StoredForm::from_live(nodes), ..of(CommandKind::AddNodes, "", "", none) }
        }
        Command::Close => of(CommandKind::Close, "", "", none),
        Command::Claim { id, by, role } => {
            stored::RunCommand { role: role.clone(), ..of(CommandKind::Claim, id, &by.name, by.epoch) }
        }
        Command::Finish { id, by, outcome, result } => stored::RunCommand {
            outcome: (*outcome).into(),
            result: StoredForm::from_live(result),
            ..of(CommandKind::Finish, id, &by.name, by.epoch)
        },
        Command::Release { id, by } => of(CommandKind::Release, id, by, none),
        Command::EndClaim { id, seq, reason } => {
            stored::RunCommand { claim_seq: *seq, reason: reason.clone(), ..of(CommandKind::EndClaim, id, "", none) }
        }
    }
}

fn live_command(stored: stored::RunCommand) -> Command {
    let kind = stored.kind();
    let id = stored.task_id;
    let by = Claimer { name: stored.member, epoch: Epoch(stored.epoch) };
    match kind {
        CommandKind::AddNodes | CommandKind::Unspecified => Command::AddNodes(stored.nodes.into_live()),
        CommandKind::Close => Command::Close,
        CommandKind::Claim => Command::Claim { id, by, role: stored.role },
        CommandKind::Finish => {
            let outcome = TaskOutcome::try_from(stored.outcome).unwrap_or_default();
            Command::Finish { id, by, outcome, result: stored.result.into_live() }
        }
        CommandKind::Release => Command::Release { id, by: by.name },
        CommandKind::EndClaim => Command::EndClaim { id, seq: stored.claim_seq, reason: stored.reason },
    }
}
