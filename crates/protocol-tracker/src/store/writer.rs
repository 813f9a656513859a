//! Every write, in batches under the feed's lock. The lock is what lets only one of two replicas' answers through.

use std::{collections::HashSet, sync::Arc};

use prost::Message;
use reach_bus::Bus;
use reach_proto::{
    Code, Error, Json, inbox_topic,
    names::{Name, Team},
    time::{Micros, micros, millis, timestamp},
    v1::{InboxMessage, Receipt, Reception, Request, RequestStatus, SendMessageResponse},
};
use reach_sql::{Batch, Session, SqlError, values};

use super::{Store, feed_topic, request_topic, storable};
use crate::{
    Settings,
    rules::{self, Event},
};

/// One caller's write.
pub enum Change {
    Create(Box<Draft>),
    Apply { req_id: String, event: Event },
    Send(Box<Letter>),
    Acknowledge { members: Vec<Name>, ids: Vec<i64> },
}

/// A request to store, unless its key has made one.
pub struct Draft {
    pub request: Request,
    pub key: Vec<u8>,
    pub fingerprint: [u8; 16],
    /// If not 0, a request that ended this long ago gives up its key.
    pub lapse_ms: i64,
}

/// A message to put in some inboxes.
pub struct Letter {
    pub message: InboxMessage,
    /// The addressees, with no ids yet.
    pub receipts: Vec<Receipt>,
    pub key: Vec<u8>,
    pub fingerprint: [u8; 16],
}

/// What came of a [`Change`]. Each kind fills its own field.
#[derive(Debug, Default)]
pub struct Written {
    pub request: Request,
    pub sent: SendMessageResponse,
    pub acknowledged: u64,
}

pub struct Writer {
    pub store: Store,
    pub settings: Arc<Settings>,
    pub bus: Bus,
}

/// A database failure, or else the change's own outcome.
type Outcome = Result<Result<Written, Error>, SqlError>;

impl Batch for Writer {
    type Item = (Team, Change);
    type Output = Result<Written, Error>;

    fn bytes((_, change): &(Team, Change)) -> usize {
        match change {
            Change::Create(draft) => draft.request.encoded_len(),
            Change::Send(letter) => letter.message.encoded_len() * letter.receipts.len(),
            Change::Apply { .. } | Change::Acknowledge { .. } => 0,
        }
    }

    async fn run(&self, changes: &[(Team, Change)]) -> Result<Vec<Self::Output>, SqlError> {
        let mut session = self.store.0.begin().await?;
        let head: i64 = session.fetch("UPDATE tracker_feed SET head = head RETURNING head", vec![]).await?[0].get(0)?;
        let mut work = Work {
            session,
            head,
            now: self.store.0.now(),
            settings: &self.settings,
            wake: HashSet::new(),
            ended: Vec::new(),
        };
        let mut outputs = Vec::with_capacity(changes.len());
        for (team, change) in changes {
            outputs.push(match change {
                Change::Create(draft) => work.create(team, draft).await?,
                Change::Apply { req_id, event } => work.apply(team, req_id, event).await?,
                Change::Send(letter) => work.send(team, letter).await?,
                Change::Acknowledge { members, ids } => {
                    let mut written = Written::default();
                    for member in members {
                        written.acknowledged += work.remove(team, member, ids).await?;
                    }
                    Ok(written)
                }
            });
        }
        work.session.execute("UPDATE tracker_feed SET head = $1", values![work.head]).await?;
        work.session.commit().await?;
        if self.store.0.is_shared() && work.head >= 256 && work.head.leading_zeros() < head.leading_zeros() {
            tokio::spawn(self.store.clone().analyze());
        }
        work.wake.iter().for_each(|topic| self.bus.wake(topic));
        work.ended.iter().for_each(|(team, request)| crate::telemetry::ended(team, request));
        Ok(outputs)
    }
}

struct Work<'a> {
    session: Session,
    head: i64,
    now: Micros,
    settings: &'a Settings,
    wake: HashSet<String>,
    ended: Vec<(Team, Request)>,
}

impl Work<'_> {
    async fn create(&mut self, team: &Team, Draft { request, key, fingerprint, lapse_ms }: &Draft) -> Outcome {
        let sql = "SELECT record, fingerprint FROM requests WHERE team = $1 AND request_key = $2";
        if let Some(row) = self.session.fetch(sql, values![team, key.clone()]).await?.first() {
            let request: Request = row.message(0)?;
            if *lapse_ms == 0 || request.decided_at.is_none_or(|at| self.now < micros(at) + millis(*lapse_ms)) {
                let same = row.get::<&[u8]>(1)? == fingerprint;
                return Ok(if same {
                    Ok(Written { request, ..Written::default() })
                } else {
                    Err(key_conflict("request"))
                });
            }
            let sql = "UPDATE requests SET request_key = NULL WHERE team = $1 AND request_key = $2";
            self.session.execute(sql, values![team, key.clone()]).await?;
        }
        if let Err(full) = self.check_room(team, &request.to).await? {
            return Ok(Err(full));
        }
        // The request and its message share a number, by which the message is found again.
        let message = about(request, "request", &request.from, request.payload.clone());
        let seq = self.post(team, &request.to, message).await?;
        let sql = "INSERT INTO requests VALUES ($1, $2, $3, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
        let (id, kind, trace_id) = (request.req_id.as_str(), request.r#type.as_str(), request.trace_id.as_str());
        let (bound, due_at) = (Some(request.bound_epoch).filter(|epoch| *epoch != 0), request.expires_at.map(micros));
        let mut row =
            values![team, id, seq, kind, request.from.as_str(), request.to.as_str(), request.status, trace_id];
        row.extend(values![bound, due_at, key.clone(), fingerprint.to_vec(), request.encode_to_vec()]);
        self.session.execute(sql, row).await?;
        self.wake.insert(feed_topic(team));
        Ok(Ok(Written { request: request.clone(), ..Written::default() }))
    }

    async fn apply(&mut self, team: &Team, req_id: &str, event: &Event) -> Outcome {
        let sql = "SELECT record, seq, due_at FROM requests WHERE team = $1 AND req_id = $2";
        let rows = self.session.fetch(sql, values![team, storable(req_id)]).await?;
        let Some(row) = rows.first() else { return Ok(Err(crate::asking::no_request(req_id))) };
        let (mut request, seq, due_at): (Request, i64, Option<i64>) = (row.message(0)?, row.get(1)?, row.get(2)?);
        let before = request.status();
        let verdict = rules::step(&mut request, event, self.now);
        if request.status() != before {
            self.end(team, &request, seq).await?;
        } else if matches!(event, Event::TimePassed) && due_at.is_some_and(|due_at| due_at <= self.now) {
            self.session.execute("DELETE FROM requests WHERE team = $1 AND req_id = $2", values![team, req_id]).await?;
        }
        Ok(verdict.map(|()| Written { request, ..Written::default() }))
    }

    async fn end(&mut self, team: &Team, request: &Request, seq: i64) -> Result<(), SqlError> {
        self.head += 1;
        let sql = "UPDATE requests SET revision = $3, status = $4, bound_epoch = NULL, due_at = $5, record = $6
            WHERE team = $1 AND req_id = $2";
        let due_at = self.now + millis(self.settings.request_retention_ms);
        let row = values![team, request.req_id.as_str(), self.head, request.status, due_at, request.encode_to_vec()];
        self.session.execute(sql, row).await?;
        // An unread question that can no longer be answered, or that was meant for one process, must mislead nobody.
        if request.bound_epoch != 0 || matches!(request.status(), RequestStatus::Expired | RequestStatus::Cancelled) {
            self.remove(team, &request.to, &[seq]).await?;
        }
        if request.status() != RequestStatus::Cancelled && !Name::stored(&request.from).is_reserved() {
            let expiry = || Json::new(reach_json::object([("reason", reach_json::quote(&request.reason).as_str())]));
            let content = request.response_payload.clone().unwrap_or_else(expiry);
            let from = if request.decided_by.is_empty() { &request.to } else { &request.decided_by };
            self.post(team, &request.from, about(request, "response", from, Some(content))).await?;
        }
        self.ended.push((team.clone(), Request { payload: None, response_payload: None, ..request.clone() }));
        self.wake.extend([feed_topic(team), request_topic(team, &request.req_id)]);
        Ok(())
    }

    async fn send(&mut self, team: &Team, Letter { message, receipts, key, fingerprint }: &Letter) -> Outcome {
        let sql = "SELECT response, fingerprint FROM message_keys WHERE team = $1 AND message_key = $2";
        if let Some(row) = self.session.fetch(sql, values![team, key.clone()]).await?.first() {
            let (sent, same) = (row.message(0)?, row.get::<&[u8]>(1)? == fingerprint);
            return Ok(if same { Ok(Written { sent, ..Written::default() }) } else { Err(key_conflict("message")) });
        }
        for receipt in receipts {
            if let Err(full) = self.check_room(team, &receipt.to).await? {
                return Ok(Err(full));
            }
        }
        let mut sent = SendMessageResponse { receipts: receipts.clone(), delivery: Reception::Pushed.into() };
        for receipt in &mut sent.receipts {
            receipt.id = self.post(team, &receipt.to, message.clone()).await?.to_string();
            sent.delivery = sent.delivery.max(receipt.delivery);
        }
        let row = values![
            team,
            key.clone(),
            self.now + millis(self.settings.message_key_retention_ms),
            fingerprint.to_vec(),
            sent.encode_to_vec()
        ];
        self.session.execute("INSERT INTO message_keys VALUES ($1, $2, $3, $4, $5)", row).await?;
        Ok(Ok(Written { sent, ..Written::default() }))
    }

    async fn check_room(&mut self, team: &Team, member: &str) -> Result<Result<(), Error>, SqlError> {
        let (sql, max) =
            ("SELECT unread FROM inboxes WHERE team = $1 AND member = $2", self.settings.max_unread_messages);
        let unread: i64 =
            self.session.fetch(sql, values![team, member]).await?.first().map_or(Ok(0), |row| row.get(0))?;
        let full = || Error::limit(format!("`{member}` has {max} unread messages"), "max_unread_messages", max);
        Ok(if (unread as usize) < max { Ok(()) } else { Err(full()) })
    }

    /// Puts a message in an inbox, and gives its id.
    async fn post(&mut self, team: &Team, member: &str, message: InboxMessage) -> Result<i64, SqlError> {
        self.head += 1;
        let message = InboxMessage { id: self.head.to_string(), created_at: Some(timestamp(self.now)), ..message };
        let req_id = Some(message.req_id.as_str()).filter(|id| !id.is_empty());
        let row = values![team, member, self.head, req_id, message.encode_to_vec()];
        self.session.execute("INSERT INTO messages VALUES ($1, $2, $3, $4, $5)", row).await?;
        self.count(team, member, 1).await?;
        self.wake.insert(inbox_topic(team, member));
        Ok(self.head)
    }

    async fn remove(&mut self, team: &Team, member: &str, ids: &[i64]) -> Result<u64, SqlError> {
        let sql = "DELETE FROM messages WHERE (team, member, id) IN (SELECT * FROM ({rows}) AS batch)";
        let removed = self.session.execute_rows(sql, ids.iter().map(|id| values![team, member, *id]).collect()).await?;
        self.count(team, member, -(removed as i64)).await?;
        let forget = "DELETE FROM inboxes WHERE team = $1 AND member = $2 AND unread = 0";
        self.session.execute(forget, values![team, member]).await.map(|_| removed)
    }

    async fn count(&mut self, team: &Team, member: &str, more: i64) -> Result<(), SqlError> {
        let sql = "INSERT INTO inboxes VALUES ($1, $2, $3) ON CONFLICT (team, member) DO UPDATE SET unread = inboxes.unread + $3";
        self.session.execute(sql, values![team, member, more]).await.map(drop)
    }
}

fn about(request: &Request, suffix: &str, from: &str, content: Option<Json>) -> InboxMessage {
    let (r#type, req_id) = (format!("{}_{suffix}", request.r#type), request.req_id.clone());
    InboxMessage { r#type, from: from.to_owned(), content, req_id, ..InboxMessage::default() }
}

fn key_conflict(what: &str) -> Error {
    Code::KeyConflict.error(format!("this key was used for another {what}; use a new key"))
}
