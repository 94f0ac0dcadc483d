//! Public recordings, against the answers of the tools that made them. They are read in place.

mod java;
mod other_profilers;
#[path = "../support/mod.rs"]
mod support;
mod weights;

use serde_json::Value;
use std::{collections::BTreeMap, fs};
use support::{totals::*, *};

fn input(name: &str) -> String {
    format!("-i '{}'", corpus().join(name).display())
}

fn text(name: &str) -> String {
    fs::read_to_string(corpus().join(name)).unwrap()
}

fn rows(report: &Value) -> impl Iterator<Item = &Value> {
    items(&report["events"]).filter(|event| event["role"] == "sampled").flat_map(|event| items(&event["rows"]))
}

#[test]
fn every_recording_has_its_own_tools_counts_by_binary() {
    let sandbox = Sandbox::new();
    let by_dso = answers("samples-by-dso.tsv");
    for row in answers("samples.tsv") {
        let file = &row[0];
        let report = sandbox.report(&format!("--sort dso {}", input(&row[0])));
        assert_eq!(report["samples"].to_string(), row[1], "{file}");
        // Only this one has several files under one path.
        let is_replaced = report["warnings"].to_string().contains("was replaced");
        assert!(!is_replaced || file.ends_with("generated_by_linux_perf.data"), "{file}");
        let mut counts = BTreeMap::<String, u64>::new();
        for row in rows(&report) {
            let dso = row["dso"].as_str().unwrap();
            *counts
                .entry(if file.starts_with("perf/") { dso.rsplit('/').next().unwrap() } else { dso }.into())
                .or_default() += number(&row["samples"]);
        }
        // Linux perf made this file, so its kernel module is named as perf would name it.
        let name = |dso: &str| {
            if file.ends_with("generated_by_linux_perf.data") && dso.ends_with(".ko") {
                format!("[{}]", dso.rsplit('/').next().unwrap().replace(".ko", ""))
            } else {
                dso.into()
            }
        };
        let expected: BTreeMap<String, u64> =
            by_dso.iter().filter(|row| row[0] == *file).map(|row| (name(&row[1]), row[2].parse().unwrap())).collect();
        // The corpus has no answers by binary for this one file.
        if file == "simpleperf/perf_with_trace_offcpu_v2.data" {
            assert_eq!(counts.values().sum::<u64>().to_string(), row[1]);
        } else {
            assert_eq!(counts, expected, "{file}");
        }
    }
    assert!(number(&sandbox.report(&input("perf/perf.data.lost_samples-4.4"))["lost"]) > 0);
}

#[test]
fn every_exporters_total_is_reports() {
    let sandbox = Sandbox::new();
    for row in answers("samples.tsv").iter().filter(|row| row[1] != "0") {
        assert_eq!(assert_all_agree(&sandbox, &input(&row[0])).to_string(), row[1]);
    }
    for session in ["arm32-timer", "arm32-cycles"] {
        let expected: u64 = text(&format!("oprofile/{session}/opreport-l.txt"))
            .lines()
            .filter_map(|line| line.split(' ').next()?.parse::<u64>().ok())
            .sum();
        assert_eq!(assert_all_agree(&sandbox, &input(&format!("oprofile/{session}"))), expected);
    }
}

#[test]
fn folded_stacks_are_those_of_simpleperfs_script() {
    let folded = Sandbox::new()
        .run(&format!("run folded --annotate --weight period {}", input("simpleperf/perf_with_jit_symbol.data")))
        .ok()
        .out;
    // That script leaves the sampled frame out, and calls a frame without a symbol `unknown`.
    let mut stacks = BTreeMap::<String, u64>::new();
    for (stack, period) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *stacks.entry(stack.rsplit_once(';').unwrap().0.replace("[kernel.kallsyms]_[k]", "unknown")).or_default() +=
            period.parse::<u64>().unwrap();
    }
    assert_eq!(
        stacks.iter().map(|(stack, period)| format!("{stack} {period}\n")).collect::<String>(),
        text("simpleperf/perf_with_jit_symbol.foldedstack")
    );
}

#[test]
fn whole_stacks_are_those_of_simpleperfs_perf_script() {
    // LLVM's demangler and ours punctuate a few C++ names differently, and ours calls a suffix a clone.
    let words = |stack: &str| stack.replace("[clone ", "").replace(|c: char| " &()[]".contains(c), "");
    let mut expected = BTreeMap::<String, u64>::new();
    for sample in
        text("simpleperf/perf_display_bitmaps.perf-script").split("\n\n").filter(|sample| !sample.trim().is_empty())
    {
        let name = |line: &str| {
            let name = line.trim().split_once(' ').unwrap().1.rsplit_once(" (").unwrap().0;
            // simpleperf leaves a name mangled if it ends in a hash.
            if let Some((mangled, _)) = name.rsplit_once('$')
                && name.starts_with("_Z")
            {
                return Sandbox::new().sh(&format!("c++filt '{mangled}'")).out.trim().into();
            }
            name.split_once("[+").map_or(name.into(), |(module, _)| format!("[{}]", module.trim_matches(['[', ']'])))
        };
        let mut frames: Vec<String> = sample.lines().skip(1).map(name).collect();
        if !["__start_thread", "__libc_init"].contains(&frames.last().unwrap().as_str()) {
            frames.push("[truncated]".into());
        }
        *expected.entry(words(&frames.into_iter().rev().collect::<Vec<_>>().join(";"))).or_default() += 1;
    }
    let folded = Sandbox::new()
        .run(&format!("run folded --root none {}", input("simpleperf/perf_display_bitmaps.data")))
        .ok()
        .out;
    let mut found = BTreeMap::<String, u64>::new();
    for (stack, count) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *found.entry(words(stack)).or_default() += count.parse::<u64>().unwrap();
    }
    let differing = |one: &BTreeMap<String, u64>, other: &BTreeMap<String, u64>| {
        one.iter().find(|(stack, count)| other.get(*stack) != Some(count)).map(|(stack, _)| stack.clone())
    };
    assert_eq!((differing(&expected, &found), differing(&found, &expected)), (None, None));
}

#[test]
fn every_trace_has_its_count_and_keeps_it_through_dctv() {
    let sandbox = Sandbox::new();
    for row in answers("trace-events.tsv") {
        let exporters = if row[1] == "0" { "" } else { "+ dctv + perfetto + chrome-json + firefox + html --force" };
        let report = sandbox.report(&format!("{exporters} {}", input(&row[0])));
        assert_eq!(report["trace_events"].to_string(), row[1], "{}", row[0]);
        assert!(
            row[1] == "0" || sandbox.report("-i trace.dctv")["trace_events"] == report["trace_events"],
            "{}",
            row[0]
        );
    }
}

#[test]
fn a_later_exporter_gets_the_same_trace_events_as_the_first() {
    let sandbox = Sandbox::new();
    for trace in
        ["ftrace/raw_trace.dat", "ftrace/trace_surfaceflinger.txt", "perfetto/api32_startup_warm.perfetto-trace"]
    {
        let input = input(trace);
        sandbox.run(&format!("run dctv -o first + dctv -o later + chrome-json -o later.json --force {input}")).ok();
        sandbox.run(&format!("run chrome-json -o first.json --force {input}")).ok();
        assert!(sandbox.read("first") == sandbox.read("later"), "{trace}");
        assert!(sandbox.read("first.json") == sandbox.read("later.json"), "{trace}");
    }
}

#[test]
fn oprofile_reports_are_opreports() {
    let sandbox = Sandbox::new().env("ANDROID_PRODUCT_OUT", &corpus().join("oprofile").to_string_lossy());
    for (session, flag) in [("timer", ""), ("timer", "-l"), ("cycles", ""), ("cycles", "-l"), ("cycles", "-c")] {
        let printed = sandbox
            .run(&format!("run oprofile -d '{}/oprofile/arm32-{session}' report {flag}", corpus().display()))
            .ok()
            .out;
        // opimport loses the CPU's speed, which the sessions do hold.
        assert_eq!(
            printed.replace("speed 1200 MHz", "speed 0 MHz"),
            text(&format!("oprofile/arm32-{session}/opreport{flag}.txt"))
        );
    }
}

#[test]
fn real_intel_pt_recordings_become_bundles_that_lldb_loads() {
    let sandbox = Sandbox::new();
    for (name, folder) in [("perf.data.intel_pt-4.14", "file"), ("perf.data.piped.intel_pt-4.14", "piped")] {
        sandbox
            .run(&format!("run intel-pt-bundle -o {folder} {}", input(&format!("perf/{name}"))))
            .ends(0, "was not found");
        sandbox
            .sh(&format!("lldb-22 -b -o 'trace load {folder}/trace.json' -o 'thread trace dump info'"))
            .prints("intel-pt");
        let recording = fs::read(corpus().join("perf").join(name)).unwrap();
        let traces = sandbox.list(&format!("{folder}/cpus"));
        let mut pieces = traces
            .iter()
            .filter(|name| name.ends_with("intelpt_trace"))
            .map(|name| sandbox.bytes(&format!("{folder}/cpus/{name}")));
        assert!(
            !traces.is_empty()
                && pieces.all(|trace| [&trace[..64], &trace[trace.len() - 64..]]
                    .iter()
                    .all(|part| recording.windows(64).any(|window| window == *part)))
        );
    }
    let bundle = sandbox.json("file/trace.json");
    assert_eq!([0, 3].map(|cpu| sandbox.bytes(&format!("file/cpus/{cpu}.intelpt_trace")).len()), [12_240, 137_728]);
    assert_eq!(
        bundle["cpuInfo"],
        serde_json::json!({"vendor": "GenuineIntel", "family": 6, "model": 78, "stepping": 3})
    );
    assert_eq!(
        bundle["tscPerfZeroConversion"],
        serde_json::json!({"timeMult": 1789569706, "timeShift": 31, "timeZero": "18446744041015200657"})
    );
    sandbox.run("run intel-pt-bundle -i file/trace.json -o again").ok();
    sandbox.sh("diff -r file again");
}

#[test]
fn any_prefix_or_flipped_bytes_of_any_recording_give_a_result_or_an_error() {
    let sandbox = Sandbox::new();
    let rounds = std::env::var("TRACEHOST_DAMAGE_ROUNDS").map_or(9, |rounds| rounds.parse().unwrap());
    let line = "run report + perfetto + intel-pt-bundle --force -i in";
    let files = [answers("samples.tsv"), answers("trace-events.tsv")].concat();
    let mut with_rows = 0;
    for (seed, row) in (0..).zip(&files) {
        let check = if row[1] == "0" { survives_damage } else { damage };
        with_rows += check(&sandbox, &fs::read(corpus().join(&row[0])).unwrap(), "in", line, seed, rounds);
    }
    assert!(3 * with_rows >= files.len() * rounds, "only {with_rows} damaged files give rows");
    sandbox.sh(&format!("cp -r '{}/oprofile/arm32-cycles' session; chmod -R u+w session", corpus().display()));
    for (seed, file) in walkdir::WalkDir::new(sandbox.path("session"))
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .enumerate()
    {
        let name = file.path().to_string_lossy();
        let original = fs::read(file.path()).unwrap();
        damage(&sandbox, &original, &name, "run oprofile -d session report -c", 1000 + seed as u64, rounds);
        sandbox.write(&name, original);
    }
}

#[test]
fn a_trace_dat_is_on_the_clock_that_it_names_in_both_versions() {
    let mut bytes = std::fs::read(corpus().join("ftrace/raw_trace.dat")).unwrap();
    let local = b"[local] global counter uptime perf mono";
    let at = bytes.windows(local.len()).position(|window| window == local).unwrap();
    bytes[at..][..local.len()].copy_from_slice(b"local global counter uptime perf [mono]");
    let sandbox = Sandbox::new();
    // With root's rights, trace-cmd would mount this machine's tracefs.
    sandbox.write("6", bytes).sh("unshare --user trace-cmd convert --file-version 7 -i 6 -o 7");
    for version in ["6", "7"] {
        let line = format!("run report {} -i {version}", input("perfetto/api32_startup_warm.perfetto-trace"));
        assert!(!sandbox.run(&line).ok().err.contains("no snapshot"), "Perfetto's snapshots have that clock");
        let trace = b"# tracer: nop\napp-1 [000] 1.000000: fan: speed=1\n";
        let boot = capture::Artifact { plugin: "ftrace", format: "ftrace", clock: Some("boottime"), bytes: trace };
        sandbox.capture("boot", &[boot], serde_json::json!({}));
        sandbox.run(&format!("run report -i boot -i {version}")).ends(0, "the clocks monotonic and boottime");
    }
}

#[test]
fn the_message_of_a_trace_printk_reaches_the_typed_outputs() {
    let exported = Sandbox::new().run(&format!("run chrome-json -o - {}", input("ftrace/raw_trace.dat")));
    exported.ok().prints(r#""text":"select_task_rq_fair: fig: cpu=0\n gid=4""#);
}
