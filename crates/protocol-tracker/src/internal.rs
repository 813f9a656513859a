//! `ApprovalService`: the requests of gated skills and approval nodes.

use reach_proto::{
    Code, Error,
    internal::{AskRequest, WithdrawAllRequest, WithdrawAllResponse, approval_service_server::ApprovalService},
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
        let key = stored_key(&asked.idempotency_key);
        let known = self.store.by_key(&team, &key).await.map_err(Error::from)?;
        let req_id = match known {
            None if withdraw => return Err(no_request(&asked.idempotency_key).into()),
            Some(known) if withdraw => self.withdraw(&team, &known).await.map(|()| known.req_id)?,
            Some(known) if known.status() == RequestStatus::Pending || lapse_ms == 0 => known.req_id,
            _ => {
                let draft = Draft { key, lapse_ms, ..self.draft(&team, asked, parent_span_id).await? };
                self.write(&team, Change::Create(Box::new(draft))).await?.request.req_id
            }
        };
        Ok(Response::new(self.wait_for(&team, &req_id, paging::wait(wait_ms)?).await?))
    }

    async fn withdraw_all(
        &self,
        request: Request<WithdrawAllRequest>,
    ) -> Result<Response<WithdrawAllResponse>, Status> {
        let (team, prefix) = (Team::stored(&request.get_ref().team), stored_key(&request.get_ref().key_prefix));
        for known in self.store.by_key_prefix(&team, &prefix).await.map_err(Error::from)? {
            self.withdraw(&team, &known).await?;
        }
        Ok(Response::new(WithdrawAllResponse {}))
    }
}

impl Tracker {
    /// Cancels a request, unless it has ended.
    async fn withdraw(&self, team: &Team, request: &v1::Request) -> Result<(), Error> {
        match self.apply(team, &request.req_id, Event::Withdrawn { by: request.from.clone() }).await {
            Err(error) if error.kind() != Code::AlreadyResolved => Err(error),
            _ => Ok(()),
        }
    }
}

/// One of the hub's keys as it is stored, apart from users' keys.
fn stored_key(key: &str) -> Vec<u8> {
    [b"hub/", key.as_bytes()].concat()
}
