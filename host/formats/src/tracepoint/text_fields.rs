//! The fields of an event that came as text, with their types.

use super::meaning::{Meaning, print_switch, short_task};
use std::io::Write;
use tracehost_model::Value;

const MAX_FIELDS: usize = 64;
/// The name of what precedes all `name=value` pairs.
pub(super) const FREE_TEXT: &str = "text";

/// A `name=value` pair, by offsets into the event's text.
struct Pair<'a> {
    name: &'a str,
    start: usize,
}

/// A value runs up to the next new name.
fn pairs(text: &[u8]) -> Vec<Pair<'_>> {
    let mut pairs: Vec<Pair> = Vec::new();
    let mut start = 0;
    for word in text.split(|byte| *byte == b' ') {
        let length = word.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        if length > 0 && word.get(length) == Some(&b'=') && pairs.len() < MAX_FIELDS {
            let name = str::from_utf8(&word[..length]).unwrap_or_default();
            if pairs.iter().all(|known| known.name != name) {
                pairs.push(Pair { name, start });
            }
        }
        start += word.len() + 1;
    }
    pairs
}

/// Shows each field to `visit`.
pub(super) fn for_each(text: &[u8], visit: &mut dyn FnMut(&str, Value<'_>)) {
    let pairs = pairs(text);
    let start_of = |index: usize| pairs.get(index).map_or(text.len(), |pair| pair.start);
    let free_text = text[..start_of(0)].trim_ascii_end();
    if !free_text.is_empty() {
        visit(FREE_TEXT, Value::Text(free_text));
    }
    for (index, Pair { name, start }) in pairs.iter().enumerate() {
        visit(name, typed(name, text[start + name.len() + 1..start_of(index + 1)].trim_ascii_end()));
    }
}

fn typed<'a>(name: &str, text: &'a [u8]) -> Value<'a> {
    // A thread or a file may be called `42`.
    if name.ends_with("comm") || name.ends_with("name") {
        return Value::Text(text);
    }
    let text = text.strip_suffix(b" ==>").unwrap_or(text);
    str::from_utf8(text).ok().and_then(|text| number(name, text)).unwrap_or(Value::Text(text))
}

/// A number may be followed by a comma, or by its unit in brackets.
fn number(name: &str, text: &str) -> Option<Value<'static>> {
    let text = text.strip_suffix(',').unwrap_or(text);
    let digits = text.strip_suffix(" [ns]").unwrap_or(text);
    if !digits.starts_with(|first: char| first.is_ascii_digit() || first == '-') && name != "clone_flags" {
        return None;
    }
    // The kernel prints these flags in hexadecimal, with no prefix.
    if let Some(hexadecimal) = digits.strip_prefix("0x").or((name == "clone_flags").then_some(digits)) {
        return u64::from_str_radix(hexadecimal, 16).ok().map(Value::Unsigned);
    }
    if let Some((whole, fraction)) = digits.split_once('.') {
        let is_plain = whole.parse::<i64>().is_ok() && fraction.bytes().all(|byte| byte.is_ascii_digit());
        return if is_plain { digits.parse().ok().map(Value::Float) } else { None };
    }
    digits.parse().map(Value::Signed).or_else(|_| digits.parse().map(Value::Unsigned)).ok()
}

/// trace-cmd prints scheduler events in ways of its own. None: `text` is the kernel's already.
pub(super) fn as_kernel_prints(text: &[u8], meaning: &Meaning) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match meaning {
        Meaning::Switch { from, state, to } if !text.starts_with(b"prev_comm=") || !text.contains(&b'>') => {
            print_switch(from, *state, to, &mut out);
        }
        Meaning::Wake(task) if !text.starts_with(b"comm=") => {
            let (_, rest) = short_task(text)?;
            let rest = String::from_utf8_lossy(rest).replace("CPU:", "target_cpu=");
            let comm = String::from_utf8_lossy(task.comm);
            write!(out, "comm={comm} pid={} prio={}{rest}", task.tid, task.priority).ok()?;
        }
        _ => return None,
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_a_number_and_a_name_is_not() {
        let text = b"fan: comm=42 pid=-7, addr=0xff runtime=5 [ns] load=0.5 big=18446744073709551615 \
                     clone_flags=3d0f00 state=R ==> ip=10.0.0.1 note=a b=c";
        let expected = [
            ("text", Value::Text(b"fan:")),
            ("comm", Value::Text(b"42")),
            ("pid", Value::Signed(-7)),
            ("addr", Value::Unsigned(255)),
            ("runtime", Value::Signed(5)),
            ("load", Value::Float(0.5)),
            ("big", Value::Unsigned(u64::MAX)),
            ("clone_flags", Value::Unsigned(0x3d0f00)),
            ("state", Value::Text(b"R")),
            ("ip", Value::Text(b"10.0.0.1")),
            ("note", Value::Text(b"a")),
            ("b", Value::Text(b"c")),
        ];
        let mut rest = expected.iter();
        for_each(text, &mut |name, value| assert_eq!(Some(&(name, value)), rest.next()));
        assert_eq!(rest.next(), None);
    }
}
