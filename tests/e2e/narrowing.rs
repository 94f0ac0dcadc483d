//! Filters, narrowing and the call tree.

use crate::{
    EXAMPLE,
    support::{perf_data::*, *},
};

const FIND: &str = "It std::find_if<It, Pred>(It, It, Pred)";

fn stacks() -> Sandbox {
    let sandbox = Sandbox::new();
    let text = format!("main;load;load;load;read;sys_read_[k] 1\nmain;match;{FIND};equal_[i] 6\nmain;match 3\n");
    sandbox.write("in", text);
    sandbox
}

#[test]
fn each_way_of_narrowing_changes_the_stacks_as_it_says() {
    let sandbox = stacks();
    for (option, expected) in [
        ("--focus find_if", "main;match;FIND;equal 6"),
        ("--focus ^std::find_if$", "main;match;FIND;equal 6"),
        ("--ignore match", "main;load;load;load;read;sys_read 1"),
        ("--focus match --ignore equal", "main;match 3"),
        ("--focus match --hide 'std::|equal'", "main;match 9"),
        ("--hide .", "[hidden] 10"),
        ("--focus equal --no-inlines", "main;match;FIND 6"),
        ("--focus load --no-kernel", "main;load;load;load;read 1"),
        ("--focus load --collapse-recursion", "main;load;read;sys_read 1"),
        ("--focus equal --short-names", "main;match;std::find_if;equal 6"),
    ] {
        assert_eq!(sandbox.run(&format!("run folded -i in {option}")).ok().out.trim(), expected.replace("FIND", FIND));
    }
    sandbox.run("run folded -i in --focus '('").ends(2, "unclosed group");
    let hidden = sandbox.run(&format!("run folded --hide-module demo {EXAMPLE}")).ok().out;
    assert!(!hidden.contains("main") && weight(&hidden, "") == number(&sandbox.report(EXAMPLE)["samples"]), "{hidden}");
}

#[test]
fn stacks_that_lose_all_frames_are_in_no_binary() {
    let report = Sandbox::new().report(&format!("--hide . --sort dso {EXAMPLE}"));
    let rows = report["events"][0]["rows"].as_array().unwrap();
    assert_eq!((rows.len(), rows[0]["dso"].as_str()), (1, Some("[hidden]")), "{report}");
}

#[test]
fn the_idle_thread_can_be_left_out() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    perf.thread(0, 0, b"swapper").samples(&[1], 9).thread(5, 5, b"app").samples(&[1], 2);
    assert_eq!(sandbox.write("p", perf.bytes()).report("-i p --no-idle")["samples"], 2);
}

#[test]
fn pictures_have_short_labels_with_the_whole_name_at_hand_and_files_keep_whole_names() {
    let sandbox = stacks();
    let svg = sandbox.run("run flamegraph -o - -i in").ok().prints(">std::find_if</text>");
    svg.prints("<title>It std::find_if&lt;It, Pred&gt;(It, It, Pred) (");
    for exporter in ["report --order total", "report --format json --order total", "speedscope -o -"] {
        sandbox.run(&format!("run {exporter} -i in")).ok().prints(FIND);
    }
}

#[test]
fn a_plugins_own_option_wins_over_the_hosts() {
    let sandbox = stacks();
    sandbox.variant("host/packages/builtin/folded.wasm", "own.wasm", |manifest| {
        manifest + "\n[[options]]\nname = 'focus'\nhelp = 'Its own'\n"
    });
    assert_eq!(weight(&sandbox.run("run own.wasm -i in --focus '('").ok().out, ""), 10);
}

#[test]
fn the_tree_goes_down_from_callers_or_up_from_hot_functions_as_far_as_its_threshold() {
    let sandbox = stacks();
    let tree = |words: &str| {
        let report = sandbox.report(&format!("-i in --short-names --threshold 20% {words}"));
        let row = |row: &serde_json::Value| {
            format!("{} {} {}", row["depth"], row["symbol"].as_str().unwrap(), row["total_samples"])
        };
        report["events"][0]["tree"].as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(tree("--tree"), "0 main 10, 1 match 9, 2 std::find_if 6, 3 equal 6");
    assert_eq!(tree("--tree bottom-up"), "0 equal 6, 1 std::find_if 6, 2 match 6, 3 main 6, 0 match 3, 1 main 3");
    sandbox.run("run report --tree -i in").ok().prints("90.00%  30.00%    - match");
}

#[test]
fn a_filter_that_matches_nothing_says_so_and_lists_what_there_is() {
    let sandbox = stacks();
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"worker-0").samples(&[1], 1).thread(1, 2, b"worker-1").samples(&[1], 2);
    sandbox.write("p", perf.thread(1, 3, b"a-very-long-nam").samples(&[1], 4).bytes());
    for (filter, words, samples) in [
        ("-i p --event cpu-clock", "--event cpu-clock matches nothing: there is only cycles", 0),
        ("-i p --comm worker", "there are worker-0, worker-1, a-very-long-nam; 'worker*' matches", 0),
        ("-i p --comm 'worker-*'", "", 3),
        ("-i p --comm a-very-long-name-indeed", "is taken to mean a-very-long-nam", 4),
        ("-i p --tid 9", "--tid 9 matches nothing: there are 1 (worker-0)", 0),
        ("-i p --time 5s..6s", "--time matches nothing of p: it lasts 0.006000 s", 0),
        ("-i in --time 1s..2s", "--time cannot apply to in, which has no times", 10),
        ("-i in --focus absent", "--focus absent matches no function", 0),
        ("-i in --focus load --ignore read", "none of the 10 samples passes", 0),
    ] {
        let report = sandbox.run(&format!("run report --format json {filter}")).ends(0, words).json();
        assert_eq!(report["samples"], samples, "{filter}");
    }
}

#[test]
fn times_count_from_each_inputs_start_or_are_those_that_report_prints() {
    let sandbox = Sandbox::new();
    for (name, time) in [("early", 81_000_000_000), ("late", 900_000_000_000)] {
        sandbox.write(name, PerfData { time, ..PerfData::default() }.thread(1, 1, b"app").samples(&[1], 2000).bytes());
    }
    for range in ["81.5s..82s", "@81.5..82", "0.499s..0.999s"] {
        assert_eq!(sandbox.report(&format!("-i early --time {range}"))["samples"], 500, "{range}");
    }
    sandbox.run("run diff -i early -i late --time ..1s").ok().prints("1000 samples before, 1000 after");
}

#[test]
fn a_flame_graph_of_very_many_threads_keeps_all_their_weight() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    for tid in 1..=100_000 {
        perf.thread(1, tid, b"short").samples(&[1, 2, 3], 1);
    }
    sandbox
        .write("p", perf.bytes())
        .run("run flamegraph --root thread -o - -i p")
        .ok()
        .prints("[100000 others] (100000 ");
}

#[test]
fn annotate_shows_source_only_from_where_the_user_allows() {
    let sandbox = Sandbox::new();
    let line = format!("run annotate tokenize {EXAMPLE}");
    assert!(!sandbox.run(&line).ends(0, "give the folder that holds it with --source DIR").out.contains("tokenize("));
    sandbox.run(&format!("{line} --source $ROOT/examples")).ok().prints("tokenize(");
    sandbox.run(&format!("run annotate absent {EXAMPLE}")).ends(1, "the hottest are");
}
