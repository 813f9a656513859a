//! One team's skills, and who offers each.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use reach_card::Skill;
use reach_json::{Fingerprinter, clip, did_you_mean, nearest};
use reach_proto::{
    Code, Error,
    internal::{Shape, ShapeField},
    names::Name,
    v1::Delivery,
};

/// Every skill that a team's cards name, online or not.
#[derive(Debug, Default)]
pub struct Catalogue {
    agents: HashMap<Name, HashMap<String, Arc<Skill>>>,
    pools: BTreeMap<String, Pool>,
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
        self.agents
            .insert(agent.clone(), skills.iter().map(|skill| (skill.declared.name.clone(), skill.clone())).collect());
    }

    /// Forgets an agent.
    pub fn remove(&mut self, agent: &Name) {
        for name in self.agents.remove(agent).into_iter().flat_map(HashMap::into_keys) {
            let mut offers = self.pools.remove(&name).map_or_else(Vec::new, |pool| pool.offers);
            offers.retain(|offer| offer.agent != *agent);
            if !offers.is_empty() {
                self.pools.insert(name, Pool::new(offers));
            }
        }
    }

    /// Who offers a skill.
    pub fn pool(&self, skill: &str) -> Option<&Pool> {
        self.pools.get(skill)
    }

    /// One agent's version of a skill.
    pub fn skill_of(&self, agent: &str, skill: &str) -> Option<&Arc<Skill>> {
        self.agents.get(agent)?.get(skill)
    }

    /// The terms of the skill that `intent` names. If `to` is not empty, only that agent's skills are considered.
    pub fn by_name(&self, intent: &str, to: &str) -> Result<Arc<Terms>, Error> {
        if to.is_empty() {
            let pool = self.pools.get(intent).ok_or_else(|| no_route(intent, "no agent has a", self.pools.keys()))?;
            return Ok(pool.terms.clone());
        }
        let skills = self.agents.get(to).ok_or_else(|| {
            let known = || self.agents.keys().map(|agent| &**agent);
            let error = Code::NotFound.error(format!("no agent is named `{to}`{}", did_you_mean(to, known())));
            error.with("agent_id", to).with("nearest", nearest(to, known()))
        })?;
        let skill = skills.get(intent).ok_or_else(|| no_route(intent, &format!("`{to}` has no"), skills.keys()))?;
        Ok(Arc::new(Terms::new(vec![skill.clone()])))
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

    fn new(versions: Vec<Arc<Skill>>) -> Self {
        let has = |delivery| versions.iter().any(|skill| skill.declared.delivery() == delivery);
        let delivery = match (has(Delivery::AtMostOnce), has(Delivery::AtLeastOnce) || has(Delivery::Unspecified)) {
            (true, _) => Delivery::AtMostOnce,
            (false, true) => Delivery::AtLeastOnce,
            (false, false) => Delivery::Idempotent,
        };
        Self { shape: shape(&versions), delivery, versions }
    }
}

/// A field is required only if every version requires it.
fn shape(versions: &[Arc<Skill>]) -> Shape {
    let mut merged = BTreeMap::<&str, (usize, bool)>::new();
    for field in versions.iter().filter_map(|skill| skill.input.as_ref()).flat_map(|schema| schema.fields()) {
        let (required_by, array) = merged.entry(&field.name).or_default();
        *required_by += usize::from(field.required);
        *array |= field.array;
    }
    let fields: Vec<_> = (merged.into_iter())
        .map(|(name, (required_by, array))| ShapeField {
            name: name.to_owned(),
            required: required_by == versions.len(),
            array,
        })
        .collect();
    let hash = fields.iter().fold(Fingerprinter::default(), |hash, field| {
        hash.text(&field.name).text([u8::from(field.required), u8::from(field.array)])
    });
    Shape { id: if fields.is_empty() { 0 } else { u128::from_le_bytes(hash.finish()) as u64 }, fields }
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
    fn online_cards_outrank_offline_ones_and_the_strictest_delivery_applies() {
        let old = [skill(r#"{"name": "s", "delivery": "at_most_once", "input_schema": {"a": {"required": true}}}"#)];
        let new = [skill(r#"{"name": "s", "delivery": "idempotent", "input_schema": {"b": {"required": true}}}"#)];
        let mut catalogue = Catalogue::default();
        catalogue.set(&Name::stored("new"), &new, true);
        let mut with_old = |online| {
            catalogue.set(&Name::stored("old"), &old, online);
            let terms = catalogue.by_name("s", "").unwrap();
            let required: Vec<_> = terms.shape.fields.iter().map(|field| field.required).collect();
            (terms.delivery, Payload::new(r#"{"a": 1}"#.into()).fit_any(&terms.versions).is_ok(), required)
        };
        assert_eq!(with_old(true), (Delivery::AtMostOnce, true, vec![false, false]));
        assert_eq!(with_old(false), (Delivery::Idempotent, false, vec![true]));
    }
}
