use crate::support::{perf_data::*, *};
use std::{fs, io::Write};

fn example(name: &str) -> Vec<u8> {
    fs::read(root().join("examples/capture").join(name)).unwrap()
}

const TRACE: &str = "capturing trace... done
TRACE:
# tracer: nop
      my-app [x] 1-42    (   40) [000] d..2  10.000100: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=my-app [x] 1 next_pid=42 next_prio=120
           <...>-42    (-----) [000] ...1.  10.000200: tracing_mark_write: B|40|dräw
CPU:0 [LOST 5 EVENTS]
           <...>-42    [000]  10.000700: tracing_mark_write: E|40
      my-app [x] 1-42    [000] d..2  10.001100: sched_switch: prev_comm=my-app [x] 1 prev_pid=42 prev_prio=120 prev_state=S ==> next_comm=swapper/0 next_pid=0 next_prio=120
";

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", TRACE.replace('\n', "\r\n")).encode_utf16().flat_map(order).collect::<Vec<u8>>()
    };
    let mut atrace = flate2::write::ZlibEncoder::new(b"TRACE:\n".to_vec(), Default::default());
    atrace.write_all(TRACE.split_once("TRACE:\n").unwrap().1.as_bytes()).unwrap();
    let html = format!(
        "<!DOCTYPE html>\n<html>\n<!-- BEGIN TRACE -->\n<script class=\"trace-data\" type=\"application/text\">\n{}</script>\n</html>",
        TRACE.split_once("TRACE:\n").unwrap().1
    );
    let expected = sandbox.write("t", TRACE).report("-i t");
    assert_eq!((&expected["trace_events"], &expected["lost"]), (&4.into(), &5.into()));
    sandbox.run("run report -i t").prints("my-app [x] 1").prints("dräw");
    for saved in [
        TRACE.replace('\n', "\r\n").into(),
        format!("\u{feff}{}", TRACE.trim_end()).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        atrace.finish().unwrap(),
        html.into(),
    ] {
        let report = sandbox.write("t", saved).report("-i t");
        for key in ["lost", "trace", "trace_events", "unread_lines", "warnings"] {
            assert_eq!(report[key], expected[key], "{key}");
        }
    }
}

#[test]
fn a_thread_born_during_a_trace_belongs_to_its_process() {
    let trace = "# tracer: nop
 sh-1 [000] 1.000001: task_newtask: pid=20 comm=sh clone_flags=1200000 oom_score_adj=0
app-20 [000] 1.000002: task_newtask: pid=21 comm=a clone_flags=0 clone_flags=3d0f00 oom_score_adj=0
app-21 [000] 1.000003: task_newtask: pid=22 comm=app clone_flags=0x3d0f00 oom_score_adj=0
app-22 [000] 1.000004: task_newtask: pid=23 comm=app clone_flags=4100 oom_score_adj=0
 ls-23 [000] 1.000005: task_rename: pid=23 oldcomm=app newcomm=ls oom_score_adj=0
";
    let sandbox = Sandbox::new();
    let run = sandbox.write("t", trace).run("run dctv -o - -i t").ok();
    let pids: Vec<_> =
        run.out.lines().filter_map(|line| Some(line.split_once(") [")?.0.rsplit('(').next()?.trim())).collect();
    assert_eq!(pids, ["-------", "20", "20", "20", "23"]);
}

#[cfg(unix)]
#[test]
fn a_recording_reads_the_same_compressed_or_piped() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", example("perf.data")).write("zstd", zstd::encode_all(&example("perf.data")[..], 1).unwrap());
    let folded = |input: &str| {
        sandbox
            .sh(&format!("tracehost run folded --symfs $ROOT/examples/capture/binary_cache -i {input}"))
            .prints("main;paint")
            .out
    };
    assert_eq!(["zstd", "- <plain", "<(gzip <plain)"].map(folded), [(); 3].map(|()| folded("plain")));
    assert_eq!(sandbox.list("tmp"), [""; 0]);
}

#[test]
fn a_wrong_kind_of_file_is_told_what_it_looks_like() {
    let sandbox = Sandbox::new();
    for (bytes, words) in [
        (&b""[..], "an empty file"),
        (&example("binary_cache/opt/demo"), "an ELF binary"),
        (b"PK\x03\x04", "a zip archive"),
        (b"{\"a\": 1}", "JSON"),
        (b"hello\n", "text with no trace"),
    ] {
        sandbox.write("it", bytes).run("run report -i it").ends(1, "cannot read it").ends(1, words);
    }
    sandbox.run("run report -i nowhere").ends(1, "cannot read nowhere");
    sandbox.write("folder/perf.data", "").run("run report -i folder").ends(1, "did you mean folder");
}

#[test]
fn a_file_that_is_cut_short_gives_what_it_has_and_one_that_is_damaged_gives_the_offset() {
    let sandbox = Sandbox::new();
    let whole = PerfData::default().samples(&[1], 100).bytes();
    let ran = sandbox
        .write("cut", &whole[..whole.len() - 100])
        .run("run report --format json -i cut")
        .ends(0, "warning: cut:");
    assert_eq!(ran.json()["samples"], 98);
    let mut damaged = whole.clone();
    damaged[240 + 80..][..8].fill(0xee);
    sandbox.write("damaged", damaged).run("run report -i damaged").ends(1, "at offset 320");
}

#[test]
fn a_binary_with_another_build_id_is_never_used_and_the_right_one_is_found_under_any_name() {
    let sandbox = Sandbox::new();
    let mut other = example("binary_cache/opt/demo");
    let note = other.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0").unwrap();
    other[note + 8] ^= 1;
    sandbox
        .write("perf.data", example("perf.data"))
        .write("wrong/opt/demo", other)
        .write("right/renamed", example("binary_cache/opt/demo"));
    assert!(
        !sandbox
            .run("run folded -i perf.data --symfs wrong")
            .ends(0, "/opt/demo (in 100% of the samples): the file found has another build id")
            .out
            .contains("checksum")
    );
    sandbox.run("binary-cache -i perf.data --symfs wrong --symfs right").ends(0, "Wrote binary_cache");
    assert_eq!(sandbox.bytes("binary_cache/build_id_list"), example("binary_cache/build_id_list"));
    sandbox.run("run folded -i perf.data").ok().prints("checksum");
}

#[test]
fn no_name_in_a_recording_leads_outside_the_binary_cache() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"app");
    for (at, path) in (1..).zip(["/../../escaped", "../escaped", "/dev/zero", "//anon", "[heap]", "/fine"]) {
        perf.map(at << 12, 4096, 0, path).samples(&[at << 12], 1);
    }
    sandbox.write("perf.data", perf.map(1 << 20, 4096, 0, "/unhit").bytes());
    for name in ["escaped", "a/escaped", "a/b/fine", "a/b/unhit"].iter() {
        sandbox.write(name, example("binary_cache/opt/demo"));
    }
    sandbox.run("binary-cache --symfs a/b -o out/in/cache").ok();
    assert_eq!(
        [sandbox.list("out"), sandbox.list("out/in"), sandbox.list("out/in/cache")].concat(),
        ["in", "cache", "build_id_list", "fine"]
    );
}

#[test]
fn any_prefix_or_flipped_bytes_give_a_result_or_an_error() {
    let sandbox = Sandbox::new();
    let line = "run report + perfetto + html --force -i in --symfs .";
    sandbox.write("opt/demo", example("binary_cache/opt/demo"));
    damage(&sandbox, &example("perf.data"), "in", line, 1, 100);
    damage(&sandbox, &example("trace.dat"), "in", line, 2, 100);
    damage(&sandbox, TRACE.as_bytes(), "in", line, 3, 60);
    sandbox.write("in", example("perf.data"));
    damage(&sandbox, &example("binary_cache/opt/demo"), "opt/demo", line, 4, 60);
    sandbox.write("c/perf.data", example("perf.data"));
    // A description that is no longer JSON is refused.
    survives_damage(&sandbox, &example("capture.json"), "c/capture.json", "run report -i c", 5, 20);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_shrinks_while_it_is_read_does_not_end_the_process() {
    // The reader is stopped while it has the file open and has not read it all, so the race is always met.
    let sandbox = Sandbox::new();
    let bytes = PerfData::default().samples(&[1; 30], 300_000).bytes();
    let stop_in_time = || {
        let running = sandbox.write("in", &bytes).start("run report -i in");
        let process = format!("/proc/{}", running.child.id());
        let bytes_read = || {
            let counts = fs::read_to_string(format!("{process}/io")).unwrap_or_default();
            counts.split_whitespace().nth(1).map_or(u64::MAX, |count| count.parse().unwrap())
        };
        eventually("the first read", || {
            let mut files = fs::read_dir(format!("{process}/fd")).into_iter().flatten().flatten();
            files.any(|file| fs::read_link(file.path()).is_ok_and(|path| path == sandbox.path("in")))
                || bytes_read() > bytes.len() as u64
        });
        let running = running.signal("STOP");
        (bytes_read() < bytes.len() as u64).then_some(running)
    };
    let running = (0..100).find_map(|_| stop_in_time()).expect("the reader was never stopped in time");
    fs::File::options().write(true).open(sandbox.path("in")).unwrap().set_len(1000).unwrap();
    let ran = running.signal("CONT").finish();
    assert!(matches!(ran.status, Some(0 | 1)) && !ran.out.contains("300000 samples") && !ran.err.is_empty(), "{ran:?}");
}
