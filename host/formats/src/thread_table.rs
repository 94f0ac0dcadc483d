//! Tables of threads, as `ps` prints them.

use tracehost_model::Builder;

/// Lists a table's threads.
pub fn read(table: &str, builder: &mut Builder) {
    for (pid, tid, name) in parse(table) {
        builder.list_thread(Some(pid), tid, name.as_bytes());
    }
    builder.source().properties.push(("threads".into(), table.into()));
}

/// Each row's pid, tid and name. The header says which columns those are; the name is always the last.
fn parse(table: &str) -> Vec<(i32, i32, &str)> {
    let (mut columns, mut rows) = (None, Vec::new());
    for line in table.lines() {
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        if let Some(pid) = words.iter().position(|word| *word == "PID")
            && !line.contains(char::is_numeric)
        {
            let tid = words.iter().position(|word| matches!(*word, "TID" | "LWP" | "SPID"));
            columns = Some((pid, tid.unwrap_or(pid), words.len() - 1));
        } else if let Some((pid, tid, name)) = columns {
            let id = |column: usize| words.get(column)?.parse().ok();
            let name = words.get(name).map(|word| line[word.as_ptr().addr() - line.as_ptr().addr()..].trim_end());
            rows.extend(id(pid).zip(id(tid)).zip(name).map(|((pid, tid), name)| (pid, tid, name)));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_keep_their_spaces_under_any_header() {
        let table = "USER PID TID CMD\nroot 10 12 Signal Catcher\r\nnonsense\n  PID NAME\n 7 init\n";
        assert_eq!(super::parse(table), [(10, 12, "Signal Catcher"), (7, 7, "init")]);
    }
}
