//! The topics of the bus that more than one service uses.

/// Carries the routers' `SlotReport`s.
pub const SLOTS: &str = "slots";

/// Woken when the directory of agents has changed.
pub const DIRECTORY: &str = "directory";

/// Woken when a member's inbox gains something.
pub fn inbox(team: &str, member: &str) -> String {
    format!("inbox/{team}/{member}")
}

/// The parts of a team whose changes a page can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "their names say it all")]
pub enum Part {
    Agents,
    Requests,
    Calls,
    Runs,
    Graphs,
}

impl Part {
    /// Every part.
    pub const ALL: [Self; 5] = [Self::Agents, Self::Requests, Self::Calls, Self::Runs, Self::Graphs];

    /// The part as users see it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Agents => "agents",
            Self::Requests => "requests",
            Self::Calls => "calls",
            Self::Runs => "runs",
            Self::Graphs => "graphs",
        }
    }
}

/// Woken when a part of a team has changed.
pub fn changes(team: &str, part: Part) -> String {
    ["changes", part.name(), team].join("/")
}
