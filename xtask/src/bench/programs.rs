//! How many stacks of real programs are whole, beside perf and samply.

#[path = "../../../tests/real/programs.rs"]
mod real;

use super::measure::Bench;
use anyhow::Result;
use real::*;

const PROGRAMS: [Program; 10] = [CARGO, RUSTC, GXX, MAKE, PYTHON_3_12, PYTHON_3_13, JAVA, NODE, GO, BUSYBOX];
const JUDGE: &str = r#"python3 "$ROOT/xtask/src/bench/workloads/whole_stacks.py""#;
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups bash -ec";

struct Recorder {
    command: &'static str,
    /// What makes `file` of its recording.
    conversion: &'static str,
    file: &'static str,
}

/// perf takes no stacks without `--call-graph`. `samply record` refuses the usual `perf_event_paranoid` of 2 even as
/// root, so samply imports what perf recorded at samply's own rate and size of copy.
const RECORDERS: [Recorder; 3] = [
    Recorder { command: "tracehost run perf -q --force -o capture", conversion: ":", file: "capture/perf.data" },
    Recorder { command: "perf record -q -N --call-graph dwarf -o perf.data", conversion: ":", file: "perf.data" },
    Recorder {
        command: "perf record -q -N -F 1000 --call-graph dwarf,32000 -o perf.data",
        conversion: "samply import --save-only -o profile.json perf.data",
        file: "profile.json",
    },
];

impl Bench {
    /// `record` makes the script with which a recorder's command records the program.
    fn whole_stacks(&self, name: &str, threads: &str, record: impl Fn(&str) -> String) -> Result<()> {
        let mut shares = Vec::new();
        for Recorder { command, conversion, file } in RECORDERS {
            let said =
                self.output(&format!("{{ {}; {conversion}; }} >/dev/null; {JUDGE} {file} {threads}", record(command)))?;
            shares.push(said.trim().to_string());
        }
        println!("| {name} | {} |", shares.join(" | "));
        Ok(())
    }
}

/// A bench in a folder of its own, which any user can reach.
fn apart() -> Result<(tempfile::TempDir, Bench)> {
    let folder = tempfile::tempdir()?;
    let bench = Bench { folder: folder.path().into() };
    bench.output("chmod 777 .")?;
    Ok((folder, bench))
}

fn postgresql() -> Result<()> {
    let (_folder, bench) = apart()?;
    for (file, script) in [("set-up", POSTGRES_SET_UP), ("serve", POSTGRES)] {
        std::fs::write(bench.folder.join(file), script)?;
    }
    bench.output(&format!("{AS_NOBODY} '. ./set-up'"))?;
    bench.whole_stacks("PostgreSQL, `-p` on the postmaster", "", |recorder| {
        format!(
            r#"{AS_NOBODY} '. ./serve' & server=$!; trap 'kill -INT $server; wait' EXIT
            {PGBENCH_SET_UP}
            ({PGBENCH}) & sleep 1
            timeout --preserve-status -s INT 3 {recorder} -p $server || [ $? = 130 ]"#
        )
    })
}

pub fn compare() -> Result<()> {
    println!("\n| Program | tracehost | perf | samply |\n|---|---|---|---|");
    for program in PROGRAMS {
        let (_folder, bench) = apart()?;
        // The toolchains are found through the real home folder.
        bench.output(&format!("eval export HOME=~$(id -un); {}", program.set_up))?;
        let record = |recorder: &str| format!("{recorder} -- {}", program.command);
        bench.whole_stacks(program.name, program.threads.unwrap_or_default(), record)?;
    }
    postgresql()
}
