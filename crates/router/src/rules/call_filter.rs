//! Which calls a page of the list has.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reach_json::clip;
use reach_proto::{
    Code, Error,
    labels::{self, Labels},
    names::Team,
    paging,
    time::{self, Micros, micros},
    v1::{CallResponse, CallState, ListCallsRequest},
};

use super::{CallKey, CallRecord};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// An empty text, and a state that is not set, match any call.
#[derive(Clone, Debug)]
pub struct CallFilter {
    pub team: Team,
    pub state: CallState,
    pub agent_id: String,
    pub skill: String,
    pub from: String,
    pub labels: Labels,
    pub since: Micros,
    /// The last call of the page before.
    pub before: ListPosition,
    pub page_size: usize,
}

/// The list has the largest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListPosition {
    pub created_at: Micros,
    pub key: String,
}

impl CallFilter {
    pub fn new(team: Team, request: &ListCallsRequest, now: Micros) -> Result<Self, Error> {
        let size = if request.page_size == 0 { DEFAULT_PAGE_SIZE } else { paging::page_size(request.page_size)? };
        Ok(Self {
            team,
            state: request.state(),
            agent_id: checked_name("agent_id", &request.agent_id)?,
            skill: checked_name("skill", &request.skill)?,
            from: checked_name("from", &request.from)?,
            labels: labels::parse(&request.label)?,
            since: time::since(&request.since, now)?,
            before: ListPosition::from_token(&request.page_token)?,
            page_size: size.min(MAX_PAGE_SIZE),
        })
    }

    /// `state` is the one that is shown, which may be behind the record's while that is being written.
    pub fn matches(&self, key: &CallKey, record: &CallRecord, state: CallState) -> bool {
        let fits = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
        key.team == self.team
            && (self.state == CallState::Unspecified || self.state == state)
            && fits(&self.agent_id, &record.agent_id)
            && fits(&self.skill, &record.skill)
            && fits(&self.from, &record.from)
            && labels::has_all(&record.labels, &self.labels)
            && record.created_at >= self.since
            && (record.created_at, &*key.text) < (self.before.created_at, &self.before.key)
    }
}

impl ListPosition {
    pub fn of(call: &CallResponse) -> Self {
        Self { created_at: call.created_at.map(micros).unwrap_or_default(), key: call.idempotency_key.clone() }
    }

    pub fn token(&self) -> String {
        format!("{}.{}", self.created_at.0, URL_SAFE_NO_PAD.encode(&self.key))
    }

    fn from_token(token: &str) -> Result<Self, Error> {
        if token.is_empty() {
            return Ok(Self { created_at: Micros::MAX, key: String::new() });
        }
        let (created_at, key) = token.split_once('.').ok_or_else(paging::bad_token)?;
        let created_at = Micros(created_at.parse().map_err(|_| paging::bad_token())?);
        let key = URL_SAFE_NO_PAD.decode(key).ok().and_then(|key| String::from_utf8(key).ok());
        Ok(Self { created_at, key: key.ok_or_else(paging::bad_token)? })
    }
}

fn checked_name(field: &str, name: &str) -> Result<String, Error> {
    if name.contains('\0') {
        return Err(Code::InvalidArgument.error(format!("`{field}` is {:?}, but no name has a NUL", clip(name, 100))));
    }
    Ok(name.to_owned())
}
