//! Which roles may call an RPC. Each service decides for itself whose work a caller may touch.

use prost_reflect::MethodDescriptor;
use reach_proto::{Code, Error};

use crate::Role;

/// What an RPC does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It changes nothing.
    Read,
    /// It needs no token, since its request holds a signed link.
    ByLink,
    /// It makes or changes work.
    Work,
    /// It changes who is in the team or which graphs it has, or overrules a member.
    Operate,
    /// It is an agent's stream.
    Connect,
    /// It is for the hub's own services.
    Internal,
    /// The table does not name it, so no token may call it.
    Closed,
}

impl Access {
    /// What this RPC does.
    pub fn of(rpc: &MethodDescriptor) -> Self {
        match rpc.parent_service().package_name() {
            "reach.v1" => Self::of_public(rpc.name()),
            _ => Self::Internal,
        }
    }

    /// The access table. A new RPC is closed until it is named here.
    fn of_public(rpc: &str) -> Self {
        match rpc {
            "ListAgents" | "GetAgent" | "WatchAgents" | "ListMembers" | "GetIdentity" => Self::Read,
            "AddMember" | "RemoveAgent" | "RevokeToken" => Self::Operate,
            "Connect" => Self::Connect,

            "Route" | "GetCall" | "GetJournal" | "WatchCall" | "ListCalls" | "GetUsage" => Self::Read,
            // A link shows no more than whoever makes it may read.
            "CreateWatchLink" => Self::Read,
            "WatchByLink" => Self::ByLink,
            "Call" | "StreamCall" | "CallBatch" | "CancelCall" | "SendToCall" => Self::Work,

            "ListRuns" | "GetRun" | "WatchRun" | "GetRunNode" | "ListRunItems" | "GetTrace" | "ListTools" => Self::Read,
            "WatchChanges" => Self::Read,
            // The scheduler checks each run that a batch would make.
            "RunBatch" => Self::Read,
            "CreateRun" | "CancelRun" | "RetryRun" | "CallTool" | "AddNodes" | "CloseRun" => Self::Work,

            "ListGraphs" | "GetGraph" | "ListTasks" => Self::Read,
            "SaveGraph" | "PauseGraph" | "ResumeGraph" | "RemoveGraph" | "ReleaseTask" => Self::Operate,
            "StartGraph" | "AddTasks" | "ClaimTask" | "FinishTask" | "CloseBoard" => Self::Work,

            "ListRequests" | "WatchRequests" | "GetRequest" | "GetPending" | "ReadInbox" => Self::Read,
            "CreateRequest" | "Respond" | "CancelRequest" | "SendMessage" | "AckMessages" => Self::Work,

            _ => Self::Closed,
        }
    }

    /// Refuses a role that may not do this.
    pub fn check(self, rpc: &str, role: Role) -> Result<(), Error> {
        let needed = match (self, role) {
            (Self::Read | Self::ByLink, _)
            | (Self::Work | Self::Connect, Role::Agent)
            | (Self::Work | Self::Operate, Role::Operator) => return Ok(()),
            (Self::Work, _) => "an agent's or an operator's",
            (Self::Operate, _) => "an operator's",
            (Self::Connect, _) => "an agent's",
            (Self::Internal, _) => "a service's",
            (Self::Closed, _) => return Err(Code::PermissionDenied.error(format!("`{rpc}` is open to no role"))),
        };
        let role = role.name();
        let message = format!("`{rpc}` takes {needed} token, and this one's role is `{role}`");
        Err(Code::PermissionDenied.error(message).with("role", role))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_rpc_that_the_table_does_not_name_is_closed_to_every_role() {
        for role in [Role::Viewer, Role::Agent, Role::Operator] {
            let refusal = Access::of_public("GetSomethingNew").check("GetSomethingNew", role).unwrap_err();
            assert_eq!(refusal.kind(), Code::PermissionDenied);
        }
    }

    #[test]
    fn the_table_names_every_rpc() {
        for service in reach_proto::POOL.services() {
            for rpc in service.methods() {
                assert_ne!(Access::of(&rpc), Access::Closed, "add `{}` to the access table", rpc.name());
            }
        }
    }
}
