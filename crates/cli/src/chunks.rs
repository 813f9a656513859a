//! Shows a call's chunks to a person as they come. They go to standard error, so that standard output has the result alone.

use std::sync::atomic::{AtomicBool, Ordering};

use reach_json::Tree;
use reach_proto::Json;
use reach_sdk::Streamed;

use crate::terminal::{plain, plain_lines};

/// The last chunk was text that did not end its line.
static IS_WITHIN_LINE: AtomicBool = AtomicBool::new(false);

/// A text is printed as it is, so that a model's tokens read as its reply. Any other value gets a line.
pub fn show(event: Streamed) {
    let chunk = match event {
        Streamed::Chunk(_, chunk) => chunk,
        Streamed::Reset(_) => return note("the unfinished part of this is being done again"),
    };
    let data = Tree::new(Json::given(&chunk.data).unwrap_or("null"));
    let Some(text) = data.as_str() else {
        end_line();
        eprintln!("{}", plain(&data.text().replace(['\r', '\n'], "")));
        return;
    };
    if !text.is_empty() {
        eprint!("{}", plain_lines(&text));
        IS_WITHIN_LINE.store(!text.ends_with('\n'), Ordering::Relaxed);
    }
}

/// Prints a line of its own between chunks.
pub fn note(text: &str) {
    end_line();
    eprintln!("  {}", plain(text));
}

pub fn end_line() {
    if IS_WITHIN_LINE.swap(false, Ordering::Relaxed) {
        eprintln!();
    }
}
