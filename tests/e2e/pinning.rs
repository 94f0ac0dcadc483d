use crate::{EXAMPLE, support::*};
use sha2::{Digest, Sha256};

/// An exporter under this name and version.
fn make<'a>(sandbox: &'a Sandbox, file: &str, name: &str, version: &str) -> &'a Sandbox {
    sandbox.variant("tests/frozen/top.wasm", file, |text| {
        text.replace("name = \"top\"\nversion = \"0.1.0\"", &format!("name = \"{name}\"\nversion = \"{version}\""))
    })
}

#[test]
fn edits_keep_comments_and_the_lock_is_sorted_and_stable() {
    let sandbox = Sandbox::new();
    let text = "tracehost = '0.2'\n# Ours.\n[plugins]\nreport = \"0.1\" # keep\n\n# Last.\n[alias]\nx = 'report'\n";
    make(sandbox.write("tracehost.toml", text), "deep/mine.wasm", "mine", "1.0.0")
        .sh("cd deep; tracehost add mine --path mine.wasm; tracehost add perf; tracehost add report@0.1");
    assert_eq!(
        sandbox.read("tracehost.toml"),
        text.replace("keep\n", "keep\nmine = { path = \"deep/mine.wasm\" }\nperf = \"0.1.2\"\n")
    );
    let lock = sandbox.read("tracehost.lock");
    assert_eq!(
        lock.lines().filter(|line| line.starts_with("name")).collect::<Vec<_>>(),
        ["name = \"mine\"", "name = \"perf\"", "name = \"report\""]
    );
    assert!(
        lock.contains(&hex::encode(Sha256::digest(sandbox.bytes("deep/mine.wasm")))) && lock.contains("root = true")
    );
    sandbox.sh("tracehost update --locked; rm tracehost.lock; tracehost fetch");
    assert_eq!(sandbox.read("tracehost.lock"), lock);
    sandbox.sh("tracehost remove mine; tracehost remove perf");
    assert_eq!(sandbox.read("tracehost.toml"), text);
    assert!(!sandbox.read("tracehost.lock").contains("mine"));
}

#[test]
fn the_project_beats_the_user_who_beats_the_built_in_and_a_requirement_picks_by_semver() {
    let sandbox = Sandbox::new();
    for version in ["1.4.0", "2.0.0-rc.1", "1.2.0"] {
        make(&sandbox, "f.wasm", "folded", version).run("install --path f.wasm").ok();
    }
    let version = |wanted: &str| sandbox.run(&format!("info {wanted} --message-format json")).json()["version"].clone();
    assert_eq!(
        ["folded", "folded@1", "folded@*", "folded@2.0.0-rc", "folded@0.1"].map(version),
        ["1.2.0", "1.4.0", "1.4.0", "2.0.0-rc.1", "0.1.2"]
    );
    sandbox.run("info folded@2").ends(1, "no version of `folded`");
    make(&sandbox, "f.wasm", "folded", "3.0.0").run("add --path f.wasm").ok();
    let list = sandbox.run("list").ok().out;
    let winners: Vec<&str> =
        list.lines().filter(|line| line.starts_with("folded") && !line.contains("shadowed")).collect();
    assert!(matches!(winners[..], [only] if only.contains("3.0.0") && only.contains("project")), "{list}");
    sandbox.sh("tracehost remove folded; tracehost uninstall folded@=1.2.0");
    assert_eq!(version("folded"), "2.0.0-rc.1");
    sandbox.run("uninstall folded").ok();
    assert_eq!(version("folded"), "0.1.2");
}

#[test]
fn locked_names_each_difference_and_changes_nothing() {
    let sandbox = Sandbox::new();
    make(&sandbox, "mine.wasm", "mine", "1.0.0").run("add --path mine.wasm").ok();
    let lock = sandbox.read("tracehost.lock");
    let listed = sandbox.read("tracehost.toml");
    let run = format!("run mine --locked {EXAMPLE}");
    sandbox.run(&run).ok().prints("checksum");
    sandbox.write("tracehost.toml", listed.clone() + "perf = '0.1'\n").run(&run).ends(1, "does not have `perf`");
    sandbox.write("tracehost.toml", "").run(&format!("run folded --locked {EXAMPLE}")).ends(1, "removing mine 1.0.0");
    make(sandbox.write("tracehost.toml", listed), "mine.wasm", "mine", "1.0.1")
        .run(&run)
        .ends(1, "now has other bytes");
    assert_eq!(sandbox.read("tracehost.lock"), lock);
    sandbox.run(&format!("run mine {EXAMPLE}")).ends(0, "Updating mine 1.0.0");
}

#[test]
fn permissions_are_shown_and_more_of_them_wait_for_a_yes() {
    let sandbox = Sandbox::new();
    sandbox
        .rogue("[collector]\n[permissions]\nrun = ['true']")
        .run("add --path rogue.wasm")
        .ends(1, "run true")
        .ends(1, "--yes");
    sandbox.run("add perf --path rogue.wasm --yes").ends(1, "calls itself `rogue 1.0.0`, and was asked for as `perf`");
    assert!(!sandbox.path("tracehost.toml").exists());
    sandbox.run("add --path rogue.wasm --yes").ends(0, "run true");
    let lock = sandbox.read("tracehost.lock");
    sandbox.rogue("[collector]\n[permissions]\nrun = ['true']\nroot = true");
    for line in ["update", "run rogue -s X"].iter() {
        drop(sandbox.run(line).ends(1, "wants more than was granted. It asks to:\n    ask for root\n"))
    }
    assert_eq!(sandbox.read("tracehost.lock"), lock);
    sandbox.run("update rogue --yes").ok();
    sandbox
        .write("tracehost.lock", sandbox.read("tracehost.lock").replace("root = true", ""))
        .run("run rogue -s X")
        .ends(1, "more than its pin grants");
}

#[cfg(unix)]
#[test]
fn a_git_source_is_pinned_to_its_commit_and_nothing_in_it_runs() {
    let sandbox = Sandbox::new();
    let commit =
        "git -C lab add -A; git -C lab -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm x";
    sandbox
        .write("lab/build.rs", "compile_error!();")
        .write("lab/.gitattributes", "* filter=x")
        .sh(&format!("git init -q lab; {commit}"));
    sandbox.run("add lab --git lab").ends(1, "must commit what `tracehost build` makes");
    make(&sandbox, "lab/dist/x.wasm", "lab", "0.3.0")
        .sh(&format!("{commit}; git -C lab tag v0.3.0; tracehost add lab --git lab"));
    make(&sandbox, "lab/dist/x.wasm", "lab", "0.4.0").sh(&format!("{commit}; rm -r home/store"));
    sandbox.run("info lab --offline").ends(1, "--offline");
    sandbox.run("info lab --locked").ok().prints("lab 0.3.0");
    sandbox.sh("tracehost update; tracehost info lab").prints("lab 0.4.0");
    sandbox
        .sh("tracehost update lab --precise $(git -C lab rev-parse --short v0.3.0); tracehost info lab --locked")
        .prints("lab 0.3.0");
    sandbox.sh("tracehost install lab --git lab --tag v0.3.0; tracehost list").prints("user (shadowed)");
    sandbox.run("add lab --git lab --tag v9").ends(1, "it has no refs/tags/v9");
    sandbox.run("add lab --git='ext::touch owned'").ends(1, "cannot fetch");
    sandbox.run("add lab --git='--upload-pack=touch owned'").ends(1, "cannot fetch");
    assert!(!sandbox.path("owned").exists());
}

#[test]
fn a_mistake_in_a_toml_file_gets_its_line_and_other_ways_of_saving_read_the_same() {
    let sandbox = Sandbox::new();
    for (text, words) in [
        ("\n[plugin]\n", "line 2"),
        ("[plugins]\na = { pth = 'x' }", "line 2"),
        ("[plugins]\na = { verison = '1' }", "did you mean `version`?"),
        ("[plugins]\na = { tag = 'x' }", "need `git`"),
        ("version = 2", "newer tracehost"),
        ("tracehost = 0.2", "line 1"),
    ] {
        sandbox.write("tracehost.toml", text).run("list").ends(1, "tracehost.toml").ends(1, words);
    }
    let utf16: Vec<u8> = "\u{feff}# é\r\n[plugins]\r\nperf = '0.1'".encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("tracehost.toml", utf16).run("add report").ok();
    assert_eq!(
        sandbox.read("tracehost.toml"),
        "tracehost = \"0.2\"\r\n# é\r\n[plugins]\r\nperf = '0.1'\r\nreport = \"0.1.2\"\r\n"
    );
    sandbox
        .write("tracehost.lock", sandbox.read("tracehost.lock").replace("sha256 = \"", "sha256 = \"../"))
        .run("info report")
        .ends(1, "is damaged");
}
