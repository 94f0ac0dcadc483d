//! The `html` page in Chromium and in Firefox. The tasks, and what they assert, are in the folder `page`.

use crate::{
    BUILD_ORDERS, EXAMPLE,
    support::{
        totals::items,
        trace_text::{Task, TraceText},
        *,
    },
};
use serde_json::{Value, json};
use std::fmt::Write;

/// Between them, the two have both colour schemes.
const BROWSERS: [&str; 2] = ["chromium", "firefox-dark"];
const PIXEL: &str = "perfetto/api32_startup_warm.perfetto-trace";

fn in_browser(sandbox: &Sandbox, browser: &str, task: &str) -> Value {
    sandbox.sh(&format!("python3 $ROOT/tests/tools/page {browser} {task}")).json()
}

pub fn in_browsers(sandbox: &Sandbox, task: &str) -> [Value; 2] {
    BROWSERS.map(|browser| in_browser(sandbox, browser, task))
}

fn of_corpus(file: &str) -> String {
    format!("'{}'", corpus().join(file).display())
}

/// Each browser gets its own seed. Every kind of number in `kinds` must have been compared in one or the other.
fn assert_agrees(sandbox: &Sandbox, trial: &str, steps: u32, inputs: &[&str], kinds: &[&str]) {
    let mut checked = String::new();
    for (seed, browser) in BROWSERS.into_iter().enumerate() {
        let tasks = Vec::from_iter(inputs.iter().map(|input| format!("truth.{trial} {seed} {steps} {input}")));
        checked += &in_browser(sandbox, browser, &tasks.join(" + ")).to_string();
    }
    for kind in kinds {
        assert!(checked.contains(&format!("\"{kind}\":")), "no {kind} among {checked}");
    }
}

/// `order` matches a tenth of the samples, and all of them if case is ignored.
fn shop() -> String {
    let tower = "a".repeat(60);
    let mut stacks =
        format!("main;Order::total;sum 680\nmain;reorder 100\nmain;side;tiny;step;tiny_leaf 15\nmain;{tower};b 5\n");
    for number in 0..200 {
        writeln!(stacks, "main;Order::print;field{number} 1").unwrap();
    }
    stacks
}

#[test]
fn the_scripts_unit_tests_pass() {
    let bundle = "esbuild $ROOT/plugins/html/page/tests/page.test.js --bundle --platform=node --outfile=tests.cjs";
    Sandbox::new().sh(&format!("{bundle}; node --test --test-reporter=tap tests.cjs")).prints("# fail 0");
}

#[test]
fn every_number_of_a_cpp_program_is_that_of_report_and_annotate() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_ORDERS}; tracehost run perf -o c -- ./orders"));
    let kinds = ["summary", "function", "call", "line", "instruction", "tree", "box", "search"];
    assert_agrees(&sandbox, "stacks", 6, &["-i c --source ."], &kinds);
}

#[test]
fn every_number_of_an_android_app_and_of_its_waits_is_that_of_report() {
    let sandbox = Sandbox::new();
    let input = |file| format!("-i {}", of_corpus(file));
    let inputs = [input("simpleperf/perf_display_bitmaps.data"), input("simpleperf/perf_with_trace_offcpu_v2.data")];
    assert_agrees(&sandbox, "stacks", 2, &[&inputs[0], &inputs[1]], &["function", "tree", "box"]);
}

#[test]
fn every_number_of_a_comparison_is_that_of_diff() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O2 -g -o rounds $ROOT/xtask/src/bench/workloads/rounds.c
         tracehost run perf -o one -- ./rounds 100; tracehost run perf --off-cpu --repeat 14 -o many -- ./rounds 12
         tracehost run perf --repeat 3 --baseline './rounds 40' -o paired -- ./rounds 20");
    let of_two_tools = format!("-i {} -i {}", of_corpus("stacks/simple.pprof"), of_corpus("stacks/crlf.folded"));
    assert_agrees(&sandbox, "comparison", 3, &["-i one -i many", "-i paired", &of_two_tools], &["headline", "change"]);
}

#[test]
fn every_number_of_a_phones_trace_is_that_of_report_and_waits() {
    let sandbox = Sandbox::new();
    let input = format!("-i {}", of_corpus(PIXEL));
    let within_slices = format!("{input} --slice 'binder*'");
    let of_main_thread = format!("{input} --tid 7663");
    assert_agrees(&sandbox, "trace", 3, &[&input, &within_slices, &of_main_thread], &["slice", "thread", "cause"]);
}

#[test]
fn negative_weights_keep_their_signs_and_a_difference_has_shares_of_its_base() {
    let sandbox = Sandbox::new();
    sandbox.write("before", "main;f 30\nmain;g 10\n").write("after", "main;f 20\nmain;g 15\n");
    sandbox.sh("tracehost run pprof -i before -o a.gz; tracehost run pprof -i after -o b.gz
         go tool pprof -symbolize=none -proto -diff_base a.gz b.gz >difference; tracehost run html -o p.html -i difference");
    let seen = in_browser(&sandbox, "chromium", "profiles.table p.html '#view=functions' functions");
    let rows = Value::from_iter(items(&seen["rows"]).map(|row| json!([row["name"], row["Self"], row["Total"]])));
    assert_eq!(rows, json!([["f", "-25.00%", "-25.00%"], ["g", "12.50%", "12.50%"], ["main", "0.00%", "-12.50%"]]));
}

#[test]
fn a_cpp_function_is_followed_to_its_line_with_or_without_source_in_the_page() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_ORDERS}; tracehost run perf -o c + html -o p.html -- ./orders; tracehost run html -o s.html --source . -i c
         mkdir -p mine/old; cp orders.cpp mine; echo stale >mine/old/orders.cpp"
    ));
    assert!(!sandbox.read("p.html").contains("std::find_if_not(entries.begin()"));
    in_browsers(&sandbox, "profiles.follows_a_function_to_its_instruction s.html");
    // Playwright cannot pick a folder in Firefox.
    in_browser(&sandbox, "chromium", "profiles.takes_source_from_the_readers_folder p.html mine");
    let [light, dark] = in_browsers(&sandbox, "profiles.is_laid_out s.html 'Flame graph' 'Call tree' Functions");
    assert_ne!(light["paper"], dark["paper"]);
}

#[test]
fn searches_links_and_the_keyboard_work_on_a_profile() {
    let sandbox = Sandbox::new();
    sandbox.write("shop", shop()).write("more", format!("start;other 3000\n{}", shop()));
    sandbox.run("run html -o p.html -i shop").ok();
    sandbox.run("run html -o more.html -i more").ok();
    let tasks = [
        "profiles.searches p.html",
        "profiles.links_hold_names p.html more.html",
        "profiles.more_rows_and_the_zoom_survive_a_choice p.html",
        "profiles.focus_is_never_lost p.html",
        "profiles.the_cursor_shows p.html",
    ];
    in_browsers(&sandbox, &tasks.join(" + "));
}

#[test]
fn back_undoes_exactly_one_step() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run html -o p.html {EXAMPLE}")).ok();
    in_browsers(&sandbox, "profiles.back_undoes_one_step p.html");
}

#[test]
fn the_flame_graph_goes_on_at_any_depth() {
    let sandbox = Sandbox::new();
    let levels: Vec<String> = (1..=700).map(|level| format!("level{level}")).collect();
    sandbox.write("deep", format!("{} 1\n", levels.join(";"))).run("run html -o p.html -i deep").ok();
    in_browsers(&sandbox, "profiles.the_flame_graph_has_every_depth p.html 700");
}

#[test]
fn what_got_cheaper_is_blue_and_what_was_removed_is_still_compared() {
    let sandbox = Sandbox::new();
    sandbox.write("before", "main;kept 200\nmain;removed 800\n").write("after", "main;kept 100\n");
    sandbox.run("run html -o p.html -i before -i after").ok();
    in_browsers(&sandbox, "profiles.compares_by_cost p.html");
}

#[test]
fn a_range_beyond_one_side_compares_nothing() {
    let sandbox = Sandbox::new();
    for (name, length) in [("short", 10), ("long", 50)] {
        sandbox.write(name, TraceText::default().slice(0, Task("app", 7, 7), "work", 0, length).text());
    }
    sandbox.run("run html -o p.html -i short -i long").ok();
    in_browsers(&sandbox, "profiles.compares_only_what_both_recorded p.html");
}

#[test]
fn hiding_the_root_keeps_what_it_calls() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "main;a;b;c 5\nmain;a;d 4\nmain;a 1\nmain;e 3\n").run("run html -o p.html -i in").ok();
    in_browsers(&sandbox, "profiles.a_hidden_root_keeps_its_callees p.html");
}

#[test]
fn a_commands_threads_have_their_last_names_and_their_waits_have_stacks() {
    let sandbox = Sandbox::new();
    sandbox.sh("tracehost run perf --off-cpu + html -o p.html -- sh -c 'sleep 0.01; exec sleep 0.1'");
    let names = in_browser(&sandbox, "chromium", "profiles.a_wait_has_its_stack p.html");
    assert!(items(&names).filter(|name| name.as_str().unwrap().starts_with("sleep ")).count() == 2, "{names}");
}

#[test]
fn an_android_app_has_its_java_methods_and_what_is_cut_at_the_top() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run html -o p.html -i {}", of_corpus("simpleperf/perf_display_bitmaps.data"))).ok();
    for seen in in_browsers(&sandbox, "profiles.is_laid_out p.html 'Call tree'") {
        assert!(seen["problems"].to_string().contains("8 stacks (1.5%) are truncated"), "{seen}");
    }
    assert!(sandbox.read("p.html").contains("there are no symbols for /vendor/lib64/egl/eglSubDriverAndroid.so"));
    let seen =
        in_browser(&sandbox, "chromium", "profiles.table p.html '#view=functions&search=view.*doFrame$' functions");
    assert_eq!(seen["rows"][0]["Function"], "android.view.Choreographer.doFrame");
}

#[test]
fn the_page_alone_shows_why_the_pixels_app_started_slowly() {
    let sandbox = Sandbox::new();
    in_browsers(&sandbox, &format!("traces.shows_why_the_app_started_slowly {}", of_corpus(PIXEL)));
    in_browsers(&sandbox, "profiles.is_laid_out trace.html 'Start-ups and frames' Slices Threads");
}

#[test]
fn a_phones_timeline_is_filtered_pinned_and_followed_by_mouse_and_by_keyboard() {
    let sandbox = Sandbox::new();
    let tasks = [
        "finds_pins_and_follows",
        "tables_bring_their_rows_into_view",
        "a_sleep_its_waker_and_a_counter_are_reached_by_keyboard",
    ];
    in_browsers(&sandbox, &tasks.map(|task| format!("traces.{task} {}", of_corpus(PIXEL))).join(" + "));
}

#[test]
fn a_log_line_is_found_in_a_trace_without_scheduling() {
    in_browsers(&Sandbox::new(), "traces.a_log_line_is_found_in_a_trace_without_scheduling");
}

#[test]
fn a_page_says_what_narrowed_it_and_shows_nothing_of_the_time_that_was_left_out() {
    const APP: Task = Task("app", 7, 7);
    let mut trace = TraceText::default();
    trace.run(0, APP, 0, 100, 'S').run(0, Task("other", 9, 9), 110, 120, 'S');
    trace.slice(0, APP, "work", 10, 20).slice(0, APP, "work", 60, 70);
    for (time, value) in [(12, 3), (15, 8)] {
        trace.event(time, 0, APP, &format!("tracing_mark_write: C|7|depth|{value}"));
    }
    let sandbox = Sandbox::new();
    in_browsers(sandbox.write("t", trace.text()), "traces.says_what_narrowed_it t");
    let messages = sandbox.run("run html --hide work -i t").ok().err;
    assert!(!messages.contains("warning"), "{messages}");
}
