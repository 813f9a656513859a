//! How many items of a fan-out may fail.

use reach_json::Tree;

/// A share is counted in millionths, so that `7%` of 100 items is exactly 7.
const MILLION: u64 = 1_000_000;

/// A node's `tolerate`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Count(usize),
    Millionths(u64),
}

impl Tolerance {
    /// Reads JSON such as `3` or `"5%"`.
    pub fn parse(json: &str) -> Option<Self> {
        let value = Tree::new(json);
        let text = value.as_str().unwrap_or_else(|| value.text().into());
        let Some(percent) = text.trim().strip_suffix('%') else { return text.trim().parse().ok().map(Self::Count) };
        let percent: f64 = percent.trim().parse().ok()?;
        (0.0..=100.0).contains(&percent).then(|| Self::Millionths((percent * 10_000.0).round() as u64))
    }

    /// How many of `items` may fail. A share is rounded down.
    pub fn of(self, items: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Millionths(share) => (items as u64 * share / MILLION) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_or_a_share_is_read_and_anything_else_is_not() {
        let of_100 = |json| Tolerance::parse(json).map(|tolerance| tolerance.of(100));
        for (json, expected) in [("3", 3), ("0", 0), (r#""7%""#, 7), (r#""29 %""#, 29), (r#""1.9%""#, 1), (r#""4""#, 4)]
        {
            assert_eq!(of_100(json), Some(expected), "{json}");
        }
        for json in ["-1", "0.05", "true", "[]", r#""101%""#, r#""-1%""#, r#""NaN%""#, r#""%""#] {
            assert_eq!(of_100(json), None, "{json}");
        }
    }
}
