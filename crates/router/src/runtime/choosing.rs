//! Finds the skills that may get a call: by name, or by scoring free text.
//!
//! Every call's future is copied in memory, so it must stay small. Few calls wait for the model, the registry or the
//! database while they are routed, so those waits are boxed. Without that, each call's future would take 20 kB.

use std::{pin::pin, sync::Arc, task::Poll};

use reach_host::run_sized;
use reach_matching::{Input, Payload, Ranking, Terms, Weights, spelled_like_a_name};
use reach_proto::{
    Code, Error,
    internal::Choice,
    names::Team,
    v1::{Candidate, Routing},
};

use super::Router;
use crate::rules::{Claimant, Submission};

/// What a call asks for.
pub struct Intent<'a> {
    pub team: &'a Team,
    /// A skill's name, or free text.
    pub text: &'a str,
    pub to: &'a str,
    pub routing: Option<&'a Routing>,
}

impl Router {
    /// Gives a submission its choices, or its refusal. `pinned` is a skill that was chosen before its payload was bound.
    pub async fn choose(&self, intent: &Intent<'_>, submission: &mut Submission, pinned: Option<Candidate>) {
        let bytes = submission.bytes();
        match self.counted_as_waiting(intent.team, bytes, self.choices(intent, submission, pinned)).await {
            Ok(choices) => submission.placement.choices = choices,
            Err(refusal) => submission.refusal = Some(refusal),
        }
    }

    /// Refuses a routed submission whose payload lacks a field that its skill is limited by, or for whose row there is no room.
    pub async fn check_limits(&self, team: &Team, submission: &mut Submission, is_started: bool) {
        if submission.refusal.is_some() {
            return;
        }
        let (terms, is_graph) = {
            let directory = self.directory.read();
            let catalogue = directory.catalogue(team);
            (catalogue.terms(submission.skill(), &submission.record.to), catalogue.graph(submission.skill()).is_some())
        };
        let terms = terms.filter(|terms| terms.has_limits());
        if let Some(terms) = &terms {
            let claimant = Claimant { team, terms, payload: submission.payload.text(), rank: Vec::new() };
            let refusal_by_rate = claimant.terms.rate.as_ref().and_then(|rate| claimant.rate_turn(rate).err());
            submission.refusal = claimant.concurrency_turn().err().or(refusal_by_rate);
        }
        if submission.refusal.is_none() && (is_started || is_graph || terms.is_some()) {
            submission.refusal = self.stored_calls_limit.admit().await.err();
        }
    }

    /// Routes a payload of this size. If that has to wait, as for the model, it counts against the limits meanwhile.
    pub async fn counted_as_waiting<T>(
        &self,
        team: &Team,
        bytes: usize,
        routing: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut routing = pin!(routing);
        if let Poll::Ready(routed) = futures::poll!(&mut routing) {
            return routed;
        }
        let _reservation = self.waiting_limits.reserve(team, "", bytes)?;
        routing.await
    }

    /// The skill that an intent names, or `None` if it is free text. Any refusal is made on a fresh directory.
    pub async fn named_skill(
        &self,
        intent: &Intent<'_>,
        mut payload: Option<&mut Payload>,
    ) -> Result<Option<Arc<Terms>>, Error> {
        let mut if_payload_fits = |terms: Arc<Terms>| {
            if let Some(payload) = &mut payload {
                run_sized(payload.text().len(), || payload.fit_any(&terms.versions))?;
            }
            Ok(Some(terms))
        };
        let look_up = || self.directory.read().catalogue(intent.team).terms(intent.text, intent.to);
        let is_a_name = || {
            spelled_like_a_name(intent.text) || self.directory.read().catalogue(intent.team).pool(intent.text).is_some()
        };
        let is_a_phrase = || intent.text.trim().contains(|c: char| c.is_whitespace() || !c.is_ascii());
        match look_up().map(&mut if_payload_fits) {
            Some(Ok(terms)) => return Ok(terms),
            // An intent with a space is hardly ever a name, and one read for each would slow all free text.
            None if is_a_phrase() && !is_a_name() => return Ok(None),
            _ => self.directory.catch_up().await,
        }
        match look_up() {
            Some(terms) => if_payload_fits(terms),
            None if is_a_name() => {
                self.directory.read().catalogue(intent.team).by_name(intent.text, intent.to).map(Some)
            }
            None => Ok(None),
        }
    }

    /// Scores free text against every skill. Any refusal is made on a fresh directory.
    pub async fn ranking(&self, intent: &Intent<'_>, mut input: Input<'_>) -> Result<Ranking, Error> {
        let weights = self.settings.scoring.weights().with(intent.routing)?;
        match self.rank_known_skills(intent, input.again(), weights).await {
            Ok(Ranking { refusal: Some(_), .. }) => {}
            Err(error) if error.kind() == Code::NotFound => {}
            ranking => return ranking,
        }
        self.directory.catch_up().await;
        self.rank_known_skills(intent, input, weights).await
    }

    /// Once the model is in use, a team's skills are indexed as they arrive, so that no intent waits for that.
    pub fn prepare_for_free_text(&self, team: &Team) {
        if self.embedder.is_in_use()
            && let Ok(skill_set) = self.scorer.skill_set(team, "", self.directory.read().catalogue(team))
            && !skill_set.skills.is_empty()
        {
            let scorer = self.scorer.clone();
            tokio::spawn(async move { drop(scorer.index(&skill_set).await) });
        }
    }

    /// The skills that may get a call, best first.
    async fn choices(
        &self,
        intent: &Intent<'_>,
        submission: &mut Submission,
        pinned: Option<Candidate>,
    ) -> Result<Vec<Choice>, Error> {
        if submission.record.hops < 1 {
            let message = format!(
                "HOPS_EXCEEDED: the chain of calls has spent its hops before `{}`; look for a loop, or raise `max_hops`",
                reach_json::clip(intent.text, 200)
            );
            return Err(Code::HopsExceeded.error(message));
        }
        let choice = |skill: String, route| Choice { skill, route, agent: intent.to.to_owned() };
        let name = pinned.as_ref().map_or(intent.text, |route| &route.skill);
        let named = self.named_skill(&Intent { text: name, ..*intent }, Some(&mut submission.payload)).await?;
        let mut choices: Vec<_> = named.iter().map(|terms| choice(terms.name().to_owned(), pinned.clone())).collect();
        if named.is_some() && pinned.is_none() {
            return Ok(choices);
        }
        let ranking = Box::pin(self.ranking(intent, Input::Whole(&mut submission.payload)));
        match ranking.await.and_then(Ranking::eligible) {
            Ok(routes) => choices.extend(routes.into_iter().map(|route| choice(route.skill.clone(), Some(route)))),
            Err(refusal) if named.is_none() => return Err(refusal),
            Err(_) => {}
        }
        Ok(choices)
    }

    async fn rank_known_skills(
        &self,
        intent: &Intent<'_>,
        input: Input<'_>,
        weights: Weights,
    ) -> Result<Ranking, Error> {
        let skill_set = self.scorer.skill_set(intent.team, intent.to, self.directory.read().catalogue(intent.team))?;
        let evidence = self.scorer.evidence(&skill_set, intent.text).await?;
        Ok(Ranking::new(intent.text, &skill_set.skills, &evidence, input, weights))
    }
}
