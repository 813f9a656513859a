//! The hub's own requests, for gated skills, approval nodes and handlers' asks, and those who follow them.

use std::time::Duration;

use reach_proto::{
    Error,
    internal::{AskRequest, FollowedRequest},
    names::{ASKING_CALL_PREFIX, Team},
    v1::{Request, RequestStatus},
};
use tokio::time::Instant;

use super::{Tracker, users_requests::prepare_handlers_ask};
use crate::store::{Change, RequestKey, topics};

impl Tracker {
    /// Makes a request in the hub's or a run's name, unless its key has made one. Gives where it stands.
    pub async fn ask_for_hub(&self, ask: AskRequest) -> Result<Request, Error> {
        let team = Team::stored(&ask.team);
        let mut asked = ask.request.unwrap_or_default();
        let key = RequestKey::Hub(asked.idempotency_key.clone());
        let lapse_ms = Some(ask.lapse_ms).filter(|ms| *ms != 0);
        let owner = Some(ask.parent_owner).filter(|owner| !owner.is_empty());
        if let Some(known) = self.store.by_key(&team, &key).await? {
            // A pending request may have to pass to a new parent call, and the answer of an ended one may have lapsed.
            let may_need_a_write =
                if known.status() == RequestStatus::Pending { owner.is_some() } else { lapse_ms.is_some() };
            if !may_need_a_write {
                return self.up_to_date(&team, known).await;
            }
        }
        if asked.from.starts_with(ASKING_CALL_PREFIX) {
            prepare_handlers_ask(&mut asked).await?;
        }
        let mut new = self.new_request(&team, asked, ask.parent_span_id).await?;
        new.key = key;
        new.lapse_ms = lapse_ms;
        new.owner = owner;
        new.request.edits = ask.edits;
        let request = self.write(&team, Change::Create(Box::new(new))).await?.into_request();
        self.up_to_date(&team, request).await
    }

    /// The request is read after the follower is stored. So if it is pending then, the follower will get its ending.
    pub async fn add_follower(&self, follower: String, followed: FollowedRequest) -> Result<Request, Error> {
        let FollowedRequest { team, req_id, label } = followed;
        let team = Team::stored(&team);
        self.write(&team, Change::Follow { req_id: req_id.clone(), follower, label }).await?;
        let mut request = self.current(&team, &req_id).await?;
        if request.status() == RequestStatus::Pending {
            request.payload = None;
        }
        Ok(request)
    }

    /// Some of a follower's endings, once there is one or `wait` has passed.
    pub async fn wait_for_endings(&self, follower: &str, wait: Duration) -> Result<Vec<FollowedRequest>, Error> {
        let mut news = self.bus.subscribe(&topics::endings(follower));
        let deadline = Instant::now() + wait;
        loop {
            let ended = self.store.endings(follower).await?;
            if !ended.is_empty() {
                return Ok(ended);
            }
            tokio::select! {
                () = news.woken() => {}
                () = tokio::time::sleep_until(deadline) => return Ok(ended),
                () = self.tasks.stopping() => return Err(reach_host::stopping_error()),
            }
        }
    }
}
