//! One line of a text trace: `COMM-TID (PID) [CPU] FLAGS SECONDS: NAME: FIELDS`, where the pid and flags may be absent.

use crate::bytes::{number, split_number};
use memchr::{memchr_iter, memmem};
use tracehost_model::Time;

#[derive(Debug, PartialEq)]
pub(super) struct Line<'a> {
    pub comm: &'a [u8],
    pub tid: i32,
    pub pid: Option<i32>,
    pub cpu: u32,
    pub flags: &'a [u8],
    pub time: Time,
    pub name: &'a [u8],
    pub fields: &'a [u8],
}

/// A thread's name may hold anything, even what looks like a CPU column, so each `[` is tried in turn.
#[inline]
pub(super) fn parse(line: &[u8]) -> Option<Line<'_>> {
    memchr_iter(b'[', &line[..line.len().min(160)]).find_map(|at| parse_around(&line[..at], &line[at + 1..]))
}

#[inline]
fn parse_around<'a>(before: &'a [u8], after: &'a [u8]) -> Option<Line<'a>> {
    let (cpu, rest) = split_number(after)?;
    let rest = rest.strip_prefix(b"]")?.trim_ascii_start();
    let mut flags: &[u8] = &[];
    let (time, rest) = match timestamp(rest) {
        Some(stamp) => stamp,
        None => {
            // Some tools leave no space after the flags, of which they have four.
            flags = rest.get(..rest.iter().take(9).position(|byte| *byte == b' ').unwrap_or(4))?;
            timestamp(rest[flags.len()..].trim_ascii_start())?
        }
    };
    let mut task = before.trim_ascii();
    let mut pid = None;
    if let Some(inner) = task.strip_suffix(b")") {
        let open = inner.iter().rposition(|byte| *byte == b'(')?;
        pid = number(inner[open + 1..].trim_ascii_start()).map(|pid| pid as i32);
        task = inner[..open].trim_ascii_end();
    }
    let dash = task.iter().rposition(|byte| !byte.is_ascii_digit()).filter(|at| task[*at] == b'-')?;
    let (name, fields) = name_and_fields(rest.trim_ascii_start());
    Some(Line {
        comm: &task[..dash],
        tid: number(&task[dash + 1..])? as i32,
        pid,
        cpu: u32::try_from(cpu).ok()?,
        flags,
        time: Time::from_unsigned(time),
        name,
        fields,
    })
}

/// Seconds with a fraction, or the plain count of a clock that has no unit.
#[inline]
pub(super) fn seconds(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (whole, rest) = split_number(bytes)?;
    let Some(rest) = rest.strip_prefix(b".") else { return Some((whole, rest)) };
    let (fraction, after) = split_number(rest)?;
    let digits = rest.len() - after.len();
    let nanoseconds =
        if digits <= 9 { fraction * 10u64.pow(9 - digits as u32) } else { fraction / 10u64.pow(digits as u32 - 9) };
    Some((whole.checked_mul(1_000_000_000)?.checked_add(nanoseconds)?, after))
}

#[inline]
fn timestamp(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (time, rest) = seconds(bytes)?;
    Some((time, rest.strip_prefix(b":")?))
}

/// An event as the graph tracer shows it. What has no name is a marker.
pub(super) fn name_and_fields_of_comment(text: &[u8]) -> (&[u8], &[u8]) {
    match name_and_fields(text) {
        (b"function", _) => (b"tracing_mark_write", text),
        event => event,
    }
}

#[inline]
fn name_and_fields(rest: &[u8]) -> (&[u8], &[u8]) {
    let end = rest.iter().position(|byte| matches!(byte, b':' | b' ' | b'(')).unwrap_or(rest.len());
    match rest.get(end) {
        Some(b':') => {}
        Some(b'(') if rest.starts_with(b"sys_") => return (b"sys_enter", rest),
        _ if rest.starts_with(b"sys_") && rest[end..].starts_with(b" ->") => return (b"sys_exit", rest),
        _ if rest.starts_with(b"<stack trace>") => return (b"kernel_stack", rest),
        _ if rest.starts_with(b"<user stack trace>") => return (b"user_stack", rest),
        _ => return (b"function", rest),
    }
    let name = &rest[..end];
    let fields = rest[end + 1..].trim_ascii_start();
    match name {
        // Old kernels cannot name the function that wrote a marker, and trace-cmd puts it after the event's name.
        b"0" => (b"tracing_mark_write", fields),
        b"print" => match memmem::find(fields, b": ") {
            Some(at) if fields.starts_with(b"tracing_mark_write") || fields.starts_with(b"0x") => {
                (b"tracing_mark_write", &fields[at + 2..])
            }
            _ => (name, fields),
        },
        _ => (name, fields),
    }
}

/// The CPU and count of `CPU:3 [LOST 12 EVENTS]`, or of trace-cmd's `CPU:3 [12 EVENTS DROPPED]`.
pub(super) fn lost(line: &[u8]) -> Option<(u32, Option<u64>)> {
    let (cpu, rest) = split_number(&line[memmem::find(line, b"CPU:")? + 4..])?;
    let rest = rest.strip_prefix(b" [").filter(|rest| memmem::find(rest, b"EVENTS").is_some())?;
    Some((cpu as u32, number(rest.strip_prefix(b"LOST ").unwrap_or(rest))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_layout_gives_the_same_event() {
        for (text, comm, pid) in [
            ("   app-12    [003] 7.000250: ev: a=1", "app", None),
            ("app-12 [003] d..2  7.000250: ev:     a=1", "app", None),
            ("app-12 (   10) [003] dn.2. 7.000250000: ev: a=1", "app", Some(10)),
            (" <...>-12 (-----) [003] ...1 7.00025: ev: a=1", "<...>", None),
            ("app-12 [003] d...7.000250: ev: a=1", "app", None),
            ("a b-1 [2] (x)-12 (-------) [003] ..... 7.000250: ev: a=1", "a b-1 [2] (x)", None),
        ] {
            let line = parse(text.as_bytes()).expect(text);
            assert_eq!(
                (line.comm, line.tid, line.pid, line.cpu, line.time.nanos()),
                (comm.as_bytes(), 12, pid, 3, 7_000_250_000)
            );
            assert_eq!((line.name, line.fields), (&b"ev"[..], &b"a=1"[..]));
        }
        assert_eq!(parse(b"app-12 [003] soon: ev: a=1"), None);
    }
}
