//! Names from a recording, made safe for each kind of output.

use std::io::Write;
use tabwriter::{Alignment, TabWriter};

/// One line with no control characters, for tables.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'), "\u{fffd}")
}

/// XML or HTML text, or an attribute's value.
pub fn xml(text: &str) -> String {
    let text = plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// A JSON string, with its quotes.
pub fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A word for a command line that a user may paste into a shell.
pub fn shell(word: &str) -> String {
    shlex::try_quote(&plain(word)).unwrap_or_default().into()
}

/// `part` as a percentage of `whole`.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// A weight in its event's unit. A count has none.
pub fn amount(value: f64, unit: &str) -> String {
    match unit {
        "nanoseconds" if value >= 1e8 => format!("{:.3} s", value / 1e9),
        "nanoseconds" if value >= 1e6 => format!("{:.2} ms", value / 1e6),
        "nanoseconds" if value >= 1e3 => format!("{:.1} us", value / 1e3),
        "nanoseconds" => format!("{value:.0} ns"),
        "bytes" => format!("{value:.0} bytes"),
        _ => format!("{value:.0}"),
    }
}

/// Lays rows out in columns, the first `numeric` of them to the right.
pub fn table(rows: &[Vec<String>], numeric: usize) -> String {
    let numbers = align(rows.iter().map(|row| &row[..numeric.min(row.len())]), Alignment::Right);
    let names = align(rows.iter().map(|row| &row[numeric.min(row.len())..]), Alignment::Left);
    let mut text = String::new();
    for (numbers, names) in numbers.lines().zip(names.lines()) {
        text += format!("{numbers}{names}").trim_end();
        text.push('\n');
    }
    text
}

/// One line for each row, with two spaces after each column.
fn align<'a>(rows: impl Iterator<Item = &'a [String]>, alignment: Alignment) -> String {
    let mut cells = String::new();
    for row in rows {
        cells.extend(row.iter().map(|cell| plain(cell) + "  \t"));
        cells.push('\n');
    }
    let mut writer = TabWriter::new(Vec::new()).alignment(alignment).minwidth(0).padding(0);
    // Writing to a vector cannot fail.
    drop(writer.write_all(cells.as_bytes()));
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stand_to_the_right_and_names_to_the_left_whatever_their_width_on_a_terminal() {
        let rows = [["n", "comm", "symbol"], ["100", "日本語", "a\tb"], ["7", "x", ""]];
        let rows = rows.map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows, 1), "  n  comm    symbol\n100  日本語  a\u{fffd}b\n  7  x\n");
    }
}
