//! Which answer each request has. The request's type also finds its RPC and its HTTP route.

use prost::Name;
use reach_proto::{
    routes::{ROUTES, Route},
    v1::*,
};

/// The request of a plain RPC, for [`Client::send`](crate::Client::send).
pub trait Rpc: Name + Clone + 'static {
    /// Its answer.
    type Answer: Name + Default + 'static;

    /// The key that makes a resend safe, if it creates something.
    fn key(&mut self) -> Option<&mut String> {
        None
    }

    /// The field that ties it to the handler that it is made in, if it can make a request.
    fn parent_context(&mut self) -> Option<&mut String> {
        None
    }
}

/// The request of a streaming RPC, for [`Client::watch`](crate::Client::watch).
pub trait Watch: Name + Clone + 'static {
    /// What the stream gives.
    type Event: Name + Default + 'static;

    /// Makes the request resume after `event`.
    fn pass(&mut self, event: &Self::Event);
}

/// A request whose answer comes in pages, for [`Client::all`](crate::Client::all).
pub trait Paged: Rpc {
    /// Makes the request ask for the page after `answer`, unless that is the last.
    fn turn(&mut self, answer: &mut Self::Answer) -> bool;
    /// Adds a later page to `answer`.
    fn append(answer: &mut Self::Answer, page: Self::Answer);
}

macro_rules! rpcs {
    ($($request:ident => $answer:ident $(, key $key:ident)? $(, parent $parent:ident)? $(, pages of $items:ident)?;)*) => {$(
        impl Rpc for $request {
            type Answer = $answer;

            $(fn key(&mut self) -> Option<&mut String> {
                Some(&mut self.$key)
            })?

            $(fn parent_context(&mut self) -> Option<&mut String> {
                Some(&mut self.$parent)
            })?
        }

        $(impl Paged for $request {
            fn turn(&mut self, answer: &mut $answer) -> bool {
                self.page_token = std::mem::take(&mut answer.next_page_token);
                !self.page_token.is_empty()
            }

            fn append(answer: &mut $answer, mut page: $answer) {
                answer.$items.append(&mut page.$items);
                answer.next_page_token = page.next_page_token;
            }
        })?
    )*};
}

rpcs! {
    ListAgentsRequest => ListAgentsResponse, pages of agents;
    GetAgentRequest => Agent;
    RemoveAgentRequest => Agent;
    ListMembersRequest => ListMembersResponse, pages of members;
    AddMemberRequest => Member;
    GetIdentityRequest => Identity;
    RevokeTokenRequest => Revocation, key idempotency_key;
    RouteRequest => RouteResponse;
    GetCallRequest => CallResponse;
    CancelCallRequest => CallResponse;
    SendToCallRequest => SendToCallResponse, key idempotency_key;
    GetJournalRequest => GetJournalResponse, pages of entries;
    CreateWatchLinkRequest => WatchLink;
    ListCallsRequest => ListCallsResponse, pages of calls;
    GetUsageRequest => GetUsageResponse;
    CreateRunRequest => Run, key idempotency_key;
    ListRunsRequest => ListRunsResponse, pages of runs;
    GetRunRequest => Run, pages of nodes;
    GetRunNodeRequest => RunNode;
    ListRunItemsRequest => ListRunItemsResponse, pages of items;
    AddNodesRequest => Run, key idempotency_key;
    CloseRunRequest => Run;
    SaveGraphRequest => SavedGraph;
    ListGraphsRequest => ListGraphsResponse, pages of graphs;
    GetGraphRequest => SavedGraph;
    PauseGraphRequest => SavedGraph;
    ResumeGraphRequest => SavedGraph;
    RemoveGraphRequest => SavedGraph;
    StartGraphRequest => Run, key idempotency_key;
    AddTasksRequest => AddTasksResponse, key idempotency_key;
    ListTasksRequest => ListTasksResponse, pages of tasks;
    ClaimTaskRequest => ClaimTaskResponse, key idempotency_key;
    FinishTaskRequest => Task, key idempotency_key;
    ReleaseTaskRequest => Task, key idempotency_key;
    CloseBoardRequest => Run, key idempotency_key;
    CancelRunRequest => Run;
    RetryRunRequest => Run;
    GetTraceRequest => Trace;
    ListToolsRequest => ListToolsResponse;
    CallToolRequest => CallToolResponse, key idempotency_key, parent parent_context;
    CreateRequestRequest => Request, key idempotency_key, parent parent_context;
    ListRequestsRequest => ListRequestsResponse, pages of requests;
    GetRequestRequest => Request;
    RespondRequest => Request;
    CancelRequestRequest => Request;
    GetPendingRequest => GetPendingResponse;
    SendMessageRequest => SendMessageResponse, key idempotency_key;
    ReadInboxRequest => ReadInboxResponse, pages of messages;
    AckMessagesRequest => AckMessagesResponse;
}

macro_rules! watches {
    ($($request:ident => $event:ident, $resume:ident from $cursor:ident;)*) => {$(
        impl Watch for $request {
            type Event = $event;

            fn pass(&mut self, event: &$event) {
                if event.$cursor > 0 {
                    self.$resume = event.$cursor;
                }
            }
        }
    )*};
}

watches! {
    WatchAgentsRequest => WatchAgentsResponse, after_revision from revision;
    WatchRequestsRequest => WatchRequestsResponse, after_revision from revision;
    WatchCallRequest => WatchCallResponse, after_id from id;
    WatchRunRequest => RunEvent, after_seq from seq;
}

impl Watch for WatchChangesRequest {
    type Event = WatchChangesResponse;

    /// A new stream starts by naming every part, so there is nothing to resume from.
    fn pass(&mut self, _: &WatchChangesResponse) {}
}

/// Whether an RPC has one answer or a stream of them. One type of request can have an RPC of each kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RpcKind {
    Plain,
    Streaming,
}

/// The route of the RPC of this kind that takes `M`.
pub(crate) fn route<M: Name>(kind: RpcKind) -> &'static Route {
    let streams = kind == RpcKind::Streaming;
    let found = ROUTES.iter().find(|route| route.streams() == streams && route.rpc.input().name() == M::NAME);
    found.expect("every request of a public RPC has a route")
}
