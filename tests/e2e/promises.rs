//! What was built against, or stored by, a release keeps working. Nothing in tests/frozen is ever made again.

use crate::support::*;

fn frozen(name: &str) -> Vec<u8> {
    std::fs::read(root().join("tests/frozen").join(name)).unwrap()
}

fn copy_first_project(sandbox: &Sandbox) {
    for name in ["tracehost.toml", "tracehost.lock", "top.wasm"] {
        sandbox.write(name, frozen(name));
    }
    sandbox.write("vendor/acme-counter-1.0.0.wasm", frozen("acme-counter.wasm"));
}

#[test]
fn an_exporter_built_for_api_1_0_still_runs() {
    let ran = Sandbox::new().run("run $ROOT/tests/frozen/top.wasm --top 2 -i $ROOT/examples/capture").ok();
    assert!(ran.out.lines().count() == 2 && ran.out.contains("\tchecksum\n"), "{ran:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_collector_built_for_api_1_0_still_records_and_its_own_format_reaches_every_exporter() {
    let sandbox = Sandbox::new();
    sandbox.run("install --path $ROOT/tests/frozen/acme-counter.wasm --yes").ok();
    sandbox.run("grant acme-counter --local --yes").ok();
    let wait = "until [ $(cat c/counter.acme* | wc -c) -gt 60 ]; do sleep 0.05; done";
    sandbox
        .run(&format!("run acme-counter --counter /sys/devices/system/cpu/kernel_max -o c + report -- sh -c '{wait}'"))
        .ok()
        .prints("/sys/devices/system/cpu/kernel_max");
    sandbox.run("run chrome-json -o - -i c").ok().prints("\"ph\":\"C\",\"name\":\"/sys/devices");
    sandbox.run("run perfetto -o - -i c/counter.acme").ok().prints("kernel_max");
    sandbox.run("uninstall acme-counter").ok();
    sandbox.run("run report -i c").ends(1, "add the plugin `acme-counter`");
}

#[test]
fn a_project_and_a_capture_of_format_1_still_open_whole() {
    let sandbox = Sandbox::new();
    copy_first_project(&sandbox);
    sandbox.run("fetch --locked --offline").ends(0, "2 pinned");
    sandbox.run("show --locked --offline -i $ROOT/tests/frozen/capture").ok().prints("/sys/kernel/uevent_seqnum");
    sandbox
        .write("c/capture.json", "{\"version\": 2, \"artifacts\": 0}")
        .run("run report -i c")
        .ends(1, "install a newer tracehost");
}

/// The entries of a lock that are not of built-in plugins.
fn others_pins(lock: &str) -> Vec<&str> {
    lock.split("[[plugin]]").skip(1).filter(|pin| !pin.contains("\"builtin\"")).map(str::trim).collect()
}

/// A project of an earlier release, which pins `folded` and vendors `acme-counter`, opens and then moves to this one.
#[track_caller]
fn assert_migrates(sandbox: &Sandbox) {
    let old = sandbox.read("tracehost.lock");
    let run = "run folded + report --offline -i $ROOT/tests/frozen/capture";
    let locked = format!("{run} --locked");
    sandbox.run(run).ends(0, "pins tracehost 0.1.0").prints("demo;tokenize 17").prints("uevent_seqnum");
    sandbox.run("info folded").ok().prints(&Sandbox::new().run("info folded").out[..12]);
    sandbox.run(&locked).ends(1, "install tracehost 0.1.0").ends(1, "tracehost update");
    assert_eq!(sandbox.read("tracehost.lock"), old);
    sandbox.run("update tracehost --offline").ends(0, "tracehost 0.1.0 -> tracehost 0.2");
    assert!(!others_pins(&old).is_empty());
    assert_eq!(others_pins(&sandbox.read("tracehost.lock")), others_pins(&old));
    assert!(sandbox.read("tracehost.toml").contains("tracehost = \"0.2\""));
    std::fs::remove_dir_all(sandbox.path("home/store")).unwrap();
    sandbox.run(&locked).ok().prints("demo;tokenize 17").prints("uevent_seqnum");
}

#[test]
fn a_project_of_the_first_release_moves_to_this_host() {
    let sandbox = Sandbox::new();
    let digest = "3ada062d3982d745ff0f589bd26a1e6643d6e3e3295e587b918080cfa8d28c7e";
    let pin = format!(
        "name = \"folded\"\nversion = \"0.1.0\"\nsource = \"builtin\"\nhost = \"0.1.0\"\nsha256 = \"{digest}\"\n"
    );
    copy_first_project(&sandbox);
    sandbox.write("tracehost.toml", sandbox.read("tracehost.toml") + "folded = \"0.1.0\"\n");
    sandbox.write("tracehost.lock", format!("{}\n[[plugin]]\n{pin}", sandbox.read("tracehost.lock")));
    assert_migrates(&sandbox);
}

#[test]
fn a_project_of_the_second_release_moves_to_this_host_and_no_longer_vendors_built_ins() {
    let sandbox = Sandbox::new();
    for file in ["tracehost.toml", "tracehost.lock", "plugins/acme-counter-1.0.0.wasm", "plugins/folded-0.1.1.wasm"] {
        sandbox.write(file, frozen(&format!("6716cc5/project/{file}")));
    }
    assert_migrates(&sandbox);
    assert_eq!(sandbox.list("plugins"), ["acme-counter-1.0.0.wasm"]);
    let listed = sandbox.read("tracehost.toml");
    assert!(listed.starts_with("# Our gate.") && !listed.contains("=0.1.1") && listed.contains("perf = \"0.1.1\""));
}

#[test]
fn a_built_in_that_an_earlier_release_installed_follows_the_host() {
    let sandbox = Sandbox::new();
    let own = sandbox.run("info folded --message-format json").json()["sha256"].take();
    sandbox.write("home/installed/folded.json", frozen("6716cc5/installed/folded.json"));
    assert_eq!(sandbox.run("info folded --message-format json").json()["sha256"], own);
    sandbox.run("uninstall folded").ok();
}

#[test]
fn an_archive_of_version_1_opens_whole() {
    let read = |input: &str| {
        let line =
            format!("run $ROOT/tests/frozen/acme-counter.wasm + report --format json -i $ROOT/tests/frozen/{input}");
        Sandbox::new().run(&line).json()
    };
    assert_eq!(read("6716cc5/capture.tar.zst"), read("capture"));
    assert_eq!(read("capture")["warnings"], serde_json::json!([]));
}

/// Each interface and world in a folder of WIT, by name, with no comments or white space.
fn wit_blocks(folder: &str) -> std::collections::HashMap<String, String> {
    let files = std::fs::read_dir(root().join(folder)).unwrap();
    let text: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let code = text.lines().filter(|line| !line.trim().starts_with("//") && !line.starts_with("package"));
    let code = code.map(|line| if line == "}" { "\n".into() } else { line.replace(' ', "") }).collect::<String>();
    code.lines().map(|block| block.split_once('{').unwrap()).map(|(name, body)| (name.into(), body.into())).collect()
}

#[test]
fn every_type_and_function_of_a_released_api_is_still_there_unchanged() {
    let current = wit_blocks("wit/v1");
    for (name, body) in ["tests/frozen/wit-1.0", "tests/frozen/wit-1.1"].into_iter().flat_map(wit_blocks) {
        // A type ends with its brace, and a function or method with its semicolon.
        for item in body.split_inclusive([';', '}']) {
            assert!(current[&name].contains(item), "{name} has lost {item}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_collector_built_for_api_1_1_still_pushes_its_helper_and_brings_named_stacks() {
    let sandbox = Sandbox::new();
    sandbox.run("grant $ROOT/tests/frozen/acme-tree.wasm --local --yes").ends(0, "sample");
    let wait = "until grep -qs sleep c/tree.txt*; do sleep 0.2; done";
    sandbox
        .run(&format!("run $ROOT/tests/frozen/acme-tree.wasm -o c + folded -- sh -c '{wait}'"))
        .ok()
        .prints("sh;sleep ");
}
