//! The sender of a request, by its token or by its word.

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
    /// Reads the caller from a request. A token outranks the headers.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Error> {
        let (given, pass) = (request.metadata().as_ref(), request.extensions().get::<Pass>().cloned());
        let name = header(given, headers::NAME, Name::member)?;
        Ok(Self {
            team: match &pass {
                Some(pass) => Team::stored(&pass.grant.team),
                None => header(given, headers::TEAM, str::parse)?.unwrap_or_else(|| Team::stored("default")),
            },
            trace: TraceParent::of(given),
            name: name.filter(|name| pass.as_ref().is_none_or(|pass| pass.grant.allows(name))),
            pass,
        })
    }

    /// A request to another service, in this caller's name and with its token.
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        let sent = request.metadata_mut().as_mut();
        sent.insert(headers::TEAM, headers::value(&self.team));
        sent.extend(
            self.name.as_ref().map(|name| (http::HeaderName::from_static(headers::NAME), headers::value(name))),
        );
        sent.extend(self.pass.as_ref().map(|pass| (http::header::AUTHORIZATION, pass.header.clone())));
        self.trace.iter().for_each(|trace| trace.set(sent));
        request
    }

    /// The hub itself, at work in a team.
    pub fn hub(team: Team) -> Self {
        Self { team, trace: None, name: None, pass: None }
    }

    /// The same caller as the agent with this id, if it may connect as that.
    pub fn as_agent(&self, id: &str) -> Result<Self, Error> {
        match &self.pass {
            Some(Pass { grant, .. }) if !grant.allows(id) => {
                let (id, names) = (reach_json::clip(id, 140), if grant.prefix { "ids that start with " } else { "" });
                Err(Code::PermissionDenied
                    .error(format!("the token is for {names}`{}`, so it cannot connect as {id:?}", grant.name)))
            }
            _ => Ok(Self { name: Some(Name::stored(id)), trace: None, ..self.clone() }),
        }
    }

    /// The caller's name, given the `from` of its message. With neither, it is its token's, or `lead`.
    pub fn name(&self, from: &str) -> Result<Name, Error> {
        let from = (!from.is_empty()).then(|| Name::member(from)).transpose();
        let from = from.map_err(|bad| Code::InvalidArgument.error(format!("`from`: {bad}")))?;
        let wanted = self.name.as_deref().or(from.as_deref());
        let name = Name::stored(self.pass.as_ref().map_or(wanted.unwrap_or(LEAD), |pass| pass.grant.name_for(wanted)));
        let denied = |message| Err(Code::PermissionDenied.error(message).with("name", &*name));
        match from {
            Some(from) if from != name => {
                denied(format!("`from` is `{from}`; it must be the caller's own name, `{name}`, or be left out"))
            }
            _ if name.is_reserved() => denied(format!("`{name}` is a name that only the hub may use; choose another")),
            _ => Ok(name),
        }
    }

    /// Every name under which the caller is addressed: `name`, and then its groups.
    pub fn addresses(&self, name: &Name) -> Vec<Name> {
        let groups = self.pass.iter().flat_map(|pass| &pass.grant.groups).filter(|group| **group != **name);
        [name.clone()].into_iter().chain(groups.map(|group| Name::stored(group))).collect()
    }

    /// Refuses a caller whose token does not allow what `rpc` does.
    pub fn may(&self, access: Access, rpc: &str) -> Result<(), Error> {
        self.pass.as_ref().map_or(Ok(()), |pass| access.check(rpc, pass.grant.role))
    }

    /// Whether its token makes it an operator. Without tokens, an operator is any name that has no card.
    pub fn is_operator(&self) -> Option<bool> {
        self.pass.as_ref().map(|pass| pass.grant.role == Role::Operator)
    }
}

fn header<T>(headers: &http::HeaderMap, key: &str, parse: fn(&str) -> Result<T, BadName>) -> Result<Option<T>, Error> {
    let name = headers.get(key).map(|value| parse(&percent_decode(value.as_bytes()).decode_utf8_lossy()));
    name.transpose().map_err(|bad| Code::InvalidArgument.error(format!("the header `{key}`: {bad}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_names_the_caller_and_from_must_agree() {
        let name = |header: Option<&str>, from| {
            let mut request = tonic::Request::new(());
            header.map(|value| request.metadata_mut().insert(headers::NAME, value.parse().unwrap()));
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
