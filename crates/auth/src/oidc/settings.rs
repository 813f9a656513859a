//! The settings of OpenID Connect.

use std::path::PathBuf;

/// Which providers are trusted, and what their claims mean.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct OidcSettings {
    /// The providers of OpenID Connect whose tokens are accepted, with commas
    #[arg(long, env = "REACH_OIDC_ISSUER", value_delimiter = ',', value_name = "URLS")]
    pub(super) oidc_issuer: Vec<String>,
    /// The audience that their tokens must have, unless they have the dashboard's client id
    #[arg(long, env = "REACH_OIDC_AUDIENCE", default_value = "reach", value_name = "TEXT")]
    pub(super) oidc_audience: String,
    /// An authority to trust for the providers' certificates, beside the public ones, as PEM
    #[arg(long, env = "REACH_OIDC_CA", value_name = "FILE")]
    pub(super) oidc_ca: Option<PathBuf>,
    /// The claim that holds the caller's name. One that starts with / is a JSON pointer
    #[arg(long, env = "REACH_OIDC_NAME_CLAIM", default_value = "sub", value_name = "CLAIM")]
    pub(super) oidc_name_claim: String,
    /// The claim that holds its team
    #[arg(long, env = "REACH_OIDC_TEAM_CLAIM", default_value = "reach_team", value_name = "CLAIM")]
    pub(super) oidc_team_claim: String,
    /// The claim that holds its role
    #[arg(long, env = "REACH_OIDC_ROLE_CLAIM", default_value = "reach_role", value_name = "CLAIM")]
    pub(super) oidc_role_claim: String,
    /// The claim that holds its groups
    #[arg(long, env = "REACH_OIDC_GROUPS_CLAIM", default_value = "groups", value_name = "CLAIM")]
    pub(super) oidc_groups_claim: String,
    /// Roles for tokens that claim none, with commas, as in group:platform=operator,sub:*=viewer@sales
    #[arg(long, env = "REACH_OIDC_ROLES", value_delimiter = ',', value_name = "RULES")]
    pub(super) oidc_roles: Vec<String>,
    /// The client as which the dashboard signs in through the first provider
    #[arg(long, env = "REACH_OIDC_CLIENT_ID", value_name = "ID")]
    pub(super) oidc_client_id: Option<String>,
    /// That client's secret, if it has one
    #[arg(long, env = "REACH_OIDC_CLIENT_SECRET", hide_env_values = true, value_name = "SECRET")]
    pub(super) oidc_client_secret: Option<String>,
    /// The scopes that the dashboard asks for
    #[arg(long, env = "REACH_OIDC_SCOPE", default_value = "openid profile email", value_name = "SCOPES")]
    pub(super) oidc_scope: String,
}
