//! What is known of one agent id.

use reach_proto::{
    ids::{ConnectionId, Epoch, RouterId},
    internal::Presence,
    time::Micros,
    v1::{Card, StopReason},
};

use super::Policy;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentRecord {
    /// Absent once the agent is removed.
    pub card: Option<Card>,
    pub epoch: Epoch,
    pub process_id: String,
    pub presence: Presence,
    /// The router that has, or had, its latest stream.
    pub router_id: RouterId,
    pub connection: ConnectionId,
    pub via_gateway: bool,
    pub heartbeat_timeout_ms: i64,
    /// Set if the process said goodbye or was removed, and may not come back.
    pub barred: StopReason,
    pub updated_at: Micros,
    pub revision: i64,
    /// What watchers have been told. It lags behind a departure, in case the agent returns.
    pub announced: Presence,
    pub announced_revision: i64,
    /// When watchers are to be told of a departure.
    pub announce_at: Option<Micros>,
    /// Who removed it by force.
    pub removed_by: String,
    /// The number that its process gave its latest stream, or 0 if it numbers none.
    pub stream_number: i64,
}

impl AgentRecord {
    /// When a departure is to be announced, a card forgotten, or the record of a removal deleted.
    pub fn due_at(&self, policy: &Policy) -> Option<Micros> {
        if self.announce_at.is_some() || self.presence.is_live() {
            return self.announce_at;
        }
        Some(self.updated_at + policy.card_retention)
    }

    /// Roughly how many bytes it adds to an answer.
    pub fn bytes(&self) -> usize {
        100 + self.card.as_ref().map_or(0, prost::Message::encoded_len)
    }
}
