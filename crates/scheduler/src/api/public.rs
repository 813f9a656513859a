//! `SchedulerService`.

use reach_auth::Caller;
use reach_host::{Answers, kept_alive};
use reach_proto::{
    Code, Error, labels, paging, time,
    v1::{self, scheduler_service_server::SchedulerService},
};
use tonic::{Request, Response, Status, Streaming};

use super::{batches, changes};
use crate::{
    runtime::Scheduler,
    store::{CommandKey, RunFilter},
    tools, traces,
};

/// It sorts after every run's id.
const AFTER_EVERY_ID: &str = "g";

#[tonic::async_trait]
impl SchedulerService for Scheduler {
    async fn create_run(&self, request: Request<v1::CreateRunRequest>) -> Result<Response<v1::Run>, Status> {
        Ok(Response::new(self.create(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn list_runs(&self, request: Request<v1::ListRunsRequest>) -> Result<Response<v1::ListRunsResponse>, Status> {
        let team = Caller::of(&request)?.team;
        let request = request.into_inner();
        let size = paging::page_size(request.page_size)?;
        let token = request.page_token.as_str();
        if !token.is_empty() && reach_proto::trace::trace_id(token).as_deref() != Some(token) {
            return Err(paging::bad_token().into());
        }
        let before = if token.is_empty() { AFTER_EVERY_ID } else { token };
        let filter = RunFilter {
            team: &team,
            state: request.state,
            graph_name: &request.graph_name,
            labels: labels::parse(&request.label)?,
            since: time::since(&request.since, self.store.db.now())?,
            before,
        };
        let mut runs = self.store.list(&filter, size + 1).await.map_err(Error::from)?;
        let next_page_token = if runs.len() > size { runs[size - 1].run_id.clone() } else { String::new() };
        runs.truncate(size);
        self.add_usage(&mut runs).await;
        Ok(Response::new(v1::ListRunsResponse { runs, next_page_token }))
    }

    async fn get_run(&self, request: Request<v1::GetRunRequest>) -> Result<Response<v1::Run>, Status> {
        Ok(Response::new(self.get(&Caller::of(&request)?.team, request.get_ref()).await?))
    }

    type RunBatchStream = Answers<v1::RunBatchResponse>;

    async fn run_batch(
        &self,
        request: Request<Streaming<v1::RunBatchRequest>>,
    ) -> Result<Response<Self::RunBatchStream>, Status> {
        let answers = batches::answer_all(self.clone(), Caller::of(&request)?, request.into_inner());
        Ok(Response::new(kept_alive(answers, Default::default(), self.tasks.stopping())))
    }

    async fn get_run_node(&self, request: Request<v1::GetRunNodeRequest>) -> Result<Response<v1::RunNode>, Status> {
        let v1::GetRunNodeRequest { run_id, node_id } = request.get_ref();
        Ok(Response::new(self.node(&Caller::of(&request)?.team, run_id, node_id).await?))
    }

    async fn list_run_items(
        &self,
        request: Request<v1::ListRunItemsRequest>,
    ) -> Result<Response<v1::ListRunItemsResponse>, Status> {
        Ok(Response::new(self.page_of_items(&Caller::of(&request)?.team, request.get_ref()).await?))
    }

    async fn add_nodes(&self, request: Request<v1::AddNodesRequest>) -> Result<Response<v1::Run>, Status> {
        Ok(Response::new(self.add_to_run(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn close_run(&self, request: Request<v1::CloseRunRequest>) -> Result<Response<v1::Run>, Status> {
        let caller = Caller::of(&request)?;
        let v1::CloseRunRequest { run_id, from } = request.get_ref();
        Ok(Response::new(self.close_open_run(&caller, &caller.name(from)?, run_id, &CommandKey::random()).await?))
    }

    type WatchRunStream = Answers<v1::RunEvent>;

    async fn watch_run(&self, request: Request<v1::WatchRunRequest>) -> Result<Response<Self::WatchRunStream>, Status> {
        let team = Caller::of(&request)?.team;
        let request = request.into_inner();
        if request.after_seq < 0 {
            return Err(Code::InvalidArgument.error("`after_seq` cannot be negative").into());
        }
        self.summary(&team, &request.run_id).await?;
        let keepalive = v1::RunEvent { keepalive: true, ..Default::default() };
        Ok(Response::new(kept_alive(self.clone().watch(team, request), keepalive, self.tasks.stopping())))
    }

    async fn cancel_run(&self, request: Request<v1::CancelRunRequest>) -> Result<Response<v1::Run>, Status> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        self.cancel(&caller, &caller.name(&request.from)?, &request.run_id).await?;
        Ok(Response::new(self.first_page(&caller.team, request.run_id).await?))
    }

    async fn retry_run(&self, request: Request<v1::RetryRunRequest>) -> Result<Response<v1::Run>, Status> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let how = reach_graph::Retry { force: request.force, fresh: request.fresh };
        self.retry(&caller, &caller.name(&request.from)?, &request.run_id, how, &request.budget).await?;
        Ok(Response::new(self.first_page(&caller.team, request.run_id).await?))
    }

    async fn get_trace(&self, request: Request<v1::GetTraceRequest>) -> Result<Response<v1::Trace>, Status> {
        Ok(Response::new(traces::read(self, &Caller::of(&request)?, request.get_ref()).await?))
    }

    type WatchChangesStream = Answers<v1::WatchChangesResponse>;

    async fn watch_changes(
        &self,
        request: Request<v1::WatchChangesRequest>,
    ) -> Result<Response<Self::WatchChangesStream>, Status> {
        let changes = changes::watch(self.bus.clone(), &Caller::of(&request)?.team);
        Ok(Response::new(kept_alive(changes, Default::default(), self.tasks.stopping())))
    }

    async fn list_tools(&self, _: Request<v1::ListToolsRequest>) -> Result<Response<v1::ListToolsResponse>, Status> {
        Ok(Response::new(tools::DEFINITIONS.clone()))
    }

    async fn call_tool(&self, request: Request<v1::CallToolRequest>) -> Result<Response<v1::CallToolResponse>, Status> {
        Ok(Response::new(tools::call(self, &Caller::of(&request)?, request.into_inner()).await?))
    }
}
