//! Stacks as text, as other tools write them.

use crate::support::*;

const SAMPLE: &str =
    "shop 31 [002] 7.000100: 500 cycles:\n\t    4010 pay+0x4 (/bin/shop)\n\t    4100 main+0x9 (/bin/shop)\n";
const HEAP: &str = "heap profile: 5: 4600 [9: 7000] @ heap/2
4: 4000 [4: 4000] @ 0x4011 0x4101
#\t0x4010\tmain.fill+0x10\t/src/main.go:8
#\t0x4100\tmain.main+0x20\t/src/main.go:20

1: 600 [5: 3000] @ 0x4051 0x4111
#\t0x4050\tmain.parse+0x10\t/src/main.go:14
#\t0x4110\tmain.main+0x30\t/src/main.go:21

";

/// The sorted lines of the folded stacks that a text gives, with no warning that some of it is unread.
#[track_caller]
fn stacks(text: &str, words: &str) -> Vec<String> {
    let ran = Sandbox::new().write("in", text).run(&format!("run {words} -i in")).ok();
    assert!(!ran.err.contains("not understood") && !ran.err.contains("cut short"), "{ran:?}");
    let mut lines: Vec<String> = ran.out.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn perfs_other_fields_and_records_invent_nothing() {
    for text in [
        format!("{SAMPLE} insn: 0f 05\n").repeat(2),
        format!("{}\n", SAMPLE.replace("[002]", "K    ")).repeat(2),
        format!("shop 31 7.000000: PERF_RECORD_FORK(31:31):(30:30)\n{SAMPLE}\n").repeat(2),
        "shop\t31 [002] 7.000100:\t\t500 cycles:\n            4010\tpay (/bin/shop)\n            4100\tmain (/bin/shop)\n\n".repeat(2),
    ] {
        assert_eq!(stacks(&text, "folded"), ["shop;main;pay 2"], "{text}");
    }
}

#[test]
fn branches_are_refused_and_samples_of_the_event_branches_are_read() {
    let sample = "shop 31 7.000100:          1 branches:u:              4010 pay+0x4 (/bin/shop)";
    assert_eq!(stacks(sample, "folded"), ["shop;pay 1"]);
    let branch = format!("{sample} =>             4100 main+0x9 (/bin/shop)\n");
    Sandbox::new().write("in", branch).run("run report -i in").ends(1, "it lists branches").ends(1, "--itrace=i");
}

#[test]
fn folded_weights_keep_their_fractions_and_exponents() {
    assert_eq!(stacks("m;a 0.25\nm;b 2e+03\nm;c 1.5E1\n", "folded"), ["m;a 0.25", "m;b 2000", "m;c 15"]);
    let sandbox = Sandbox::new();
    sandbox.write("in", "m;a 0.1\nm;b 0.3\n").run("run report -i in").ok().prints("25.00%").prints("75.00%");
}

#[test]
fn a_semicolon_after_the_last_frame_adds_none() {
    assert_eq!(stacks("main (a.c);grow (a.c); 4096\n", "folded"), ["main (a.c);grow (a.c) 4096"]);
}

#[test]
fn two_columns_are_the_events_before_and_after() {
    let text = "m;load 30 70\nm;save 60 5\nm;gone 8 0\nm;new 0 2\n";
    assert_eq!(stacks(text, "folded"), ["m;load 70", "m;new 2", "m;save 5"]);
    assert_eq!(stacks(text, "folded --event before"), ["m;gone 8", "m;load 30", "m;save 60"]);
    assert_eq!(Sandbox::new().write("in", text).report("-i in")["samples"], 77);
}

#[test]
fn frames_that_end_in_a_number_stay_frames() {
    for lines in [["m;thread 1 30", "m;thread 2 4"], ["m;shard 1 30", "m;wait 4"], ["f 3;f 7 30", "g 3;h 8 4"]] {
        assert_eq!(stacks(&(lines.join("\n") + "\n"), "folded"), lines);
    }
    assert_eq!(stacks("a;x 1 30\nb;y 2 4\n", "from-folded --columns one + folded"), ["a;x 1 30", "b;y 2 4"]);
    assert_eq!(stacks("a;x 1 30\n", "from-folded --columns two + folded"), ["a;x 30"]);
}

#[test]
fn a_line_may_be_longer_than_what_a_recognizer_sees() {
    let frames: Vec<String> =
        (0..3000).map(|depth| format!("parser::Nested<int>::descend_{depth}(char const*)")).collect();
    let long = frames.join(";") + " 3";
    for text in [format!("{long}\nq;r 1\n"), format!("q;r 1\n{long}\n")] {
        assert!(stacks(&text, "folded") == [&long, "q;r 1"]);
    }
}

#[test]
fn a_heap_profile_as_text_has_its_bytes_and_objects() {
    assert_eq!(stacks(HEAP, "folded"), ["main.main;main.fill 4000", "main.main;main.parse 600"]);
    assert_eq!(stacks(HEAP, "folded --event alloc_objects"), ["main.main;main.fill 4", "main.main;main.parse 5"]);
    let bare: String = HEAP.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
    assert_eq!(stacks(&bare, "folded"), ["0x4101;0x4011 4000", "0x4111;0x4051 600"]);
    let cut = &HEAP[..HEAP.find("1: 600").unwrap()];
    Sandbox::new().write("in", cut).run("run folded -i in").ends(0, "cut short").prints("main.fill 4000");
}

#[test]
fn a_goroutine_profile_counts_each_goroutine() {
    let text = "goroutine profile: total 6\n6 @ 0x4011\n#\t0x4010\tmain.wait+0x10\t/src/main.go:8\n";
    assert_eq!(stacks(text, "folded"), ["main.wait 6"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [SAMPLE, "m;a\t3\nm;b\t4\n", "m;a 3 5\nm;b 4 6\n", HEAP] {
        let expected = stacks(text, "folded");
        for saved in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\t', "    ")] {
            assert_eq!(stacks(&saved, "folded"), expected, "{saved}");
        }
    }
}

#[test]
fn a_few_stray_lines_are_a_warning_and_many_an_error() {
    let sandbox = Sandbox::new();
    for text in [&format!("{SAMPLE}\n"), "m;a 3\nm;b 4\n", HEAP] {
        let expected = sandbox.write("in", text).run("run folded -i in").ok().out;
        let with_prompt = sandbox.write("in", format!("me@box:~$ head profile -n 50\n{text}")).run("run folded -i in");
        assert_eq!(with_prompt.ends(0, "not understood: line 1").out, expected);
        let records = if text == HEAP { &text[text.find('\n').unwrap()..] } else { text };
        let start = text.to_owned() + &records.repeat(6000);
        for other in [
            "and then something else\n",
            "2026-01-02 03:04:05 served request 7\n",
            "the count is now 7\n",
            "\tat a.B.c(B.java:7)\n",
        ] {
            sandbox.write("in", text.to_owned() + &other.repeat(50)).run("run folded -i in").ends(1, "cannot read");
            sandbox.write("in", start.clone() + &other.repeat(50_000));
            sandbox.run("run folded -i in").ends(1, "too much of it is not");
        }
    }
}

#[test]
fn a_mapping_restores_inline_chains_lambdas_and_files() {
    let mapping = r#"ui.List -> x.a:
# {"id":"sourceFile","fileName":"List.kt"}
    0:0:int ui.Row.height():4:4 -> a
    0:0:int measure():9 -> a
ui.List$$ExternalSyntheticLambda0 -> x.b:
# {"id":"com.android.tools.r8.synthesized"}
    1:3:void ui.List.lambda$bind$0():2:2 -> run
    1:3:void ui.List$$InternalSyntheticLambda$1$ab$0.run():0 -> run
      # {"id":"com.android.tools.r8.synthesized"}
"#;
    let sandbox = Sandbox::new();
    sandbox.write("mapping.txt", mapping).write("in", "x.b.run;x.a.a 3\n");
    let folded = sandbox.run("run proguard --mapping mapping.txt + folded -i in").ok().out;
    assert_eq!(folded, "ui.List.lambda$bind$0;ui.List.measure;ui.Row.height 3\n");
    sandbox.write("src/ui/List.kt", "\n".repeat(8) + "fun measure() = row.height()\n");
    let annotate = "run proguard --mapping mapping.txt + annotate ui.List.measure --source src -i in";
    sandbox.run(annotate).ok().prints("fun measure() = row.height()");
    sandbox.write("mapping.txt", mapping.to_owned() + &"and then something else\n".repeat(50));
    sandbox.run("run proguard --mapping mapping.txt + folded -i in").ends(1, "too much of it is not a mapping");
}
