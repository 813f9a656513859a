//! Which skill an intent goes to, and which of its agents a payload fits. It reads no clock and knows nothing of load.

mod catalogue;
mod payload;

pub use catalogue::{Catalogue, Offer, Pool, Terms};
pub use payload::Payload;
