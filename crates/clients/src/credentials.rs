//! What a service shows to another, and what it expects of that one.

use reach_auth::Keys;

use crate::Authority;

/// What a service needs to call another.
#[derive(Clone)]
pub struct Credentials {
    /// What its tokens are made with.
    pub keys: Option<Keys>,
    /// Whose certificates it trusts, for URLs with `https`.
    pub authority: Option<Authority>,
    /// The name that a certificate must have, in place of the URL's host.
    pub certificate_name: Option<String>,
}
