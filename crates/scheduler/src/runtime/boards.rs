//! What members do with tasks. Each use finds the board's run, and is a command to that.

use std::{mem::take, time::Duration};

use prost::Message;
use reach_auth::Caller;
use reach_graph::{Claimer, Command, Limits};
use reach_proto::{
    Code, Error,
    ids::Epoch,
    names::{LEAD, Name, Team},
    paging, trace,
    v1::{self, Task},
};
use tokio::time::Instant;

use super::{Scheduler, creating::NewRun};
use crate::store::{Boards, CommandKey, RunKey, topics};

const DEFAULT_BOARD: &str = "main";
/// How often a waiting claim is tried without a wake-up, which the bus may have lost.
const CLAIM_RETRY_PAUSE: Duration = Duration::from_secs(5);

impl Scheduler {
    pub async fn add_to_board(
        &self,
        caller: &Caller,
        mut request: v1::AddTasksRequest,
    ) -> Result<v1::AddTasksResponse, Error> {
        self.check_size(request.encoded_len())?;
        let by = caller.name(&request.from)?;
        self.members.enrol_soon(&caller.team, &by);
        let key = self.command_key(&caller.team, &by, &take(&mut request.idempotency_key), &request)?;
        let added = request.tasks.iter().map(|task| task.id.clone()).collect();
        if let Some(earlier) = self.final_answer(&key).await? {
            return Ok(v1::AddTasksResponse { run_id: earlier.run_id, added });
        }
        let nodes: Vec<_> = request.tasks.into_iter().map(node_of).collect();
        let command = Command::AddNodes(nodes.clone());
        loop {
            let run = self.open_board(&caller.team, &request.board, &nodes).await?;
            if run.board.is_empty() {
                self.run_to_act_on(caller, &by, &run.run_id, "add to").await?;
            }
            let was_closed_meanwhile = async |error: &Error| {
                let is_by_name = run.run_id != request.board && error.kind() == Code::AlreadyResolved;
                is_by_name && self.summary(&caller.team, &run.run_id).await.is_ok_and(|run| !run.open)
            };
            match self.send_command(&caller.team, &run.run_id, &command, &key).await {
                Ok(obeyed) => return Ok(v1::AddTasksResponse { run_id: obeyed.run_id, added }),
                Err(error) if was_closed_meanwhile(&error).await => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn claim_from_board(
        &self,
        caller: &Caller,
        mut request: v1::ClaimTaskRequest,
    ) -> Result<Option<Task>, Error> {
        let team = &caller.team;
        let name = caller.name(&request.from)?;
        let deadline = Instant::now() + paging::wait(take(&mut request.wait_ms))?;
        let key = self.command_key(team, &name, &take(&mut request.idempotency_key), &request)?;
        if let Some(earlier) = self.final_answer(&key).await?.and_then(|earlier| earlier.task) {
            return Ok(Some(earlier));
        }
        let board = match self.boards(team, &request.board).await?.open {
            Some(run) => run.board_or_id().to_owned(),
            None => board_name(&request.board)?.to_string(),
        };
        let mut ready_tasks = self.bus.subscribe(&topics::ready_tasks(team, &board));
        let (by, role) = self.claimer(team, &name).await?;
        let process = by.epoch;
        let command = Command::Claim { id: request.id.clone(), by, role };
        loop {
            let Boards { open, closed } = self.boards(team, &request.board).await?;
            let claimed = match request.id.is_empty() {
                true => self.claim_any(team, closed.into_iter().chain(open).collect(), &command, &key).await?,
                false => self.command_for_task(team, &request.board, Boards { open, closed }, &command, &key).await?,
            };
            if claimed.is_some() || Instant::now() >= deadline {
                return Ok(claimed);
            }
            tokio::select! {
                () = ready_tasks.woken_within(CLAIM_RETRY_PAUSE) => {}
                () = tokio::time::sleep_until(deadline) => return Ok(None),
                () = self.tasks.stopping() => return Ok(None),
            }
            // A process that was lost during its wait would never hear of a task, and its successor has asked for none.
            let (claimer_now, _role) = self.claimer(team, &name).await?;
            if claimer_now.epoch != process {
                return Ok(None);
            }
        }
    }

    pub async fn finish_held_task(&self, caller: &Caller, mut request: v1::FinishTaskRequest) -> Result<Task, Error> {
        let name = caller.name(&request.from)?;
        self.limits.value("the result", &request.result)?;
        let key = self.command_key(&caller.team, &name, &take(&mut request.idempotency_key), &request)?;
        let (by, _) = self.claimer(&caller.team, &name).await?;
        let outcome = request.outcome();
        let command = Command::Finish { id: request.id, by, outcome, result: request.result.clone() };
        let task = self.change_task(&caller.team, &request.board, &command, &key).await?;
        Ok(Task { result: request.result.filter(|_| task.state() == v1::NodeState::Succeeded), ..task })
    }

    pub async fn release_on_board(&self, caller: &Caller, mut request: v1::ReleaseTaskRequest) -> Result<Task, Error> {
        let by = caller.name(&request.from)?;
        self.require_operator(caller, &by, "release a task").await?;
        let key = self.command_key(&caller.team, &by, &take(&mut request.idempotency_key), &request)?;
        let command = Command::Release { id: request.id, by: by.to_string() };
        self.change_task(&caller.team, &request.board, &command, &key).await
    }

    pub async fn close_by_name(&self, caller: &Caller, mut request: v1::CloseBoardRequest) -> Result<v1::Run, Error> {
        let by = caller.name(&request.from)?;
        let key = self.command_key(&caller.team, &by, &take(&mut request.idempotency_key), &request)?;
        if let Some(earlier) = self.final_answer(&key).await? {
            return self.summary(&caller.team, &earlier.run_id).await;
        }
        let Boards { open, mut closed } = self.boards(&caller.team, &request.board).await?;
        let Some(run) = open.or_else(|| closed.pop()) else {
            return Err(Code::NotFound.error(format!("no board named `{}` is open", board_name(&request.board)?)));
        };
        self.close_open_run(caller, &by, &run.run_id, &key).await
    }

    /// `board` is a name, or else the id of a run. That run is then given as the open one, whatever its state.
    pub(super) async fn boards(&self, team: &Team, board: &str) -> Result<Boards, Error> {
        if trace::trace_id(board).as_deref() == Some(board) {
            return Ok(Boards { open: Some(self.summary(team, board).await?), closed: Vec::new() });
        }
        Ok(self.store.boards(team, &board_name(board)?).await?)
    }

    /// Makes the board if its name has none that is open. It belongs to `lead`, whoever happens to use it first.
    async fn open_board(&self, team: &Team, board: &str, first_tasks: &[v1::Node]) -> Result<v1::Run, Error> {
        if let Some(run) = self.boards(team, board).await?.open {
            return Ok(run);
        }
        let name = board_name(board)?.to_string();
        let empty = v1::CreateRunRequest { graph_name: name.clone(), open: true, ..Default::default() };
        // Tasks that are refused must not leave an empty board behind.
        let (_, mut trial) = reach_graph::read(empty.clone(), &Limits::DEFAULT)?;
        reach_host::run_sized(first_tasks.iter().map(Message::encoded_len).sum(), || {
            trial.add(first_tasks, 0, &self.graph_limits)
        })?;
        let (request, graph) = reach_graph::read(empty, &Limits::DEFAULT)?;
        let mut new_run = NewRun::new(request, graph, RunKey::Given(String::new()), LEAD);
        new_run.origin.board = name;
        match self.start_run(team, new_run).await {
            Ok(run) => Ok(run),
            // Somebody else may have made it at the same moment.
            Err(error) => self.boards(team, board).await?.open.ok_or(error),
        }
    }

    /// The member with its live process, if it has one, and its role.
    async fn claimer(&self, team: &Team, name: &Name) -> Result<(Claimer, String), Error> {
        self.members.enrol(team, name).await?;
        // Another of a new member's requests may still be enrolling it.
        let member = self.member_or_default(team, name).await?;
        let epoch = Epoch(if member.presence().is_live() { member.epoch } else { 0 });
        Ok((Claimer { name: name.to_string(), epoch }, member.role))
    }

    /// Takes the first task that one of the runs has ready.
    async fn claim_any(
        &self,
        team: &Team,
        runs: Vec<v1::Run>,
        claim: &Command,
        key: &CommandKey,
    ) -> Result<Option<Task>, Error> {
        for run in runs {
            match self.send_command(team, &run.run_id, claim, key).await.map(|obeyed| obeyed.task) {
                Ok(None) => {}
                Err(error) if error.kind() == Code::AlreadyResolved => {}
                claimed => return claimed,
            }
        }
        Ok(None)
    }

    async fn change_task(&self, team: &Team, board: &str, command: &Command, key: &CommandKey) -> Result<Task, Error> {
        let task = match self.final_answer(key).await? {
            Some(earlier) => earlier.task,
            None => {
                let boards = self.boards(team, board).await?;
                if let Command::Finish { id, by, .. } = command {
                    self.refuse_ambiguous_task(team, &boards, id, &by.name).await?;
                }
                self.command_for_task(team, board, boards, command, key).await?
            }
        };
        task.ok_or_else(|| Code::Internal.error("the run's answer has no task"))
    }

    /// A member may hold a task of one id both on a closed board and on its successor.
    async fn refuse_ambiguous_task(&self, team: &Team, boards: &Boards, id: &str, holder: &str) -> Result<(), Error> {
        if boards.closed.is_empty() {
            return Ok(());
        }
        let mut run_ids = self.store.runs_with_claim(team, holder, id).await?;
        run_ids.retain(|run_id| boards.closed.iter().chain(&boards.open).any(|run| run.run_id == *run_id));
        if run_ids.len() < 2 {
            return Ok(());
        }
        let message = format!(
            "`{holder}` holds a task `{id}` in each of the runs {}; give the task's `run_id` as the board",
            run_ids.join(" and ")
        );
        Err(Code::InvalidArgument.error(message).with("run_ids", run_ids))
    }

    /// Tries the newest board first. A closed one may have a task of the same id, for which the command is meant.
    async fn command_for_task(
        &self,
        team: &Team,
        board: &str,
        boards: Boards,
        command: &Command,
        key: &CommandKey,
    ) -> Result<Option<Task>, Error> {
        let mut refusals = Vec::new();
        for run in boards.open.into_iter().chain(boards.closed.into_iter().rev()) {
            match self.send_command(team, &run.run_id, command, key).await {
                Err(error)
                    if matches!(error.kind(), Code::NotFound | Code::PermissionDenied | Code::AlreadyResolved) =>
                {
                    refusals.push(error);
                }
                outcome => return outcome.map(|obeyed| obeyed.task),
            }
        }
        // What a board that has the task says is worth more.
        let refusal = refusals.into_iter().min_by_key(|refusal| refusal.kind() == Code::NotFound);
        match refusal {
            Some(refusal) => Err(refusal),
            None => Err(Code::NotFound.error(format!("no board named `{}` is in use", board_name(board)?))),
        }
    }
}

fn board_name(board: &str) -> Result<Name, Error> {
    let name = if board.is_empty() { DEFAULT_BOARD } else { board };
    name.parse().map_err(|bad| Code::InvalidArgument.error(format!("`board`: {bad}")))
}

fn node_of(v1::NewTask { id, title, description, role, depends_on }: v1::NewTask) -> v1::Node {
    v1::Node { id, depends_on, task: Some(v1::TaskDescription { title, description, role }), ..Default::default() }
}
