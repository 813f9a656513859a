//! Boards of tasks. An empty `board` is the one named `main`.

use std::time::{Duration, Instant};

use reach_proto::{Error, v1};
use serde::Serialize;

use crate::{client::Client, request_fields::to_json};

impl Client {
    /// Adds all of the tasks to a board, or none.
    pub async fn add_tasks(&self, tasks: Vec<v1::NewTask>, board: &str) -> Result<v1::AddTasksResponse, Error> {
        self.send(v1::AddTasksRequest { board: board.to_owned(), tasks, ..Default::default() }).await
    }

    /// Every task of a board.
    pub async fn list_tasks(&self, board: &str) -> Result<Vec<v1::Task>, Error> {
        Ok(self.all(v1::ListTasksRequest { board: board.to_owned(), ..Default::default() }).await?.tasks)
    }

    /// Takes the task `id`, or else the first ready one for this caller's role. It waits up to `wait` for one.
    pub async fn claim_task(&self, id: Option<&str>, wait: Duration, board: &str) -> Result<Option<v1::Task>, Error> {
        let began = Instant::now();
        let claim = v1::ClaimTaskRequest {
            board: board.to_owned(),
            id: id.unwrap_or_default().to_owned(),
            ..Default::default()
        };
        loop {
            let wait_ms = wait.saturating_sub(began.elapsed()).as_millis().try_into().unwrap_or(i64::MAX);
            let task = self.send(v1::ClaimTaskRequest { wait_ms, ..claim.clone() }).await?.task;
            if task.is_some() || began.elapsed() >= wait {
                return Ok(task);
            }
        }
    }

    /// Ends this caller's claim on a task.
    pub async fn finish_task(
        &self,
        id: &str,
        outcome: v1::TaskOutcome,
        result: &impl Serialize,
        board: &str,
    ) -> Result<v1::Task, Error> {
        let finish = v1::FinishTaskRequest {
            board: board.to_owned(),
            id: id.to_owned(),
            outcome: outcome.into(),
            result: Some(to_json("the result", result)?),
            ..Default::default()
        };
        self.send(finish).await
    }
}
