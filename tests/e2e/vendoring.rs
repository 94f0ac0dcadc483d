//! The vendor folder follows the lock, and `--locked` checks all of it.

use crate::{EXAMPLE, support::*};

const REPORT: &str = "run report --locked --offline -i $ROOT/tests/frozen/capture";

/// An exporter outside the project, under this name and version.
fn make(sandbox: &Sandbox, name: &str, version: &str) {
    sandbox.variant("tests/frozen/top.wasm", &format!("built/{name}.wasm"), |text| {
        text.replace("name = \"top\"\nversion = \"0.1.0\"", &format!("name = \"{name}\"\nversion = \"{version}\""))
    });
}

/// Runs tracehost on another machine, which has only the project's own files.
fn in_a_clone(sandbox: &Sandbox, line: &str) -> Ran {
    let clone = Sandbox::new();
    let vendored = sandbox.list("v").into_iter().map(|name| format!("v/{name}"));
    for file in vendored.chain(["tracehost.toml".into(), "tracehost.lock".into()]) {
        clone.write(&file, sandbox.bytes(&file));
    }
    clone.run(line)
}

#[test]
fn add_update_remove_and_a_run_that_moves_a_pin_keep_a_clean_clone_working() {
    let sandbox = Sandbox::new();
    let assert_in_step = |files: &[&str]| {
        assert_eq!(sandbox.list("v"), [files, &["z-notes"]].concat());
        in_a_clone(&sandbox, &format!("run folded --locked --offline {EXAMPLE}")).ok();
    };
    make(&sandbox, "one", "1.0.0");
    make(&sandbox, "two", "1.0.0");
    sandbox.write("v/z-notes", "mine");
    sandbox.run("add --path built/one.wasm").ok();
    sandbox.run("fetch --vendor v").ok();
    sandbox.run("add --path built/two.wasm").ok();
    assert_in_step(&["one-1.0.0.wasm", "two-1.0.0.wasm"]);
    make(&sandbox, "one", "1.1.0");
    sandbox.run("update").ok();
    assert_in_step(&["one-1.1.0.wasm", "two-1.0.0.wasm"]);
    make(&sandbox, "two", "2.0.0");
    sandbox.run(&format!("run two {EXAMPLE}")).ok();
    assert_in_step(&["one-1.1.0.wasm", "two-2.0.0.wasm"]);
    sandbox.write("v/two-2.0.0.wasm", "stale");
    sandbox.run("remove one").ok();
    assert_in_step(&["two-2.0.0.wasm"]);
}

#[test]
fn a_plugins_own_file_is_never_removed_from_the_vendor_folder() {
    let sandbox = Sandbox::new();
    make(&sandbox, "one", "1.0.0");
    sandbox.write("v/one-1.0.0.wasm", sandbox.bytes("built/one.wasm"));
    for line in ["add --path v/one-1.0.0.wasm", "fetch --vendor v", "remove one"] {
        sandbox.run(line).ok();
    }
    assert_eq!(sandbox.list("v"), ["one-1.0.0.wasm"]);
}

#[test]
fn locked_fails_on_a_pin_that_differs_or_is_missing_though_the_run_does_not_name_it() {
    let sandbox = Sandbox::new();
    let decoder = std::fs::read(root().join("tests/frozen/acme-counter.wasm")).unwrap();
    sandbox.write("built/acme.wasm", &decoder).run("add --path built/acme.wasm --yes").ok();
    sandbox.run("fetch --vendor v").ok();
    std::fs::remove_file(sandbox.path("built/acme.wasm")).unwrap();
    sandbox.run(REPORT).ok().prints("uevent_seqnum");

    let mut changed = decoder.clone();
    changed[decoder.len() / 2] ^= 1;
    sandbox.write("v/acme-counter-1.0.0.wasm", changed);
    let by_path = format!("run $ROOT/tests/frozen/top.wasm --locked {EXAMPLE}");
    let lines = [REPORT, &format!("run folded --locked {EXAMPLE}"), &by_path, "fetch --locked"];
    for line in lines {
        assert_eq!(sandbox.run(line).ends(1, "v/acme-counter-1.0.0.wasm has sha256").out, "");
    }
    let unlocked = sandbox.run(&REPORT.replace("--locked", "")).ends(1, "has sha256").prints("samples");
    assert!(!unlocked.err.contains("add the plugin"), "{unlocked:?}");

    std::fs::remove_file(sandbox.path("v/acme-counter-1.0.0.wasm")).unwrap();
    for line in lines {
        sandbox.run(line).ends(1, "v/acme-counter-1.0.0.wasm is missing").ends(1, "tracehost fetch --vendor v");
    }
    sandbox.run("fetch --vendor v --locked --offline").ok();
    sandbox.run(REPORT).ok().prints("uevent_seqnum");
}
