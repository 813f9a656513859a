//! The files that users write: graphs, cards, teams and payloads.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use reach_json::{Faults, Limits, Tree, child_place};
use reach_proto::{Code, Error, Json, MAX_FRAME_BYTES, files, json, v1};

use crate::{
    error::{CliError, CliResult},
    process::Program,
};

/// The most that any hub can be set to take. A hub applies its own limits.
const LIMITS: Limits = Limits { bytes: MAX_FRAME_BYTES, depth: 124 };

/// A card, and the command of each skill that has one.
pub struct CardFile {
    pub card: v1::Card,
    pub commands: Vec<Option<Program>>,
}

/// Whether each skill of a card must have a command. Serving a card needs them, and checking one does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Commands {
    Required,
    Optional,
}

pub struct GraphFile {
    pub document: String,
    /// This is empty if the graph is over a hub's default limits.
    pub nodes: Vec<v1::Node>,
    /// The same.
    pub name: String,
}

/// A team file, with its cards and graphs read.
#[derive(Default)]
pub struct TeamFile {
    pub cards: Vec<CardFile>,
    pub commands: Vec<Program>,
    pub roles: BTreeMap<String, Program>,
    pub graphs: Vec<(PathBuf, GraphFile)>,
}

/// A file's text, without a byte-order mark.
pub fn text(path: &Path) -> CliResult<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LIMITS.bytes as u64 + 1).read_to_string(&mut text));
    match read {
        Ok(bytes) if bytes <= LIMITS.bytes => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Ok(_) => Err(CliError::input(format_args!("{} is larger than {} bytes", path.display(), LIMITS.bytes))),
        Err(cause) => Err(CliError::input(format_args!("cannot read {}: {cause}", path.display()))),
    }
}

/// The value of a flag that takes JSON, or `@FILE`.
pub fn json_argument(flag: &str, argument: Option<&str>) -> CliResult<Option<Json>> {
    let Some(argument) = argument else { return Ok(None) };
    let value = match argument.strip_prefix('@') {
        Some(path) => text(Path::new(path))?,
        None => argument.to_owned(),
    };
    let named = if argument.starts_with('@') { format!("{flag} {argument}") } else { flag.to_owned() };
    reach_json::check(&value, Limits::NONE).map_err(|invalid| CliError::input(format_args!("{named} {invalid}")))?;
    Ok(Some(Json::new(value.trim())))
}

/// Reads YAML or JSON with `read`, and gives all the faults together, with their lines.
pub fn document<T>(path: &Path, what: &str, read: impl FnOnce(&Tree<'_>, &mut Faults) -> T) -> CliResult<T> {
    let source = text(path)?;
    let mut faults = Faults::default();
    let unreadable = |invalid| CliError::in_file(path, Code::InvalidArgument.error(format!("{what} {invalid}")));
    let is_command = |place: &str| place.ends_with(".command") && !place.contains("_schema");
    let text = reach_json::to_json_with_words(&source, LIMITS, &mut faults, is_command).map_err(unreadable)?;
    let value = read(&Tree::new(&text), &mut faults);
    if !faults.is_empty() {
        reach_json::locate(&source, LIMITS, &mut faults);
    }
    faults.or(value).map_err(|faults| CliError::in_file(path, Code::InvalidArgument.faults(what, &faults)))
}

/// Checks a graph by a hub's default limits, and gives its fields.
pub fn check_graph(document: &str) -> Result<v1::CreateRunRequest, Error> {
    if document.trim().is_empty() {
        return Err(Code::InvalidGraph.error("the graph is empty; it needs `nodes`"));
    }
    let request = v1::CreateRunRequest { document: document.to_owned(), ..Default::default() };
    reach_graph::read(request, &reach_graph::Limits::DEFAULT).map(|(request, _)| request)
}

/// Checks what can be known without a hub of a graph that is to be saved.
pub fn check_for_saving(document: &str) -> Result<(), Error> {
    let request = v1::CreateRunRequest { document: document.to_owned(), ..Default::default() };
    let (request, graph) = match reach_graph::read(request, &reach_graph::Limits::DEFAULT) {
        Err(error) if error.kind() == Code::LimitExceeded => return Ok(()),
        checked => checked?,
    };
    let name = reach_graph::check_saved_name(&request.graph_name)?;
    if reach_graph::certain_intents(&graph).contains(&request.graph_name) {
        return Err(reach_graph::endless_recursion(&name, &[]));
    }
    reach_graph::skill_of(&request).map(drop)
}

/// Reads a graph. Whether it is too large is left to the hub, whose limits may be higher.
pub fn graph(path: &Path) -> CliResult<GraphFile> {
    let document = text(path)?;
    match check_graph(&document) {
        Ok(checked) => Ok(GraphFile { document, nodes: checked.nodes, name: checked.graph_name }),
        Err(error) if error.kind() == Code::LimitExceeded => {
            Ok(GraphFile { document, nodes: Vec::new(), name: String::new() })
        }
        Err(error) => Err(CliError::in_file(path, error)),
    }
}

/// Reads a card, and its skills' commands.
pub fn card(path: &Path, commands: Commands) -> CliResult<CardFile> {
    let folder = folder_of(path)?;
    document(path, "the card", |tree, faults| {
        let mut reader = json::Reader::new(faults).allowing("reach.v1.Skill", "command");
        let card: v1::Card = json::typed(&reader.message(&json::descriptor::<v1::Card>(), tree, ""));
        reach_card::check(&card, faults);
        let skills = tree.get("skills").map(Tree::items).unwrap_or_default();
        let mut programs = Vec::new();
        for (index, skill) in skills.iter().enumerate() {
            let command = skill.get("command").map(Tree::text).filter(|command| *command != "null");
            if command.is_none() && commands == Commands::Optional {
                programs.push(None);
            } else {
                programs.push(Some(program(command, &folder, &format!("skills[{index}]"), faults)));
            }
        }
        CardFile { card, commands: programs }
    })
}

/// Reads a team file, and the cards and graphs that it names.
pub fn team(path: &Path) -> CliResult<TeamFile> {
    let folder = folder_of(path)?;
    let mut team = TeamFile::default();
    let mut card_paths = Vec::new();
    let mut graph_paths = Vec::new();
    document(path, "the team", |tree, faults| {
        let written = json::read::<files::Team>(tree.text(), faults);
        for (index, agent) in written.agents.iter().enumerate() {
            let place = format!("agents[{index}]");
            match (agent.card.as_str(), Json::given(&agent.command)) {
                ("", None) => faults.add_missing(&place, "needs a `card` or a `command`"),
                ("", command) => team.commands.push(program(command, &folder, &place, faults)),
                (card, None) => card_paths.push(path.with_file_name("").join(card)),
                _ => faults.add(place, "has both a `card` and a `command`; keep one"),
            }
        }
        graph_paths.extend(written.graphs.iter().map(|graph| path.with_file_name("").join(graph)));
        for (name, role) in written.roles {
            let command = program(Json::given(&role.command), &folder, &child_place("roles", &name), faults);
            team.roles.insert(name, command);
        }
    })?;
    for card_path in card_paths {
        let file = card(&card_path, Commands::Required)?;
        if team.cards.iter().any(|earlier| earlier.card.agent_id == file.card.agent_id) {
            let message = format!("two of its cards have the `agent_id` {}; give each its own", file.card.agent_id);
            return Err(CliError::in_file(path, Code::InvalidArgument.error(message)));
        }
        team.cards.push(file);
    }
    for graph_path in graph_paths {
        let file = graph(&graph_path)?;
        check_for_saving(&file.document).map_err(|error| CliError::in_file(&graph_path, error))?;
        let mut skills = team.cards.iter().flat_map(|file| &file.card.skills).map(|skill| &skill.name);
        let is_taken =
            skills.any(|name| *name == file.name) || team.graphs.iter().any(|(_, other)| other.name == file.name);
        if is_taken && !file.name.is_empty() {
            let message = format!("two of its skills and graphs are named `{}`; give each its own name", file.name);
            return Err(CliError::in_file(path, Code::InvalidArgument.error(message)));
        }
        team.graphs.push((graph_path, file));
    }
    Ok(team)
}

fn folder_of(path: &Path) -> CliResult<PathBuf> {
    let whole =
        std::path::absolute(path).map_err(|cause| CliError::input(format_args!("{}: {cause}", path.display())))?;
    Ok(whole.parent().unwrap_or(&whole).to_owned())
}

/// Reads the `command` of the object at `place`.
fn program(command: Option<&str>, folder: &Path, place: &str, faults: &mut Faults) -> Program {
    let list = Tree::new(command.unwrap_or("[]"));
    let word = |item: &Tree<'_>| item.as_str().map(String::from).filter(|word| !word.contains('\0'));
    // One item that is not a usable word leaves the whole command empty, which is then reported.
    let words: Option<Vec<String>> = list.items().iter().map(word).collect();
    let words = words.unwrap_or_default();
    if words.first().is_none_or(String::is_empty) {
        faults.add(child_place(place, "command"), "must be a program and its arguments, such as [python3, work.py]");
    }
    Program { words, folder: folder.to_owned() }
}
