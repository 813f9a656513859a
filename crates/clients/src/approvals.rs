//! The requests that the hub itself makes, for gated skills and approval nodes.
//!
//! Nobody polls a request. Whoever waits for one follows it, and the tracker then keeps its ending for that follower.
//! Each follower takes all of its endings with one long poll.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use reach_bus::Bus;
use reach_proto::{
    Code, Error,
    internal::{
        AskRequest, FollowRequest, FollowedRequest, TakeEndingsRequest, approval_service_client::ApprovalServiceClient,
    },
    names::Team,
    v1::{Request, RequestStatus},
    with_message_limits,
};
use tonic::Status;

use crate::{Channel, Turns};

/// The follower that stands for every scheduler. Its endings are kept for however long none takes them.
pub const RUNS_FOLLOWER: &str = "runs";
/// The same for every router. Each of its labels is a call's key, as a JSON string.
pub const CALLS_FOLLOWER: &str = "calls";

/// While the tracker is away, it is tried again and again.
const RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(250)).without_max_times();
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
const LONG_POLL_MS: i64 = 25_000;

/// A handle to the protocol-tracker's approvals, for one follower. It waits out the tracker's absence.
#[derive(Clone)]
pub struct Approvals {
    tracker: ApprovalServiceClient<Channel>,
    follower: String,
    turns: Turns,
    /// Within this process. Each topic is a request's id, and is woken when that request has ended.
    endings: Bus,
}

impl Approvals {
    /// Asks through `tracker`.
    pub fn new(tracker: Channel, follower: &str) -> Self {
        let tracker = with_message_limits!(client ApprovalServiceClient::new(tracker));
        Self { tracker, follower: follower.to_owned(), turns: Turns::default(), endings: Bus::default() }
    }

    /// A handle for the schedulers' common follower, which shares this one's turns.
    pub fn for_unloaded_runs(&self) -> Self {
        Self { follower: RUNS_FOLLOWER.to_owned(), ..self.clone() }
    }

    /// A handle for the routers' common follower, which shares this one's turns.
    pub fn for_stored_calls(&self) -> Self {
        Self { follower: CALLS_FOLLOWER.to_owned(), ..self.clone() }
    }

    /// Makes a request for `member`'s work, unless its key has made one. Gives where it stands.
    pub async fn ask(&self, member: &str, ask: &AskRequest) -> Result<Request, Error> {
        let send = || async {
            let _turn = self.turns.wait(&Team::stored(&ask.team), member).await;
            self.tracker.clone().ask(ask.clone()).await
        };
        Ok(send.retry(RETRIES).when(is_outage).await?.into_inner())
    }

    /// Gives where a request stands. If it is pending, it comes without its payload, and its end will be among the
    /// follower's [endings](Self::take_endings).
    pub async fn follow(&self, member: &str, request: &FollowedRequest) -> Result<Request, Error> {
        let send = || async {
            let _turn = self.turns.wait(&Team::stored(&request.team), member).await;
            let follow = FollowRequest { follower: self.follower.clone(), request: Some(request.clone()) };
            self.tracker.clone().follow(follow).await
        };
        Ok(send.retry(RETRIES).when(is_outage).await?.into_inner())
    }

    /// Gives a request once it has ended. If it has to wait for that, it calls `on_pending` first.
    ///
    /// It needs the task of [`wake_waiters`](Self::wake_waiters).
    pub async fn wait_for_end(
        &self,
        member: &str,
        team: &str,
        req_id: &str,
        on_pending: impl Fn(Request),
    ) -> Result<Request, Error> {
        let followed = FollowedRequest { team: team.to_owned(), req_id: req_id.to_owned(), label: String::new() };
        let mut ending = self.endings.subscribe(req_id);
        loop {
            let request = self.follow(member, &followed).await?;
            if request.status() != RequestStatus::Pending {
                return Ok(request);
            }
            on_pending(request);
            ending.woken_within(Duration::MAX).await;
        }
    }

    /// Passes the follower's endings to those who [wait](Self::wait_for_end) for them, for ever.
    pub async fn wake_waiters(self) -> anyhow::Result<()> {
        let wake = |ended: Vec<FollowedRequest>| {
            ended.iter().for_each(|request| self.endings.wake(&request.req_id));
            std::future::ready(Ok(()))
        };
        self.take_endings(wake).await
    }

    /// Gives the follower's endings to `handle`, for ever. If that fails or the process dies, they are given again.
    pub async fn take_endings<Handling>(&self, handle: impl Fn(Vec<FollowedRequest>) -> Handling) -> anyhow::Result<()>
    where
        Handling: Future<Output = Result<(), Error>>,
    {
        let mut done = Vec::new();
        loop {
            let handled = async {
                let ended = self.next_endings(&done).await?;
                handle(ended.clone()).await?;
                Ok::<_, Error>(ended)
            };
            match handled.await {
                Ok(ended) => done = ended,
                Err(error) => {
                    tracing::warn!("passing on the answers to requests failed, and will be tried again: {error}");
                    tokio::time::sleep(FAILURE_PAUSE).await;
                }
            }
        }
    }

    async fn next_endings(&self, done: &[FollowedRequest]) -> Result<Vec<FollowedRequest>, Error> {
        let send = || async {
            let take =
                TakeEndingsRequest { follower: self.follower.clone(), done: done.to_vec(), wait_ms: LONG_POLL_MS };
            self.tracker.clone().take_endings(take).await
        };
        Ok(send.retry(RETRIES).when(is_outage).await?.into_inner().ended)
    }

    /// Waits until the requests that are queued for a member's work have been sent.
    pub async fn wait_for_backlog(&self, team: &Team, member: &str) {
        self.turns.wait(team, member).await;
    }
}

/// A tracker that lacks an RPC is one that an upgrade is about to replace.
fn is_outage(status: &Status) -> bool {
    status.code() == tonic::Code::Unimplemented || Error::from(status.clone()).kind() == Code::Unavailable
}
