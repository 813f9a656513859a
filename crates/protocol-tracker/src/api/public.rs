//! `ProtocolTrackerService`: requests and inboxes as users see them.

use reach_auth::Caller;
use reach_clients::Turn;
use reach_host::{Answers, kept_alive};
use reach_proto::{
    Error,
    names::Name,
    paging, trace,
    v1::{self, RequestStatus, protocol_tracker_service_server::ProtocolTrackerService},
};
use tonic::{Request, Response, Status};

use super::filters::{addressees, cursor, filter, next_page_token};
use crate::{
    rules::{Event, wording},
    runtime::Tracker,
    store::{Order, topics},
};

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl ProtocolTrackerService for Tracker {
    async fn create_request(&self, request: Request<v1::CreateRequestRequest>) -> Answer<v1::Request> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let (name, _turn) = self.admit_in_turn(&caller, &asked.from).await?;
        Ok(Response::new(self.ask_as(&caller, &name, asked).await?))
    }

    async fn list_requests(&self, request: Request<v1::ListRequestsRequest>) -> Answer<v1::ListRequestsResponse> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let name = self.admit(&caller, "").await?;
        let (order, start) = if asked.newest_first { (Order::Newest, i64::MAX) } else { (Order::Oldest, 0) };
        let size = paging::page_size(asked.page_size)?;
        let cursor = cursor(&asked.page_token, start)?;
        let mut filter = filter(addressees(&caller, &name, &asked.to), &asked.from, &asked.r#type, asked.status());
        filter.trace_id = trace::trace_id(&asked.trace_id).unwrap_or(asked.trace_id);
        let page = match asked.omit_payloads {
            true => self.list_without_payloads(&caller.team, &filter, order, cursor, size).await?,
            false => self.list(&caller.team, &filter, order, cursor, size).await?,
        };
        Ok(Response::new(v1::ListRequestsResponse { next_page_token: next_page_token(&page), requests: page.items }))
    }

    type WatchRequestsStream = Answers<v1::WatchRequestsResponse>;

    async fn watch_requests(&self, request: Request<v1::WatchRequestsRequest>) -> Answer<Self::WatchRequestsStream> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let name = self.admit(&caller, "").await?;
        let filter = filter(addressees(&caller, &name, &asked.to), &asked.from, &asked.r#type, asked.status());
        let this = self.clone();
        let mut feed = self.bus.subscribe(&topics::feed(&caller.team));
        let answers = async_stream::try_stream! {
            let mut revision = asked.after_revision;
            let mut is_first = true;
            loop {
                let page = this.list(&caller.team, &filter, Order::Changed, revision, 1000).await?;
                revision = revision.max(page.cursor);
                if is_first || !page.items.is_empty() {
                    yield v1::WatchRequestsResponse { revision, requests: page.items, keepalive: false };
                }
                is_first = false;
                if !page.more {
                    feed.woken().await;
                }
            }
        };
        let keepalive = v1::WatchRequestsResponse { keepalive: true, ..Default::default() };
        Ok(Response::new(kept_alive(answers, keepalive, self.tasks.stopping())))
    }

    async fn get_request(&self, request: Request<v1::GetRequestRequest>) -> Answer<v1::Request> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        self.admit(&caller, "").await?;
        Ok(Response::new(self.wait_for(&caller.team, &asked.req_id, paging::wait(asked.wait_ms)?).await?))
    }

    async fn respond(&self, request: Request<v1::RespondRequest>) -> Answer<v1::Request> {
        let caller = Caller::of(&request)?;
        let answer = request.into_inner();
        let (name, _turn) = self.admit_in_turn(&caller, &answer.from).await?;
        Ok(Response::new(self.answer_as(&caller, name, answer).await?))
    }

    async fn cancel_request(&self, request: Request<v1::CancelRequestRequest>) -> Answer<v1::Request> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let (name, _turn) = self.admit_in_turn(&caller, &asked.from).await?;
        Ok(Response::new(self.apply(&caller.team, &asked.req_id, Event::Withdrawn { by: name.to_string() }).await?))
    }

    async fn get_pending(&self, request: Request<v1::GetPendingRequest>) -> Answer<v1::GetPendingResponse> {
        let caller = Caller::of(&request)?;
        let name = self.admit(&caller, &request.get_ref().from).await?;
        let pending = |kind| filter(caller.addresses(&name), "", kind, RequestStatus::Pending);
        let page = match request.get_ref().omit_payloads {
            true => self.list_without_payloads(&caller.team, &pending(""), Order::Oldest, 0, 1000).await?,
            false => self.list(&caller.team, &pending(""), Order::Oldest, 0, 1000).await?,
        };
        let mut requests = page.items;
        // An agent hears of a shutdown from here, so one must not wait behind the requests that it leaves unanswered.
        if page.more {
            requests.extend(self.list(&caller.team, &pending("shutdown"), Order::Oldest, page.cursor, 10).await?.items);
        }
        Ok(Response::new(v1::GetPendingResponse { block: wording::pending_block(&requests), requests }))
    }

    async fn send_message(&self, request: Request<v1::SendMessageRequest>) -> Answer<v1::SendMessageResponse> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let (name, _turn) = self.admit_in_turn(&caller, &asked.from).await?;
        Ok(Response::new(self.send_as(&caller.team, &name, asked).await?))
    }

    async fn read_inbox(&self, request: Request<v1::ReadInboxRequest>) -> Answer<v1::ReadInboxResponse> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let name = self.admit(&caller, &asked.from).await?;
        let size = paging::page_size(asked.page_size)?;
        let after = cursor(&asked.page_token, 0)?;
        let wait = paging::wait(asked.wait_ms)?;
        let page = self.wait_for_messages(&caller.team, &caller.addresses(&name), after, size, wait).await?;
        Ok(Response::new(v1::ReadInboxResponse { next_page_token: next_page_token(&page), messages: page.items }))
    }

    async fn ack_messages(&self, request: Request<v1::AckMessagesRequest>) -> Answer<v1::AckMessagesResponse> {
        let caller = Caller::of(&request)?;
        let asked = request.into_inner();
        let (name, _turn) = self.admit_in_turn(&caller, &asked.from).await?;
        let ids = asked.ids.iter().filter_map(|id| id.parse().ok()).collect();
        let acknowledged = self.acknowledge(&caller.team, caller.addresses(&name), ids).await?;
        Ok(Response::new(v1::AckMessagesResponse { acknowledged: acknowledged as i32 }))
    }
}

impl Tracker {
    /// Like [`admit`](Self::admit), for a caller that writes. It first waits behind that caller's earlier writes.
    async fn admit_in_turn(&self, caller: &Caller, from: &str) -> Result<(Name, Turn), Error> {
        let turn = self.turns.wait(&caller.team, &caller.name(from)?).await;
        Ok((self.admit(caller, from).await?, turn))
    }
}
