//! Command lines, as /proc gives them.

/// A command line as a shell would take it. A program that renames itself leaves NULs after its title.
pub(crate) fn quoted(arguments: &[u8]) -> String {
    let text = String::from_utf8_lossy(arguments);
    let words: Vec<&str> = text.trim_end_matches('\0').split('\0').collect();
    match words[..] {
        [title] => title.into(),
        // No word has a NUL, which is all that shlex refuses.
        _ => shlex::try_join(words).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_command_line_shows_where_its_arguments_end() {
        assert_eq!(quoted(b"cc\0-c\0my file.c\0\0it's\0"), r#"cc -c 'my file.c' '' "it's""#);
        assert_eq!(quoted(b"postgres: walwriter\0\0\0\0"), "postgres: walwriter");
    }
}
