//! Text that came from outside: from a recording, a device, a plugin or a user's editor.

use encoding_rs::{Encoding, UTF_8};
use std::{borrow::Cow, path::PathBuf};

/// Escapes whatever a terminal would obey, and keeps tabs and newlines.
pub fn printable(text: &str) -> Cow<'_, str> {
    let obeyed = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(obeyed) {
        return text.into();
    }
    text.chars().map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The same with newlines escaped too, so that a name cannot pass for a line of its own.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// The first `most` names, and how many more there are.
pub fn first_few<S: AsRef<str>>(names: impl IntoIterator<Item = S>, most: usize) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let shown: Vec<&str> = names.iter().take(most).map(S::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A process's name without the options after it. A program that sets its own title may put its arguments there.
pub fn without_options(title: &[u8]) -> &[u8] {
    let starts_option = |part: &[u8]| matches!(part, [b' ', b'-', next] if *next != b' ');
    &title[..title.windows(3).position(starts_option).unwrap_or(title.len())]
}

/// The bytes before the first NUL, as text.
pub fn c_string(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default())
}

/// Whether `head` starts with the byte order mark of UTF-16.
pub fn is_utf16(head: &[u8]) -> bool {
    Encoding::for_bom(head).is_some_and(|(encoding, _)| encoding != UTF_8)
}

fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads a small text file: UTF-8, or what its byte order mark says, with any line ending.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let text = with_unix_line_ends(&text);
    if is_malformed {
        let line = 1 + text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count();
        return Err(format!("line {line} is not {}; save the file as UTF-8", encoding.name()));
    }
    Ok(text)
}

/// The same, with U+FFFD in place of what is malformed.
pub fn decode_lossy(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    with_unix_line_ends(&text)
}

/// `path` as a relative path that stays inside whatever folder it is joined to, or None if it would not.
pub fn contained(path: &str) -> Option<PathBuf> {
    let mut relative = PathBuf::new();
    for part in path.split('/').filter(|part| !part.is_empty() && *part != ".") {
        if part == ".." || part.contains('\0') || (cfg!(windows) && part.contains(['\\', ':'])) {
            return None;
        }
        relative.push(part);
    }
    (!relative.as_os_str().is_empty()).then_some(relative)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\tb\n"), "a\\u{1b}[2J\\r\\u{9b}\tb\n");
    }

    #[test]
    fn every_way_of_saving_text_reads_the_same() {
        let utf16: Vec<u8> = "\u{feff}a = 'é'\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["a = 'é'\n".as_bytes(), "\u{feff}a = 'é'\r\n".as_bytes(), &utf16] {
            assert_eq!(decode(bytes).unwrap(), "a = 'é'\n");
        }
        assert!(decode(b"a\n\xe9").unwrap_err().contains("line 2"));
    }

    #[test]
    fn no_path_leaves_its_folder() {
        assert_eq!(contained("/a//./b"), Some("a/b".into()));
        assert_eq!([contained("a/../../b"), contained("/"), contained("a\0")], [None, None, None]);
    }
}
