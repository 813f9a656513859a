//! Who is calling. A server takes the caller's word for its name, so it must be hard to reach: see [`Doorkeeper`].

mod doorkeeper;

pub use doorkeeper::Doorkeeper;
use percent_encoding::percent_decode;
use reach_proto::{
    Code, Error,
    names::{BadName, Name, Team},
    trace::TraceParent,
};

/// The header that holds the caller's name, percent-encoded if it is not ASCII.
pub const NAME_HEADER: &str = "reach-as";
/// The header that holds the caller's team, likewise.
pub const TEAM_HEADER: &str = "reach-team";
/// The header with which a gateway marks what it passes on.
pub const VIA_HEADER: &str = "reach-via-gateway";

/// The sender of one request.
#[derive(Clone, Debug)]
pub struct Caller {
    /// The scope of everything that the request touches.
    pub team: Team,
    /// The trace that the request is part of, if it says.
    pub trace: Option<TraceParent>,
    name: Option<Name>,
}

impl Caller {
    /// Reads the caller from a request's headers.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Error> {
        let headers = request.metadata().as_ref();
        Ok(Self {
            team: header(headers, TEAM_HEADER)?.unwrap_or_else(|| Team::stored("default")),
            trace: headers.get("traceparent").and_then(|value| TraceParent::parse(value.to_str().ok()?)),
            name: header(headers, NAME_HEADER)?,
        })
    }

    /// A caller on whose behalf another service acts. Its name is in each message's `from`.
    pub fn in_team(team: Team) -> Self {
        Self { team, trace: None, name: None }
    }

    /// The caller's name, given the `from` of its message. With neither, it is `lead`.
    pub fn name(&self, from: &str) -> Result<Name, Error> {
        match (&self.name, from) {
            (None, "") => Ok(Name::stored("lead")),
            (None, from) => from.parse().map_err(|bad| Code::InvalidArgument.error(format!("`from`: {bad}"))),
            (Some(name), from) if from.is_empty() || from == &**name => Ok(name.clone()),
            (Some(name), _) => Err(Code::PermissionDenied
                .error(format!("`from` must be the caller's own name, `{name}`, or be left out"))
                .with("name", &**name)),
        }
    }
}

fn header<T: std::str::FromStr<Err = BadName>>(headers: &http::HeaderMap, key: &str) -> Result<Option<T>, Error> {
    let name = headers.get(key).map(|value| percent_decode(value.as_bytes()).decode_utf8_lossy().parse());
    name.transpose().map_err(|bad| Code::InvalidArgument.error(format!("the header `{key}`: {bad}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_names_the_caller_and_from_must_agree() {
        let name = |header: Option<&str>, from| {
            let mut request = tonic::Request::new(());
            header.map(|value| request.metadata_mut().insert(NAME_HEADER, value.parse().unwrap()));
            Caller::of(&request).and_then(|caller| caller.name(from)).map(|name| name.to_string()).map_err(|e| e.kind())
        };
        assert_eq!(name(None, ""), Ok("lead".into()));
        assert_eq!(name(None, "ana"), Ok("ana".into()));
        assert_eq!(name(Some("%E8%B4%A2"), ""), Ok("财".into()));
        assert_eq!(name(Some("ana"), "ana"), Ok("ana".into()));
        assert_eq!(name(Some("ana"), "bob"), Err(Code::PermissionDenied));
        assert_eq!(name(Some("a%0Ab"), ""), Err(Code::InvalidArgument));
    }
}
