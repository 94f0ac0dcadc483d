//! What recording costs: tracehost's own recorder beside `perf record`, at the same rate.

use super::measure::Bench;
use anyhow::{Context, Result};
use std::fs;

const WORKLOADS: &str = "$ROOT/xtask/src/bench/workloads";
const ROUNDS: usize = 3;
const SECONDS: u32 = 4;
const OURS: &str = "tracehost run perf -q -e cpu-clock -o out";
const PERF: &str = "mkdir out; perf record -q -N --no-bpf-event -o out/perf.data -F 2000 -e cpu-clock";

fn python() -> String {
    format!("./python \"{WORKLOADS}/interpreter.py\" {SECONDS}")
}

/// One recording of a workload that prints how much it got done.
#[derive(Clone, Copy, Default)]
struct Run {
    work: f64,
    bytes: f64,
    samples: f64,
    lost: f64,
}

impl Bench {
    fn number(&self, script: &str) -> Result<f64> {
        self.output(script)?.trim().parse().with_context(|| format!("`{script}` printed no number"))
    }

    /// With an empty `recorder`, the workload runs alone.
    fn record(&self, recorder: &str, workload: &str) -> Result<Run> {
        if recorder.is_empty() {
            return Ok(Run { work: self.number(workload)?, ..Run::default() });
        }
        let work = self.number(&format!("rm -rf out; {recorder} -- {workload}"))?;
        let report: serde_json::Value =
            serde_json::from_str(&self.output("tracehost run report -q --format json -i out/perf.data")?)?;
        let samples = report["samples"].as_f64().unwrap_or(f64::NAN);
        let lost = report["lost"].as_f64().unwrap_or(f64::NAN);
        Ok(Run { work, samples, lost, bytes: fs::metadata(self.folder.join("out/perf.data"))?.len() as f64 })
    }

    /// Runs the recorders by turns, and prints each one's median run.
    fn compare_recorders(&self, job: &str, workload: &str, recorders: &[(&str, String)]) -> Result<()> {
        let commands: Vec<&str> = [""].into_iter().chain(recorders.iter().map(|(_, command)| &**command)).collect();
        let mut runs = vec![Vec::new(); commands.len()];
        for _ in 0..ROUNDS {
            for (command, runs) in commands.iter().zip(&mut runs) {
                runs.push(self.record(command, workload)?);
            }
        }
        for runs in &mut runs {
            runs.sort_by(|a, b| a.work.total_cmp(&b.work));
        }
        let alone = runs[0][ROUNDS / 2].work;
        println!("| {job} | none | {:.0} rounds a second | | | |", alone / f64::from(SECONDS));
        for ((name, _), runs) in recorders.iter().zip(&runs[1..]) {
            let Run { work, bytes, samples, lost } = runs[ROUNDS / 2];
            let slowdown = 100.0 * (alone / work - 1.0);
            let lost = 100.0 * lost / (samples + lost);
            println!(
                "| {job} | {name} | {slowdown:.1}% | {:.1} MB | {:.0} | {lost:.2}% |",
                bytes / 1e6,
                bytes / samples
            );
        }
        Ok(())
    }

    fn time_to_flame_graph(&self) -> Result<()> {
        let script = format!(
            "rm -rf out; {OURS} + flamegraph -o out.svg --force -- sh -c '{} >/dev/null; date +%s%N >ended'
             echo $(( ($(date +%s%N) - $(cat ended)) / 1000000 ))",
            python()
        );
        let mut times = (0..ROUNDS).map(|_| self.number(&script)).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        let share = self.number(
            "tracehost run folded -q --comm python -i out |
             awk '{ all += $NF } /;Py_BytesMain;/ { whole += $NF } END { print 100 * whole / all }'",
        )?;
        println!(
            "\nFrom the command's end to a flame graph: {} ms. Stacks that reach main: {share:.2}%.",
            times[ROUNDS / 2]
        );
        Ok(())
    }

    fn agent_footprint(&self) -> Result<()> {
        let said = self.output(&format!(
            "install \"$ROOT/host/target/agents/$(uname -m)\" agent; {} >/dev/null &
             ./agent record --pack -e cpu-clock --call-graph dwarf -p $! >stream &
             sleep {}; awk '/RssAnon/ {{ print $2 }}' /proc/$!/status; wait; stat -c %s stream",
            python(),
            f64::from(SECONDS) - 0.3
        ))?;
        let numbers = said.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let megabytes = numbers[0] / 1024.0;
        let rate = numbers[1] / 1e6 / f64::from(SECONDS);
        println!("The agent has {megabytes:.1} MB beside its rings, and sends {rate:.2} MB/s for one busy CPU.");
        Ok(())
    }

    pub fn recorders(&self) -> Result<()> {
        self.output(&format!("cc -O2 -g -pthread -o threads \"{WORKLOADS}/threads.c\""))?;
        self.output(r#"ln -sf "$(python3 -c 'import sys; print(sys.executable)')" python"#)?;
        println!("\n| Workload | Recorder | Slowdown | perf.data | Bytes a sample | Lost |\n|---|---|---|---|---|---|");
        let dwarf = format!("{PERF} --call-graph dwarf");
        let sampling = [("tracehost", OURS.into()), ("perf", dwarf.clone()), ("perf -z", format!("{dwarf} -z"))];
        self.compare_recorders("CPython", &python(), &sampling)?;
        self.compare_recorders("64 busy threads", "./threads busy 64", &sampling[..2])?;
        let switches = "-e context-switches/period=1/ --switch-events";
        let off_cpu = format!("{OURS} --off-cpu");
        let released = self.last_release(&off_cpu)?;
        let waiting = [("tracehost --off-cpu", off_cpu), ("perf", format!("{dwarf} {switches}")), released];
        self.compare_recorders("20,000 switches a second", "./threads switching 20000", &waiting)?;
        self.time_to_flame_graph()?;
        self.agent_footprint()
    }
}
