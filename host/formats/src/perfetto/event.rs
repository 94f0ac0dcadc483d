//! One kernel event's fields, and what it means.

use super::{
    scan::Scan,
    schema::{self, EventType},
    stored,
};
use crate::tracepoint::{
    Decoded,
    calls::Call,
    format::print_pair,
    marker,
    meaning::{self, Meaning, Task},
    numeric::{Numbers, Numeric},
    syscalls,
};
use foldhash::HashMap;
use std::{borrow::Cow, io::Write};
use tracehost_model::{EndState, Fields as EventFields, Value as FieldValue};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{cpu_state, ftrace_event, generic_event, generic_field, print, syscall},
};

/// What the model knows of an event of some name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Print,
    Frequency,
    Idle,
    Wake,
    Birth,
    Rename,
    Blocked,
    ClockRate,
    /// A vendor's marker for drivers, whose flags say what it is.
    Zero,
    /// The same, with a letter.
    VendorMarker,
    GraphEntry,
    GraphExit,
    SyscallEnter,
    SyscallExit,
    Numeric(Numeric),
    Other,
}

impl Class {
    /// `field` is the event's number in `FtraceEvent`.
    pub fn of(name: &str, field: u32) -> Self {
        let is_generic = is_generic(field);
        match name {
            "print" if !is_generic => Self::Print,
            "cpu_frequency" if !is_generic => Self::Frequency,
            "cpu_idle" if !is_generic => Self::Idle,
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => Self::Wake,
            "task_newtask" => Self::Birth,
            "task_rename" => Self::Rename,
            "sched_blocked_reason" => Self::Blocked,
            "clock_set_rate" | "clk_set_rate" => Self::ClockRate,
            "zero" | "0" => Self::Zero,
            "funcgraph_entry" => Self::GraphEntry,
            "funcgraph_exit" => Self::GraphExit,
            "sys_enter" if !is_generic => Self::SyscallEnter,
            "sys_exit" if !is_generic => Self::SyscallExit,
            _ if name.ends_with("tracing_mark_write") => Self::VendorMarker,
            // A trace that tracehost wrote has these beside the slices that they were made into.
            _ if name.starts_with("binder_") && is_generic => Self::Other,
            _ => Numeric::of(name).map_or(Self::Other, Self::Numeric),
        }
    }
}

/// Whether the event with this number in `FtraceEvent` is one whose fields bring their names.
#[inline]
pub(super) fn is_generic(field: u32) -> bool {
    u64::from(field) == ftrace_event::GENERIC
}

/// What it takes to read a message's fields.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Layout {
    /// Its number in `FtraceEvent`.
    pub field: u32,
    /// An index into [`Scan::symbols`].
    pub symbols: u32,
}

/// An event that is a message.
pub(super) struct Message<'a> {
    class: Class,
    layout: Layout,
    /// None for a generic event.
    schema: Option<&'a EventType>,
    fields: Fields<'a>,
    symbols: &'a HashMap<u64, Box<str>>,
    woken: Option<Task<'a>>,
}

impl<'a> Message<'a> {
    #[inline]
    pub fn new(class: Class, layout: Layout, fields: Fields<'a>, scan: &'a Scan) -> Self {
        let schema = (!is_generic(layout.field)).then(|| scan.schema.get(layout.field).unwrap_or(&schema::UNKNOWN));
        Self { class, layout, schema, fields, symbols: &scan.symbols[layout.symbols as usize], woken: None }
    }

    /// The same, where another thread has found whom it wakes.
    #[inline]
    pub fn waking(self, woken: Option<Task<'a>>) -> Self {
        Self { woken, ..self }
    }

    fn each(&self, mut visit: impl FnMut(&str, FieldValue<'a>)) {
        let Some(schema) = self.schema else {
            for field in self.fields.every(generic_event::FIELD).map(Value::fields) {
                let value = field.clone().find_map(|(number, value)| match number {
                    generic_field::STR_VALUE => Some(FieldValue::Text(value.bytes())),
                    generic_field::INT_VALUE => Some(FieldValue::Signed(value.uint().cast_signed())),
                    generic_field::UINT_VALUE => Some(FieldValue::Unsigned(value.uint())),
                    _ => None,
                });
                visit(&field.get(generic_field::NAME).text(), value.unwrap_or(FieldValue::Text(b"")));
            }
            return;
        };
        for (number, value) in self.fields.clone() {
            let field = schema.fields.iter().find(|field| field.number == number);
            let name = field.map_or_else(|| format!("field_{number}").into(), |field| Cow::Borrowed(&*field.name));
            let value = match value {
                Value::Bytes(bytes) => FieldValue::Text(bytes),
                Value::Number(id) if schema.is_symbol(&name) && self.symbols.contains_key(&id) => {
                    FieldValue::Text(self.symbols[&id].as_bytes())
                }
                Value::Number(bits) if field.is_some_and(|field| field.is_signed) => {
                    FieldValue::Signed(bits.cast_signed())
                }
                Value::Number(number) => FieldValue::Unsigned(number),
            };
            visit(&name, value);
        }
    }

    /// For each entry of `names`, the value of the field that has one of those names.
    #[inline]
    fn pick<const N: usize>(&self, names: [&[&str]; N]) -> [Picked<'a>; N] {
        let mut picked = [Picked { value: None }; N];
        self.each(|name, value| {
            if let Some(index) = names.iter().position(|names| names.contains(&name)) {
                picked[index] = Picked { value: Some(value) };
            }
        });
        picked
    }

    fn marker(&self) -> Option<Meaning<'a>> {
        const FLAG_LETTERS: [u8; 3] = *b"BEC";
        let [name, pid, value, letter, begins, flag] = self.pick([
            &["name", "trace_name", "func_name"],
            &["pid"],
            &["value"],
            &["type", "trace_type"],
            &["trace_begin"],
            &["flag"],
        ]);
        let letter = match (letter.number().unwrap_or(0), begins.number()) {
            _ if self.class == Class::Zero => *FLAG_LETTERS.get(flag.number()?.trailing_zeros() as usize)?,
            (0, Some(0)) => b'E',
            (0, Some(_)) => b'B',
            (letter, _) => letter as u8,
        };
        let name = name.text().unwrap_or_default();
        // Some drivers give the pid of another process, so it says nothing of the running thread.
        Some(match letter {
            b'B' => Meaning::Begin { pid: 0, name },
            b'E' => Meaning::End,
            b'I' => Meaning::Instant { pid: 0, track: None, name },
            b'C' => Meaning::Counter { pid: pid.number()? as i32, name, value: value.number().unwrap_or(0) as f64 },
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
struct Picked<'a> {
    value: Option<FieldValue<'a>>,
}

impl<'a> Picked<'a> {
    fn number(self) -> Option<i64> {
        match self.value? {
            FieldValue::Signed(number) => Some(number),
            FieldValue::Unsigned(number) => Some(number.cast_signed()),
            _ => None,
        }
    }

    fn text(self) -> Option<&'a [u8]> {
        if let FieldValue::Text(text) = self.value? { Some(text) } else { None }
    }

    fn function(self) -> Option<Cow<'a, str>> {
        self.text().map(String::from_utf8_lossy)
    }
}

impl Decoded for Message<'_> {
    fn store(&self, out: &mut Vec<u8>) {
        stored::put_message(self.layout, &self.fields, out);
    }

    fn meaning(&self) -> Option<Meaning<'_>> {
        let number = |field| self.fields.get(field).uint().cast_signed();
        Some(match self.class {
            Class::Other => return None,
            Class::Print => marker::parse(self.fields.get(print::BUF).bytes())?,
            Class::Frequency => meaning::frequency(number(cpu_state::STATE), number(cpu_state::CPU_ID)),
            Class::Idle => meaning::idle(number(cpu_state::STATE), number(cpu_state::CPU_ID)),
            Class::Zero | Class::VendorMarker => self.marker()?,
            Class::Numeric(event) => {
                let mut numbers = Numbers::default();
                self.each(|name, value| event.collect(&mut numbers, name, value));
                event.meaning(numbers)?
            }
            Class::Wake if self.woken.is_some() => Meaning::Wake(self.woken?),
            Class::Wake => {
                let [comm, tid, priority] = self.pick([&["comm"], &["pid"], &["prio"]]);
                let comm = comm.text().unwrap_or_default();
                let priority = priority.number().unwrap_or(0) as i32;
                Meaning::Wake(Task { comm, tid: tid.number()? as i32, priority })
            }
            Class::Birth => {
                let [tid, flags] = self.pick([&["pid"], &["clone_flags"]]);
                // A signed number in a generic event was exported from text, and is hexadecimal read as decimal.
                let is_sound = self.schema.is_some() || matches!(flags.value, Some(FieldValue::Unsigned(_)));
                meaning::birth(tid.number()?, flags.number().filter(|flags| *flags >= 0 && is_sound)?)
            }
            Class::Rename => {
                let [tid, comm] = self.pick([&["pid"], &["newcomm"]]);
                Meaning::Rename(Task {
                    comm: comm.text()?,
                    tid: tid.number().map_or(-1, |tid| tid as i32),
                    priority: 0,
                })
            }
            Class::Blocked => {
                let [tid, caller] = self.pick([&["pid"], &["caller"]]);
                Meaning::Blocked { tid: tid.number()? as i32, function: caller.function()? }
            }
            Class::ClockRate => {
                let [name, rate] = self.pick([&["name"], &["state", "rate"]]);
                Meaning::ClockRate { name: name.text()?, rate: rate.number()? }
            }
            Class::GraphEntry => {
                let [function, depth] = self.pick([&["func"], &["depth"]]);
                Meaning::Call(Call::Enter {
                    function: function.function().unwrap_or("[unknown]".into()),
                    depth: depth.number()?,
                })
            }
            Class::SyscallEnter => {
                let mut arguments = self.fields.every(syscall::ARGS).map(Value::uint).peekable();
                let registers = arguments.peek().is_some().then(|| arguments.collect());
                Meaning::Syscall(syscalls::Event::Enter { number: number(syscall::ID), registers })
            }
            Class::SyscallExit => {
                Meaning::Syscall(syscalls::Event::Exit { number: number(syscall::ID), result: number(syscall::RET) })
            }
            Class::GraphExit => {
                let [depth] = self.pick([&["depth"]]);
                Meaning::Call(Call::Exit { duration: None, depth: depth.number()? })
            }
        })
    }
}

impl EventFields for Message<'_> {
    fn print(&self, out: &mut Vec<u8>) {
        if self.class == Class::Print {
            out.extend_from_slice(b"tracing_mark_write: ");
            return out.extend_from_slice(self.fields.get(print::BUF).bytes().trim_ascii_end());
        }
        let start = out.len();
        self.each(|name, value| match value {
            FieldValue::Unsigned(flags) if name == "clone_flags" => {
                print_pair(name, format!("{flags:x}").as_str().into(), start, out);
            }
            _ => print_pair(name, value, start, out),
        });
    }

    fn for_each(&self, visit: &mut dyn FnMut(&str, FieldValue<'_>)) {
        self.each(visit);
    }
}

/// A `sched_switch` in either encoding.
pub(super) struct Switch<'a> {
    pub from: Task<'a>,
    /// `prev_state` as the kernel has it.
    pub state_bits: u32,
    pub state: EndState,
    pub to: Task<'a>,
}

impl Decoded for Switch<'_> {
    fn store(&self, out: &mut Vec<u8>) {
        stored::put_switch(self, out);
    }

    fn meaning(&self) -> Option<Meaning<'_>> {
        Some(Meaning::Switch { from: self.from, state: self.state, to: self.to })
    }
}

impl EventFields for Switch<'_> {
    fn print(&self, out: &mut Vec<u8>) {
        meaning::print_switch(&self.from, self.state, &self.to, out);
    }

    fn for_each(&self, visit: &mut dyn FnMut(&str, FieldValue<'_>)) {
        visit("prev_comm", FieldValue::Text(self.from.comm));
        visit("prev_pid", FieldValue::Signed(self.from.tid.into()));
        visit("prev_prio", FieldValue::Signed(self.from.priority.into()));
        visit("prev_state", FieldValue::Signed(self.state_bits.into()));
        visit("next_comm", FieldValue::Text(self.to.comm));
        visit("next_pid", FieldValue::Signed(self.to.tid.into()));
        visit("next_prio", FieldValue::Signed(self.to.priority.into()));
    }
}

/// A `sched_waking` in the compact encoding.
pub(super) struct Waking<'a> {
    pub task: Task<'a>,
    pub target_cpu: u32,
}

impl Decoded for Waking<'_> {
    fn store(&self, out: &mut Vec<u8>) {
        stored::put_waking(self, out);
    }

    fn meaning(&self) -> Option<Meaning<'_>> {
        Some(Meaning::Wake(self.task))
    }
}

impl EventFields for Waking<'_> {
    fn print(&self, out: &mut Vec<u8>) {
        let Task { comm, tid, priority } = self.task;
        let comm = String::from_utf8_lossy(comm);
        write!(out, "comm={comm} pid={tid} prio={priority} target_cpu={:03}", self.target_cpu).unwrap_or_default();
    }

    fn for_each(&self, visit: &mut dyn FnMut(&str, FieldValue<'_>)) {
        visit("comm", FieldValue::Text(self.task.comm));
        visit("pid", FieldValue::Signed(self.task.tid.into()));
        visit("prio", FieldValue::Signed(self.task.priority.into()));
        visit("target_cpu", FieldValue::Signed(self.target_cpu.into()));
    }
}
