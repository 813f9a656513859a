//! From a provider's claims to a name, a team, a role and groups.

use anyhow::Context;
use clap::ValueEnum;
use reach_json::clip;
use reach_proto::{
    Code, Error,
    names::{LEAD, Name},
};
use serde_json::Value;

use super::OidcSettings;
use crate::{Grant, Role};

/// How the subject of a Kubernetes service account's token starts. The namespace and the account's name follow.
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

pub struct ClaimMapping {
    name_claim: String,
    team_claim: String,
    role_claim: String,
    groups_claim: String,
    rules: Vec<RoleRule>,
}

/// One part of `REACH_OIDC_ROLES`.
struct RoleRule {
    field: RuleField,
    /// It may end with `*`.
    pattern: String,
    role: Role,
    team: Option<Name>,
}

enum RuleField {
    Subject,
    Group,
}

impl RoleRule {
    fn parse(text: &str) -> Option<Self> {
        let (condition, outcome) = text.rsplit_once('=')?;
        let (field, pattern) = match condition.split_once(':')? {
            ("sub", pattern) => (RuleField::Subject, pattern),
            ("group", pattern) => (RuleField::Group, pattern),
            _ => return None,
        };
        let (role, team) = match outcome.split_once('@') {
            Some((role, team)) => (role, Some(team.parse().ok()?)),
            None => (outcome, None),
        };
        Some(Self { field, pattern: pattern.to_owned(), role: Role::from_str(role, true).ok()?, team })
    }

    fn matches(&self, subject: &str, groups: &[&str]) -> bool {
        let fits = |text: &str| match self.pattern.strip_suffix('*') {
            Some(start) => text.starts_with(start),
            None => text == self.pattern,
        };
        match self.field {
            RuleField::Subject => fits(subject),
            RuleField::Group => groups.iter().any(|group| fits(group)),
        }
    }
}

impl ClaimMapping {
    pub fn new(settings: &OidcSettings) -> anyhow::Result<Self> {
        let mut rules = Vec::new();
        for text in settings.oidc_roles.iter().map(|text| text.trim()).filter(|text| !text.is_empty()) {
            rules.push(RoleRule::parse(text).with_context(|| {
                format!("REACH_OIDC_ROLES: {text:?} must look like group:NAME=operator or sub:NAME=agent@TEAM")
            })?);
        }
        Ok(Self {
            name_claim: settings.oidc_name_claim.clone(),
            team_claim: settings.oidc_team_claim.clone(),
            role_claim: settings.oidc_role_claim.clone(),
            groups_claim: settings.oidc_groups_claim.clone(),
            rules,
        })
    }

    pub fn grant(&self, claims: &Value) -> Result<Grant, Error> {
        let subject = claims["sub"].as_str().unwrap_or_default();
        let groups = texts(claims, &self.groups_claim);
        let (role, rules_team) = self.role(claims, subject, &groups)?;
        let service_account = service_account(claims, subject);
        let name = match service_account {
            Some(account) => account.to_owned(),
            None => name_in(claims, &self.name_claim, "REACH_OIDC_NAME_CLAIM")?,
        };
        let team = match rules_team {
            Some(team) => team.to_string(),
            None if claim(claims, &self.team_claim).is_none() => "default".to_owned(),
            None => name_in(claims, &self.team_claim, "REACH_OIDC_TEAM_CLAIM")?,
        };
        let groups = groups.into_iter().filter_map(|group| Name::member(group).ok());
        // A company's group that happens to be called `lead` must not get the lead's requests.
        let groups = groups.filter(|group| !group.is_reserved()).map(|group| group.to_string());
        let groups = groups.filter(|group| group != LEAD).collect();
        let is_service_account = service_account.is_some();
        Ok(Grant { name, prefix: is_service_account, is_service_account, team, role, groups })
    }

    /// The role, and the team if the rule that gave the role names one.
    fn role(&self, claims: &Value, subject: &str, groups: &[&str]) -> Result<(Role, Option<&Name>), Error> {
        let claimed = texts(claims, &self.role_claim);
        let is_claimed = |role: &Role| claimed.iter().any(|text| text.eq_ignore_ascii_case(role.name()));
        if let Some(role) = [Role::Operator, Role::Agent, Role::Viewer].into_iter().find(is_claimed) {
            return Ok((role, None));
        }
        let rule = self.rules.iter().find(|rule| rule.matches(subject, groups)).ok_or_else(|| {
            Code::Unauthenticated.error(format!(
                "the token of {:?} has no role: its claim `{}` names none, and no rule of REACH_OIDC_ROLES fits it",
                clip(subject, 200),
                self.role_claim
            ))
        })?;
        Ok((rule.role, rule.team.as_ref()))
    }
}

/// The account's name, if the token is that of a Kubernetes service account.
fn service_account<'a>(claims: &Value, subject: &'a str) -> Option<&'a str> {
    claims.get("kubernetes.io")?;
    let (_namespace, account) = subject.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
    Some(account).filter(|account| !account.is_empty())
}

fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let value = if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) };
    value.filter(|value| !value.is_null())
}

/// A claim that is one text or a list of them.
fn texts<'a>(claims: &'a Value, name: &str) -> Vec<&'a str> {
    match claim(claims, name) {
        Some(Value::String(text)) => vec![text],
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

fn name_in(claims: &Value, name: &str, setting: &str) -> Result<String, Error> {
    let refusal = |fault: &str| Code::Unauthenticated.error(format!("the token's claim `{name}` {fault} ({setting})"));
    let [text] = texts(claims, name)[..] else { return Err(refusal("must be one text")) };
    // Some providers let their users type in any address.
    if name == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false") {
        return Err(refusal("has not been verified by the provider"));
    }
    text.parse::<Name>().map_err(|bad| refusal(&format!("is not a name: {bad}")))?;
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_give_a_grant_only_with_a_role_and_valid_names() {
        let rules = ["group:ops=operator", "sub:system:serviceaccount:agents:*=agent@sales"];
        let mapping = ClaimMapping {
            name_claim: "sub".into(),
            team_claim: "/org/team".into(),
            role_claim: "role".into(),
            groups_claim: "groups".into(),
            rules: rules.map(|rule| RoleRule::parse(rule).unwrap()).into(),
        };
        let pod = |namespace| json!({"sub": format!("system:serviceaccount:{namespace}:clerk"), "kubernetes.io": {}});
        let cases = [
            (json!({"sub": "ana", "role": ["viewer", "Agent"]}), Some("ana default agent []")),
            (
                json!({"sub": "ana", "groups": ["ops", "a b", "hub", "lead", "leader"]}),
                Some("ana default operator [\"ops\"]"),
            ),
            (json!({"sub": "ana", "role": "viewer", "org": {"team": "red"}}), Some("ana red viewer []")),
            (pod("agents"), Some("clerk sales agent []")),
            (pod("others"), None),
            (json!({"sub": "ana", "role": "admin"}), None),
            (json!({"sub": "", "role": "agent"}), None),
            (json!({"sub": "ana", "role": "agent", "org": {"team": ["red", "blue"]}}), None),
        ];
        for (claims, expected) in cases {
            let grant = mapping.grant(&claims).ok();
            let shown = grant.map(|it| format!("{} {} {} {:?}", it.name, it.team, it.role.name(), it.groups));
            assert_eq!(shown.as_deref(), expected, "{claims}");
        }
        let clerk = mapping.grant(&pod("agents")).unwrap();
        assert_eq!(["clerk", "clerk-7d9f", "clerkson"].map(|name| clerk.allows(name)), [true, true, false]);
    }

    #[test]
    fn an_address_is_no_name_if_the_provider_says_that_it_is_not_verified() {
        let name = |is_verified| name_in(&json!({"email": "a@b.example", "email_verified": is_verified}), "email", "");
        assert!(name(true).is_ok());
        assert!(name(false).is_err());
    }
}
