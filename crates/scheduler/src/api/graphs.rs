//! `GraphService`.

use reach_auth::Caller;
use reach_proto::v1::{self, graph_service_server::GraphService};
use tonic::{Request, Response, Status};

use crate::runtime::Scheduler;

#[tonic::async_trait]
impl GraphService for Scheduler {
    async fn save_graph(&self, request: Request<v1::SaveGraphRequest>) -> Result<Response<v1::SavedGraph>, Status> {
        Ok(Response::new(self.save_new_version(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn list_graphs(
        &self,
        request: Request<v1::ListGraphsRequest>,
    ) -> Result<Response<v1::ListGraphsResponse>, Status> {
        Ok(Response::new(self.page_of_graphs(&Caller::of(&request)?.team, request.get_ref()).await?))
    }

    async fn get_graph(&self, request: Request<v1::GetGraphRequest>) -> Result<Response<v1::SavedGraph>, Status> {
        Ok(Response::new(self.shown_graph(&Caller::of(&request)?.team, request.get_ref()).await?))
    }

    async fn pause_graph(&self, request: Request<v1::PauseGraphRequest>) -> Result<Response<v1::SavedGraph>, Status> {
        let v1::PauseGraphRequest { graph_name, from } = request.get_ref();
        Ok(Response::new(self.set_paused(&Caller::of(&request)?, from, graph_name, true).await?))
    }

    async fn resume_graph(&self, request: Request<v1::ResumeGraphRequest>) -> Result<Response<v1::SavedGraph>, Status> {
        let v1::ResumeGraphRequest { graph_name, from } = request.get_ref();
        Ok(Response::new(self.set_paused(&Caller::of(&request)?, from, graph_name, false).await?))
    }

    async fn remove_graph(&self, request: Request<v1::RemoveGraphRequest>) -> Result<Response<v1::SavedGraph>, Status> {
        Ok(Response::new(self.remove_saved_graph(&Caller::of(&request)?, &request.get_ref().graph_name).await?))
    }

    async fn start_graph(&self, request: Request<v1::StartGraphRequest>) -> Result<Response<v1::Run>, Status> {
        Ok(Response::new(self.start_saved(&Caller::of(&request)?, request.into_inner()).await?))
    }
}
