//! The events that the model knows, whether they come as text or binary.

use super::{
    Payload, Raw,
    format::{Record, until_nul},
    line::number,
};
use foldhash::HashMap;
use memchr::{memchr_iter, memmem};

const CLONE_THREAD: i64 = 0x1_0000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Task<'a> {
    pub comm: &'a [u8],
    pub tid: i32,
    pub priority: i32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Meaning<'a> {
    Switch {
        from: Task<'a>,
        state: u8,
        to: Task<'a>,
    },
    Wake(Task<'a>),
    /// A new thread of the running process, or a new process.
    Birth {
        tid: i32,
        is_thread: bool,
    },
    /// A value of one CPU: the track's name, its unit, the CPU and the value.
    CpuCounter(&'static str, &'static str, u32, i64),
    ClockRate(&'a [u8], i64),
    Begin {
        pid: i32,
        name: &'a [u8],
    },
    End,
    Counter {
        pid: i32,
        name: &'a [u8],
        value: f64,
    },
    AsyncBegin {
        pid: i32,
        track: &'a [u8],
        name: &'a [u8],
        cookie: &'a [u8],
    },
    AsyncEnd {
        pid: i32,
        track: &'a [u8],
        cookie: &'a [u8],
    },
    Instant {
        pid: i32,
        track: Option<&'a [u8]>,
        name: &'a [u8],
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Switch,
    Wake,
    Birth,
    Frequency,
    Idle,
    ClockRate,
    Marker,
    Other,
}

/// Reads the events of one kind.
pub(super) struct Interpreter {
    class: Class,
    /// For binary events, the positions of the fields that the class needs.
    fields: [usize; 7],
    /// What the bits of `prev_state` mean differs between kernels, so each value's letter is learnt by printing it.
    states: HashMap<i64, u8>,
}

impl Interpreter {
    pub fn new(event: &Raw) -> Self {
        let (class, names): (_, &[&str]) = match event.name {
            "sched_switch" => (
                Class::Switch,
                &["prev_comm", "prev_pid", "prev_prio", "next_comm", "next_pid", "next_prio", "prev_state"],
            ),
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => (Class::Wake, &["comm", "pid", "prio"]),
            "task_newtask" => (Class::Birth, &["pid", "clone_flags"]),
            "cpu_frequency" => (Class::Frequency, &["state", "cpu_id"]),
            "cpu_idle" => (Class::Idle, &["state", "cpu_id"]),
            "clock_set_rate" => (Class::ClockRate, &["name", "state"]),
            "clk_set_rate" => (Class::ClockRate, &["name", "rate"]),
            "tracing_mark_write" => (Class::Marker, &["buf"]),
            _ => (Class::Other, &[]),
        };
        let position = |index: usize| match event.payload {
            Payload::Binary(record) => record.format.position(names.get(index)?),
            Payload::Text(_) => None,
        };
        Self {
            class,
            fields: std::array::from_fn(|index| position(index).unwrap_or(usize::MAX)),
            states: HashMap::default(),
        }
    }

    #[inline]
    pub fn read<'a>(&mut self, payload: Payload<'a>) -> Option<Meaning<'a>> {
        match payload {
            _ if self.class == Class::Other => None,
            Payload::Text(text) => self.read_text(text),
            Payload::Binary(record) => self.read_binary(record),
        }
    }

    #[inline]
    fn read_binary<'a>(&mut self, record: Record<'a>) -> Option<Meaning<'a>> {
        let fields = self.fields;
        let (text, integer) =
            (|at: usize| record.bytes(fields[at]).map(until_nul), |at: usize| record.integer(fields[at]));
        let task = |at| Some(Task { comm: text(at)?, tid: integer(at + 1)? as i32, priority: integer(at + 2)? as i32 });
        Some(match self.class {
            Class::Switch => {
                let state = *self.states.entry(integer(6)?).or_insert_with(|| {
                    let mut printed = Vec::new();
                    record.print(&mut printed);
                    memmem::rfind(&printed, b"prev_state=").map_or(b'S', |at| state_letter(&printed[at + 11..]))
                });
                Meaning::Switch { from: task(0)?, state, to: task(3)? }
            }
            Class::Wake => Meaning::Wake(task(0)?),
            Class::Birth => birth(integer(0)?, integer(1)?),
            Class::Frequency | Class::Idle => self.cpu_counter(integer(0)?, integer(1)?),
            Class::ClockRate => Meaning::ClockRate(text(0)?, integer(1)?),
            _ => marker(text(0)?)?,
        })
    }

    #[inline]
    fn read_text<'a>(&self, text: &'a [u8]) -> Option<Meaning<'a>> {
        Some(match self.class {
            Class::Switch if text.starts_with(b"prev_comm=") => {
                let (from, rest) = keyed_task(&text[10..], b" prev_pid=", b" prev_prio=")?;
                let state = rest.strip_prefix(b" prev_state=")?;
                let (to, _) = keyed_task(&state[find(state, b" next_comm=")? + 11..], b" next_pid=", b" next_prio=")?;
                Meaning::Switch { from, state: state_letter(state), to }
            }
            Class::Switch => {
                let arrow = memmem::find(text, b" ==> ")?;
                let (from, state) = short_task(&text[..arrow])?;
                Meaning::Switch {
                    from,
                    state: state_letter(state.trim_ascii_start()),
                    to: short_task(&text[arrow + 5..])?.0,
                }
            }
            Class::Wake if text.starts_with(b"comm=") => Meaning::Wake(keyed_task(&text[5..], b" pid=", b" prio=")?.0),
            Class::Wake => Meaning::Wake(short_task(text)?.0),
            Class::Birth => {
                let flags = text[memmem::rfind(text, b" clone_flags=")? + 13..].split(|byte| *byte == b' ').next()?;
                let flags = u64::from_str_radix(str::from_utf8(flags).ok()?.trim_start_matches("0x"), 16).ok()?;
                birth(signed(text.strip_prefix(b"pid=")?)?.0, flags as i64)
            }
            Class::Frequency | Class::Idle => {
                let (state, rest) = signed(text.strip_prefix(b"state=")?)?;
                self.cpu_counter(state, signed(rest.strip_prefix(b" cpu_id=")?)?.0)
            }
            Class::ClockRate => {
                let (name, rest) = text.split_at(find(text, b" ")?);
                Meaning::ClockRate(name, signed(rest.strip_prefix(b" state=").unwrap_or(&rest[1..]))?.0)
            }
            _ => marker(text)?,
        })
    }

    fn cpu_counter(&self, state: i64, cpu: i64) -> Meaning<'static> {
        match self.class {
            Class::Frequency => Meaning::CpuCounter("cpufreq", "kHz", cpu as u32, state),
            // Leaving idle is -1, printed as unsigned.
            _ => Meaning::CpuCounter("cpuidle", "state", cpu as u32, (state as i32).into()),
        }
    }
}

fn birth(tid: i64, clone_flags: i64) -> Meaning<'static> {
    Meaning::Birth { tid: tid as i32, is_thread: clone_flags & CLONE_THREAD != 0 }
}

/// For short texts, where setting up a real search costs more than it saves.
#[inline]
fn find(text: &[u8], needle: &[u8]) -> Option<usize> {
    (0..text.len()).find(|at| text[*at] == needle[0] && text[*at..].starts_with(needle))
}

#[inline]
fn signed(text: &[u8]) -> Option<(i64, &[u8])> {
    let digits = text.strip_prefix(b"-");
    let (value, _, rest) = number(digits.unwrap_or(text))?;
    Some((if digits.is_some() { (value as i64).wrapping_neg() } else { value as i64 }, rest))
}

/// `NAME pid=1 prio=120`, with the given keys.
#[inline]
fn keyed_task<'a>(text: &'a [u8], tid_key: &[u8], priority_key: &[u8]) -> Option<(Task<'a>, &'a [u8])> {
    let (comm, rest) = text.split_at(find(text, tid_key)?);
    let (tid, rest) = signed(&rest[tid_key.len()..])?;
    let (priority, rest) = signed(rest.strip_prefix(priority_key)?)?;
    Some((Task { comm, tid: tid as i32, priority: priority as i32 }, rest))
}

/// trace-cmd's `NAME:1 [120]`.
pub(super) fn short_task(text: &[u8]) -> Option<(Task<'_>, &[u8])> {
    memchr_iter(b':', text).find_map(|colon| {
        let (tid, rest) = signed(&text[colon + 1..])?;
        let (priority, rest) = signed(rest.strip_prefix(b" [")?)?;
        Some((Task { comm: &text[..colon], tid: tid as i32, priority: priority as i32 }, rest.strip_prefix(b"]")?))
    })
}

#[inline]
fn state_letter(text: &[u8]) -> u8 {
    match number(text) {
        // Printed raw. Bits from 8 up mark a preempted task, which is still runnable.
        Some((bits, ..)) => *b"SDTtXZxI".get(bits.trailing_zeros() as usize).unwrap_or(&b'R'),
        None => text.first().copied().filter(u8::is_ascii_alphabetic).unwrap_or(b'S'),
    }
}

/// atrace's markers: a letter, the process, and more, separated by bars.
#[inline]
fn marker(text: &[u8]) -> Option<Meaning<'_>> {
    fn split(text: &[u8], at: Option<usize>) -> Option<(&[u8], &[u8])> {
        at.map(|at| (&text[..at], &text[at + 1..]))
    }
    let (first, last) =
        (|text| split(text, memchr::memchr(b'|', text)), |text| split(text, memchr::memrchr(b'|', text)));
    let (letter, rest) = match text.trim_ascii_end() {
        [b'E'] | [b'E', b'|', ..] => return Some(Meaning::End),
        [letter, b'|', rest @ ..] => (letter, rest),
        _ => return None,
    };
    let (pid, rest) = signed(rest)?;
    let (pid, rest) = (pid as i32, rest.strip_prefix(b"|")?);
    Some(match letter {
        b'B' => Meaning::Begin { pid, name: rest },
        b'I' => Meaning::Instant { pid, track: None, name: rest },
        b'N' => first(rest).map(|(track, name)| Meaning::Instant { pid, track: Some(track), name })?,
        b'C' => {
            // The name may hold bars, and Chrome adds a category after the value.
            let counter = |(name, value)| {
                Some(Meaning::Counter {
                    pid,
                    name,
                    value: str::from_utf8(value).ok()?.parse().ok().filter(|v: &f64| v.is_finite())?,
                })
            };
            counter(last(rest)?).or_else(|| counter(last(last(rest)?.0)?))?
        }
        b'S' => last(rest).map(|(name, cookie)| Meaning::AsyncBegin { pid, track: name, name, cookie })?,
        b'F' => last(rest).map(|(track, cookie)| Meaning::AsyncEnd { pid, track, cookie })?,
        b'G' => {
            let (track, rest) = first(rest)?;
            last(rest).map(|(name, cookie)| Meaning::AsyncBegin { pid, track, name, cookie })?
        }
        b'H' => Meaning::AsyncEnd { pid, track: first(rest)?.0, cookie: last(rest)?.1 },
        _ => return None,
    })
}
