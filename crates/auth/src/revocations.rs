//! The tokens that are refused before their time. The registry stores them, and every service has a copy.

use std::{collections::HashMap, sync::Arc, time::Duration};

use reach_proto::{Code, Error, internal::ReadRevocationsResponse, time::Micros};
use tokio::sync::watch;

use crate::Pass;

/// How long a request waits for a process that has not got its first copy.
const FIRST_COPY_TIMEOUT: Duration = Duration::from_secs(2);

/// One process's copy.
#[derive(Default)]
pub struct Revocations(watch::Sender<Arc<RevocationList>>);

#[derive(Default)]
struct RevocationList {
    /// It has the version 0 until the first has come.
    list: ReadRevocationsResponse,
    teams: HashMap<String, TeamRevocations>,
}

/// When each was revoked.
#[derive(Default)]
struct TeamRevocations {
    by_token_id: HashMap<String, Micros>,
    by_name: HashMap<String, Micros>,
}

impl RevocationList {
    fn has(&self, pass: &Pass) -> bool {
        let Some(team) = self.teams.get(&pass.grant.team) else { return false };
        let is_name_revoked = team.by_name.get(&pass.grant.name).is_some_and(|at| pass.issued_at <= *at);
        is_name_revoked || team.by_token_id.contains_key(&pass.token_id())
    }
}

impl Revocations {
    /// The version of the copy, or 0 if there is none yet.
    pub fn version(&self) -> i64 {
        self.0.borrow().list.version
    }

    /// Replaces the copy, if `list` is newer.
    pub fn update(&self, list: ReadRevocationsResponse) {
        let mut teams = HashMap::<String, TeamRevocations>::new();
        for revoked in &list.revoked {
            let team = teams.entry(revoked.team.clone()).or_default();
            if revoked.token_id.is_empty() {
                team.by_name.insert(revoked.name.clone(), Micros(revoked.revoked_at));
            } else {
                team.by_token_id.insert(revoked.token_id.clone(), Micros(revoked.revoked_at));
            }
        }
        self.0.send_if_modified(|copy| {
            let is_newer = list.version > copy.list.version;
            if is_newer {
                *copy = Arc::new(RevocationList { list, teams });
            }
            is_newer
        });
    }

    /// Waits for a list that is newer than `version`.
    pub async fn newer_than(&self, version: i64) -> ReadRevocationsResponse {
        let mut copies = self.0.subscribe();
        let copy = copies.wait_for(|copy| copy.list.version > version).await;
        copy.expect("`self` holds the sender").list.clone()
    }

    /// Refuses a revoked token. A process that does not know the revocations yet accepts none.
    pub(crate) async fn check(&self, pass: &Pass) -> Result<(), Error> {
        if self.version() == 0 && tokio::time::timeout(FIRST_COPY_TIMEOUT, self.newer_than(0)).await.is_err() {
            return Err(
                Code::Unavailable.error("tokens cannot be checked until the registry has said which are revoked")
            );
        }
        if self.0.borrow().has(pass) {
            return Err(revoked_error());
        }
        Ok(())
    }

    /// Completes if the token is revoked, with the error for its bearer.
    pub fn when_revoked(&self, pass: Pass) -> impl Future<Output = Error> + Send + use<> {
        let mut copies = self.0.subscribe();
        async move {
            let is_process_ending = copies.wait_for(|copy| copy.has(&pass)).await.is_err();
            if is_process_ending {
                std::future::pending::<()>().await;
            }
            revoked_error()
        }
    }
}

fn revoked_error() -> Error {
    Code::Unauthenticated.error("the token has been revoked; ask an operator for a new one")
}
