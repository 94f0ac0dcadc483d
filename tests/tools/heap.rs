//! The `heap` collector, on programs whose allocations are known, and beside heaptrack.

use crate::support::{heap::FLAGS, totals::items, user::User, *};
use serde_json::Value;

const PYTHON: &str =
    "/usr/bin/python3 -S -c 'import ctypes, json; ctypes.CDLL(None).malloc(12345); json.dumps([{}] * 50000)'";

/// Built by this compiler, as `heap`.
fn with_program(compiler: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{compiler} {FLAGS} -o heap $ROOT/tests/programs/heap.c"));
    sandbox
}

#[track_caller]
fn record(sandbox: &Sandbox, words: &str) -> Ran {
    sandbox.run(&format!("run heap -o c --force {words}")).ok()
}

fn event<'a>(report: &'a Value, name: &str) -> &'a Value {
    items(&report["events"]).find(|event| event["name"] == name).unwrap_or_else(|| panic!("{name}: {report}"))
}

#[test]
fn the_malloc_family_is_seen_with_whole_stacks_in_each_library_and_allocator() {
    for compiler in ["cc", "musl-gcc", "cc -no-pie -fno-asynchronous-unwind-tables -g0"] {
        let sandbox = with_program(compiler);
        record(&sandbox, "-- ./heap family");
        sandbox.check_malloc_family();
    }
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let sandbox = with_program("cc").env("LD_PRELOAD", allocator);
        record(&sandbox, "--exact --mmap -- ./heap family");
        sandbox.check_malloc_family();
        assert!(!sandbox.heap("leaked").lines().any(|line| line.contains("by_") && weight(line, "") > 1 << 20));
    }
}

#[test]
fn operators_are_seen_once_whoever_defines_them_and_still_throw() {
    let sandbox = with_program("cc");
    let build = format!("c++ {FLAGS} $ROOT/tests/programs/operators.cpp");
    sandbox.sh(&format!(
        "{build} -o plain; {build} -o jemalloc -l:libjemalloc.so.2; {build} -o tcmalloc -ltcmalloc_minimal
         {build} -o built-in -static-libstdc++; {build} -o own -DOWN_OPERATORS
         {build} -o late.so -shared -fPIC"
    ));
    record(&sandbox, "--fail-with-command -- ./own");
    assert_eq!(weight(&sandbox.heap("leaked"), ";by_array"), 16 + 502);
    for command in ["./plain", "./jemalloc", "./tcmalloc", "./built-in", "./heap load ./late.so"] {
        record(&sandbox, &format!("--fail-with-command -- {command}"));
        let leaked = sandbox.heap("leaked");
        let functions = ["by_new ", "by_array ", "by_nothrow ", "by_aligned ", "by_vector;"];
        let bytes = functions.map(|function| weight(&leaked, &format!(";enter;{function}")));
        assert_eq!(bytes, [501, 502, 503, 512, 505], "{command}: {leaked}");
        assert_eq!(weight(&sandbox.heap("allocations"), ";by_new"), 2, "{command}");
        if command == "./plain" {
            assert_eq!(weight(&leaked, ""), bytes.iter().sum::<u64>(), "{leaked}");
            sandbox.run("run report --event leaked -i c").ok().prints("operators.cpp:39 in by_vector");
        }
    }
}

#[test]
fn rusts_allocator_is_seen_and_its_frames_are_not_the_site() {
    let sandbox = Sandbox::new();
    sandbox.write("leak.rs", "fn main() {\n    std::hint::black_box(vec![1u8; 70_001]).leak();\n}\n");
    sandbox.sh("rustc -g leak.rs");
    let report = sandbox.report("--event leaked + heap -- ./leak");
    let site = &report["events"][0]["rows"][0]["sites"][0];
    assert!(site["period"] == 70_001 && site["srcline"].as_str().unwrap().ends_with("leak.rs:2"), "{report}");
}

#[test]
fn blocks_that_pass_between_threads_are_counted_exactly_or_within_their_error() {
    let sandbox = with_program("cc");
    record(&sandbox, "--exact -- ./heap threads");
    let in_threads = |event| weight(&sandbox.heap(event), ";pass_on ");
    assert_eq!(["allocations", "allocated", "leaked"].map(in_threads), [400_000, 16_000_000, 64 * 40]);
    assert!((64 * 40..=72 * 40).contains(&in_threads("peak")));
    assert_eq!(sandbox.rows("SELECT count(DISTINCT tid) FROM samples", "-i c"), [[9]]);

    for flags in ["", "--interval 4K"] {
        record(&sandbox, &format!("{flags} -- ./heap threads"));
        let report = sandbox.report("-i c");
        for (name, truth) in [("allocations", 400_000.0), ("allocated", 16e6)] {
            let row = &event(&report, name)["rows"][0];
            let [estimate, error] = ["period", "error"].map(|key| row[key].as_f64().unwrap());
            // The error is two standard ones, and five are passed once in a million runs.
            assert!((estimate - truth).abs() < 2.5 * error && error < truth * 0.05, "{flags}: {row}");
            assert!(number(&row["samples"]) < 150_000 && event(&report, name)["exact"] == false);
        }
    }
    sandbox.run("run flamegraph --event allocated -i c").ends(0, "the totals are allocated ±");
}

#[test]
fn children_are_followed_with_any_environment_and_a_heap_that_exec_drops_has_not_leaked() {
    for compiler in ["cc", "musl-gcc"] {
        let sandbox = with_program(compiler);
        let ran = record(&sandbox, "-- ./heap processes");
        let leaked = sandbox.heap("leaked");
        let bytes = ["before_fork", "in_child", "before_exec", "after_exec"].map(|function| weight(&leaked, function));
        assert_eq!(bytes, [201, 202, 0, 2 * 204], "{leaked}");
        assert_eq!(weight(&sandbox.heap("allocated"), "before_exec"), 203);
        // The parent's block, and that of one child at a time.
        assert_eq!(weight(&sandbox.heap("peak"), ""), 201 + 204);
        assert!(!ran.err.contains("warning"), "{ran:?}");
    }
}

#[test]
fn a_killed_program_keeps_its_profile_and_one_that_becomes_another_user_is_followed() {
    let sandbox = with_program("cc");
    sandbox.run("run heap -o c -- ./heap killed").ends(0, "status 137");
    assert_eq!(weight(&sandbox.heap("leaked"), ";main;by_malloc "), 101);
    sandbox.sh("chmod 755 .");
    record(&sandbox, "-- setpriv --reuid 65534 ./heap family");
    sandbox.check_malloc_family();
}

#[test]
fn an_ordinary_user_records_from_an_awkward_folder_and_is_refused_a_setuid_program() {
    let sandbox = with_program("cc");
    let script =
        "mkdir 'a b'; TMPDIR=\"$PWD/a b\" tracehost run heap -o c -- ./heap family; ! ls /dev/shm/tracehost-*-heap";
    sandbox.start_as(User::Ordinary, script).finish().ok();
    sandbox.check_malloc_family();
    sandbox
        .start_as(User::Ordinary, "tracehost run heap -- su --version")
        .finish()
        .ends(1, "su cannot be recorded: it is setuid");
}

#[test]
fn a_program_that_cannot_be_seen_is_refused_or_named() {
    let sandbox = with_program("cc -static -Wl,--no-warnings");
    sandbox.write("script", format!("#!{}\n", sandbox.path("heap").display())).sh("chmod +x script");
    for program in ["./heap", "./script"] {
        sandbox.run(&format!("run heap -- {program}")).ends(1, "heap cannot be recorded: it is statically linked");
    }
    sandbox.run("run heap --target local").ends(2, "needs a command");
    sandbox.run("run heap + report -- env ./heap family").ends(0, "the allocations of `heap` are missing: a static");
    sandbox.sh(&format!("cc {FLAGS} -o own $ROOT/tests/programs/heap.c -l:libjemalloc_pic.a -lm"));
    sandbox
        .run("run heap + report --fail-with-command -- ./own family")
        .ends(0, "`own` are missing: an executable's own malloc");
}

#[test]
fn mappings_count_from_when_they_are_usable_and_only_when_asked_for() {
    let sandbox = with_program("cc");
    for (flags, expected) in [("", [0, 0, 0, 100]), ("--mmap", [7, 3, 5, 100])] {
        record(&sandbox, &format!("{flags} -- ./heap mappings"));
        let leaked = sandbox.heap("leaked");
        let functions = ["map_and_cut", "reserve_and_commit", "remap", "large_block"];
        assert_eq!(functions.map(|function| weight(&leaked, function)), expected.map(|pages| pages << 16), "{leaked}");
    }
}

#[test]
fn a_coroutine_and_libraries_that_take_each_others_place_are_named() {
    let sandbox = with_program("cc");
    record(&sandbox, "--fail-with-command -- ./heap coroutine");
    assert_eq!(weight(&sandbox.heap("leaked"), ";in_coroutine "), 401);
    for (name, size) in [("first", 601), ("other", 602)] {
        let source = format!(
            "void *malloc(), *volatile kept; void {name}() {{ kept = malloc({size}L); }} void enter() {{ {name}(); }}"
        );
        sandbox.write("library.c", source).sh(&format!("cc -w -shared -fPIC -o {name}.so library.c"));
    }
    // One is gone before the host could fetch it.
    record(&sandbox, "-- sh -c './heap load ./first.so ./other.so ./first.so; rm other.so'");
    let leaked = sandbox.heap("leaked");
    assert_eq!(
        ["first", "other"].map(|name| weight(&leaked, &format!(";main;load;enter;{name} "))),
        [2 * 601, 602],
        "{leaked}"
    );
}

#[test]
fn the_peak_of_a_level_heap_is_not_the_highest_of_its_estimates_or_has_an_error_that_allows_for_it() {
    let sandbox = with_program("cc");
    for (flags, most) in [("", 2e6), ("--interval 10K", 1.7e6)] {
        record(&sandbox, &format!("{flags} -- ./heap level"));
        let report = sandbox.report("-i c");
        let [estimate, error] = ["period", "error"].map(|key| event(&report, "peak")[key].as_f64().unwrap());
        assert!((estimate - 1e6).abs() <= error && estimate < most, "{flags}: {estimate} ± {error}");
    }
}

#[test]
fn a_late_spike_is_the_peak_and_does_not_pass_a_gate() {
    let sandbox = with_program("cc");
    record(&sandbox, "-- ./heap spike");
    assert!(weight(&sandbox.heap("peak"), ";spike ") > 0);
    let gate =
        "tracehost run heap + diff --baseline './heap level' --repeat 5 --metric peak --fail-slower 5% -- ./heap spike";
    let ran = Running::start(sandbox.program("sh").args(["-c", gate])).finish();
    assert!(ran.out.contains("peak") && !ran.out.contains("passed"), "{ran:?}");
}

#[test]
fn a_child_that_cannot_be_recorded_or_outlives_the_command_is_warned_of() {
    let sandbox = with_program("cc");
    record(&sandbox, "+ report -- ./heap no-descriptor").ends(0, "the allocations of `heap` are missing");
    record(&sandbox, "-- sh -c './heap daemon; sleep 0.1'").ends(0, "`heap` outlived the command");
}

#[test]
fn a_short_program_that_frees_everything_is_said_to_and_has_a_resident_size() {
    let sandbox = Sandbox::new();
    sandbox.write("held.cpp", "#include <vector>\nstd::vector<char> held(100000);\n");
    sandbox.write("main.c", "int main(void) {}\n");
    // A library's destructors run after those of the program.
    sandbox.sh("c++ -shared -fPIC -o held.so held.cpp; cc -o main main.c -Wl,--no-as-needed ./held.so");
    record(&sandbox, "+ report -- ./main").ends(0, "leaked is 0 bytes: no allocation was live at the end");
    assert!(sandbox.rows("SELECT max(value) FROM counters WHERE name = 'mem.rss'", "-i c")[0][0].as_f64() > Some(0.0));
    record(&sandbox, "--interval 1K + report -- ./main").ends(0, "no sampled allocation was live");
}

#[test]
fn time_keeps_the_leaks_of_a_stretch_on_one_timeline_with_perf() {
    let sandbox = with_program("cc");
    sandbox.run("run perf + heap -o c -- ./heap phases").ok();
    let leaked = sandbox.run("run folded --event leaked --time 500ms.. -i c").ok().out;
    assert_eq!(["early", "late"].map(|function| weight(&leaked, function)), [0, 302]);
    let counter = |name: &str| {
        sandbox.rows(&format!("SELECT max(value) FROM counters WHERE name = '{name}'"), "-i c")[0][0].as_f64()
    };
    assert_eq!(counter("heap live"), Some(603.0));
    assert!((500e3..20e6).contains(&counter("mem.rss").unwrap()));
}

#[test]
fn a_recorder_that_is_stopped_does_not_hold_the_program_and_the_loss_fails_a_gate() {
    let sandbox = with_program("cc");
    sandbox.write("job", r#"exec ./heap stopping $(pgrep -f "^[^ ]*tracehost-agent heap $LD_PRELOAD")"#);
    record(&sandbox, "--exact --fail-with-command -- sh job");
    let report = sandbox.report("-i c");
    let lost = items(&report["findings"]).find(|finding| finding["kind"] == "lost-data").unwrap();
    let seen = weight(&sandbox.heap("allocations"), ";pass_on ");
    // Each round is an allocation and a free.
    assert!(seen > 0 && number(&lost["count"]).abs_diff(2 * (400_000 - seen)) < 200, "{seen} {lost}");
    sandbox.run("run diff -i c -i c --metric peak --fail-slower 5%").ends(1, "lost data");
}

#[test]
fn a_link_that_takes_nothing_until_the_program_has_ended_loses_nothing() {
    let sandbox = Sandbox::new().env("PYTHONMALLOC", "malloc").env("PYTHONHASHSEED", "0");
    record(&sandbox, &format!("--exact -- {PYTHON}"));
    sandbox.sh(&format!(
        "install $ROOT/host/target/agents/x86_64 agent; install $ROOT/plugins/heap/libraries/x86_64.so heap.so
         mkfifo link; ./agent heap $HERE/heap.so $$ --interval 0 >link & exec 3<link
         until [ -S heap.so.socket ]; do sleep 0.01; done
         LD_PRELOAD=$HERE/heap.so {PYTHON}; kill $!; cat <&3 >heap.data"
    ));
    assert!(sandbox.bytes("heap.data").len() > 256 << 10);
    let [direct, delayed] = ["c", "heap.data"].map(|input| sandbox.report(&format!("--event allocations -i {input}")));
    assert!(number(&direct["events"][0]["period"]).abs_diff(number(&delayed["events"][0]["period"])) < 100);
    assert!(items(&delayed["findings"]).all(|finding| finding["severity"] != "warning"), "{}", delayed["findings"]);
}

#[test]
fn exact_totals_of_cpython_are_heaptracks() {
    let sandbox = Sandbox::new().env("PYTHONMALLOC", "malloc").env("PYTHONHASHSEED", "0");
    record(&sandbox, &format!("--exact -- {PYTHON}"));
    sandbox.sh(&format!("heaptrack -o peer {PYTHON} >/dev/null"));
    let of_peer = |cost: &str| {
        let print =
            format!("heaptrack_print --disable-builtin-suppressions --flamegraph-cost-type {cost} -F folded peer.*");
        sandbox.sh(&format!("{print} >/dev/null"));
        weight(&sandbox.read("folded"), "") as f64
    };
    for (event, cost) in [("allocations", "allocations"), ("leaked", "leaked"), ("peak", "peak")] {
        let ours = weight(&sandbox.heap(event), "") as f64;
        // heaptrack brings libstdc++ with it, and counts that library's reserve for exceptions.
        let theirs = of_peer(cost) - if event == "peak" { 72_704.0 } else { 0.0 };
        assert!((ours / theirs - 1.0).abs() < 0.01, "{event}: {ours} against {theirs}");
    }
}
