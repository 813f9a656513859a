//! What a token says.

use reach_proto::names::LEAD;
use serde::{Deserialize, Serialize};

/// What a caller may do in its team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads everything but others' inboxes
    Viewer,
    /// Also connects, calls, submits, asks and answers, and cancels and retries its own work
    Agent,
    /// The same without connecting; cancels, retries and removes anything
    Operator,
}

impl Role {
    /// The role as users write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Agent => "agent",
            Self::Operator => "operator",
        }
    }
}

/// Who the bearer of a token is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// Its name, or how each of its names starts.
    #[serde(rename = "sub")]
    pub name: String,
    /// Whether `name` is a prefix.
    #[serde(default)]
    pub prefix: bool,
    /// A service account's prefix allows only its own name, and those that go on from it with a hyphen, as its pods' do.
    #[serde(skip)]
    pub is_service_account: bool,
    /// Its team.
    pub team: String,
    /// Its role.
    pub role: Role,
    /// The other names under which it is addressed.
    #[serde(default)]
    pub groups: Vec<String>,
}

impl Grant {
    /// What one of the hub's own tokens claims, unchecked. It is for the token's bearer, who has no key.
    pub fn claimed_by(token: &str) -> Option<Self> {
        jsonwebtoken::decode_header(token.trim()).ok().filter(|header| header.alg == jsonwebtoken::Algorithm::HS256)?;
        jsonwebtoken::dangerous::insecure_decode_claims(token.trim()).ok()
    }

    /// Whether the bearer may act under this name.
    pub fn allows(&self, name: &str) -> bool {
        match name.strip_prefix(&self.name) {
            None => false,
            Some("") => true,
            Some(rest) => self.prefix && (rest.starts_with('-') || !self.is_service_account),
        }
    }

    /// The name under which the bearer acts: `wanted` if the token allows that, or else the token's own.
    pub fn name_for<'a>(&'a self, wanted: Option<&'a str>) -> &'a str {
        match wanted {
            Some(name) if self.allows(name) => name,
            _ if self.name.is_empty() => LEAD,
            _ => &self.name,
        }
    }
}
