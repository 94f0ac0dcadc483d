//! Tables of threads, as `ps` prints them.

use tracehost_model::{Builder, Time};

/// Lists a table's threads.
pub fn read(table: &str, builder: &mut Builder) {
    for Row { pid, tid, name, process } in parse(table) {
        builder.list_thread(Some(pid), tid, name.as_bytes());
        if let Some(process) = process {
            builder.list_process(pid, Time::MAX, process, process);
        }
    }
    builder.source().properties.push(("threads".into(), table.into()));
}

#[derive(Debug, PartialEq)]
struct Row<'a> {
    pid: i32,
    tid: i32,
    name: &'a str,
    /// The whole name of a process, where the table has that beside the kernel's short one.
    process: Option<&'a str>,
}

/// Which word of a line each field is. The name is the last, and may hold spaces.
#[derive(Clone, Copy)]
struct Columns {
    pid: usize,
    tid: usize,
    name: usize,
    process: Option<usize>,
}

impl Columns {
    fn of_header(line: &str) -> Option<Self> {
        if line.contains(char::is_numeric) {
            return None;
        }
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        let pid = words.iter().position(|word| *word == "PID")?;
        let tid = words.iter().position(|word| matches!(*word, "TID" | "LWP" | "SPID"));
        let last = words.len() - 1;
        // Before Android 8, `ps` has a column for the state, with no heading.
        let name = if words.ends_with(&["PC", "NAME"]) { last + 1 } else { last };
        let process = words.ends_with(&["NAME", "COMM"]).then(|| last - 1);
        Some(Self { pid, tid: tid.unwrap_or(pid), name, process })
    }

    fn row(self, line: &str) -> Option<Row<'_>> {
        let word = |column: usize| line.split_ascii_whitespace().nth(column);
        let name_start = word(self.name)?.as_ptr().addr() - line.as_ptr().addr();
        Some(Row {
            pid: word(self.pid)?.parse().ok()?,
            tid: word(self.tid)?.parse().ok()?,
            name: line[name_start..].trim_end(),
            // A kernel thread's is in brackets, and no longer than its own.
            process: self.process.and_then(word).filter(|name| !name.starts_with('[')),
        })
    }
}

fn parse(table: &str) -> Vec<Row<'_>> {
    let mut columns = None;
    let mut rows = Vec::new();
    for line in table.lines() {
        if let Some(header) = Columns::of_header(line) {
            columns = Some(header);
        } else if let Some(row) = columns.and_then(|columns| columns.row(line)) {
            rows.push(row);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::Row;

    #[test]
    fn names_keep_their_spaces_under_any_header() {
        let table = "USER PID TID CMD\nroot 10 12 Signal Catcher\r\nnonsense\n  PID NAME\n 7 init\n";
        assert_eq!(
            super::parse(table),
            [
                Row { pid: 10, tid: 12, name: "Signal Catcher", process: None },
                Row { pid: 7, tid: 7, name: "init", process: None }
            ]
        );
    }

    #[test]
    fn androids_tables_have_an_apps_whole_name() {
        let table = "PID S NAME COMM\n5 S org.example.long.name mple.long.name\nPID PC NAME\n6 00ab S org.old\n";
        let [new, old] = &super::parse(table)[..] else { panic!() };
        assert_eq!(new.process, Some("org.example.long.name"));
        assert_eq!(old.name, "org.old");
    }
}
