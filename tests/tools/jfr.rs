//! Flight recordings that the JDK makes here, beside what its `jfr` prints of them.

use crate::support::{totals::*, user::User, *};
use serde_json::Value;
use std::collections::BTreeMap;

/// Of the settings named `profile`, in nanoseconds.
const SAMPLING_PERIOD: u64 = 10_000_000;
const TLAB_EVENTS: &str = ",jdk.ObjectAllocationInNewTLAB#enabled=true,jdk.ObjectAllocationOutsideTLAB#enabled=true";

/// A sandbox with the program's classes, and its source where a build tool would keep it.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir -p src/main/java; cp -r $ROOT/tests/programs/shop src/main/java
                javac -d classes src/main/java/shop/Checkout.java");
    sandbox
}

fn recording_command(file: &str, options: &str, arguments: &str) -> String {
    format!(
        "java -XX:StartFlightRecording=filename={file},settings=profile{options} -cp classes shop.Checkout {arguments}"
    )
}

/// A class's name in `jfr`'s JSON, without what differs between runs.
fn class_name(class: &Value) -> String {
    let name = class["name"].as_str().unwrap();
    let end = name.find("$$Lambda").map(|start| start + "$$Lambda".len());
    let end = end.or(name.find("+0x")).or(name.find("/0x")).or(name.find(".0x"));
    name[..end.unwrap_or(name.len())].replace('/', ".")
}

fn folded_stack(event: &Value) -> String {
    let thread = if event["sampledThread"].is_null() { &event["eventThread"] } else { &event["sampledThread"] };
    let mut names = Vec::from_iter(thread["javaName"].as_str().or(thread["osName"].as_str()).map(String::from));
    let frames = event["stackTrace"]["frames"].as_array().map_or(&[][..], Vec::as_slice);
    if frames.is_empty() {
        names.push("[unknown]".into());
    }
    if event["stackTrace"]["truncated"] == true {
        names.push("[truncated]".into());
    }
    let methods = frames.iter().rev().map(|frame| &frame["method"]);
    names.extend(methods.map(|method| format!("{}.{}", class_name(&method["type"]), method["name"].as_str().unwrap())));
    names.join(";")
}

/// `jfr` writes a duration as `PT0.025S`.
fn nanoseconds(event: &Value) -> u64 {
    let seconds: f64 = event["duration"].as_str().unwrap().trim_matches(['P', 'T', 'S']).parse().unwrap();
    (seconds * 1e9).round() as u64
}

/// The values of the events of these types.
fn printed_events(sandbox: &Sandbox, file: &str, types: &str) -> Vec<Value> {
    let printed = sandbox.sh(&format!("jfr print --json --stack-depth 64 --events {types} {file}")).json();
    items(&printed["recording"]["events"]).map(|event| event["values"].clone()).collect()
}

/// Asserts that each stack has the weight of those events. `jfr` rounds a duration's two ends apart.
#[track_caller]
fn assert_same_stacks(sandbox: &Sandbox, file: &str, event: &str, types: &str, weigh: fn(&Value) -> u64) {
    let printed = printed_events(sandbox, file, types);
    let mut theirs = BTreeMap::<String, u64>::new();
    for values in &printed {
        *theirs.entry(folded_stack(values)).or_default() += weigh(values);
    }
    theirs.retain(|_, weight| *weight > 0);
    let folded = sandbox.run(&format!("run folded --weight period --event {event} -i {file}")).ok().out;
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let mut ours: BTreeMap<&str, u64> = lines.map(|(stack, weight)| (stack, weight.parse().unwrap())).collect();
    ours.retain(|_, weight| *weight > 0);
    assert!(!theirs.is_empty() && ours.keys().eq(theirs.keys()), "{event}: {ours:#?} {theirs:#?}");
    let rounding = if printed[0]["duration"].is_null() { 0 } else { printed.len() as u64 };
    for (stack, weight) in &theirs {
        assert!(ours[stack.as_str()].abs_diff(*weight) <= rounding, "{event}: {stack} {weight}\n{folded}");
    }
}

#[test]
fn each_stack_and_line_of_two_users_recordings_has_the_weight_that_jfr_prints() {
    for user in [User::Root, User::Ordinary] {
        let sandbox = project();
        let script = format!("{}; tracehost run report -i in.jfr", recording_command("in.jfr", "", "2000 2"));
        sandbox.start_as(user, &script).finish().ends(0, "stackdepth").prints("shop.Checkout.tax");
        assert_same_stacks(&sandbox, "in.jfr", "cpu", "jdk.ExecutionSample", |_| SAMPLING_PERIOD);
        assert_same_stacks(&sandbox, "in.jfr", "alloc", "jdk.ObjectAllocationSample", |event| number(&event["weight"]));
        assert_same_stacks(&sandbox, "in.jfr", "lock", "jdk.JavaMonitorEnter", nanoseconds);
        assert_same_stacks(&sandbox, "in.jfr", "park", "jdk.ThreadPark", nanoseconds);
        assert_same_stacks(&sandbox, "in.jfr", "monitor-wait", "jdk.JavaMonitorWait", nanoseconds);

        let mut theirs = BTreeMap::<String, u64>::new();
        for event in printed_events(&sandbox, "in.jfr", "jdk.ExecutionSample") {
            let leaf = &event["stackTrace"]["frames"][0];
            if leaf["method"]["type"]["name"] == "shop/Checkout" {
                *theirs.entry(format!("shop/Checkout.java:{}", leaf["lineNumber"])).or_default() += 1;
            }
        }
        let report = sandbox.report("--event cpu --sort srcline -i in.jfr");
        let rows = items(&report["events"][0]["rows"]).filter(|row| row["samples"] != 0);
        let mut ours: BTreeMap<String, u64> =
            rows.map(|row| (row["srcline"].as_str().unwrap().into(), number(&row["samples"]))).collect();
        ours.retain(|line, _| line.starts_with("shop/"));
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs);
    }
}

#[test]
fn chunks_of_two_jvms_add_up_and_a_cut_one_is_reported() {
    let sandbox = project();
    sandbox.sh(&recording_command("a.jfr", TLAB_EVENTS, "500 1"));
    sandbox.sh(&recording_command("b.jfr", TLAB_EVENTS, "500 3"));
    sandbox.sh("cat a.jfr b.jfr >both.jfr; head -c -1000 both.jfr >cut.jfr");
    let types = "jdk.ObjectAllocationInNewTLAB,jdk.ObjectAllocationOutsideTLAB";
    let size = |event: &Value| event["tlabSize"].as_u64().unwrap_or(number(&event["allocationSize"]));
    assert_same_stacks(&sandbox, "a.jfr", "allocated", types, size);
    let folded = |inputs: &str| {
        let mut lines = Vec::from_iter(
            sandbox.run(&format!("run folded --event alloc {inputs}")).ok().out.lines().map(String::from),
        );
        lines.sort();
        lines
    };
    assert_eq!(folded("-i both.jfr"), folded("-i a.jfr -i b.jfr"));
    let by_class = sandbox.run("run report --event alloc --sort label:class -n 1 -i both.jfr").ok();
    by_class.prints("byte[]");
    assert!(assert_all_agree(&sandbox, "-i both.jfr") > 100);
    let cut = sandbox.run("run report --format json -i cut.jfr").ends(0, "cut short").json();
    assert!(number(&cut["samples"]) >= number(&sandbox.report("-i a.jfr")["samples"]));
    damage(&sandbox, &sandbox.bytes("a.jfr"), "in", "run report -i in", 1, 60);
}

#[test]
fn the_chunk_that_a_killed_jvm_leaves_gives_what_was_flushed() {
    let sandbox = project();
    let mut command = sandbox.program("java");
    command.args(["-XX:FlightRecorderOptions:repository=repository", "-XX:StartFlightRecording=settings=profile"]);
    let jvm = Running::start(command.args(["-cp", "classes", "shop.Checkout", "600000", "1"]));
    let has_samples = "cat repository/*/*.jfr | tracehost run folded --event cpu -i - | grep -c Checkout.price || true";
    eventually("a flush", || sandbox.sh(has_samples).out.trim() != "0");
    jvm.signal("KILL").finish();
    sandbox.sh("cat repository/*/*.jfr >killed.jfr");
    sandbox.run("run report -i killed.jfr").ends(0, "never finished").prints("shop.Checkout.price");
}

#[test]
fn a_recording_goes_through_html_annotate_and_diff_to_the_line_that_got_slower() {
    let sandbox = project();
    let settings = ",jdk.ExecutionSample#period=1ms";
    sandbox.sh(&recording_command("before.jfr", settings, "3000 0"));
    sandbox.sh(&recording_command("after.jfr", settings, "3000 100 secret-argument"));
    let hot_line = "total * 17 + i % 5";
    sandbox.run("run html -o page.html --source . -i after.jfr").ok();
    let page = sandbox.read("page.html");
    assert!(page.contains(hot_line) && !page.contains("secret-argument"));
    let annotated = sandbox.run("run annotate -i after.jfr").ok().out;
    let share = annotated.lines().find(|line| line.contains(hot_line)).and_then(|line| line.split_once('%'));
    assert!(share.unwrap().0.trim().parse::<f64>().unwrap() > 50.0, "{annotated}");
    // Both runs last as long, so `price` loses what `tax` gains, and either may be the first row.
    let table = sandbox.run("run diff -i before.jfr -i after.jfr").ok().out;
    let grown = table.lines().find(|line| line.split_whitespace().nth(2).is_some_and(|points| points.starts_with('+')));
    assert!(grown.is_some_and(|line| line.ends_with(" new         shop.Checkout.tax")), "{table}");

    sandbox.write("mapping.txt", "store.Till -> shop.Checkout:\n    1:99:void levy():101:199 -> tax\n");
    sandbox
        .run("run proguard --mapping mapping.txt + folded -i after.jfr")
        .ok()
        .prints("store.Till.main;store.Till.levy");
}
