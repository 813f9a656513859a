//! Strategy `pool`: the top candidates bid, and the call goes to them in the order of their bids.

use reach_proto::{
    Json,
    ids::{OfferId, RouterId},
    internal::{Choice, Declined, RelayedOffer, notice::Kind as Notice},
    v1::{Bid, Offer},
};

use super::{
    candidates::{self, Candidate},
    ending, placing,
};
use crate::rules::{
    ToAgent,
    call::{Bidder, Call, Input, Phase},
    context::Context,
};

const MAX_SKILLS: usize = 5;
const MAX_BIDDERS: usize = 32;

pub fn open(context: &mut Context, call: &mut Call) {
    call.record.skill = call.choices.front().map(|choice| choice.skill.clone()).unwrap_or_default();
    if let Err(overloaded) = placing::count_as_waiting(context, call) {
        ending::give_up(context, call, overloaded);
        return;
    }
    let mut bidders = Vec::new();
    for choice in call.choices.clone().into_iter().take(MAX_SKILLS) {
        call.record.skill.clone_from(&choice.skill);
        let mut candidates = candidates::for_call(context, call);
        candidates.sort_by_key(|candidate| candidate.load);
        candidates.truncate(MAX_BIDDERS - bidders.len());
        for candidate in candidates {
            bidders.push(make_offer(context, call, &choice, &candidate));
        }
    }
    if bidders.is_empty() {
        placing::place(context, call);
        return;
    }
    call.phase = Phase::Bidding(bidders);
    context.timers.set(call, context.now + context.policy.bid_window);
}

/// Passes a bid to its call, or to the router that made the offer.
pub fn pass_bid(context: &mut Context, bid: Bid) {
    let router = RouterId::from(bid.offer_id.split('-').next().unwrap_or_default());
    if let Some(call) = context.offers.get(&OfferId::from(bid.offer_id.as_str())) {
        context.out.queue_input(call.clone(), Input::Bid(bid));
    } else if context.peers.is_live(&router) {
        context.out.send_to_peer(&router, Notice::Bid(bid));
    }
}

pub fn take_bid(context: &mut Context, call: &mut Call, bid: &Bid) {
    let Phase::Bidding(bidders) = &mut call.phase else { return };
    let Some(bidder) = bidders.iter_mut().find(|bidder| *bidder.offer_id == bid.offer_id && bidder.bid.is_none())
    else {
        return;
    };
    bidder.bid = Some(if bid.value.is_nan() { 0.0 } else { bid.value.clamp(0.0, 1.0) });
    if bid.declined {
        let Choice { skill, agent, .. } = bidder.choice.clone();
        call.declined.push(Declined { skill, agent, reason: "it did not bid".into() });
    }
    if bidders.iter().all(|bidder| bidder.bid.is_some()) {
        close(context, call);
    }
}

pub fn close(context: &mut Context, call: &mut Call) {
    let Phase::Bidding(bidders) = &mut call.phase else { return };
    // One that has not answered in time comes after all that have.
    let value = |bidder: &Bidder| bidder.bid.unwrap_or(-1.0);
    bidders.sort_by(|a, b| value(b).total_cmp(&value(a)));
    // The choices that name no agent stay behind the bidders, for when those have all left.
    for bidder in bidders.iter().rev() {
        call.choices.push_front(bidder.choice.clone());
    }
    placing::place(context, call);
}

fn make_offer(context: &mut Context, call: &mut Call, choice: &Choice, candidate: &Candidate) -> Bidder {
    let agent = &candidate.agent;
    let offer_id: OfferId = context.new_id();
    let skill = context.directory.skill_of(agent, &choice.skill);
    let offer = Offer {
        offer_id: offer_id.to_string(),
        payload: skill.and_then(|skill| call.payload.for_skill(skill).ok().map(Json::new)),
        skill: choice.skill.clone(),
        intent: call.record.intent.clone(),
        score: choice.route.as_ref().map_or(1.0, |route| route.score),
    };
    context.offers.insert(offer_id.clone(), call.key.clone());
    match context.directory.entry(agent).filter(|_| candidate.is_remote) {
        Some(entry) => {
            let relayed =
                RelayedOffer { team: agent.team.to_string(), agent_id: agent.name.to_string(), offer: Some(offer) };
            context.out.send_to_peer(&entry.router_id, Notice::Offer(relayed));
        }
        None => context.agents.send(agent, ToAgent::Offer(offer), &mut context.out),
    }
    Bidder { offer_id, choice: Choice { agent: agent.name.to_string(), ..choice.clone() }, bid: None }
}
