//! Who is calling, and what they may do.
//!
//! With a signing key, a caller is what its token says: see [`Keys`]. Without one, a server takes the caller's word for
//! its name, so it must be hard to reach: see [`Doorkeeper`].

mod access;
mod caller;
mod doorkeeper;
mod keys;
mod oidc;
mod pass;
mod revocations;
mod token;

pub use access::Access;
pub use caller::Caller;
pub use doorkeeper::{Doorkeeper, is_watch_link};
pub use keys::{Keys, Secrets};
pub use oidc::{CodeExchange, OidcSettings, SignIn};
pub use pass::Pass;
pub use revocations::Revocations;
pub use token::{Grant, Role};
