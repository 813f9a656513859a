//! `reach check`.

use std::path::Path;

use prost_reflect::MessageDescriptor;
use reach_json::Faults;
use reach_proto::{Json, files as sections, json::descriptor, v1};

use crate::{
    error::{CliError, CliResult},
    files::{self, Commands},
    terminal::{Output, plain, print_json, print_lines},
};

const MAX_WARNINGS: usize = 100;
/// How many of a file's keys are used to guess its kind.
const MAX_KEYS: usize = 100;

#[derive(Clone, Copy)]
enum FileKind {
    Graph,
    Card,
    Team,
    Settings,
}

impl FileKind {
    const ALL: [Self; 4] = [Self::Graph, Self::Card, Self::Team, Self::Settings];

    fn name(self) -> &'static str {
        match self {
            Self::Graph => "graph",
            Self::Card => "card",
            Self::Team => "team",
            Self::Settings => "settings",
        }
    }

    /// The message whose fields are the keys of such a file.
    fn descriptor(self) -> MessageDescriptor {
        match self {
            Self::Graph => descriptor::<v1::CreateRunRequest>(),
            Self::Card => descriptor::<v1::Card>(),
            Self::Team => descriptor::<sections::Team>(),
            Self::Settings => descriptor::<sections::AgentConfig>(),
        }
    }
}

/// What a file without faults holds.
struct Contents {
    summary: String,
    skills: Vec<v1::Skill>,
}

pub fn run(path: &Path, output: Output) -> CliResult {
    let kind = guess_kind(path)?;
    let contents = read(path, kind)?;
    let warnings = warnings(&contents.skills);
    match output {
        Output::Json => print_json(&serde_json::json!({"kind": kind.name(), "warnings": warnings}).to_string()),
        Output::Text => {
            for warning in &warnings {
                eprintln!("warning: {}", plain(warning));
            }
            print_lines([format!("{} is sound: {}", path.display(), contents.summary)]);
        }
    }
    Ok(())
}

fn read(path: &Path, kind: FileKind) -> CliResult<Contents> {
    match kind {
        FileKind::Graph => {
            let document = files::text(path)?;
            let graph = files::check_graph(&document).map_err(|error| CliError::in_file(path, error))?;
            if graph.schedule.is_some() {
                files::check_for_saving(&document).map_err(|error| CliError::in_file(path, error))?;
            }
            let summary = format!("a graph, {}", count(graph.nodes.len(), "node"));
            Ok(Contents { summary, skills: Vec::new() })
        }
        FileKind::Card => {
            let skills = files::card(path, Commands::Optional)?.card.skills;
            let summary = format!("a card, {}", count(skills.len(), "skill"));
            Ok(Contents { summary, skills })
        }
        FileKind::Team => {
            let team = files::team(path)?;
            let agents = count(team.cards.len() + team.commands.len(), "agent");
            let mut summary = format!("a team, {agents}, {}", count(team.roles.len(), "role"));
            if !team.graphs.is_empty() {
                summary += &format!(", {}", count(team.graphs.len(), "graph"));
            }
            let skills = team.cards.into_iter().flat_map(|file| file.card.skills).collect();
            Ok(Contents { summary, skills })
        }
        FileKind::Settings => {
            reach_sdk::Config::from_file(path).map_err(|error| CliError::in_file(path, error))?;
            Ok(Contents { summary: "an agent's settings".to_owned(), skills: Vec::new() })
        }
    }
}

fn warnings(skills: &[v1::Skill]) -> Vec<String> {
    let confusions =
        reach_matching::confusable(skills).into_iter().filter_map(|(a, b)| confusion(&skills[a], &skills[b]));
    let doubts = skills.iter().flat_map(|skill| [schema_warnings(skill), limit_warnings(skill)].concat());
    doubts.chain(confusions).take(MAX_WARNINGS).collect()
}

/// The warning for two similar skills. Skills of one name form a pool, and are meant to be alike.
fn confusion(a: &v1::Skill, b: &v1::Skill) -> Option<String> {
    if a.name == b.name {
        return None;
    }
    Some(format!("`{}` and `{}` are easy to confuse; say in each description what sets it apart", a.name, b.name))
}

fn schema_warnings(skill: &v1::Skill) -> Vec<String> {
    let mut warnings = Vec::new();
    for (key, schema) in [("input_schema", &skill.input_schema), ("output_schema", &skill.output_schema)] {
        let Some(schema) = Json::given(schema) else { continue };
        for doubt in reach_card::doubts(schema, key) {
            warnings.push(format!("`{}`: {doubt}", skill.name));
        }
    }
    warnings
}

/// A call whose payload lacks the field in a limit's `by` is refused.
fn limit_warnings(skill: &v1::Skill) -> Vec<String> {
    let input = reach_card::Skill::compile(skill.clone(), "", &mut Default::default()).input;
    let fields: Vec<_> = input.iter().flat_map(|schema| schema.fields()).map(|field| field.name.as_str()).collect();
    let concurrency_by = skill.concurrency.as_ref().map(|concurrency| concurrency.by.as_str());
    let rate_by = skill.rate.as_ref().map(|rate| rate.by.as_str());
    let is_unknown = |by: &&str| !by.is_empty() && !fields.is_empty() && !fields.contains(by);
    let warning = |by: &str| {
        let hint = reach_json::did_you_mean(by, fields.iter().copied());
        format!("`{}` is limited by `{by}`, which is no top-level field of its input_schema{hint}", skill.name)
    };
    [concurrency_by, rate_by].into_iter().flatten().filter(is_unknown).map(warning).collect()
}

/// Picks the kind that knows most of the file's keys. A tie goes to the kind that knows most of them once misspellings
/// are corrected, and then to the first in `FileKind::ALL`.
fn guess_kind(path: &Path) -> CliResult<FileKind> {
    let keys = top_level_keys(path)?;
    let messages = FileKind::ALL.map(FileKind::descriptor);
    let mut known_keys: Vec<&str> = Vec::new();
    for message in &messages {
        known_keys.extend(message.descriptor_proto().field.iter().map(|field| field.name()));
    }
    let corrected: Vec<&str> =
        keys.iter().filter_map(|key| reach_json::nearest(key, known_keys.iter().copied())).collect();

    let mut best_kind = FileKind::Graph;
    let mut best_fit = (0, 0);
    for (kind, message) in FileKind::ALL.into_iter().zip(&messages) {
        let knows = |key: &str| message.get_field_by_name(key).is_some();
        let exact_matches = keys.iter().filter(|key| knows(key)).count();
        let near_matches = corrected.iter().filter(|key| knows(key)).count();
        let fit = (exact_matches, near_matches);
        if fit > best_fit {
            best_kind = kind;
            best_fit = fit;
        }
    }
    Ok(best_kind)
}

fn top_level_keys(path: &Path) -> CliResult<Vec<String>> {
    files::document(path, "the file", |tree, faults| {
        // The faults found so far are dropped, since the reader for the file's kind reports them with all the rest.
        *faults = Faults::default();
        if tree.fields().len() == 0 {
            faults.add("", "is not a graph, a card or a team, which have `nodes`, `agent_id` or `agents`");
        }
        tree.fields().map(|(key, _)| key.to_owned()).take(MAX_KEYS).collect::<Vec<_>>()
    })
}

fn count(number: usize, thing: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {thing}{plural}")
}
