//! JSON text that is split into its parts on first use. The parts are kept, so a thousand nodes can read one large
//! output at the cost of one.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, OnceLock},
};

use cel::common::value::Val;
use parking_lot::Mutex;
use reach_json::{Kind, Tree, clip};

/// A valid JSON value, exactly as it was written.
#[derive(Debug)]
pub struct Doc {
    source: Arc<str>,
    range: Range<usize>,
    parts: OnceLock<Box<Parts>>,
    forms: OnceLock<Box<Forms>>,
}

/// The value in the forms that libraries want. Each is made once a run, however many nodes and items read it.
#[derive(Debug, Default)]
pub(crate) struct Forms {
    /// For conditions.
    pub cel: OnceLock<Box<dyn Val>>,
    /// For JSONPath.
    pub parsed: OnceLock<serde_json::Result<serde_json::Value>>,
    /// The list that each source with a JSONPath has found here, by the source's text.
    pub found: Mutex<HashMap<String, Result<Arc<str>, String>>>,
}

#[derive(Debug)]
struct Parts {
    /// An object's fields, or an array's items with no names.
    list: Vec<(Box<str>, Doc)>,
    index: OnceLock<HashMap<Box<str>, usize>>,
}

/// Up to this many fields, a scan is quicker than building an index.
const SCANNED_FIELDS: usize = 16;

impl Default for Doc {
    /// An empty object.
    fn default() -> Self {
        Self::new("{}")
    }
}

impl Doc {
    /// Wraps valid JSON text.
    pub fn new(source: impl Into<Arc<str>>) -> Self {
        let source = source.into();
        Self { range: 0..source.len(), source, parts: OnceLock::new(), forms: OnceLock::new() }
    }

    /// The value as written.
    pub fn text(&self) -> &str {
        &self.source[self.range.clone()]
    }

    pub(crate) fn kind(&self) -> Kind {
        Tree::new(self.text()).kind()
    }

    /// An object's fields. Empty for another kind.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&str, &Doc)> {
        let list = if self.kind() == Kind::Object { &self.parts().list[..] } else { &[] };
        list.iter().map(|(name, value)| (&**name, value))
    }

    /// An object's field. If the name is repeated, the last one counts.
    pub(crate) fn get(&self, name: &str) -> Option<&Doc> {
        if self.kind() != Kind::Object {
            return None;
        }
        let Parts { list, index } = self.parts();
        let position = if list.len() <= SCANNED_FIELDS {
            list.iter().rposition(|(key, _)| **key == *name)?
        } else {
            let index = index.get_or_init(|| list.iter().map(|(key, _)| key.clone()).zip(0..).collect());
            *index.get(name)?
        };
        let (_, value) = &list[position];
        Some(value)
    }

    /// How many fields or items it has.
    pub(crate) fn len(&self) -> usize {
        self.parts().list.len()
    }

    /// An array's item. A negative index counts from the end.
    pub(crate) fn item(&self, index: i64) -> Option<&Doc> {
        if self.kind() != Kind::Array {
            return None;
        }
        let list = &self.parts().list;
        let index = if index < 0 { index + list.len() as i64 } else { index };
        list.get(usize::try_from(index).ok()?).map(|(_, item)| item)
    }

    /// What it is, for a message.
    pub(crate) fn describe(&self) -> String {
        match self.kind() {
            Kind::Object if self.len() > 0 => {
                let names: Vec<_> = self.fields().take(20).map(|(name, _)| format!("`{}`", clip(name, 60))).collect();
                format!("an object with {}{}", names.join(", "), if self.len() > 20 { " and more" } else { "" })
            }
            Kind::Array => format!("a list of {}", self.len()),
            Kind::Null => "null".to_owned(),
            kind => format!("{kind}, {}", clip(self.text().trim(), 80)),
        }
    }

    pub(crate) fn forms(&self) -> &Forms {
        self.forms.get_or_init(Box::default)
    }

    fn parts(&self) -> &Parts {
        self.parts.get_or_init(|| {
            let tree = Tree::new(self.text());
            let mut list: Vec<(Box<str>, Doc)> = Vec::with_capacity(tree.fields().len() + tree.items().len());
            for (name, value) in tree.fields() {
                list.push((name.into(), self.part(value.text())));
            }
            for item in tree.items() {
                list.push((Box::default(), self.part(item.text())));
            }
            Box::new(Parts { list, index: OnceLock::new() })
        })
    }

    /// A value that shares this one's memory. `text` must be a slice of this one's text.
    fn part(&self, text: &str) -> Self {
        let start = text.as_ptr().addr() - self.source.as_ptr().addr();
        let range = start..start + text.len();
        Self { source: self.source.clone(), range, parts: OnceLock::new(), forms: OnceLock::new() }
    }
}
