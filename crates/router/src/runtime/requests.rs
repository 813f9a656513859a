//! Makes the requests of gated calls and of handlers' asks, and tells the rules where they stand.

use std::collections::HashMap;

use reach_clients::Approvals;
use reach_host::Tasks;
use reach_proto::{
    Error,
    internal::{AskRequest, FollowedRequest},
    v1::{Request, RequestStatus},
};
use tokio_util::task::AbortOnDropHandle;

use super::engine_handle::EngineHandle;
use crate::rules::{CallKey, EntryNews, Event, Follower, GateNews, PendingApproval, Recipient};

pub struct Requests {
    approvals: Approvals,
    engine: EngineHandle,
    open_gates: HashMap<CallKey, AbortOnDropHandle<()>>,
}

/// One gate's task.
struct GateWatcher {
    approvals: Approvals,
    engine: EngineHandle,
    call: CallKey,
    member: String,
    request_key: String,
    is_for_stored_call: bool,
}

impl Requests {
    pub fn start(approvals: Approvals, engine: EngineHandle, tasks: &Tasks) -> Self {
        tasks.spawn("answers to gated calls", approvals.clone().wake_waiters());
        Self { approvals, engine, open_gates: HashMap::new() }
    }

    pub fn open_gate(&mut self, call: CallKey, member: String, ask: AskRequest, is_for_stored_call: bool) {
        let request_key = ask.request.as_ref().map(|request| request.idempotency_key.clone()).unwrap_or_default();
        let watcher = self.watcher(&call, member, request_key, is_for_stored_call);
        self.open_gates.insert(call, AbortOnDropHandle::new(tokio::spawn(watcher.ask_and_follow(ask))));
    }

    pub fn follow_gate(&mut self, call: CallKey, member: String, approval: PendingApproval, is_for_stored_call: bool) {
        let watcher = self.watcher(&call, member, approval.request_key, is_for_stored_call);
        self.open_gates.insert(call, AbortOnDropHandle::new(tokio::spawn(watcher.follow(approval.req_id))));
    }

    pub fn leave_gate(&mut self, call: &CallKey) {
        self.open_gates.remove(call);
    }

    pub fn ask(&self, follower: Follower, member: String, ask: Box<AskRequest>) {
        let approvals = self.approvals.clone();
        self.report_later(follower, async move { EntryNews::Asked(approvals.ask(&member, &ask).await) });
    }

    pub fn follow_ask(&self, follower: Follower, member: String, req_id: String) {
        let following = follow_for_call(&self.approvals, &follower.call, member, req_id);
        self.report_later(follower, async { EntryNews::Followed(following.await) });
    }

    fn report_later(&self, follower: Follower, news: impl Future<Output = EntryNews> + Send + 'static) {
        let engine = self.engine.clone();
        tokio::spawn(async move { engine.send(Event::EntryChanged(follower, Box::new(news.await))) });
    }

    fn watcher(&self, call: &CallKey, member: String, request_key: String, is_for_stored_call: bool) -> GateWatcher {
        let approvals = self.approvals.clone();
        GateWatcher {
            approvals,
            engine: self.engine.clone(),
            call: call.clone(),
            member,
            request_key,
            is_for_stored_call,
        }
    }
}

impl GateWatcher {
    async fn ask_and_follow(self, ask: AskRequest) {
        let asked = self.approvals.ask(&self.member, &ask).await;
        // The request holds the call's payload, which need not be in memory twice while it waits.
        drop(ask);
        match asked {
            Ok(Request { req_id, status, .. }) if status == RequestStatus::Pending as i32 => self.follow(req_id).await,
            ended => self.report(ended),
        }
    }

    async fn follow(self, req_id: String) {
        if self.is_for_stored_call {
            self.report(follow_for_call(&self.approvals, &self.call, self.member.clone(), req_id).await);
        } else {
            let on_pending = |pending| self.report(Ok(pending));
            self.report(self.approvals.wait_for_end(&self.member, &self.call.team, &req_id, on_pending).await);
        }
    }

    fn report(&self, request: Result<Request, Error>) {
        let request_key = self.request_key.clone();
        let news = GateNews { request_key, request, is_followed_for_call: self.is_for_stored_call };
        self.engine.send(Event::GateChanged(self.call.clone(), Box::new(news)));
    }
}

/// Gives where a request stands. If it is pending, `announcing.rs` will tell the call of its end.
fn follow_for_call(
    approvals: &Approvals,
    call: &CallKey,
    member: String,
    req_id: String,
) -> impl Future<Output = Result<Request, Error>> + use<> {
    let approvals = approvals.for_stored_calls();
    let followed = FollowedRequest { team: call.team.to_string(), req_id, label: reach_json::quote(&call.text) };
    async move { approvals.follow(&member, &followed).await }
}
