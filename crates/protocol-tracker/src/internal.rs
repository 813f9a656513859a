//! `ApprovalService`: the requests of gated skills and approval nodes.

use reach_proto::{
    Code, Error,
    internal::{AskRequest, approval_service_server::ApprovalService},
    names::Team,
    paging,
    v1::{self, RequestStatus},
};
use tonic::{Request, Response, Status};

use crate::{
    Tracker,
    asking::no_request,
    rules::Event,
    store::{Change, Draft},
};

#[tonic::async_trait]
impl ApprovalService for Tracker {
    async fn ask(&self, request: Request<AskRequest>) -> Result<Response<v1::Request>, Status> {
        let AskRequest { team, request, parent_span_id, wait_ms, withdraw, lapse_ms } = request.into_inner();
        let (team, asked) = (Team::stored(&team), request.unwrap_or_default());
        let key = [b"hub/", asked.idempotency_key.as_bytes()].concat();
        let known = self.store.by_key(&team, &key).await.map_err(Error::from)?;
        let req_id = match known {
            None if withdraw => return Err(no_request(&asked.idempotency_key).into()),
            Some(known) if withdraw => {
                match self.apply(&team, &known.req_id, Event::Withdrawn { by: known.from }).await {
                    Err(error) if error.kind() != Code::AlreadyResolved => return Err(error.into()),
                    _ => known.req_id,
                }
            }
            Some(known) if known.status() == RequestStatus::Pending || lapse_ms == 0 => known.req_id,
            _ => {
                let draft = Draft { key, lapse_ms, ..self.draft(&team, asked, parent_span_id).await? };
                self.write(&team, Change::Create(Box::new(draft))).await?.request.req_id
            }
        };
        Ok(Response::new(self.wait_for(&team, &req_id, paging::wait(wait_ms)?).await?))
    }
}
