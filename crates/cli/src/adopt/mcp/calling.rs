//! One call of a tool, with its progress and its questions.

use std::{collections::HashMap, time::Duration};

use futures::{
    StreamExt,
    future::{AbortHandle, abortable},
    stream::FuturesUnordered,
};
use reach_json::{Tree, quote};
use reach_proto::names::LEAD;
use reach_sdk::Failure;
use serde_json::{Map, Value, json};

use super::{
    elicitation::elicit,
    exchanges::{Asker, ExchangeEvent, Question},
    headers::{self, MirroredParameter},
    message::{Fault, value_of},
    session::{Session, ToolCall},
};
use crate::adopt::asking::AdoptedCall;

/// The error of a tool whose user must first visit some links.
const LINKS_REQUIRED: i64 = -32042;
/// How often a tool may want to be called again, with no question.
const MAX_ROUNDS_WITHOUT_QUESTION: u32 = 100;
const ROUND_PAUSE: Duration = Duration::from_millis(100);
/// How often a call that may be waiting for an answer is reported as alive.
const WAITING_INTERVAL: Duration = Duration::from_secs(5);

pub enum CallError {
    Server(Box<Fault>),
    Own(Failure),
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::Own(failure)
    }
}

impl CallError {
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Server(fault) if fault.is_answer => {
                Failure::permanent(format_args!("the MCP server refused: {}", fault.message))
            }
            Self::Server(fault) => {
                let message = format!("the MCP server did not answer: {}", fault.message);
                if fault.may_have_been_served() { Failure::outcome_unknown(message) } else { Failure::new(message) }
            }
            Self::Own(failure) => failure,
        }
    }
}

/// Gives the tool's result. A stateless server asks its questions by ending a request, which is then sent again.
pub async fn call_tool(
    session: &Session,
    tool: &str,
    arguments: &str,
    mirrored: &[MirroredParameter],
    call: &AdoptedCall,
) -> Result<String, CallError> {
    let name = quote(tool);
    let mut additions: Vec<(&str, String)> = Vec::new();
    let mut rounds_without_question = 0;
    while rounds_without_question < MAX_ROUNDS_WITHOUT_QUESTION {
        let mut params = vec![("name", name.as_str()), ("arguments", arguments)];
        params.extend(additions.iter().map(|(name, value)| (*name, value.as_str())));
        let tool_call =
            ToolCall { addressee: &call.addressee, headers: headers::of_tool_call(tool, arguments, mirrored) };
        let result = match one_round(session, &params, tool_call, call).await {
            Err(CallError::Server(fault)) if fault.code == Some(LINKS_REQUIRED) => {
                visit_links(*fault, call).await?;
                continue;
            }
            outcome => outcome?,
        };
        let (questions, state) = {
            let fields = Tree::new(&result);
            if value_of(fields.get("resultType")) != "input_required" {
                drop(fields);
                return Ok(result);
            }
            (value_of(fields.get("inputRequests")), value_of(fields.get("requestState")))
        };
        additions = Vec::from_iter((!state.is_null()).then(|| ("requestState", state.to_string())));
        match questions.as_object().filter(|questions| !questions.is_empty()) {
            Some(questions) => additions.push(("inputResponses", answer_all(questions, call).await?.to_string())),
            None => tokio::time::sleep(ROUND_PAUSE).await,
        }
        let has_asked =
            questions.as_object().into_iter().flatten().any(|(_, asked)| asked["method"] == "elicitation/create");
        rounds_without_question += u32::from(!has_asked);
    }
    Err(Failure::permanent("the tool keeps asking to be called again, and gives no result").into())
}

async fn one_round(
    session: &Session,
    params: &[(&str, &str)],
    tool_call: ToolCall<'_>,
    call: &AdoptedCall,
) -> Result<String, CallError> {
    let exchanges = &session.connection.exchanges;
    let mut exchange = session.connection.start("tools/call", params, Some(tool_call));
    let mut asking = FuturesUnordered::new();
    let mut withdrawals: HashMap<String, AbortHandle> = HashMap::new();
    let mut ticks = tokio::time::interval(WAITING_INTERVAL);
    loop {
        tokio::select! {
            event = exchange.next() => match event {
                ExchangeEvent::Answer(outcome) => return outcome.map_err(|fault| CallError::Server(Box::new(fault))),
                ExchangeEvent::Progress(report) => {
                    let share = json!({"progress": report["progress"].as_f64(), "total": report["total"].as_f64()});
                    call.context.progress(report["message"].as_str().unwrap_or_default(), Some(share));
                }
                ExchangeEvent::Question(question) => {
                    let id = question.id.clone();
                    let (answering, withdrawal) = abortable(answer_question(question, call));
                    withdrawals.insert(id, withdrawal);
                    asking.push(answering);
                }
                ExchangeEvent::QuestionWithdrawn(id) => withdrawals.remove(&id).iter().for_each(AbortHandle::abort),
            },
            Some(answered) = asking.next() => {
                if let Ok((id, answer)) = answered {
                    exchanges.answer_question(&id, &answer?);
                }
            }
            _ = ticks.tick() => {
                if exchanges.has_question_of_unsure_asker() {
                    call.context.progress("its server waits for the answer to a question", None);
                }
            }
        }
    }
}

async fn answer_question(question: Question, call: &AdoptedCall) -> (String, Result<Value, Failure>) {
    // One caller must not get to decide for another.
    let to = if question.asker == Asker::Unknown { LEAD } else { &call.addressee };
    let answer = elicit(call, to, &question.params).await;
    (question.id, answer)
}

async fn answer_all(questions: &Map<String, Value>, call: &AdoptedCall) -> Result<Value, Failure> {
    let mut answers = Map::new();
    for (key, question) in questions {
        let answer = match question["method"].as_str().unwrap_or_default() {
            "elicitation/create" => elicit(call, &call.addressee, &question["params"]).await?,
            "roots/list" => json!({"roots": []}),
            other => {
                return Err(Failure::permanent(format_args!("the tool needs {other}, which Reach does not offer")));
            }
        };
        answers.insert(key.clone(), answer);
    }
    Ok(answers.into())
}

/// Succeeds if the user has been to every link that the fault names.
async fn visit_links(fault: Fault, call: &AdoptedCall) -> Result<(), CallError> {
    let links = fault.data["elicitations"].as_array().cloned().unwrap_or_default();
    let mut has_visited = false;
    for link in &links {
        has_visited = elicit(call, &call.addressee, link).await?["action"] == "accept";
        if !has_visited {
            break;
        }
    }
    if has_visited { Ok(()) } else { Err(CallError::Server(Box::new(fault))) }
}
