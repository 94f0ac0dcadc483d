//! Which reader or decoder a file goes to, and what is said of one that none reads.

use crate::{
    perfetto::{message, packet},
    support::{perf_data::*, *},
};

const SLICE: &str = r#"{"ph":"X","name":"work","pid":1,"tid":1,"ts":0,"dur":5}"#;

#[test]
fn a_known_format_that_is_not_read_is_named() {
    let etw = [vec![0, 0, 1, 0], vec![0; 68], vec![2, 0, 2, 0xc0, 0x86, 1, 0, 0], vec![0; 200]].concat();
    let cases: [(&[u8], &str); 8] = [
        (b"JAVA PROFILE 1.0.2\0\0\0\0\x08", "hprof"),
        (b"{\"dhatFileVersion\":2\n,\"mode\":\"heap\"}", "DHAT"),
        (b"v8-version,11,3,244,8,0\ntick,0x1,2;3 4\n", "v8.log"),
        (b"\xef\xbb\xbf{\n \"snapshot\":{\"meta\":{}},\"nodes\":[],\"samples\":[]}", "heap snapshot"),
        (b"Weight\tSelf Weight\t\tSymbol Name\r\n4 s 100%\t0 s\t \tmain;x 1\r\n", "Instruments"),
        (b"<?xml version=\"1.0\"?>\n<trace-query-result>\n", "Instruments"),
        (b"desc: (none)\ncmd: app\ntime_unit: i\n", "Massif"),
        (&etw, "ETW"),
    ];
    let sandbox = Sandbox::new();
    for (bytes, name) in cases {
        sandbox.write("in", bytes).run("run report -i in").ends(1, name);
    }
    sandbox.write("app.trace/form.template", "bplist00").write("app.trace/instrument_data/1", "");
    sandbox.run("run report -i app.trace").ends(1, "Instruments");
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("app.trace", sandbox.path("app.trace")).unwrap();
    sandbox.write("in", archive.into_inner().unwrap()).run("run report -i in").ends(1, "Instruments");
}

#[test]
fn json_is_known_by_its_keys_wherever_they_are_and_not_by_what_it_mentions() {
    let sandbox = Sandbox::new();
    let about = format!(r#""cpuInfo":{{"vendor":"intel-pt","nodes":1}},"about":"{}""#, "traceEvents ".repeat(30_000));
    sandbox
        .write("in", format!(r#"{{{about},"traceEvents":[{SLICE}]}}"#))
        .run("run folded -i in")
        .ok()
        .prints("work 5000");
    sandbox.write("in", format!("{SLICE}\n{SLICE}\n")).run("run report -i in").ok().prints("2 slices");
    let frames = r#""shared":{"frames":[{"name":"traceEvents"},{"name":"cpuInfo"}]}"#;
    let profiles = r#""profiles":[{"type":"sampled","name":"","unit":"none","samples":[[0,1]],"weights":[3]}]"#;
    sandbox
        .write("in", format!("{{{frames},{profiles}}}"))
        .run("run folded -i in")
        .ok()
        .prints("traceEvents;cpuInfo 3");
    sandbox.write("in", format!("{{{about}}}")).run("run report -i in").ends(1, "JSON that is of no format");
}

/// A decoder of folded stacks under another name, with these lines in the place of its `probe`.
fn install_decoder(sandbox: &Sandbox, name: &str, claim: &str) {
    sandbox.variant("host/packages/builtin/from-folded.wasm", "decoder.wasm", |manifest| {
        manifest.replace("from-folded", name).replace("probe = true", claim)
    });
    sandbox.run("install -q --path decoder.wasm").ok();
}

#[test]
fn only_the_decoder_that_a_file_needs_is_loaded_and_the_users_comes_first() {
    let sandbox = Sandbox::new();
    install_decoder(&sandbox, "acme-keys", r#"json-keys = [["traceEvents", "acme"]]"#);
    let loaded = |input: &str| {
        let steps = sandbox.run(&format!("run report -v -i {input}")).err;
        let names = steps.split("load{plugin=\"").skip(1).map(|rest| rest.split('"').next().unwrap().to_string());
        names.filter(|name| name != "report").collect::<Vec<_>>()
    };
    sandbox.write("plain", format!(r#"{{"traceEvents":[{SLICE}]}}"#));
    sandbox.write("acme", format!(r#"{{"traceEvents":[{SLICE}],"acme":1}}"#));
    assert_eq!(loaded("plain"), ["from-chrome-json"]);
    assert_eq!(loaded("acme"), ["acme-keys"]);
    install_decoder(&sandbox, "acme-probe", "probe = true");
    assert_eq!(loaded("plain"), ["acme-probe", "from-chrome-json"]);
    for input in ["$ROOT/examples/capture/perf.data", "$ROOT/examples/capture"] {
        assert_eq!(loaded(input), [""; 0], "{input}");
    }
}

#[test]
fn a_recording_says_what_it_holds_that_is_not_read() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::intel_pt(Buffers::PerThread, Side::User);
    perf.thread(1, 1, b"app").aux(None, &[0; 64]);
    sandbox.write("in", perf.bytes()).run("run report -i in").ends(0, "its Intel PT trace of 64 bytes is not decoded");
    let bundled = sandbox.run("run intel-pt-bundle -o bundle -i in").ok();
    assert!(!bundled.err.contains("not decoded"), "{bundled:?}");

    let heap_graph = packet(&[message(56, &[])]);
    sandbox.write("in", heap_graph.repeat(3)).run("run report -i in").ends(0, "packets of Java heap graphs: 3");
    sandbox.write("in", r#"[{"ph":"v","ts":1,"pid":1}]"#).run("run report -i in").ends(0, "memory dumps: 1");
}
