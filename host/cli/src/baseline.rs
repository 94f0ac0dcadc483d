//! The text of `--baseline` as a program and its arguments.
//!
//! No shell runs it, since the command after `--` has none either, and the two must cost the same to start.

use std::ffi::OsString;

/// What only a shell would make anything of, outside quotes.
const OPERATORS: &str = "|&;<>()$`*?\n";

/// The first character for which a shell would do more than split words.
fn first_operator(text: &str) -> Option<char> {
    let mut quote = None;
    let mut previous = ' ';
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some('"'), '$' | '`') => return Some(character),
            (None, '~') if previous.is_whitespace() => return Some(character),
            (None, _) if OPERATORS.contains(character) => return Some(character),
            _ => {}
        }
        previous = character;
    }
    None
}

pub fn words(text: &str) -> Result<Vec<OsString>, String> {
    if let Some(operator) = first_operator(text.trim()) {
        return Err(format!(
            "no shell runs it, so {operator:?} would be passed on as it is; put it in single quotes if that is meant, \
             or give both commands to `sh -c`"
        ));
    }
    match shlex::split(text) {
        None => Err("it has an unclosed quote".into()),
        Some(words) if words.is_empty() => Err("it is empty".into()),
        Some(words) => Ok(words.into_iter().map(OsString::from).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_by_a_shell_and_what_else_a_shell_would_do_is_refused() {
        assert_eq!(words(r#"sh -c 'a | b' "c > d" e\;f g~"#).unwrap(), ["sh", "-c", "a | b", "c > d", "e;f", "g~"]);
        for text in ["old <in", "old | wc", "old *.c", "old \"$IN\"", "~/old", "old 'x", " "] {
            assert!(words(text).is_err(), "{text}");
        }
    }
}
