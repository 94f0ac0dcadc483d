//! Other profilers' files as inputs.

use crate::{EXAMPLE, support::*};
use std::collections::BTreeMap;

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
        let exporters =
            "folded --root none --weight period -o out.0 + pprof -o out.1 + chrome-json -o out.2 + perfetto -o out.3";
        sandbox.run(&format!("run {exporters} --force {input}")).ok();
        let expected = read(input);
        for output in 0..4 {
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
    sandbox
        .run(&format!("run folded -o 0 + pprof -o 1 + chrome-json -o 2 + perfetto -o 3 --time ..100ms {EXAMPLE}"))
        .ok();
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
}

#[test]
fn an_id_in_a_json_trace_is_the_same_as_a_number_a_fraction_or_text() {
    let events = r#"[{"ph":"B","name":"a","pid":1,"tid":2,"ts":0}, {"ph":"E","pid":1.0,"tid":"2","ts":3},
                     {"ph":"X","name":"b","pid":1,"tid":2,"ts":8,"dur":1}]"#;
    assert_eq!(Sandbox::new().write("in", events).report("-i in")["trace"]["slices"][0]["total_ns"], 3000);
}
