use crate::{EXAMPLE, support::*};
use serde_json::Value;

#[test]
fn wrong_usage_exits_with_2_and_says_what_is_wrong() {
    let sandbox = Sandbox::new();
    for (line, words) in [
        ("", "Usage:"),
        ("run", "<PLUGIN>"),
        ("lsit", "did you mean `list`?"),
        ("folded", "did you mean `tracehost run folded`?"),
        ("run folded", "has nothing to read"),
        ("run folded + -i x", "name is missing"),
        ("run folded --wieght period -i x", "--weight"),
        ("run folded -i x --time 2s..1s", "ends before it starts"),
        ("run folded -i x --duration 1s", "need a collector"),
        ("run perf + report -i x", "needs a command or --duration"),
        ("run perf -F fast -- true", "whole number"),
        ("run perf --target serial -- true", "is not a target"),
        ("run perf -o a + ftrace -o b -- true", "share one capture"),
        ("run perf --", "command is missing"),
        ("run html + html -i x", "two exporters would write"),
        ("run parquet -o - -i x", "not standard output"),
        ("run oprofile setup", "--timer"),
        ("run oprofile setup -t -e CYCLES:1000", "cannot be used with"),
        ("run oprofile setup -t -c 4", "cannot be used with"),
        ("run oprofile --timer start", "cannot stand before"),
    ] {
        sandbox.run(line).ends(2, words);
    }
    sandbox.run("run flamegraf -i x").ends(1, "did you mean `flamegraph`?");
    assert_eq!(sandbox.list("."), ["home", "tmp"]);
}

#[test]
fn help_and_listing_come_from_manifests_and_compile_nothing() {
    let sandbox = Sandbox::new().env("TRACEHOST_HOME", "fresh");
    let plugins = sandbox.run("list --message-format json").json();
    assert!(plugins.as_array().unwrap().len() >= 17);
    for plugin in plugins.as_array().unwrap() {
        let name = plugin["name"].as_str().unwrap();
        sandbox
            .run(&format!("run {name} --help"))
            .ok()
            .prints(plugin["description"].as_str().unwrap())
            .prints("--symfs");
        sandbox.run(&format!("info {name}")).ok().prints("built in");
    }
    sandbox.run("info perf").prints("run simpleperf").prints("ask for root");
    sandbox.run("run oprofile report --help").ok().prints("--threshold");
    assert!(!sandbox.path("fresh").exists());
}

#[test]
fn the_hosts_options_are_taken_anywhere() {
    let sandbox = Sandbox::new();
    let expected = sandbox.run(&format!("run folded {EXAMPLE}")).ok().out;
    for line in [
        format!("{EXAMPLE} -q run folded"),
        format!("run {EXAMPLE} folded@0.1"),
        format!("run folded + pprof --force {EXAMPLE}"),
    ] {
        assert_eq!(sandbox.run(&line).ok().out, expected);
    }
}

#[test]
fn nothing_is_replaced_without_force_and_never_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write("flamegraph.svg", "mine").write("notes/keep.txt", "mine");
    sandbox.run(&format!("run flamegraph {EXAMPLE}")).ends(1, "--force");
    sandbox.run(&format!("run parquet -o notes --force {EXAMPLE}")).ends(1, "not an earlier output");
    sandbox.run("run perf -o notes --force -- true").ends(1, "is not a capture");
    sandbox.run("run folded -i flamegraph.svg -o flamegraph.svg --force").ends(2, "both an input and an output");
    assert_eq!([sandbox.read("flamegraph.svg"), sandbox.read("notes/keep.txt")], ["mine", "mine"]);
    sandbox.run(&format!("run flamegraph --force {EXAMPLE}")).ends(0, "Wrote flamegraph.svg");
    assert!(sandbox.read("flamegraph.svg").contains("checksum"));
    assert_eq!(sandbox.list("."), ["flamegraph.svg", "home", "notes", "tmp"]);
}

#[test]
fn scripts_get_each_message_as_json() {
    let ran =
        Sandbox::new().run(&format!("run pprof -o p.gz + intel-pt-bundle {EXAMPLE} --message-format json")).ends(1, "");
    let mut lines: Vec<Value> = ran.err.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.retain(|line| line["reason"] != "progress");
    assert_eq!(lines[0], serde_json::json!({"reason": "wrote", "kind": "output", "path": "p.gz"}));
    assert_eq!(lines.last().unwrap()["level"], "error");
}

#[test]
fn colour_is_used_only_where_it_is_wanted() {
    let has_colour = |sandbox: Sandbox, flag: &str| sandbox.run(&format!("info nothing {flag}")).err.contains('\x1b');
    assert!(!has_colour(Sandbox::new(), "") && has_colour(Sandbox::new(), "--color always"));
    assert!(has_colour(Sandbox::new().env("CLICOLOR_FORCE", "1"), ""));
    assert!(!has_colour(Sandbox::new().env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1"), ""));
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_is_no_error_and_a_place_that_cannot_be_written_is_named() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.sh(&format!("tracehost run dctv -o - {EXAMPLE} | head -c 6; tracehost list | true")).err, "");
    sandbox.run(&format!("run html -o missing/x.html {EXAMPLE}")).ends(1, "cannot write missing/x.html");
    if cfg!(target_os = "linux") {
        sandbox.run(&format!("run folded -o /dev/full {EXAMPLE}")).ends(1, "No space left");
    }
}

#[cfg(unix)]
#[test]
fn an_unknown_command_is_an_alias_or_else_a_program() {
    let sandbox = Sandbox::new();
    sandbox
        .write("tracehost.toml", "[alias]\nhot = \"report --sort 'symbol' -n 1\"\nlist = 'folded'\n")
        .write("bin/tracehost-hello", "#!/bin/sh\necho \"got $1\"; exit 7");
    sandbox.sh(&format!("chmod +x bin/*; mkdir deep; cd deep; tracehost hot {EXAMPLE}")).prints("more;");
    sandbox.run("hello 'a b'").ends(7, "").prints("got a b");
    sandbox.run("list").ok().prints("built-in");
}

#[cfg(unix)]
#[test]
fn completions_know_each_plugins_options_and_run_none_of_its_text() {
    let sandbox = Sandbox::new();
    sandbox.variant("tests/rogue.wasm", "rogue.wasm", |text| {
        text.replace("[collector]", "[exporter]")
            .replace("help = \"When\"", "help = '`touch owned`', choices = ['$(touch owned)']")
    });
    sandbox.run("install --path rogue.wasm").ok();
    let complete = |words: &str| {
        sandbox.sh(&format!("set +eu; tracehost completions bash >c; . ./c; COMP_WORDS=(tracehost {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _tracehost_segment tracehost \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD-1]}}\"; echo \"${{COMPREPLY[@]}}\""))
    };
    complete("run fla").prints("flamegraph");
    complete("run perf --call").prints("--call-graph");
    complete("run perf + diff --fail").prints("--fail-above");
    complete("run rogue --step ''").prints("owned");
    assert!(!sandbox.path("owned").exists());
    for shell in ["zsh", "fish", "powershell"] {
        assert!(!sandbox.run(&format!("completions {shell}")).ok().prints("call-graph").out.contains("`touch"));
    }
}

#[test]
fn runs_that_race_on_an_empty_or_damaged_cache_all_end_well() {
    let sandbox = Sandbox::new().env("TRACEHOST_HOME", "fresh");
    let race = || {
        let runs: Vec<Running> = (0..8).map(|_| sandbox.start(&format!("run folded {EXAMPLE}"))).collect();
        for run in runs {
            drop(run.finish().ok().prints("main;paint"));
        }
    };
    race();
    let entries =
        || sandbox.list("fresh/cache/compiled").into_iter().map(|name| format!("fresh/cache/compiled/{name}"));
    // One is compiled quickly, and one fully if reading took a while.
    assert!((1..=2).contains(&entries().count()), "{:?}", Vec::from_iter(entries()));
    let mut damaged = Vec::new();
    for entry in entries() {
        let mut code = sandbox.bytes(&entry);
        code[4096..40960].fill(0xcc);
        sandbox.write(&entry, &code);
        damaged.push(code);
    }
    race();
    assert!(entries().any(|entry| !damaged.contains(&sandbox.bytes(&entry))));
}
