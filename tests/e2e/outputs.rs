//! `--force` replaces only what tracehost wrote.

use crate::{EXAMPLE, support::*};
use std::{collections::BTreeMap, fs, path::PathBuf};

#[test]
fn a_folder_is_replaced_only_while_all_of_it_is_an_earlier_output() {
    let sandbox = Sandbox::new();
    let export = || sandbox.run(&format!("run parquet -o results --force {EXAMPLE}"));
    export().ok();
    export().ok();
    sandbox.write("results/notes.txt", "mine");
    export().ends(1, "did not write").ends(1, "notes.txt");
    assert_eq!(sandbox.read("results/notes.txt"), "mine");

    sandbox.rogue("[exporter]\noutput = 'src'\nfolder = true").write("src/main.rs", "mine");
    sandbox.run(&format!("run rogue.wasm --force --act file --on main.rs {EXAMPLE}")).ends(1, "not an earlier output");
    sandbox.rogue("[exporter]\noutput = 'Makefile'").write("Makefile", "mine");
    sandbox.run(&format!("run rogue.wasm --force --act copy {EXAMPLE}")).ends(1, "not an earlier output");
    assert_eq!([sandbox.read("src/main.rs"), sandbox.read("Makefile")], ["mine", "mine"]);
}

#[test]
fn an_input_or_a_part_of_a_capture_is_never_an_output() {
    let sandbox = Sandbox::new();
    sandbox.sh("cp -r $ROOT/examples/capture cap; cp -r cap other; tracehost run dctv -i cap; ln -s cap link");
    let before = [sandbox.bytes("cap/perf.data"), sandbox.bytes("trace.dctv")];
    for line in
        ["folded -i cap -o cap/perf.data", "folded -i cap -o link/perf.data", "folded -i other -o cap/perf.data"]
    {
        sandbox.run(&format!("run {line} --force")).ends(1, "part of the capture");
    }
    sandbox.run("run dctv -i trace.dctv --force").ends(2, "both an input and an output");
    sandbox.run("run parquet -i cap/perf.data -o cap --force").ends(2, "holds the input");
    sandbox.run("run folded -o x + report -o ./x -i cap").ends(2, "two exporters would write");
    assert_eq!([sandbox.bytes("cap/perf.data"), sandbox.bytes("trace.dctv")], before);
}

#[test]
fn a_link_stays_a_link_and_a_copy_is_kept_of_a_file_that_the_user_named() {
    let sandbox = Sandbox::new();
    sandbox.write("real.svg", "mine").sh("ln -s real.svg link.svg");
    sandbox.run(&format!("run flamegraph -o link.svg --force {EXAMPLE}")).ends(0, "is kept as");
    assert!(sandbox.path("link.svg").is_symlink() && sandbox.read("real.svg").contains("<svg"));
    sandbox.sh("cat home/replaced/*/real.svg").prints("mine");
    assert!(!sandbox.run(&format!("run flamegraph -o link.svg --force {EXAMPLE}")).ok().err.contains("kept"));
}

fn files(sandbox: &Sandbox, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let found = walkdir::WalkDir::new(sandbox.path(folder)).into_iter().flatten();
    let files = found.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// The one exception is a single file that the user names with both `-o` and `--force`, of which a copy is kept.
#[test]
fn no_byte_that_tracehost_did_not_write_is_ever_lost() {
    const PLACES: [&str; 9] = ["a", "./a", "d", "d/notes", "d/samples.parquet", "in", "link", "cap", "cap/perf.data"];
    let mut written = 0;
    let mut refused = 0;
    for seed in 1..=8u64 {
        let sandbox = Sandbox::new();
        let mut random = Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let target = PLACES[random.below(6)];
        sandbox
            .sh(&format!("mkdir w; cd w; cp -r $ROOT/examples/capture cap; cp cap/perf.data in; ln -s {target} link"));
        let mut own = files(&sandbox, "w");
        for step in 0..12 {
            let path = sandbox.path("w").join(PLACES[random.below(5)]);
            let text = format!("notes {seed} {step}");
            let is_edited = random.below(3) == 0
                && fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, &text)).is_ok();
            if is_edited {
                own.insert(path.canonicalize().unwrap(), text.into());
            }
            let outputs: Vec<&str> = (0..1 + random.below(2)).map(|_| PLACES[random.below(PLACES.len())]).collect();
            let segments: Vec<String> = outputs
                .iter()
                .map(|place| format!("{} -o w/{place}", ["folded", "parquet"][random.below(2)]))
                .collect();
            let input = ["in", "cap"][random.below(2)];
            let force = ["", "--force", "--force"][random.below(3)];
            let ran = sandbox.run(&format!("run {} -i w/{input} {force}", segments.join(" + ")));
            assert!(matches!(ran.status, Some(0..=2)), "{ran:?}");
            *(if ran.status == Some(0) { &mut written } else { &mut refused }) += 1;

            let now = files(&sandbox, "w");
            let kept = files(&sandbox, "home/replaced");
            own.retain(|path, bytes| {
                if now.get(path) == Some(bytes) {
                    return true;
                }
                let leads_there =
                    |place: &&str| sandbox.path("w").join(place).canonicalize().is_ok_and(|to| to == *path);
                let is_recording = path.starts_with(sandbox.path("w/cap")) || path.ends_with(input);
                let was_asked = !force.is_empty() && outputs.iter().any(leads_there) && !is_recording;
                assert!(was_asked && kept.values().any(|copy| copy == bytes), "seed {seed}: {path:?} after {ran:?}");
                false
            });
        }
    }
    assert!(written >= 10 && refused >= 10, "{written} runs wrote, and {refused} were refused");
}

#[test]
fn the_caches_are_shown_pruned_and_cleaned() {
    let sandbox = Sandbox::new().env("TRACEHOST_CACHE_SIZE", "3K");
    sandbox.sh("rm home/cache/compiled; mkdir home/cache/binaries; cd home/cache/binaries
        for name in old new; do head -c 2000 /dev/zero >$name; done; touch -d 2020-01-01 old");
    sandbox.run("list").ok();
    assert_eq!(sandbox.list("home/cache/binaries"), ["new"]);
    assert_eq!(sandbox.run("cache --message-format json").json()["caches"][1]["bytes"], 2000);
    sandbox.run("cache clean").ok();
    assert_eq!(sandbox.list("home/cache/binaries"), [""; 0]);
}

#[test]
fn a_capture_that_was_damaged_or_cut_off_says_so_in_its_json_too() {
    let sandbox = Sandbox::new();
    sandbox.sh("cp -r $ROOT/examples/capture c");
    assert_eq!(sandbox.report("-i c")["warnings"], serde_json::json!([]));
    let mut trace = sandbox.bytes("c/trace.dat");
    let end = trace.len();
    trace[end - 16_384..end - 8192].fill(0);
    sandbox.write("c/trace.dat", trace);
    sandbox
        .write("c/capture.json", sandbox.read("c/capture.json").replace("\"complete\": true", "\"complete\": false"));
    let warnings = sandbox.report("-i c")["warnings"].to_string();
    assert!(warnings.contains("trace.dat is damaged") && warnings.contains("it is not complete"), "{warnings}");
}

#[test]
fn a_bundle_cannot_pull_a_private_file_into_an_output() {
    let sandbox = Sandbox::new();
    let mut perf = perf_data::PerfData::intel_pt(perf_data::Buffers::PerThread, perf_data::Side::User);
    perf.thread(1, 1, b"app").map(0x1000, 0x1000, 0, "/app").aux(None, b"trace");
    sandbox.write("p", perf.bytes()).write("private.txt", "a secret").run("run intel-pt-bundle -i p -o theirs").ok();
    let mut bundle = sandbox.json("theirs/trace.json");
    bundle["processes"][0]["threads"][0]["iptTrace"] = "../private.txt".into();
    sandbox.write("theirs/trace.json", bundle.to_string());
    sandbox.run("run intel-pt-bundle -i theirs -o copy").ends(1, "--allow-outside-files");
    sandbox.run("run intel-pt-bundle -i theirs -o copy --allow-outside-files").ok();
    sandbox.sh("grep -r 'a secret' copy");
}

#[test]
fn a_long_step_reports_its_progress() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run folded -i - --message-format json");
    let mut running = Running::start(command.stdin(std::process::Stdio::piped())).until(r#""verb":"Reading""#);
    running.child.stdin.take().unwrap().write_all(b"a;b 1\n").unwrap();
    assert_eq!(running.finish().ok().out, "a;b 1\n");
}
