//! The topics of the bus that are woken after the tracker's commits.

pub use reach_proto::topics::inbox;
use reach_proto::topics::{Part, changes};

/// Woken when one request ends.
pub fn request(team: &str, req_id: &str) -> String {
    format!("request/{team}/{req_id}")
}

/// Woken when any request of a team is made or ends.
pub fn feed(team: &str) -> String {
    changes(team, Part::Requests)
}

/// Woken when a follower has a new ending to take.
pub fn endings(follower: &str) -> String {
    format!("endings/{follower}")
}
