//! A mapping's source: an ancestor's id, `input` or `item`, and then JSONPath.
//!
//! The steps that pick one value are read here, since they also take names such as `first-name` and need no parsed copy
//! of the data. From the first wildcard, slice or filter on, the rest is RFC 9535's, and gives a list.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use reach_json::{Kind, array, clip};
use serde_json_path::{JsonPath, PathElement};

use crate::Doc;

#[derive(Clone, Debug)]
pub struct Source {
    pub text: String,
    pub root: Root,
    /// The steps that pick one value, each with its offset in `text`.
    steps: Vec<(usize, Selector)>,
    /// The JSONPath that follows those steps, with its offset in `text`.
    rest: Option<(usize, Arc<JsonPath>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Root {
    Input,
    Item,
    Node(usize),
}

#[derive(Clone, Debug, PartialEq)]
enum Selector {
    Field(String),
    Item(i64),
}

/// What a source finds.
pub enum Found<'a> {
    One(&'a Doc),
    /// A list, as JSON.
    Many(Arc<str>),
}

/// The first few steps of a JSONPath.
struct PathPrefix {
    /// Where they end in the source's text.
    end: usize,
    path: JsonPath,
}

const MAX_BYTES: usize = 1024;
/// The path library parses nested filters in exponential time.
const MAX_NESTING: usize = 5;

impl Source {
    /// The error completes a sentence about the source. `advice` is given a word that is no id.
    pub fn parse(
        text: &str,
        ids: &HashMap<String, usize>,
        advice: impl FnOnce(&str) -> String,
    ) -> Result<Self, String> {
        let text = text.trim();
        if text.len() > MAX_BYTES {
            return Err(format!("is longer than {MAX_BYTES} bytes"));
        }
        let Some((root, mut at)) = parse_root(text, ids) else {
            let first = text.split(['.', '[']).next().unwrap_or_default();
            if first.is_empty() {
                return Err(format!(
                    "must be one source that starts with an ancestor's id, `input` or `item`, not `{}`",
                    clip(text, 60)
                ));
            }
            return Err(format!("must start with an ancestor's id, `input` or `item`, not `{first}`{}", advice(first)));
        };
        let mut steps = Vec::new();
        while let Some((pick, length)) = parse_selector(&text[at..]) {
            steps.push((at, pick));
            at += length;
        }
        let rest = if at < text.len() { Some((at, Arc::new(parse_json_path(&text[at..])?))) } else { None };
        Ok(Self { text: text.to_owned(), root, steps, rest })
    }

    /// The error is a sentence that says what was there.
    pub fn find<'a>(&self, root: &'a Doc) -> Result<Found<'a>, String> {
        let mut here = root;
        for (at, pick) in &self.steps {
            let next = match pick {
                Selector::Field(name) => here.get(name),
                Selector::Item(index) => here.item(*index),
            };
            here = next.ok_or_else(|| self.finds_nothing(*at, here))?;
        }
        let Some((at, path)) = &self.rest else { return Ok(Found::One(here)) };
        // No other job reads this item, so the result is not cached.
        if self.root == Root::Item {
            return self.search(*at, path, here, &serde_json::from_str(here.text())).map(Found::Many);
        }
        let forms = here.forms();
        let search = || self.search(*at, path, here, forms.parsed.get_or_init(|| serde_json::from_str(here.text())));
        let mut cache = forms.found.lock();
        let list = cache.entry(self.text.clone()).or_insert_with(search).clone()?;
        Ok(Found::Many(list))
    }

    /// Whether it has a JSONPath, whose cost grows with the value that it searches.
    pub fn searches(&self) -> bool {
        self.rest.is_some()
    }

    fn finds_nothing(&self, at: usize, there: &Doc) -> String {
        format!("`{}` finds nothing: `{}` is {}", self.text, &self.text[..at], there.describe())
    }

    /// The list of what `path`, which starts at `at` in the text, finds in a value.
    fn search(
        &self,
        at: usize,
        path: &JsonPath,
        doc: &Doc,
        parsed: &serde_json::Result<serde_json::Value>,
    ) -> Result<Arc<str>, String> {
        let value = parsed.as_ref().map_err(|error| format!("`{}` cannot be searched: {error}", &self.text[..at]))?;
        let found = query(path, doc, value);
        if found.is_empty() {
            self.check_empty_result(at, doc, value)?;
        }
        Ok(array(found.iter().map(|doc| doc.text())).into())
    }

    /// Decides whether a JSONPath that found nothing is a mistake, by the first of its steps that found nothing.
    fn check_empty_result(&self, at: usize, doc: &Doc, value: &serde_json::Value) -> Result<(), String> {
        let prefixes = self.path_prefixes(at);
        let first_empty = prefixes.partition_point(|prefix| !prefix.path.query(value).is_empty());
        let last_found = &prefixes[first_empty - 1];
        let step_end = prefixes.get(first_empty).map_or(self.text.len(), |prefix| prefix.end);
        let step = &self.text[last_found.end..step_end];
        let reached = query(&last_found.path, doc, value);
        let Some(first) = reached.first() else { return Ok(()) };
        if reached.iter().any(|doc| may_find_nothing(step, doc)) {
            return Ok(());
        }
        if last_found.end == at {
            return Err(self.finds_nothing(at, first));
        }
        let before = &self.text[..last_found.end];
        Err(format!("`{}` finds nothing: the first of `{before}` is {}", self.text, first.describe()))
    }

    /// The prefixes of the JSONPath that starts at `at`, shortest first. The first has no steps.
    fn path_prefixes(&self, at: usize) -> Vec<PathPrefix> {
        let step_starts = self.text[at..].match_indices(['.', '[']).map(|(offset, _)| at + offset);
        let ends = std::iter::once(at).chain(step_starts.filter(|start| *start > at));
        let mut prefixes = Vec::new();
        for end in ends {
            // A dot or a bracket inside a filter starts no step, and the text before it does not parse.
            if let Ok(path) = JsonPath::parse(&format!("${}", &self.text[at..end])) {
                prefixes.push(PathPrefix { end, path });
            }
        }
        prefixes
    }
}

impl<'a> Found<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        match self {
            Self::One(doc) => doc.text().into(),
            Self::Many(list) => list.to_string().into(),
        }
    }
}

/// The sources of a list that was written as text, as `"[a.x, b.x]"` is. `None` if `text` is no such list.
pub fn split_list(text: &str) -> Option<Vec<&str>> {
    let inside = text.trim().strip_prefix('[')?.strip_suffix(']')?;
    let mut sources = Vec::new();
    let mut start = 0;
    let mut depth = 0_usize;
    let mut open_quote = None;
    let mut is_escaped = false;
    for (at, c) in inside.char_indices() {
        match (open_quote, c) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(quote), _) if c == quote => open_quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => open_quote = Some(c),
            (None, '[' | '(') => depth += 1,
            (None, ']' | ')') => depth = depth.checked_sub(1)?,
            (None, ',') if depth == 0 => {
                sources.push(&inside[start..at]);
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    sources.push(&inside[start..]);
    let unquoted = sources.into_iter().map(|source| source.trim().trim_matches(['\'', '"']));
    Some(unquoted.filter(|source| !source.is_empty()).collect())
}

/// The step at the start of `text`, and its length, if it picks one value.
fn parse_selector(text: &str) -> Option<(Selector, usize)> {
    if let Some(rest) = text.strip_prefix('.') {
        let name = &rest[..rest.find(['.', '[']).unwrap_or(rest.len())];
        let plain = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "*]()?,'\"".contains(c));
        return plain.then(|| (Selector::Field(name.to_owned()), 1 + name.len()));
    }
    let rest = text.strip_prefix('[')?;
    // A quoted name may itself contain `]`, so each one is tried as the end.
    for (end, _) in rest.match_indices(']') {
        let inside = rest[..end].trim();
        let length = end + "[]".len();
        if let Some(name) = unquote(inside) {
            return Some((Selector::Field(name), length));
        }
        if let Ok(index) = inside.parse::<i64>() {
            return Some((Selector::Item(index), length));
        }
    }
    None
}

/// The content of a string in single or double quotes.
fn unquote(text: &str) -> Option<String> {
    let single_quoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let Some(content) = single_quoted else { return serde_json::from_str(text).ok() };
    let has_unescaped_quote = content.replace("\\'", "").contains('\'');
    if has_unescaped_quote {
        return None;
    }
    let escaped_for_json = content.replace("\\'", "'").replace('"', "\\\"");
    serde_json::from_str(&format!("\"{escaped_for_json}\"")).ok()
}

/// The root at the start of `text`, and its length. An id may contain dots and brackets, so the longest match wins.
fn parse_root(text: &str, ids: &HashMap<String, usize>) -> Option<(Root, usize)> {
    let ends = text.match_indices(['.', '[']).map(|(at, _)| at).chain([text.len()]);
    ends.rev().find_map(|end| match &text[..end] {
        "input" => Some((Root::Input, end)),
        "item" => Some((Root::Item, end)),
        id => ids.get(id).map(|node| (Root::Node(*node), end)),
    })
}

/// Parses a JSONPath that has no leading `$`. The error completes a sentence about the source.
fn parse_json_path(text: &str) -> Result<JsonPath, String> {
    let mut depth = 0_usize;
    for c in text.chars() {
        match c {
            '[' | '(' => depth += 1,
            ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING {
            return Err(format!("has brackets more than {MAX_NESTING} deep"));
        }
    }
    JsonPath::parse(&format!("${text}"))
        .map_err(|error| format!("is not valid JSONPath from `{}` on: {}", clip(text, 60), error.message()))
}

/// What `path` finds in `doc`, of which `parsed` is a copy. The copy has lost the spelling of numbers, so it only gives
/// the location of each match.
fn query<'a>(path: &JsonPath, doc: &'a Doc, parsed: &serde_json::Value) -> Vec<&'a Doc> {
    let follow = |parent: &'a Doc, step: &PathElement<'_>| match step {
        PathElement::Name(name) => parent.get(name),
        PathElement::Index(index) => parent.item(*index as i64),
    };
    path.query_located(parsed).locations().filter_map(|location| location.iter().try_fold(doc, follow)).collect()
}

/// Whether a step may rightly find nothing in `doc`. A wildcard, a slice or a filter may, and so may a descent into
/// something empty. Anything else is taken for a misspelled name.
fn may_find_nothing(step: &str, doc: &Doc) -> bool {
    if !matches!(doc.kind(), Kind::Array | Kind::Object) {
        return false;
    }
    let is_wildcard_or_slice = !step.contains(['"', '\'']) && step.contains(['*', ':']);
    let is_filter = step.contains('?');
    is_wildcard_or_slice || is_filter || (step.starts_with("..") && doc.len() == 0)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const DATA: &str = r#"{"items": [{"n": 1.50, "t": "a"}, {"n": 18446744073709551617}], "a-b": {"x.y": null}, "none": [], "hollow": [{"in": []}]}"#;

    fn find(text: &str) -> Result<String, String> {
        let ids = [("a".to_owned(), 0), ("a.b".to_owned(), 1)].into();
        Source::parse(text, &ids, |word| reach_json::did_you_mean(word, ["input"]))?
            .find(&Doc::new(DATA))
            .map(|found| found.text().into_owned())
    }

    #[test]
    fn a_source_finds_values_as_they_were_written() {
        let cases = [
            ("a.items[0].n", "1.50"),
            ("a.b.items[-1]['n']", "18446744073709551617"),
            ("input.items[*].n", "[1.50,18446744073709551617]"),
            (r#"item.a-b["x.y"]"#, "null"),
            ("a..t", r#"["a"]"#),
            ("a.none[*].t", "[]"),
            ("a.items[?@.t == 'z']", "[]"),
            ("a.items[?@.t == 'z'].n", "[]"),
            ("a.items[5:].n", "[]"),
            ("a.hollow[*].in[*].n", "[]"),
        ];
        for (source, expected) in cases {
            assert_eq!(find(source).as_deref(), Ok(expected), "{source}");
        }
    }

    #[test]
    fn a_bad_source_says_what_was_there() {
        let cases = [
            ("a.itmes", "`a` is an object with `items`, `a-b`, `none`"),
            ("a.items[2]", "`a.items` is a list of 2"),
            ("a.items[*].title", "the first of `a.items[*]` is an object with `n`, `t`"),
            ("a.items[:1].title", "the first of `a.items[:1]` is an object with `n`, `t`"),
            ("a.items[?@.t == 'a'].title", "is an object with `n`, `t`"),
            ("a.items[0].n[*]", "`a.items[0].n` is"),
            ("imput.x", "did you mean `input`?"),
            ("a.items[", "is not valid JSONPath"),
            ("a[?@[?@[?@[?@[?@[?@]]]]]]", "more than 5 deep"),
        ];
        for (source, expected) in cases {
            let message = find(source).unwrap_err();
            assert!(message.contains(expected), "{source}: {message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 20_000, ..ProptestConfig::default() })]

        #[test]
        fn a_field_of_any_name_is_found_in_brackets(name in r#"(\PC|[\]\['"\\. *\n]){0,6}"#) {
            let quoted = reach_json::quote(&name);
            let source = Source::parse(&format!("input[{quoted}][-1]"), &HashMap::new(), |_| String::new());
            let doc = Doc::new(&*format!("{{{quoted}: [0, 1.0]}}"));
            prop_assert_eq!(source.and_then(|source| Ok(source.find(&doc)?.text().into_owned())), Ok("1.0".into()));
        }

        #[test]
        fn any_text_is_refused_or_finds_json(rest in r#"(\.|\[|\]|\*|items|n|'|"|\\|\?|@|0|-1|:|,|财| |\.items|\[\*\]|\.\.|\[0\]|\[\?@\.t|==|\(|\)|\$|99999999999999999999){0,10}"#) {
            if let Ok(found) = find(&format!("a{rest}")) {
                prop_assert_eq!(reach_json::check(&found, reach_json::Limits::PAYLOAD), Ok(()));
            }
        }
    }
}
