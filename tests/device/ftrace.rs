use crate::{guest::*, support::*};
use serde_json::Value;

/// The numbers of the markers in a trace's text.
fn markers(text: &str) -> Vec<u64> {
    text.lines().filter_map(|line| line.split("marker number ").nth(1)?.trim().parse().ok()).collect()
}

/// Records `marks COUNT PAUSE`, and gives the numbers that arrived and the count of lost events.
fn record_markers(guest: &Guest, flags: &str, arguments: &str) -> (Vec<u64>, u64) {
    guest
        .install("marks")
        .run(&format!("run ftrace --markers {flags} -o c --force -s {ROOT} -- /opt/marks {arguments}"))
        .ok();
    let lost = guest.json("c/capture.json")["lost"].as_object().unwrap().values().map(number).sum();
    assert_eq!(guest.report("-i c")["lost"], lost);
    (markers(&guest.run("run dctv -o - -i c").ok().out), lost)
}

#[test]
fn stopped_with_ctrl_c_perf_and_ftrace_share_one_timeline() {
    let guest = Guest::new();
    let before = guest.install("work").state();
    let load = "for n in 1 2 3; do /opt/work 1000 0 & done; wait";
    let running =
        guest.start(&format!("run ftrace sched freq idle + perf -F 300 -o c + dctv -s {ROOT}")).until("Recording");
    guest.shell(load);
    running.signal("INT").finish().ends(0, "skipping what this target lacks");
    guest.assert_restored(&before, "Ctrl-C");

    let events = guest.report("+ parquet -o tables -i c")["trace_events"].clone();
    let by_trace_cmd = guest.sh("trace-cmd report c/trace.dat").out;
    assert_eq!(events, by_trace_cmd.lines().filter(|line| line.contains("] ")).count());
    let dctv = guest.read("trace.dctv");
    let footer: Value = serde_json::from_str(&dctv.lines().last().unwrap()[2..]).unwrap();
    assert_eq!(footer["atrace_categories"], serde_json::json!(["freq", "idle", "sched"]));
    assert!(dctv.contains("next_comm=work") && footer["cpuinfo"].as_str().unwrap().contains("Nehalem"));

    let query = "select count(*), count(start_ns) from 'tables/samples.parquet' a left join 'tables/slices.parquet' b
        on b.kind = 'sched' and a.tid = b.tid and a.cpu = b.cpu and time_ns between start_ns and start_ns + duration_ns
        where a.comm = 'work' ";
    let counts =
        guest.sh(&format!("python3 -c \"import duckdb; print(list(duckdb.sql('''{query}''').fetchone()))\"")).json();
    println!("samples, and those inside a slice of their thread on their CPU: {counts}");
    assert!(number(&counts[0]) > 300 && number(&counts[1]) * 100 >= number(&counts[0]) * 99, "{counts}");
}

#[test]
fn processes_that_end_during_the_trace_keep_their_ids() {
    let guest = Guest::new();
    guest.install("work");
    for command in ["/opt/work 300 0", "sh -c '/opt/work 300 0; true'"] {
        guest.run(&format!("run ftrace sched -o c --force -s {ROOT} -- {command}")).ok();
        let dctv = guest.run("run dctv -o - -i c").ok().out;
        let lines: Vec<_> = dctv.lines().filter(|line| line.trim_start().starts_with("work-")).collect();
        assert!(!lines.is_empty() && lines.iter().all(|line| !line.contains("(-------)")), "{command}: {lines:#?}");
    }
}

#[test]
fn markers_of_ten_times_the_buffers_size_all_arrive_in_order() {
    let guest = Guest::new();
    let (arrived, lost) = record_markers(&guest, "-b 384K", "100000 20");
    assert!(arrived.iter().copied().eq(0..100_000) && lost == 0, "{} arrived, {lost} lost", arrived.len());
    assert!(guest.bytes("c/trace.dat").len() > 10 * (384 << 10));
    assert!(markers(&guest.sh("trace-cmd report c/trace.dat").out) == arrived);
}

#[test]
fn with_a_tiny_buffer_what_arrived_and_what_was_lost_add_up() {
    for flags in ["-b 8K", "-b 8K --text"] {
        let (arrived, lost) = record_markers(&Guest::new(), flags, "30000 0");
        assert!(lost > 0 && arrived.is_sorted(), "{flags}");
        assert_eq!(arrived.len() as u64 + lost, 30_000, "{flags}");
    }
}

#[test]
fn a_ring_keeps_the_last_buffers_worth() {
    let (arrived, lost) = record_markers(&Guest::new(), "-b 16K --ring", "5000 0");
    assert!((200..1000).contains(&arrived.len()) && arrived.last() == Some(&4999), "{arrived:?}");
    assert_eq!(arrived.len() as u64 + lost, 5000);
}

#[test]
fn atrace_is_started_after_tracing_and_always_stopped() {
    let guest = Guest::with_su();
    let before = guest.state();
    guest
        .run(&format!("run ftrace --list-categories -s {PHONE}"))
        .ok()
        .prints("A vendor category")
        .prints("sched_switch");
    let line = format!("run ftrace gfx acme irq/* --apps a.b,c + report -s {PHONE} --duration 200ms");
    guest.run(&line).ok().prints("stand-in frame").prints("softirq_entry");
    let log = guest.shell("cat /run/phone/atrace.log");
    assert!(
        log.ends_with(
            "--async_start acme\n--only_userspace --async_start -a a.b,c gfx\n--only_userspace --async_stop\n\
             --async_stop -o /dev/null\n"
        ),
        "{log}"
    );
    guest.run(&format!("run ftrace shced -s {PHONE}")).ends(2, "did you mean `sched`?");
    guest.assert_restored(&before, "atrace");
}

#[test]
fn another_tracer_is_left_alone() {
    let guest = Guest::new();
    guest.shell("echo sched:sched_process_exec >/sys/kernel/tracing/set_event");
    let before = guest.state();
    let refused = guest.run(&format!("run ftrace --markers -s {ROOT} -- true"));
    let beside = guest.run(&format!("run ftrace idle -s {ROOT} -- true"));
    let differences = guest.differences(&before);
    let kept = guest.shell("cd /sys/kernel/tracing; cat trace; : >set_event; : >trace");
    refused.ends(1, "another tracer is using");
    beside.ok();
    assert!(differences.is_empty() && kept.contains("sched_process_exec: filename="), "{differences:?}");
}

#[test]
fn kernel_functions_kprobes_and_stacks_are_traced_as_trace_cmd_sees_them_and_all_is_restored() {
    let guest = Guest::new();
    let before = guest.state();
    for (flags, each_call, stack) in [
        ("--function-graph ksys_sync --max-depth 2", "func=ksys_sync depth=0 overrun=0", "ksys_sync;iterate_supers"),
        ("--function ksys_sync", "function: ", "ksys_sync"),
        ("--kprobe 'p:flush ksys_sync first=%di' --stacktrace", "=> do_syscall_64", "do_syscall_64;"),
    ] {
        guest.run(&format!("run ftrace {flags} -o c --force -s {ROOT} -- sync")).ok();
        guest.assert_restored(&before, flags);
        // Raw, because trace-cmd's drawing of a graph merges and reorders the lines of a thread that changes CPU.
        let report = guest.sh("trace-cmd report -r 'funcgraph_.*' c/trace.dat").out;
        assert_eq!(report.lines().filter(|line| line.contains(each_call)).count(), 1, "{flags}: {report}");
        assert_eq!(guest.report("-i c")["trace_events"], report.matches("] ").count(), "{flags}: {report}");
        let folded = guest.run("run folded -i c").ok().out;
        assert!(weight(&folded, stack) > 0, "{flags}: {folded}");
        // The last event of a graph is the outermost call's return.
        if let Some((_, times)) = report.trim_end().rsplit_once("calltime=") {
            let (called, returned) = times.split_once(" rettime=").unwrap();
            let called = u64::from_str_radix(called, 16).unwrap();
            let returned = u64::from_str_radix(returned, 16).unwrap();
            assert_eq!(weight(&folded, "ksys_sync"), returned - called, "{folded}{report}");
        }
    }
    guest.run(&format!("run ftrace --function no_such_* -s {ROOT} -- true")).ends(1, "names no kernel function");
    guest.run(&format!("run ftrace --kprobe no_such -s {ROOT} -- true")).ends(1, "refuses the kprobe");
    guest.assert_restored(&before, "refusals");
}

#[test]
fn the_shell_loop_reads_the_pages_with_gnu_dd_and_with_busyboxs() {
    let guest = Guest::new();
    guest.install("marks");
    for target in ["--target ssh:guest".into(), format!("-s {ROOT}")] {
        guest.run(&format!("run ftrace --markers --no-agent -o c --force {target} -- /opt/marks 5000 5")).ok();
        assert!(markers(&guest.run("run dctv -o - -i c").ok().out).into_iter().eq(0..5000), "{target}");
    }
}
