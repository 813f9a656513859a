//! How many agents a router has too many, and how many of those move at a time.

/// Each move costs an agent a new connection, so small differences are left alone.
const MIN_SURPLUS: usize = 3;
const MAX_MOVES_AT_ONCE: usize = 50;

/// By how much `own` is above the mean of all routers, or 0 if that is not worth any move.
pub fn surplus(own: usize, of_peers: &[usize]) -> usize {
    let total = own + of_peers.iter().sum::<usize>();
    let mean = total.div_ceil(of_peers.len() + 1);
    let surplus = own.saturating_sub(mean);
    if surplus >= MIN_SURPLUS && surplus * 10 > mean { surplus } else { 0 }
}

pub fn moves_at_once(surplus: usize) -> usize {
    (surplus / 5).clamp(MIN_SURPLUS, MAX_MOVES_AT_ONCE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_surplus_counts() {
        let cases: [(usize, &[usize], usize); 6] =
            [(100, &[], 0), (5, &[0], 0), (6, &[0], 3), (105, &[95], 0), (150, &[150, 0], 50), (0, &[100], 0)];
        for (own, of_peers, expected) in cases {
            assert_eq!(surplus(own, of_peers), expected, "{own} beside {of_peers:?}");
        }
    }
}
