use crate::{
    EXAMPLE,
    support::{hostile::*, perf_data::*, totals::*, *},
};
use serde_json::Value;

#[test]
fn the_example_unwinds_to_main_through_inlined_frames_with_their_lines() {
    let sandbox = Sandbox::new();
    let folded = sandbox.run(&format!("run folded --annotate {EXAMPLE}")).ends(0, "").out;
    assert_eq!(weight(&folded, "demo;_start;main"), weight(&folded, ""));
    assert!(
        weight(&folded, "main;paint;layout;checksum") > 0
            && weight(&folded, "main;paint;layout;measure_[i]") > 0
            && weight(&folded, "main;parse;parse;parse;tokenize") > 0,
        "{folded}"
    );
    sandbox
        .run(&format!("run report --sort symbol,srcline {EXAMPLE}"))
        .prints("demo.c:15")
        .prints("sched_switch")
        .prints("Longest wake-up delays");
    sandbox.run(&format!("run report --callers --symbol checksum {EXAMPLE}")).prints("layout").prints("paint");
}

#[test]
fn every_exporter_holds_as_many_samples_as_report_says() {
    assert!(assert_all_agree(&Sandbox::new(), EXAMPLE) > 100);
}

#[test]
fn filters_split_the_samples_exactly() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"one")
        .samples(&[1], 10)
        .thread(1, 2, b"two")
        .samples(&[1], 20)
        .thread(3, 3, b"two")
        .samples(&[1], 40);
    sandbox.write("perf.data", perf.bytes());
    for (filter, count) in [
        ("", 70),
        ("--pid 1", 30),
        ("--tid 2,3", 60),
        ("--comm two --pid 1", 20),
        ("--time ..15ms", 15),
        ("--time 0.015..", 55),
        ("--event cycles", 70),
        ("--event other", 0),
        ("-i perf.data", 140),
    ] {
        assert_eq!(sandbox.report(&format!("-i perf.data {filter}"))["samples"], count, "{filter}");
    }
}

#[test]
fn hostile_names_stay_text_in_every_format() {
    let sandbox = Sandbox::new();
    write_hostile(&sandbox);
    assert_eq!(assert_all_agree(&sandbox, "-i hostile.data --symfs ."), 15);
    let folded = sandbox.read("out.folded");
    let has_two_frames = |line: &str| line.split(';').filter(|part| *part != "[truncated]").count() == 3;
    assert!(folded.lines().count() == 5 && folded.lines().all(has_two_frames), "{folded}");
    let frames = sandbox.json("out.speedscope")["shared"]["frames"].clone();
    assert!(
        HOSTILE.iter().all(|name| frames
            .as_array()
            .unwrap()
            .iter()
            .any(|frame| frame["name"] == *String::from_utf8_lossy(name))),
        "{frames}"
    );
    for page in ["out.html", "out.flamegraph"] {
        assert!(!sandbox.read(page).contains("<script>document.title") && !sandbox.read(page).contains('\x1b'));
    }
    assert!(!sandbox.run("run report --sort comm,symbol -i hostile.data --symfs .").ok().out.contains('\x1b'));
}

#[test]
fn an_exporter_with_nothing_to_write_names_one_that_fits() {
    let sandbox = Sandbox::new();
    sandbox.run("run pprof -i $ROOT/examples/capture/trace.dat").ends(1, "has no samples").ends(1, "`perfetto`");
    assert_eq!(sandbox.list("."), ["home", "tmp"]);
}

#[test]
fn diff_fails_only_for_a_growth_beyond_both_the_limit_and_the_noise() {
    let sandbox = Sandbox::new();
    sandbox.write("perf-1.map", "1000 10 steady\n1010 10 hot\n");
    for (name, steady, hot) in [("base", 8000, 2000), ("twice", 16100, 3900), ("worse", 7000, 3000), ("few", 14, 6)] {
        sandbox.write(
            name,
            PerfData::default()
                .thread(1, 1, b"app")
                .map(0x1000, 0x100, 0, "//anon")
                .samples(&[0x1000], steady)
                .samples(&[0x1010], hot)
                .bytes(),
        );
    }
    let diff = |after: &str| sandbox.run(&format!("run diff --symfs . -i base -i {after}"));
    diff("worse --fail-above 5%").ends(1, "hot grew from 20.00% to 30.00%").prints("+10.00");
    for passing in ["twice --fail-above 0%", "few --fail-above 5%", "worse --fail-above 11%", "worse"].iter() {
        drop(diff(passing).ok());
    }
    assert_eq!(diff("worse --format json").json()["rows"][0]["after"]["samples"], 3000);
    diff("worse --format svg").ok().prints("<svg").prints("hot");
    sandbox.run("run diff -i base").ends(2, "two inputs");
}

#[test]
fn a_dctv_file_states_its_footers_length_and_reads_back_whole() {
    let sandbox = Sandbox::new();
    let events = sandbox.report(&format!("+ dctv {EXAMPLE}"))["trace_events"].clone();
    let text = sandbox.read("trace.dctv");
    let header = text.lines().next().unwrap();
    assert_eq!(header.len(), "# DCTV INCOMPLETE TRACE".len());
    let footer = &text[text.len() - header["# DCTV".len()..].trim().parse::<usize>().unwrap()..];
    let footer: Value = serde_json::from_str(footer.strip_prefix("# ").unwrap()).unwrap();
    assert_eq!(
        (&footer["version"], &footer["enabled_events"]),
        (&"dctv-1".into(), &["sched_switch", "sched_waking"].into())
    );
    assert!(
        footer["snapshots"][1].as_str().unwrap().contains("demo")
            && footer["kernel_version"].as_str().unwrap().starts_with("Linux")
    );
    assert_eq!(sandbox.report("-i trace.dctv")["trace_events"], events);
}

#[cfg(unix)]
#[test]
fn a_viewers_site_gets_that_one_file_from_loopback() {
    use std::io::{Read, Write};
    let sandbox = Sandbox::new().env("BROWSER", "true");
    let running =
        sandbox.start(&format!("run firefox -o p.gz --open {EXAMPLE}")).until("p.gz\n     Opening").until("from-url");
    let url =
        running.log(1).rsplit_once("from-url/http%3A%2F%2F").unwrap().1.trim().replace("%3A", ":").replace("%2F", "/");
    let (address, route) = url.split_at(url.find('/').unwrap());
    let get = |route: &str| {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let mut reply = Vec::new();
        stream
            .write_all(format!("GET {route} HTTP/1.1\r\n\r\n").as_bytes())
            .and_then(|()| stream.read_to_end(&mut reply))
            .unwrap();
        reply
    };
    assert!(address.starts_with("127.0.0.1:") && get("/p.gz").starts_with(b"HTTP/1.1 404"));
    let reply = get(route);
    assert!(
        reply.ends_with(&sandbox.bytes("p.gz"))
            && String::from_utf8_lossy(&reply).contains("Allow-Origin: https://profiler.firefox.com\r")
    );
    running.finish().ok();
}
