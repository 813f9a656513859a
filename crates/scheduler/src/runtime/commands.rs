//! Gets a command to a run's owner, which may be any scheduler or none yet, and waits for the answer.
//!
//! The command is a row. Its sender tells the owner of it again and again until it is answered, so no wake-up has to be
//! stored.

use std::time::Duration;

use reach_graph::Command;
use reach_json::Fingerprinter;
use reach_proto::{
    Code, Error, json,
    names::{Name, Team},
    v1::Task,
};
use tokio::time::Instant;

use super::Scheduler;
use crate::store::{Answer, CommandKey, topics};

const REMINDER_PAUSE: Duration = Duration::from_millis(250);
/// Long enough for a lost scheduler's runs to be taken over, and for the largest one to be loaded.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// A command that was carried out.
pub struct Obeyed {
    pub run_id: String,
    pub task: Option<Task>,
}

impl Scheduler {
    /// `request` is what the member sent, without its key.
    pub fn command_key<M: prost::Name>(
        &self,
        team: &Team,
        member: &Name,
        key: &str,
        request: &M,
    ) -> Result<CommandKey, Error> {
        self.limits.key(key)?;
        if key.is_empty() {
            return Ok(CommandKey::random());
        }
        let id = Fingerprinter::default().text(&**team).text(&**member).text(M::NAME).text(key).finish();
        let fingerprint = reach_host::run_sized(request.encoded_len(), || {
            Fingerprinter::default().json(&json::to_string(request)).finish()
        });
        Ok(CommandKey { id, fingerprint, is_given: true })
    }

    /// What an earlier sending of the same command has done, if it has changed a run.
    pub(super) async fn final_answer(&self, key: &CommandKey) -> Result<Option<Obeyed>, Error> {
        if !key.is_given {
            return Ok(None);
        }
        match self.store.answer(key).await?.filter(|answer| answer.is_final) {
            Some(answer) => outcome_of(answer, key).transpose(),
            None => Ok(None),
        }
    }

    pub(super) async fn send_command(
        &self,
        team: &Team,
        run_id: &str,
        command: &Command,
        key: &CommandKey,
    ) -> Result<Obeyed, Error> {
        let mut answers = self.bus.subscribe(&topics::answers(run_id));
        self.store.add_command(key, run_id, command).await?;
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        // An earlier sending that still waits may be for an earlier board of the same name.
        let mut addressee = run_id.to_owned();
        while Instant::now() < deadline && !self.tasks.is_stopping() {
            if !self.remind_owner(team, &addressee).await? && self.store.withdraw_command(key).await? {
                return Err(Code::AlreadyResolved.error(format!("the run {addressee} has ended")));
            }
            answers.woken_within(REMINDER_PAUSE).await;
            let Some(answer) = self.store.answer(key).await? else { break };
            addressee.clone_from(&answer.run_id);
            if let Some(outcome) = outcome_of(answer, key) {
                return outcome;
            }
        }
        if !key.is_given {
            // No resend can find out what became of it, so it must not be carried out later.
            self.store.withdraw_command(key).await?;
        }
        Err(Code::Unavailable.error("the run's scheduler has not answered; send the request again under its key"))
    }

    /// Gives false if the run has ended, and so has no owner to come.
    async fn remind_owner(&self, team: &Team, run_id: &str) -> Result<bool, Error> {
        if self.owned_runs.tell_of_commands(&run_id.into()) {
            return Ok(true);
        }
        self.bus.publish(topics::COMMANDS, run_id.to_owned());
        self.store.wake_if_unloaded(run_id).await?;
        Ok(self.store.summary(team, run_id).await?.is_some_and(|run| !run.state().has_ended()))
    }
}

/// `None` while the command has no answer.
fn outcome_of(answer: Answer, key: &CommandKey) -> Option<Result<Obeyed, Error>> {
    if answer.fingerprint != key.fingerprint {
        return Some(Err(Code::KeyConflict.error("the key was used for another request; use a new key")));
    }
    Some(answer.outcome?.map(|task| Obeyed { run_id: answer.run_id, task }))
}
