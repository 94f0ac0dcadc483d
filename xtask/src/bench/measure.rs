//! Timing whole commands, and printing the table.

use crate::{device, root};
use anyhow::{Context, Result, ensure};
use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// Each command runs at least this often, and then until it has used its time. One that is very slow runs once.
const MIN_RUNS: usize = 3;
const VERY_SLOW: Duration = Duration::from_secs(30);
const TIME_PER_COMMAND: Duration = Duration::from_secs(3);

pub struct Bench {
    /// Where the recordings are kept and the commands run. They write to `out`.
    pub folder: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub seconds: f64,
    /// Of the largest process; 0 if it was not measured.
    pub megabytes: f64,
    /// How many were busy, on average; 0 if that was not measured.
    pub cores: f64,
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.seconds {
            ..1.0 => write!(f, "{:.0} ms |", self.seconds * 1e3),
            _ => write!(f, "{:.2} s |", self.seconds),
        }?;
        if self.megabytes > 0.0 { write!(f, " {:.0} MB, {:.1} cores", self.megabytes, self.cores) } else { Ok(()) }
    }
}

/// The median time, and the most memory.
pub fn summary(mut runs: Vec<Figure>) -> Figure {
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Figure { megabytes: runs.iter().map(|run| run.megabytes).fold(0.0, f64::max), ..runs[runs.len() / 2] }
}

impl Bench {
    pub fn new() -> Result<Self> {
        let folder = root().join("target/bench");
        fs::create_dir_all(&folder)?;
        Ok(Self { folder })
    }

    /// Runs a shell script, which must succeed, and gives what it printed.
    pub fn output(&self, script: &str) -> Result<String> {
        let own = env::current_exe()?.with_file_name("");
        let path =
            env::join_paths([own].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?;
        let mut command = Command::new("time");
        command.args(["-f", "%M %P", "-o", "peak", "bash", "-eo", "pipefail", "-c", script]).current_dir(&self.folder);
        command.env("PATH", path).env("ROOT", root()).env("GUEST", device::serials()[0].as_str());
        // No tool finds symbols that an earlier run left in the home folder.
        command.env("TRACEHOST_HOME", "home").env("HOME", self.folder.join("out")).env_remove("DEBUGINFOD_URLS");
        let output = command.stdin(Stdio::null()).output().context("cannot run GNU time")?;
        ensure!(output.status.success(), "`{script}` failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    fn once(&self, script: &str) -> Result<Figure> {
        self.output("rm -rf out")?;
        let start = Instant::now();
        self.output(script)?;
        let seconds = start.elapsed().as_secs_f64();
        let usage = fs::read_to_string(self.folder.join("peak"))?;
        let (kilobytes, percent) = usage.trim().trim_end_matches('%').split_once(' ').context("time gave no usage")?;
        let cores = percent.parse().map_or(0.0, |percent: f64| percent / 100.0);
        Ok(Figure { seconds, megabytes: kilobytes.parse::<f64>()? / 1024.0, cores })
    }

    /// Runs the scripts by turns. One run of the first, which warms the page cache, is not counted.
    pub fn measure(&self, scripts: &[&str]) -> Result<Vec<Figure>> {
        self.once(scripts[0])?;
        let mut runs = vec![Vec::<Figure>::new(); scripts.len()];
        let wants_more = |runs: &Vec<Figure>| {
            let spent = Duration::from_secs_f64(runs.iter().map(|run| run.seconds).sum());
            let is_very_slow = runs.len() == 1 && spent > VERY_SLOW;
            !is_very_slow && (runs.len() < MIN_RUNS || spent < TIME_PER_COMMAND)
        };
        while runs.iter().any(wants_more) {
            for (script, runs) in scripts.iter().zip(&mut runs).filter(|(_, runs)| wants_more(runs)) {
                runs.push(self.once(script)?);
            }
        }
        self.output("rm -rf out")?;
        Ok(runs.into_iter().map(summary).collect())
    }

    pub fn row(&self, job: &str, ours: Figure, peer: Option<(&str, Figure)>) {
        match peer {
            Some((name, peer)) => println!("| {job} | {ours} | {name} | {peer} | {:.2} |", peer.seconds / ours.seconds),
            None => println!("| {job} | {ours} | | | | |"),
        }
    }

    /// Prints a row about a recording.
    pub fn note(&self, file: &str, text: &str) -> Result<()> {
        println!("| {file}: {:.0} MB, {text} | | | | | | |", fs::metadata(self.folder.join(file))?.len() as f64 / 1e6);
        Ok(())
    }

    pub fn compare(&self, job: &str, ours: &str, peers: &[(&str, String)]) -> Result<()> {
        let figures = self.measure(
            &[ours].into_iter().chain(peers.iter().map(|(_, command)| command.as_str())).collect::<Vec<_>>(),
        )?;
        if peers.is_empty() {
            self.row(job, figures[0], None);
        }
        for ((peer, _), figure) in peers.iter().zip(&figures[1..]) {
            self.row(job, figures[0], Some((peer, *figure)));
        }
        Ok(())
    }
}
