//! "Is it slower?": how often the gate is right, what `stat` adds to a run, and what `trend` finds.

use super::{analysis::BUILD_ROUNDS, measure::Bench};
use crate::root;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    process::{Command, Stdio},
    time::Instant,
};

const COMPARISONS: usize = 100;
/// Each takes a file of random lines. Sorting 9% more of them is 10% more work.
const PROGRAMS: [(&str, u32, u32); 2] = [("gzip -kf", 20_000, 22_000), ("sort -o /dev/null", 50_000, 54_500)];

/// A script that runs `script` as a user with no privileges, in a folder of that user's own.
fn as_ordinary_user(folder: &str, script: &str) -> String {
    let user = r#"$([ "$(id -u)" != 0 ] || echo setpriv --reuid nobody --regid nogroup --clear-groups)"#;
    format!("cd {folder}; {user} env PATH={folder}:$PATH TRACEHOST_HOME=home LC_ALL=C bash -c '{script}'")
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

impl Bench {
    /// Makes new recordings for each comparison, and prints how they ended.
    fn count_verdicts(&self, folder: &str, title: &str, baseline: &str, command: &str) -> Result<()> {
        let gate = format!(
            "tracehost run stat -q -o capture --force + diff --format json --baseline \"{baseline}\" --fail-slower 3% \
             -- {command} 2>/dev/null || :"
        );
        let mut verdicts = BTreeMap::<String, usize>::new();
        let mut pairs = Vec::new();
        let mut changes = Vec::new();
        let start = Instant::now();
        for _ in 0..COMPARISONS {
            let report: Value = serde_json::from_str(&self.output(&as_ordinary_user(folder, &gate))?)?;
            *verdicts.entry(report["verdict"].as_str().context("no verdict")?.into()).or_default() += 1;
            pairs.extend(report["after"]["runs"].as_f64());
            changes.extend(report["metrics"][1]["change_percent"].as_f64());
        }
        let seconds = start.elapsed().as_secs_f64() / COMPARISONS as f64;
        let pairs = median(pairs);
        let change = median(changes);
        println!(
            "| {title}: {verdicts:?}; median {pairs} pairs and {change:+.1}% CPU time; {seconds:.1} s each | | | | | | |"
        );
        Ok(())
    }

    fn gate_programs(&self, folder: &str, machine: &str) -> Result<()> {
        for (program, lines, more_lines) in PROGRAMS {
            let usual = format!("{program} {lines}");
            self.count_verdicts(folder, &format!("`{program}`, {machine}, the same work"), &usual, &usual)?;
            let more = format!("{program} {more_lines}");
            self.count_verdicts(folder, &format!("`{program}`, {machine}, 10% more"), &usual, &more)?;
        }
        Ok(())
    }

    /// With `has_load`, beside a load that comes and goes on every core.
    pub fn gate(&self, has_load: bool) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path().to_str().context("the temporary folder has an odd name")?;
        self.output(&format!("chmod 777 {folder}; cp $(command -v tracehost) {folder}"))?;
        for lines in PROGRAMS.iter().flat_map(|(_, lines, more_lines)| [lines, more_lines]) {
            let random = "BEGIN { srand(1); while (n++ < LINES) print int(rand() * 1e9), int(rand() * 1e4) }";
            self.output(&format!("awk '{}' >{folder}/{lines}", random.replace("LINES", &lines.to_string())))?;
        }
        if !has_load {
            return self.gate_programs(folder, "idle");
        }
        let mut load = Command::new("python3")
            .arg(root().join("xtask/src/bench/workloads/load.py"))
            .stdin(Stdio::piped())
            .spawn()?;
        let result = self.gate_programs(folder, "under load");
        ensure!(load.wait()?.success(), "the load ended early");
        result
    }

    /// The nanoseconds that a command takes in the median run as `tool` reports it, and for each run by the clock.
    fn time_runs(&self, tool: &str, command: &str, runs: u32) -> Result<[f64; 2]> {
        let line = |runs: u32| match tool {
            "hyperfine" => format!(
                "hyperfine -N -r {runs} --export-json out '{command}' >/dev/null 2>&1; jq '.results[0].median * 1e9' out"
            ),
            _ => format!(
                "tracehost run stat -q -o out --repeat {runs} -- {command}; jq '[.runs[].wall_ns] | sort | .[length / 2]' out/capture.json"
            ),
        };
        let timed = |runs| -> Result<(String, f64)> {
            self.output("rm -rf out")?;
            let start = Instant::now();
            Ok((self.output(&line(runs))?, start.elapsed().as_secs_f64() * 1e9))
        };
        let (_, start_up) = timed(2)?;
        let (reported, all) = timed(runs + 2)?;
        Ok([reported.trim().parse()?, (all - start_up) / f64::from(runs)])
    }

    /// The two tools take turns, and the median difference of a turn stands.
    pub fn stat(&self) -> Result<()> {
        self.output(&format!("{BUILD_ROUNDS}; seq 300000 >numbers"))?;
        for (command, runs) in [("true", 500), ("gzip -kf numbers", 10), ("./rounds 100", 4)] {
            let mut turns = Vec::new();
            for _ in 0..31 {
                turns.push([self.time_runs("stat", command, runs)?, self.time_runs("hyperfine", command, runs)?]);
            }
            for (index, what) in ["as reported", "with all that lies between runs"].into_iter().enumerate() {
                let peer = median(turns.iter().map(|[_, peer]| peer[index]).collect()) / 1e6;
                let added = median(turns.iter().map(|[ours, peer]| ours[index] - peer[index]).collect()) / 1e6;
                let percent = 100.0 * added / peer;
                println!("| `{command}`, {what} | {added:+.3} ms, {percent:+.1}% | | hyperfine | {peer:.3} ms | | |");
            }
        }
        Ok(())
    }

    /// The captures are recorded in random order, so that the machine's drift is noise in them, as in a CI fleet.
    pub fn trend(&self) -> Result<()> {
        self.output(&format!(
            "{BUILD_ROUNDS}; rm -rf history; mkdir history
             for n in $(seq -w 200 | shuf); do
               tracehost run perf -q -o history/$n --repeat 3 -- ./rounds $((10#$n > 120 ? 63 : 60))
             done"
        ))?;
        let trend = |inputs: &str| format!("tracehost run trend -q --format json $(printf -- '-i %s ' {inputs})");
        let report: Value = serde_json::from_str(&self.output(&trend("history/*"))?)?;
        for step in report["steps"].as_array().into_iter().flatten() {
            let metric = &step["metrics"][0];
            println!(
                "| Step at {}, within {}: {} by {:.1}%, in {}. It was planted at 121 | | | | | | |",
                step["input"],
                step["likely_inputs"],
                metric["metric"],
                metric["change_percent"].as_f64().unwrap_or(f64::NAN),
                step["functions"][0]["symbol"]
            );
        }
        for (count, inputs) in [(200, "history/*"), (2000, "$(for n in history/*; do yes $n | head || :; done)")] {
            self.compare(&format!("`trend` of {count} captures"), &(trend(inputs) + " >out"), &[])?;
        }
        Ok(())
    }
}
