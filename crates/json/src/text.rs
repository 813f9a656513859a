//! Checks JSON text, and builds more of it from parts without parsing them.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// How large and how deep a value may be.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most bytes of text.
    pub bytes: usize,
    /// The most levels of arrays and objects.
    pub depth: usize,
}

impl Limits {
    /// The defaults for a payload or a result.
    pub const PAYLOAD: Self = Self { bytes: 16 << 20, depth: 100 };
    /// For text whose parts are held to their own limits later.
    pub const NONE: Self = Self { bytes: usize::MAX, depth: usize::MAX };
}

/// Why text is not an acceptable value. Each message completes a sentence that starts with the value's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    /// It is past [`Limits::bytes`], which is the field.
    #[error("is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// It is past [`Limits::depth`], which is the field.
    #[error("is nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    /// It cannot be parsed.
    #[error("is not valid {language}: {cause}")]
    Syntax {
        /// `JSON` or `YAML`.
        language: &'static str,
        /// What the parser found, and where.
        cause: String,
    },
}

/// Checks that `text` is one JSON value within `limits`.
pub fn check(text: &str, limits: Limits) -> Result<(), Invalid> {
    if text.len() > limits.bytes {
        return Err(Invalid::TooLarge(limits.bytes));
    }
    if deeper_than(text, limits.depth) {
        return Err(Invalid::TooDeep(limits.depth));
    }
    match serde_json::from_str(text) {
        Ok(IgnoredAny) => Ok(()),
        Err(error) => Err(Invalid::Syntax { language: "JSON", cause: error.to_string() }),
    }
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serializes")
}

/// Whether JSON text is `{}`, with any spaces. It reads no further than it must.
pub fn is_empty_object(text: &str) -> bool {
    text.bytes().filter(|byte| !byte.is_ascii_whitespace()).eq(*b"{}")
}

/// An object made of names and values that are already JSON text.
pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut out = String::from("{");
    for (index, (name, value)) in fields.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        out.push_str(&quote(name));
        out.push(':');
        out.push_str(value);
    }
    out + "}"
}

/// An array made of values that are already JSON text.
pub fn array(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut out = String::from("[");
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        out.push_str(item.as_ref());
    }
    out + "]"
}

/// The start of `text`, at most `bytes` long, for a message. An ellipsis marks a cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]).into() }
}

fn deeper_than(text: &str, limit: usize) -> bool {
    // Text with few opening brackets cannot be too deep. Counting them is much faster than the scan below.
    if text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() <= limit {
        return false;
    }
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if in_string => {
                // Skip the escaped byte, which may be a quote.
                bytes.next();
            }
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string && depth == limit => return true,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_exact_and_brackets_in_strings_do_not_count() {
        let limits = Limits { bytes: 20, depth: 2 };
        assert_eq!(check("[[1],[2]]", limits), Ok(()));
        assert_eq!(check(r#"["[[[\"[[["]"#, limits), Ok(()));
        assert_eq!(check("[[[1]]]", limits), Err(Invalid::TooDeep(2)));
        assert_eq!(check(&"1".repeat(20), limits), Ok(()));
        assert_eq!(check(&"1".repeat(21), limits), Err(Invalid::TooLarge(20)));
        for text in ["", "{", "1 2", "NaN"] {
            assert!(matches!(check(text, limits), Err(Invalid::Syntax { .. })), "{text}");
        }
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("财经", 4), "财…");
        assert_eq!(clip("财经", 6), "财经");
    }
}
