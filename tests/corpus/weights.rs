//! Every exporter gives each function the share that `report` gives it. No code of the exporters' reads them back,
//! except for the page's own script.

use crate::{
    input,
    support::{totals::*, *},
};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};

/// Innermost functions, each with some of its weight.
type Weights = Vec<(String, f64)>;

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn index(value: &Value) -> usize {
    number(value) as usize
}

/// Code without a name goes by its binary's.
fn label(symbol: Option<&str>, path: &str) -> String {
    match symbol {
        Some(symbol) if symbol != "[unknown]" => symbol.into(),
        _ if path.starts_with('[') => path.into(),
        _ => format!("[{}]", path.rsplit('/').next().unwrap()),
    }
}

fn shares(weights: Weights) -> BTreeMap<String, f64> {
    let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
    let mut shares = BTreeMap::new();
    for (name, weight) in weights {
        *shares.entry(name.replace(';', ":")).or_default() += weight / total;
    }
    shares
}

fn folded(sandbox: &Sandbox) -> Weights {
    let leaf = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        (stack.rsplit(';').next().unwrap().into(), weight.parse().unwrap())
    };
    sandbox.read("folded").lines().map(leaf).collect()
}

/// A box's own weight is what those on top of it leave. Each box comes before them.
fn flamegraph(sandbox: &Sandbox) -> Weights {
    let mut weights = Weights::new();
    let mut below = Vec::<(u64, usize)>::new();
    for line in sandbox.read("flamegraph").lines().filter(|line| line.starts_with("<g data-start")) {
        let between = |start: &str, end: &str| line.split_once(start).unwrap().1.split_once(end).unwrap().0;
        let weight = between("data-weight=\"", "\"").parse().unwrap();
        let y = between(" y=\"", "\"").parse().unwrap();
        let name = between("<title>", "</title>").rsplit_once(" (").unwrap().0;
        while below.pop_if(|(other, _)| *other <= y).is_some() {}
        if let Some((_, parent)) = below.last() {
            weights[*parent].1 -= weight;
        }
        below.push((y, weights.len()));
        let escapes = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
        weights.push((escapes.iter().fold(name.into(), |name: String, (from, to)| name.replace(from, to)), weight));
    }
    weights
}

fn html(sandbox: &Sandbox) -> Weights {
    let bundle = "esbuild $ROOT/plugins/html/page/tests/self-weights.js --bundle --platform=node --format=esm";
    let script = format!("[ -f weights.mjs ] || {bundle} --outfile=weights.mjs; node weights.mjs html");
    serde_json::from_str(&sandbox.sh(&script).out).unwrap()
}

fn speedscope(sandbox: &Sandbox) -> Weights {
    let file = sandbox.json("speedscope");
    let leaf = |(stack, weight): (&Value, &Value)| {
        (text(&file["shared"]["frames"][index(items(stack).last().unwrap())]["name"]), weight.as_f64().unwrap())
    };
    items(&file["profiles"]).flat_map(|own| items(&own["samples"]).zip(items(&own["weights"]))).map(leaf).collect()
}

fn firefox(sandbox: &Sandbox) -> Weights {
    let file: Value = serde_json::from_slice(&gunzip(&sandbox.bytes("firefox"))).unwrap();
    let mut weights = Weights::new();
    for thread in items(&file["threads"]) {
        for (stack, weight) in items(&thread["samples"]["stack"]).zip(items(&thread["samples"]["weight"])) {
            let frame = index(&thread["stackTable"]["frame"][index(stack)]);
            let name = index(&thread["funcTable"]["name"][index(&thread["frameTable"]["func"][frame])]);
            weights.push((text(&thread["stringArray"][name]), weight.as_f64().unwrap()));
        }
    }
    weights
}

fn chrome_json(sandbox: &Sandbox) -> Weights {
    let file = sandbox.json("chrome-json");
    let leaf =
        |sample: &Value| (text(&file["stackFrames"][text(&sample["sf"])]["name"]), sample["weight"].as_f64().unwrap());
    items(&file["samples"]).map(leaf).collect()
}

fn pprof(sandbox: &Sandbox) -> Weights {
    let profile = gunzip(&sandbox.bytes("pprof"));
    let first = |message: &[u8], field| varint(&mut fields(message, field)[0]);
    let by_id =
        |field| fields(&profile, field).into_iter().map(|entry| (first(entry, 1), entry)).collect::<HashMap<_, _>>();
    let locations = by_id(4);
    let functions = by_id(5);
    let strings = fields(&profile, 6);
    let leaf = |sample: &[u8]| {
        let function = functions[&first(fields(locations[&first(sample, 1)], 4)[0], 1)];
        let mut values = fields(sample, 2)[0];
        let [_count, period] = [(); 2].map(|()| varint(&mut values));
        (String::from_utf8_lossy(strings[first(function, 2) as usize]).into(), period as f64)
    };
    fields(&profile, 2).into_iter().map(leaf).collect()
}

fn parquet(sandbox: &Sandbox) -> Weights {
    let name = |row: &Value| (index(&row["frame_id"]), label(row["function"].as_str(), &text(&row["module"])));
    let names: HashMap<usize, String> = parquet_rows(sandbox, "parquet/frames.parquet").iter().map(name).collect();
    let leaf = |row: &Value| (names[&index(&row["frame_id"])].clone(), row["period"].as_f64().unwrap());
    parquet_rows(sandbox, "parquet/samples.parquet").iter().map(leaf).collect()
}

type Reader = fn(&Sandbox) -> Weights;

const READERS: [(&str, Reader); 8] = [
    ("folded", folded),
    ("flamegraph", flamegraph),
    ("html", html),
    ("speedscope", speedscope),
    ("firefox", firefox),
    ("chrome-json", chrome_json),
    ("pprof", pprof),
    ("parquet", parquet),
];

#[test]
fn every_exporters_shares_are_reports() {
    let sandbox = Sandbox::new();
    let mut skewed = 0;
    for row in answers("samples.tsv").iter().filter(|row| row[1] != "0") {
        let input = input(&row[0]);
        let report = sandbox.report(&input);
        let event = items(&report["events"]).find(|event| event["role"] != "derived").unwrap();
        let by = |key: &str| {
            let leaf = |row: &Value| (label(row["symbol"].as_str(), &text(&row["dso"])), row[key].as_f64().unwrap());
            shares(items(&event["rows"]).map(leaf).collect())
        };
        let expected = by("period");
        skewed += usize::from(by("samples").iter().any(|(name, share)| (share - expected[name]).abs() > 0.05));
        let filters = format!("--event '{}' --show-art-frames", text(&event["name"]));
        let segments = READERS.map(|(name, _)| format!("{name} {filters} -o {name}"));
        sandbox.run(&format!("run {} --force {input}", segments.join(" + "))).ok();
        for (exporter, read) in READERS {
            // A flame graph leaves out the boxes that are too narrow to see.
            let found = shares(read(&sandbox));
            let slack = if exporter == "flamegraph" { 0.002 } else { 1e-9 };
            for name in expected.keys().chain(found.keys()) {
                let [wanted, got] = [&expected, &found].map(|shares| shares.get(name).copied().unwrap_or(0.0));
                assert!((wanted - got).abs() < slack, "{}: {exporter} gives {name} {got}, not {wanted}", row[0]);
            }
        }
    }
    assert!(skewed >= 5, "only in {skewed} recordings would counting samples have been wrong");
}

#[test]
fn androids_symbols_that_end_in_a_hash_are_demangled() {
    let folded = Sandbox::new().run(&format!("run folded {}", input("simpleperf/perf_display_bitmaps.data"))).ok().out;
    assert_eq!(folded.split(';').find(|name| name.starts_with("_Z")), None);
}

#[test]
fn graphs_of_a_recording_with_waits_show_wall_time_and_report_leads_with_it() {
    let sandbox = Sandbox::new();
    let input = input("simpleperf/perf_with_trace_offcpu_v2.data");
    for exporter in ["folded", "flamegraph", "speedscope", "firefox"] {
        sandbox.run(&format!("run {exporter} -o {exporter} {input}")).ok();
    }
    let svg = sandbox.read("flamegraph");
    let hue = |title: &str| -> u32 {
        let line = svg.lines().find(|line| line.contains(title)).unwrap();
        line.split_once("hsl(").unwrap().1.split_once(',').unwrap().0.parse().unwrap()
    };
    assert!((228..=240).contains(&hue("<title>__epoll_pwait (")), "waits are blue");
    let waited = sandbox.run(&format!("run folded --event off-cpu {input}")).ok().out;
    assert!(weight(&waited, ";syscall ") > weight(&waited, ";__epoll_pwait "), "{waited}");
    let report = sandbox.report(&input);
    let wall = &report["events"][0];
    assert!(wall["name"] == "wall" && report["events"][1]["name"] == "cpu-clock", "{}", wall["name"]);
    for (read, nanoseconds) in [(folded as Reader, 1.0), (speedscope, 1.0), (firefox, 1e6)] {
        let drawn: f64 = read(&sandbox).iter().map(|(_, weight)| weight * nanoseconds).sum();
        assert_eq!(drawn.round(), wall["period"].as_f64().unwrap());
    }
}

#[test]
fn profiles_of_different_tools_compare_by_shares_alone() {
    let sandbox = Sandbox::new();
    let inputs = ["stacks/simple.pprof", "stacks/crlf.folded"].map(input).join(" ");
    let compared = sandbox.run(&format!("run diff --format json {inputs}")).ends(0, "only by shares").json();
    for side in ["before_percent", "after_percent"] {
        let sum: f64 = items(&compared["rows"]).map(|row| row[side].as_f64().unwrap()).sum();
        assert!((sum - 100.0).abs() < 1e-6, "{compared}");
    }
    sandbox.run(&format!("run diff --fail-slower 10% {inputs}")).ends(1, "costs cannot be compared");
    let folded = sandbox.run(&format!("run folded {}", input("stacks/crlf.folded"))).ok().out;
    assert!(folded.lines().all(|line| line.starts_with('a')), "stacks of no thread have no root for it: {folded}");
}
