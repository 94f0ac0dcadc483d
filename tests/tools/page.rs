//! The `html` page in Chromium, with real inputs.

use crate::{
    BUILD_ORDERS, EXAMPLE,
    support::{totals::items, *},
    viewers::browse,
};
use serde_json::{Value, json};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The number that a text starts with.
fn leading(value: &Value) -> f64 {
    text(value).split([' ', '%']).next().unwrap().parse().unwrap()
}

fn page_of(file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run html -o p.html -i '{}'", corpus().join(file).display())).ok();
    sandbox
}

/// In light and dark, wide and narrow: nothing is loaded, nothing sticks out, and a module's name has room.
fn assert_laid_out(sandbox: &Sandbox, tabs: &[&str]) -> Value {
    let seen = browse(sandbox, &[&["looks", "p.html"], tabs].concat());
    assert_eq!([&seen["loaded"], &seen["overflow"], &seen["papers"]], [&json!([]), &json!(0), &json!(2)]);
    assert!(seen["narrowest"].as_f64().unwrap() > 140.0, "{seen}");
    seen
}

#[test]
fn the_scripts_unit_tests_pass() {
    Sandbox::new().sh("node --test --test-reporter=tap $ROOT/plugins/html/page/tests/page.test.js").prints("# fail 0");
}

#[test]
fn a_cpp_function_is_followed_to_its_line_and_instruction_by_keyboard() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_ORDERS}; tracehost run perf -o c + html -o p.html --source . -- ./orders"));
    assert_laid_out(&sandbox, &["Flame graph", "Functions"]);
    let seen = browse(&sandbox, &["functions", "p.html", "Catalog::lookup"]);
    let all = sandbox.report("-i c");
    let samples = number(&all["samples"]) as f64;
    let lookup = sandbox.report("--focus Catalog::lookup -i c");
    assert_eq!(
        [leading(&seen["summary"]), leading(&seen["reset"]), leading(&seen["Hide it"]["summary"])],
        [samples; 3]
    );
    let share = 100.0 * number(&lookup["events"][0]["period"]) as f64 / number(&all["events"][0]["period"]) as f64;
    let matched = leading(&text(&seen["searched"]).rsplit(", ").next().into());
    assert!((matched - share).abs() < 0.01, "{share}: {seen}");
    assert_eq!(seen["callers"][0][1], "write_invoices");
    assert!(text(&seen["line"]).contains("std::find_if_not(entries.begin()"), "{seen}");
    assert!(text(&seen["instruction"]).contains('%') && seen["reloaded"] == seen["instruction"], "{seen}");

    assert_eq!(leading(&seen["Focus on it"]["summary"]), number(&lookup["samples"]) as f64);
    assert!(items(&seen["Hide it"]["rows"]).all(|row| row[3] != "Catalog::lookup"), "{seen}");
    assert_eq!(leading(&seen["Collapse what it calls"]["rows"][0][0]), matched);
    for (view, name) in
        [("by process", "orders (pid "), ("by thread", "orders "), ("by module", "orders"), ("by ", "_start")]
    {
        assert!(text(&seen[view][3]).contains(name), "{view}: {seen}");
    }
    assert!(seen["bottom-up"][0] == seen["bottom-up"][1] && text(&seen["zoomed"]).contains("zoom="), "{seen}");

    let end = text(&seen["range"]).rsplit(' ').nth(1).unwrap();
    let in_half = number(&sandbox.report(&format!("--time ..{end} -i c"))["samples"]) as f64;
    assert!(in_half < samples && (leading(&seen["half"]) - in_half).abs() <= 2.0, "{in_half}: {seen}");
}

#[test]
fn without_source_the_page_has_each_lines_cost_and_takes_the_text_from_the_readers_folder() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_ORDERS}; tracehost run perf -o c + html -o p.html -- ./orders; tracehost run html -o s.html --source . -i c
         mkdir -p mine/old; cp orders.cpp mine; echo stale >mine/old/orders.cpp"
    ));
    let wanted = "std::find_if_not(entries.begin()";
    assert!(!sandbox.read("p.html").contains(wanted));
    let seen = browse(&sandbox, &["pick_source", "p.html", "Catalog::lookup", "mine"]);
    let held = browse(&sandbox, &["pick_source", "s.html", "Catalog::lookup", "mine"]);
    assert_eq!((text(&seen["disclosure"]), &seen["loaded"]), ("", &json!([])));
    assert!(text(&held["disclosure"]).starts_with("This page contains source code"), "{held}");
    assert!(text(&seen["after"][3]).contains(wanted) && seen["after"] == held["before"], "{seen}{held}");
    assert!(text(&seen["before"][3]).ends_with(&format!("orders.cpp:{}", text(&seen["after"][2]))), "{seen}");
    assert_eq!(seen["before"][1], seen["after"][1]);
}

#[test]
fn selecting_a_range_or_a_slice_of_a_systrace_updates_the_other_views() {
    let sandbox = page_of("ftrace/trace_surfaceflinger.txt");
    assert_laid_out(&sandbox, &["Threads"]);
    let seen = browse(&sandbox, &["timeline", "p.html", "doFrame"]);
    let report = sandbox.report(&format!("-i '{}'", corpus().join("ftrace/trace_surfaceflinger.txt").display()));
    let expected = items(&report["trace"]["slices"]).find(|row| row["name"] == seen["whole"][3]).unwrap();
    assert_eq!(leading(&seen["whole"][1]), number(&expected["count"]) as f64);
    assert!(seen["first half"] == json!([]) && seen["second half"] == seen["whole"], "{seen}");
    assert!(
        seen["inside"].to_string().contains("traversal") && !seen["inside"].to_string().contains("DrawFrame"),
        "{seen}"
    );
    assert!(items(&seen["threads"]).count() == 1 && seen["pictures"] == 3, "{seen}");
}

#[test]
fn the_page_still_answers_after_a_window_narrower_than_the_timelines_titles() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run html -o p.html {EXAMPLE}")).ok();
    let seen = browse(&sandbox, &["narrow", "p.html"]);
    assert!(leading(&seen[0]) > 0.0 && seen[0] == seen[1], "{seen}");
}

#[test]
fn an_android_app_has_its_java_methods_and_what_is_cut_at_the_top() {
    let sandbox = page_of("simpleperf/perf_display_bitmaps.data");
    let seen = assert_laid_out(&sandbox, &["Call tree"]);
    assert!(text(&seen["problems"]).contains("8 stacks (1.5%) are truncated"), "{seen}");
    assert!(sandbox.read("p.html").contains("there are no symbols for /vendor/lib64/egl/eglSubDriverAndroid.so"));
    let found = browse(&sandbox, &["table", "p.html", "Functions", "functions", r"^android\.view\..*doFrame$"]);
    assert_eq!(found[0][3], "android.view.Choreographer.doFrame");
}

#[test]
fn waits_stand_beside_cpu_time_and_two_inputs_are_compared() {
    let sandbox = page_of("simpleperf/perf_with_trace_offcpu_v2.data");
    let found = browse(&sandbox, &["table", "p.html", "Functions", "functions", "^__epoll_pwait$"]);
    assert!(items(&found[0]).count() == 7 && text(&found[0][4]).ends_with('s'), "{found}");
    sandbox.write("before", "main;f 10\nmain;g 30\n").write("after", "main;f 50\nmain;g 30\n");
    sandbox.run("run html -o two.html -i before -i after").ok();
    let compared = browse(&sandbox, &["table", "two.html", "Comparison", "compare"]);
    assert_eq!(compared[0].as_array().unwrap()[..6], ["10", "50", "+40", "25.00%", "62.50%", "f"]);
    sandbox.run(&format!("run html -o example.html {EXAMPLE}")).ok();
    assert!(items(&browse(&sandbox, &["table", "example.html", "Threads", "threads"])).count() > 1);
}
