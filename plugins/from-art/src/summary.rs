//! The text that describes a trace. It comes first in a regular trace of versions 1 to 3, and last in any other.

use super::methods::{self, Method};
use tracehost_sdk::rows;

const START: &[u8] = b"*version\n";
pub const END: &[u8] = b"\n*end\n";

pub fn starts(head: &[u8]) -> bool {
    matches!(head.strip_prefix(START), Some([b'0'..=b'9', b'\n', ..]))
}

#[derive(Default)]
pub struct Summary {
    pub pid: Option<i32>,
    /// How long it was recorded for, in nanoseconds.
    pub elapsed: Option<u64>,
    pub record_count: Option<u64>,
    /// Whether its one clock is each thread's CPU time.
    pub is_of_cpu_time: bool,
    /// Dalvik's start time is the date, and ART's is of the monotonic clock.
    pub is_of_dalvik: bool,
    /// Whether the buffer filled up, after which nothing more was recorded.
    pub has_overflowed: bool,
    /// Ids and names, in the order of the file.
    pub threads: Vec<(u32, String)>,
    pub methods: Vec<(u64, Method)>,
}

impl Summary {
    pub fn parse(text: &str) -> Self {
        let mut summary = Self::default();
        let mut section = "*version";
        for line in text.lines() {
            match section {
                _ if line.starts_with('*') => section = line,
                "*version" => summary.read_fact(line),
                "*threads" => summary.threads.extend(parse_thread(line)),
                "*methods" => summary.methods.extend(methods::parse_with_id(line)),
                _ => {}
            }
        }
        summary
    }

    fn read_fact(&mut self, line: &str) {
        let Some((key, value)) = line.split_once('=') else { return };
        match key {
            "pid" => self.pid = value.parse().ok(),
            "elapsed-time-usec" => self.elapsed = value.parse().ok().map(|time: u64| time.saturating_mul(1000)),
            "elapsed-time-nsec" => self.elapsed = value.parse().ok(),
            "num-method-calls" => self.record_count = value.parse().ok(),
            "clock" => self.is_of_cpu_time = value == "thread-cpu",
            "vm" => self.is_of_dalvik = value == "dalvik",
            "data-file-overflow" => self.has_overflowed = value == "true",
            _ => {}
        }
    }

    /// The threads that ended during the trace. Up to Android 13, ART lists them before the main thread, whose id is
    /// the pid. Later versions number the threads from 1, and do not tell.
    pub fn exited_threads(&self) -> impl Iterator<Item = u32> {
        let main = self.threads.iter().position(|(id, _)| Some(id.cast_signed()) == self.pid);
        self.threads[..main.unwrap_or(0)].iter().map(|(id, _)| *id)
    }

    pub fn report(&self) {
        if self.has_overflowed {
            rows::warn(
                "its buffer overflowed, so the calls after that are missing; record with a larger buffer, or with \
                 `am profile start --streaming`",
            );
        }
    }
}

fn parse_thread(line: &str) -> Option<(u32, String)> {
    let (id, name) = line.split_once('\t')?;
    Some((id.parse().ok()?, name.into()))
}
