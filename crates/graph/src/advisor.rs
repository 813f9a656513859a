//! Suggests ids for misspelled ones, with a bounded amount of work for a whole graph.

use std::collections::HashMap;

/// How many pairs of letters may be compared.
const WORK: usize = 4_000_000;

pub struct Advisor {
    id_bytes: usize,
    work_left: usize,
}

impl Advisor {
    pub fn new(ids: &HashMap<String, usize>) -> Self {
        Self { id_bytes: ids.keys().map(String::len).sum(), work_left: WORK }
    }

    /// A clause that names the nearest of `ids` and `others`, or nothing once the work is spent.
    pub fn advise(&mut self, word: &str, ids: &HashMap<String, usize>, others: &[&str]) -> String {
        let Some(left) = self.work_left.checked_sub((word.len() + 1) * self.id_bytes) else { return String::new() };
        self.work_left = left;
        reach_json::did_you_mean(word, ids.keys().map(String::as_str).chain(others.iter().copied()))
    }
}
