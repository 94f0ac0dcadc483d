//! RFC 4180's CSV, with cells that no spreadsheet takes for a formula.

use tracehost_sdk::{Result, output::File, sql::Value};

/// A text that would start a formula gets a `'` before it. An empty one is quoted, to tell it from a null.
fn cell(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if is_formula { "'" } else { "" };
    // Some spreadsheets split at semicolons or tabs.
    if text.is_empty() || text.contains([',', '"', '\n', '\r', ';', '\t']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

pub fn write_heading(names: &[String], file: &mut File) -> Result {
    write_row(&names.iter().map(|name| name.as_str().into()).collect::<Vec<Value>>(), file)
}

pub fn write_row(row: &[Value], file: &mut File) -> Result {
    for (position, value) in row.iter().enumerate() {
        if position > 0 {
            file.put(",")?;
        }
        match value {
            Value::Text(text) => file.put(cell(text))?,
            Value::Real(number) if number.is_infinite() => file.put(cell(&number.to_string()))?,
            _ => file.put(value.to_string())?,
        }
    }
    file.put("\n")
}

#[cfg(test)]
mod tests {
    use super::cell;

    #[test]
    fn no_text_becomes_a_formula_or_another_cell() {
        for (text, expected) in [
            ("main", "main"),
            ("", "\"\""),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-[NSView draw]", "'-[NSView draw]"),
            ("\t=1", "\"'\t=1\""),
            ("a;=1", "\"a;=1\""),
            ("+\"x\",\ny", "\"'+\"\"x\"\",\ny\""),
        ] {
            assert_eq!(cell(text), expected);
        }
    }
}
