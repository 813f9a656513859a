//! `reach init`: writes a small team to start from.

use std::{io::Write, path::Path};

use anyhow::Context;

use crate::{
    error::{CliError, CliResult},
    terminal::{Output, plain, print_json, print_lines},
};

const FILES: [(&str, &str); 5] = [
    ("team.yaml", include_str!("../starter/team.yaml")),
    ("reader.yaml", include_str!("../starter/reader.yaml")),
    ("writer.yaml", include_str!("../starter/writer.yaml")),
    ("skills.py", include_str!("../starter/skills.py")),
    ("graph.yaml", include_str!("../starter/graph.yaml")),
];

pub fn run(folder: &Path, output: Output) -> CliResult {
    // Nothing is written unless all of it can be, and nothing of the user's is replaced.
    if let Some(taken) = FILES.iter().map(|(name, _)| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        let taken = taken.display();
        return Err(CliError::input(format!("{taken} exists already; give `reach init` another folder")));
    }
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    for (name, text) in FILES {
        let path = folder.join(name);
        let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let names = FILES.map(|(name, _)| name);
    match output {
        Output::Json => print_json(&serde_json::json!({"files": names}).to_string()),
        Output::Text => print_lines([
            format!("Wrote {} in {}.", names.join(", "), plain(&folder.display().to_string())),
            "In that folder, run the team with: reach up team.yaml --run graph.yaml".to_owned(),
        ]),
    }
    Ok(())
}
