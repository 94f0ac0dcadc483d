//! heapprofd's traces with real binaries: naming their frames, and a whole run on a scripted phone.

use crate::support::*;

const PROGRAM: &str = "#include <stdlib.h>
static inline __attribute__((always_inline)) void *remember(void) {
  return malloc(4096);
}
void *volatile kept;
__attribute__((noinline)) void serve(void) { kept = remember(); }
int main(void) { serve(); }
";

/// A userdebug phone on which the app's trace is ready, and whose heapprofd starts at the second look.
const PHONE: &str = r#"
[target]
android = 34
arch = "x86_64"
files = { "/data/local/tmp/app" = { file = "built" } }

[[target.programs]]
argv = ["getprop", "ro.build.type"]
stdout = "userdebug\n"
[[target.programs]]
argv = ["getprop", "heapprofd.enable.app"]
stdout = "\n"
[[target.programs]]
argv = ["getprop", "heapprofd.enable.app"]
stdout = "1\n"
[[target.programs]]
argv = ["perfetto", "*"]
stdout = "linux.process_stats --notify-fd"
[[target.programs]]
argv = ["sh", "-c", "*", "*", "TERM", "perfetto", "**"]
stdout = "\u0000"
keeps-running = true
writes = { "/data/misc/perfetto-traces/tracehost-trace-heap.perfetto-trace" = { file = "t" } }
[[target.programs]]
argv = ["sh", "-c", "*rm -f*", "**"]
[[target.programs]]
argv = ["./app"]
"#;

/// Builds the program as `built`, and writes the trace `t`, in which it lies at `path` and leaks at its call of malloc.
fn leak_at(path: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", PROGRAM).sh(&format!(
        r#"cc -O1 -g -Wl,--build-id -o built app.c
        id=$(readelf -n built | awk '/Build ID/ {{ print $3 }}')
        call=$(objdump -d built | awk -F '[ :]+' '/call.*malloc/ {{ print $2 }}')
        python3 $ROOT/tests/tools/heap_trace.py leak t '{path}' $id $call"#
    ));
    sandbox
}

#[test]
fn a_command_on_a_phone_ends_with_the_line_of_its_leak() {
    let sandbox = leak_at("/data/local/tmp/app");
    sandbox.run("run folded -i t").ok().prints("on_device 8192\n");
    let line =
        "run heap + report --event leaked --sort srcline + flamegraph -o leak.svg --target script:phone.toml -- ./app";
    sandbox.write("phone.toml", PHONE).run(line).ok().prints("app.c:3");
    let graph = sandbox.read("leak.svg");
    assert!(graph.contains("remember") && graph.contains("serve") && !graph.contains("on_device"), "{graph}");
}

#[test]
fn a_library_in_an_apk_is_found_by_its_build_id_and_another_build_lends_no_names() {
    let sandbox = leak_at("/data/app/base.apk!libapp.so");
    sandbox.sh(r#"cc -O0 -g -Wl,--build-id -o other app.c
        mkdir -p right/data/app wrong/data/app
        pack() { python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as apk:
    for name in sys.argv[2:]: apk.write(name, f"lib/{name}/libapp.so")' "$@"; }
        pack right/data/app/base.apk other built
        pack wrong/data/app/base.apk other"#);
    sandbox.run("run folded --symfs right -i t").ok().prints("serve;remember");
    sandbox.run("run folded --symfs wrong -i t").ok().prints("on_device 8192\n");
}
