//! From a profile to the line and the instruction.

use crate::{
    BUILD_ORDERS, BUILD_WORK,
    support::{perf_data::*, totals::items, *},
};
use serde_json::Value;
use std::collections::BTreeMap;

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap()
}

/// The samples of each of these rows that has any, by its address.
fn by_address(rows: &Value) -> BTreeMap<u64, u64> {
    let hit = items(rows).filter(|row| row["samples"] != 0);
    hit.map(|row| (hex(row["address"].as_str().unwrap()), number(&row["samples"]))).collect()
}

#[test]
fn the_tutorial_leads_from_the_slow_program_to_its_fixed_line() {
    let sandbox = Sandbox::new();
    let mut printed = Vec::new();
    sandbox.sh("mkdir examples; cp -r $ROOT/examples/tutorial examples");
    let tutorial = std::fs::read_to_string(root().join("docs/tutorial.md")).unwrap();
    for (language, block) in tutorial.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match language {
            "sh" => printed.push(sandbox.sh(block).out),
            "diff" => {
                let line = |mark: char| block.lines().find_map(|line| line.strip_prefix(mark)).unwrap();
                let slow = printed.iter().flat_map(|text| text.lines()).find(|shown| shown.ends_with(line('-')));
                let shares = slow.unwrap().split_whitespace().filter_map(|word| word.strip_suffix('%')?.parse().ok());
                assert!(shares.fold(0.0, f64::max) > 50.0, "{printed:#?}");
                sandbox.write("orders.cpp", sandbox.read("orders.cpp").replace(line('-'), line('+')));
            }
            _ => {}
        }
    }
    let change = sandbox.run("run diff --format json -i slow -i fast").json()["cost_change_percent"].as_f64();
    assert!(change.unwrap() < -50.0, "{printed:#?}");
}

#[test]
fn each_address_has_the_samples_that_perf_annotate_gives_it() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; perf record -q -N -e cpu-clock:u -o p ./work 300 0"));
    let theirs = sandbox.sh("perf annotate -i p --stdio -n --no-source -s steady").out;
    let counted = |line: &str| {
        let mut columns = line.split(':');
        let samples = columns.next()?.trim().parse().ok()?;
        (samples > 0).then(|| (hex(columns.next().unwrap()), samples))
    };
    let expected: BTreeMap<u64, u64> = theirs.lines().filter_map(counted).collect();
    assert!(expected.values().sum::<u64>() > 100, "{theirs}");
    let ours = sandbox.run("run annotate steady --asm --format json -i p").json();
    assert_eq!(by_address(&ours["functions"][0]["instructions"]), expected);
    assert_eq!(
        by_address(&sandbox.report("--sort address --no-inlines --symbol steady -i p")["events"][0]["rows"]),
        expected
    );
    sandbox.run("run annotate steady --asm -i p --source $ROOT/tests").ok().prints("work.c:14 > churn work.c:8");
}

#[test]
fn instructions_start_and_branch_where_objdump_says_on_each_architecture() {
    for (triple, flags) in [
        ("x86_64-linux-gnu", ""),
        ("aarch64-linux-gnu", ""),
        ("arm-linux-gnueabihf", "-marm"),
        ("arm-linux-gnueabihf", "-mthumb"),
    ] {
        let sandbox = Sandbox::new();
        let mut perf = PerfData::default();
        sandbox.sh(&format!("cp $ROOT/tests/programs/work.c .; {triple}-gcc -O2 -g -shared -fPIC {flags} -o w work.c"));
        let dumped = sandbox.sh(&format!("{triple}-objdump --disassemble=middle --no-show-raw-insn w")).out;
        let expected: Vec<(u64, &str)> =
            dumped.lines().filter_map(|line| line.split_once(":\t")).map(|(at, text)| (hex(at), text)).collect();
        perf.thread(1, 1, b"app").map(0, 1 << 20, 0, "/w").samples(&[expected[1].0], 3);
        let ours =
            sandbox.write("p", perf.bytes()).run("run annotate middle --asm --format json -i p --symfs .").json();
        let instructions = &ours["functions"][0]["instructions"];
        assert_eq!(by_address(instructions), [(expected[1].0, 3)].into());
        assert_eq!(items(instructions).count(), expected.len(), "{triple} {flags}: {instructions:#}\n{dumped}");
        for (found, (address, text)) in items(instructions).zip(expected) {
            let own = found["text"].as_str().unwrap();
            assert_eq!(hex(found["address"].as_str().unwrap()), address, "{triple} {flags}: {own}");
            assert_eq!(own.starts_with(".byte"), text.starts_with(".word"), "{triple} {flags}: {own} is {text}");
            for callee in ["<steady>", "<hot>"] {
                assert_eq!(own.ends_with(callee), text.ends_with(callee), "{triple} {flags}: {own} is {text}");
            }
        }
    }
}

#[test]
fn a_terminal_gets_short_names_and_a_source_that_was_edited_is_flagged() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_ORDERS}; tracehost run perf -o c -- ./orders"));
    let widest = |script: &str| sandbox.sh(script).out.lines().map(str::len).max().unwrap();
    let report = "tracehost run report -q --order total -n 8 -i c 2>/dev/null";
    assert!(widest(report) > 300 && widest(&format!("script -qc '{report}' /dev/null")) < 130);
    let is_newer = || {
        let annotated = sandbox.run("run annotate Catalog::lookup --format json -i c").json();
        annotated["functions"][0]["files"][0]["newer_than_binary"].clone()
    };
    assert_eq!(is_newer(), false);
    sandbox.sh("echo >>orders.cpp");
    assert_eq!(is_newer(), true);
    sandbox.run("run annotate Catalog::lookup -i c").ends(0, "it is newer than the binary");
}
