//! The open requests of one session. Each message from the server goes to the request that it is about.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use super::message::{Fault, Incoming, METHOD_NOT_FOUND, answer_text, own_id};

/// What a request hears.
pub enum ExchangeEvent {
    Answer(Result<String, Fault>),
    Progress(Value),
    Question(Question),
    /// The server no longer wants the answer to its question with this id.
    QuestionWithdrawn(String),
}

/// An elicitation that the server has sent as a request of its own.
#[derive(Clone)]
pub struct Question {
    pub id: String,
    pub params: Value,
    pub asker: Asker,
    /// The id of the newest request when it came. No later one can have asked it.
    newest_request: u64,
}

/// Nothing in a question names the call that it is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    /// It came on the call's own stream, or no other call is open.
    ThisCall,
    /// It is for one of several calls, whose questions all go to the same member.
    OneForSameMember,
    Unknown,
}

pub struct Exchanges {
    table: Mutex<Table>,
    /// Takes the answers to the server's own requests.
    replies: mpsc::UnboundedSender<String>,
    pub changes: Arc<Notify>,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    open: BTreeMap<u64, Open>,
    /// Why the session has ended.
    ending: Option<Fault>,
}

struct Open {
    events: mpsc::UnboundedSender<ExchangeEvent>,
    /// For the call of a tool: who answers its questions.
    addressee: Option<String>,
    /// The questions that it has been given, and has not answered.
    questions: Vec<Question>,
}

impl Exchanges {
    pub fn new(changes: Arc<Notify>) -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (replies, unsent) = mpsc::unbounded_channel();
        (Arc::new(Self { table: Mutex::default(), replies, changes }), unsent)
    }

    /// Gives a new request its id, and the channel of its events.
    pub fn open(&self, addressee: Option<&str>) -> (u64, mpsc::UnboundedReceiver<ExchangeEvent>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let mut table = self.table.lock();
        if let Some(ending) = &table.ending {
            let _ = events.send(ExchangeEvent::Answer(Err(ending.clone())));
        }
        table.last_id += 1;
        let id = table.last_id;
        table.open.insert(id, Open { events, addressee: addressee.map(str::to_owned), questions: Vec::new() });
        (id, receiver)
    }

    /// A question that may have been another call's goes on to the calls that are left.
    pub fn close(&self, id: u64) {
        let mut table = self.table.lock();
        for question in table.open.remove(&id).into_iter().flat_map(|open| open.questions) {
            match question.asker {
                Asker::ThisCall => self.reply(&question.id, &json!({"action": "cancel"})),
                _ => self.hand_out(&mut table, question, None),
            }
        }
    }

    pub fn answer_question(&self, question_id: &str, answer: &Value) {
        for open in self.table.lock().open.values_mut() {
            open.questions.retain(|question| question.id != question_id);
        }
        self.reply(question_id, answer);
    }

    /// Whether some call may be waiting for a question that another call has been given.
    pub fn has_question_of_unsure_asker(&self) -> bool {
        self.table
            .lock()
            .open
            .values()
            .flat_map(|open| &open.questions)
            .any(|question| question.asker != Asker::ThisCall)
    }

    pub fn has_tool_call(&self) -> bool {
        self.table.lock().open.values().any(|open| open.addressee.is_some())
    }

    pub fn is_open(&self) -> bool {
        self.table.lock().ending.is_none()
    }

    pub fn end(&self, ending: &Fault) {
        let mut table = self.table.lock();
        for open in table.open.values() {
            let _ = open.events.send(ExchangeEvent::Answer(Err(ending.clone())));
        }
        table.ending = Some(ending.clone());
    }

    /// `origin` is the request on whose own stream the message came. It gives whether that one now has its answer.
    pub fn deliver(&self, message: Incoming, origin: Option<u64>) -> bool {
        let mut table = self.table.lock();
        match message {
            Incoming::Answer { id, outcome } => {
                // A server that cannot read a request answers with no id.
                let only_request =
                    table.open.keys().next().copied().filter(|_| table.open.len() == 1 && outcome.is_err());
                let id = match id {
                    Some(id) if table.open.contains_key(&id) => Some(id),
                    Some(_) => origin,
                    None => origin.or(only_request),
                };
                table.tell(id, ExchangeEvent::Answer(outcome));
                return id == origin;
            }
            Incoming::Request { id, method, params } => match method.as_str() {
                "ping" => self.reply(&id, &json!({})),
                "roots/list" => self.reply(&id, &json!({"roots": []})),
                "elicitation/create" => {
                    let newest_request = table.last_id;
                    let asker = table.asker(origin);
                    self.hand_out(&mut table, Question { id, params, asker, newest_request }, origin);
                }
                _ => {
                    let error = json!({"code": METHOD_NOT_FOUND, "message": format!("Reach does not offer {method}")});
                    let _ = self.replies.send(answer_text(&id, "error", &error));
                }
            },
            Incoming::Notification { method, params } => match method.as_str() {
                "notifications/progress" => {
                    table.tell(own_id(&params["progressToken"]), ExchangeEvent::Progress(params))
                }
                "notifications/cancelled" => table.withdraw(&params["requestId"].to_string()),
                // The list may have changed before a subscription began.
                "notifications/tools/list_changed" | "notifications/subscriptions/acknowledged" => {
                    self.changes.notify_one()
                }
                _ => {}
            },
        }
        false
    }

    fn hand_out(&self, table: &mut Table, question: Question, origin: Option<u64>) {
        let calls = table.calls_that_may_ask(origin, question.newest_request);
        // A tool most often asks as it starts, so the newest call that has no question yet is the likeliest.
        let Some(call) = calls.rev().min_by_key(|call| call.questions.len()) else {
            return self.reply(&question.id, &json!({"action": "cancel"}));
        };
        call.questions.push(question.clone());
        let _ = call.events.send(ExchangeEvent::Question(question));
    }

    fn reply(&self, id: &str, result: &Value) {
        let _ = self.replies.send(answer_text(id, "result", result));
    }
}

impl Table {
    fn calls_that_may_ask(&mut self, origin: Option<u64>, newest: u64) -> impl DoubleEndedIterator<Item = &mut Open> {
        let ids = origin.map_or(0..=newest, |origin| origin..=origin);
        self.open.range_mut(ids).map(|(_, open)| open).filter(|open| open.addressee.is_some())
    }

    fn asker(&mut self, origin: Option<u64>) -> Asker {
        let calls: Vec<_> = self.calls_that_may_ask(origin, self.last_id).collect();
        match &calls[..] {
            [] | [_] => Asker::ThisCall,
            [first, others @ ..] if others.iter().all(|other| other.addressee == first.addressee) => {
                Asker::OneForSameMember
            }
            _ => Asker::Unknown,
        }
    }

    fn tell(&self, id: Option<u64>, event: ExchangeEvent) {
        if let Some(open) = id.and_then(|id| self.open.get(&id)) {
            let _ = open.events.send(event);
        }
    }

    fn withdraw(&mut self, question_id: &str) {
        for open in self.open.values_mut() {
            if open.questions.extract_if(.., |question| question.id == question_id).count() > 0 {
                let _ = open.events.send(ExchangeEvent::QuestionWithdrawn(question_id.to_owned()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::message::parse, *};

    fn print(exchanges: &Exchanges, line: &str) {
        for message in parse(line) {
            exchanges.deliver(message, None);
        }
    }

    fn next_asker(events: &mut mpsc::UnboundedReceiver<ExchangeEvent>) -> Option<Asker> {
        let ExchangeEvent::Question(question) = events.try_recv().ok()? else { panic!("it is no question") };
        Some(question.asker)
    }

    #[test]
    fn a_question_of_an_unknown_asker_never_becomes_that_of_the_last_call() {
        let (exchanges, _replies) = Exchanges::new(Arc::default());
        let (_, mut of_ana) = exchanges.open(Some("ana"));
        let (bobs_id, mut of_bob) = exchanges.open(Some("bob"));
        print(&exchanges, r#"{"jsonrpc": "2.0", "id": 1, "method": "elicitation/create"}"#);
        assert_eq!(next_asker(&mut of_bob), Some(Asker::Unknown));
        let (_, mut of_latecomer) = exchanges.open(Some("eve"));
        exchanges.close(bobs_id);
        assert_eq!(next_asker(&mut of_ana), Some(Asker::Unknown));
        assert_eq!(next_asker(&mut of_latecomer), None);
    }

    #[test]
    fn a_log_line_does_not_fail_a_call_and_an_empty_answer_does() {
        let (exchanges, _replies) = Exchanges::new(Arc::default());
        let (_, mut events) = exchanges.open(Some("ana"));
        print(&exchanges, r#"{"id": "req-9", "error": "cache miss"}"#);
        assert!(events.try_recv().is_err());
        print(&exchanges, r#"{"jsonrpc": "2.0", "id": 1}"#);
        assert!(matches!(events.try_recv(), Ok(ExchangeEvent::Answer(Err(_)))));
    }
}
