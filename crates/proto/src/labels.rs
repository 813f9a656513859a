//! The labels of calls and runs.

use std::collections::BTreeMap;

use reach_json::clip;

use crate::{Code, Error};

/// Names and their values.
pub type Labels = BTreeMap<String, String>;

const MAX_LABELS: usize = 32;
const MAX_NAME_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 256;

/// Gives what is wrong with some labels, in words that follow the name of their field.
pub fn check(labels: &Labels) -> Result<(), String> {
    if labels.len() > MAX_LABELS {
        return Err(format!("has {} labels, and the limit is {MAX_LABELS}", labels.len()));
    }
    for (name, value) in labels {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('=') {
            let name = clip(name, MAX_NAME_BYTES);
            return Err(format!("has the name {name:?}, but a name has 1 to {MAX_NAME_BYTES} bytes and no `=`"));
        }
        if value.len() > MAX_VALUE_BYTES {
            return Err(format!("has a value for {name:?} that is longer than {MAX_VALUE_BYTES} bytes"));
        }
    }
    Ok(())
}

/// Reads labels that are each written as `NAME=VALUE`.
pub fn parse(pairs: &[String]) -> Result<Labels, Error> {
    let refusal = |fault: String| Code::InvalidArgument.error(format!("`label` {fault}"));
    let mut labels = Labels::new();
    for pair in pairs {
        let Some((name, value)) = pair.split_once('=') else {
            return Err(refusal(format!("must look like NAME=VALUE, and is {:?}", clip(pair, 100))));
        };
        if labels.insert(name.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
            return Err(refusal(format!("has two values for {:?}", clip(name, 100))));
        }
    }
    check(&labels).map_err(refusal)?;
    Ok(labels)
}

/// Each label as `NAME=VALUE`.
pub fn pairs(labels: &Labels) -> impl Iterator<Item = String> {
    labels.iter().map(|(name, value)| format!("{name}={value}"))
}

/// Whether `labels` has every one of `wanted`.
pub fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(name, value)| labels.get(name) == Some(value))
}
