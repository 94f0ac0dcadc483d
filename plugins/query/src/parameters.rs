//! `--param NAME=VALUE`.

use tracehost_sdk::{Error, Result, sql::Value};

/// A number is written as in JSON, so `007` is text.
fn value(text: &str) -> Value {
    if let Some(quoted) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return quoted.into();
    }
    if let Ok(number) = text.parse::<serde_json::Number>() {
        return number.as_i64().map_or(number.as_f64().into(), Value::Integer);
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let length = text.strip_prefix('-').unwrap_or(text);
    let has_unit = length.ends_with('s') && length.starts_with(|first: char| first.is_ascii_digit());
    match humantime::parse_duration(length).map(|time| i64::try_from(time.as_nanos())) {
        Ok(Ok(nanoseconds)) if has_unit => (sign * nanoseconds).into(),
        _ => text.into(),
    }
}

pub fn parse(text: &str) -> Result<(String, Value)> {
    match text.split_once('=') {
        Some((name, text)) if !name.is_empty() => Ok((name.trim_start_matches([':', '$', '@']).into(), value(text))),
        _ => Err(Error::Usage(format!("--param {text}: expected NAME=VALUE, such as limit=16ms"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_number_a_time_or_text() {
        for (text, expected) in [
            ("-12", Value::Integer(-12)),
            ("1e6", Value::Real(1e6)),
            ("16.5ms", Value::Integer(16_500_000)),
            ("2s", Value::Integer(2_000_000_000)),
            ("-3ms", Value::Integer(-3_000_000)),
            ("3d", "3d".into()),
            ("007", "007".into()),
            ("'12'", "12".into()),
            ("a=b' OR 1", "a=b' OR 1".into()),
            ("", "".into()),
        ] {
            let (name, value) = parse(&format!(":x={text}")).unwrap();
            assert_eq!(format!("{name} {value:?}"), format!("x {expected:?}"));
        }
        assert!(matches!(parse("x"), Err(Error::Usage(_))));
    }
}
