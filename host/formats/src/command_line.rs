//! Command lines, as /proc gives them.

/// A command line as a shell would take it. A program that renames itself leaves NULs after its title.
pub(crate) fn quoted(arguments: &[u8]) -> String {
    let text = String::from_utf8_lossy(arguments);
    let words: Vec<&str> = text.trim_end_matches('\0').split('\0').collect();
    match words[..] {
        [title] => title.into(),
        _ => {
            let needs_quotes =
                |word: &str| word.is_empty() || word.contains(|c: char| c.is_whitespace() || "'\"".contains(c));
            let quoted = |word: &&str| match needs_quotes(word) {
                true => format!("'{}'", word.replace('\'', r"'\''")),
                false => word.to_string(),
            };
            words.iter().map(quoted).collect::<Vec<_>>().join(" ")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_command_line_shows_where_its_arguments_end() {
        assert_eq!(quoted(b"cc\0-c\0my file.c\0\0it's\0"), r"cc -c 'my file.c' '' 'it'\''s'");
        assert_eq!(quoted(b"postgres: walwriter\0\0\0\0"), "postgres: walwriter");
    }
}
