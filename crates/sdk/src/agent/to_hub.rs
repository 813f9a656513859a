//! The messages that an agent sends on its stream. Several may share one frame.

use prost::Message;
use reach_proto::v1::{self, ConnectRequest};
use tokio::sync::OwnedSemaphorePermit;

/// One thing to tell the hub.
pub enum ToHub {
    Heartbeat,
    /// The attempt with this id has started.
    Started(String),
    /// The permit is the report's share of its attempt's budget. It goes back once the report is in a frame.
    Progress(v1::AttemptProgress, OwnedSemaphorePermit),
    Output(v1::Output),
    Entry(Box<v1::EntryRequest>),
    Lending(v1::Lending),
    Result(v1::AttemptResult),
    Bid(v1::Bid),
    Drain,
    Goodbye,
    /// Asks whether the agent still counts as alive. The hub answers with the same number.
    Confirm(i64),
}

impl ToHub {
    /// Puts the message in a frame, and gives the bytes that it counts for in the frame's size.
    pub fn add_to(self, frame: &mut ConnectRequest) -> usize {
        match self {
            Self::Started(id) => frame.started.push_mut(id).len(),
            Self::Progress(progress, _permit) => frame.progress.push_mut(progress).encoded_len(),
            Self::Output(output) => frame.output.push_mut(output).encoded_len(),
            Self::Entry(request) => frame.entries.push_mut(*request).encoded_len(),
            Self::Lending(lending) => frame.lending.push_mut(lending).encoded_len(),
            Self::Result(result) => frame.results.push_mut(result).encoded_len(),
            Self::Bid(bid) => frame.bids.push_mut(bid).encoded_len(),
            // Any frame is a heartbeat, even an empty one.
            Self::Heartbeat => 0,
            Self::Confirm(number) => {
                frame.confirm = number;
                0
            }
            Self::Drain => {
                frame.drain = true;
                0
            }
            Self::Goodbye => {
                frame.goodbye = Some(v1::Goodbye { shutdown: true });
                0
            }
        }
    }
}
