//! heapprofd's profiles, made by hand from the schema's numbers.

use crate::{
    perfetto::{int, message, packet, text},
    support::*,
};
use serde_json::{Value, json};

const SECOND: u64 = 1_000_000_000;
const FUNCTIONS: [&str; 7] =
    ["__libc_init", "serve", "load", "_Znwm", "malloc", "ERROR MEMORY_INVALID", "shop.Cart.add"];
/// Call stacks, by their ids from 1 on. A frame's id is its function's place in [`FUNCTIONS`], from 1 on.
const STACKS: [&[u64]; 5] = [&[1, 2, 5], &[1, 3, 4, 5], &[6, 3, 5], &[6, 1, 2], &[7]];
const SERVE: u64 = 1;
const LOAD: u64 = 2;
const CUT: u64 = 3;
const FAILED_AT_ROOT: u64 = 4;
const JAVA: u64 = 5;

/// The clocks, a config that samples `app` at this interval, and the interned stacks.
fn start(interval: u64) -> Vec<u8> {
    let clock = |id| message(1, &[int(1, id), int(2, SECOND)]);
    let source = message(1, &[text(1, "android.heapprofd"), message(105, &[int(1, interval), text(2, "app")])]);
    let mut interned = vec![message(17, &[int(1, 1), text(2, "libapp.so")]), message(19, &[int(1, 1), int(7, 1)])];
    for (id, name) in (1..).zip(FUNCTIONS) {
        interned.push(message(5, &[int(1, id), text(2, name)]));
        interned.push(message(6, &[int(1, id), int(2, id), int(3, 1), int(4, 64 * id)]));
    }
    for (id, frames) in (1..).zip(STACKS) {
        interned.push(message(7, &[int(1, id), frames.iter().flat_map(|frame| int(2, *frame)).collect()]));
    }
    let packets = [message(6, &[clock(4), clock(6)]), message(33, &[message(2, &[source])]), message(12, &interned)];
    packets.map(|field| packet(&[field])).concat()
}

/// Each sample stands for 100 bytes.
fn totals(callstack: u64, allocated: u64, freed: u64) -> Vec<u8> {
    message(2, &[int(1, callstack), int(2, allocated), int(3, freed), int(5, allocated / 100)])
}

/// A whole dump of process 7.
fn dump(second: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    packet(&[message(37, &[message(5, &[int(1, 7), int(9, second * SECOND), fields.concat()])])])
}

/// `load` holds much for a while, and `serve` leaks 300 bytes between dumps.
fn growing(interval: u64) -> Vec<u8> {
    let dumps = [
        dump(10, &[totals(SERVE, 1000, 700)]),
        dump(11, &[totals(SERVE, 2000, 1400), totals(LOAD, 5000, 0)]),
        dump(12, &[totals(SERVE, 3000, 2100), totals(LOAD, 5000, 5000)]),
    ];
    [start(interval), dumps.concat()].concat()
}

/// The weight of each innermost function.
fn weights(sandbox: &Sandbox, words: &str) -> Value {
    let sql = "select function, sum(period) as total from samples join frames using (frame_id) group by 1 order by 1";
    json!(sandbox.rows(sql, &format!("{words} -i t")))
}

fn finding_kinds(sandbox: &Sandbox) -> Vec<String> {
    totals::items(&sandbox.report("-i t")["findings"]).map(|finding| finding["kind"].as_str().unwrap().into()).collect()
}

#[test]
fn continuous_dumps_give_four_events_with_times_and_the_peak_comes_first() {
    let sandbox = Sandbox::new();
    let first = sandbox.write("t", growing(100)).run("run folded -i t").ends(0, "largest of heapprofd's 3 dumps");
    first.prints("__libc_init;load 5000\n").prints("__libc_init;serve 600\n");
    assert_eq!(weights(&sandbox, "--event leaked"), json!([["serve", 900]]));
    assert_eq!(weights(&sandbox, "--event allocated"), json!([["load", 5000], ["serve", 3000]]));
    assert_eq!(weights(&sandbox, "--event allocations"), json!([["load", 50], ["serve", 30]]));
    assert_eq!(weights(&sandbox, "--event leaked --time 0.5s..1.5s"), json!([["serve", 300]]));
    let live = "select process, unit, cast(value as integer) as bytes
        from counters join processes using (process_id) where name = 'heap live'";
    let expected = [300, 5600, 900].map(|bytes| json!(["app", "bytes", bytes]));
    assert_eq!(json!(sandbox.rows(live, "-i t")), json!(expected));
}

#[test]
fn only_sampled_bytes_have_a_dispersion() {
    let sandbox = Sandbox::new();
    let sql = "select distinct event, number from samples join labels using (labels_id) where key = 'dispersion'";
    let sampled = sandbox.write("t", growing(128)).rows(&format!("{sql} order by 1"), "-i t");
    assert_eq!(json!(sampled), json!([["allocated", 128], ["leaked", 128], ["peak", 128]]));
    assert!(sandbox.write("t", growing(1)).rows(sql, "-i t").is_empty());
    assert!(!sandbox.run("run report -i t").ok().err.contains("were sampled"));
}

#[test]
fn arts_heap_is_labelled_and_neither_leaks_nor_has_a_peak() {
    let java = dump(9, &[text(11, "com.android.art"), totals(JAVA, 90_000, 100)]);
    let sandbox = Sandbox::new();
    sandbox.write("t", [start(100), java.clone()].concat());
    sandbox.run("run folded -i t").ends(0, "sampled objects alone").prints("shop.Cart.add 90000\n");
    sandbox.run("run report --event leaked -i t").ends(0, "allocated, allocations");
    sandbox.write("t", [start(100), java, dump(10, &[totals(SERVE, 1000, 700)])].concat());
    sandbox.run("run folded -i t").ok().prints("serve 300\n");
    assert_eq!(weights(&sandbox, "--event peak --event leaked"), json!([["serve", 600]]));
    assert_eq!(weights(&sandbox, "--event allocated --label heap=libc.malloc"), json!([["serve", 1000]]));
}

#[test]
fn the_last_dump_at_the_maximum_is_the_true_peak_and_nothing_else() {
    let at_maximum = |second, bytes| dump(second, &[message(2, &[int(1, LOAD), int(8, bytes)])]);
    let sandbox = Sandbox::new();
    sandbox.write("t", [start(100), at_maximum(10, 400), at_maximum(11, 700)].concat());
    assert_eq!(json!(sandbox.rows("select event, period from samples", "-i t")), json!([["peak", 700]]));
    assert!(!finding_kinds(&sandbox).contains(&"coarse-heap-profile".into()));
}

#[test]
fn a_profile_that_ended_early_or_lacks_a_part_passes_no_gate_and_an_exit_is_no_fault() {
    let sandbox = Sandbox::new();
    sandbox.write("whole", growing(1));
    let gate = "run diff -i whole -i t --metric allocated --fail-slower 50%";
    let last = |field, value| dump(13, &[totals(SERVE, 3000, 2100), int(6, 1), int(field, value)]);
    sandbox.write("t", [growing(1), last(3, 1)].concat()).run(gate).ok();
    for (ending, words) in [
        (last(7, 1), "faster than heapprofd could unwind"),
        (last(14, 1), "faster than heapprofd could unwind"),
        (last(14, 2), "client in it failed"),
        (last(8, 1), "was corrupted"),
        (last(10, 1), "limit on memory or CPU time"),
        (dump(0, &[int(4, 1)]), "another session had it"),
        (dump(13, &[totals(SERVE, 2000, 2100)]), "contradict each other"),
        (dump(13, &[totals(99, 100, 0)]), "lacks some of the call stacks"),
        (packet(&[message(37, &[int(7, 5)])]), "packets of its heap dumps are missing"),
        (packet(&[message(37, &[message(5, &[int(1, 7)]), int(6, 1)])]), "ends within a heap dump"),
    ] {
        sandbox.write("t", [growing(1), ending].concat()).run(gate).ends(1, words);
    }
}

#[test]
fn an_unwinding_error_truncates_a_stack_unless_it_comes_after_the_root() {
    let stats = message(5, &[int(1, 8), int(2, 10)]);
    let samples = [totals(SERVE, 200, 0), totals(CUT, 300, 0), totals(FAILED_AT_ROOT, 500, 0), stats];
    let sandbox = Sandbox::new();
    let ran = sandbox.write("t", [start(100), dump(10, &samples)].concat()).run("run folded -i t");
    ran.ends(0, "3 stacks (30%) are truncated").prints("[truncated];load 300\n").prints("__libc_init;serve 700\n");
}

#[test]
fn an_empty_profile_is_warned_of() {
    let sandbox = Sandbox::new();
    for (dumps, words) in [(Vec::new(), "heapprofd profiled no process"), (dump(10, &[]), "sampled no allocation")] {
        let ran = sandbox.write("t", [start(100), dumps].concat()).run("run report -i t");
        assert!(ran.err.contains(words), "{ran:?}");
    }
}

#[test]
fn cut_and_flipped_heap_profiles_give_a_result_or_an_error() {
    damage(&Sandbox::new(), &growing(100), "in", "run report -i in", 33, 40);
}
