//! JSON as JavaScript and Python write it: with halves of surrogate pairs, and with `NaN` and `Infinity`.

use reach_json::Limits;

const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
const ESCAPE_BYTES: usize = "\\u0000".len();

/// The text as strict JSON, if it is JSON at all. Half of a pair becomes U+FFFD, and what is no number becomes null.
pub fn repair(text: &str) -> Option<String> {
    let mut rest = text.trim_start_matches('\u{feff}').trim();
    let mut repaired = String::with_capacity(rest.len());
    let mut is_in_string = false;
    while let Some(at) =
        rest.find(|c| if is_in_string { matches!(c, '"' | '\\') } else { matches!(c, '"' | 'N' | 'I' | '-') })
    {
        repaired.push_str(&rest[..at]);
        rest = &rest[at..];
        is_in_string ^= rest.starts_with('"');
        let (length, replacement) = match NOT_NUMBERS.iter().find(|word| rest.starts_with(**word)) {
            Some(word) => (word.len(), Some("null")),
            None if rest.starts_with('\\') => escape(rest),
            None => (1, None),
        };
        repaired.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    repaired.push_str(rest);
    reach_json::check(&repaired, Limits::NONE).ok().map(|()| repaired)
}

/// How many bytes of the escape at the start of `text` to pass, and what to write in their place.
fn escape(text: &str) -> (usize, Option<&'static str>) {
    let unit_at = |at: usize| u16::from_str_radix(text.get(at..at + ESCAPE_BYTES)?.strip_prefix("\\u")?, 16).ok();
    match (unit_at(0), unit_at(ESCAPE_BYTES)) {
        (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (2 * ESCAPE_BYTES, None),
        (Some(0xd800..=0xdfff), _) => (ESCAPE_BYTES, Some("\\ufffd")),
        _ => (text.ceil_char_boundary(2), None),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn only_what_is_not_json_changes() {
        let cases = [
            (
                r#"["a\ud83d", "\ud83d\ude00", "\ude00\ud83d", "\\ud83d"]"#,
                r#"["a\ufffd", "\ud83d\ude00", "\ufffd\ufffd", "\\ud83d"]"#,
            ),
            (r#"{"NaN": NaN, "\"": [-Infinity, -1e-5, Infinity]}"#, r#"{"NaN": null, "\"": [null, -1e-5, null]}"#),
        ];
        for (text, expected) in cases {
            assert_eq!(repair(text).as_deref(), Some(expected));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_is_accepted_can_be_parsed(inside in r#"(\\ud83d|\\ude00|\\|\\u|"|,|NaN|é|-){0,8}"#) {
            if let Some(repaired) = repair(&format!("[\"{inside}\"]")) {
                prop_assert!(serde_json::from_str::<serde_json::Value>(&repaired).is_ok(), "{repaired}");
            }
        }
    }
}
