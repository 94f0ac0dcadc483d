//! The one place where words become shell text.

/// No shell can take a NUL. One is left inside the quotes, where whatever cuts the script there leaves a syntax error.
fn quoter() -> shlex::Quoter {
    shlex::Quoter::new().allow_nul(true)
}

/// `word` as a POSIX shell reads it back unchanged.
pub fn quote(word: &str) -> String {
    join([word])
}

/// A command line that gives a program exactly these arguments.
pub fn join<S: AsRef<str>>(argv: impl IntoIterator<Item = S>) -> String {
    let words: Vec<S> = argv.into_iter().collect();
    quoter().join(words.iter().map(AsRef::as_ref)).expect("only a NUL is refused, and that is allowed")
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_every_word_back_unchanged_through_three_levels() {
        let words = ["", "a b", "it's", "$HOME `id`", "\"\\\"", "a\nb", "{a,b}", "~", "*", "^!", "x=1", "é", "#", "\\"];
        let mut script = format!("printf '%s|' {}", join(words));
        for _ in 0..3 {
            let ran = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), words.join("|") + "|");
            script = join(["sh", "-c", &script]);
        }
    }

    #[test]
    fn a_script_that_is_cut_at_a_nul_does_not_run() {
        let script = join(["echo", "a\0b"]);
        let (cut, _) = script.split_once('\0').unwrap();
        let ran = std::process::Command::new("sh").args(["-c", cut]).output().unwrap();
        assert!(!ran.status.success() && ran.stdout.is_empty());
    }
}
