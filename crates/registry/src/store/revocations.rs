//! The revoked tokens and names.

use reach_proto::{
    internal::{ReadRevocationsResponse, Revoked},
    names::Team,
    time::Micros,
};
use reach_sql::{Row, SqlError, values};

use super::Store;

pub struct NewRevocation<'a> {
    pub team: &'a Team,
    /// Empty for all the tokens of the name.
    pub token_id: String,
    pub name: String,
    /// When it can be forgotten.
    pub expires_at: Option<Micros>,
    pub request_key: &'a str,
}

pub enum RevocationWritten {
    New(Micros),
    /// The token was revoked before, or the request is a resend.
    Earlier(Micros),
    TeamIsFull,
}

impl Store {
    pub async fn revoke(&self, new: &NewRevocation<'_>, max_of_team: usize) -> Result<RevocationWritten, SqlError> {
        let NewRevocation { team, token_id, name, expires_at, request_key } = new;
        let mut session = self.db.begin().await?;
        // It follows the clock, so that it passes the services' copies even after a failover has lost the last writes.
        let advance = "UPDATE revocations_version SET version = CASE WHEN version < $1 THEN $1 ELSE version + 1 END";
        session.execute(advance, values![self.db.now()]).await?;
        let now = self.db.now();
        session.execute("DELETE FROM revocations WHERE team = $1 AND expires_at < $2", values![*team, now]).await?;

        let select = "SELECT revoked_at, request_key FROM revocations WHERE team = $1 AND token_id = $2 AND name = $3";
        let earlier = session.fetch(select, values![*team, token_id.as_str(), name.as_str()]).await?;
        if let Some(row) = earlier.first() {
            let is_resend = !request_key.is_empty() && row.get::<&[u8]>(1)? == request_key.as_bytes();
            if is_resend || !token_id.is_empty() {
                return Ok(RevocationWritten::Earlier(row.time(0)?));
            }
        } else {
            let count = session.fetch("SELECT COUNT(*) FROM revocations WHERE team = $1", values![*team]).await?;
            if count[0].get::<i64>(0)? as usize >= max_of_team {
                return Ok(RevocationWritten::TeamIsFull);
            }
        }
        let insert = "INSERT INTO revocations VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (team, token_id, name) DO UPDATE SET revoked_at = $4, request_key = $6";
        let row = values![*team, token_id.as_str(), name.as_str(), now, *expires_at, request_key.as_bytes()];
        session.execute(insert, row).await?;
        session.commit().await?;
        Ok(RevocationWritten::New(now))
    }

    /// All of them, unless their version is still `known`.
    pub async fn revocations_after(&self, known: i64) -> Result<Option<ReadRevocationsResponse>, SqlError> {
        // The version is read first, so that the list is at least as new as that says.
        let version: i64 = self.db.fetch("SELECT version FROM revocations_version", vec![]).await?[0].get(0)?;
        if version == known {
            return Ok(None);
        }
        let rows = self.db.fetch("SELECT team, token_id, name, revoked_at FROM revocations", vec![]).await?;
        let revoked = rows.iter().map(read_revoked).collect::<Result<_, _>>()?;
        Ok(Some(ReadRevocationsResponse { version, revoked }))
    }
}

fn read_revoked(row: &Row) -> Result<Revoked, SqlError> {
    Ok(Revoked { team: row.get(0)?, token_id: row.get(1)?, name: row.get(2)?, revoked_at: row.get(3)? })
}
