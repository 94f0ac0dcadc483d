//! What perf records, beside what `perf script` says of it.

use crate::{BUILD_WORK, support::*};
use serde_json::Value;

fn event<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut events = report["events"].as_array().unwrap().iter();
    events.find(|event| event["name"].as_str().unwrap().starts_with(name)).unwrap_or_else(|| panic!("{name}: {report}"))
}

#[test]
fn each_usual_set_of_fields_gives_the_recordings_samples() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; mv work 'my work 2'; perf record -q -e cpu-clock:u -F 500 --sample-cpu --call-graph dwarf,2048 './my work 2' 100 100"));
    let samples = number(&sandbox.report("-i perf.data")["samples"]);
    let own = weight(&sandbox.run("run folded -i perf.data").ok().out, ";hot");
    assert!(own > 10);
    for options in [
        "",
        "--header",
        "-G",
        "--no-inline",
        "--ns -F +pid,+srcline",
        "-F comm,tid,ip,sym",
        "-F comm,pid,tid,cpu,time,event,ip,sym,dso",
        "-F comm,tid,time,period,ip,sym,symoff,dso",
        "-F tid,ip,sym,dso -G",
    ] {
        sandbox.sh(&format!("perf script {options} >text"));
        let ran = sandbox.run("run folded -i text").ok();
        assert!(!ran.err.contains("not understood"), "{options}: {ran:?}");
        assert_eq!(weight(&ran.out, ""), samples, "{options}");
        assert!(options.contains("-G") || weight(&ran.out, "my work 2;") == samples, "{options}: {ran:?}");
        assert!(options != "--no-inline" || weight(&ran.out, ";hot") == own, "{ran:?}");
    }
}

#[test]
fn a_groups_members_are_weighed_by_their_counters_deltas() {
    let sandbox = Sandbox::new();
    sandbox
        .sh(&format!("{BUILD_WORK}; perf record -q -e '{{cpu-clock:u,task-clock:u,page-faults:u}}:S' ./work 100 100"));
    let report = sandbox.report("-i perf.data");
    let text = sandbox.sh("perf script -F period,event").out;
    for name in ["cpu-clock", "task-clock", "page-faults"] {
        let periods =
            text.lines().filter(|line| line.contains(name)).map(|line| line.split_whitespace().next().unwrap());
        assert_eq!(
            number(&event(&report, name)["period"]),
            periods.map(|text| text.parse::<u64>().unwrap()).sum::<u64>(),
            "{name}"
        );
    }
    assert_eq!(report["samples"], event(&report, "cpu-clock")["samples"]);
}

#[test]
fn a_binary_that_was_replaced_lends_no_names_to_the_old_one() {
    for (options, replace) in [("", "mv"), ("", "cp"), ("-N", "mv"), ("-N", "cp -p"), ("--buildid-mmap", "mv")] {
        let sandbox = Sandbox::new();
        sandbox.sh(&format!(
            "{BUILD_WORK}; cc -O2 -Dhot=never_ran -Dsteady=never_ran_either -o other $ROOT/tests/programs/work.c
             perf record -q -e cpu-clock:u {options} sh -c './work 100 100; {replace} other work'"
        ));
        let ran = sandbox.run("run folded -i perf.data").ends(0, "work");
        assert!(weight(&ran.out, "[work]") > 10 && !ran.out.contains("never_ran"), "{options} {replace}: {ran:?}");
    }
}
