//! `TaskService`.

use reach_auth::Caller;
use reach_proto::v1::{self, task_service_server::TaskService};
use tonic::{Request, Response, Status};

use crate::runtime::Scheduler;

#[tonic::async_trait]
impl TaskService for Scheduler {
    async fn add_tasks(&self, request: Request<v1::AddTasksRequest>) -> Result<Response<v1::AddTasksResponse>, Status> {
        Ok(Response::new(self.add_to_board(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn list_tasks(
        &self,
        request: Request<v1::ListTasksRequest>,
    ) -> Result<Response<v1::ListTasksResponse>, Status> {
        let caller = Caller::of(&request)?;
        self.members.note_use(&caller.team, &caller.name("")?);
        Ok(Response::new(self.page_of_tasks(&caller.team, request.get_ref()).await?))
    }

    async fn claim_task(
        &self,
        request: Request<v1::ClaimTaskRequest>,
    ) -> Result<Response<v1::ClaimTaskResponse>, Status> {
        let task = self.claim_from_board(&Caller::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(v1::ClaimTaskResponse { task }))
    }

    async fn finish_task(&self, request: Request<v1::FinishTaskRequest>) -> Result<Response<v1::Task>, Status> {
        Ok(Response::new(self.finish_held_task(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn release_task(&self, request: Request<v1::ReleaseTaskRequest>) -> Result<Response<v1::Task>, Status> {
        Ok(Response::new(self.release_on_board(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn close_board(&self, request: Request<v1::CloseBoardRequest>) -> Result<Response<v1::Run>, Status> {
        Ok(Response::new(self.close_by_name(&Caller::of(&request)?, request.into_inner()).await?))
    }
}
