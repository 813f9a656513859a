//! What the calls of one router share. Each part owns its data, and changes it only through its own methods.

pub mod agents;
pub mod backlogs;
pub mod directory;
pub mod outages;
pub mod peers;
pub mod queue;
pub mod slots;
pub mod timers;
pub mod waiting_limits;
