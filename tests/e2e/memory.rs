//! docs/memory.md, and what every exporter makes of a heap profile.

use crate::support::{totals::items, *};

/// `examples/sessions.c 3000`, as version 1 of the format has it. It has no binaries.
const RECORDING: &str = "$ROOT/tests/recordings/heap/sessions.data";

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[test]
fn the_manual_can_be_followed_to_the_leaks_line_and_to_a_gate() {
    let page = std::fs::read_to_string(root().join("docs/memory.md")).unwrap();
    let blocks = Vec::from_iter(page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()));
    let [record, lines, growth, gate] = blocks[..] else { panic!("the page has other commands: {blocks:?}") };
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir examples; cp $ROOT/examples/sessions.c examples");

    let recorded = sandbox.sh(record);
    assert_eq!(recorded.err.matches("allocations were sampled").count(), 1, "{}", recorded.err);
    let report = recorded.out;
    let first_site = |event: &str| report.split(&format!("\n{event}: ")).nth(1).unwrap().lines().nth(3).unwrap();
    for (event, line) in [("peak", 11), ("leaked", 25), ("allocations", 18), ("short-lived", 18)] {
        assert!(first_site(event).ends_with(&format!(" sessions.c:{line}")), "{event}: {report}");
    }
    assert!(sandbox.read("flamegraph.svg").contains("load_index"));
    let leaked = weight(&sandbox.heap("leaked"), ";open_session ");
    assert!(leaked.abs_diff(15_000 * 800) < 1_000_000, "{leaked}");

    let annotated = sandbox.sh(lines).out;
    assert!(annotated.lines().any(|line| line.contains("100.00%") && line.contains("calloc(1, 800)")), "{annotated}");
    sandbox.sh(growth).prints("open_session");
    let failed = Running::start(sandbox.program("sh").args(["-c", gate])).finish();
    failed.ends(1, "leaked").prints("open_session");
    sandbox.sh(&gate.replace("leaked", "peak"));
}

#[test]
fn every_exporter_has_each_event() {
    let sandbox = Sandbox::new();
    let report = sandbox.report(&format!("-i {RECORDING}"));
    let totals = Vec::from_iter(
        items(&report["events"]).map(|event| (event["name"].as_str().unwrap(), number(&event["period"]))),
    );
    let allocated = (32 << 20) + 3000 * (50 * 48 + 800);
    let expected = [
        ("peak", 32 << 20),
        ("leaked", 1500 * 800),
        ("allocated", allocated),
        ("allocations", 153_001),
        ("short-lived", 151_501),
    ];
    assert_eq!(totals, expected);
    for (event, total) in expected {
        let input = format!("--event {event} -i {RECORDING}");
        assert_eq!(weight(&sandbox.run(&format!("run folded {input}")).ok().out, ""), total);
        assert_eq!(sandbox.rows("SELECT sum(period) FROM samples", &input)[0][0].as_f64(), Some(total as f64));
    }
    // These can be read again.
    for exporter in ["pprof", "speedscope", "firefox", "perfetto"] {
        sandbox.run(&format!("run {exporter} --event leaked -i {RECORDING} -o out --force")).ok();
        assert_eq!(sandbox.report("-i out")["events"][0]["period"], 1500 * 800, "{exporter}");
    }
    sandbox.run(&format!("run flamegraph + html + chrome-json + parquet + annotate -i {RECORDING}")).ok();
}

#[test]
fn a_recording_that_is_cut_says_so_and_no_damage_does_harm() {
    let sandbox = Sandbox::new();
    let whole = std::fs::read(RECORDING.replace("$ROOT", &root().to_string_lossy())).unwrap();
    sandbox.write("cut", &whole[..whole.len() - 30]).run("run report -i cut").ends(0, "heap recording is cut short");
    sandbox.write("later", b"THHEAP\0\x02").run("run report -i later").ends(1, "of a later tracehost");
    damage(&sandbox, &whole, "heap.data", "run report -i heap.data", 33, 20);
}
