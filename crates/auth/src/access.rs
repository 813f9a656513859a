//! Which roles may call an RPC. Whose work a caller may touch is for each service to say.

use prost_reflect::MethodDescriptor;
use reach_proto::{Code, Error, routes::ROUTES};

use crate::Role;

/// What an RPC does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It changes nothing.
    Read,
    /// It makes or changes work. So does any new RPC that is not a GET.
    Work,
    /// It changes who is in the team.
    Operate,
    /// It is an agent's stream.
    Connect,
    /// It is for the hub's own services.
    Internal,
}

impl Access {
    /// That of an RPC.
    pub fn of(rpc: &MethodDescriptor) -> Self {
        match rpc.name() {
            _ if rpc.parent_service().package_name() != "reach.v1" => Self::Internal,
            "Connect" => Self::Connect,
            "AddMember" | "RemoveAgent" => Self::Operate,
            // The scheduler checks each run that a batch would make.
            "Route" | "RunBatch" => Self::Read,
            _ if ROUTES.iter().any(|route| route.rpc == *rpc && route.verb == "GET") => Self::Read,
            _ => Self::Work,
        }
    }

    /// Refuses a role that may not do this.
    pub fn check(self, rpc: &str, role: Role) -> Result<(), Error> {
        let needed = match (self, role) {
            (Self::Read, _)
            | (Self::Work | Self::Connect, Role::Agent)
            | (Self::Work | Self::Operate, Role::Operator) => return Ok(()),
            (Self::Work, _) => "an agent's or an operator's",
            (Self::Operate, _) => "an operator's",
            (Self::Connect, _) => "an agent's",
            (Self::Internal, _) => "a service's",
        };
        let role = format!("{role:?}").to_lowercase();
        let message = format!("`{rpc}` takes {needed} token, and this one's role is `{role}`");
        Err(Code::PermissionDenied.error(message).with("role", role))
    }
}
