//! What valgrind writes here, beside what its own scripts make of it.

use crate::support::{totals::*, user::User, *};
use serde_json::{Value, json};
use std::collections::BTreeMap;

type Costs = BTreeMap<String, u64>;

fn built() -> Sandbox {
    let sandbox = Sandbox::new();
    // The scripts shorten paths that are in the current folder, in only some of their places.
    sandbox.sh("mkdir src; cp $ROOT/tests/programs/tally.[ch] src; cc -O2 -g -pthread -o tally $PWD/src/tally.c");
    sandbox
}

/// The own costs of a report's rows, by one of their keys.
fn reported(sandbox: &Sandbox, event: &str, key: &str, input: &str) -> Costs {
    let report = sandbox.report(&format!("--event {event} --sort {key} {input}"));
    assert_eq!(report["warnings"], json!([]));
    let mut costs = Costs::new();
    for row in items(&report["events"][0]["rows"]) {
        *costs.entry(row[key].as_str().unwrap_or_default().into()).or_default() += number(&row["period"]);
    }
    costs
}

/// The count that a line of the scripts starts with, and the text after it.
fn split_count(line: &str) -> Option<(u64, &str)> {
    let (count, text) = line.trim_start().split_once(' ')?;
    Some((count.replace(',', "").parse().ok()?, text.trim_start()))
}

/// What a script prints for one event.
fn annotated(sandbox: &Sandbox, script: &str, event: &str, file: &str) -> String {
    let threshold = if script == "cg_annotate" { 0 } else { 100 };
    let options = format!("--show={event} --sort={event} --threshold={threshold} --show-percs=no --context=1000");
    sandbox.sh(&format!("cd tmp; {script} {options} --auto=yes ../{file}")).out
}

/// Its table's rows are `COUNT FILE:FUNCTION [BINARY]`.
fn by_function(annotated: &str) -> Costs {
    let (_, table) = annotated.split_once("file:function").unwrap();
    let rows = table.lines().skip(2).take_while(|line| !line.is_empty());
    let mut costs = Costs::new();
    for (count, place) in rows.filter_map(split_count).filter(|(count, _)| *count > 0) {
        let (_, function) = place.split_once(':').unwrap();
        let function = function.split(" [").next().unwrap().split('\'').next().unwrap();
        *costs.entry(function.replace("???", "[unknown]")).or_default() += count;
    }
    costs
}

/// The costs of the lines of the program's own files, as `FILE:LINE`. A row with an arrow is a call.
fn by_line(annotated: &str) -> Costs {
    let mut costs = Costs::new();
    for section in annotated.split("-- Auto-annotated source: ").filter(|section| section.starts_with('/')) {
        let file = section.lines().next().unwrap();
        if !file.contains("/src/tally.") {
            continue;
        }
        let rows = section.lines().skip(4).take_while(|line| !line.is_empty()).filter(|line| !line.contains("=> "));
        for (index, row) in rows.enumerate() {
            if let Some((count @ 1.., _)) = split_count(row) {
                costs.insert(format!("{file}:{}", index + 1), count);
            }
        }
    }
    costs
}

#[track_caller]
fn assert_same_costs(sandbox: &Sandbox, script: &str, event: &str, file: &str) {
    let theirs = annotated(sandbox, script, event, file);
    let input = format!("-i {file}");
    assert_eq!(reported(sandbox, event, "symbol", &input), by_function(&theirs), "{event} of {file}");
    let mut lines = reported(sandbox, event, "srcline", &input);
    lines.retain(|line, _| line.contains("/src/tally."));
    assert!(lines.len() > 3, "{lines:?}");
    assert_eq!(lines, by_line(&theirs), "{event} of {file}");
}

#[test]
fn each_function_and_line_has_the_cost_that_callgrind_annotate_gives_it() {
    let sandbox = built();
    for (user, options, event) in [
        (User::Root, "", "Ir"),
        (User::Root, "--dump-instr=yes --collect-jumps=yes --cache-sim=yes", "Dw"),
        (User::Ordinary, "--compress-strings=no --compress-pos=no --separate-callers=2", "Ir"),
    ] {
        let record = format!("valgrind -q --tool=callgrind --callgrind-out-file=out {options} ./tally 1000");
        sandbox.start_as(user, &format!("{record}; tracehost run report -i out")).finish().ok().prints("fibonacci");
        assert_same_costs(&sandbox, "callgrind_annotate", event, "out");
        assert!(!sandbox.run("run report -i out").ok().out.contains("samples"));
    }
}

#[test]
fn each_function_and_line_has_the_cost_that_cg_annotate_gives_it() {
    let sandbox = built();
    sandbox.sh(
        "valgrind -q --tool=cachegrind --cache-sim=yes --cachegrind-out-file=out ./tally 1000; head -n -9 out >cut",
    );
    for event in ["Ir", "Dr"] {
        assert_same_costs(&sandbox, "cg_annotate", event, "out");
    }
    assert!(assert_all_agree(&sandbox, "-i out") > 1000);
    sandbox.run("run report -i cut").ends(0, "cut short").prints("tally");
}

#[test]
fn parts_and_threads_add_up_to_the_whole_run() {
    let sandbox = built();
    let record = |options: &str| sandbox.sh(&format!("valgrind -q --tool=callgrind {options} ./tally 100000"));
    record("--callgrind-out-file=whole");
    record("--callgrind-out-file=parts --combine-dumps=yes --dump-every-bb=20000 --separate-threads=yes");
    assert!(sandbox.read("parts").matches("\npart: ").count() > 2);
    let whole = reported(&sandbox, "Ir", "symbol", "-i whole");
    let parts = reported(&sandbox, "Ir", "symbol", "-i parts");
    for function in ["tally", "fibonacci", "main"] {
        assert_eq!(parts[function], whole[function]);
    }
    let threads = reported(&sandbox, "Ir", "comm", "-i parts");
    assert!(threads["thread 1"] > whole["tally"] && threads["thread 2"] > whole["fibonacci"] / 2, "{threads:?}");
    damage(&sandbox, &sandbox.bytes("parts"), "in", "run report -i in", 1, 30);
}

#[test]
fn a_file_goes_through_html_annotate_and_diff_to_the_line_that_got_costlier() {
    let sandbox = built();
    for (file, rounds) in [("before", 100_000), ("after", 200_000)] {
        sandbox
            .sh(&format!("valgrind -q --tool=callgrind --dump-instr=yes --callgrind-out-file={file} ./tally {rounds}"));
    }
    let hot_line = "2654435761u";
    sandbox.run("run html -o page.html --source src -i after").ok();
    assert!(sandbox.read("page.html").contains(hot_line));
    let costs = reported(&sandbox, "Ir", "srcline", "-i after");
    let cost = costs[&format!("{}:3", sandbox.path("src/tally.h").display())];
    let annotated = sandbox.run("run annotate -i after").ok().out;
    assert!(annotated.lines().any(|line| line.contains(hot_line) && line.contains(&cost.to_string())), "{annotated}");
    let listing = sandbox.run("run annotate --asm --symfs . --format json -i after").json();
    let function: &Value = &listing["functions"][0];
    let of_instructions: u64 = items(&function["instructions"]).map(|row| number(&row["period"])).sum();
    assert_eq!(of_instructions, number(&function["period"]));
    let table = sandbox.run("run diff -i before -i after").ok().out;
    assert!(table.lines().any(|line| line.ends_with(" tally") && line.contains("+99.9%")), "{table}");
    assert!(!table.contains("samples"), "{table}");
    assert!(assert_all_agree(&sandbox, "-i after") > 1000);
}
