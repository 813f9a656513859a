//! When a member loses the tasks that it holds.

use reach_proto::{ids::Epoch, internal::ResolvedMember, names::Team, time::Micros};

/// A member that holds tasks, under one process or under none.
pub struct Holder {
    pub team: Team,
    pub name: String,
    /// 0 if it had no process when it claimed them.
    pub epoch: Epoch,
    pub last_claim_at: Micros,
}

/// Gives `None` while the claims stand. `member` is what the registry says of the holder.
pub fn why_claims_end(holder: &Holder, member: &ResolvedMember, idle_limit: Micros, now: Micros) -> Option<String> {
    let name = &holder.name;
    let has_process = member.presence().is_live();
    if holder.epoch != Epoch::default() {
        let is_there = has_process && Epoch(member.epoch) == holder.epoch;
        return (!is_there).then(|| format!("the process of `{name}` that held it has left"));
    }
    let is_idle = !has_process && now - holder.last_claim_at.max(Micros(member.used_at)) >= idle_limit;
    is_idle.then(|| format!("`{name}` held it, and did not use the hub for {} ms", idle_limit.as_millis()))
}

#[cfg(test)]
mod tests {
    use reach_proto::internal::Presence;

    use super::*;

    #[test]
    fn a_claim_lasts_as_long_as_its_process_or_else_as_its_holder_uses_the_hub() {
        let ends = |claimed_by: i64, presence: Presence, epoch: i64, used_at: i64, now: i64| {
            let holder = Holder {
                team: Team::stored("t"),
                name: "m".into(),
                epoch: Epoch(claimed_by),
                last_claim_at: Micros(10),
            };
            let member = ResolvedMember { presence: presence.into(), epoch, used_at, ..Default::default() };
            why_claims_end(&holder, &member, Micros(100), Micros(now)).is_some()
        };
        assert!(!ends(2, Presence::Online, 2, 0, 9999));
        assert!(!ends(2, Presence::Draining, 2, 0, 11));
        assert!(ends(2, Presence::Online, 3, 0, 11));
        assert!(ends(2, Presence::Offline, 2, 11, 11));
        assert!(ends(2, Presence::Shutdown, 2, 0, 11));

        assert!(!ends(0, Presence::Unspecified, 0, 0, 109));
        assert!(ends(0, Presence::Unspecified, 0, 0, 110));
        assert!(!ends(0, Presence::Offline, 1, 500, 599));
        assert!(ends(0, Presence::Offline, 1, 500, 600));
        assert!(!ends(0, Presence::Online, 1, 0, 9999));
    }
}
