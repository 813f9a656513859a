//! One team's skills, and who offers each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ahash::AHashMap;
use reach_card::{Field, Skill};
use reach_json::{Fingerprinter, clip, did_you_mean, nearest};
use reach_proto::{
    Code, Error,
    internal::{Shape, ShapeField},
    names::{GRAPH_PREFIX, Name},
    v1::{Concurrency, Delivery, Rate},
};

/// Every skill that a team's cards name, online or not.
#[derive(Debug, Default)]
pub struct Catalogue {
    agents: AHashMap<Name, AHashMap<String, Arc<Skill>>>,
    pools: BTreeMap<String, Pool>,
    /// For each name of a rate, the slowest that any skill gives it.
    shared_rates: AHashMap<String, Rate>,
    changes: u64,
}

/// The agents that offer one skill.
#[derive(Debug)]
pub struct Pool {
    /// Each agent's offer.
    pub offers: Vec<Offer>,
    /// What they amount to.
    pub terms: Arc<Terms>,
}

/// One agent's version of a skill.
#[derive(Debug)]
pub struct Offer {
    /// The agent.
    pub agent: Name,
    /// Its version.
    pub skill: Arc<Skill>,
    /// Whether the agent takes calls.
    pub online: bool,
}

/// The terms on which a skill is called. Where cards disagree, as in a rolling update, those of online agents outrank
/// the rest, and the strictest delivery applies.
#[derive(Debug)]
pub struct Terms {
    /// The distinct versions that count: at least one.
    pub versions: Vec<Arc<Skill>>,
    /// The strictest delivery among them.
    pub delivery: Delivery,
    /// Who must approve a call: everybody that any of them names.
    pub approvers: BTreeSet<Name>,
    /// The lowest limit among them on calls at once.
    pub concurrency: Option<Concurrency>,
    /// The slowest rate among them.
    pub rate: Option<Rate>,
    /// The fields that any of them takes.
    pub shape: Shape,
}

impl Catalogue {
    /// Adds or replaces an agent's skills.
    pub fn set(&mut self, agent: &Name, skills: &[Arc<Skill>], online: bool) {
        self.remove(agent);
        for skill in skills {
            let name = &skill.declared.name;
            let mut offers = self.pools.remove(name).map_or_else(Vec::new, |pool| pool.offers);
            offers.push(Offer { agent: agent.clone(), skill: skill.clone(), online });
            self.pools.insert(name.clone(), Pool::new(offers));
        }
        let by_name = skills.iter().map(|skill| (skill.declared.name.clone(), skill.clone()));
        self.agents.insert(agent.clone(), by_name.collect());
        if skills.iter().any(|skill| has_shared_rate(skill)) {
            self.choose_shared_rates();
        }
    }

    /// Forgets an agent.
    pub fn remove(&mut self, agent: &Name) {
        self.changes += 1;
        let Some(skills) = self.agents.remove(agent) else { return };
        let had_shared_rate = skills.values().any(|skill| has_shared_rate(skill));
        for name in skills.into_keys() {
            let mut offers = self.pools.remove(&name).map_or_else(Vec::new, |pool| pool.offers);
            offers.retain(|offer| offer.agent != *agent);
            if !offers.is_empty() {
                self.pools.insert(name, Pool::new(offers));
            }
        }
        if had_shared_rate {
            self.choose_shared_rates();
        }
    }

    /// The rate that holds for a skill with these terms. Skills that share one all keep its slowest numbers.
    pub fn rate(&self, terms: &Terms) -> Option<Rate> {
        let own = terms.rate.as_ref()?;
        let slowest = self.shared_rates.get(&own.name).unwrap_or(own);
        Some(Rate { limit: slowest.limit, per_ms: slowest.per_ms, ..own.clone() })
    }

    fn choose_shared_rates(&mut self) {
        let rates = self.pools.values().filter_map(|pool| pool.terms.rate.as_ref());
        let mut named: Vec<_> = rates.filter(|rate| !rate.name.is_empty()).collect();
        // The last of a name replaces the others.
        named.sort_by_key(|rate| slowness(rate));
        self.shared_rates = named.into_iter().map(|rate| (rate.name.clone(), rate.clone())).collect();
    }

    /// Grows with every change.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// The terms of every skill, by name. If `to` is not empty, only that agent's.
    pub fn considered(&self, to: &str) -> Result<Vec<Arc<Terms>>, Error> {
        if to.is_empty() {
            return Ok(self.pools.values().map(|pool| pool.terms.clone()).collect());
        }
        let names: BTreeSet<_> = self.agent(to)?.keys().collect();
        Ok(names.into_iter().filter_map(|name| self.terms(name, to)).collect())
    }

    /// The terms of a skill. With `to`, the schema is that agent's own, but the pool's delivery and approvers still
    /// apply, so that naming an agent does not get around them.
    pub fn terms(&self, skill: &str, to: &str) -> Option<Arc<Terms>> {
        let pool = &self.pools.get(skill)?.terms;
        if to.is_empty() {
            return Some(pool.clone());
        }
        let own = self.skill_of(to, skill)?;
        if matches!(pool.versions.as_slice(), [only] if Arc::ptr_eq(only, own)) {
            return Some(pool.clone());
        }
        let versions = vec![own.clone()];
        let mut all_versions = pool.versions.clone();
        all_versions.push(own.clone());
        let strictest = Terms::new(all_versions);
        Some(Arc::new(Terms { shape: shape(&versions), versions, ..strictest }))
    }

    /// Who offers a skill.
    pub fn pool(&self, skill: &str) -> Option<&Pool> {
        self.pools.get(skill)
    }

    /// The saved graph that offers a skill, as the directory names it. No agent shares a skill with one.
    pub fn graph(&self, skill: &str) -> Option<&Name> {
        self.pool(skill)?.offers.first().map(|offer| &offer.agent).filter(|name| name.starts_with(GRAPH_PREFIX))
    }

    /// One agent's version of a skill.
    pub fn skill_of(&self, agent: &str, skill: &str) -> Option<&Arc<Skill>> {
        self.agents.get(agent)?.get(skill)
    }

    /// The terms of the skill that `intent` names. If `to` is not empty, only that agent's skills are considered.
    pub fn by_name(&self, intent: &str, to: &str) -> Result<Arc<Terms>, Error> {
        match self.terms(intent, to) {
            Some(terms) => Ok(terms),
            None if to.is_empty() => Err(no_route(intent, "no agent has a", self.pools.keys())),
            None => Err(no_route(intent, &format!("`{to}` has no"), self.agent(to)?.keys())),
        }
    }

    fn agent(&self, id: &str) -> Result<&AHashMap<String, Arc<Skill>>, Error> {
        self.agents.get(id).ok_or_else(|| {
            let id = clip(id, 140);
            let known = || self.agents.keys().map(|agent| &**agent);
            let error = Code::NotFound.error(format!("no agent is named `{id}`{}", did_you_mean(&id, known())));
            error.with("nearest", nearest(&id, known())).with("agent_id", id)
        })
    }
}

impl Pool {
    fn new(offers: Vec<Offer>) -> Self {
        let any_online = offers.iter().any(|offer| offer.online);
        let mut versions = Vec::new();
        for offer in offers.iter().rev().filter(|offer| offer.online || !any_online) {
            if !versions.iter().any(|version| Arc::ptr_eq(version, &offer.skill)) {
                versions.push(offer.skill.clone());
            }
        }
        Self { offers, terms: Arc::new(Terms::new(versions)) }
    }
}

impl Terms {
    /// The skill's name.
    pub fn name(&self) -> &str {
        &self.versions[0].declared.name
    }

    /// Whether a call has to wait for a turn or a rate.
    pub fn has_limits(&self) -> bool {
        self.concurrency.is_some() || self.rate.is_some()
    }

    fn new(versions: Vec<Arc<Skill>>) -> Self {
        let has = |delivery| versions.iter().any(|skill| skill.declared.delivery() == delivery);
        let delivery = if has(Delivery::AtMostOnce) {
            Delivery::AtMostOnce
        } else if has(Delivery::AtLeastOnce) || has(Delivery::Unspecified) {
            Delivery::AtLeastOnce
        } else {
            Delivery::Idempotent
        };
        let approvers =
            versions.iter().filter_map(|skill| Name::member(skill.declared.requires_approval.as_ref()?).ok());
        let concurrencies = versions.iter().filter_map(|skill| skill.declared.concurrency.as_ref());
        // The names break a tie, so that every router chooses the same.
        let concurrency = concurrencies.min_by_key(|concurrency| (concurrency.limit, &concurrency.by)).cloned();
        let rates = versions.iter().filter_map(|skill| skill.declared.rate.as_ref());
        let rate = rates.max_by_key(|rate| (slowness(rate), &rate.by, &rate.name)).cloned();
        Self { shape: shape(&versions), delivery, approvers: approvers.collect(), concurrency, rate, versions }
    }
}

/// Sorts rates by the mean pause between their starts, and then by how small their bursts are.
fn slowness(rate: &Rate) -> (i64, i32) {
    (rate.span().0 / i64::from(rate.limit.max(1)), -rate.limit)
}

fn has_shared_rate(skill: &Skill) -> bool {
    skill.declared.rate.as_ref().is_some_and(|rate| !rate.name.is_empty())
}

/// Merges the input fields of a skill's versions. A field is required only if every version requires it.
fn shape(versions: &[Arc<Skill>]) -> Shape {
    let mut by_name = BTreeMap::<&str, Vec<&Field>>::new();
    for schema in versions.iter().filter_map(|skill| skill.input.as_ref()) {
        for field in schema.fields() {
            by_name.entry(&field.name).or_default().push(field);
        }
    }
    let mut fields = Vec::new();
    for (name, declarations) in by_name {
        fields.push(ShapeField {
            name: name.to_owned(),
            required: declarations.len() == versions.len() && declarations.iter().all(|field| field.required),
            array: declarations.iter().any(|field| field.array),
            has_default: declarations.iter().any(|field| field.default.is_some()),
        });
    }
    Shape { id: shape_id(&fields), fields }
}

/// A hash of the fields, or 0 if there are none.
fn shape_id(fields: &[ShapeField]) -> u64 {
    if fields.is_empty() {
        return 0;
    }
    let mut hash = Fingerprinter::default();
    for field in fields {
        let flags = [field.required, field.array, field.has_default].map(u8::from);
        hash = hash.text(&field.name).text(flags);
    }
    u128::from_le_bytes(hash.finish()) as u64
}

fn no_route<'a>(intent: &str, lacking: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let mut known: Vec<_> = known.map(String::as_str).collect();
    let mut suggestions = Vec::new();
    while suggestions.len() < 3
        && let Some(next) = nearest(intent, known.iter().copied())
    {
        known.retain(|name| *name != next);
        suggestions.push(next);
    }
    let advice = match suggestions.as_slice() {
        [] => "start an agent that offers it".to_owned(),
        names => format!("the nearest are `{}`", names.join("`, `")),
    };
    let intent = clip(intent, 200);
    let error = Code::NoRoute.error(format!("{lacking} skill named `{intent}`; {advice}"));
    error.with("intent", intent).with("suggestions", suggestions)
}

#[cfg(test)]
mod tests {
    use reach_json::Faults;

    use super::*;
    use crate::Payload;

    fn skill(json: &str) -> Arc<Skill> {
        let mut faults = Faults::default();
        Arc::new(Skill::compile(reach_proto::json::read(json, &mut faults), "", &mut faults))
    }

    #[test]
    fn a_name_reaches_that_skill_and_no_other_even_offline() {
        let mut catalogue = Catalogue::default();
        catalogue.set(&Name::stored("users"), &[skill(r#"{"name": "create_user"}"#)], false);
        catalogue.set(&Name::stored("mute"), &[], true);
        assert_eq!(catalogue.by_name("create_user", "").unwrap().name(), "create_user");
        let refusal = catalogue.by_name("delete_user", "").unwrap_err();
        assert_eq!((refusal.kind(), refusal.detail("suggestions")), (Code::NoRoute, ["create_user"].into()));
        assert_eq!(catalogue.by_name("create_user", "mute").unwrap_err().kind(), Code::NoRoute);
        let refusal = catalogue.by_name("create_user", "usres").unwrap_err();
        assert_eq!((refusal.kind(), refusal.detail("nearest")), (Code::NotFound, "users".into()));
    }

    #[test]
    fn naming_an_ungated_copy_does_not_get_around_the_gate() {
        let mut catalogue = Catalogue::default();
        catalogue.set(&Name::stored("new"), &[skill(r#"{"name": "s", "requires_approval": "leader"}"#)], true);
        catalogue.set(&Name::stored("old"), &[skill(r#"{"name": "s"}"#)], true);
        assert_eq!(catalogue.by_name("s", "old").unwrap().approvers, [Name::stored("lead")].into());
    }

    #[test]
    fn online_cards_outrank_offline_ones_and_the_strictest_delivery_applies() {
        let old = [skill(r#"{"name": "s", "delivery": "at_most_once", "input_schema": {"a": {"required": true}}}"#)];
        let new = [skill(r#"{"name": "s", "delivery": "idempotent", "input_schema": {"b": {"required": true}}}"#)];
        let mut catalogue = Catalogue::default();
        catalogue.set(&Name::stored("new"), &new, true);
        let mut with_old = |online| {
            catalogue.set(&Name::stored("old"), &old, online);
            let terms = catalogue.by_name("s", "").unwrap();
            let required: Vec<_> = terms.shape.fields.iter().map(|field| field.required).collect();
            (terms.delivery, Payload::new(r#"{"a": 1}"#).fit_any(&terms.versions).is_ok(), required)
        };
        assert_eq!(with_old(true), (Delivery::AtMostOnce, true, vec![false, false]));
        assert_eq!(with_old(false), (Delivery::Idempotent, false, vec![true]));
    }
}
