//! Go's and gperftools' profiles, against pprof.

use crate::support::{user::User, *};
use std::collections::BTreeMap;

/// What pprof gives each innermost function, in bytes, nanoseconds or a count.
fn pprofs_weights(sandbox: &Sandbox, program: &str, file: &str, event: &str) -> BTreeMap<String, u64> {
    let unit = match event {
        "delay" => "-unit=ns",
        _ if event.ends_with("space") => "-unit=B",
        _ => "",
    };
    let top =
        sandbox.sh(&format!("go tool pprof -top -nodefraction=0 -sample_index={event} {unit} {program} {file}")).out;
    let mut weights = BTreeMap::new();
    for row in top.lines().skip_while(|line| !line.contains("flat%")).skip(1) {
        let columns: Vec<&str> = row.split_whitespace().collect();
        let flat: u64 = columns[0].trim_end_matches(char::is_alphabetic).parse().unwrap();
        *weights.entry(columns.get(5).unwrap_or(&"").to_string()).or_default() += flat;
    }
    weights
}

/// The file's total and the weight of `functions` must be pprof's, to the byte.
#[track_caller]
fn assert_as_pprof(sandbox: &Sandbox, user: User, program: &str, file: &str, event: &str, functions: &[&str]) {
    let expected = pprofs_weights(sandbox, program, file, event);
    let read = format!("tracehost run folded -v --symfs / --weight period --event {event} -i {file}");
    let ran = sandbox.start_as(user, &read).finish().ok();
    assert!(!ran.err.contains("not understood") && !ran.err.contains("cut short"), "{ran:?}");
    assert_eq!(weight(&ran.out, ""), expected.values().sum::<u64>(), "{file} {event}");
    for function in functions {
        assert!(expected[*function] > 0, "{file} {event} {function}: {expected:?}");
        assert_eq!(weight(&ran.out, &format!(";{function} ")), expected[*function], "{file} {event} {function}");
    }
}

/// Our name for a heap's event must give what its recorded name does, to filters and to metrics.
#[track_caller]
fn assert_has_our_name(sandbox: &Sandbox, file: &str, recorded: &str, ours: &str) {
    let folded = |event: &str| sandbox.run(&format!("run folded --weight period --event {event} -i {file}")).ok();
    let by_our_name = folded(ours);
    assert!(!by_our_name.out.is_empty() && !by_our_name.err.contains("--event"), "{by_our_name:?}");
    assert_eq!(by_our_name.out, folded(recorded).out, "{file} {ours}");
    sandbox.run(&format!("run diff --metric {ours} -i {file} -i {file}")).ok().prints(ours);
}

/// The bytes that `main.churn` allocated, and their standard error.
fn churn_with_error(sandbox: &Sandbox, file: &str) -> [u64; 2] {
    let sql = "select sum(period) as bytes, sum(period * number) as variance from samples join labels using (labels_id)
        where key = 'dispersion' and stack_has(stack_id, 'main.churn')";
    let sums = &sandbox.rows(sql, &format!("--event allocated -i {file}"))[0];
    [number(&sums[0]), number(&sums[1]).isqrt()]
}

#[test]
fn gos_profiles_have_pprofs_values() {
    let sandbox = Sandbox::new();
    sandbox.sh("go build -o profiles $ROOT/tests/programs/profiles.go; ./profiles");
    for user in [User::Root, User::Ordinary] {
        for (file, event, functions) in [
            ("heap.txt", "inuse_space", &["main.keep"][..]),
            ("heap.txt", "inuse_objects", &["main.keep"]),
            ("heap.txt", "alloc_space", &["main.keep", "main.churn"]),
            ("heap.txt", "alloc_objects", &["main.keep", "main.churn"]),
            ("goroutine.txt", "goroutine", &[]),
            ("mutex.txt", "delay", &[]),
            ("mutex.txt", "contentions", &[]),
            ("block.txt", "delay", &["sync.(*WaitGroup).Wait"]),
        ] {
            assert_as_pprof(&sandbox, user, "profiles", file, event, functions);
        }
    }
    assert_as_pprof(&sandbox, User::Root, "profiles", "heap.pb.gz", "alloc_space", &["main.keep", "main.churn"]);
    sandbox.run("run pprof -i heap.pb.gz -o again.pb.gz").ok();
    for file in ["heap.txt", "heap.pb.gz", "again.pb.gz"] {
        assert_has_our_name(&sandbox, file, "inuse_space", "leaked");
        assert_has_our_name(&sandbox, file, "alloc_objects", "allocations");
        // 50,000 blocks of 512 bytes, sampled once in 16,384 bytes, have an error of 643,000.
        let [bytes, error] = churn_with_error(&sandbox, file);
        assert!(
            (580_000..710_000).contains(&error) && bytes.abs_diff(25_600_000) < 6 * error,
            "{file}: {bytes} {error}"
        );
    }
    sandbox.run("run from-pprof --tag-root pool + folded -i goroutine.txt").ok().prints("pool=idlers;main.idle 7\n");
    // pprof refuses this one, for its stacks that have no address.
    let threads = sandbox.run("run folded -i threadcreate.txt").ok().out;
    let first_line = format!("threadcreate profile: total {}\n", weight(&threads, ""));
    assert!(sandbox.read("threadcreate.txt").starts_with(&first_line), "{threads}");
    let annotate = "run annotate main.keep --source $ROOT/tests/programs -i heap.txt";
    sandbox.run(annotate).ok().prints("kept = append(kept, make([]byte, 3000))");
}

#[test]
fn gperftools_heap_profiles_have_pprofs_values_and_the_programs_names() {
    let sandbox = Sandbox::new();
    sandbox.sh("c++ -O1 -g -o allocates $ROOT/tests/programs/allocates.cpp -ltcmalloc
         HEAPPROFILE=exact ./allocates
         TCMALLOC_SAMPLE_PARAMETER=65536 ./allocates sample growth");
    for user in [User::Root, User::Ordinary] {
        for (file, event, functions) in [
            ("exact.0001.heap", "inuse_space", &["keep"][..]),
            ("exact.0001.heap", "alloc_space", &["keep", "churn"]),
            ("exact.0001.heap", "alloc_objects", &["keep", "churn"]),
            // pprof leaves these in tcmalloc, whose inner functions have no symbols here.
            ("sample", "space", &[]),
            ("sample", "objects", &[]),
            ("growth", "space", &[]),
        ] {
            assert_as_pprof(&sandbox, user, "allocates", file, event, functions);
        }
    }
    sandbox.run("run folded --symfs / -i exact.0001.heap").ok().prints("main;keep 8000000\n");
    assert_has_our_name(&sandbox, "exact.0001.heap", "alloc_space", "allocated");
    assert_has_our_name(&sandbox, "sample", "space", "leaked");
    sandbox.run("run folded --event leaked -i growth").ends(0, "--event leaked matches");
    for file in ["sample", "growth"] {
        let kept = weight(&sandbox.run(&format!("run folded --symfs / -i {file}")).ok().out, "main;keep ");
        assert!((4_000_000..12_000_000).contains(&kept), "{file}: {kept}");
    }
}
