//! The benchmarks' inputs. Each is made once and kept.

use super::{
    measure::Bench,
    perf_data::{Buffers, PerfData, Side},
};
use crate::{device, root, run};
use anyhow::{Context, Result};
use std::{
    env,
    fs::{self, File},
    io::Write,
    path::PathBuf,
    process::Command,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Recording {
    Stacks,
    Dwarf,
    /// Of a debug build of tracehost.
    LargeRust,
    /// Of HotSpot's compiler, whose debug information is in the package openjdk-17-dbg.
    LargeCpp,
    Small,
    /// A phone's, with its records repeated.
    Simpleperf,
    /// The same, in Android Studio's format.
    Studio,
    /// A real session, with its files repeated for many threads.
    OProfile,
    /// Of `ShortPt`.
    Bundle,
    /// From Perfetto's own recorder.
    Traced,
    Trace,
    /// Over ten million events.
    LongTrace,
    TraceText,
    Pt,
    /// A tenth of `Pt`, since ten times that and its bundle would take 40 GB of disk.
    ShortPt,
    Processes,
    Mappings,
}

const TENFOLD: &str = "tenfold";
const RECORD: &str = "perf record -q -N --buildid-all -o part";
const LARGE_FLAGS: &str = "-e cpu-clock:u -F 1000 --call-graph dwarf,65528 -m 16384";

/// The folder of public recordings.
pub fn corpus() -> PathBuf {
    env::var_os("TRACEHOST_CORPUS").map_or_else(|| root().join("../shared/data"), PathBuf::from)
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn set_word(bytes: &mut [u8], at: usize, value: u64) {
    bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
}

/// A perf.data with all its records repeated.
fn repeat_records(mut file: Vec<u8>, times: u64, to: &mut File) -> Result<()> {
    let start = word(&file, 40) as usize;
    let size = word(&file, 48);
    let end = start + size as usize;
    let features = file[72..104].iter().map(|byte| byte.count_ones()).sum::<u32>();
    for at in (0..features as usize).map(|index| end + 16 * index).chain([48]) {
        let moved = word(&file, at) + (times - 1) * size;
        set_word(&mut file, at, moved);
    }
    to.write_all(&file[..start])?;
    for _ in 0..times {
        to.write_all(&file[start..end])?;
    }
    Ok(to.write_all(&file[end..])?)
}

/// The test device's trace.dat with its pages repeated, each time an hour later.
fn repeat_pages(mut file: Vec<u8>, times: u64, to: &mut File) -> Result<()> {
    let table = file.windows(10).position(|bytes| bytes == b"flyrecord\0").context("the trace has no pages")? + 10;
    let cpus = [table, table + 16].map(|at| (at, word(&file, at), word(&file, at + 8)));
    let start = word(&file, table);
    for (at, offset, size) in cpus {
        set_word(&mut file, at, start + (offset - start) * times);
        set_word(&mut file, at + 8, size * times);
    }
    to.write_all(&file[..start as usize])?;
    for (_, offset, size) in cpus {
        let pages = &mut file[offset as usize..][..size as usize];
        for _ in 0..times {
            to.write_all(pages)?;
            for page in pages.chunks_mut(4096) {
                set_word(page, 0, word(page, 0) + 3_600_000_000_000);
            }
        }
    }
    Ok(())
}

/// Processes that each fork from one parent, exec, and live for ten samples.
fn processes(count: u32, program: &str) -> Vec<u8> {
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"parent").map(0x40_0000, 1 << 20, 0, program);
    for pid in 2..2 + count {
        let base = u64::from(pid) << 24;
        perf.fork(1, pid).thread(pid, pid, b"child").map(base, 1 << 20, 0, program);
        for n in 0..10 {
            perf.samples(&[base + 0x2000 + 64 * n, base + 0x3000, base + 0x4000], 1);
        }
    }
    perf.bytes()
}

/// One process that maps one region after another, and is sampled in each.
fn mappings(count: u64, program: &str) -> Vec<u8> {
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"loader");
    for index in 1..=count {
        perf.map(index << 20, 4096, index % 16 * 4096, program).samples(&[(index << 20) + 64, (1 << 20) + 9], 2);
    }
    perf.bytes()
}

impl Bench {
    /// Records two processes that take so many turns on the test device, and keeps one file of the capture.
    fn trace_guest(&self, collector: &[&str], turns: u32, file: &str) -> Result<()> {
        let capture = self.folder.join("traced").display().to_string();
        let tracehost = env::current_exe()?.with_file_name("tracehost").display().to_string();
        let turns = turns.to_string();
        let target = ["--target", "ssh:guest", "--force", "-o", &capture];
        let workload = ["--", "perf", "bench", "sched", "pipe", "-l", &turns];
        let words = [&[&*tracehost, "run"], collector, &target, &workload].concat();
        device::with_guest(&Vec::from_iter(words.into_iter().map(String::from)))?;
        self.output(&format!("mv traced/{file} part; rm -r traced")).map(drop)
    }

    /// Writes a recording of its usual size, or `times` that.
    fn make(&self, recording: Recording, times: u64, name: &str) -> Result<()> {
        let part = self.folder.join("part");
        let program = self.folder.join("stacks").display().to_string();
        let original = || anyhow::Ok(fs::read(self.folder.join(self.recording(recording)?))?);
        let script = |text: &str| self.output(text).map(drop);
        let enlarge = |format: &str, times: u64, original: &str| {
            let mut command = Command::new("python3");
            command.arg(root().join("xtask/src/bench/workloads/enlarge.py")).args([format, &times.to_string()]);
            run(command.arg(corpus().join(original)).arg(&part))
        };
        if !fs::exists(&program)? {
            script(
                "cc -O1 -g -fno-omit-frame-pointer -pthread -o stacks \"$ROOT\"/xtask/src/bench/workloads/stacks.c",
            )?;
        }
        script("rm -rf part")?;
        match (recording, times) {
            (Recording::Stacks, 1) => script(&format!("{RECORD} -e cpu-clock:u -c 40000 -g -m 4096 ./stacks 20")),
            (Recording::Small, _) => script(&format!("{RECORD} -e cpu-clock:u -F 12 -g ./stacks 1")),
            (Recording::Dwarf, 1) => {
                let python = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
                let python = String::from_utf8(python.context("cannot run python3")?.stdout)?;
                let workload = "\"$ROOT\"/xtask/src/bench/workloads/interpreter.py";
                let flags = "-e cpu-clock:u -F 2000 --call-graph dwarf,16384 -m 16384";
                script(&format!("{RECORD} {flags} '{}' {workload} 25", python.trim()))
            }
            (Recording::Stacks | Recording::Dwarf, _) => repeat_records(original()?, times, &mut File::create(&part)?),
            (Recording::Simpleperf, _) => {
                let original = fs::read(corpus().join("simpleperf/perf_display_bitmaps.data"))?;
                repeat_records(original, 200 * times, &mut File::create(&part)?)
            }
            (Recording::Studio, _) => enlarge("studio", 1000 * times, "stacks/android-studio.trace"),
            (Recording::OProfile, _) => enlarge("oprofile", 100 * times, "oprofile/arm32-cycles"),
            (Recording::Bundle, _) => {
                let input = self.recording(if times == 1 { Recording::ShortPt } else { Recording::Pt })?;
                script(&format!("tracehost run intel-pt-bundle -q -i {input} -o part"))
            }
            (Recording::LargeRust, _) => {
                self.build_debug()?;
                let workload = "./debug-tracehost run report + html -o /dev/null -q -i \"$ROOT/examples/capture\"";
                script(&format!("rm -rf out; TRACEHOST_HOME=out {RECORD} {LARGE_FLAGS} {workload}"))
            }
            (Recording::LargeCpp, _) => script(&format!("{RECORD} {LARGE_FLAGS} java -Xcomp -version")),
            (Recording::Traced, _) => {
                let config = root().join("xtask/src/bench/workloads/traced.pbtxt");
                self.trace_guest(&["traced", "--config", &config.to_string_lossy()], 650_000, "trace.perfetto-trace")
            }
            (Recording::Trace, 1) => {
                self.trace_guest(&["ftrace", "sched", "idle", "irq", "--ring", "-b", "256M"], 350_000, "trace.dat")
            }
            (Recording::Trace, _) => repeat_pages(original()?, times, &mut File::create(&part)?),
            (Recording::LongTrace, _) => {
                let original = fs::read(self.folder.join(self.recording(Recording::Trace)?))?;
                repeat_pages(original, 3 * times, &mut File::create(&part)?)
            }
            (Recording::TraceText, _) => {
                let binary = if times == 1 { self.recording(Recording::Trace) } else { self.tenfold(Recording::Trace) };
                script(&format!("tracehost run dctv -q -i {} -o part", binary?))
            }
            (Recording::Pt | Recording::ShortPt, _) => {
                let chunks = if recording == Recording::Pt { 500 } else { 50 };
                let mut perf = PerfData::intel_pt(Buffers::PerThread, Side::User);
                perf.thread(1, 1, b"app").map(0x40_0000, 1 << 20, 0, &program).aux(None, &vec![0x55; 4_000_000]);
                repeat_records(perf.bytes(), chunks * times, &mut File::create(&part)?)
            }
            (Recording::Processes, _) => Ok(fs::write(&part, processes(10_000 * times as u32, &program))?),
            (Recording::Mappings, _) => Ok(fs::write(&part, mappings(50_000 * times, &program))?),
        }?;
        // Writing it back to disk later would slow whatever was then being timed.
        script(&format!("sync --file-system part; rm -rf {name}; mv part {name}"))
    }

    /// Makes a recording unless it is there, and gives its name.
    pub fn recording(&self, recording: Recording) -> Result<&'static str> {
        let name = match recording {
            Recording::Stacks => "stacks.data",
            Recording::Dwarf => "cpython.data",
            Recording::LargeRust => "large-rust.data",
            Recording::LargeCpp => "large-cpp.data",
            Recording::Small => "small.data",
            Recording::Simpleperf => "simpleperf.data",
            Recording::Studio => "studio.trace",
            Recording::OProfile => "oprofile",
            Recording::Bundle => "bundle",
            Recording::Traced => "traced.pftrace",
            Recording::Trace => "trace.dat",
            Recording::LongTrace => "long-trace.dat",
            Recording::TraceText => "trace.txt",
            Recording::Pt => "pt.data",
            Recording::ShortPt => "short-pt.data",
            Recording::Processes => "processes.data",
            Recording::Mappings => "mappings.data",
        };
        if !self.folder.join(name).exists() {
            self.make(recording, 1, name)?;
        }
        Ok(name)
    }

    /// Makes a recording at ten times its size, in place of the last such one.
    pub fn tenfold(&self, recording: Recording) -> Result<&'static str> {
        self.make(recording, 10, TENFOLD).map(|()| TENFOLD)
    }
}
