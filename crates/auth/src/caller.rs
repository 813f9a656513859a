//! Who sent a request, according to its token or, without one, its headers.

use percent_encoding::percent_decode;
use reach_proto::{
    Code, Error, headers,
    names::{BadName, LEAD, Name, Team},
    trace::TraceParent,
};

use crate::{Access, Pass, Role};

/// The sender of one request.
#[derive(Clone)]
pub struct Caller {
    /// The scope of everything that the request touches.
    pub team: Team,
    /// The trace that the request is part of, if it says.
    pub trace: Option<TraceParent>,
    name: Option<Name>,
    pass: Option<Pass>,
}

impl Caller {
    /// Reads the caller from a request. A token overrides the headers.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Error> {
        let metadata: &http::HeaderMap = request.metadata().as_ref();
        let pass = request.extensions().get::<Pass>().cloned();
        let mut name = parse_header(metadata, headers::NAME, Name::member)?;
        let team = match &pass {
            Some(pass) => Team::stored(&pass.grant.team),
            None => parse_header(metadata, headers::TEAM, str::parse)?.unwrap_or_else(|| Team::stored("default")),
        };
        if let Some(pass) = &pass {
            name = name.filter(|name| pass.grant.allows(name));
        }
        Ok(Self { team, trace: TraceParent::of(metadata), name, pass })
    }

    /// A request to another service, in this caller's name and with its token.
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        let metadata: &mut http::HeaderMap = request.metadata_mut().as_mut();
        metadata.insert(headers::TEAM, headers::value(&self.team));
        if let Some(name) = &self.name {
            metadata.insert(headers::NAME, headers::value(name));
        }
        if let Some(pass) = &self.pass {
            metadata.insert(http::header::AUTHORIZATION, pass.header.clone());
        }
        if let Some(trace) = &self.trace {
            trace.set(metadata);
        }
        request
    }

    /// The hub itself, at work in a team.
    pub fn hub(team: Team) -> Self {
        Self { team, trace: None, name: None, pass: None }
    }

    /// The same caller as the agent with this id, if it may connect as that.
    pub fn as_agent(&self, id: &str) -> Result<Self, Error> {
        if let Some(Pass { grant, .. }) = &self.pass
            && !grant.allows(id)
        {
            let id = reach_json::clip(id, 140);
            let qualifier = if grant.prefix { "ids that start with " } else { "" };
            let message = format!("the token is for {qualifier}`{}`, so it cannot connect as {id:?}", grant.name);
            return Err(Code::PermissionDenied.error(message));
        }
        Ok(Self { name: Some(Name::stored(id)), trace: None, ..self.clone() })
    }

    /// The caller's name, given the `from` of its message. If neither that nor a header names it, it has its token's
    /// name, or is `lead`.
    pub fn name(&self, from: &str) -> Result<Name, Error> {
        let from = parse_from(from)?;
        let wanted = self.name.as_deref().or(from.as_deref());
        let name = match &self.pass {
            Some(pass) => Name::stored(pass.grant.name_for(wanted)),
            None => Name::stored(wanted.unwrap_or(LEAD)),
        };
        if let Some(from) = from
            && from != name
        {
            let message = format!("`from` is `{from}`; it must be the caller's own name, `{name}`, or be left out");
            return Err(Code::PermissionDenied.error(message).with("name", &*name));
        }
        if name.is_reserved() {
            let message = format!("`{name}` is a name that only the hub may use; choose another");
            return Err(Code::PermissionDenied.error(message).with("name", &*name));
        }
        Ok(name)
    }

    /// Every name under which the caller is addressed: `name`, and then its groups.
    pub fn addresses(&self, name: &Name) -> Vec<Name> {
        let mut addresses = vec![name.clone()];
        let Some(pass) = &self.pass else { return addresses };
        for group in &pass.grant.groups {
            let group = Name::stored(group);
            if group != *name {
                addresses.push(group);
            }
        }
        addresses
    }

    /// Refuses a caller whose token does not allow what `rpc` does.
    pub fn may(&self, access: Access, rpc: &str) -> Result<(), Error> {
        match &self.pass {
            Some(pass) => access.check(rpc, pass.grant.role),
            None => Ok(()),
        }
    }

    /// Its token, on a hub that asks for one.
    pub fn pass(&self) -> Option<&Pass> {
        self.pass.as_ref()
    }

    /// Whether its token makes it an operator. Without tokens, an operator is any name that has no card.
    pub fn is_operator(&self) -> Option<bool> {
        self.pass.as_ref().map(|pass| pass.grant.role == Role::Operator)
    }
}

fn parse_from(from: &str) -> Result<Option<Name>, Error> {
    if from.is_empty() {
        return Ok(None);
    }
    let name = Name::member(from).map_err(|bad| Code::InvalidArgument.error(format!("`from`: {bad}")))?;
    Ok(Some(name))
}

/// The percent-encoded name in a header, if the header is there.
fn parse_header<T>(
    headers: &http::HeaderMap,
    key: &str,
    parse: fn(&str) -> Result<T, BadName>,
) -> Result<Option<T>, Error> {
    let Some(value) = headers.get(key) else { return Ok(None) };
    let text = percent_decode(value.as_bytes()).decode_utf8_lossy();
    let name = parse(&text).map_err(|bad| Code::InvalidArgument.error(format!("the header `{key}`: {bad}")))?;
    Ok(Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_names_the_caller_and_from_must_agree() {
        let name = |header: Option<&str>, from| {
            let mut request = tonic::Request::new(());
            if let Some(value) = header {
                request.metadata_mut().insert(headers::NAME, value.parse().unwrap());
            }
            Caller::of(&request).and_then(|caller| caller.name(from)).map(|name| name.to_string()).map_err(|e| e.kind())
        };
        assert_eq!(name(None, ""), Ok("lead".into()));
        assert_eq!(name(None, "ana"), Ok("ana".into()));
        assert_eq!(name(Some("leader"), "lead"), Ok("lead".into()));
        assert_eq!(name(None, "run:1"), Err(Code::PermissionDenied));
        assert_eq!(name(Some("%E8%B4%A2"), ""), Ok("财".into()));
        assert_eq!(name(Some("ana"), "ana"), Ok("ana".into()));
        assert_eq!(name(Some("ana"), "bob"), Err(Code::PermissionDenied));
        assert_eq!(name(Some("a%0Ab"), ""), Err(Code::InvalidArgument));
    }
}
