//! Ending requests. An ending commits together with the message to the asker, and with the notice to each follower.

use std::collections::HashMap;

use reach_json::{object, quote};
use reach_proto::{
    Error, Json,
    internal::Withdrawal,
    names::{Name, Team},
    time::{Micros, micros},
    v1::{InboxMessage, Request, RequestStatus},
};
use reach_sql::{Row, SqlError, values};
use reach_storage::{StoredForm, stored};

use super::{
    inboxes::{Post, message_about},
    transaction::Transaction,
};
use crate::{
    rules::{self, Event},
    store::{RequestKey, Written, no_request, requests::read_request, schema::searchable, topics},
};

/// A request's row. `seq` is also the id of its message in the addressee's inbox.
#[derive(Clone)]
struct RequestRow {
    team: Team,
    request: Request,
    seq: i64,
}

impl RequestRow {
    /// Reads the columns `team`, `record` and `seq`.
    fn read(row: &Row) -> Result<Self, SqlError> {
        Ok(Self { team: Team::stored(row.get(0)?), request: read_request(row, 1)?, seq: row.get(2)? })
    }
}

impl Transaction<'_> {
    /// Gives each request its event. No request may come twice.
    pub async fn apply_all(
        &mut self,
        events: &[(&Team, &str, &Event)],
    ) -> Result<Vec<Result<Written, Error>>, SqlError> {
        let sql = "WITH wanted (team, req_id) AS ({rows}) SELECT requests.team, record, seq, due_at FROM wanted
            CROSS JOIN requests WHERE requests.team = wanted.team AND requests.req_id = wanted.req_id";
        let wanted = events.iter().map(|(team, req_id, _)| values![*team, searchable(req_id)]).collect();
        let mut found = HashMap::new();
        for row in self.session.fetch_rows(sql, wanted).await? {
            let stored = RequestRow::read(&row)?;
            found.insert((stored.team.clone(), stored.request.req_id.clone()), (stored, row.optional_time(3)?));
        }

        let mut outputs = Vec::new();
        let mut ended = Vec::new();
        let mut past_retention = Vec::new();
        for &(team, req_id, event) in events {
            let Some((mut stored, due_at)) = found.remove(&(team.clone(), req_id.to_owned())) else {
                outputs.push(Err(no_request(req_id)));
                continue;
            };
            let status_before = stored.request.status();
            let verdict = rules::step(&mut stored.request, event, self.now);
            if stored.request.status() != status_before {
                ended.push(stored.clone());
            } else if matches!(event, Event::TimePassed) && due_at.is_some_and(|due_at| due_at <= self.now) {
                past_retention.push(values![team, req_id]);
            }
            outputs.push(verdict.map(|()| Written::Request(Box::new(stored.request))));
        }
        self.store_endings(ended).await?;
        let delete = "DELETE FROM requests WHERE (team, req_id) IN (SELECT * FROM ({rows}) AS batch)";
        self.session.execute_rows(delete, past_retention).await?;
        Ok(outputs)
    }

    /// Ends the pending requests of work that has ended, and refuses those that it may still make.
    pub async fn withdraw_all(&mut self, withdrawals: &[&Withdrawal]) -> Result<(), SqlError> {
        let sql = "WITH batch (team, owner, expires_at) AS ({rows})
            INSERT INTO ended_owners SELECT team, owner, MAX(expires_at) FROM batch WHERE TRUE GROUP BY team, owner
            ON CONFLICT (team, owner) DO UPDATE SET expires_at = excluded.expires_at
            WHERE excluded.expires_at > ended_owners.expires_at";
        let owners: Vec<_> =
            withdrawals.iter().map(|each| values![&*each.team, &*each.owner, each.closed_until]).collect();
        self.session.execute_rows(sql, owners.clone()).await?;

        // These name their owner in a column. Their keys are freed, so that the next attempt can ask again.
        let sql = "WITH ended (team, owner, closed_until) AS ({rows}) SELECT ended.team, record, seq, closed_until
            FROM ended CROSS JOIN requests WHERE requests.team = ended.team AND requests.owner = ended.owner";
        let rows = self.session.fetch_rows(sql, owners).await?;
        let cancelled = self.cancelled(&rows)?;
        self.free_keys(cancelled.iter().map(|row| values![&row.team, &*row.request.req_id]).collect()).await?;
        self.store_endings(cancelled).await?;

        // These have keys that start with their owner's name.
        let key_range = |withdrawal: &&Withdrawal| {
            let first = RequestKey::Hub(withdrawal.owner.clone()).stored();
            // No text has the byte 0xff.
            let end = [&first[..], &[0xff]].concat();
            values![&*withdrawal.team, first, end, withdrawal.closed_until]
        };
        let sql = "WITH ended (team, first_key, end_key, closed_until) AS ({rows})
            SELECT ended.team, record, seq, closed_until FROM ended CROSS JOIN requests
            WHERE requests.team = ended.team AND request_key >= first_key AND request_key < end_key";
        let rows = self.session.fetch_rows(sql, withdrawals.iter().map(key_range).collect()).await?;
        let cancelled = self.cancelled(&rows)?;
        self.store_endings(cancelled).await
    }

    /// Cancels each pending request once, unless it was made after its owner's name was free again.
    fn cancelled(&self, rows: &[Row]) -> Result<Vec<RequestRow>, SqlError> {
        let mut cancelled = HashMap::new();
        for row in rows {
            let mut stored = RequestRow::read(row)?;
            let closed_until = row.time(3)?;
            let request = &mut stored.request;
            let is_of_the_ended_work = request.created_at.is_none_or(|at| micros(at) <= closed_until);
            if request.status() == RequestStatus::Pending && is_of_the_ended_work {
                // This event is never refused.
                let _ = rules::step(request, &Event::OwnerEnded, self.now);
                cancelled.insert((stored.team.clone(), stored.seq), stored);
            }
        }
        Ok(cancelled.into_values().collect())
    }

    async fn store_endings(&mut self, ended: Vec<RequestRow>) -> Result<(), SqlError> {
        let delete_at = self.now + Micros::from_millis(self.settings.request_retention_ms);
        let mut rows = Vec::new();
        let mut questions = Vec::new();
        let mut answers = Vec::new();
        let mut hubs_own = Vec::new();
        for RequestRow { team, request, seq } in ended {
            let req_id = request.req_id.as_str();
            let revision = self.next_number(&team);
            rows.push(values![&team, req_id, revision, request.status, delete_at, stored::Request::bytes_of(&request)]);
            questions.push(((team.clone(), request.to.clone()), seq));
            if Name::stored(&request.from).is_reserved() {
                hubs_own.push(values![&team, req_id, self.now]);
            } else if request.status() != RequestStatus::Cancelled {
                let inbox = (team.clone(), request.from.clone());
                answers.push(Post { inbox, id: self.next_number(&team), message: answer_to(&request) });
            }
            self.topics.insert(topics::feed(&team));
            self.ended.push((team, request));
        }
        let sql = "WITH ended (team, req_id, revision, status, due_at, record) AS ({rows})
            UPDATE requests SET revision = ended.revision, status = ended.status, due_at = ended.due_at,
                record = ended.record, bound_epoch = NULL, asker_epoch = NULL, owner = NULL
            FROM ended WHERE requests.team = ended.team AND requests.req_id = ended.req_id";
        self.session.execute_rows(sql, rows).await?;
        // A question that can no longer be answered must mislead nobody, and must not fill the inbox.
        self.remove_all(questions).await?;
        self.post_all(answers).await?;

        let sql = "WITH ended (team, req_id, ended_at) AS ({rows})
            UPDATE request_followers SET ended_at = ended.ended_at FROM ended
            WHERE request_followers.team = ended.team AND request_followers.req_id = ended.req_id RETURNING follower";
        for row in self.session.fetch_rows(sql, hubs_own).await? {
            self.topics.insert(topics::endings(row.get(0)?));
        }
        Ok(())
    }
}

/// The message that tells the asker of an answer or an expiry.
fn answer_to(request: &Request) -> InboxMessage {
    let expiry = || Json::new(object([("reason", quote(&request.reason).as_str())]));
    let content = request.response_payload.clone().unwrap_or_else(expiry);
    let from = if request.decided_by.is_empty() { &request.to } else { &request.decided_by };
    message_about(request, "response", from, Some(content))
}
