//! Printing. Users' text goes through here, so that it cannot drive the terminal or forge a line.

use std::io::Write;

use console::{Alignment, measure_text_width, pad_str};
use prost::Name;
use prost_types::Timestamp;
use reach_json::{Kind, Tree};
use reach_proto::{
    Json, json,
    time::{Micros, micros, rfc3339},
};

/// Whether answers are printed for a program or for a person.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Json,
    Text,
}

impl Output {
    /// Prints an answer: as JSON, or as the lines that `describe` gives.
    pub fn show<M: Name>(self, answer: &M, describe: impl FnOnce(&M) -> Vec<String>) {
        match self {
            Self::Json => print_json(&json::to_string(answer)),
            Self::Text => print_lines(describe(answer)),
        }
    }
}

/// Prints each string as one line, whatever characters it holds.
pub fn print_lines(lines: impl IntoIterator<Item = String>) {
    let mut text = String::new();
    for line in lines {
        text += &plain(line.trim_end_matches(' '));
        text.push('\n');
    }
    write(&text);
}

/// Prints valid JSON as an equal value. What a terminal would act on can only be in its strings, and is escaped.
pub fn print_json(text: &str) {
    let text = text.trim().replace('\r', "");
    let mut text = escaped(&text, |c| matches!(c, '\n' | '\t'));
    text.push('\n');
    write(&text);
}

fn write(text: &str) {
    match std::io::stdout().write_all(text.as_bytes()) {
        Ok(()) => {}
        // Stopping here keeps `reach inbox` from removing what nobody has seen.
        Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(1),
        Err(cause) => {
            eprintln!("cannot write to standard output: {cause}");
            std::process::exit(1);
        }
    }
}

/// Text as one line, with control characters and changes of direction written out.
pub fn plain(text: &str) -> String {
    escaped(&text.replace('\n', "\\n"), |_| false)
}

/// The same, with its line feeds and tabs kept.
pub fn plain_lines(text: &str) -> String {
    escaped(text, |c| matches!(c, '\n' | '\t'))
}

fn escaped(text: &str, keep: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if affects_terminal(c) && !keep(c) {
            out += &format!("\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}

/// Whether this is a control character, a Unicode line break, or a change of the text's direction.
fn affects_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text as one line of at most `columns` columns.
pub fn short(text: &str, columns: usize) -> String {
    // Clipping first avoids escaping megabytes of text that would not be shown.
    let line = plain(&reach_json::clip(text, 8 * columns));
    console::truncate_str(&line, columns, "…").into_owned()
}

/// Lays rows out in columns, under a header. With no rows, the only line is `if_empty`.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> Vec<String> {
    let mut all_rows = vec![header.map(String::from)];
    for row in rows {
        all_rows.push(row.map(|cell| plain(&cell)));
    }
    if all_rows.len() == 1 {
        return vec![if_empty.to_owned()];
    }
    let widest = |column: usize| all_rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ")
    };
    all_rows.iter().map(line).collect()
}

/// Lays a user's JSON out for a person: text as its lines, and an object as one field a line. Every line is indented.
pub fn json_as_lines(value: &Option<Json>) -> Vec<String> {
    let value = Tree::new(Json::given(value).unwrap_or("{}"));
    if value.kind() != Kind::Object {
        return text_lines(&value).iter().map(|line| format!("  {line}")).collect();
    }
    let mut lines = Vec::new();
    for (name, field) in value.fields() {
        lines.extend(field_lines(name, field));
    }
    lines
}

/// A value of one line goes beside its name. A list or a longer text goes below it.
fn field_lines(name: &str, value: &Tree<'_>) -> Vec<String> {
    let name = name.replace('_', " ");
    let items = value.items();
    let body: Vec<String> = if items.is_empty() {
        text_lines(value)
    } else {
        items.iter().map(|item| format!("- {}", text_lines(item).join("\n"))).collect()
    };
    if items.is_empty() && body.len() == 1 {
        return vec![format!("  {name}: {}", body[0])];
    }
    let mut lines = vec![format!("  {name}:")];
    for line in body {
        lines.push(format!("    {line}"));
    }
    lines
}

/// The lines of a string, or of the JSON text of any other value.
fn text_lines(value: &Tree<'_>) -> Vec<String> {
    let text = value.as_str().unwrap_or_else(|| value.text().into());
    text.lines().map(String::from).collect()
}

/// An instant, to the second.
pub fn instant(at: Option<Timestamp>) -> String {
    let Some(at) = at else { return String::new() };
    let text = rfc3339(micros(at));
    let date_and_time = text[..19].replace('T', " ");
    format!("{date_and_time} UTC")
}

/// A span of time, to two or three digits.
pub fn span(length: Micros) -> String {
    match length.to_duration().as_secs_f64() {
        seconds if seconds < 0.01 => format!("{:.1} ms", seconds * 1e3),
        seconds if seconds < 1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds if seconds < 120.0 => format!("{seconds:.1} s"),
        seconds if seconds < 7200.0 => format!("{:.1} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

/// The time between two instants, if both have come.
pub fn between(from: Option<Timestamp>, to: Option<Timestamp>) -> String {
    match (from, to) {
        (Some(from), Some(to)) => span(micros(to) - micros(from)),
        _ => String::new(),
    }
}
