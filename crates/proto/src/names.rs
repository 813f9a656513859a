//! Names, parsed once at the edge. A parsed name is safe in a path, a log line and a SQL text column.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use reach_json::clip;

/// Why text is not a name.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a name: use 1 to 128 bytes, with no spaces, control characters, `/` or `*`")]
pub struct BadName(String);

macro_rules! name {
    ($(#[$doc:meta])* $type:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(Arc<str>);

        impl $type {
            /// Wraps a name that was parsed before it was stored or passed on.
            pub fn stored(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl FromStr for $type {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                check(text).map(Self::stored)
            }
        }

        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name! {
    /// The scope of every row, key and look-up.
    Team
}

name! {
    /// An agent's id, or any other caller's name.
    Name
}

/// The member who is always there to be asked.
pub const LEAD: &str = "lead";
/// Who asks for a gated skill's approval.
pub const HUB: &str = "hub";
/// A handler's `ask` is from this and the name of its skill.
pub const ASKING_CALL_PREFIX: &str = "call:";
/// A saved graph is in the directory under this and its name. Its scheduled runs act under the same.
pub const GRAPH_PREFIX: &str = "graph:";

impl Name {
    /// Parses a member's name. `leader` is another spelling of `lead`.
    pub fn member(text: &str) -> Result<Self, BadName> {
        if text == "leader" { LEAD.parse() } else { text.parse() }
    }

    /// Whether the hub asks under this name, so that no caller may take it.
    pub fn is_reserved(&self) -> bool {
        &**self == HUB || ["run:", ASKING_CALL_PREFIX, GRAPH_PREFIX].iter().any(|prefix| self.starts_with(prefix))
    }

    /// The name of the saved graph `graph_name`, as a member and in the directory.
    pub fn of_graph(graph_name: &str) -> Self {
        Self::stored(&format!("{GRAPH_PREFIX}{graph_name}"))
    }
}

/// Checks the type of a request. The error completes a sentence about it.
pub fn check_request_type(text: &str) -> Result<(), &'static str> {
    let plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    let is_valid = (1..=64).contains(&text.chars().count()) && text.chars().all(plain);
    if is_valid { Ok(()) } else { Err("must be 1 to 64 letters, digits, `_`, `-` and `.`") }
}

/// Checks a skill's name or a node's id, which may hold spaces and `/`. The error completes a sentence about it.
pub fn check_label(text: &str) -> Result<(), &'static str> {
    match text {
        "" => Err("is missing"),
        _ if text.len() > 256 => Err("is longer than 256 bytes"),
        _ if text.contains(char::is_control) => Err("holds a control character"),
        _ if text.trim() != text => Err("starts or ends with a space"),
        _ => Ok(()),
    }
}

fn check(text: &str) -> Result<&str, BadName> {
    let forbidden = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '/' | '*');
    let is_valid = (1..=128).contains(&text.len()) && !text.contains(forbidden) && !matches!(text, "." | "..");
    if is_valid { Ok(text) } else { Err(BadName(clip(text, 140).into_owned())) }
}
