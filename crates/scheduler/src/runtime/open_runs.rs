//! Adds nodes to open runs, and closes them.

use std::mem::take;

use prost::Message;
use reach_auth::Caller;
use reach_graph::Command;
use reach_host::run_sized;
use reach_proto::{Code, Error, names::Name, v1};

use super::Scheduler;
use crate::store::CommandKey;

impl Scheduler {
    pub async fn add_to_run(&self, caller: &Caller, request: v1::AddNodesRequest) -> Result<v1::Run, Error> {
        let bytes = request.encoded_len();
        self.check_size(bytes)?;
        let mut request = run_sized(bytes, || reach_graph::read_added_nodes(request, &self.graph_limits))?;
        let by = caller.name(&request.from)?;
        self.run_to_act_on(caller, &by, &request.run_id, "add to").await?;
        let key = self.command_key(&caller.team, &by, &take(&mut request.idempotency_key), &request)?;
        if self.final_answer(&key).await?.is_none() {
            self.send_command(&caller.team, &request.run_id, &Command::AddNodes(request.nodes), &key).await?;
        }
        self.summary(&caller.team, &request.run_id).await
    }

    /// A run that is not open stays as it is.
    pub async fn close_open_run(
        &self,
        caller: &Caller,
        by: &Name,
        run_id: &str,
        key: &CommandKey,
    ) -> Result<v1::Run, Error> {
        if self.run_to_act_on(caller, by, run_id, "close").await?.open {
            match self.send_command(&caller.team, run_id, &Command::Close, key).await {
                Err(error) if error.kind() != Code::AlreadyResolved => return Err(error),
                _ => {}
            }
        }
        self.summary(&caller.team, run_id).await
    }
}
