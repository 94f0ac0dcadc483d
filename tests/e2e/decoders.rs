//! Other profilers' files as inputs.

use crate::{EXAMPLE, support::*};
use std::collections::{BTreeMap, BTreeSet};

fn stacks(folded: &str) -> BTreeMap<String, u64> {
    let mut stacks = BTreeMap::new();
    for (stack, weight) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *stacks.entry(stack.into()).or_default() += weight.parse::<u64>().unwrap();
    }
    stacks
}

fn random_stacks(random: &mut Random) -> String {
    let names = ["main", "a b", "ns::f<int, 2>(char const*)", "größe", "\"q\"\\", "42", "{closure#0}", "$(x) 7"];
    let line = |_| {
        let frames: Vec<&str> = (0..=random.below(12)).map(|_| names[random.below(names.len())]).collect();
        format!("root;{} {}\n", frames.join(";"), 1 + random.below(300))
    };
    (0..40).map(line).collect()
}

#[test]
fn exporting_and_reading_back_keeps_every_stacks_weight() {
    let sandbox = Sandbox::new();
    let read = |input: &str| stacks(&sandbox.run(&format!("run folded --root none --weight period {input}")).ok().out);
    let assert_kept = |input: &str| {
        let exporters = "folded --root none --weight period -o out.0 + pprof -o out.1 + chrome-json -o out.2 \
                         + perfetto -o out.3 + speedscope --weight period -o out.4 + firefox --weight period -o out.5";
        sandbox.run(&format!("run {exporters} --force {input}")).ok();
        let expected = read(input);
        for output in 0..6 {
            assert_eq!(read(&format!("-i out.{output}")), expected, "out.{output}");
        }
        expected
    };
    assert!(assert_kept(EXAMPLE).len() > 3);
    for seed in 1..=12u64 {
        let text = random_stacks(&mut Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        sandbox.write("in", &text);
        assert_eq!(assert_kept("-i in"), stacks(&text));
    }
}

#[test]
fn a_function_that_is_inlined_into_two_others_keeps_each_caller_in_pprof() {
    let sandbox = Sandbox::new();
    let stacks = "main;draw;size_[i] 2\nmain;parse;size_[i] 3\n";
    sandbox.write("in", stacks).run("run pprof -o out -i in").ok();
    assert_eq!(sandbox.run("run folded --annotate -i out").ok().out, stacks);
}

#[test]
fn the_viewers_formats_read_back_with_each_event_thread_and_sign() {
    let sandbox = Sandbox::new();
    let sample = |thread, event, period| format!("{thread} 1.0: {period} {event}:\n\t1100 {event}_work (/app)\n\n");
    let samples = [("a (1) 7", "cycles", 5), ("a (1) 7", "faults", 3), ("b 8", "faults", 4), ("b 8", "faults", 9)];
    sandbox.write("events", String::from_iter(samples.map(|(thread, event, period)| sample(thread, event, period))));
    sandbox.write("signs", "main;freed -2.5\nmain;held 7\n");
    for (input, event) in [("events", "cycles"), ("events", "faults"), ("signs", "samples")] {
        let read = |file: &str| {
            let ran = sandbox.run(&format!("run folded --event {event} --weight period -i {file}")).ok();
            ran.out.lines().map(String::from).collect::<BTreeSet<_>>()
        };
        for exporter in ["speedscope", "firefox"] {
            sandbox.run(&format!("run {exporter} --weight period --force -o out -i {input}")).ok();
            assert_eq!(read("out"), read(input), "{exporter}");
        }
    }
}

#[test]
fn slices_read_back_from_a_firefox_profile_with_their_names_and_own_times() {
    let sandbox = Sandbox::new();
    let slice =
        |(name, time, length)| format!(r#"{{"ph":"X","name":"{name}","pid":1,"tid":1,"ts":{time},"dur":{length}}}"#);
    sandbox.write("in", [("frame", 10, 90), ("draw", 20, 30), ("draw", 60, 5)].map(slice).join("\n"));
    let report = sandbox.report("+ firefox -o out -i in");
    assert_eq!(sandbox.report("-i out")["trace"]["slices"], report["trace"]["slices"]);
}

#[test]
fn a_stack_that_is_too_deep_is_marked_whether_it_is_of_frames_or_of_slices() {
    let sandbox = Sandbox::new();
    let frames: String = (1..=9000).map(|id| format!(r#","{id}":{{"name":"f{id}","parent":{}}}"#, id - 1)).collect();
    sandbox.write("in", format!(r#"{{"stackFrames":{{"0":{{"name":"main"}}{frames}}},"samples":[{{"sf":9000}}]}}"#));
    let ran = sandbox.run("run folded -i in").ends(0, "1 stack (100%) is truncated");
    ran.prints("[truncated];f4904;").prints(";f9000 1");
    let slice = |depth| format!(r#"{{"ph":"X","name":"f","ts":{depth},"dur":{}}}"#, 2 * (9000 - depth));
    sandbox.write("in", String::from_iter((0..9000).map(slice)));
    let folded = sandbox.run("run folded -i in").ok().out;
    assert_eq!(weight(&folded, ";f;[truncated] "), 2000 * (9000 - 8192));
}

#[test]
fn a_deep_stack_with_many_samples_is_within_a_decoders_limits() {
    let node = |id| format!(r#"{{"id":{id},"parent":{},"callFrame":{{"functionName":"f"}}}},"#, id - 1);
    let nodes: String = (1..=250).map(node).collect();
    let [samples, deltas] = ["250,", "9,"].map(|number| number.repeat(100_000));
    let root = r#"{"id":0,"callFrame":{"functionName":"(root)"}}"#;
    let profile = format!(r#"{{"nodes":[{nodes}{root}],"startTime":1,"samples":[{samples}],"timeDeltas":[{deltas}]}}"#);
    assert_eq!(Sandbox::new().write("in", profile).report("-i in")["samples"], 100_000);
}

#[test]
fn a_pprof_file_is_compared_with_folded_stacks() {
    let sandbox = Sandbox::new();
    sandbox.write("before", "main;parse 500\nmain;draw 500\n").write("today.folded", "main;parse 900\nmain;draw 100\n");
    sandbox.run("run pprof -i before -o baseline.pprof").ok();
    sandbox.run("run diff -i baseline.pprof -i today.folded --fail-above 30%").ends(1, "parse");
    sandbox.run("run diff -i baseline.pprof -i today.folded --fail-above 45%").ok();
}

const SCRIPT: &str = "my app 12/13 [001] 5.000100:     250000 cpu-clock:
\t    ffffffff81000010 do_read+0x10 ([kernel.kallsyms])
\t                1234 parse(char const*)+0x4 (/opt/my app)
\t                1100 main+0x20 (/opt/my app)

my app 12/13 [001] 5.000350:     250000 cpu-clock:
\t                1100 main+0x20 (/opt/my app)

";

#[test]
fn lines_that_are_not_understood_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.write("in", format!("{SCRIPT}no sample at all\n"));
    sandbox
        .run("run folded -v --annotate -i in")
        .ends(0, "not understood")
        .prints("my app;main;parse(char const*);do_read_[k] 1");
    sandbox.write("in", "a;b 1\na;c 2\na;d_[k] 3\na;e 4\nno weight\n");
    sandbox.run("run folded --annotate -i in").ends(0, "1 line").prints("a;d_[k] 3");
}

#[test]
fn cut_and_flipped_files_give_a_result_or_an_error() {
    let sandbox = Sandbox::new();
    let exporters = "folded -o 0 + pprof -o 1 + chrome-json -o 2 + perfetto -o 3 --time ..100ms";
    sandbox.run(&format!("run {exporters} + speedscope -o 4 + firefox -o 5 {EXAMPLE}")).ok();
    // Damage leaves little of a file that is one table.
    for (seed, file) in [(8, sandbox.bytes("4")), (9, totals::gunzip(&sandbox.bytes("5")))] {
        survives_damage(&sandbox, &file, "in", "run report + perfetto --force -i in", seed, 30);
    }
    let files = [
        sandbox.bytes("0"),
        totals::gunzip(&sandbox.bytes("1")),
        sandbox.bytes("2"),
        sandbox.bytes("3"),
        SCRIPT.into(),
    ];
    for (seed, file) in (10..).zip(files) {
        damage(&sandbox, &file, "in", "run report + perfetto + waits --force -i in", seed, 30);
    }
}

#[test]
fn a_transform_rewrites_frames_for_the_exporters_after_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write("mapping.txt", "com.shop.Cart -> a.b:\r\n    void checkOut() -> c \r\n")
        .write("in", "main;a.b.c 3\n");
    sandbox.run("run proguard --mapping mapping.txt + folded -i in").ok().prints("main;com.shop.Cart.checkOut 3");
    let outline = "com.shop.Cart$$ExternalSyntheticOutline0 -> a.c:\n    1:2:void m():0:1 -> a
      # {\"id\":\"com.android.tools.r8.outline\"}\n";
    sandbox.write("outline.txt", outline).write("in", "main;a.b.c;a.c.a 3\nmain;a.b.c;a.c.a;memcpy 4\n");
    let folded = sandbox.run("run proguard --mapping mapping.txt --mapping outline.txt + folded -i in").ok().out;
    assert_eq!(folded, "main;com.shop.Cart.checkOut 3\nmain;com.shop.Cart.checkOut;memcpy 4\n");
}

#[test]
fn an_id_in_a_json_trace_is_the_same_as_a_number_a_fraction_or_text() {
    let events = r#"[{"ph":"B","name":"a","pid":1,"tid":2,"ts":0}, {"ph":"E","pid":1.0,"tid":"2","ts":3},
                     {"ph":"X","name":"b","pid":1,"tid":2,"ts":8,"dur":1}]"#;
    assert_eq!(Sandbox::new().write("in", events).report("-i in")["trace"]["slices"][0]["total_ns"], 3000);
}
