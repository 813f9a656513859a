//! A request to cancel a call.

use super::{CallKey, derived_keys::is_derived};

/// Who cancels, and which calls that may stop.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cancel {
    pub by: String,
    /// Somebody else's call is refused.
    pub own_only: bool,
    /// A key that has no call is `NOT_FOUND`, and stays free.
    pub existing_only: bool,
    /// The canceller is a run, and a call that anybody else wants goes on without it.
    pub unless_shared: bool,
    /// If not empty, the canceller is the call with this key, and a call that was not made for that one goes on.
    pub for_parent: String,
    /// A call that has started, or that anybody else wants, goes on. Any other is dropped, and its key is free again.
    pub unstarted_only: bool,
    /// The parent has ended. Its own wait for the call no longer counts, even if its hang-up is still on its way.
    pub parent_has_ended: bool,
}

impl Cancel {
    /// What a parent does to a nested call that it no longer waits for.
    pub fn of_unstarted_child(parent: &CallKey) -> Self {
        Self { for_parent: parent.text.to_string(), unstarted_only: true, existing_only: true, ..Self::default() }
    }

    /// The same, for a parent that has succeeded or failed.
    pub fn of_ended_parents_child(parent: &CallKey) -> Self {
        Self { parent_has_ended: true, ..Self::of_unstarted_child(parent) }
    }

    /// What a parent that was cancelled, or has timed out, does to its nested call with this key.
    pub fn of_stopped_parents_child(parent: &CallKey, child_key: &str) -> Self {
        // A key of the user's own may be meant for other work, and is not cancelled in advance.
        Self { for_parent: parent.text.to_string(), existing_only: !is_derived(child_key), ..Self::default() }
    }
}
