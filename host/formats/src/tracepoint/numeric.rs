//! The events whose meaning lies in a few numbers, which every container has under their names.

use super::{binder, meaning::Meaning, text_fields};
use tracehost_model::Value;

/// The most numbers that any of them has.
pub(crate) const MAX_NUMBERS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numeric {
    BinderTransaction,
    BinderReceived,
    BinderCommand,
    BinderReturn,
    FrequencyLimits,
    ProcessFree,
}

/// An event's numbers, in the order of [`Numeric::fields`].
pub(crate) type Numbers = [Option<i64>; MAX_NUMBERS];

/// The name of a field in a record, for the one that the kernel prints.
fn recorded_name(printed: &str) -> &str {
    match printed {
        "transaction" => "debug_id",
        "dest_proc" => "to_proc",
        "dest_thread" => "to_thread",
        "min" => "min_freq",
        "max" => "max_freq",
        same => same,
    }
}

impl Numeric {
    pub fn of(event_name: &str) -> Option<Self> {
        Some(match event_name {
            "binder_transaction" => Self::BinderTransaction,
            "binder_transaction_received" => Self::BinderReceived,
            "binder_command" => Self::BinderCommand,
            "binder_return" => Self::BinderReturn,
            "cpu_frequency_limits" => Self::FrequencyLimits,
            "sched_process_free" => Self::ProcessFree,
            _ => return None,
        })
    }

    /// The names that its records have.
    pub fn fields(self) -> &'static [&'static str] {
        match self {
            Self::BinderTransaction => &["debug_id", "to_proc", "to_thread", "reply", "flags", "code"],
            Self::BinderReceived => &["debug_id"],
            Self::BinderCommand | Self::BinderReturn => &["cmd"],
            Self::FrequencyLimits => &["cpu_id", "min_freq", "max_freq"],
            Self::ProcessFree => &["pid"],
        }
    }

    /// Takes one of an event's fields, if it is wanted.
    pub fn collect(self, numbers: &mut Numbers, name: &str, value: Value) {
        let Some(index) = self.fields().iter().position(|field| *field == recorded_name(name)) else { return };
        numbers[index] = match value {
            Value::Signed(number) => Some(number),
            Value::Unsigned(number) => Some(number.cast_signed()),
            // The kernel prints a command's name after its number.
            Value::Text(text) => leading_hexadecimal(text),
            _ => None,
        };
    }

    pub fn read_text(self, text: &[u8]) -> Option<Meaning<'static>> {
        let mut numbers = Numbers::default();
        text_fields::for_each(text, &mut |name, value| self.collect(&mut numbers, name, value));
        self.meaning(numbers)
    }

    pub fn meaning(self, numbers: Numbers) -> Option<Meaning<'static>> {
        let or_zero = |index: usize| numbers[index].unwrap_or(0);
        let first = numbers[0]?;
        Some(match self {
            Self::BinderTransaction => Meaning::Binder(binder::Event::Sent(binder::Transaction {
                id: first as i32,
                to_pid: or_zero(1) as i32,
                to_tid: or_zero(2) as i32,
                is_reply: or_zero(3) != 0,
                flags: or_zero(4) as u32,
                code: or_zero(5) as u32,
            })),
            Self::BinderReceived => Meaning::Binder(binder::Event::Received { id: first as i32 }),
            Self::BinderCommand => Meaning::Binder(binder::Event::Command(first as u32)),
            Self::BinderReturn => Meaning::Binder(binder::Event::Return(first as u32)),
            Self::FrequencyLimits => Meaning::FrequencyLimits { cpu: first as u32, min: numbers[1], max: numbers[2] },
            Self::ProcessFree => Meaning::Freed { tid: first as i32 },
        })
    }
}

fn leading_hexadecimal(text: &[u8]) -> Option<i64> {
    let word = text.split(|byte| *byte == b' ').next()?;
    i64::from_str_radix(str::from_utf8(word.strip_prefix(b"0x")?).ok()?, 16).ok()
}
