//! No machine here has Intel PT, so the packets come from single-stepping. perf and LLDB decode them for real.

use crate::support::{perf_data::*, *};
use serde_json::Value;

const PID: u32 = 100;
const STATIC: &str = "cc -c -DLIBRARY -o library.o $source; cc -static -o app/stepped $source library.o";
const SHARED: &str = "cc -shared -fPIC -DLIBRARY -o app/libstepped.so $source
    cc -pie -fPIE -o app/stepped $source -Lapp -lstepped -Wl,-z,now,-rpath,$HERE/app";

fn stepped(build: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "mkdir app; source=$ROOT/tests/programs/stepped.c; {build}
         cc -o stepper $ROOT/tests/programs/stepper.c -lipt; ./stepper app/stepped"
    ));
    sandbox
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap_or_else(|_| panic!("{text:?} is not an address"))
}

/// Thread 100 runs stretches 0 and 2, and thread 101 the others. By CPU, each of the two runs on both CPUs, and a
/// third CPU runs only someone else.
fn recording(sandbox: &Sandbox, per_cpu: bool) -> Vec<u8> {
    let mut perf = PerfData::intel_pt(if per_cpu { Buffers::PerCpu } else { Buffers::PerThread }, Side::User);
    perf.time = 1000;
    perf.thread(PID, PID + 1, b"stepped").thread(PID, PID, b"stepped");
    for line in sandbox.read("maps").lines().filter(|line| line.contains(" r-xp ") && line.contains("/app/")) {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (start, end) = fields[0].split_once('-').unwrap();
        perf.map(hex(start), hex(end) - hex(start), hex(fields[2]), fields[5]);
    }
    let packets = |stretches: [u32; 2]| stretches.map(|stretch| sandbox.bytes(&format!("{stretch}.pt"))).concat();
    if !per_cpu {
        for (tid, stretches) in [(PID, [0, 2]), (PID + 1, [1, 3])] {
            perf.tid = tid;
            perf.aux(None, &packets(stretches));
        }
        return perf.bytes();
    }
    for stretch in 0..4 {
        let own = (PID, PID + stretch % 2, stretch / 2);
        let middle = u64::from(stretch + 1) * 2_000_000;
        for (task, start) in [(own, middle - 1000), ((7, 7, stretch % 3), middle + 10_000)] {
            for (time, leaving) in [(start, 0), (start + 2000, 1 << 13)] {
                (perf.pid, perf.tid, perf.cpu) = task;
                perf.time = time;
                perf.record(15, leaving, &words(&[0]));
            }
        }
    }
    perf.aux(Some(0), &packets([0, 1])).aux(Some(1), &packets([2, 3])).aux(Some(2), &[0; 64]).bytes()
}

/// Each thread's addresses, as they were single-stepped.
fn expected(sandbox: &Sandbox) -> [Vec<u64>; 2] {
    [[0, 2], [1, 3]].map(|stretches| {
        stretches.map(|stretch| sandbox.read(&format!("{stretch}.addresses"))).concat().lines().map(hex).collect()
    })
}

fn decoded(sandbox: &Sandbox, bundle: &str) -> [Vec<u64>; 2] {
    [1, 2].map(|thread| {
        let dump = format!("thread trace dump instructions {thread} --forwards --all --json --file dump");
        sandbox.sh(&format!("rm -f dump; lldb-22 -b -o 'trace load {bundle}/trace.json' -o '{dump}'"));
        let Value::Array(items) = sandbox.json("dump") else { panic!("{}", sandbox.read("dump")) };
        assert!(
            items.iter().all(|item| item["error"].is_null()) && items.iter().any(|item| item["symbol"] == "collatz")
        );
        items.iter().filter_map(|item| item["loadAddress"].as_str()).map(hex).collect()
    })
}

#[test]
fn lldb_decodes_a_moved_bundle_to_the_instructions_that_were_single_stepped() {
    for build in [STATIC, SHARED] {
        let sandbox = stepped(build);
        let expected = expected(&sandbox);
        assert!(expected.iter().all(|addresses| addresses.len() > 500));
        for (file, per_cpu) in [("threads.data", false), ("cpus.data", true)] {
            sandbox.write(file, recording(&sandbox, per_cpu));
            let by_perf = [PID, PID + 1].map(|tid| {
                let addresses = sandbox.sh(&format!("perf script --itrace=i1i -F ip --tid {tid} -i {file}")).out;
                addresses.lines().filter_map(|line| line.split_whitespace().next()).map(hex).collect::<Vec<_>>()
            });
            assert!(by_perf == expected, "perf decodes {file} as {by_perf:x?}");
        }
        sandbox.sh("mkdir made; save() { tracehost run intel-pt-bundle --symfs / \"$@\"; }
             save -i threads.data -o made/threads; save -i cpus.data -o made/cpus
             save -i cpus.data --compact --pid 100 -o made/compact; save -i made/cpus/trace.json -o made/again
             mv made moved; rm -r app *.data");
        for bundle in ["threads", "cpus", "compact", "again"] {
            assert!(decoded(&sandbox, &format!("moved/{bundle}")) == expected, "{bundle}");
        }
        assert_eq!(sandbox.list("moved/threads/threads"), ["100.intelpt_trace", "101.intelpt_trace"]);
        assert_eq!(["cpus", "compact"].map(|name| sandbox.list(&format!("moved/{name}/cpus")).len()), [6, 4]);
        assert_eq!(sandbox.bytes("moved/compact/cpus/0.perf_context_switch_trace").len(), 4 * 32);
    }
}

#[test]
fn a_kernel_trace_loads_with_its_image_and_no_processes() {
    let sandbox = stepped(STATIC);
    let mut perf = PerfData::intel_pt(Buffers::PerCpu, Side::Kernel);
    sandbox.write("p", perf.kernel(0xffff_ffff_8100_0000).aux(Some(0), &sandbox.bytes("0.pt")).bytes());
    sandbox.run("run intel-pt-bundle -i p -o b").ends(1, "needs the kernel's image");
    assert!(!sandbox.path("b").exists());
    sandbox.sh("mv app/stepped app/vmlinux; tracehost run intel-pt-bundle -i p -o b --symfs app; rm -r app");
    let bundle = sandbox.json("b/trace.json");
    assert!(bundle["kernel"]["loadAddress"] == "0xffffffff81000000" && bundle["processes"].is_null());
    sandbox.sh("lldb-22 -b -o 'trace load b/trace.json' -o 'image list' -o 'thread list'").prints("modules/vmlinux");
}
