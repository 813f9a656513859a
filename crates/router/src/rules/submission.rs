//! A checked envelope.

use reach_matching::Payload;
use reach_proto::{
    Code, Error,
    internal::{AttemptContext, Placement},
    labels,
    names::Team,
};

use super::{CallKey, CallRecord};

#[derive(Clone)]
pub struct Submission {
    pub record: CallRecord,
    pub payload: Payload,
    pub placement: Placement,
    /// Why no skill may get it. This counts only if the key has no call yet.
    pub refusal: Option<Error>,
    /// Its strategy is `pool`, and agents are yet to bid.
    pub needs_bids: bool,
    pub key_origin: KeyOrigin,
    /// For a nested call that its parent has yet to admit: what that parent's context says.
    pub parent: Option<Box<AttemptContext>>,
    /// For a nested call: what names its entry in the parent's journal, the same in every attempt and SDK.
    pub entry_key: String,
}

/// Where a call's key comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyOrigin {
    /// The caller chose it, or it was made from the caller's trace or at random.
    Caller,
    /// It was made from the parent call's key.
    Parent,
    /// The scheduler made it for one node, whose payload may have been bound differently since a crash.
    Node,
}

impl Submission {
    /// The parent that has to admit it first, if any.
    pub fn parent_to_ask(&self, team: &Team) -> Option<CallKey> {
        self.parent.as_ref().map(|parent| CallKey::new(team, &parent.key))
    }

    /// Places a nested call beneath its parent. It is refused if their labels together are too many.
    pub fn place_beneath(&mut self, parent: &CallRecord) {
        self.record.inherit(parent);
        if let Err(fault) = labels::check(&self.record.labels) {
            let message = format!("`labels`, with those that the call inherits, {fault}");
            self.refusal = Some(Code::InvalidArgument.error(message));
        }
    }

    /// The skill that it is most likely to get. Without one, it is the start of its intent.
    pub fn skill(&self) -> &str {
        let intent = &self.record.intent;
        self.placement.choices.first().map_or(&intent[..intent.floor_char_boundary(256)], |choice| &choice.skill)
    }

    /// What it counts for against the limit on waiting bytes.
    pub fn bytes(&self) -> usize {
        self.payload.text().len() + self.record.intent.len()
    }
}
