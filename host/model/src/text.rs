//! Text that came from outside: from a recording, a device, a plugin or a user's editor.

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

/// A process's name without the options after it. A program that sets its own title may put its arguments there.
pub fn without_options(title: &[u8]) -> &[u8] {
    let starts_option = |part: &[u8]| matches!(part, [b' ', b'-', next] if *next != b' ');
    &title[..title.windows(3).position(starts_option).unwrap_or(title.len())]
}

/// The bytes before the first NUL, as text.
pub fn c_string(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default())
}

/// Whether `head` starts UTF-16 text, and if so, whether that is big-endian.
pub fn utf16_order(head: &[u8]) -> Option<bool> {
    match head {
        [0xff, 0xfe, ..] | [9..=126, 0, 9..=126, 0, 9..=126, 0, ..] => Some(false),
        [0xfe, 0xff, ..] | [0, 9..=126, 0, 9..=126, 0, 9..=126, ..] => Some(true),
        _ => None,
    }
}

/// Reads a small text file however it was saved: UTF-8 or UTF-16, with or without a BOM, any line ending.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match utf16_order(bytes) {
        Some(big) => {
            let unit = |pair: &[u8; 2]| if big { u16::from_be_bytes(*pair) } else { u16::from_le_bytes(*pair) };
            let units: Vec<u16> = bytes.as_chunks().0.iter().map(unit).collect();
            String::from_utf16(&units).map_err(|_| "it is not valid UTF-16; save it as UTF-8".to_string())?
        }
        None => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = 1 + bytes[..error.utf8_error().valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            format!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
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
        for bytes in ["a = 'é'\n".as_bytes(), "\u{feff}a = 'é'\r\n".as_bytes(), &utf16, &utf16[2..]] {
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
