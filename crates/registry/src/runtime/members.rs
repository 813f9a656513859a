//! Who can be addressed: `lead`, agents with cards, whoever has called in, and names that an operator added.

use reach_auth::Caller;
use reach_json::{clip, nearest};
use reach_proto::{
    Code, Error,
    internal::ResolvedMember,
    names::{LEAD, Name, Team},
};

use super::Registry;
use crate::rules::AgentRecord;

impl Registry {
    /// Makes a name a member. It costs a write only the first time.
    pub async fn enrol(&self, team: &Team, name: &Name) -> Result<(), Error> {
        let key = (team.clone(), name.clone());
        if &**name != LEAD && !self.enrolled.contains_key(&key) {
            self.store.add_member(team, name).await?;
            self.enrolled.insert(key, ());
        }
        Ok(())
    }

    /// A live process shows by itself that its member is there, and so costs no write.
    pub async fn note_member_use(&self, team: &Team, name: &Name) -> Result<(), Error> {
        if !self.store.get(team, name).await?.is_some_and(|record| record.presence.is_live()) {
            self.store.note_use(team, name).await?;
        }
        Ok(())
    }

    /// The caller's team, once the caller is a member.
    pub async fn admit(&self, caller: Caller) -> Result<Team, Error> {
        for name in caller.addresses(&caller.name("")?) {
            self.enrol(&caller.team, &name).await?;
        }
        Ok(caller.team)
    }

    pub async fn is_operator(&self, caller: &Caller, name: &Name) -> Result<bool, Error> {
        match caller.is_operator() {
            Some(known) => Ok(known),
            None => Ok(self.store.get(&caller.team, name).await?.is_none_or(|record| record.card.is_none())),
        }
    }

    /// Refuses an agent. `action` completes "only an operator may".
    pub async fn require_operator(&self, caller: &Caller, name: &Name, action: &str) -> Result<(), Error> {
        if !self.is_operator(caller, name).await? {
            return Err(
                Code::PermissionDenied.error(format!("only an operator may {action}, and `{name}` is an agent"))
            );
        }
        Ok(())
    }

    /// One member, or `NOT_FOUND` with the nearest name.
    pub async fn member(&self, team: &Team, text: &str) -> Result<ResolvedMember, Error> {
        if let Some(name) = Name::member(text).ok().filter(|name| !name.is_reserved()) {
            let record = self.store.get(team, &name).await?;
            let has_card = record.as_ref().is_some_and(|record| record.card.is_some());
            let has_process = record.as_ref().is_some_and(|record| record.presence.is_live());
            let last_use = if has_process { None } else { self.store.last_use(team, &name).await? };
            if has_card || &*name == LEAD || last_use.is_some() {
                return Ok(ResolvedMember { used_at: last_use.unwrap_or_default().0, ..resolved(&name, record) });
            }
        }
        let name = clip(text, 140);
        let known = self.store.members(team, "", 10_000).await?;
        let nearest = nearest(&name, known.iter().map(|(name, _)| &**name)).unwrap_or(LEAD);
        let advice = match reach_json::suggestion(&name, [nearest]) {
            Some(meant) => format!("did you mean `{meant}`? If not, an operator"),
            None => "`reach members` lists them, and an operator".to_owned(),
        };
        let message = format!("{name:?} is not a member; {advice} can add it with `reach members add`");
        Err(Code::NotFound.error(message).with("name", name.as_ref()).with("nearest", nearest))
    }

    /// Who gets a broadcast: `lead`, and every agent with a card.
    pub async fn teammates(&self, team: &Team) -> Result<Vec<ResolvedMember>, Error> {
        let members = self.store.members(team, "", i64::MAX as usize).await?.into_iter();
        let has_card = |record: &Option<AgentRecord>| record.as_ref().is_some_and(|record| record.card.is_some());
        let teammates = members.filter(|(name, record)| &**name == LEAD || has_card(record));
        Ok(teammates.map(|(name, record)| resolved(&name, record)).collect())
    }
}

fn resolved(name: &Name, record: Option<AgentRecord>) -> ResolvedMember {
    let record = record.unwrap_or_default();
    ResolvedMember {
        name: name.to_string(),
        presence: record.presence.into(),
        epoch: record.epoch.0,
        removed_by: record.removed_by,
        role: record.card.map(|card| card.role).unwrap_or_default(),
        used_at: 0,
    }
}
