//! Names from a recording, made safe for each kind of output, and numbers as people read them.

use std::{fmt, io::Write};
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

/// Text that Markdown shows as it stands, in a table too.
pub fn code_span(text: &str) -> String {
    format!("`{}`", plain(text).replace('`', "'").replace('|', "\u{a6}"))
}

/// A table whose first row is its heading, and whose columns after the first stand to the right. The cells are Markdown.
pub fn markdown_table(rows: &[Vec<String>]) -> String {
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        text += &format!("| {} |\n", row.join(" | "));
        if index == 0 {
            text += &format!("|---|{}\n", "--:|".repeat(row.len().saturating_sub(1)));
        }
    }
    text
}

/// A change in percent, with its sign. One from nothing is `new`.
pub fn percent_change(percent: f64) -> String {
    if percent.is_infinite() { "new".into() } else { format!("{percent:+.1}%") }
}

/// `part` as a percentage of `whole`.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// A weight as text or JSON: a whole number where it is one, and otherwise without the noise of summing fractions.
#[derive(Debug, Clone, Copy)]
pub struct Number(pub f64);

impl Number {
    /// Its value, if it has no fraction and fits.
    #[inline]
    pub fn whole(self) -> Option<i64> {
        let whole = self.0 as i64;
        (whole as f64 == self.0).then_some(whole)
    }

    /// To twelve significant digits.
    fn rounded(self) -> f64 {
        format!("{:.11e}", self.0).parse().unwrap_or(self.0)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.whole() {
            Some(whole) => whole.fmt(f),
            None => self.rounded().fmt(f),
        }
    }
}

impl serde::Serialize for Number {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.whole() {
            Some(whole) => serializer.serialize_i64(whole),
            None => serializer.serialize_f64(self.rounded()),
        }
    }
}

/// A weight in its event's unit. A count has none.
pub fn amount(value: f64, unit: &str) -> String {
    let size = value.abs();
    match unit {
        "nanoseconds" if size >= 1e8 => format!("{:.3} s", value / 1e9),
        "nanoseconds" if size >= 1e6 => format!("{:.2} ms", value / 1e6),
        "nanoseconds" if size >= 1e3 => format!("{:.1} us", value / 1e3),
        "nanoseconds" => format!("{value:.0} ns"),
        "bytes" => format!("{value:.0} bytes"),
        _ if size < 0.01 => Number(value).to_string(),
        _ if size < 100.0 => Number((value * 1e4).round() / 1e4).to_string(),
        _ => format!("{value:.0}"),
    }
}

/// The same for a mean of measured runs, in which the last digits say nothing.
pub fn rough_amount(value: f64, unit: &str) -> String {
    match unit {
        "bytes" if value.abs() >= 1e6 => format!("{:.2} MB", value / 1e6),
        "count" if value.abs() >= 1.0 => amount((value * 10.0).round() / 10.0, unit),
        _ => amount(value, unit),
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
    fn sums_of_fractions_are_shown_without_their_rounding_errors() {
        let shown = [0.1 + 0.2, -20_000_000.0, 1e-7, 2f64.powi(62)].map(|value| Number(value).to_string());
        assert_eq!(shown, ["0.3", "-20000000", "0.0000001", "4611686018427387904"]);
    }

    #[test]
    fn numbers_stand_to_the_right_and_names_to_the_left_whatever_their_width_on_a_terminal() {
        let rows = [["n", "comm", "symbol"], ["100", "日本語", "a\tb"], ["7", "x", ""]];
        let rows = rows.map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows, 1), "  n  comm    symbol\n100  日本語  a\u{fffd}b\n  7  x\n");
    }
}
