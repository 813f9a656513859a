//! Task graphs: what makes one valid, how a node's input is bound, the life of a run, and the times of a schedule. No I/O
//! and no clock.

mod binding;
mod check;
mod condition;
mod doc;
mod graph;
mod history;
mod limits;
mod on_failure;
mod order;
mod replay;
mod run;
mod saving;
mod schedule;
mod source;
mod submission;
mod suggest;
mod tolerance;

pub use check::call_of;
pub use doc::Doc;
pub use graph::Graph;
pub use history::{Claim, History, Job, NodeHistory};
pub use limits::Limits;
pub use on_failure::FailedRun;
pub use replay::{Replay, ReplayedItems};
pub use run::{Claimer, Command, Effect, Event, Retry, Run, Shapes};
pub use saving::{certain_intents, check_saved_name, endless_recursion, skill_of};
pub use schedule::Schedule;
pub use submission::{read, read_added_nodes};
