//! The tables of system calls, of the files that they used, and of the calls that probes have timed.

use crate::{order, trace::Table};
use foldhash::HashMap;
use serde_json::{Value, json};
use tracehost_scheduling::Lengths;
use tracehost_sdk::{
    Result,
    text::{amount, plain, table},
    view::{Argument, Order, Slice, View},
};

/// The text has the histograms of this many functions.
const MAX_HISTOGRAMS: usize = 5;
const BAR_WIDTH: u64 = 40;
const UNKNOWN_FILE: &str = "[unknown]";

/// The calls of one name.
#[derive(Default)]
struct Calls {
    /// Of those that ended. The rest are in no other figure.
    count: u64,
    unfinished: u64,
    /// System calls that gave an error, or calls that an exception or a `longjmp` ended.
    failed: u64,
    total: u64,
    lengths: Lengths,
    /// How many took less than 2 to the power of each position, and no less than half of that.
    buckets: Vec<u64>,
}

impl Calls {
    fn add(&mut self, length: u64, has_failed: bool) {
        self.count += 1;
        self.failed += u64::from(has_failed);
        self.total = self.total.saturating_add(length);
        self.lengths.push(length);
        let bucket = length.checked_ilog2().map_or(0, |power| power as usize + 1);
        self.buckets.resize(self.buckets.len().max(bucket + 1), 0);
        self.buckets[bucket] += 1;
    }

    fn json(&mut self, name: &str) -> Value {
        json!({
            "name": name, "count": self.count, "unfinished": self.unfinished, "total_ns": self.total,
            "mean_ns": self.total.checked_div(self.count), "p50_ns": self.lengths.percentile(50),
            "p99_ns": self.lengths.percentile(99), "longest_ns": self.lengths.percentile(100),
        })
    }

    fn histogram(&self) -> Vec<Value> {
        let bound = |position: usize| 1u64.checked_shl(position as u32).unwrap_or(u64::MAX);
        let used = self.buckets.iter().enumerate().skip_while(|(_, count)| **count == 0);
        used.map(
            |(position, count)| json!({"from_ns": bound(position) / 2, "below_ns": bound(position), "count": count}),
        )
        .collect()
    }
}

/// What system calls did with one file or socket.
#[derive(Default)]
struct FileUse {
    calls: u64,
    total: u64,
    read: u64,
    written: u64,
    /// Whether a call moved messages, whose sizes the kernel's events do not have.
    has_uncounted_reads: bool,
    has_uncounted_writes: bool,
}

#[derive(Default)]
pub struct Gathered {
    syscalls: HashMap<String, Calls>,
    files: HashMap<String, FileUse>,
    functions: HashMap<String, Calls>,
}

fn number(slice: &Slice, key: &str) -> u64 {
    match slice.argument(key) {
        Some(&Argument::Signed(number)) => number.try_into().unwrap_or(0),
        Some(&Argument::Unsigned(number)) => number,
        _ => 0,
    }
}

/// The most time first.
fn sorted<T>(all: HashMap<String, T>, total: impl Fn(&T) -> u64, limit: usize) -> Vec<(String, T)> {
    let mut all: Vec<(String, T)> = all.into_iter().collect();
    order::sort_by(&mut all, |(name, one), (other_name, other)| {
        total(other).cmp(&total(one)).then(name.cmp(other_name))
    });
    all.truncate(limit);
    all
}

impl Gathered {
    /// Reads the slices only if an input says that it has such calls.
    pub fn read(view: &View) -> Result<Self> {
        let mut gathered = Self::default();
        let sources = view.sources();
        let tracks = view.tracks();
        let has = |source: usize, fact: &str| sources[source].get(fact).is_some();
        if !(0..sources.len()).any(|source| has(source, "has-syscalls") || has(source, "has-probes")) {
            return Ok(gathered);
        }
        let is_counted = view.counted_tracks();
        for slice in view.slices_with_arguments(Order::Any)? {
            let slice = slice?;
            let source = tracks[slice.track].source as usize;
            if !is_counted[slice.track] {
                continue;
            }
            if slice.argument("syscall").is_some() && has(source, "has-syscalls") {
                gathered.add_syscall(slice);
            } else if slice.argument("probe").is_some() && has(source, "has-probes") {
                gathered.add_function(slice);
            }
        }
        Ok(gathered)
    }

    /// As in strace, a call counts once it has returned, which `exit` never does.
    fn add_syscall(&mut self, slice: Slice) {
        let has_failed = slice.argument("error").is_some();
        let is_unfinished = slice.argument("unfinished").is_some();
        if slice.argument("result").is_some() {
            self.add_file_use(&slice);
            self.syscalls.entry(slice.name).or_default().add(slice.end - slice.start, has_failed);
        } else if is_unfinished {
            self.syscalls.entry(slice.name).or_default().unfinished += 1;
        }
    }

    /// A copy's time goes to the file that it read.
    fn add_file_use(&mut self, slice: &Slice) {
        let name = |key: &str| slice.argument(key).map(Argument::to_string);
        let read = number(slice, "read_bytes");
        let written = number(slice, "written_bytes");
        let is_copy = slice.argument("read_bytes").is_some() && slice.argument("written_bytes").is_some();
        let Some(file) = name("file").or_else(|| (read > 0 || written > 0).then(|| UNKNOWN_FILE.into())) else {
            return;
        };
        let used = self.files.entry(file.clone()).or_default();
        used.calls += 1;
        used.has_uncounted_reads |= slice.name.starts_with("recvmmsg") && number(slice, "result") > 0;
        used.has_uncounted_writes |= slice.name == "sendmmsg" && number(slice, "result") > 0;
        used.total = used.total.saturating_add(slice.end - slice.start);
        used.read = used.read.saturating_add(read);
        let destination = if is_copy { name("to_file").unwrap_or(UNKNOWN_FILE.into()) } else { file };
        let used = self.files.entry(destination).or_default();
        used.calls += u64::from(is_copy);
        used.written = used.written.saturating_add(written);
    }

    fn add_function(&mut self, slice: Slice) {
        let is_unfinished = slice.argument("unfinished").is_some();
        let is_unwound = slice.argument("unwound").is_some();
        let calls = self.functions.entry(slice.name).or_default();
        if is_unfinished { calls.unfinished += 1 } else { calls.add(slice.end - slice.start, is_unwound) }
    }

    /// Whether the tables here have the slices of a name.
    pub fn has(&self, name: &str) -> bool {
        let is_exit = !self.syscalls.is_empty() && matches!(name, "exit" | "exit_group");
        is_exit || self.syscalls.contains_key(name) || self.functions.contains_key(name)
    }

    pub fn tables(self, limit: usize) -> [Table; 3] {
        [calls(self.functions, limit), syscalls(self.syscalls, limit), files(self.files, limit)]
    }
}

fn calls(all: HashMap<String, Calls>, limit: usize) -> Table {
    let row = |(name, mut calls): (String, Calls)| {
        let mut row = calls.json(&name);
        row["unwound"] = calls.failed.into();
        row["histogram"] = calls.histogram().into();
        row
    };
    Table {
        key: "calls",
        heading: "Calls",
        numbers: &["total_ns", "count", "p50_ns", "p99_ns", "longest_ns", "unwound", "unfinished"],
        texts: &["name"],
        rows: sorted(all, |calls| calls.total, limit).into_iter().map(row).collect(),
    }
}

fn syscalls(all: HashMap<String, Calls>, limit: usize) -> Table {
    let whole: f64 = all.values().map(|calls| calls.total as f64).sum();
    let row = |(name, mut calls): (String, Calls)| {
        let mut row = calls.json(&name);
        row["errors"] = calls.failed.into();
        row["percent"] = ((10_000.0 * calls.total as f64 / whole.max(1.0)).round() / 100.0).into();
        row
    };
    Table {
        key: "syscalls",
        heading: "System calls",
        numbers: &["percent", "total_ns", "count", "errors", "mean_ns", "p50_ns", "p99_ns", "longest_ns", "unfinished"],
        texts: &["name"],
        rows: sorted(all, |calls| calls.total, limit).into_iter().map(row).collect(),
    }
}

fn files(all: HashMap<String, FileUse>, limit: usize) -> Table {
    let row = |(name, used): (String, FileUse)| {
        json!({
            "name": name, "count": used.calls, "total_ns": used.total,
            "read_bytes": (!used.has_uncounted_reads).then_some(used.read),
            "written_bytes": (!used.has_uncounted_writes).then_some(used.written),
        })
    };
    Table {
        key: "files",
        heading: "Files and sockets",
        numbers: &["total_ns", "count", "read_bytes", "written_bytes"],
        texts: &["name"],
        rows: sorted(all, |used| used.total, limit).into_iter().map(row).collect(),
    }
}

fn histogram_text(row: &Value) -> Option<String> {
    let buckets = row["histogram"].as_array()?;
    let count = |bucket: &Value| bucket["count"].as_u64().unwrap_or(0);
    let most = buckets.iter().map(count).max()?;
    let time = |bound: &Value| amount(bound.as_f64().unwrap_or(0.0), "nanoseconds");
    let mut rows = vec![["from", "below", "count", ""].map(String::from).to_vec()];
    for bucket in buckets {
        let bar = "#".repeat((count(bucket) * BAR_WIDTH).div_ceil(most) as usize);
        rows.push(vec![time(&bucket["from_ns"]), time(&bucket["below_ns"]), count(bucket).to_string(), bar]);
    }
    Some(format!("\nCalls of {}\n{}", plain(row["name"].as_str()?), table(&rows, 3)))
}

/// Those of a table's first rows, if they have any. Moments have none.
pub fn histograms(rows: &[Value]) -> String {
    rows.iter().filter(|row| row["total_ns"] != 0).take(MAX_HISTOGRAMS).filter_map(histogram_text).collect()
}
