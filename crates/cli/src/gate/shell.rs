//! Whether a shell command only reads. Coding agents explore through their shell, so they need it before they can plan.

use super::shell_words::{Word, commands};

/// No option or argument makes these write or run anything.
const PLAIN_READERS: &str = "ls pwd cd cat head tail wc nl cut tr stat du df which basename dirname realpath readlink \
    echo true false diff cmp comm tac";
const GIT_READERS: &str = "status log diff show blame ls-files ls-tree grep rev-parse rev-list shortlog cat-file";
const FIND_ACTIONS: &str = "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls";
/// With any other word, `git branch` may make, move or delete one.
const BRANCH_LISTINGS: &str = "-a -r -v -vv -av -avv --all --remotes --list --show-current --verbose";

/// The options of a program that write a file or run another program.
struct Forbidden {
    letters: &'static str,
    /// Without their dashes.
    names: &'static str,
}

pub fn only_reads(line: &str) -> bool {
    commands(line)
        .is_some_and(|commands| !commands.is_empty() && commands.iter().all(|words| command_only_reads(words)))
}

fn is_among(names: &str, word: &Word) -> bool {
    names.split_whitespace().any(|name| name == word.text)
}

fn command_only_reads(words: &[Word]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    if is_among(PLAIN_READERS, program) {
        return true;
    }
    // A file may be named like an option.
    if arguments.iter().any(|word| word.is_glob && word.text.starts_with(['*', '?', '[', '-'])) {
        return false;
    }
    let lacks = |letters, names| !arguments.iter().any(|word| Forbidden { letters, names }.matches(word));
    match program.text.as_str() {
        // Some hosts put ugrep in its place.
        "grep" | "egrep" | "fgrep" => lacks("Q", "filter pager view save-config config query"),
        "rg" => lacks("z", "pre hostname-bin search-zip"),
        "sort" => lacks("oT", "output compress-program temporary-directory"),
        "tree" => lacks("oR", ""),
        "file" => lacks("C", "compile"),
        "find" => !arguments.iter().any(|word| is_among(FIND_ACTIONS, word)),
        "uniq" => names_one_file_at_most(arguments),
        "sed" => only_prints_lines(arguments),
        "git" => git_only_reads(arguments),
        _ => false,
    }
}

impl Forbidden {
    /// Letters may be given together, and names may be cut short.
    fn matches(&self, word: &Word) -> bool {
        if let Some(option) = word.text.strip_prefix("--") {
            let given = option.split('=').next().unwrap_or_default();
            return !given.is_empty() && self.names.split_whitespace().any(|name| name.starts_with(given));
        }
        word.text.starts_with('-') && word.text.contains(|c| self.letters.contains(c))
    }
}

/// `uniq` writes to its second file.
fn names_one_file_at_most(arguments: &[Word]) -> bool {
    let options = arguments.iter().take_while(|word| word.text.starts_with('-') && !matches!(&*word.text, "-" | "--"));
    let files = &arguments[options.count()..];
    files.len() <= 1 && files.iter().all(|file| !file.is_glob)
}

/// Whether the arguments of `sed` are as in `-n 1,20p FILE`.
fn only_prints_lines(arguments: &[Word]) -> bool {
    let [flag, script, files @ ..] = arguments else { return false };
    let is_range = |range: &str| range.chars().all(|c| c.is_ascii_digit() || ",$+".contains(c));
    let prints =
        script.text.split_terminator(';').all(|command| command.trim().strip_suffix('p').is_some_and(is_range));
    flag.text == "-n" && prints && files.iter().all(|file| !file.text.starts_with('-'))
}

fn git_only_reads(arguments: &[Word]) -> bool {
    match arguments {
        [flag, rest @ ..] if flag.text == "--no-pager" => git_only_reads(rest),
        [flag, folder, rest @ ..] if flag.text == "-C" && !folder.is_glob => git_only_reads(rest),
        [command, rest @ ..] if command.text == "branch" => rest.iter().all(|word| is_among(BRANCH_LISTINGS, word)),
        [command, rest @ ..] if is_among(GIT_READERS, command) => {
            let forbidden =
                Forbidden { letters: "O", names: "output ext-diff open-files-in-pager textconv filters help" };
            !rest.iter().any(|word| forbidden.matches(word))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_read_pass() {
        let reading = [
            "ls -la src/*.rs 2>/dev/null || true",
            "cd app && rg -n 'fn main$' -g '*.rs' | head -50",
            "nl -ba 'a b.py' | sed -n '10,40p'; git -C .. --no-pager log --oneline -5",
            "find . -name \"*.py\" | sort -u | uniq -c",
        ];
        let others = [
            "",
            "ls > list",
            "ls >/dev/null2",
            "ls & rm x",
            r"echo '\' '; rm x #'",
            "echo \"$(rm x)\"",
            "A=1 ls",
            "./ls",
            "find . -de''lete",
            "find * -type f",
            "sort -uo x y",
            "sort --out=x y",
            "uniq a b",
            "sed -n 1p -i x",
            "sed -n 'w x' y",
            "git -c core.pager=x log",
            "git branch new",
            "ls # '\nrm x #'",
        ];
        for line in reading {
            assert!(only_reads(line), "{line}");
        }
        for line in others {
            assert!(!only_reads(line), "{line}");
        }
    }
}
