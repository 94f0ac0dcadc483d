//! tracehost against an AArch64 board that has BusyBox, dropbear, no perf, and a small /tmp from which nothing may be
//! run. Run it with `cargo xtask device-test --board`.

#[path = "../support/mod.rs"]
mod support;

use support::{
    totals::{counter, items},
    *,
};

const STATE: &str = "ls -A /tmp /run /root /dev /sys/kernel/tracing/instances; ! pidof tracehost-agent";

/// A sandbox, once one of tests/programs is in the board's /opt, built by this compiler.
fn with_program(name: &str, compiler: &str) -> Sandbox {
    assert!(std::env::var_os("TRACEHOST_GUEST_NAMESPACE").is_some(), "run this with `cargo xtask device-test --board`");
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{compiler} -O2 -static -o {name} $ROOT/tests/programs/{name}.c
         ssh board 'rm -f /opt/{name}; cat >/opt/{name}; chmod 755 /opt/{name}' <{name}; rm {name}"
    ));
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) -> String {
    Running::start(sandbox.program("ssh").args(["board", script])).finish().ok().out
}

#[track_caller]
fn assert_whole_stacks(sandbox: &Sandbox) -> String {
    let folded = sandbox.run("run folded --annotate --weight samples -i c").ok().out;
    let in_work = weight(&folded, ";steady");
    assert!(in_work > 50 && weight(&folded, ";main;middle;steady") == in_work, "{folded}");
    folded
}

#[test]
fn the_whole_board_is_sampled_by_its_cycle_counter_and_nothing_is_left_on_it() {
    let sandbox = with_program("work", "aarch64-linux-gnu-gcc -g");
    let pid = shell(&sandbox, "/opt/work -1 0 >/dev/null 2>&1 & echo $!");
    let before = shell(&sandbox, STATE);
    let ran = sandbox.run("run perf -o c + flamegraph --target ssh:board --duration 5s");
    shell(&sandbox, &format!("kill {pid}"));
    ran.ok();
    assert_eq!(shell(&sandbox, STATE), before);
    assert!(weight(&assert_whole_stacks(&sandbox), "el0t_64_sync_[k]") > 0);
    assert!(sandbox.read("flamegraph.svg").contains("steady"));
    sandbox.sh("perf evlist -i c/perf.data").prints("cycles");
}

#[test]
fn a_32_bit_program_is_unwound_and_the_armv7_agent_records_it_too() {
    let sandbox = with_program("work", "arm-linux-gnueabihf-gcc -g");
    let record = |flags: &str| {
        sandbox.run(&format!("run perf -F 500 {flags} -o c --force --target ssh:board -- /opt/work 500 0"))
    };
    record("").ok();
    assert_whole_stacks(&sandbox);

    shell(&sandbox, "mount -o remount,exec /tmp");
    let ran = record("--push $ROOT/host/target/agents/armv7");
    shell(&sandbox, "mount -o remount,noexec /tmp");
    ran.ok();
    assert_whole_stacks(&sandbox);
}

#[test]
fn code_with_no_unwind_tables_is_unwound_by_its_instructions() {
    for compiler in ["aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc -marm", "arm-linux-gnueabihf-gcc -mthumb"] {
        let sandbox = with_program(
            "work",
            &format!("{compiler} -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables"),
        );
        sandbox.run("run perf -F 500 -o c --target ssh:board -- /opt/work 500 0").ok();
        assert_whole_stacks(&sandbox);
    }
}

#[test]
fn a_stack_that_is_deeper_than_its_copy_is_read_from_the_process() {
    for compiler in ["aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"] {
        let sandbox = with_program("deep", &format!("{compiler} -g -fomit-frame-pointer"));
        let ran = sandbox.run("run perf -F 200 + folded --weight samples --target ssh:board -- /opt/deep 4000").ok();
        assert!(weight(&ran.out, ";main;nest;") * 2 > weight(&ran.out, ";spin"), "{compiler}: {ran:?}");
    }
}

#[test]
fn the_agent_and_busyboxs_shell_both_read_the_kernels_trace() {
    let sandbox = with_program("work", "aarch64-linux-gnu-gcc -g");
    let before = shell(&sandbox, STATE);
    for flags in ["", "--no-agent"] {
        sandbox.run(&format!("run ftrace sched {flags} -o c --force --target ssh:board -- /opt/work 200 0")).ok();
        let by_trace_cmd = sandbox.sh("trace-cmd report c/trace.dat").prints("work:").out;
        let events = by_trace_cmd.lines().filter(|line| line.contains("] ")).count();
        assert_eq!(sandbox.report("-i c")["trace_events"], events, "{flags}");
        assert_eq!(shell(&sandbox, STATE), before);
    }
}

const BOARD: calls::Machine = calls::Machine { host: "board", compiler_prefix: "aarch64-linux-gnu-", flags: "" };

#[test]
fn probes_time_calls_of_every_shape() {
    BOARD.check_calls(&Sandbox::new());
}

#[test]
fn exceptions_end_the_calls_that_they_unwind() {
    calls::Machine { flags: "-static", ..BOARD }.check_exceptions(&Sandbox::new());
}

#[test]
fn system_calls_have_this_machines_names_and_their_files() {
    let sandbox = Sandbox::new();
    BOARD.check_files(&sandbox);
    BOARD.check_against_strace(&sandbox, "ls -lR /modules /etc");
    with_program("work", "arm-linux-gnueabihf-gcc");
    BOARD.record(&sandbox, "--syscalls", "env /opt/work 0 0");
    let report = sandbox.report("-i c");
    // The first is a 64-bit program's, and the others are a 32-bit one's.
    for name in ["newfstatat", "set_tls", "ugetrlimit", "clock_gettime64"] {
        assert_ne!(calls::row(&report, "syscalls", name)["count"], 0);
    }
}

/// QEMU's cycle counter runs at 1 GHz, by the same clock as the kernel's.
#[test]
fn the_cycles_of_a_run_agree_with_its_time_and_a_shared_counter_is_scaled() {
    let sandbox = with_program("work", "aarch64-linux-gnu-gcc -g");
    let before = shell(&sandbox, STATE);
    let count = |flags: &str| sandbox.report(&format!("+ stat {flags} --target ssh:board -- /opt/work 2000 0"));
    let cycles_a_nanosecond = |report: &serde_json::Value, name| counter(report, name) / counter(report, "task-clock");
    let alone = count("");
    assert!((0.9..1.1).contains(&cycles_a_nanosecond(&alone, "cycles")), "{alone}");
    assert!(items(&alone["counters"]).all(|counter| counter["scaled"] == false), "{alone}");

    // These are all the event of cycles, and more than the CPU has counters.
    let codes = Vec::from_iter((0..12).map(|zeros| format!("r{}11", "0".repeat(zeros))));
    let shared = count(&format!("-e task-clock,{}", codes.join(",")));
    for code in &codes {
        assert!((0.8..1.2).contains(&cycles_a_nanosecond(&shared, code)), "{shared}");
    }
    assert!(items(&shared["counters"]).skip(1).all(|counter| counter["scaled"] == true), "{shared}");
    assert_eq!(shell(&sandbox, STATE), before);
}

/// The board's /tmp is mounted `noexec`. Its 32-bit program brings its own C library.
#[test]
fn allocations_have_whole_stacks_in_64_and_32_bit_programs() {
    let sandbox = Sandbox::new();
    let before = shell(&sandbox, STATE);
    sandbox.sh(&format!(
        "mkdir arm; cp -L /usr/arm-linux-gnueabihf/lib/{{ld-linux-armhf.so.3,libc.so.6,libdl.so.2}} arm
         build() {{ \"$@\" {} $ROOT/tests/programs/heap.c; }}
         own='-Wl,--dynamic-linker=/opt/arm/ld-linux-armhf.so.3,--disable-new-dtags,-rpath=/opt/arm'
         build aarch64-linux-gnu-gcc -o heap64 -mbranch-protection=standard
         build arm-linux-gnueabihf-gcc -o heap32 $own
         tar -c arm heap64 heap32 | ssh board tar -x -C /opt",
        heap::FLAGS
    ));
    for program in ["heap64", "heap32"] {
        sandbox.run(&format!("run heap -o c --force --target ssh:board -- /opt/{program} family")).ok();
        sandbox.check_malloc_family();
        sandbox.run("run report + flamegraph --force -i c").ok().prints("heap.c:");
    }
    assert_eq!(shell(&sandbox, STATE), before);
}
