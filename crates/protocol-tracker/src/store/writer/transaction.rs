//! One batch's transaction: the locks that it holds, and what is to be told once it has committed.

use std::collections::{BTreeSet, HashMap, HashSet};

use prost::Message;
use reach_bus::Bus;
use reach_proto::{Code, Error, names::Team, time::Micros, v1::Request};
use reach_sql::{Db, Session, SqlError, values};

use crate::{Settings, store::topics, telemetry};

pub struct Transaction<'a> {
    pub session: Session,
    pub now: Micros,
    pub settings: &'a Settings,
    /// The topics of the bus to wake.
    pub topics: HashSet<String>,
    /// The requests that have ended.
    pub ended: Vec<(Team, Request)>,
    /// By team and member: how many messages each inbox has gained, which is stored once at the end.
    pub unread_changes: HashMap<(Team, String), i64>,
    /// The last number of each locked feed.
    heads: HashMap<Team, i64>,
}

impl<'a> Transaction<'a> {
    /// Locks the teams' feeds. Every replica takes them in the same order, so two cannot deadlock.
    pub async fn begin(db: &Db, teams: BTreeSet<&Team>, settings: &'a Settings) -> Result<Self, SqlError> {
        let mut session = db.begin().await?;
        // SQLite needs the `WHERE` to tell the `ON` of a conflict from that of a join.
        let lock = "WITH batch (team) AS ({rows})
            INSERT INTO team_feeds SELECT team, (SELECT head FROM feed_start) FROM batch WHERE TRUE
            ON CONFLICT (team) DO UPDATE SET head = team_feeds.head RETURNING team, head";
        let mut heads = HashMap::new();
        for row in session.fetch_rows(lock, teams.into_iter().map(|team| values![team]).collect()).await? {
            heads.insert(Team::stored(row.get(0)?), row.get(1)?);
        }
        Ok(Self {
            session,
            now: db.now(),
            settings,
            topics: HashSet::new(),
            ended: Vec::new(),
            unread_changes: HashMap::new(),
            heads,
        })
    }

    /// The next number of a team's feed.
    pub fn next_number(&mut self, team: &Team) -> i64 {
        let head = self.heads.get_mut(team).expect("each team of the batch is locked");
        *head += 1;
        *head
    }

    pub async fn commit(mut self, bus: &Bus) -> Result<(), SqlError> {
        let sql = "WITH batch (team, head) AS ({rows})
            UPDATE team_feeds SET head = batch.head FROM batch WHERE team_feeds.team = batch.team";
        self.session.execute_rows(sql, self.heads.iter().map(|(team, head)| values![team, *head]).collect()).await?;
        self.session.commit().await?;
        for (team, request) in &self.ended {
            bus.wake_with(&topics::request(team, &request.req_id), || request.encode_to_vec());
            telemetry::request_ended(team, request);
        }
        for topic in &self.topics {
            bus.wake(topic);
        }
        Ok(())
    }
}

pub fn key_conflict(what: &str) -> Error {
    Code::KeyConflict.error(format!("this key was used for another {what}; use a new key"))
}
