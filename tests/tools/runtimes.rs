//! Names for code that a runtime generates or moves, and that getting them changes nothing for the program.

use crate::{agent::record, support::*};
use std::path::Path;

const PYTHONS: [&str; 2] = ["$ROOT/target/tools/python3.12/bin/python", "$ROOT/target/tools/python3.13/bin/python"];
const BUILD_BUSY: &str = "javac -d . $ROOT/tests/programs/Busy.java";

/// The files in /tmp that naming the code of the process which said `pid N` may have made.
fn files_left(said: &str) -> Vec<String> {
    let pid = said.lines().find_map(|line| line.strip_prefix("pid ")).unwrap();
    let names = [format!("/tmp/perf-{pid}.map"), format!("/tmp/.attach_pid{pid}"), format!("/tmp/.java_pid{pid}")];
    names.into_iter().filter(|name| Path::new(name).exists()).collect()
}

const BUSY_PYTHON: &str = "import os, sys
print('pid', os.getpid(), file=sys.stderr)
def crunch(): return sum(i * i for i in range(5_000_000))
crunch()";

#[test]
fn python_is_named_with_any_flag_or_none_and_only_a_map_that_the_user_asked_for_stays() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.py", BUSY_PYTHON);
    for (python, flag) in [(PYTHONS[0], ""), (PYTHONS[1], ""), (PYTHONS[0], "-X perf"), (PYTHONS[1], "-X perf_jit")] {
        let ran = sandbox.run(&format!("run perf + folded --weight samples -- {python} {flag} busy.py")).ok();
        assert_mostly(&ran.out, ";py::crunch:");
        assert!(weight(&ran.out, "[truncated]") * 100 <= weight(&ran.out, "") * 3, "{flag}: {}", ran.out);
        let left = files_left(&ran.err);
        assert_eq!(left.len(), usize::from(flag == "-X perf"), "{flag}: {left:?}");
        sandbox.sh(&format!("rm -f {}", left.join(" ")));
    }
}

const OBSERVANT_PYTHON: &str = "import pickle, resource, sitecustomize, sys, threading
def down(depth): return depth and down(depth - 1) + 1
print(down(900), sitecustomize.mark, resource.mark, sys.path, open(__file__).fileno())
print(pickle.loads(pickle.dumps([sys.setrecursionlimit, threading.stack_size])))
sys.setrecursionlimit(200_000)
print(down(150_000))";

#[test]
fn python_keeps_its_path_its_own_sitecustomize_and_its_depth_of_recursion() {
    let sandbox = Sandbox::new().env("PYTHONPATH", "mine");
    sandbox.write("observant.py", OBSERVANT_PYTHON).write("mine/sitecustomize.py", "mark = 'mine'");
    sandbox.write("mine/resource.py", "print('imported'); mark = 'too'");
    for python in [PYTHONS[0], PYTHONS[1], "/usr/bin/python3"] {
        let alone = sandbox.sh(&format!("{python} observant.py")).prints("900 mine").out;
        let ran = sandbox.run(&format!("run perf -o c --force -- {python} observant.py")).ok();
        assert_eq!(ran.out, alone);
        assert_eq!(ran.err.contains("raised its recursion limit"), PYTHONS.contains(&python), "{ran:?}");
    }
}

#[test]
fn python_recurses_as_deeply_on_a_small_stack() {
    let sandbox = Sandbox::new();
    sandbox.write("down.py", "def down(depth): return depth and down(depth - 1) + 1\nprint(down(900))");
    for python in PYTHONS {
        sandbox.run(&format!("run perf -o c --force -- sh -c 'ulimit -s 256; {python} down.py'")).ok().prints("900");
    }
}

const DAEMON: &str = "import os, sys
if os.fork(): sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
def crunch(): return sum(i * i for i in range(20_000_000))
crunch()
os.closerange(3, 100_000)
with open('own', 'w') as file:
    import json
    json.dump([file.fileno()], file)";

#[test]
fn a_python_daemon_that_closes_its_descriptors_gets_no_lines_of_the_map_in_its_files() {
    let sandbox = Sandbox::new();
    sandbox.write("daemon.py", DAEMON);
    for python in PYTHONS {
        assert_mostly(&record(&sandbox, &format!("--fail-with-command -- {python} daemon.py")), ";py::crunch:");
        assert_eq!(sandbox.read("own"), "[3]");
    }
}

const REOPENING_PYTHON: &str = "import ctypes, os, sys, time
print('pid', os.getpid(), file=sys.stderr)
for _ in range(int(sys.argv[1])):
    time.sleep(0.5)
    ctypes.pythonapi.PyUnstable_PerfMapState_Fini()
    exec('pass')
def crunch(): return sum(i * i for i in range(20_000_000))
crunch()";

#[test]
fn a_map_that_is_opened_again_after_its_removal_is_read_and_removed_too() {
    let sandbox = Sandbox::new();
    sandbox.write("reopening.py", REOPENING_PYTHON);
    for (python, times) in [(PYTHONS[0], 1), (PYTHONS[1], 8)] {
        let ran = sandbox.run(&format!("run perf + folded --weight samples -- {python} reopening.py {times}")).ok();
        assert_mostly(&ran.out, ";py::crunch:");
        assert_mostly(&ran.out, ";py::<module>:");
        assert_eq!(files_left(&ran.err), [""; 0]);
    }
}

#[test]
fn with_keep_env_the_command_has_the_variables_that_it_would_have() {
    let sandbox = Sandbox::new().env("NODE_OPTIONS", "--no-warnings");
    let show = "sh -c 'echo \"${PYTHONPATH-unset}, $NODE_OPTIONS\"'";
    assert_eq!(sandbox.run(&format!("run perf --keep-env -o a -- {show}")).ok().out, "unset, --no-warnings\n");
    sandbox.run(&format!("run perf -o b -- {show}")).ok().prints("python, --perf_basic_prof --no-warnings");
}

#[test]
fn node_is_named_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/busy.js",
        "console.error('pid ' + process.pid);
         function crunch() { let x = 0; for (let i = 0; i < 1e9; i++) x = (x + i) | 0; return x; }
         crunch();",
    );
    let ran = sandbox.sh("cd work; tracehost run perf -o ../c + folded --weight samples -- node busy.js");
    assert_mostly(&ran.out, "crunch ");
    assert_eq!(files_left(&ran.err), [""; 0]);
    assert_eq!(sandbox.list("work"), ["busy.js"]);
    let interpreted = sandbox.run(r#"run perf -o d -- node --jitless -e 'console.error("pid " + process.pid)'"#).ok();
    assert_eq!(files_left(&interpreted.err), [""; 0]);
}

#[test]
fn node_leaves_the_files_that_it_would_leave_unrecorded() {
    for (variable, option) in [
        ("", "--perf-prof"),
        ("", "--prof"),
        ("", "--log-deopt"),
        ("", "--perf-basic-prof"),
        ("", "--perf_basic_prof"),
        ("", "--perf-basic-prof-only-functions"),
        ("--perf_basic_prof", ""),
        ("--no-warnings", ""),
    ] {
        let [alone, recorded] = ["", "tracehost run perf -o ../c --"].map(|recorder| {
            let sandbox = Sandbox::new();
            sandbox.write("work/a.js", "console.error('pid ' + process.pid); for (let i = 0; i < 1e8; i++);");
            let node = format!("node {option} a.js --log-level");
            let ran = sandbox.sh(&format!("cd work; NODE_OPTIONS={variable} {recorder} {node}"));
            let maps = files_left(&ran.err);
            sandbox.sh(&format!("rm -f {}", maps.join(" ")));
            (maps.len(), sandbox.list("work").len())
        });
        assert_eq!(recorded, alone, "{variable} {option}");
    }
}

#[test]
fn a_jvm_is_named_and_is_never_harmed() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_BUSY);
    let can_be_asked = ["", "-Xrs", "-XX:-UsePerfData"];
    for flags in can_be_asked.into_iter().chain(["-XX:+DisableAttachMechanism", "-Xrs -XX:+DisableAttachMechanism"]) {
        let ran = sandbox.run(&format!("run perf -o c --force --fail-with-command -- java {flags} Busy 1500")).ok();
        assert_eq!(ran.out, "done\n", "{flags}");
        assert_eq!(files_left(&ran.err), [""; 0], "{flags}");
        if can_be_asked.contains(&flags) {
            let folded = sandbox.run("run folded --weight samples -i c").ok().out;
            assert_mostly(&folded, "Busy.");
            assert_mostly(&folded, ";JavaMain;");
        }
    }
}

const THROWS: &str = "public class Throws {
    static final RuntimeException SAME = new RuntimeException();
    static long sink;
    static void thrower() { if (sink >= 0) throw SAME; }
    static void passer() { thrower(); sink++; }
    static void catcher() { try { passer(); } catch (RuntimeException e) { sink++; } }
    public static void main(String[] arguments) { while (sink < 6_000_000) catcher(); }
}";

#[test]
fn a_jvm_that_passes_exceptions_on_has_the_frames_that_they_pass_through() {
    let sandbox = Sandbox::new();
    sandbox.write("Throws.java", THROWS).sh("javac Throws.java");
    let folded = record(&sandbox, "-- java -XX:CompileCommand=dontinline,Throws::* Throws");
    let in_blob: Vec<&str> = folded.lines().filter(|line| line.contains("ExceptionBlob;")).collect();
    let in_blob = in_blob.join("\n");
    assert_mostly(&in_blob, "Throws.catcher()");
    assert_eq!(weight(&in_blob, "Interpreter;ExceptionBlob"), 0, "{in_blob}");
}

#[test]
fn a_running_jvm_is_named_unless_that_is_declined_and_jcmd_still_reaches_it() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_BUSY);
    let jvm = Running::start(sandbox.program("java").args(["Busy", "600000"])).until("pid ");
    let pid = jvm.child.id();
    assert!(!record(&sandbox, &format!("--no-attach -p {pid} --duration 500ms")).contains("Busy."));
    assert_mostly(&record(&sandbox, &format!("-p {pid} --duration 1s")), "Busy.");
    assert_eq!(files_left(&jvm.log(1)), [""; 0]);
    sandbox.sh(&format!("jcmd {pid} VM.version")).prints("JDK");
    assert_eq!(jvm.signal("TERM").finish().out, "");
}

#[test]
fn text_that_moved_to_anonymous_memory_keeps_its_names() {
    let sandbox = Sandbox::new();
    sandbox.sh("cc -O1 -o relocates $ROOT/tests/programs/relocates.c");
    assert_mostly(&record(&sandbox, "-- ./relocates 300"), ";main;grind");
    let running = Running::start(sandbox.program(sandbox.path("relocates")).arg("600000")).until("moved");
    assert_mostly(&record(&sandbox, &format!("-p {} --duration 500ms", running.child.id())), ";main;grind");
}
