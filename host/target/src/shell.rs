//! The one place where words become shell text.

/// `word` as a POSIX shell reads it back unchanged.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A command line that gives a program exactly these arguments.
pub fn join<S: AsRef<str>>(argv: impl IntoIterator<Item = S>) -> String {
    argv.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The same for the user's words, which need not be UTF-8. Scripts are text, so printf makes the other bytes.
pub(crate) fn join_bytes<S: AsRef<std::ffi::OsStr>>(argv: &[S]) -> String {
    let mut line = String::new();
    for word in argv {
        line += " ''";
        for chunk in word.as_ref().as_encoded_bytes().utf8_chunks() {
            line += &quote(chunk.valid());
            line.extend(chunk.invalid().iter().map(|byte| format!("\"$(printf '\\{byte:03o}')\"")));
        }
    }
    line
}

/// One of `scripts/`, after those it builds on, with its arguments set. Comments and indentation are taken out,
/// since an old adbd takes at most 4,096 bytes.
pub(crate) fn script<S: AsRef<str>>(texts: &[&str], arguments: impl IntoIterator<Item = S>) -> String {
    let lines = texts
        .iter()
        .flat_map(|text| text.lines())
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    format!("set -- {}\n{}", join(arguments), lines.collect::<Vec<_>>().join("\n"))
}

/// A word that no file and no program's output holds.
pub(crate) fn unique_word() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())))
}
