//! The events that the model knows, whether they come as text or binary.

use super::{
    Payload, Raw, binder,
    calls::{self, Call},
    format::{Record, until_nul},
    marker,
    numeric::Numeric,
    probes::Hit,
    syscalls::{self, Seen},
};
use crate::bytes::{Bytes, number, split_number};
use foldhash::HashMap;
use memchr::{memchr_iter, memmem};
use std::borrow::Cow;
use tracehost_model::EndState;
use tracehost_recorder::stream::event as own;

const CLONE_THREAD: i64 = 0x1_0000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Task<'a> {
    pub comm: &'a [u8],
    pub tid: i32,
    pub priority: i32,
}

/// The two pairs of markers for asynchronous slices. The end of one pair never closes a begin of the other.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub(crate) enum AsyncForm {
    /// `S` and `F`. A second begin with an open cookie is ignored: Android's wake locks write any number for one end.
    Named,
    /// `G` and `H`. A second begin nests in the first.
    OnTrack,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Meaning<'a> {
    Switch {
        from: Task<'a>,
        state: EndState,
        to: Task<'a>,
    },
    Wake(Task<'a>),
    /// A new thread of the running process, or a new process.
    Birth {
        tid: i32,
        is_thread: bool,
    },
    /// A task is gone, and its tid is free for another.
    Freed {
        tid: i32,
    },
    /// A task gets a name. Its tid is -1 if it is the running one.
    Rename(Task<'a>),
    /// A task that is being woken had been blocked in this kernel function.
    Blocked {
        tid: i32,
        function: Cow<'a, str>,
    },
    Call(Call<'a>),
    Binder(binder::Event),
    Syscall(syscalls::Event),
    Probe(Hit),
    /// In kilohertz.
    FrequencyLimits {
        cpu: u32,
        min: Option<i64>,
        max: Option<i64>,
    },
    CpuCounter {
        name: &'static str,
        unit: &'static str,
        cpu: u32,
        value: i64,
    },
    ClockRate {
        name: &'a [u8],
        rate: i64,
    },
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
        form: AsyncForm,
    },
    AsyncEnd {
        pid: i32,
        track: &'a [u8],
        cookie: &'a [u8],
        form: AsyncForm,
    },
    Instant {
        pid: i32,
        track: Option<&'a [u8]>,
        name: &'a [u8],
    },
}

impl Meaning<'_> {
    /// Whether the event becomes part of a run, a slice or a counter.
    pub fn becomes_a_row(&self) -> bool {
        match self {
            Self::Birth { .. } | Self::Freed { .. } | Self::Rename(_) | Self::Blocked { .. } => false,
            // Their slices hold only a part of what they say.
            Self::Binder(_) => false,
            Self::Syscall(event) => matches!(event, syscalls::Event::Within(..)),
            Self::Call(call) => !matches!(call, Call::Seen { .. } | Call::Stack(_)),
            _ => true,
        }
    }
}

/// Appends the fields of a `sched_switch` as the kernel prints them.
pub(crate) fn print_switch(from: &Task, state: EndState, to: &Task, out: &mut Vec<u8>) {
    let task = |side: &str, task: &Task| {
        let comm = String::from_utf8_lossy(task.comm);
        format!("{side}_comm={comm} {side}_pid={} {side}_prio={}", task.tid, task.priority)
    };
    out.extend(
        format!(
            "{} prev_state={} ==> {}",
            task("prev", from),
            char::from(state.letter().unwrap_or(b'R')),
            task("next", to)
        )
        .bytes(),
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Rename,
    Blocked,
    GraphEntry,
    GraphExit,
    Function,
    Stack,
    Switch,
    Wake,
    Birth,
    Frequency,
    Idle,
    ClockRate,
    Marker,
    SyscallEnter,
    SyscallExit,
    Within(Seen),
    Probe,
    ProbeReturn,
    Numeric(Numeric),
    Other,
}

/// The class of the events of a name, and the binary fields that it needs, in the order in which it asks for them.
fn classify(name: &str) -> (Class, &'static [&'static str]) {
    match name {
        "sched_switch" => {
            (Class::Switch, &["prev_comm", "prev_pid", "prev_prio", "next_comm", "next_pid", "next_prio", "prev_state"])
        }
        "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => (Class::Wake, &["comm", "pid", "prio"]),
        "task_newtask" => (Class::Birth, &["pid", "clone_flags"]),
        "task_rename" => (Class::Rename, &["pid", "newcomm"]),
        "sched_blocked_reason" => (Class::Blocked, &["pid", "caller"]),
        "funcgraph_entry" => (Class::GraphEntry, &["func", "depth"]),
        "funcgraph_exit" => (Class::GraphExit, &["calltime", "depth", "rettime"]),
        "function" => (Class::Function, &["ip", "parent_ip"]),
        "kernel_stack" => (Class::Stack, &["size", "caller"]),
        "cpu_frequency" => (Class::Frequency, &["state", "cpu_id"]),
        "cpu_idle" => (Class::Idle, &["state", "cpu_id"]),
        "clock_set_rate" => (Class::ClockRate, &["name", "state"]),
        "clk_set_rate" => (Class::ClockRate, &["name", "rate"]),
        "tracing_mark_write" => (Class::Marker, &["buf"]),
        "sys_enter" => (Class::SyscallEnter, &["id", "args"]),
        "sys_exit" => (Class::SyscallExit, &["id", "ret"]),
        own::OPEN | own::LOOKUP => (Class::Within(Seen::Path), &["path"]),
        own::INSTALL => (Class::Within(Seen::Descriptor), &["fd"]),
        own::CONNECT | own::BIND => (Class::Within(Seen::Address), &["length", "address", "path", "name"]),
        own::SITE => (Class::Probe, &["site", "sp"]),
        own::RETURN => (Class::ProbeReturn, &["site", "sp"]),
        _ => match Numeric::of(name) {
            Some(event) => (Class::Numeric(event), event.fields()),
            None => (Class::Other, &[]),
        },
    }
}

/// Reads the events of one kind.
pub(crate) struct Interpreter {
    class: Class,
    /// For binary events, the positions of the fields that the class needs.
    fields: [usize; 7],
    /// What the bits of `prev_state` mean differs between kernels, so each value's letter is learnt by printing it.
    states: HashMap<i64, EndState>,
}

/// What one of the function tracers' records says.
pub(super) fn call_in(record: Record<'_>) -> Option<Call<'_>> {
    match Interpreter::of(&record.format.name, Payload::Binary(record)).read_binary(record)? {
        Meaning::Call(call) => Some(call),
        _ => None,
    }
}

impl Interpreter {
    pub fn new(event: &Raw) -> Self {
        Self::of(event.name, event.payload)
    }

    fn of(name: &str, payload: Payload) -> Self {
        let (class, names) = classify(name);
        let position = |index: usize| match payload {
            Payload::Binary(record) => record.format.position(names.get(index)?),
            Payload::Text(_) | Payload::Decoded(_) => None,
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
            Payload::Decoded(event) => event.meaning(),
            _ if self.class == Class::Other => None,
            Payload::Text(text) => self.read_text(text),
            Payload::Binary(record) => self.read_binary(record),
        }
    }

    #[inline]
    fn read_binary<'a>(&mut self, record: Record<'a>) -> Option<Meaning<'a>> {
        let fields = self.fields;
        let text = |at: usize| record.bytes(fields[at]).map(until_nul);
        let integer = |at: usize| record.integer(fields[at]);
        let function = |address: i64| match record.kernel.symbol(address as u64) {
            Some((name, _)) => Cow::Borrowed(name),
            None => Cow::Owned(format!("{address:#x}")),
        };
        let task = |at| Some(Task { comm: text(at)?, tid: integer(at + 1)? as i32, priority: integer(at + 2)? as i32 });
        Some(match self.class {
            Class::Switch => {
                let state = *self.states.entry(integer(6)?).or_insert_with(|| {
                    let mut printed = Vec::new();
                    record.print(&mut printed);
                    after_last(&printed, b"prev_state=").map_or(EndState::SLEEPING, end_state)
                });
                Meaning::Switch { from: task(0)?, state, to: task(3)? }
            }
            Class::Wake => Meaning::Wake(task(0)?),
            Class::Birth => birth(integer(0)?, integer(1)?),
            Class::Frequency | Class::Idle => self.cpu_counter(integer(0)?, integer(1)?),
            Class::ClockRate => Meaning::ClockRate { name: text(0)?, rate: integer(1)? },
            Class::Rename => {
                Meaning::Rename(Task { tid: integer(0).map_or(-1, |tid| tid as i32), comm: text(1)?, priority: 0 })
            }
            Class::Blocked => Meaning::Blocked { tid: integer(0)? as i32, function: function(integer(1)?) },
            Class::GraphEntry => Meaning::Call(Call::Enter { function: function(integer(0)?), depth: integer(1)? }),
            Class::GraphExit => {
                let duration = integer(0).zip(integer(2)).map(|(called, returned)| returned.saturating_sub(called));
                Meaning::Call(Call::Exit { duration: duration.map(|length| length.max(0) as u64), depth: integer(1)? })
            }
            Class::Function => {
                Meaning::Call(Call::Seen { function: function(integer(0)?), caller: integer(1).map(function) })
            }
            Class::Stack => {
                // The array is declared with 8 entries, and has as many as the record has room for.
                let start = record.format.fields.get(fields[1])?.offset;
                let mut words = Bytes::new(record.data.get(start..)?, record.kernel.big_endian);
                let addresses = std::iter::from_fn(|| words.uint(record.kernel.long_size)).take(integer(0)? as usize);
                let known = addresses.take_while(|address| *address != 0 && *address != u64::MAX);
                Meaning::Call(Call::Stack(known.map(|address| function(address as i64)).collect()))
            }
            Class::SyscallEnter => Meaning::Syscall(syscalls::Event::enter(record, fields[0], fields[1])?),
            Class::SyscallExit => Meaning::Syscall(syscalls::Event::Exit { number: integer(0)?, result: integer(1)? }),
            Class::Within(Seen::Path) => Meaning::Syscall(syscalls::Event::Within(Seen::Path, text(0)?.into())),
            Class::Within(Seen::Descriptor) => {
                Meaning::Syscall(syscalls::Event::Within(Seen::Descriptor, integer(0)?.to_string().into()))
            }
            Class::Within(Seen::Address) => Meaning::Syscall(syscalls::Event::address(record, *fields.first_chunk()?)?),
            Class::Probe | Class::ProbeReturn => Meaning::Probe(Hit {
                site: integer(0)? as u32,
                stack_pointer: integer(1)?.cast_unsigned(),
                is_return: self.class == Class::ProbeReturn,
            }),
            Class::Numeric(event) => event.meaning(std::array::from_fn(integer))?,
            Class::Marker | Class::Other => marker::parse(text(0)?)?,
        })
    }

    #[inline]
    fn read_text<'a>(&self, text: &'a [u8]) -> Option<Meaning<'a>> {
        Some(match self.class {
            Class::Switch => switch_of_text(text)?,
            Class::Wake => {
                let (task, _) = match text.strip_prefix(b"comm=") {
                    Some(rest) => keyed_task(rest, b" pid=", b" prio=")?,
                    None => short_task(text)?,
                };
                Meaning::Wake(task)
            }
            Class::Birth => {
                let flags = after_last(text, b" clone_flags=")?.split(|byte| *byte == b' ').next()?;
                let flags = u64::from_str_radix(str::from_utf8(flags).ok()?.trim_start_matches("0x"), 16).ok()?;
                birth(signed(text.strip_prefix(b"pid=")?)?, flags as i64)
            }
            Class::Frequency | Class::Idle => {
                let (state, rest) = split_signed(text.strip_prefix(b"state=")?)?;
                self.cpu_counter(state, signed(rest.strip_prefix(b" cpu_id=")?)?)
            }
            Class::ClockRate => {
                let (name, rest) = text.split_at(find(text, b" ")?);
                Meaning::ClockRate { name, rate: signed(rest.strip_prefix(b" state=").unwrap_or(&rest[1..]))? }
            }
            Class::Rename => {
                let tid = text.strip_prefix(b"pid=").and_then(signed).map_or(-1, |tid| tid as i32);
                let name = after(text, b" newcomm=")?;
                Meaning::Rename(Task { tid, comm: &name[..memmem::rfind(name, b" oom_score_adj=")?], priority: 0 })
            }
            Class::Blocked => Meaning::Blocked {
                tid: signed(text.strip_prefix(b"pid=")?)? as i32,
                function: calls::function_name(after(text, b" caller=")?),
            },
            Class::GraphEntry | Class::GraphExit => Meaning::Call(calls::parse_graph(text)?),
            Class::Function => Meaning::Call(calls::parse_function(text)?),
            Class::Stack => Meaning::Call(calls::parse_stack(text)),
            Class::SyscallEnter | Class::SyscallExit => Meaning::Syscall(syscalls::Event::of_text(text)?),
            // These mean something only with what their own recording says of them.
            Class::Within(_) | Class::Probe | Class::ProbeReturn => return None,
            Class::Numeric(event) => event.read_text(text)?,
            Class::Marker | Class::Other => marker::parse(text)?,
        })
    }

    fn cpu_counter(&self, state: i64, cpu: i64) -> Meaning<'static> {
        if self.class == Class::Frequency { frequency(state, cpu) } else { idle(state, cpu) }
    }
}

pub(crate) fn frequency(kilohertz: i64, cpu: i64) -> Meaning<'static> {
    Meaning::CpuCounter { name: "cpufreq", unit: "kHz", cpu: cpu as u32, value: kilohertz }
}

pub(crate) fn idle(state: i64, cpu: i64) -> Meaning<'static> {
    // Leaving idle is -1, printed as unsigned.
    Meaning::CpuCounter { name: "cpuidle", unit: "state", cpu: cpu as u32, value: (state as i32).into() }
}

pub(crate) fn birth(tid: i64, clone_flags: i64) -> Meaning<'static> {
    Meaning::Birth { tid: tid as i32, is_thread: clone_flags & CLONE_THREAD != 0 }
}

/// For short texts, where setting up a real search costs more than it saves.
#[inline]
fn find(text: &[u8], needle: &[u8]) -> Option<usize> {
    (0..text.len()).find(|at| text[*at] == needle[0] && text[*at..].starts_with(needle))
}

#[inline]
fn after<'a>(text: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    Some(&text[find(text, key)? + key.len()..])
}

fn after_last<'a>(text: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    Some(&text[memmem::rfind(text, key)? + key.len()..])
}

/// The fields of a `sched_switch`, as the kernel or trace-cmd prints them.
#[inline]
fn switch_of_text(text: &[u8]) -> Option<Meaning<'_>> {
    if let Some(keyed) = text.strip_prefix(b"prev_comm=") {
        let (from, rest) = keyed_task(keyed, b" prev_pid=", b" prev_prio=")?;
        let state = rest.strip_prefix(b" prev_state=")?;
        let (to, _) = keyed_task(after(state, b" next_comm=")?, b" next_pid=", b" next_prio=")?;
        return Some(Meaning::Switch { from, state: end_state(state), to });
    }
    const ARROW: &[u8] = b" ==> ";
    let arrow = memmem::find(text, ARROW)?;
    let (from, state) = short_task(&text[..arrow])?;
    let (to, _) = short_task(&text[arrow + ARROW.len()..])?;
    Some(Meaning::Switch { from, state: end_state(state.trim_ascii_start()), to })
}

#[inline]
fn signed(text: &[u8]) -> Option<i64> {
    split_signed(text).map(|(value, _)| value)
}

#[inline]
pub(super) fn split_signed(text: &[u8]) -> Option<(i64, &[u8])> {
    let digits = text.strip_prefix(b"-");
    let (value, rest) = split_number(digits.unwrap_or(text))?;
    Some((if digits.is_some() { (value as i64).wrapping_neg() } else { value as i64 }, rest))
}

/// `NAME pid=1 prio=120`, with the given keys.
#[inline]
fn keyed_task<'a>(text: &'a [u8], tid_key: &[u8], priority_key: &[u8]) -> Option<(Task<'a>, &'a [u8])> {
    let (comm, rest) = text.split_at(find(text, tid_key)?);
    let (tid, rest) = split_signed(&rest[tid_key.len()..])?;
    let (priority, rest) = split_signed(rest.strip_prefix(priority_key)?)?;
    Some((Task { comm, tid: tid as i32, priority: priority as i32 }, rest))
}

/// trace-cmd's `NAME:1 [120]`.
pub(crate) fn short_task(text: &[u8]) -> Option<(Task<'_>, &[u8])> {
    memchr_iter(b':', text).find_map(|colon| {
        let (tid, rest) = split_signed(&text[colon + 1..])?;
        let (priority, rest) = split_signed(rest.strip_prefix(b" [")?)?;
        Some((Task { comm: &text[..colon], tid: tid as i32, priority: priority as i32 }, rest.strip_prefix(b"]")?))
    })
}

#[inline]
fn end_state(text: &[u8]) -> EndState {
    EndState::from_letter(match number(text) {
        // Printed raw. Bits from 8 up mark a preempted task, which is still runnable.
        Some(bits) => *b"SDTtXZxI".get(bits.trailing_zeros() as usize).unwrap_or(&b'R'),
        None => text.first().copied().filter(u8::is_ascii_alphabetic).unwrap_or(b'S'),
    })
}
