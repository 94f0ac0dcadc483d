use crate::{EXAMPLE, registry::Registry, support::*};

/// A sandbox that can build plugins, with whichever Rust `cargo xtask plugins` uses.
pub fn workshop(name: &str) -> Sandbox {
    let target = root().join("target/authoring").join(name);
    let sandbox = Sandbox::new().env("CARGO_TARGET_DIR", &target.to_string_lossy());
    match std::fs::read_to_string(root().join("target/wasm-rustc")) {
        Ok(rustc) => sandbox.env("RUSTC", &rustc),
        Err(_) => sandbox,
    }
}

/// The tutorial's shell commands, up to the heading `until` and from it on.
fn tutorial(until: &str) -> [String; 2] {
    let text = std::fs::read_to_string(root().join("docs/writing-a-plugin.md")).unwrap();
    let commands = |text: &str| text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    <[&str; 2]>::from(text.split_once(until).unwrap()).map(commands)
}

#[test]
fn by_the_tutorial_a_vendor_publishes_a_lab_pins_and_a_job_with_no_network_runs_those_bytes() {
    let sandbox = workshop("rust");
    let registry = Registry::start(&sandbox, false);
    let [online, offline] =
        tutorial("## Run it in CI").map(|text| text.replace("registry.example.com", &registry.address));
    sandbox.sh(&format!("TRACEHOST_SOURCE=$ROOT\n{online}")).prints("test result: ok. 1 passed");
    drop(registry);
    let job = format!("export TRACEHOST_HOME=$HERE/job; cd lab\n{offline}");
    Running::start(sandbox.program("unshare").args(["--net", "bash", "-ec", &job])).finish().ok();
    assert!(sandbox.read("lab/nightly/meminfo-after.txt").contains("MemFree"));
    let digest = sandbox.sh("sha256sum acme-mem/acme-mem.wasm").out;
    assert_eq!(sandbox.json("lab/nightly/capture.json")["plugins"][0]["sha256"], digest[..64]);

    sandbox.sh("tracehost new hottest --exporter --sdk-path $ROOT; cd hottest; cargo test; tracehost build");
    let hottest = || sandbox.run(&format!("run hottest/hottest.wasm {EXAMPLE}")).ok().prints("checksum").out;
    let through_the_view = hottest();
    // What `new` wrote in an earlier release still passes its test, and gets the same answer.
    sandbox.sh("cd hottest; cp $ROOT/tests/frozen/6716cc5-exporter.rs src/lib.rs; cargo test; tracehost build");
    assert_eq!(hottest(), through_the_view);

    sandbox.sh(
        "cd $ROOT/examples/acme-counter; cargo test --locked; tracehost build --locked -o $HERE/acme.wasm; cd $HERE
         tracehost grant acme.wasm --local --yes",
    );
    sandbox.run("run acme.wasm + report -- sleep 0.5").ok().prints("/sys/kernel/uevent_seqnum");

    sandbox
        .sh("cd $ROOT/examples/acme-tree; cargo test --locked; tracehost build --locked -o $HERE/tree.wasm; cd $HERE
         tracehost grant tree.wasm --local --yes");
    sandbox.run("run tree.wasm + folded -- sh -c 'timeout 9 sleep 1; true'").ok().prints("sh;timeout;sleep ");
}

#[test]
fn a_missing_wasm_target_gets_the_command_that_adds_it() {
    let sandbox = Sandbox::new().env("RUSTC", "false");
    sandbox.run("new mine --exporter --sdk-git https://example.com/tracehost.git").ok();
    sandbox.run("build --manifest mine/plugin.toml").ends(1, "rustup target add wasm32-unknown-unknown");
}

#[test]
fn the_python_exporter_runs_through_wasi_and_agrees_with_the_rust_one() {
    let sandbox = Sandbox::new();
    sandbox.sh("cp -r $ROOT/examples/python-top/* .; sh build.sh; mypy --strict --cache-dir /dev/null top.py");
    let top = |plugin: &str| sandbox.run(&format!("run {plugin} --top 2 {EXAMPLE}")).ok().prints("checksum").out;
    assert_eq!(top("python-top.wasm"), top("$ROOT/tests/frozen/top.wasm"));
}

#[test]
fn wasi_gives_clocks_and_randomness_and_no_file_socket_or_environment() {
    let sandbox = Sandbox::new().env("SECRET", "kept");
    sandbox.sh("cp -r $ROOT/examples/python-top/* .; cp $ROOT/tests/tools/wasi_probe.py top.py; sh build.sh");
    let probe = |case: u32| sandbox.run(&format!("run python-top.wasm --top {case} {EXAMPLE}"));
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    let found = probe(3).json();
    for file_action in ["read", "write", "list"] {
        assert_eq!(found[file_action], "FileNotFoundError");
    }
    assert_eq!([&found["tcp"], &found["udp"]], ["PermissionError"; 2]);
    assert_eq!(found["input"], "");
    assert!(found["environment"].get("SECRET").is_none());
    assert_ne!(found["random"][0], found["random"][1]);
    assert!((before..=now()).contains(&number(&found["time"])));
    assert!(number(&found["elapsed"]) > 0);
    probe(1).ends(1, "use `context.sleep`");
    let raised = probe(2);
    assert!(raised.status == Some(1) && raised.err.contains("ValueError: of its own making"), "{raised:?}");
}
