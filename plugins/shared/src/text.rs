//! Names from a recording, made safe for each kind of output.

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
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,+@".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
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
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
            .unwrap_or(0)
            .min(48)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let cell = |(column, cell): (usize, &String)| {
        let (cell, width) = (plain(cell), widths[column]);
        if column < numeric { format!("{cell:>width$}  ") } else { format!("{cell:<width$}  ") }
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>().trim_end().to_string() + "\n").collect()
}
