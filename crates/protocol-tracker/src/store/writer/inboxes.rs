//! The writes to inboxes.

use std::collections::{HashMap, HashSet};

use reach_proto::{
    Error, Json,
    names::{Name, Team},
    time::{Micros, timestamp},
    v1::{InboxMessage, Reception, Request, SendMessageResponse},
};
use reach_sql::{SqlError, values};
use reach_storage::{StoredForm, stored};

use super::transaction::{Transaction, key_conflict};
use crate::store::{NewMessage, Reading, Written, topics};

/// A member's inbox, by its team and name.
pub type InboxId = (Team, String);

/// A message on its way into an inbox.
pub struct Post {
    pub inbox: InboxId,
    pub id: i64,
    pub message: InboxMessage,
}

impl Transaction<'_> {
    pub async fn send(&mut self, team: &Team, new: &NewMessage) -> Result<Result<Written, Error>, SqlError> {
        let sql = "SELECT response, fingerprint FROM message_keys WHERE team = $1 AND message_key = $2";
        if let Some(row) = self.session.fetch(sql, values![team, &new.key[..]]).await?.first() {
            if row.get::<&[u8]>(1)? != new.fingerprint {
                return Ok(Err(key_conflict("message")));
            }
            return Ok(Ok(Written::Sent(row.message::<stored::SentMessage>(0)?.into_live())));
        }
        let inboxes: Vec<_> = new.receipts.iter().map(|receipt| (team.clone(), receipt.to.clone())).collect();
        let unread = self.unread_counts(inboxes.iter().cloned().collect()).await?;
        if let Err(full) = inboxes.iter().try_for_each(|inbox| self.check_room(inbox, &unread)) {
            return Ok(Err(full));
        }

        let mut sent = SendMessageResponse { receipts: new.receipts.clone(), delivery: Reception::Pushed.into() };
        let mut posts = Vec::new();
        for (receipt, inbox) in sent.receipts.iter_mut().zip(inboxes) {
            let id = self.next_number(team);
            posts.push(Post { inbox, id, message: new.message.clone() });
            receipt.id = id.to_string();
            sent.delivery = sent.delivery.max(receipt.delivery);
        }
        self.post_all(posts).await?;
        let expires_at = self.now + Micros::from_millis(self.settings.message_key_retention_ms);
        let row = values![team, &new.key[..], expires_at, &new.fingerprint[..], stored::SentMessage::bytes_of(&sent)];
        self.session.execute("INSERT INTO message_keys VALUES ($1, $2, $3, $4, $5)", row).await?;
        Ok(Ok(Written::Sent(sent)))
    }

    pub async fn acknowledge(&mut self, team: &Team, members: &[Name], ids: &[i64]) -> Result<Written, SqlError> {
        let mut messages = Vec::new();
        for member in members {
            messages.extend(ids.iter().map(|id| ((team.clone(), member.to_string()), *id)));
        }
        self.remove_all(messages).await.map(Written::Acknowledged)
    }

    pub async fn note_reading(&mut self, team: &Team, member: &Name, reading: &Reading) -> Result<(), SqlError> {
        if reading.message_ids.is_empty() {
            let sql = "DELETE FROM inbox_readings WHERE team = $1 AND member = $2";
            self.session.execute(sql, values![team, member]).await?;
            return Ok(());
        }
        let sql = "INSERT INTO inbox_readings VALUES ($1, $2, $3, $4) ON CONFLICT (team, member)
            DO UPDATE SET reading_key = excluded.reading_key, message_ids = excluded.message_ids";
        let ids = reading.message_ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        self.session.execute(sql, values![team, member, &reading.key[..], ids.as_str()]).await?;
        Ok(())
    }

    /// How many messages each inbox has.
    pub async fn unread_counts(&mut self, inboxes: HashSet<InboxId>) -> Result<HashMap<InboxId, usize>, SqlError> {
        let sql = "WITH wanted (team, member) AS ({rows}) SELECT inboxes.team, inboxes.member, unread FROM wanted
            CROSS JOIN inboxes WHERE inboxes.team = wanted.team AND inboxes.member = wanted.member";
        let wanted = inboxes.iter().map(|(team, member)| values![team, member.as_str()]).collect();
        let rows = self.session.fetch_rows(sql, wanted).await?;
        let mut counts = HashMap::new();
        for row in &rows {
            counts.insert((Team::stored(row.get(0)?), row.get(1)?), row.get::<i64>(2)?);
        }
        let with_changes = |inbox: InboxId| {
            let count = counts.get(&inbox).unwrap_or(&0) + self.unread_changes.get(&inbox).unwrap_or(&0);
            (inbox, count as usize)
        };
        Ok(inboxes.into_iter().map(with_changes).collect())
    }

    pub fn check_room(&self, inbox: &InboxId, unread: &HashMap<InboxId, usize>) -> Result<(), Error> {
        let max = self.settings.max_unread_messages;
        if unread.get(inbox).copied().unwrap_or(0) < max {
            return Ok(());
        }
        let (_, member) = inbox;
        Err(Error::limit(format!("`{member}` has {max} unread messages"), "max_unread_messages", max))
    }

    pub async fn post_all(&mut self, posts: Vec<Post>) -> Result<(), SqlError> {
        let mut rows = Vec::new();
        for Post { inbox, id, message } in posts {
            let (team, member) = &inbox;
            let message = InboxMessage { id: id.to_string(), created_at: Some(timestamp(self.now)), ..message };
            let req_id = Some(message.req_id.as_str()).filter(|id| !id.is_empty());
            rows.push(values![team, member.as_str(), id, req_id, stored::InboxMessage::bytes_of(&message)]);
            self.topics.insert(topics::inbox(team, member));
            *self.unread_changes.entry(inbox).or_default() += 1;
        }
        self.session.execute_rows("INSERT INTO messages {rows}", rows).await?;
        Ok(())
    }

    /// Removes those of the messages that are still there, and gives how many were.
    pub async fn remove_all(&mut self, messages: Vec<(InboxId, i64)>) -> Result<u64, SqlError> {
        let sql = "DELETE FROM messages WHERE (team, member, id) IN (SELECT * FROM ({rows}) AS batch)
            RETURNING team, member";
        let rows = messages.iter().map(|((team, member), id)| values![team, member.as_str(), *id]).collect();
        let removed = self.session.fetch_rows(sql, rows).await?;
        for row in &removed {
            *self.unread_changes.entry((Team::stored(row.get(0)?), row.get(1)?)).or_default() -= 1;
        }
        Ok(removed.len() as u64)
    }

    /// Call it once, before the commit.
    pub async fn store_unread_counts(&mut self) -> Result<(), SqlError> {
        let sql = "INSERT INTO inboxes {rows}
            ON CONFLICT (team, member) DO UPDATE SET unread = inboxes.unread + excluded.unread";
        let changes =
            self.unread_changes.iter().map(|((team, member), change)| values![team, member.as_str(), *change]);
        self.session.execute_rows(sql, changes.collect()).await?;
        Ok(())
    }
}

/// The message that tells of a request. `suffix` is `request` or `response`.
pub fn message_about(request: &Request, suffix: &str, from: &str, content: Option<Json>) -> InboxMessage {
    InboxMessage {
        r#type: format!("{}_{suffix}", request.r#type),
        from: from.to_owned(),
        content,
        req_id: request.req_id.clone(),
        ..InboxMessage::default()
    }
}
