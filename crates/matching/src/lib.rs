//! Which skill an intent goes to, and which of its agents a payload fits. It reads no clock, knows nothing of load, and
//! runs no model: vectors are given to it.

mod catalogue;
mod index;
mod payload;
mod probes;
mod ranking;
mod words;

pub use catalogue::{Catalogue, Offer, Pool, Terms};
pub use index::Index;
pub use payload::Payload;
pub use ranking::{Input, Ranking, Weights};
pub use words::{confusable, spelled_like_a_name};
