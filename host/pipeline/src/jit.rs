//! How each runtime is made to name the code that it compiles.

use std::collections::BTreeSet;
use tracehost_model::{Addressing, Module, Profile};

/// How the name of a runtime's program or library starts, and what makes it write names.
const RUNTIMES: [(&[&str], &str); 10] = [
    (&["node", "libnode"], "run node with --perf-basic-prof or --perf-prof"),
    (&["deno"], "run deno with --v8-flags=--perf-basic-prof"),
    (&["chrom", "electron"], "run it with --js-flags=--perf-basic-prof --no-sandbox"),
    (
        &["java", "libjvm"],
        "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer",
    ),
    (&["dotnet", "libcoreclr"], "set DOTNET_PerfMapEnabled=1"),
    (&["python", "libpython"], "run python with -X perf"),
    (&["ruby", "libruby"], "run ruby with --yjit-perf"),
    (&["beam"], "run erl with +JPperf true"),
    (&["julia", "libjulia"], "set ENABLE_JITPROFILING=1"),
    (&["wasmtime"], "run wasmtime with --profile=perfmap"),
];
const ANY_RUNTIME: &str = "have its runtime write /tmp/perf-PID.map, as node does with --perf-basic-prof";

fn advice<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'static str> {
    let is_of = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    names.find_map(|name| RUNTIMES.iter().find(|runtime| is_of(name, runtime.0))).map(|runtime| runtime.1)
}

/// One hint for each program that ran code from the `unnamed` modules that no file holds.
pub(crate) fn hints<'a>(profile: &Profile, unnamed: impl Iterator<Item = &'a Module>) -> BTreeSet<String> {
    let mut hints = BTreeSet::new();
    for module in unnamed {
        let Addressing::Process(pid @ 0..) = module.addressing else { continue };
        let own = profile.threads.rows().iter().find(|thread| thread.source == module.source && thread.pid == pid);
        let process = own.map_or("a process", |thread| &thread.process_name);
        // A program may have renamed itself, and then its libraries tell.
        let files = profile.modules.iter().filter(|other| other.source == module.source);
        let files = files.filter_map(|other| other.name.rsplit('/').next());
        let advice = advice([process].into_iter().chain(files)).unwrap_or(ANY_RUNTIME);
        hints.insert(format!("{process} ran JIT code that has no names; to get them, {advice}"));
    }
    hints
}
