//! A checked graph, in the form that a run reads.

use std::collections::HashMap;

use reach_card::Schema;
use reach_proto::{
    Code, Error, Json,
    v1::{Approval, CallRequest, Fallback, TaskDescription},
};

use crate::{Doc, condition::Condition, source::Source, tolerance::Tolerance};

/// A graph that has passed every check.
#[derive(Debug, Default)]
pub struct Graph {
    pub(crate) input: Doc,
    pub(crate) timeout_ms: Option<i64>,
    pub(crate) max_duration_ms: Option<i64>,
    pub(crate) nodes: Vec<Node>,
    /// The index in `nodes` of each node's id.
    pub(crate) ids: HashMap<String, usize>,
    /// Whether any node has a `when` or a JSONPath.
    pub(crate) has_expressions: bool,
    pub(crate) input_schema: Option<Schema>,
    /// Its payload is the run's result.
    pub(crate) output: Option<Step>,
    /// As it is written, and what its own payload is made from.
    pub(crate) on_failure: Option<Box<(Fallback, Step)>>,
    /// Whether it was submitted as open. Its history says whether it has been closed since.
    pub(crate) is_open: bool,
    pub(crate) has_tasks: bool,
    /// What counts against the limits when nodes are added.
    pub(crate) edges: usize,
    pub(crate) bytes: usize,
}

impl Graph {
    /// Checks the input against the `input_schema`, and fills in the defaults. `written` is kept the same.
    pub fn admit_input(&mut self, written: &mut Option<Json>) -> Result<(), Error> {
        let Some(schema) = &self.input_schema else { return Ok(()) };
        let filled = schema.admit(self.input.text()).map_err(|violation| {
            let message = format!("the input does not fit the graph's `input_schema`: {violation}");
            Code::InvalidPayload.error(message).with("field", violation.field)
        })?;
        if let Some(filled) = filled {
            self.input = Doc::new(filled.as_str());
            *written = Some(Json::new(filled));
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Node {
    pub id: String,
    /// The indexes of its parents, in the order written and with no repeats.
    pub parents: Vec<usize>,
    pub children: Vec<usize>,
    pub when: Option<Condition>,
    pub for_each: Option<Source>,
    pub tolerance: Option<Tolerance>,
    pub approval: Option<Approval>,
    pub task: Option<Box<TaskDescription>>,
    pub primary: Step,
    pub fallback: Option<Box<Step>>,
}

/// The parts of a node's call, or of its fallback's, that are known before the run starts.
#[derive(Debug, Default)]
pub struct Step {
    /// The request to send, without its payload.
    pub call: CallRequest,
    pub payload: Doc,
    pub mapping: Vec<(String, Mapping)>,
}

/// Where one field of a `data_mapping` gets its value.
#[derive(Clone, Debug)]
pub enum Mapping {
    One(Source),
    List(Vec<Source>),
}

impl Node {
    pub fn with_only_id(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    /// The primary step, and then the fallback if there is one.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        std::iter::once(&self.primary).chain(self.fallback.as_deref())
    }
}

impl Mapping {
    pub fn sources(&self) -> &[Source] {
        match self {
            Self::One(source) => std::slice::from_ref(source),
            Self::List(sources) => sources,
        }
    }
}
