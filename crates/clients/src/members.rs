//! The registry's word on who a name is, for the other services.

use std::time::Duration;

use moka::sync::Cache;
use reach_auth::Caller;
use reach_proto::{
    Code, Error,
    internal::{NoteUseRequest, ResolveRequest, ResolvedMember, directory_service_client::DirectoryServiceClient},
    names::{LEAD, Name, Team},
};

use crate::Channel;

/// A handle to the team's members.
#[derive(Clone)]
pub struct Members {
    registry: DirectoryServiceClient<Channel>,
    enrolled: Cache<(Team, Name), ()>,
    /// Those whose use of the hub the registry has lately been told of.
    lately_noted: Cache<(Team, Name), ()>,
}

/// How often the registry is told that a member goes on using the hub.
const USE_NOTICE_PAUSE: Duration = Duration::from_secs(5);

/// Whether a look-up also makes the name a member.
#[derive(PartialEq)]
enum Enrol {
    Yes,
    No,
}

impl Members {
    /// Asks through `registry`.
    pub fn new(registry: Channel) -> Self {
        Self {
            registry: reach_proto::with_message_limits!(client DirectoryServiceClient::new(registry)),
            enrolled: Cache::new(100_000),
            lately_noted: Cache::builder().max_capacity(100_000).time_to_live(USE_NOTICE_PAUSE).build(),
        }
    }

    /// Makes a caller a member, unless that is known to be done.
    pub async fn enrol(&self, team: &Team, name: &Name) -> Result<(), Error> {
        self.note_use(team, name);
        if self.is_new(team, name) {
            self.resolve(team, name, Enrol::Yes).await?;
            self.enrolled.insert((team.clone(), name.clone()), ());
        }
        Ok(())
    }

    /// Like [`enrol`](Self::enrol), for work that must go on while the registry is down.
    pub fn enrol_soon(&self, team: &Team, name: &Name) {
        self.note_use(team, name);
        if self.is_new(team, name) {
            let this = self.clone();
            let team = team.clone();
            let name = name.clone();
            self.enrolled.insert((team.clone(), name.clone()), ());
            tokio::spawn(async move {
                if this.resolve(&team, &name, Enrol::Yes).await.is_err() {
                    this.enrolled.invalidate(&(team, name));
                }
            });
        }
    }

    /// One member, or `NOT_FOUND` with the nearest name.
    pub async fn one(&self, team: &Team, name: &str) -> Result<ResolvedMember, Error> {
        if name == "*" {
            return Err(Code::InvalidArgument.error("`*` is for messages alone; name one member"));
        }
        Ok(self.resolve(team, name, Enrol::No).await?.pop().unwrap_or_default())
    }

    /// `lead`, and every agent with a card.
    pub async fn teammates(&self, team: &Team) -> Result<Vec<ResolvedMember>, Error> {
        self.resolve(team, "*", Enrol::No).await
    }

    /// Whether a caller is an operator: by its token, or else because its name has no card.
    pub async fn is_operator(&self, caller: &Caller, name: &Name) -> Result<bool, Error> {
        Ok(match caller.is_operator() {
            Some(known) => known,
            None => {
                self.resolve(&caller.team, name, Enrol::Yes).await?.iter().all(|member| !member.presence().has_card())
            }
        })
    }

    /// A member with no process keeps its tasks for as long as it uses the hub.
    pub fn note_use(&self, team: &Team, name: &Name) {
        let member = (team.clone(), name.clone());
        if !self.lately_noted.contains_key(&member) {
            self.lately_noted.insert(member, ());
            let mut registry = self.registry.clone();
            let notice = NoteUseRequest { team: team.to_string(), name: name.to_string() };
            tokio::spawn(async move { drop(registry.note_use(notice).await) });
        }
    }

    fn is_new(&self, team: &Team, name: &Name) -> bool {
        &**name != LEAD && !self.enrolled.contains_key(&(team.clone(), name.clone()))
    }

    async fn resolve(&self, team: &Team, name: &str, enrol: Enrol) -> Result<Vec<ResolvedMember>, Error> {
        let request = ResolveRequest { team: team.to_string(), name: name.to_owned(), called_in: enrol == Enrol::Yes };
        Ok(self.registry.clone().resolve(request).await?.into_inner().members)
    }
}
