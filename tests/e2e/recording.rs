//! Recording with a collector that needs no leave to profile, on this machine and over a stand-in for ssh.

use crate::support::*;
use std::sync::Mutex;

/// Changes to this machine take turns, by a lease that is the whole machine's.
pub static TURN: Mutex<()> = Mutex::new(());

pub const TARGETS: [&str; 2] = ["local", "ssh:lab"];
/// A program that takes a while to save its work once it is asked to end.
const SAVES: &str = "trap 'sleep 0.3; echo >saved; exit' INT TERM; echo ready >&2; while :; do sleep 0.05; done";
const STUBBORN: &str = "trap '' INT TERM; echo ready >&2; while :; do sleep 0.05; done";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.rogue("[collector]\n[permissions]\nrun = ['id']").run("grant rogue.wasm --local --yes").ok();
    sandbox.write("bin/ssh", include_str!("ssh.sh")).write("saves", SAVES).write("stubborn", STUBBORN);
    sandbox.sh("chmod 777 . bin/ssh");
    sandbox
}

#[test]
fn the_command_is_asked_to_end_and_has_time_to_save() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    for target in TARGETS {
        let line = |more: &str| format!("run rogue.wasm --target {target} -o c --force {more} -- sh saves");
        for signal in ["INT", "TERM"] {
            sandbox.start(&line("")).until("ready").signal(signal).finish().ends(0, "it has 10s to end");
            sandbox.sh("rm saved");
        }
        sandbox.run(&line("--duration 2s")).ends(0, "with SIGTERM");
        sandbox.sh("rm saved");
    }
}

#[test]
fn a_command_that_does_not_end_is_killed_after_its_grace_or_at_a_second_interrupt() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    for target in TARGETS {
        let start = |grace: &str| {
            let line = format!("run rogue.wasm --target {target} -o c --force --grace {grace} -- sh stubborn");
            sandbox.start(&line).until("ready").signal("INT").until("Stopping")
        };
        start("200ms").finish().ends(0, "was killed after 200ms");
        let running = start("1h");
        // Two signals within 50 ms count as one.
        std::thread::sleep(std::time::Duration::from_millis(200));
        running.signal("INT").finish().ends(0, "and was killed");
        assert_eq!(sandbox.json("c/capture.json")["complete"], true);
    }
}

#[test]
fn the_commands_arguments_are_any_bytes_and_it_can_be_repeated_and_fail_the_run() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    for target in TARGETS {
        let run = format!("run rogue.wasm --target {target} -o c --force");
        sandbox
            .sh(&format!(r#"tracehost {run} -- printf %s $'a\xff\'$(b)' | od -An -tx1"#))
            .prints("61 ff 27 24 28 62 29");
        assert_eq!(sandbox.run(&format!("{run} --repeat 3 --fail-with-command -- echo x")).ok().out, "x\nx\nx\n");
        let failed = sandbox.run(&format!("{run} --repeat 3 --fail-with-command -- sh -c 'echo x; exit 7'"));
        assert_eq!(failed.ends(1, "ended with status 7").out, "x\n");
    }
}

#[test]
fn a_command_whose_ssh_channel_was_closed_before_it_started_runs_once() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    assert_eq!(sandbox.write("drop", "").run("run rogue.wasm --target ssh:lab -o c -- echo x").ok().out, "x\n");
    assert!(!sandbox.path("drop").exists());
}

#[test]
fn a_capture_is_replaced_only_while_it_holds_nothing_else() {
    let sandbox = sandbox();
    let record =
        |folder: &str| sandbox.run(&format!("run rogue.wasm --act artifact --on data -o {folder} --force -- true"));
    record("c").ok();
    record("c").ok();
    sandbox.write("c/notes.txt", "mine").write("d/capture.json", r#"{"version": 1}"#);
    record("c").ends(1, "holds notes.txt");
    record("d").ends(1, "is not a capture");
    sandbox.write("c/data", "y").sh("rm c/notes.txt");
    record("c").ends(1, "has changed since it was recorded");
}

#[test]
fn a_killed_runs_recording_is_salvaged_even_if_its_capture_has_moved() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    for target in TARGETS {
        let line = format!("run rogue.wasm --act stage --step start --on precious --target {target} -o c");
        sandbox.start(&line).until("Recording").signal("KILL").finish();
        sandbox.sh("mv c moved");
        sandbox.run("restore").ends(0, "its recording is at");
        sandbox.sh("cat home/salvaged/*/data; rm -r moved home/salvaged").prints("precious");
    }
}

#[test]
fn root_belongs_to_the_plugin_that_asked_for_it() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    // This sudo only makes `id` say root.
    sandbox.write("bin/sudo", "#!/bin/sh\n[ \"$1\" = -n ] && shift && PATH=$HERE/root:$PATH exec \"$@\"");
    sandbox.write("root/id", "#!/bin/sh\necho 'uid=0(root)'").sh("chmod 755 bin/sudo root/id");
    sandbox.variant("tests/rogue.wasm", "admin.wasm", |text| {
        text.replace("\"rogue\"", "\"admin\"") + "[permissions]\nroot = true"
    });
    sandbox.run("grant admin.wasm --yes").ok();
    let line = "run admin.wasm --act root --step prepare + rogue.wasm --act say --on id --target ssh:lab -o c -- id";
    sandbox.sh("sed -i '2i echo >>$HERE/asked' bin/sudo");
    let ran = sandbox.run(line).ends(0, "it said uid=").prints("uid=");
    assert!(sandbox.path("asked").exists() && !ran.err.contains("uid=0") && !ran.out.contains("uid=0"), "{ran:?}");
}

#[test]
fn a_setting_that_a_refused_write_emptied_is_restored() {
    let _turn = TURN.lock();
    let sandbox = sandbox();
    let setting = sandbox.path("setting").display().to_string();
    sandbox.rogue(&format!("[collector]\n[permissions]\nwrite = ['{setting}']")).run("grant rogue.wasm --yes").ok();
    // The first write may empty the file, and may not fill it.
    let refuse = "case \"$*\" in *'[ -e '*/setting*) mkdir refused && trap '' XFSZ && ulimit -f 0; esac 2>/dev/null";
    sandbox.write("bin/ssh", include_str!("ssh.sh").replacen('\n', &format!("\n{refuse}\n"), 1));
    sandbox.write("setting", "0\n").sh("chmod 666 setting");
    sandbox.run(&format!("run rogue.wasm --change {setting} --target ssh:lab -o c -- true")).ends(1, "cannot write");
    assert!(sandbox.path("refused").exists());
    assert_eq!((sandbox.read("setting"), sandbox.list("home/journals")), ("0\n".into(), vec![]));
}

#[test]
fn a_collector_adds_only_to_the_variables_that_its_manifest_names_and_their_values_stay_text() {
    let _turn = TURN.lock();
    let sandbox = sandbox().env("SEARCH", "own");
    sandbox.rogue("[collector]\n[permissions]\nenv = ['SEARCH']").run("grant rogue.wasm --local --yes").ok();
    for target in TARGETS {
        let run = |name: &str| {
            let flags = format!("--act variable --on {name} --step prepare --target {target} -o c --force");
            sandbox.run(&format!("run rogue.wasm {flags} -- printenv SEARCH"))
        };
        assert_eq!(run("SEARCH").ok().out, "it's $(id):own\n");
        run("LD_PRELOAD").ends(1, "not among its `env` permissions");
    }
}
