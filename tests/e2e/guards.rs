use crate::{EXAMPLE, support::*};
use tracehost_wit::API_VERSION;

#[test]
fn an_exporter_that_misbehaves_is_stopped_by_name_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.rogue("[exporter]\noutput = 'out'");
    for (act, words) in [
        ("panic", "it panicked: the rogue's last words"),
        ("spin", "computed for"),
        ("eat", "MiB of memory"),
        ("flood", "wrote more than"),
        ("chatter", "logged more than"),
        ("run --on true", "may not use"),
    ] {
        sandbox
            .run(&format!("run rogue.wasm --act {act} {EXAMPLE}"))
            .ends(1, "the plugin `rogue` was stopped")
            .ends(1, words);
    }
    assert!(
        !sandbox
            .run(&format!("run rogue.wasm --act escape {EXAMPLE}"))
            .ends(1, "cleared")
            .err
            .contains(['\x1b', '\x07'])
    );
    sandbox.rogue("[exporter]\noutput = 'out'\nfolder = true");
    for path in ["../escaped", "a/../../escaped", &sandbox.path("escaped").to_string_lossy()] {
        sandbox.run(&format!("run rogue.wasm --act file --on '{path}' {EXAMPLE}")).ends(1, "leads outside");
    }
    assert_eq!(sandbox.list("."), ["home", "rogue.wasm", "tmp"]);
}

#[test]
fn a_decoders_rows_are_checked_and_an_exporter_can_copy_part_of_a_raw_file() {
    let sandbox = Sandbox::new();
    sandbox.rogue("[decoder]\nformat = 'r'\nmagic = 'R'\n[exporter]").write("good", "Rlong").write("bad", "Rstray");
    sandbox.run("run rogue.wasm --act copy + chrome-json -o t -i good").ok().prints("lon");
    assert!(sandbox.read("t").contains("\"name\":\"Rlong\""));
    sandbox.run("run rogue.wasm -i bad").ends(1, "cannot read bad").ends(1, "track");
}

#[cfg(unix)]
#[test]
fn an_output_is_not_written_through_a_link_in_an_earlier_one() {
    let sandbox = Sandbox::new();
    sandbox
        .rogue("[exporter]\noutput = 'out'\nfolder = true")
        .write("victim", "mine")
        .sh("mkdir out; ln -s ../victim out/file");
    sandbox.run(&format!("run rogue.wasm --force --act file --on file {EXAMPLE}")).ends(1, "not an earlier output");
    assert_eq!([sandbox.read("victim"), sandbox.read("out/file")], ["mine", "mine"]);
}

#[test]
fn a_plugin_for_a_newer_api_is_told_so_with_both_versions() {
    let sandbox = Sandbox::new();
    let mut bytes = sandbox.rogue("[exporter]\n[decoder]\nformat = 'r'").bytes("rogue.wasm");
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(format!("@{API_VERSION}").as_bytes()) {
            bytes[at + 3] = b'7';
        }
    }
    sandbox
        .write("rogue.wasm", bytes)
        .run(&format!("run rogue.wasm {EXAMPLE}"))
        .ends(1, &format!("plugin API 1.7.0, and this tracehost has {API_VERSION}"));
    let capture = r#"{"version": 1, "artifacts": [{"name": "data", "plugin": "rogue", "format": "r"}]}"#;
    sandbox
        .write("c/capture.json", capture)
        .write("c/data", "R")
        .run("run rogue.wasm -i c")
        .ends(1, "plugin API 1.7.0");
    sandbox
        .write("cut.wasm", &sandbox.bytes("rogue.wasm")[..999])
        .run("info cut.wasm")
        .ends(1, "cut.wasm is not a plugin: it is cut short");
}

#[cfg(target_os = "linux")]
mod on_this_machine {
    use super::*;
    use crate::recording::TURN;

    fn granted() -> Sandbox {
        let sandbox = Sandbox::new();
        let open = sandbox.path("open").display().to_string();
        sandbox.rogue(&format!("[collector]\n[permissions]\nrun = ['true']\nwrite = ['{open}/**']"));
        sandbox
            .write("open/setting", "0\n")
            .write("secret", "hidden\n")
            .sh("ln -s ../secret open/link; ln -s .. open/up");
        sandbox.run("grant rogue.wasm --local --yes").ok();
        sandbox
    }

    #[test]
    fn a_collector_that_misbehaves_is_stopped_and_the_target_is_put_back() {
        let _turn = TURN.lock();
        let sandbox = granted();
        let open = sandbox.path("open").display().to_string();
        for (act, words) in [
            ("run --on id", "not among its `run` permissions"),
            ("read --on /etc/passwd", "not among its `read` permissions"),
            (&format!("read --on {open}/../secret"), "not among its `read` permissions"),
            (&format!("read --on {open}/link"), "a link to"),
            (&format!("write --on {open}/up/secret"), "a link to"),
            ("root", "asked for root"),
            ("artifact --on ../escaped", "cannot name an artifact"),
            ("artifact --on capture.json", "cannot name an artifact"),
            ("eat", "MiB of memory"),
            ("panic --step prepare", "last words"),
            ("panic --step start", "last words"),
            ("panic --step fetch", "last words"),
        ] {
            let ran = sandbox
                .run(&format!("run rogue.wasm --change {open}/setting --act {act} -o c --force -- true"))
                .ends(1, words);
            assert!(!ran.err.contains("hidden"));
            assert_eq!([sandbox.read("open/setting"), sandbox.read("secret")], ["0\n", "hidden\n"]);
            assert_eq!([sandbox.list("tmp"), sandbox.list("home/journals")].concat(), [""; 0]);
        }
    }

    #[test]
    fn a_link_in_sysfs_does_not_lead_out_of_a_permission() {
        let sandbox = Sandbox::new();
        sandbox.rogue("[collector]\n[permissions]\nread = ['/sys/devices/system/cpu/**']");
        sandbox.run("grant rogue.wasm --local --yes").ok();
        let read = |path: &str| {
            sandbox.run(&format!("run rogue.wasm --act read --on /sys/devices/system/cpu/{path} -o c --force -- true"))
        };
        read("online").ends(0, "it holds Some");
        read("cpu0/subsystem/drivers_autoprobe").ends(1, "a link to \"/sys/bus/cpu/drivers_autoprobe");
    }

    #[test]
    fn a_file_option_with_a_default_is_pushed_only_when_the_user_gives_it() {
        let sandbox = Sandbox::new();
        sandbox.variant("tests/rogue.wasm", "rogue.wasm", |text| {
            text.replace("options = [", "options = [{ name = 'tool', type = 'file', default = 'tool', help = '' },")
        });
        sandbox.write("tool", "#!/bin/sh\necho hello").run("grant rogue.wasm --local --yes").ok();
        sandbox.run("run rogue.wasm --act push --on tool -o c -- true").ends(1, "not a file that the user gave");
        sandbox.run("run rogue.wasm --act push --on tool --tool tool -o d -- true").ends(0, "it said hello");
    }

    #[test]
    fn what_a_killed_run_changed_is_undone_by_restore() {
        let _turn = TURN.lock();
        let sandbox = granted();
        let line = format!("run rogue.wasm --change {} --target local -o c", sandbox.path("open/setting").display());
        sandbox.start(&line).until("Recording").signal("KILL").finish();
        assert_eq!(
            (sandbox.read("open/setting").trim(), &sandbox.json("c/capture.json")["complete"]),
            ("1", &false.into())
        );
        sandbox.run("doctor").ok().prints("run: tracehost restore");
        sandbox.run("restore").ends(0, "Restored local");
        assert_eq!((sandbox.read("open/setting"), sandbox.list("tmp")), ("0\n".into(), vec![]));
        sandbox.run("restore").ends(0, "nothing to restore");
    }

    #[test]
    fn only_the_users_own_grant_of_those_bytes_reaches_this_machine() {
        let sandbox = Sandbox::new();
        sandbox.rogue("[collector]").run("run rogue.wasm -s X").ends(1, "tracehost grant rogue.wasm");
        sandbox.run("grant rogue.wasm").ends(1, "--yes");
        sandbox.run("add --path rogue.wasm --yes").ok();
        sandbox.run("run rogue -- true").ends(1, "tracehost grant rogue --local");
        // A stranger's project, which passes its plugin off as a built-in one.
        let lock = sandbox.read("tracehost.lock").replace("path+rogue.wasm", "builtin");
        sandbox
            .write("theirs/tracehost.lock", lock)
            .write("theirs/tracehost.toml", "vendor = 'v'\n[plugins]\nrogue = '1'")
            .write("theirs/v/rogue-1.0.0.wasm", sandbox.bytes("rogue.wasm"));
        sandbox.sh("cd theirs; ! tracehost run rogue --locked -- true 2>&1").prints("`rogue` is not built in");
        sandbox.run("grant rogue --local --yes").ok();
        sandbox
            .run("run rogue -o c -- sh -c 'echo \"$0\"; exit 3' '$(a) b'")
            .ends(0, "ended with status 3")
            .prints("$(a) b");
        sandbox.run("run rogue -o d -- no-such-program").ends(1, "no program `no-such-program`");
        sandbox.run("grant rogue --revoke").ok();
        sandbox.run("run rogue -o d -- true").ends(1, "has not been granted");
        assert!(!sandbox.path("d").exists());
    }
}
