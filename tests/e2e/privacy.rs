//! What is made from a recording is as private as the recording, and holds nothing that was not asked for.

use crate::{
    EXAMPLE,
    support::{perf_data::*, secrets::*, *},
};
use std::{
    fs,
    os::unix::{fs::MetadataExt, process::ExitStatusExt},
};

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    fs::metadata(sandbox.path(name)).unwrap().mode() & 0o777
}

fn copy_of_example() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh("cp -r $ROOT/examples/capture c; chmod -R u+w,a+rX c");
    sandbox
}

#[test]
fn an_output_is_private_if_any_input_is() {
    let sandbox = copy_of_example();
    let modes = |input: &str| {
        sandbox.sh(&format!("umask 022; rm -rf page tables; tracehost run html -o page + parquet {input}"));
        ["page", "tables", "tables/samples.parquet"].map(|name| mode(&sandbox, name))
    };
    assert_eq!(modes("-i c"), [0o644, 0o755, 0o644]);
    sandbox.sh(
        "cp c/perf.data own; chmod 640 own; cp -r c closed; chmod 700 closed; cp -r c mixed; chmod 600 mixed/perf.data; mkdir -m 700 hidden; cp -r c hidden",
    );
    for input in ["-i own", "-i closed", "-i mixed", "-i hidden/c/perf.data", "-i c -i own", "-i - <c/perf.data"] {
        assert_eq!(modes(input), [0o600, 0o700, 0o600], "{input}");
    }
    sandbox.sh("umask 022; tracehost run folded -o f -i c; tracehost run folded -o f -i own --force");
    sandbox.sh("umask 022; tracehost run folded -o hidden/f -i hidden/c");
    assert_eq!([mode(&sandbox, "f"), mode(&sandbox, "hidden/f")], [0o600, 0o644]);
    sandbox
        .sh("umask 022; install -Dm 600 $ROOT/examples/demo.c src/demo.c; tracehost run html -o s --source src -i c");
    sandbox.sh("umask 022; chmod 700 c/binary_cache/opt/demo; tracehost run annotate --asm -o a -i c");
    assert_eq!([mode(&sandbox, "s"), mode(&sandbox, "a")], [0o600; 2]);
}

/// Only root can give a file away. For any other user, this shows that they keep it.
#[test]
fn under_sudo_a_private_output_belongs_to_the_user_who_asked() {
    let sandbox = copy_of_example().env("SUDO_UID", "54321").env("SUDO_GID", "54321");
    sandbox.sh("chmod 700 c; tracehost run html + parquet -i c; tracehost pack c");
    let owner = |name: &str| fs::metadata(sandbox.path(name)).unwrap().uid();
    let expected = if owner("c") == 0 { 54321 } else { owner("c") };
    assert_eq!(["report.html", "tables", "tables/samples.parquet", "c.tar.zst"].map(owner), [expected; 4]);
}

#[test]
fn pack_takes_only_the_captures_own_files_and_names_the_rest() {
    let sandbox = copy_of_example();
    let own = sandbox.sh("find c -type f | sort").out;
    let strays = [
        ".env",
        "notes.txt",
        "ftrace/todo",
        "binary_cache/.netrc",
        "binary_cache/.build-id/notes.debug",
        "perf.data.part",
    ];
    for stray in strays {
        sandbox.write(&format!("c/{stray}"), "private");
    }
    let said = sandbox.sh("ln -s ../home c/link; umask 000; tracehost pack c").err;
    assert!(strays.iter().chain(&["link"]).all(|stray| said.contains(stray)), "{said}");
    assert_eq!(mode(&sandbox, "c.tar.zst"), 0o600);
    let plain = zstd::decode_all(&sandbox.bytes("c.tar.zst")[..]).unwrap();
    let mut files = Vec::new();
    for entry in tar::Archive::new(&plain[..]).entries().unwrap().map(Result::unwrap) {
        assert_eq!(entry.header().mode().unwrap() & 0o077, 0);
        if entry.header().entry_type().is_file() {
            files.push(entry.path().unwrap().display().to_string());
        }
    }
    let mut own: Vec<&str> = own.lines().collect();
    own.sort();
    files.sort();
    assert_eq!(files, own);
    sandbox.sh("mv c/perf.data .; ln -s ../perf.data c");
    sandbox.run("pack c --force").ends(1, "its perf.data is a link");
}

#[test]
fn pack_says_when_the_archive_holds_stack_memory() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    perf.thread(7, 7, b"app").copied_stack(&[0; 9], &[1, 2, 3]);
    sandbox.write("c/perf.data.part", perf.bytes());
    sandbox.write(
        "c/capture.json",
        r#"{"version": 1, "artifacts": [{"name": "perf.data", "plugin": "perf", "format": "perf"}]}"#,
    );
    sandbox.run("pack c -q").ends(0, "warning: the archive holds stack memory, in perf.data");
    sandbox.write("c/perf.data.part", PerfData::default().samples(&[0x1000], 1).bytes());
    assert_eq!(sandbox.run("pack c -q --force").ok().err, "");
}

/// A run that has unpacked an archive, and waits for someone to read its output.
fn blocked_reader(sandbox: &Sandbox) -> Running {
    let running = sandbox.start("run flamegraph -o graph --force + folded -o pipe -i c.tar.zst").until("Wrote");
    assert_eq!(sandbox.list("home/cache/unpacked").len(), 1);
    running
}

#[test]
fn an_unpacked_archive_is_private_known_to_the_cache_and_gone_however_the_run_ends() {
    let sandbox = copy_of_example();
    sandbox.sh("tracehost pack c; mkfifo pipe; rm home/cache/compiled");
    let unpacked = || {
        let caches = sandbox.run("cache --message-format json").json();
        number(&caches["caches"].as_array().unwrap().iter().find(|cache| cache["name"] == "unpacked").unwrap()["bytes"])
    };
    let running = blocked_reader(&sandbox);
    assert_eq!(open_to_others(&sandbox.path("home/cache")), [""; 0]);
    sandbox.run("cache clean").ok();
    assert!(unpacked() > 50_000);
    running.signal("TERM").finish();
    assert_eq!(unpacked(), 0);

    blocked_reader(&sandbox).signal("KILL").finish();
    assert!(unpacked() > 50_000);
    // Any command tidies up as it ends.
    assert_eq!(sandbox.list("home/cache/unpacked"), [""; 0]);
    blocked_reader(&sandbox).signal("KILL").finish();
    sandbox.run("cache clean").ok();
    assert_eq!(sandbox.list("home/cache/unpacked"), [""; 0]);
}

#[test]
fn one_signal_ends_an_exporter_wherever_it_waits_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let stacks: String = (0..30_000).map(|line| format!("main;function_{line} 1\n")).collect();
    sandbox.write("in", stacks).rogue("[exporter]\noutput = 'x'").sh("mkfifo unopened unread");
    let _holder = fs::File::options().read(true).write(true).open(sandbox.path("unread")).unwrap();
    let before = sandbox.list(".");
    for last in ["folded -o unopened", "folded -o unread", "pprof -o unread", "rogue.wasm --act hang"] {
        for (signal, number) in [("TERM", 15), ("HUP", 1)] {
            // The suite may have been started with `nohup`.
            let script = format!("exec env --default-signal=HUP tracehost run report -o /dev/null + {last} -i in");
            let mut running = Running::start(sandbox.program("sh").args(["-c", &script])).until("Wrote");
            if last.starts_with("rogue") {
                eventually("the unfinished output", || sandbox.list(".") != before);
            }
            std::thread::sleep(std::time::Duration::from_millis(200));
            running = running.signal(signal);
            eventually("its end", || running.child.try_wait().unwrap().is_some());
            assert_eq!(running.child.wait().unwrap().signal(), Some(number), "{last}");
            assert_eq!(sandbox.list("."), before);
        }
    }
}

#[test]
fn a_cache_that_was_open_to_others_is_closed() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir home/salvaged; chmod 755 home/cache home/salvaged");
    sandbox.run(&format!("run report {EXAMPLE}")).ok();
    assert_eq!([mode(&sandbox, "home/cache"), mode(&sandbox, "home/salvaged")], [0o700; 2]);
}

#[test]
fn the_command_of_a_foreign_recording_is_shown_only_when_asked_for() {
    let sandbox = Sandbox::new();
    let sample = "app 7 [000] 5.000100: 1000 cycles:\n\t    1100 work+0x20 (/opt/app)\n\n";
    sandbox.write("in", format!("# cmdline : /usr/bin/perf record -g ./app --password=hunter2\n{sample}"));
    assert!(export_with_all(&sandbox, "-i in") >= 10);
    assert_eq!(holding(&sandbox, "outputs", b"hunter2"), [""; 0]);
    let page = sandbox.run("run html -o - -i in --with-arguments").ok();
    page.prints("--password=hunter2").prints("This page contains the command&#39;s arguments");
}

#[test]
fn a_command_line_that_a_program_wrote_into_its_own_trace_is_shown_only_when_asked_for() {
    let sandbox = Sandbox::new();
    let slice = |arguments| serde_json::json!({"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 1, "args": arguments});
    let events = serde_json::json!([
        {"ph": "M", "name": "process_name", "pid": 1, "tid": 1, "args": {"name": "server --password=hunter2"}},
        // As Node writes it.
        slice(serde_json::json!({"args": {"args": ["node", "hunter2"], "exec_args": []}})),
        slice(serde_json::json!({"argv": ["app", "hunter2"], "rows": "harmless"})),
    ]);
    assert!(export_with_all(sandbox.write("in", events.to_string()), "-i in") >= 5);
    assert_eq!(holding(&sandbox, "outputs", b"hunter2"), [""; 0]);
    assert!(sandbox.read("outputs/chrome-json").contains("harmless"));
    sandbox.run("run chrome-json -o - --with-arguments -i in").ok().prints("hunter2");
}

#[test]
fn the_page_holds_code_only_from_the_folders_that_were_given_and_says_so() {
    let sandbox = Sandbox::new();
    let page = |more: &str| sandbox.run(&format!("run html -o - {EXAMPLE} {more}")).ok().out;
    let says = |page: &str| page.split("role=\"note\">").nth(1).unwrap().split(['.', '<']).next().unwrap().to_owned();
    let holds = |page: String| (page.contains("tokenize("), page.contains("\"instructions\":[["), says(&page));
    // Here, `annotate` finds the source with no option.
    sandbox.sh("mkdir other examples; cp $ROOT/examples/demo.c .; cp demo.c examples");
    sandbox.run(&format!("run annotate tokenize {EXAMPLE}")).ok().prints("tokenize(");
    assert_eq!(holds(page("")), (false, false, String::new()));
    assert_eq!(holds(page("--source . --no-source")), (false, false, String::new()));
    assert_eq!(holds(page("--source other")), (false, true, "This page contains machine instructions".into()));
    assert_eq!(
        holds(page("--source .")),
        (true, true, "This page contains source code and machine instructions".into())
    );
}
