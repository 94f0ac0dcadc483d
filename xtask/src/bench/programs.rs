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
    /// What it writes.
    file: &'static str,
}

/// Each has its defaults, but for perf's `--call-graph`, without which it takes no stacks.
const RECORDERS: [Recorder; 3] = [
    Recorder { command: "tracehost run perf -q --force -o capture", file: "capture/perf.data" },
    Recorder { command: "perf record -q -N --call-graph dwarf -o perf.data", file: "perf.data" },
    Recorder { command: "samply record --save-only -o profile.json", file: "profile.json" },
];

impl Bench {
    /// `record` makes the script with which a recorder's command records the program.
    fn whole_stacks(&self, name: &str, threads: &str, record: impl Fn(&str) -> String) -> Result<()> {
        let mut shares = Vec::new();
        for Recorder { command, file } in RECORDERS {
            let said = self.output(&format!("{{ {}; }} >/dev/null; {JUDGE} {file} {threads}", record(command)))?;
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
            timeout --preserve-status -s INT 3 {recorder} -p $server"#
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
