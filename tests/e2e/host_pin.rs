//! A project pins tracehost itself, and with it every built-in plugin.

use crate::{EXAMPLE, support::*};

const OURS: &str = env!("CARGO_PKG_VERSION");

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("add folded").ends(0, "is built in, so it follows the project's tracehost");
    sandbox
}

fn change(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    assert!(sandbox.read(file).contains(from), "{file} lacks {from}");
    sandbox.write(file, sandbox.read(file).replace(from, to));
}

#[test]
fn the_project_asks_for_the_minor_version_and_the_lock_has_the_exact_one() {
    let sandbox = project();
    assert!(sandbox.read("tracehost.toml").contains("tracehost = \"0.2\"\n"));
    assert!(sandbox.read("tracehost.lock").contains(&format!("tracehost = \"{OURS}\"\n")));
    sandbox.run("fetch --vendor v").ends(0, "not vendored: `folded`");
    assert_eq!(sandbox.list("v"), [""; 0]);
    assert_eq!(
        sandbox.run(&format!("run folded + report --locked --offline {EXAMPLE}")).ok().err.find("tracehost"),
        None
    );
}

#[test]
fn another_host_is_an_error_under_locked_even_for_a_built_in_that_was_never_added() {
    let sandbox = project();
    change(&sandbox, "tracehost.lock", OURS, "0.2.99");
    let lock = sandbox.read("tracehost.lock");
    for line in [format!("run report {EXAMPLE}"), "fetch".into(), "list".into()] {
        sandbox.run(&line).ends(0, "note: tracehost.lock pins tracehost 0.2.99");
        // The run before this one must not have moved the pin.
        sandbox.run(&format!("{line} --locked")).ends(1, "install tracehost 0.2.99").ends(1, "tracehost update");
    }
    for line in ["add diff", "remove folded", "update folded"] {
        sandbox.run(line).ends(1, "tracehost.lock has to change, but");
    }
    assert_eq!(sandbox.read("tracehost.lock"), lock);
    sandbox.run("update").ends(0, &format!("tracehost 0.2.99 -> tracehost {OURS}"));
    sandbox.run(&format!("run report --locked {EXAMPLE}")).ok();
}

#[test]
fn only_update_moves_a_project_that_asks_for_another_host() {
    let sandbox = project();
    change(&sandbox, "tracehost.toml", "\"0.2\"", "\"9.1\" # ours");
    change(&sandbox, "tracehost.lock", OURS, "9.1.4");
    sandbox.run(&format!("run folded {EXAMPLE}")).ends(0, "install tracehost 9.1.4");
    sandbox.run("add report").ends(1, "tracehost.toml asks for tracehost 9.1");
    sandbox.run("update --locked").ends(1, "install tracehost 9.1.4");
    sandbox.run("update tracehost").ok();
    assert!(sandbox.read("tracehost.toml").contains("tracehost = \"0.2\" # ours\n"));
    sandbox.run("fetch --locked").ok();
}

#[test]
fn a_requirement_that_was_typed_by_hand_is_locked_by_the_next_run() {
    let sandbox = Sandbox::new();
    sandbox.write("tracehost.toml", "tracehost = '0.2'\n");
    sandbox.run(&format!("run report --locked {EXAMPLE}")).ends(1, "would change: locking tracehost");
    sandbox.run(&format!("run report {EXAMPLE}")).ends(0, &format!("Locking tracehost {OURS}"));
    sandbox.run(&format!("run report --locked {EXAMPLE}")).ok();
}

#[test]
fn another_build_of_this_version_is_never_told_to_install_this_version() {
    let sandbox = project();
    let digest = sandbox.run("info folded --message-format json").json()["sha256"].as_str().unwrap().to_owned();
    change(&sandbox, "tracehost.lock", &digest, &"0".repeat(64));
    let ran =
        sandbox.run(&format!("run report --locked {EXAMPLE}")).ends(1, "another build").ends(1, "tracehost update");
    assert!(!ran.err.contains("install"), "{ran:?}");
    sandbox.run("info folded").ok().prints(&digest);
}

#[test]
fn no_other_version_of_a_built_in_can_be_asked_for() {
    let sandbox = project();
    sandbox.run("add report@=0.1.0").ends(1, "has the version that its host has");
    sandbox.run("update folded --precise 0.1.99").ends(1, "has the version that its host has");
}
