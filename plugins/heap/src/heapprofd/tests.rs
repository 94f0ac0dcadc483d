use crate::{Heap, Options};
use std::{cell::Cell, collections::BTreeMap, rc::Rc};
use tracehost_protobuf::{
    Fields,
    perfetto::{data_source, heapprofd_config::*, trace_config},
};
use tracehost_sdk::{
    Error,
    harness::{Harness, Seen},
    target::Outcome,
};

const PROCESSES: &str = "==> 7/comm <==\ncom.open\n==> 8/comm <==\ncom.open:sync\n==> 9/comm <==\nnetd\n";
const NOTIFIED: &str = "\0";

fn printed(status: i32, text: &str) -> Outcome {
    Outcome { status, stdout: text.into(), stderr: Vec::new() }
}

/// The scripts that ask about apps and processes. The apps are `com.open`, which is debuggable, and `com.closed`.
fn answer(level: u32, script: &str, argument: &str) -> Outcome {
    match (script.split(' ').next().unwrap_or_default(), argument) {
        ("simpleperf_app_runner", _) if level < 31 => printed(1, "cmd isn't allowed: --show-app-type"),
        ("simpleperf_app_runner", "com.open") => printed(0, "debuggable\n"),
        ("simpleperf_app_runner", "com.closed") => printed(0, "non_profileable\n"),
        ("simpleperf_app_runner", _) => printed(1, "failed to find package"),
        ("run-as", "com.open") => printed(0, ""),
        ("run-as", "com.closed") => printed(1, "run-as: package not debuggable: com.closed"),
        ("run-as", _) => printed(1, "run-as: unknown package"),
        ("cat", "8") => printed(0, "com.open:sync\0"),
        ("cat", "9") => printed(0, "/system/bin/netd\0-v\0"),
        ("cat", _) => printed(1, "No such file or directory"),
        ("cmd", _) => printed(0, "com.open/.Main\n"),
        _ if script.contains("cd /proc") => printed(0, PROCESSES),
        _ => printed(0, ""),
    }
}

/// A phone whose heapprofd sets its property at the third look after the session has begun.
fn phone(level: u32, build: &'static str) -> Harness {
    let looks_since_start = Rc::new(Cell::new(None));
    let started = looks_since_start.clone();
    let shell = move |argv: &[String], files: &mut BTreeMap<String, Vec<u8>>| {
        if argv.iter().any(|word| word == "--notify-fd") {
            let output = argv.iter().find(|word| word.ends_with(".perfetto-trace")).unwrap();
            files.insert(output.clone(), b"trace".into());
            started.set(Some(0));
            return printed(0, NOTIFIED);
        }
        answer(level, &argv[2], argv.get(4).map_or("", String::as_str))
    };
    let getprop = move |argv: &[String], _: &mut BTreeMap<String, Vec<u8>>| match argv[1].as_str() {
        "ro.build.type" => printed(0, build),
        "persist.traced.enable" => printed(0, "1\n"),
        _ => {
            looks_since_start.set(looks_since_start.get().map(|looks| looks + 1));
            printed(0, if looks_since_start.get() >= Some(3) { "1\n" } else { "\n" })
        }
    };
    // A trace with a list of processes answers a ping.
    let perfetto = |argv: &[String], _: &mut BTreeMap<String, Vec<u8>>| {
        printed(0, if argv[1] == "-c" { "\x0a\x02\x12\x00" } else { "linux.process_stats --notify-fd" })
    };
    let harness = Harness::default().fact("android", &level.to_string()).fact("arch", "aarch64");
    harness.scripted("sh", shell).scripted("getprop", getprop).scripted("perfetto", perfetto)
}

fn with_command(harness: Harness, argv0: &str) -> Harness {
    harness.fact("has-command", "true").fact("command-program", argv0)
}

fn app(package: &str) -> Options {
    Options { app: Some(package.into()), ..Options::default() }
}

fn pid(pid: u64) -> Options {
    Options { pid: vec![pid], ..Options::default() }
}

#[track_caller]
fn record(harness: Harness, options: Options) -> Seen {
    let seen = harness.collect::<Heap>(options);
    assert!(seen.result.is_ok() && seen.artifacts["heap.perfetto-trace"] == b"trace", "{seen:?}");
    seen
}

/// The `HeapprofdConfig` that perfetto was given.
fn asked(seen: &Seen) -> Fields<'_> {
    let source = Fields::new(seen.stdin.last().unwrap()).get(trace_config::DATA_SOURCES).fields();
    source.get(data_source::CONFIG).fields().get(data_source::HEAPPROFD_CONFIG).fields()
}

fn asked_pids(seen: &Seen) -> Vec<u64> {
    asked(seen).every(PID).map(|pid| pid.uint()).collect()
}

#[test]
fn what_a_device_does_not_allow_is_refused_before_anything_is_changed() {
    let launched = |package| Options { launch: Some(String::new()), ..app(package) };
    for (harness, options, words) in [
        (phone(28, "userdebug"), app("com.open"), "came with Android 10"),
        (phone(29, "userdebug").fact("arch", "x86_64"), app("com.open"), "does not work on x86"),
        (phone(30, "userdebug"), Options { java: true, ..app("com.open") }, "--java needs Android 12"),
        (phone(34, "user"), launched("com.closed"), "neither debuggable nor profileable"),
        (phone(34, "user").fact("root", "true"), app("com.closed"), "neither debuggable nor profileable"),
        (phone(34, "userdebug"), app("com.missing"), "is not installed"),
        (phone(29, "user"), app("com.missing"), "is not installed"),
        (phone(34, "user"), pid(9), "netd is no app"),
        (phone(34, "userdebug"), pid(99), "there is no process 99"),
        (with_command(phone(34, "user"), "./app"), Options::default(), "give --app PACKAGE"),
        (with_command(phone(34, "eng"), "./c++filt"), Options::default(), "named `c++filt`; rename it"),
        (phone(34, "userdebug").program("getprop", "1"), app("com.open"), "another session"),
    ] {
        let seen = harness.collect::<Heap>(options);
        assert!(seen.result.as_ref().is_err_and(|error| error.to_string().contains(words)), "{words}: {seen:?}");
        assert!(seen.on_restore.is_empty() && seen.stdin.is_empty(), "{words}: {seen:?}");
        assert!(!seen.commands.concat().concat().contains("force-stop"), "{words}");
    }
}

#[test]
fn options_that_do_not_fit_the_target_are_usage_errors() {
    for (harness, options, words) in [
        (Harness::default(), app("com.open"), "--app needs an Android target"),
        (Harness::default(), Options { java: true, ..Options::default() }, "--java needs an Android target"),
        (Harness::default(), pid(7), "--pid needs an Android target"),
        (phone(34, "user"), Options { mmap: true, ..app("com.open") }, "--mmap does not work on Android"),
        (phone(30, "user"), Options { interval: Some(0), ..app("com.open") }, "at least 1"),
        (phone(34, "user"), Options { launch: Some(String::new()), ..pid(8) }, "--launch needs --app"),
        (phone(34, "user"), app("a;b"), "not the name of a package"),
        (phone(34, "user"), Options::default(), "needs --app PACKAGE"),
    ] {
        let result = harness.collect::<Heap>(options).result;
        assert!(matches!(&result, Err(Error::Usage(text)) if text.contains(words)), "{words}: {result:?}");
    }
}

#[test]
fn what_a_device_allows_is_recorded() {
    record(phone(34, "userdebug"), app("com.closed"));
    record(phone(29, "user"), app("com.open"));
    assert_eq!(asked_pids(&record(phone(34, "user"), pid(8))), [8]);
    let by_name = Options { process: vec!["netd".into()], ..Options::default() };
    assert_eq!(asked_pids(&record(phone(34, "eng"), by_name)), [9]);
    let unsure = record(phone(30, "user"), app("com.closed"));
    assert!(unsure.messages.concat().contains("empty unless it is profileable"), "{unsure:?}");
}

#[test]
fn a_running_app_is_picked_with_all_its_processes_and_a_launched_one_by_its_name() {
    let running = record(phone(31, "user"), Options { java: true, interval: Some(512), ..app("com.open") });
    assert_eq!(asked_pids(&running), [7, 8]);
    assert_eq!(asked(&running).get(HEAPS).text(), "com.android.art");
    assert_eq!(asked(&running).get(SAMPLING_INTERVAL_BYTES).uint(), 512);

    let launched = record(phone(31, "user"), Options { launch: Some(String::new()), ..app("com.open") });
    assert_eq!(asked(&launched).get(PROCESS_CMDLINE).text(), "com.open");
    assert!(asked_pids(&launched).is_empty() && asked(&launched).find_value(HEAPS).is_none());
    let commands = launched.commands.concat().concat();
    assert!(commands.contains("force-stop") && commands.contains("com.open/.Main"), "{commands}");
}

#[test]
fn a_command_is_picked_by_heapprofds_name_for_it_and_held_until_heapprofd_waits_for_it() {
    let harness = with_command(phone(34, "userdebug"), "/vendor/bin/camera.provider@2.4-service");
    let seen = record(harness, Options { exact: true, ..Options::default() });
    assert_eq!(asked(&seen).get(PROCESS_CMDLINE).text(), "camera.provider");
    assert_eq!([NO_RUNNING, SAMPLING_INTERVAL_BYTES].map(|field| asked(&seen).get(field).uint()), [1, 1]);
    let looks = seen.commands.iter().filter(|argv| **argv == ["getprop", "heapprofd.enable.camera.provider"]);
    assert_eq!(looks.count(), 1 + 3);
}

#[test]
fn a_baseline_is_picked_too_and_one_name_is_asked_for_once() {
    for (baseline, expected) in [("./old", &["app", "old"][..]), ("old/app", &["app"])] {
        let harness = with_command(phone(34, "userdebug"), "./app").fact("baseline-program", baseline);
        let seen = record(harness, Options::default());
        assert_eq!(Vec::from_iter(asked(&seen).every(PROCESS_CMDLINE).map(|name| name.text())), expected);
    }
}

#[test]
fn a_heapprofd_that_never_starts_fails_the_run() {
    let silent = |argv: &[String], _: &mut BTreeMap<String, Vec<u8>>| {
        printed(0, if argv[1] == "ro.build.type" { "user" } else { "\n" })
    };
    let seen = phone(34, "user").scripted("getprop", silent).collect::<Heap>(app("com.open"));
    assert!(seen.result.as_ref().is_err_and(|error| error.to_string().contains("did not start")), "{seen:?}");
}

#[test]
fn the_doctor_says_what_can_be_recorded() {
    let said = |level, build| format!("{:?}", phone(level, build).examine::<Heap>().checks);
    assert!(said(34, "userdebug").contains("native and Java allocations of apps and other programs"));
    assert!(said(30, "user").contains("the native allocations of profileable and debuggable apps"));
    assert!(said(28, "user").contains("came with Android 10"));
}
