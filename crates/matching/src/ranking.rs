//! The `constraint` score, the weighted mean, and the verdict on each candidate.

use std::{collections::HashSet, sync::Arc};

use reach_card::{Field, Skill};
use reach_json::{Tree, clip};
use reach_proto::{
    Code, Error, Json,
    internal::ShapeField,
    json,
    v1::{Candidate, Routing, Verdict},
};

use crate::{Payload, Terms};

/// How many candidates are explained.
const SHOWN: usize = 10;
/// What is left of `constraint` when the payload is not valid.
const INVALID: f64 = 0.5;

/// How the two scores are combined, and how much is enough.
#[derive(Clone, Copy, Debug)]
pub struct Weights {
    /// The weight of `semantic`.
    pub semantic: f64,
    /// The weight of `constraint`.
    pub constraint: f64,
    /// The least score that may get a call.
    pub min_score: f64,
}

impl Weights {
    /// These weights, with a call's own in their place.
    pub fn with(self, own: Option<&Routing>) -> Result<Self, Error> {
        let own = own.copied().unwrap_or_default();
        let semantic = own.semantic_weight.unwrap_or(self.semantic);
        let constraint = own.constraint_weight.unwrap_or(self.constraint);
        let (min_score, total) = (own.min_score.unwrap_or(self.min_score), semantic + constraint);
        if !(semantic >= 0.0 && constraint >= 0.0 && total.is_normal() && (0.0..=1.0).contains(&min_score)) {
            let message = "`semantic_weight` and `constraint_weight` must be 0 or more and not both 0, and `min_score` must be from 0 to 1";
            return Err(Code::InvalidArgument.error(message));
        }
        Ok(Self { semantic: semantic / total, constraint: constraint / total, min_score })
    }
}

/// What is known of the input when a skill is chosen.
pub enum Input<'a> {
    /// Nothing: every `constraint` is 1.
    Absent,
    /// The payload.
    Whole(&'a mut Payload),
    /// A node's own fields, and those that its parents offer. The payload is bound once the skill is known.
    Partial(&'a str, &'a [ShapeField]),
}

impl Input<'_> {
    /// The same input, for another ranking.
    pub fn again(&mut self) -> Input<'_> {
        match self {
            Self::Absent => Input::Absent,
            Self::Whole(payload) => Input::Whole(payload),
            Self::Partial(own, offered) => Input::Partial(own, offered),
        }
    }
}

/// The best candidates, best first, and why there is no winner if there is none.
#[derive(Debug)]
pub struct Ranking {
    /// Ten at most.
    pub candidates: Vec<Candidate>,
    /// The error that a call would get.
    pub refusal: Option<Error>,
}

impl Ranking {
    /// Ranks `skills`, whose `semantic` scores are given in order. `weights` come from [`Weights::with`].
    pub fn new(intent: &str, skills: &[Arc<Terms>], semantic: &[f32], mut input: Input<'_>, weights: Weights) -> Self {
        let given: HashSet<String> = match &input {
            Input::Absent => HashSet::new(),
            Input::Whole(payload) => Tree::new(payload.text()).fields().map(|(name, _)| name.to_owned()).collect(),
            Input::Partial(own, _) => Tree::new(own).fields().map(|(name, _)| name.to_owned()).collect(),
        };
        let score =
            |index: usize, constraint| weights.semantic * f64::from(semantic[index]) + weights.constraint * constraint;
        // Validating costs far more than counting fields, and only lowers a score. So few skills need it.
        let share = |terms: &Terms| terms.versions.iter().map(|skill| share(skill, &given)).fold(0.0, f64::max);
        let mut hopefuls: Vec<_> = skills
            .iter()
            .map(|terms| share(terms))
            .enumerate()
            .map(|(index, share)| (score(index, share), index, share))
            .collect();
        hopefuls.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let mut best: Vec<(Candidate, Option<Error>)> = Vec::new();
        for (at_most, index, share) in hopefuls {
            if best.get(SHOWN - 1).is_some_and(|(last, _)| last.score >= at_most) {
                break;
            }
            let terms = &skills[index];
            let (fits, invalid) = match &mut input {
                Input::Absent => (true, None),
                Input::Whole(payload) => {
                    payload.fit_any(&terms.versions).map_or_else(|error| (false, Some(error)), |()| (true, None))
                }
                Input::Partial(_, offered) => (can_bind(terms, &given, offered), None),
            };
            let constraint = if fits { share } else { share * INVALID };
            let (skill, semantic, score) = (terms.name().to_owned(), semantic[index].into(), score(index, constraint));
            let place = best.partition_point(|(other, _)| other.score >= score);
            best.insert(place, (Candidate { skill, semantic, constraint, score, ..Candidate::default() }, invalid));
            best.truncate(SHOWN);
        }
        Self::judge(intent, best, weights.min_score)
    }

    /// The ranking of an intent that is a skill's name.
    pub fn named(terms: &Terms, invalid: Option<Error>) -> Self {
        let constraint = if invalid.is_some() { 0.0 } else { 1.0 };
        let candidate =
            Candidate { skill: terms.name().to_owned(), semantic: 1.0, constraint, score: 1.0, ..Candidate::default() };
        let mut ranking = Self::judge("", vec![(candidate, invalid)], 0.0);
        if ranking.refusal.is_none() {
            ranking.candidates[0].reason = "the intent is its name".into();
        }
        ranking
    }

    /// The candidates that may get the call, in order.
    pub fn eligible(self) -> Result<Vec<Candidate>, Error> {
        let eligible = |candidate: &Candidate| matches!(candidate.verdict(), Verdict::Chosen | Verdict::Outscored);
        self.refusal.map_or_else(|| Ok(self.candidates.into_iter().filter(eligible).collect()), Err)
    }

    /// If the best fit cannot take the payload, nobody gets the call: a wrong agent is worse than none.
    fn judge(intent: &str, best: Vec<(Candidate, Option<Error>)>, min_score: f64) -> Self {
        let (mut candidates, mut invalid_top) = (Vec::<Candidate>::new(), None);
        for (mut candidate, invalid) in best {
            let (verdict, reason) = match (&invalid, candidates.first()) {
                _ if candidate.score < min_score => {
                    (Verdict::BelowThreshold, format!("its score is under {min_score}"))
                }
                (Some(error), _) => (Verdict::InvalidPayload, error.message.clone()),
                (None, Some(top)) => (Verdict::Outscored, format!("`{}` scores higher", top.skill)),
                (None, None) => (Verdict::Chosen, "it has the best score".to_owned()),
            };
            if candidates.is_empty() && verdict == Verdict::InvalidPayload {
                invalid_top = invalid;
            }
            (candidate.verdict, candidate.reason) = (verdict.into(), reason);
            candidates.push(candidate);
        }
        let refusal = match candidates.first().map(Candidate::verdict) {
            Some(Verdict::Chosen) => None,
            _ => {
                Some(invalid_top.unwrap_or_else(|| no_route(intent, &candidates[..candidates.len().min(3)], min_score)))
            }
        };
        Self { candidates, refusal }
    }
}

/// The share of the given fields that a skill declares. One that declares none takes any.
fn share(skill: &Skill, given: &HashSet<String>) -> f64 {
    let fields: &[Field] = skill.input.as_ref().map_or(&[], |schema| schema.fields());
    if given.is_empty() || fields.is_empty() {
        return 1.0;
    }
    fields.iter().filter(|field| given.contains(&field.name)).count() as f64 / given.len() as f64
}

/// Whether binding could fill every required field.
fn can_bind(terms: &Terms, given: &HashSet<String>, offered: &[ShapeField]) -> bool {
    let has = |name: &String| given.contains(name) || offered.iter().any(|field| field.name == *name);
    match terms.shape.fields.iter().filter(|field| field.required && !has(&field.name)).collect::<Vec<_>>()[..] {
        [] => true,
        [missing] => missing.array && offered.iter().filter(|field| field.array).count() == 1,
        _ => false,
    }
}

fn no_route(intent: &str, nearest: &[Candidate], min_score: f64) -> Error {
    let intent = clip(intent, 200);
    let line = |one: &Candidate| {
        format!("`{}` ({:.2}: semantic {:.2}, constraint {:.2})", one.skill, one.score, one.semantic, one.constraint)
    };
    let advice = match nearest {
        [] => "no agent has any skill".to_owned(),
        _ => {
            format!("the nearest score under {min_score}: {}", nearest.iter().map(line).collect::<Vec<_>>().join(", "))
        }
    };
    (Code::NoRoute.error(format!("no skill fits {intent:?}; {advice}")))
        .with("intent", intent)
        .with("suggestions", nearest.iter().map(|one| one.skill.as_str()).collect::<Vec<_>>())
        .with("candidates", nearest.iter().map(|one| Json::new(json::to_string(one)).value()).collect::<Vec<_>>())
}
