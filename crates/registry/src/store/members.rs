//! The names that can be addressed.

use reach_proto::{
    names::{Name, Team},
    time::Micros,
};
use reach_sql::{SqlError, values};

use super::{Store, agents::read_record};
use crate::rules::AgentRecord;

impl Store {
    pub async fn add_member(&self, team: &Team, name: &Name) -> Result<(), SqlError> {
        self.db
            .execute("INSERT INTO members (team, name) VALUES ($1, $2) ON CONFLICT DO NOTHING", values![team, name])
            .await?;
        Ok(())
    }

    pub async fn note_use(&self, team: &Team, name: &Name) -> Result<(), SqlError> {
        let sql = "INSERT INTO members (team, name, used_at) VALUES ($1, $2, $3)
            ON CONFLICT (team, name) DO UPDATE SET used_at = excluded.used_at";
        self.db.execute(sql, values![team, name, self.db.now()]).await?;
        Ok(())
    }

    /// When a member last used the hub with no process, which may be never. It is `None` for any other name.
    pub async fn last_use(&self, team: &Team, name: &Name) -> Result<Option<Micros>, SqlError> {
        let sql = "SELECT COALESCE(used_at, 0) FROM members WHERE team = $1 AND name = $2";
        self.db.fetch(sql, values![team, name]).await?.first().map(|row| row.time(0)).transpose()
    }

    /// A team's members by name, after `after`, each with its record if it is or was an agent.
    pub async fn members(
        &self,
        team: &Team,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(Name, Option<AgentRecord>)>, SqlError> {
        let sql = "SELECT name, record FROM (
                SELECT name FROM members WHERE team = $1 UNION SELECT 'lead'
                UNION SELECT agent_id FROM agents WHERE team = $1 AND removed = 0
            ) AS names LEFT JOIN agents ON team = $1 AND agent_id = name WHERE name > $2 ORDER BY name LIMIT $3";
        let mut members = Vec::new();
        for row in self.db.fetch(sql, values![team, after, limit as i64]).await? {
            let has_record = row.get::<Option<&[u8]>>(1)?.is_some();
            let record = if has_record { Some(read_record(&row, 1)?) } else { None };
            members.push((Name::stored(row.get(0)?), record));
        }
        Ok(members)
    }
}
