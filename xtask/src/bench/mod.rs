//! tracehost beside its peers. docs/performance.md states the method.

mod analysis;
mod builds;
mod calls;
mod comparisons;
mod heap;
mod measure;
#[path = "../../../tests/support/perf_data.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod perf_data;
mod profiles;
mod programs;
mod readers;
mod recorders;
mod recordings;
mod sandbox;

use crate::{device, run};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use measure::Bench;
use recordings::Recording::{self, *};
use std::{fs, process::Command};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Group {
    /// A million frame-pointer samples, to folded stacks
    Stacks,
    /// Copied stacks of CPython, to folded stacks
    Dwarf,
    /// Large binaries with all their debug information, to folded stacks
    Symbols,
    /// A whole run, a small file, an empty compile cache, and two hundred plugins
    Start,
    /// Each viewer's format
    Viewers,
    /// The `html` page in Chromium
    Page,
    /// How often the regression gate fails, with the same work and with more
    Gate,
    /// The same beside a load that comes and goes
    GateUnderLoad,
    /// What `stat` adds to a run, beside hyperfine
    Stat,
    /// A planted step among 200 captures
    Trend,
    /// Hundreds of captures as one input
    Merge,
    /// Flame graphs of very many threads
    Threads,
    /// An exporter in WebAssembly, and natively
    Sandbox,
    /// Saving an Intel PT bundle
    Pt,
    /// Reading a kernel trace, which the test device records
    Trace,
    /// SQL over ten million events, beside `report`
    Query,
    /// What `--syscalls` and `--calls` cost on the test device, beside strace
    Calls,
    /// What `heap` costs and how right it is, beside heaptrack
    Heap,
    /// Other profilers' files, once and at ten times the size
    Decoders,
    /// JSON traces of 2 GB, and the profiles of Java, JavaScript and Valgrind
    Profiles,
    /// A Perfetto trace, beside the trace processor
    Perfetto,
    /// A trace that Perfetto records on the test device, beside the last release
    Traced,
    /// Pulling from the test device
    Device,
    /// Ten times each size
    Scale,
    /// The same for the two largest recordings, which takes 9 GB of disk
    ScaleLarge,
    /// What recording costs, beside `perf record`
    Record,
    /// How many stacks of real programs are whole, beside perf and samply
    Programs,
}

const TENFOLD: [(Recording, &str); 10] = [
    (Stacks, "folded"),
    (Stacks, "firefox"),
    (Simpleperf, "folded"),
    (Studio, "folded"),
    (OProfile, "report"),
    (Bundle, "intel-pt-bundle"),
    (Trace, "report"),
    (ShortPt, "intel-pt-bundle"),
    (Processes, "folded"),
    (Mappings, "folded"),
];

const PERF_SCRIPT_SECONDS: u32 = 60;

const EXPORTERS: [&str; 10] =
    ["report", "folded", "flamegraph", "perfetto", "chrome-json", "firefox", "pprof", "speedscope", "parquet", "html"];

fn export(exporter: &str, input: &str) -> String {
    format!("tracehost run {exporter} -q -i {input} -o out")
}

fn samply(input: &str) -> (&'static str, String) {
    ("`samply import`", format!("mkdir out; samply import --save-only -o out/profile.json.gz {input}"))
}

impl Bench {
    fn folding(&self, recording: Recording, flags: &str) -> Result<()> {
        let input = self.recording(recording)?;
        // With a large binary's debug information, perf needs hours. 124 is what `timeout` exits with.
        let printing = format!("timeout {PERF_SCRIPT_SECONDS} perf script {flags} -i {input} || test $? = 124");
        let pipeline = format!("{{ {printing}; }} | inferno-collapse-perf >out");
        let perf = format!("`perf script`, inferno, for {PERF_SCRIPT_SECONDS} s at most");
        let ours = export("folded", input);
        let importing = match recording {
            LargeRust | LargeCpp => {
                let (_, import) = samply(input);
                let naming = "python3 \"$ROOT/xtask/src/bench/workloads/samply_symbols.py\" out/profile.json.gz";
                ("`samply import`, and its symbol server", format!("{import}; {naming}"))
            }
            _ => samply(input),
        };
        self.compare(input, &ours, &[(&perf, pipeline), importing, self.last_release(&ours)?])?;
        let folded = self.output(&format!("tracehost run folded -q -i {input}"))?;
        let weight = |line: &str| line.rsplit(' ').next().and_then(|count| count.parse::<u64>().ok());
        let all: u64 = folded.lines().filter_map(weight).sum();
        let rooted: u64 = folded.lines().filter(|line| line.contains(";_start;")).filter_map(weight).sum();
        let share = 100.0 * rooted as f64 / all as f64;
        let rooted = if recording == Dwarf { format!(", {share:.2}% reach `_start`") } else { String::new() };
        self.note(input, &format!("{all} samples, {} distinct stacks{rooted}", folded.lines().count()))
    }

    fn start(&self) -> Result<()> {
        // `true` may end before its first sample, and there is then no graph to write.
        let whole_run = "tracehost run perf -q -o out/capture + report + flamegraph -o out/graph.svg -- true \
                         || test -f out/capture/capture.json";
        for (job, home) in [("A whole run", "home"), ("The same, with an empty compile cache", "out/home")] {
            let ours = format!("mkdir out; TRACEHOST_HOME={home} {whole_run}");
            self.compare(job, &ours, &[self.last_release(&ours)?])?;
        }
        let input = self.recording(Small)?;
        let peer = ("`perf report --stdio`", format!("perf report --stdio -i {input} >out"));
        self.compare(input, &export("folded", input), &[peer])?;
        for exporters in ["folded", "report + flamegraph"] {
            let line = format!("TRACEHOST_HOME=out tracehost run {exporters} -o /dev/null -q -i {input}");
            self.compare(&format!("`{exporters}`, empty compile cache"), &line, &[])?;
        }
        self.output(
            "export TRACEHOST_HOME=crowded; rm -rf crowded; for n in $(seq 100); do
               sed \"s/PLUGIN-NAME/top$n/\" \"$ROOT/host/packages/templates/exporter.toml\" >top.toml
               tracehost build -q --component \"$ROOT/tests/frozen/top.wasm\" --manifest top.toml -o top.wasm
               tracehost install -q --path top.wasm
               sed \"s/callgrind/other$n/\" \"$ROOT/plugins/from-callgrind/plugin.toml\" >other.toml
               decoder=\"$ROOT/host/packages/builtin/from-callgrind.wasm\"
               tracehost build -q --component \"$decoder\" --manifest other.toml -o other.wasm
               tracehost install -q --path other.wasm
             done",
        )?;
        for (name, line) in [("list", "tracehost list".into()), ("run", export("folded", input))] {
            let crowded = format!("TRACEHOST_HOME=crowded {line}");
            self.compare(
                &format!("`{name}`, 100 exporters and 100 decoders installed"),
                &crowded,
                &[("none installed", line)],
            )?;
        }
        Ok(())
    }

    fn viewers(&self) -> Result<()> {
        let input = self.recording(Stacks)?;
        for name in EXPORTERS {
            let peers = match name {
                "firefox" => vec![samply(input)],
                "parquet" => vec![("`folded`", export("folded", input)), self.last_release(&export(name, input))?],
                _ => Vec::new(),
            };
            self.compare(&format!("`{name}`"), &export(name, input), &peers)?;
        }
        Ok(())
    }

    fn trace(&self) -> Result<()> {
        let binary = self.recording(Trace)?;
        let text = self.recording(TraceText)?;
        let peer = ("`trace-cmd report`", format!("trace-cmd report {binary} >/dev/null"));
        self.compare(binary, &export("report", binary), &[peer])?;
        self.compare("`waits`", &export("waits", binary), &[("`report`", export("report", binary))])?;
        let report = self.output(&format!("tracehost run report --format json -i {binary}"))?;
        self.note(binary, &format!("{} events", serde_json::from_str::<serde_json::Value>(&report)?["trace_events"]))?;
        let time = self.measure(&[&export("report", text)])?[0];
        self.row(text, time, None);
        self.note(text, &format!("{:.0} MB/s", fs::metadata(self.folder.join(text))?.len() as f64 / 1e6 / time.seconds))
    }

    fn pulls(&self) -> Result<()> {
        if !device::is_inside() {
            let own = std::env::current_exe()?.to_string_lossy().into();
            return device::with_guest(&[own, "bench".into(), "device".into()]);
        }
        self.output(include_str!("workloads/binaries.sh"))?;
        let gather = |home: &str, name: &str| {
            format!("TRACEHOST_HOME={home} tracehost binary-cache -s $GUEST -i {name}.data -o out/cache")
        };
        let each = "mkdir out; for n in $(seq 200); do adb -s $GUEST pull /opt/many/$n out; done";
        self.compare("200 binaries", &gather("out", "many"), &[("a loop of `adb pull`", each.into())])?;
        let said = self.output(&format!("rm -rf out; {} 2>&1", gather("out", "many")))?;
        ensure!(fs::read_dir(self.folder.join("out/cache/opt/many"))?.count() == 200, "some are missing: {said}");
        self.compare("the same 200 again", &gather("home", "many"), &[])?;
        // The vdso has no recorded build id to be known again by.
        let said = self.output(&format!("rm -rf out; {} 2>&1", gather("home", "many")))?;
        ensure!(said.contains(" 0 pulled") || said.contains(" 1 pulled"), "some were pulled again: {said}");
        let one = "adb -s $GUEST pull /opt/large out";
        self.compare("one file of 200 MB", &gather("out", "large"), &[("`adb pull`", one.into())])
    }

    fn scale(&self, jobs: &[(Recording, &str)]) -> Result<()> {
        for &(recording, exporter) in jobs {
            let once = self.recording(recording)?;
            let tenfold = self.tenfold(recording)?;
            let peer = ("at its own size", export(exporter, once));
            let size = self.output(&format!("du -smL --apparent-size {once} | cut -f 1"))?;
            let job = format!("`{exporter}`, ten times {once} of {} MiB", size.trim());
            let result = self.compare(&job, &export(exporter, tenfold), &[peer]);
            self.output(&format!("rm -r {tenfold}"))?;
            result?;
        }
        Ok(())
    }
}

pub fn run_groups(groups: &[Group]) -> Result<()> {
    if !device::is_inside() {
        run(Command::new("cargo").args(["build", "--release", "--quiet", "--bins"]))?;
        println!(
            "| Job | tracehost | Peak memory and load | Peer | Its time | Its memory and load | Its time over ours |"
        );
        println!("|---|---|---|---|---|---|---|");
    }
    let bench = Bench::new()?;
    for group in if groups.is_empty() { Group::value_variants() } else { groups } {
        match group {
            Group::Stacks => bench.folding(Stacks, ""),
            Group::Dwarf => bench.folding(Dwarf, "--inline"),
            Group::Symbols => bench.folding(LargeRust, "--inline").and_then(|()| bench.folding(LargeCpp, "--inline")),
            Group::Start => bench.start(),
            Group::Viewers => bench.viewers(),
            Group::Page => bench.page(),
            Group::Gate => bench.gate(false),
            Group::GateUnderLoad => bench.gate(true),
            Group::Stat => bench.stat(),
            Group::Trend => bench.trend(),
            Group::Merge => bench.merge(),
            Group::Threads => bench.threads(),
            Group::Sandbox => sandbox::compare(&bench),
            Group::Pt => {
                let input = bench.recording(Pt)?;
                bench.compare(input, &export("intel-pt-bundle", input), &[("`cp`", format!("cp {input} out"))])
            }
            Group::Trace => bench.trace(),
            Group::Query => bench.query(),
            Group::Calls => bench.calls(),
            Group::Heap => bench.heap(),
            Group::Decoders => bench.decoders(),
            Group::Profiles => bench.profiles(),
            Group::Perfetto => bench.perfetto(),
            Group::Traced => bench.traced(),
            Group::Device => bench.pulls(),
            Group::Record => bench.recorders(),
            Group::Programs => programs::compare(),
            Group::Scale => bench.scale(&TENFOLD),
            Group::ScaleLarge => bench.scale(&[(Dwarf, "folded"), (TraceText, "report")]),
        }?;
    }
    Ok(())
}
