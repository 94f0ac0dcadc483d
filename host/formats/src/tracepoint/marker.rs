//! atrace's markers: a letter, the process, and more, separated by bars.

use super::meaning::{AsyncForm, Meaning, split_signed};

/// The text before its first bar, and after it.
#[inline]
fn split_first(text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'|', text).map(|bar| (&text[..bar], &text[bar + 1..]))
}

/// The same for its last.
#[inline]
fn split_last(text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(b'|', text).map(|bar| (&text[..bar], &text[bar + 1..]))
}

/// `NAME|VALUE`, where the name may hold bars.
#[inline]
fn counter(pid: i32, text: &[u8]) -> Option<Meaning<'_>> {
    let (name, value) = split_last(text)?;
    let value: f64 = str::from_utf8(value).ok()?.parse().ok()?;
    value.is_finite().then_some(Meaning::Counter { pid, name, value })
}

/// None if the text is no marker.
#[inline]
pub(crate) fn parse(text: &[u8]) -> Option<Meaning<'_>> {
    let length = text.iter().rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace())? + 1;
    let text = &text[..length];
    if matches!(text, [b'E'] | [b'E', b'|', ..]) {
        return Some(Meaning::End);
    }
    let [letter, b'|', rest @ ..] = text else { return None };
    let (pid, rest) = split_signed(rest)?;
    let pid = pid as i32;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(b"|")? };
    Some(match letter {
        b'B' if rest.is_empty() => Meaning::Begin { pid, name: b"[empty slice name]" },
        b'B' => Meaning::Begin { pid, name: rest },
        b'I' if !rest.is_empty() => Meaning::Instant { pid, track: None, name: rest },
        b'N' => {
            let (track, name) = split_first(rest)?;
            Meaning::Instant { pid, track: Some(track), name }
        }
        // Chrome adds a category after the value.
        b'C' => counter(pid, rest).or_else(|| split_last(rest).and_then(|(shorter, _)| counter(pid, shorter)))?,
        b'S' => {
            let (name, cookie) = split_last(rest)?;
            Meaning::AsyncBegin { pid, track: name, name, cookie, form: AsyncForm::Named }
        }
        b'F' => {
            let (track, cookie) = split_last(rest)?;
            Meaning::AsyncEnd { pid, track, cookie, form: AsyncForm::Named }
        }
        b'G' => {
            let (track, rest) = split_first(rest)?;
            let (name, cookie) = split_last(rest)?;
            Meaning::AsyncBegin { pid, track, name, cookie, form: AsyncForm::OnTrack }
        }
        b'H' => {
            let (track, _) = split_first(rest)?;
            let (_, cookie) = split_last(rest)?;
            Meaning::AsyncEnd { pid, track, cookie, form: AsyncForm::OnTrack }
        }
        _ => return None,
    })
}
