//! The sizes of gRPC messages and statuses.

/// The largest gRPC message that a server reads by default. It is above every limit on what a message holds, so that
/// a value past its own limit is refused by name, and its stream is unharmed.
pub const MAX_FRAME_BYTES: usize = 128 << 20;

/// A sender stops adding to a batch at this size, so that clients with gRPC's default limit of 4 MiB can read it.
pub const BATCH_BYTES: usize = 1 << 20;

/// The request header by which a client asks for long errors whole. Without it, one that would not fit a stock proxy
/// is [shortened](crate::Error::shortened). With `1`, the client reads a status of any size. With `body`, it reads
/// [`ERROR_IN_BODY`], which passes any proxy.
pub const WHOLE_ERRORS: &str = "reach-whole-errors";

/// The response header that marks an answer whose one message is a `google.rpc.Status` with the whole error.
pub const ERROR_IN_BODY: &str = "reach-error-in-body";

/// The most bytes of headers that an answer has otherwise. By default, nginx takes 4 KiB.
pub const STOCK_HEADER_BYTES: usize = 3500;

/// The most header bytes that the services read, and so the largest status.
pub const MAX_HEADER_BYTES: u32 = 1 << 20;

/// Gives a generated client or server the message limits that Reach uses in place of gRPC's 4 MiB.
#[macro_export]
macro_rules! with_message_limits {
    (server $server:expr) => {
        $server.max_decoding_message_size($crate::MAX_FRAME_BYTES)
    };
    (client $client:expr) => {
        $client.max_decoding_message_size(usize::MAX)
    };
}
