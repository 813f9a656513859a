//! Finds out whether a nested call's wait for a turn would never end.
//!
//! A holder of a turn waits for every queue in which one of its nested calls waits, at any depth. A queue is stuck if all
//! of its turns are held, and each holder waits for a queue that is stuck. Only a new wait can make it so, since a call
//! that has just taken its turn waits for nothing.

use std::collections::{HashMap, HashSet};

use super::QueueId;

/// The queues that can be reached from one, by way of their holders' waits.
#[derive(Default)]
pub struct Waits {
    /// For each queue whose turns are all held: the queues that each holder waits for.
    pub full_queues: HashMap<QueueId, Vec<Vec<QueueId>>>,
}

impl Waits {
    pub fn is_stuck(&self, queue: &QueueId) -> bool {
        let mut stuck: HashSet<_> = self.full_queues.keys().collect();
        loop {
            let holder_can_end = |waits: &Vec<QueueId>| !waits.iter().any(|awaited| stuck.contains(awaited));
            let can_move = |queue: &&QueueId| self.full_queues[*queue].iter().any(holder_can_end);
            let moving: Vec<_> = stuck.iter().copied().filter(can_move).collect();
            if moving.is_empty() {
                return stuck.contains(queue);
            }
            for queue in moving {
                stuck.remove(queue);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each queue is a letter, and each of its holders is the letters that it waits for.
    fn is_a_stuck(queues: &[(&str, &[&str])]) -> bool {
        let holder = |waits: &&str| waits.bytes().map(|queue| vec![queue]).collect();
        let queue =
            |(name, holders): &(&str, &[&str])| (name.as_bytes().to_vec(), holders.iter().map(holder).collect());
        Waits { full_queues: queues.iter().map(queue).collect() }.is_stuck(&b"a".to_vec())
    }

    #[test]
    fn a_queue_is_stuck_only_if_no_holder_can_end() {
        assert!(is_a_stuck(&[("a", &["a"])]));
        assert!(is_a_stuck(&[("a", &["b"]), ("b", &["a"])]));
        assert!(is_a_stuck(&[("a", &["a", "cb"]), ("b", &["a"]), ("c", &[""])]));
        assert!(!is_a_stuck(&[("a", &["a", ""])]));
        assert!(!is_a_stuck(&[("a", &["b"]), ("b", &["a", "c"]), ("c", &[""])]));
        assert!(!is_a_stuck(&[("a", &["z"])]));
    }
}
