//! Users' JSON and YAML. A value is kept as text from end to end, so that digits, escapes and key order arrive as they
//! were sent. Nothing here does I/O.

mod fault;
mod fingerprint;
mod repeats;
mod spelling;
mod text;
mod tree;
mod yaml;

pub use fault::{Fault, Faults, child_place};
pub use fingerprint::Fingerprinter;
pub use repeats::is_plain_json;
pub use spelling::{did_you_mean, is_misspelling, nearest, suggestion};
pub use text::{Invalid, Limits, array, check, clip, is_empty_object, object, quote};
pub use tree::{Kind, Tree};
pub use yaml::{locate, to_json, to_json_with_words};
