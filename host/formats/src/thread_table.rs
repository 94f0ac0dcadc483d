//! Tables of threads, as `ps` prints them.

use tracehost_model::Builder;

/// Lists a table's threads.
pub fn read(table: &str, builder: &mut Builder) {
    for Row { pid, tid, name } in parse(table) {
        builder.list_thread(Some(pid), tid, name.as_bytes());
    }
    builder.source().properties.push(("threads".into(), table.into()));
}

#[derive(Debug, PartialEq)]
struct Row<'a> {
    pid: i32,
    tid: i32,
    name: &'a str,
}

/// Which word of a line each field is. The name is the last, and may hold spaces.
#[derive(Clone, Copy)]
struct Columns {
    pid: usize,
    tid: usize,
    name: usize,
}

impl Columns {
    fn of_header(line: &str) -> Option<Self> {
        if line.contains(char::is_numeric) {
            return None;
        }
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        let pid = words.iter().position(|word| *word == "PID")?;
        let tid = words.iter().position(|word| matches!(*word, "TID" | "LWP" | "SPID"));
        Some(Self { pid, tid: tid.unwrap_or(pid), name: words.len() - 1 })
    }

    fn row(self, line: &str) -> Option<Row<'_>> {
        let word = |column: usize| line.split_ascii_whitespace().nth(column);
        let name_start = word(self.name)?.as_ptr().addr() - line.as_ptr().addr();
        Some(Row {
            pid: word(self.pid)?.parse().ok()?,
            tid: word(self.tid)?.parse().ok()?,
            name: line[name_start..].trim_end(),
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
            [Row { pid: 10, tid: 12, name: "Signal Catcher" }, Row { pid: 7, tid: 7, name: "init" }]
        );
    }
}
