//! Task graphs: what makes one valid, how a node's input is bound, and the life of a run. No I/O and no clock.

mod binding;
mod check;
mod condition;
mod doc;
mod graph;
mod history;
mod limits;
mod order;
mod replay;
mod run;
mod source;
mod submission;
mod suggest;

pub use doc::Doc;
pub use graph::Graph;
pub use history::{History, Job, NodeHistory};
pub use limits::Limits;
pub use replay::Replay;
pub use run::{Effect, Event, Retry, Run, Shapes};
pub use submission::read;
