//! Checking, reading and waiting for requests: what users' requests and the hub's own have in common.

use std::time::Duration;

use prost::Message;
use reach_json::{Faults, Fingerprinter};
use reach_proto::{
    Code, Error, Json,
    names::{Team, check_request_type},
    options::Options,
    time::{Micros, micros, timestamp},
    trace,
    v1::{CreateRequestRequest, Request, RequestStatus},
};
use tokio::time::Instant;

use super::{Tracker, departures::NO_PROCESS};
use crate::{
    rules::{self, Event},
    store::{Filter, NewRequest, Order, Page, RequestKey, no_request, topics},
};

/// Ten years.
const MAX_EXPIRY_MS: i64 = 315_360_000_000;

impl Tracker {
    /// Checks a request whose `from` is settled, and makes it ready to store.
    pub(super) async fn new_request(
        &self,
        team: &Team,
        asked: CreateRequestRequest,
        parent_span_id: String,
    ) -> Result<NewRequest, Error> {
        check_options(&asked)?;
        let addressee = self.members.one(team, &asked.to).await?;
        let payload = Json::given(&asked.payload).unwrap_or("{}");
        let answer_schema = Json::given(&asked.answer_schema);
        let mut fingerprint =
            Fingerprinter::default().text(&asked.r#type).text(&asked.from).text(&addressee.name).json(payload);
        if let Some(schema) = answer_schema {
            fingerprint = fingerprint.json(schema);
        }
        let bound_epoch = match addressee.epoch {
            _ if !asked.bound => 0,
            0 => NO_PROCESS.0,
            epoch => epoch,
        };
        let now = self.store.db.now();
        let request = Request {
            req_id: format!("{}_{}", asked.r#type, uuid::Uuid::now_v7().simple()),
            r#type: asked.r#type,
            from: asked.from,
            payload: Some(Json::new(payload)),
            status: RequestStatus::Pending.into(),
            created_at: Some(timestamp(now)),
            expires_at: asked.expires_in_ms.map(|ms| timestamp(now + Micros::from_millis(ms))),
            bound_epoch,
            revises: asked.revises,
            delivery: self.reception(team, &addressee).into(),
            to: addressee.name,
            trace_id: trace::trace_id(&asked.trace_id).unwrap_or_else(trace::new_trace_id),
            parent_span_id,
            answer_schema: answer_schema.map(Json::new),
            ..Request::default()
        };
        Ok(NewRequest {
            key: RequestKey::User(request.req_id.clone()),
            request,
            fingerprint: fingerprint.finish(),
            lapse_ms: None,
            owner: None,
            is_urgent: false,
        })
    }

    /// A request as it stands now.
    pub async fn current(&self, team: &Team, req_id: &str) -> Result<Request, Error> {
        let request = self.store.get(team, req_id).await?.ok_or_else(|| no_request(req_id))?;
        let request = self.up_to_date(team, request).await?;
        match self.asker_left(team, &request).await {
            Some(event) => self.apply(team, req_id, event).await,
            None => Ok(request),
        }
    }

    /// A request as it stands once it has ended, or `wait` has passed.
    pub async fn wait_for(&self, team: &Team, req_id: &str, wait: Duration) -> Result<Request, Error> {
        let mut ended = self.bus.subscribe(&topics::request(team, req_id));
        let deadline = Instant::now() + wait;
        loop {
            let request = self.current(team, req_id).await?;
            if request.status() != RequestStatus::Pending || Instant::now() >= deadline {
                return Ok(request);
            }
            tokio::select! {
                news = ended.next() => {
                    if let Some(request) = Request::decode(news).ok().filter(|request| request.req_id == req_id) {
                        return Ok(request);
                    }
                }
                () = self.store.db.sleep_until(request.expires_at.map(micros)) => {}
                () = tokio::time::sleep_until(deadline) => return Ok(request),
                () = self.tasks.stopping() => return Ok(request),
            }
        }
    }

    /// A page of requests. Whether a plan's asker has left is not checked, since that would ask the registry once for each.
    pub async fn list(
        &self,
        team: &Team,
        filter: &Filter,
        order: Order,
        cursor: i64,
        size: usize,
    ) -> Result<Page<Request>, Error> {
        if let Some(name) = filter.to.first() {
            self.expire_bound_requests(Some((team, name))).await?;
        }
        let mut page = self.store.list(team, filter, order, cursor, size).await?;
        for request in std::mem::take(&mut page.items) {
            let request = self.up_to_date(team, request).await?;
            if filter.status == RequestStatus::Unspecified || filter.status == request.status() {
                page.items.push(request);
            }
        }
        Ok(page)
    }

    /// Like [`list`](Self::list), but large requests do not end the page.
    pub async fn list_without_payloads(
        &self,
        team: &Team,
        filter: &Filter,
        order: Order,
        cursor: i64,
        size: usize,
    ) -> Result<Page<Request>, Error> {
        let without_payloads =
            |request| Request { payload: None, response_payload: None, answer_schema: None, ..request };
        let mut whole = Page { items: Vec::new(), cursor, more: true };
        while whole.more && whole.items.len() < size {
            let Page { items, cursor, more } =
                self.list(team, filter, order, whole.cursor, size - whole.items.len()).await?;
            whole.items.extend(items.into_iter().map(without_payloads));
            whole.cursor = cursor;
            whole.more = more;
        }
        Ok(whole)
    }

    /// Expires a request that is overdue, or whose addressee's process has left, without waiting for the chores.
    pub(super) async fn up_to_date(&self, team: &Team, request: Request) -> Result<Request, Error> {
        if rules::is_overdue(&request, self.store.db.now()) {
            return self.apply(team, &request.req_id, Event::TimePassed).await;
        }
        match self.addressee_left(team, &request).await {
            Some(event) => self.apply(team, &request.req_id, event).await,
            None => Ok(request),
        }
    }
}

fn check_options(asked: &CreateRequestRequest) -> Result<(), Error> {
    let kind = check_request_type(&asked.r#type);
    let has_valid_expiry = asked.expires_in_ms.is_none_or(|ms| (1..=MAX_EXPIRY_MS).contains(&ms));
    let has_valid_trace = asked.trace_id.is_empty() || trace::trace_id(&asked.trace_id).is_some();
    let mut faults = Faults::default();
    (Options { place: "", faults: &mut faults })
        .require(kind.is_ok(), "type", kind.err().unwrap_or_default())
        .require(!asked.to.is_empty(), "to", "is missing")
        .require(has_valid_expiry, "expires_in_ms", "must be from 1 ms to ten years")
        .require(has_valid_trace, "trace_id", trace::BAD_TRACE_ID);
    faults.or(()).map_err(|faults| Code::InvalidArgument.faults("the request", &faults))
}
