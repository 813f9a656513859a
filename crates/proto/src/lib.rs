//! The contract in `proto/` as Rust: messages, clients and servers, the error codes, and the one mapping to JSON.

mod batching;
pub mod context;
pub mod derived_keys;
pub mod error;
mod generated;
pub mod headers;
pub mod ids;
pub mod json;
pub mod labels;
mod methods;
pub mod names;
pub mod options;
pub mod output;
pub mod paging;
pub mod routes;
mod sizes;
pub mod time;
pub mod topics;
pub mod trace;
pub mod usage;

pub use batching::batched;
pub use error::Code;
pub use generated::{
    DESCRIPTORS, POOL,
    files::v1 as files,
    internal::v1 as internal,
    v1::{self, Error, Json},
};
pub use sizes::{BATCH_BYTES, ERROR_IN_BODY, MAX_FRAME_BYTES, MAX_HEADER_BYTES, STOCK_HEADER_BYTES, WHOLE_ERRORS};
