//! Checks what an agent asks of its attempts' journals.

use reach_host::{Limits, run_sized};
use reach_json::clip;
use reach_proto::{
    Code, Error, Json,
    time::Micros,
    v1::{self, CallRequest, CreateRequestRequest, StepEnding, entry_request::Action},
};

use crate::rules::{EntryAction, EntryOutcome};

const MAX_ID_BYTES: usize = 4 << 10;
const MAX_NAME_BYTES: usize = 256;
/// Ten years.
const MAX_WAIT_MS: i64 = 315_360_000_000;
const MAX_ERROR_BYTES: usize = 16 << 10;

pub enum Checked {
    Action(EntryAction),
    /// It has yet to be checked and routed as any call is.
    Call(Box<CallRequest>),
}

pub fn check(entry_id: &str, action: Option<Action>, limits: &Limits) -> Result<Checked, Error> {
    if entry_id.is_empty() {
        return Err(Code::InvalidArgument.error("`entry_id` is missing"));
    }
    if entry_id.len() > MAX_ID_BYTES {
        let message = format!("the names of the steps around an entry are longer than {MAX_ID_BYTES} bytes together");
        return Err(Error::limit(message, "max_entry_id_bytes", MAX_ID_BYTES));
    }
    let action = match action.ok_or_else(|| Code::InvalidArgument.error("the entry's request has no action"))? {
        Action::Call(call) => return Ok(Checked::Call(Box::new(call))),
        Action::StepBegan(name) => EntryAction::StepBegan { name: step_name(name)? },
        Action::StepEnded(ending) => step_ending(ending, limits)?,
        Action::SleepMs(ms) => EntryAction::Sleep(wait("a sleep", ms)?),
        Action::Ask(asked) => EntryAction::Ask(Box::new(ask(asked, limits)?)),
        Action::Receive(v1::Receive { timeout_ms }) => {
            EntryAction::Receive { timeout: timeout_ms.map(|ms| wait("`timeout_ms`", ms)).transpose()? }
        }
        Action::Keep(_) => EntryAction::Keep,
        Action::Repeat(_) => EntryAction::Repeat,
        Action::Abandon(_) => EntryAction::Abandon,
        Action::CheckBudget(_) => EntryAction::CheckBudget,
    };
    Ok(Checked::Action(action))
}

fn step_name(name: String) -> Result<String, Error> {
    if name.len() > MAX_NAME_BYTES {
        let message = format!("the name of step `{}` is longer than {MAX_NAME_BYTES} bytes", clip(&name, 60));
        return Err(Error::limit(message, "max_step_name_bytes", MAX_NAME_BYTES));
    }
    Ok(name)
}

fn step_ending(StepEnding { name, result, error, took_us }: StepEnding, limits: &Limits) -> Result<EntryAction, Error> {
    let name = step_name(name)?;
    let outcome = match error {
        Some(error) => EntryOutcome::of_error(bounded_error(error)),
        None => {
            let result = result.filter(|result| !result.text.is_empty()).unwrap_or_else(|| Json::new("null"));
            match run_sized(result.text.len(), || reach_json::check(&result.text, limits.json())) {
                Ok(()) => EntryOutcome::of_result(Some(result)),
                Err(invalid) => {
                    let what = format!("the result of step `{name}`");
                    EntryOutcome::of_error(Code::InvalidResult.unreadable(&what, "max_payload_bytes", &invalid))
                }
            }
        }
    };
    Ok(EntryAction::StepEnded { name, outcome: Box::new(outcome), took: Micros(took_us.max(0)) })
}

fn bounded_error(error: Error) -> Error {
    let limits = reach_json::Limits { bytes: MAX_ERROR_BYTES, depth: 16 };
    Error {
        code: clip(&error.code, 64).into_owned(),
        message: clip(&error.message, MAX_ERROR_BYTES).into_owned(),
        details: error.details.filter(|details| reach_json::check(&details.text, limits).is_ok()),
    }
}

fn wait(what: &str, ms: i64) -> Result<Micros, Error> {
    if !(0..=MAX_WAIT_MS).contains(&ms) {
        return Err(Code::InvalidArgument.error(format!("{what} must be from 0 ms to ten years, and is {ms} ms")));
    }
    Ok(Micros::from_millis(ms))
}

/// The tracker checks the rest.
fn ask(asked: CreateRequestRequest, limits: &Limits) -> Result<CreateRequestRequest, Error> {
    limits.value("the payload", &asked.payload)?;
    let CreateRequestRequest { r#type, to, payload, answer_schema, expires_in_ms, .. } = asked;
    reach_proto::names::check_request_type(&r#type)
        .map_err(|fault| Code::InvalidArgument.error(format!("`type` {fault}")))?;
    Ok(CreateRequestRequest { r#type, to, payload, answer_schema, expires_in_ms, ..Default::default() })
}
