//! What perf records, beside what `perf script` says of it.

use crate::{
    BUILD_WORK,
    support::{user::User, *},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Threads whose names look like other fields. The last has the 14 letters that indent it as a source line is.
const NAMES: &str = "'worker 2' 'tmux: server' 'pool [3]' 'dd' 'job 1 E' 'fourteen:chars'";
/// Every field of `perf script -F` that is not printed by default, and that a software event can have.
const FIELDS: &str = "pid misc tod addr data_src weight ins_lat flags iregs uregs insn insnlen phys_addr \
                      data_page_size code_page_size ipc srcline srccode metric callindent synth bpf-output";
/// The functions of `work` that have no symbol.
const INLINED: [&str; 2] = ["churn", "milliseconds"];
const RECORDS: &str = "task mmap switch namespace cgroup lost bpf text-poke on-off";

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

/// The weights of a file's stacks, each cut down by `key`. Nothing of the file may be left unread.
#[track_caller]
fn weights_by(sandbox: &Sandbox, words: &str, key: impl Fn(&str) -> String) -> BTreeMap<String, u64> {
    let ran = sandbox.run(&format!("run folded -v --root comm {words}")).ok();
    assert!(!ran.err.contains("not understood") && !ran.err.contains("cut short"), "{}", ran.err);
    let mut weights = BTreeMap::new();
    for line in ran.out.lines() {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        *weights.entry(key(stack)).or_default() += weight.parse::<u64>().unwrap();
    }
    weights
}

fn thread_of(stack: &str) -> String {
    stack.split(';').next().unwrap().into()
}

/// perf and tracehost name other code differently, so only the program's own functions are compared.
fn thread_and_function(stack: &str) -> String {
    let function =
        stack.rsplit(';').find(|name| !INLINED.contains(name)).filter(|name| ["hot", "steady"].contains(name));
    format!("{};{}", thread_of(stack), function.unwrap_or("other"))
}

/// Records each of [`NAMES`] with all that `perf script` can print.
fn record_everything(sandbox: &Sandbox, user: User) {
    sandbox.sh(&format!("{BUILD_WORK} -fno-omit-frame-pointer; for name in {NAMES}; do cp work \"$name\"; done"));
    sandbox.write("all.sh", format!("for name in {NAMES}; do \"./$name\" 20 20; done"));
    let privileged = if user == User::Root { "--phys-data --namespaces --all-cgroups" } else { "" };
    let record = format!(
        "perf record -q -e cpu-clock:u -F 999 -k monotonic -g --user-callchains --sample-cpu -d -W -I --user-regs=ax,sp \
         --data-page-size --code-page-size --switch-events {privileged} sh all.sh"
    );
    sandbox.start_as(user, &record).finish().ok();
}

/// Each of `forms` must give the stacks of the plain text, and that the recording's threads, functions and periods.
fn assert_forms_agree(sandbox: &Sandbox, forms: &[String]) {
    let recorded = weights_by(sandbox, "--weight period -i perf.data", thread_and_function);
    assert!(recorded["worker 2;hot"] > 0 && recorded["fourteen:chars;steady"] > 0, "{recorded:?}");
    for chains in ["", "-G"] {
        sandbox.sh(&format!("perf script -f {chains} >plain"));
        assert_eq!(weights_by(sandbox, "--weight period -i plain", thread_and_function), recorded, "{chains}");
        let plain = weights_by(sandbox, "--weight period -i plain", str::to_owned);
        for form in forms {
            sandbox.sh(&format!("perf script -f {chains} {form} >text"));
            assert_eq!(weights_by(sandbox, "--weight period -i text", str::to_owned), plain, "{chains} {form}");
            assert_eq!(sandbox.report("-i text")["events"].as_array().unwrap().len(), 1, "{chains} {form}");
        }
    }
}

#[test]
fn no_field_or_record_changes_the_samples() {
    let sandbox = Sandbox::new();
    record_everything(&sandbox, User::Root);
    let fields = FIELDS.split_whitespace().map(|field| format!("-F +{field}"));
    let records = RECORDS.split_whitespace().map(|record| format!("--show-{record}-events"));
    let mut forms: Vec<String> = fields.chain(records).collect();
    forms.push(forms.join(" "));
    let others = ["--ns", "--reltime", "--deltatime", "--header -I", "--show-kernel-path", "--full-source-path"];
    forms.extend(others.map(String::from));
    forms.extend(["cpu", "time", "event", "symoff", "tid"].map(|field| format!("-F -{field}")));
    assert_forms_agree(&sandbox, &forms);
    // With this option perf does not sort its records, so it names some samples' threads wrongly itself.
    sandbox.sh("perf script --show-round-events >text");
    let all = weights_by(&sandbox, "--weight samples -i text", |_| String::new())[""];
    assert_eq!(all, number(&sandbox.report("-i perf.data")["samples"]));
}

#[test]
fn an_ordinary_users_text_has_the_recordings_samples() {
    let sandbox = Sandbox::new();
    record_everything(&sandbox, User::Ordinary);
    assert_forms_agree(&sandbox, &["-F +misc,+insn,+uregs --show-task-events".into()]);
    let read = "perf script -F +misc,+insn --show-task-events | tracehost run folded -i -";
    let folded = sandbox.start_as(User::Ordinary, read).finish().ok().out;
    assert_eq!(weight(&folded, ""), number(&sandbox.report("-i perf.data")["samples"]));
}

#[test]
fn a_few_fields_are_enough_for_each_threads_samples() {
    let sandbox = Sandbox::new();
    record_everything(&sandbox, User::Root);
    let recorded = weights_by(&sandbox, "--weight samples -i perf.data", thread_of);
    for chains in ["", "-G", "--max-stack 1", "--show-task-events --show-namespace-events"] {
        for fields in [
            "comm,ip,sym",
            "comm,tid,ip",
            "comm,pid,tid,ip,sym,insn",
            "comm,tid,misc,ip,sym,phys_addr",
            "comm,tid,cpu,tod,ip,sym,dso,srcline",
            "comm,time,ip,sym,uregs",
            "comm,tid,period,ip,sym,code_page_size",
            "comm,tid,event,addr,ip,sym",
            "comm,tid,time",
            "comm,tid,period,event",
        ] {
            sandbox.sh(&format!("perf script {chains} -F {fields} >text"));
            assert_eq!(weights_by(&sandbox, "--weight samples -i text", thread_of), recorded, "{chains} -F {fields}");
        }
        for fields in ["ip", "ip,sym,insn", "tid,ip,sym", "period,ip,sym", "period,event", "time,ip", "event,ip,sym"] {
            sandbox.sh(&format!("perf script {chains} -F {fields} >text"));
            let all = weights_by(&sandbox, "--weight samples -i text", |_| String::new())[""];
            assert_eq!(all, recorded.values().sum::<u64>(), "{chains} -F {fields}");
        }
    }
}

/// Copies perf.data to `renumbered`, with its processes numbered from `first` on.
fn renumber_processes(sandbox: &Sandbox, first: u32) {
    // Records have a pid and a tid side by side, at a multiple of eight bytes.
    let pid_and_tid = |id: u32| [id.to_ne_bytes(); 2].concat();
    let listed = sandbox.sh("perf script -f -G -F tid").out;
    let old_ids = BTreeSet::from_iter(listed.split_whitespace().map(|id| pid_and_tid(id.parse().unwrap())));
    let mut recording = sandbox.bytes("perf.data");
    for word in recording.chunks_exact_mut(8) {
        if let Some(index) = old_ids.iter().position(|old| old == word) {
            word.copy_from_slice(&pid_and_tid(first + index as u32));
        }
    }
    sandbox.write("renumbered", recording);
}

#[test]
fn a_thread_id_of_any_length_is_no_name_and_no_frame() {
    let sandbox = Sandbox::new();
    record_everything(&sandbox, User::Root);
    for first in [2, 20, 200, 2_000, 20_000, 200_000, 2_000_000] {
        renumber_processes(&sandbox, first);
        for layout in ["", "-G", "--Latency", "--Latency -G"] {
            let stacks = |fields: &str| {
                sandbox.sh(&format!("perf script -f -i renumbered {layout} -F {fields},ip,sym >text"));
                weights_by(&sandbox, "--weight samples -i text", str::to_owned)
            };
            let nameless = stacks("time");
            for fields in ["tid", "tid,cpu", "tid,misc", "tid,period", "pid,tid,cpu,time,event"] {
                assert_eq!(stacks(fields), nameless, "{first} {layout} -F {fields}");
            }
            assert_eq!(stacks("comm,tid"), stacks("comm,pid,tid,time,period,event"), "{first} {layout}");
        }
    }
}

#[test]
fn inlined_frames_and_the_latency_form_keep_each_sample_in_its_thread() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_WORK}; mv work 'job 2'; perf record -q -e cpu-clock:u -F 500 --sample-cpu --call-graph dwarf,2048 './job 2' 50 50"
    ));
    let recorded = weights_by(&sandbox, "--weight period -i perf.data", thread_of);
    for form in ["--inline", "--inline -F +srcline,+insn", "--Latency", "--Latency -G -F +pid,+misc"] {
        sandbox.sh(&format!("perf script {form} >text"));
        assert_eq!(weights_by(&sandbox, "--weight period -i text", thread_of), recorded, "{form}");
        assert!(!form.contains("inline") || sandbox.run("run folded -i text").ok().out.contains(";churn "), "{form}");
    }
}

#[test]
fn the_address_of_a_page_fault_is_not_a_frame() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{BUILD_WORK}; perf record -q -e page-faults:u -c 1 -d -g ./work 1 1"));
    for chains in ["", "-G"] {
        sandbox.sh(&format!("perf script {chains} >plain; perf script {chains} -F +addr >text"));
        let [plain, text] = ["-i plain", "-i text"].map(|input| weights_by(&sandbox, input, str::to_owned));
        assert_eq!(text, plain, "{chains}");
        assert_eq!(text.values().sum::<u64>(), number(&sandbox.report("-i perf.data")["samples"]));
    }
}

#[test]
fn branch_stacks_and_memory_accesses_leave_their_samples_as_they_are() {
    let sandbox = Sandbox::new();
    let branch_stacks =
        ["+brstack", "+brstacksym", "+brstackoff", "+brstackinsn", "+brstackinsnlen", "+flags,+brstack"];
    for (file, forms) in [
        ("branch-4.14", &branch_stacks[..]),
        ("callgraph_and_branch-3.4", &branch_stacks[..3]),
        ("weight_struct", &["-addr", "-data_src", "-weight", "-ins_lat"]),
    ] {
        let file = corpus().join(format!("perf/perf.data.{file}")).display().to_string();
        let samples = number(&sandbox.report(&format!("-i '{file}'"))["samples"]);
        for chains in ["", "-G"] {
            sandbox.sh(&format!("perf script -f -i '{file}' {chains} >plain"));
            assert_eq!(number(&sandbox.report("-i plain")["samples"]), samples, "{file}");
            let plain = weights_by(&sandbox, "-i plain", str::to_owned);
            for form in forms {
                sandbox.sh(&format!("perf script -f -i '{file}' {chains} -F {form} >text"));
                assert_eq!(weights_by(&sandbox, "-i text", str::to_owned), plain, "{file} {chains} {form}");
            }
        }
    }
}

#[test]
fn a_processor_traces_branches_are_refused_and_its_notes_are_no_samples() {
    let sandbox = Sandbox::new();
    let script = format!("perf script -f -i '{}'", corpus().join("perf/perf.data.intel_pt-4.14").display());
    for form in ["--itrace=b", "--itrace=bg", "--itrace=be -F +flags,+ipc", "--itrace=cr -F +flags", "--call-trace"] {
        sandbox.sh(&format!("{script} {form} >text"));
        sandbox.run("run report -i text").ends(1, "it lists branches").ends(1, "--itrace=i");
    }
    sandbox.sh(&format!("{script} --itrace=pxwe -F +flags,+synth >text"));
    let samples = sandbox.read("text").lines().filter(|line| line.contains(" cycles")).count();
    assert!(sandbox.read("text").contains(" cbr: ") && samples > 0);
    assert_eq!(weights_by(&sandbox, "--weight samples -i text", |_| String::new())[""], samples as u64);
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
    sandbox.sh("perf script -F +metric >text");
    let with_metrics = sandbox.report("-i text");
    assert_eq!(event(&with_metrics, "task-clock")["period"], event(&report, "task-clock")["period"]);
    assert!(sandbox.read("text").contains("metric:") && !with_metrics["events"].to_string().contains("metric"));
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
