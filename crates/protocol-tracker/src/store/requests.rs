//! Reading requests.

use reach_json::clip;
use reach_proto::{
    Code, Error,
    ids::Epoch,
    internal::Address,
    names::{Name, Team},
    v1::{Request, RequestStatus},
};
use reach_sql::{Row, SqlError, Value, values};
use reach_storage::{StoredForm, stored};

use super::{Page, RequestKey, Store, paging::one_of, schema::searchable};

/// Which requests to give. What is empty matches all.
#[derive(Clone, Default)]
pub struct Filter {
    pub to: Vec<Name>,
    pub from: String,
    pub kind: String,
    pub trace_id: String,
    pub status: RequestStatus,
}

/// The order of a list, and so what its cursor is.
#[derive(Clone, Copy)]
pub enum Order {
    Oldest,
    Newest,
    Changed,
}

/// One process of an agent.
pub struct Process {
    pub team: Team,
    pub name: String,
    pub epoch: Epoch,
}

impl Store {
    pub async fn get(&self, team: &Team, req_id: &str) -> Result<Option<Request>, SqlError> {
        self.find_request("req_id = $2", values![team, searchable(req_id)]).await
    }

    pub async fn by_key(&self, team: &Team, key: &RequestKey) -> Result<Option<Request>, SqlError> {
        self.find_request("request_key = $2", values![team, key.stored()]).await
    }

    /// A page of requests, past `cursor`.
    pub async fn list(
        &self,
        team: &Team,
        filter: &Filter,
        order: Order,
        cursor: i64,
        size: usize,
    ) -> Result<Page<Request>, SqlError> {
        let (column, past, direction) = match order {
            Order::Oldest => ("seq", ">", ""),
            Order::Newest => ("seq", "<", "DESC"),
            Order::Changed => ("revision", ">", ""),
        };
        let mut from = format!("requests WHERE team = $1 AND {column} {past} $2");
        let mut values = values![team, cursor];
        for (name, text) in [("asker", &filter.from), ("type", &filter.kind), ("trace_id", &filter.trace_id)] {
            if !text.is_empty() {
                values.push(searchable(text).into());
                from += &format!(" AND {name} = ${}", values.len());
            }
        }
        if filter.status != RequestStatus::Unspecified {
            values.push(Value::from(filter.status as i32));
            from += &format!(" AND status = ${}", values.len());
        }
        if !filter.to.is_empty() {
            from += &format!(" AND addressee {}", one_of(&filter.to, &mut values));
        }
        from += &format!(" ORDER BY {column} {direction}");
        self.page(&format!("{column}, record"), &from, values, size, |row| read_request(row, 1)).await
    }

    /// Some of the requests that are due to expire, or to be deleted.
    pub async fn due(&self) -> Result<Vec<(Team, String)>, SqlError> {
        let sql = "SELECT team, req_id FROM requests WHERE due_at <= $1 LIMIT 250";
        let rows = self.db.fetch_by_index(sql, values![self.db.now()]).await?;
        rows.iter().map(|row| Ok((Team::stored(row.get(0)?), row.get(1)?))).collect()
    }

    /// Those of `members` to whom a request is pending.
    pub async fn addressees_among(&self, members: &[Address]) -> Result<Vec<Address>, SqlError> {
        let sql = "WITH wanted (team, name, status) AS ({rows}) SELECT team, name FROM wanted WHERE (
            SELECT seq FROM requests
            WHERE requests.team = wanted.team AND addressee = wanted.name AND requests.status = wanted.status LIMIT 1
        ) IS NOT NULL";
        let wanted = |member: &Address| values![&*member.team, &*member.name, RequestStatus::Pending as i32];
        let rows = self.db.reader().await?.fetch_rows(sql, members.iter().map(wanted).collect()).await?;
        rows.iter().map(|row| Ok(Address { team: row.get(0)?, name: row.get(1)? })).collect()
    }

    /// The processes to which pending requests are bound: one member's, or all.
    pub async fn bound_addressees(&self, member: Option<(&Team, &str)>) -> Result<Vec<Process>, SqlError> {
        let sql = "SELECT DISTINCT team, addressee, bound_epoch FROM requests WHERE bound_epoch IS NOT NULL";
        let Some((team, name)) = member else { return self.processes(sql, vec![]).await };
        self.processes(&format!("{sql} AND team = $1 AND addressee = $2"), values![team, searchable(name)]).await
    }

    /// The ids of the pending requests that are bound to a process.
    pub async fn requests_bound_to(&self, process: &Process) -> Result<Vec<String>, SqlError> {
        self.ids_of("SELECT req_id FROM requests WHERE team = $1 AND addressee = $2 AND bound_epoch = $3", process)
            .await
    }

    /// The processes that have pending plans.
    pub async fn planners(&self) -> Result<Vec<Process>, SqlError> {
        self.processes("SELECT DISTINCT team, asker, asker_epoch FROM requests WHERE asker_epoch IS NOT NULL", vec![])
            .await
    }

    /// The ids of a process's pending plans.
    pub async fn plans_of(&self, process: &Process) -> Result<Vec<String>, SqlError> {
        self.ids_of("SELECT req_id FROM requests WHERE team = $1 AND asker = $2 AND asker_epoch = $3", process).await
    }

    async fn processes(&self, sql: &str, values: Vec<Value>) -> Result<Vec<Process>, SqlError> {
        let process =
            |row: &Row| Ok(Process { team: Team::stored(row.get(0)?), name: row.get(1)?, epoch: Epoch(row.get(2)?) });
        self.db.fetch(sql, values).await?.iter().map(process).collect()
    }

    async fn ids_of(&self, sql: &str, process: &Process) -> Result<Vec<String>, SqlError> {
        let rows = self.db.fetch(sql, values![&process.team, process.name.as_str(), process.epoch.0]).await?;
        rows.iter().map(|row| row.get(0)).collect()
    }

    async fn find_request(&self, clause: &str, values: Vec<Value>) -> Result<Option<Request>, SqlError> {
        let rows = self.db.fetch(&format!("SELECT record FROM requests WHERE team = $1 AND {clause}"), values).await?;
        rows.first().map(|row| read_request(row, 0)).transpose()
    }
}

pub fn read_request(row: &Row, column: usize) -> Result<Request, SqlError> {
    Ok(row.message::<stored::Request>(column)?.into_live())
}

pub fn no_request(req_id: &str) -> Error {
    let req_id = clip(req_id, 300);
    Code::NotFound
        .error(format!("there is no request {req_id:?}; `reach requests --all` lists them"))
        .with("req_id", req_id)
}
