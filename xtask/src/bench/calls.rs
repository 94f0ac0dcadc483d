//! SQL over a long trace, and what tracing calls costs on the test device.

use super::{
    export,
    measure::{Bench, Figure, summary},
    recordings::Recording,
};
use crate::device;
use anyhow::{Context, Result};
use serde_json::Value;

const ROUNDS: usize = 7;
/// From the one that does nothing but system calls to one that works between them.
const WORKLOADS: [&str; 3] = [
    "dd if=/dev/zero of=/dev/null bs=1 count=10000 status=none",
    "find /usr /etc -size +100000",
    "tar -czPf /dev/zero /usr/lib/x86_64-linux-gnu/perl-base",
];
/// The calls of `write` that the first of those makes.
const WRITES: f64 = 10_000.0;

impl Bench {
    pub(super) fn query(&self) -> Result<()> {
        let input = self.recording(Recording::LongTrace)?;
        let report = || [("`report`", export("report", input))];
        for sql in [
            "SELECT name, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC",
            "SELECT cpu, comm, name, count(*) FROM events GROUP BY 1, 2, 3",
            "SELECT time_ns / 1000000000, count(*) FROM events GROUP BY 1",
            "SELECT name, count(*), percentile(duration_ns, 99) FROM slices GROUP BY 1",
            "SELECT count(*) FROM threads",
        ] {
            self.compare(&format!("`{sql}`"), &export(&format!("query '{sql}'"), input), &report())?;
        }
        let count =
            self.output(&format!("tracehost run query 'SELECT count(*) FROM events' --format csv -q -i {input}"))?;
        self.note(input, &format!("{} events", count.lines().last().unwrap_or_default()))
    }

    /// The command's own time, in seconds, under each collector. The median of runs that go by turns.
    fn times_on_guest(&self, lines: &[String]) -> Result<Vec<f64>> {
        let mut runs = vec![Vec::new(); lines.len()];
        for _ in 0..ROUNDS {
            for (line, runs) in lines.iter().zip(&mut runs) {
                let record = format!("rm -rf out; tracehost run report --format json -q --target ssh:guest + {line}");
                let report: Value = serde_json::from_str(&self.output(&record)?)?;
                anyhow::ensure!(report["lost"] == 0, "`{line}` lost events");
                let seconds = report["wall_ns"].as_f64().context("it has no wall time")? / 1e9;
                runs.push(Figure { seconds, megabytes: 0.0, cores: 0.0 });
            }
        }
        Ok(runs.into_iter().map(|runs| summary(runs).seconds).collect())
    }

    pub(super) fn calls(&self) -> Result<()> {
        if !device::is_inside() {
            let own = std::env::current_exe()?.to_string_lossy().into();
            return device::with_guest(&[own, "bench".into(), "calls".into()]);
        }
        for workload in WORKLOADS {
            let lines = ["stat -o out --", "perf --syscalls -o out --", "stat -o out -- strace -f -c -o /dev/null"];
            let times = self.times_on_guest(&lines.map(|line| format!("{line} {workload}")))?;
            let [alone, ours, strace] = [0, 1, 2].map(|position| times[position]);
            let ratio = (strace - alone) / (ours - alone);
            println!(
                "| `{workload}`, alone {alone:.3} s | {ours:.3} s | | `strace -f -c` | {strace:.3} s | | added: {ratio:.1} |"
            );
        }
        let lines =
            ["perf --off-cpu", "perf --calls write"].map(|collector| format!("{collector} -o out -- {}", WORKLOADS[0]));
        let times = self.times_on_guest(&lines)?;
        println!("| One call that `--calls` times | {:.1} us | | | | | |", (times[1] - times[0]) * 1e6 / WRITES);
        Ok(())
    }
}
