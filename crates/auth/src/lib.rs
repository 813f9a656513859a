//! Who is calling. A server takes the caller's word for its name, so it must be hard to reach: see [`Doorkeeper`].

mod doorkeeper;

pub use doorkeeper::Doorkeeper;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use reach_proto::{
    Code, Error,
    names::{BadName, LEAD, Name, Team},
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
            team: header(headers, TEAM_HEADER, str::parse)?.unwrap_or_else(|| Team::stored("default")),
            trace: headers.get("traceparent").and_then(|value| TraceParent::parse(value.to_str().ok()?)),
            name: header(headers, NAME_HEADER, Name::member)?,
        })
    }

    /// A request to another service, in this caller's name.
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        let headers = request.metadata_mut().as_mut();
        headers.insert(TEAM_HEADER, header_value(&self.team));
        headers.extend(self.name.as_ref().map(|name| (http::HeaderName::from_static(NAME_HEADER), header_value(name))));
        let trace = self.trace.as_ref().map(|trace| format!("00-{}-{}-01", trace.trace_id, trace.span_id));
        headers.extend(trace.map(|trace| (http::HeaderName::from_static("traceparent"), header_value(&trace))));
        request
    }

    /// A caller on whose behalf another service acts.
    pub fn new(team: Team, name: Option<Name>) -> Self {
        Self { team, trace: None, name }
    }

    /// The caller's name, given the `from` of its message. With neither, it is `lead`.
    pub fn name(&self, from: &str) -> Result<Name, Error> {
        let from = (!from.is_empty()).then(|| Name::member(from)).transpose();
        let from = from.map_err(|bad| Code::InvalidArgument.error(format!("`from`: {bad}")))?;
        let name = self.name.clone().or_else(|| from.clone()).unwrap_or_else(|| Name::stored(LEAD));
        let denied = |message| Err(Code::PermissionDenied.error(message).with("name", &*name));
        match from {
            Some(from) if from != name => {
                denied(format!("`from` is `{from}`; it must be the caller's own name, `{name}`, or be left out"))
            }
            _ if name.is_reserved() => denied(format!("`{name}` is a name that only the hub may use; choose another")),
            _ => Ok(name),
        }
    }

    /// The caller's name, if a header gives it.
    pub fn named(&self) -> Option<&Name> {
        self.name.as_ref()
    }
}

/// A name as [`NAME_HEADER`] and [`TEAM_HEADER`] hold it.
pub fn header_value(name: &str) -> http::HeaderValue {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
    utf8_percent_encode(name, ESCAPED).to_string().try_into().expect("percent-encoded text is visible ASCII")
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
            header.map(|value| request.metadata_mut().insert(NAME_HEADER, value.parse().unwrap()));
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
