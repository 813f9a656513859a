//! Splits a shell's command line into commands and their words. It knows only the little syntax that can change nothing,
//! and refuses all else.

use std::str::Chars;

/// The redirections that write to no file.
const HARMLESS_REDIRECTIONS: [&str; 5] = ["2>/dev/null", "2> /dev/null", "2>&1", ">/dev/null", "> /dev/null"];

#[derive(Debug, Default, PartialEq)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    /// The shell replaces it by the names of files, of which there may be any number.
    pub is_glob: bool,
}

/// The commands of the line's pipelines and lists.
pub fn commands(line: &str) -> Option<Vec<Vec<Word>>> {
    let mut commands = vec![Vec::new()];
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        if rest.is_empty() {
            commands.retain(|words| !words.is_empty());
            return Some(commands);
        }
        if let Some(after) = ["&&", "||", "|", ";", "\n"].iter().find_map(|separator| rest.strip_prefix(separator)) {
            commands.push(Vec::new());
            rest = after;
        } else if let Some(after) = after_harmless_redirection(rest) {
            rest = after;
        } else {
            let (word, after) = first_word(rest)?;
            commands.last_mut()?.push(word);
            rest = after;
        }
    }
}

fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '|' | '&')
}

fn after_harmless_redirection(text: &str) -> Option<&str> {
    let after = HARMLESS_REDIRECTIONS.iter().find_map(|redirection| text.strip_prefix(redirection))?;
    after.chars().next().is_none_or(ends_word).then_some(after)
}

/// The word at the start of `text`, and what follows it.
fn first_word(text: &str) -> Option<(Word, &str)> {
    let mut word = Word::default();
    let mut chars = text.chars();
    while !chars.as_str().starts_with(ends_word)
        && let Some(c) = chars.next()
    {
        match c {
            '\'' => read_single_quoted(&mut chars, &mut word.text)?,
            '"' => read_double_quoted(&mut chars, &mut word.text)?,
            // In PowerShell a backslash escapes nothing, so the escaped character must be harmless by itself too.
            '\\' => word.text.push(chars.next().filter(|c| is_plain(*c) || " *?[]!".contains(*c))?),
            '*' | '?' | '[' | ']' => {
                word.is_glob = true;
                word.text.push(c);
            }
            c if is_plain(c) => word.text.push(c),
            _ => return None,
        }
    }
    // A lone `&` ends a word before it has begun.
    (chars.as_str().len() < text.len()).then_some((word, chars.as_str()))
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-./:,=+@%~^".contains(c)
}

/// PowerShell takes curly quotes for straight ones.
fn is_curly_quote(c: char) -> bool {
    ('\u{2018}'..='\u{201e}').contains(&c)
}

fn read_single_quoted(chars: &mut Chars<'_>, text: &mut String) -> Option<()> {
    loop {
        match chars.next().filter(|c| !is_curly_quote(*c))? {
            '\'' => return Some(()),
            // In fish, this quote would not end the text.
            '\\' if chars.as_str().starts_with('\'') => return None,
            c => text.push(c),
        }
    }
}

fn read_double_quoted(chars: &mut Chars<'_>, text: &mut String) -> Option<()> {
    loop {
        match chars.next().filter(|c| !is_curly_quote(*c))? {
            '"' => return Some(()),
            // At the end of a pattern, a dollar sign stands for itself.
            '$' if chars.as_str().starts_with('"') => text.push('$'),
            '$' | '`' => return None,
            '\\' => match chars.next()? {
                '"' | '$' | '`' | '\n' => return None,
                '\\' => text.push('\\'),
                c if is_curly_quote(c) => return None,
                c => text.extend(['\\', c]),
            },
            c => text.push(c),
        }
    }
}
