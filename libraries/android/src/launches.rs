//! One launch of an app as a run: starting it, and what the activity manager and the kernel say of it.

use tracehost_sdk::{
    Result,
    processes::Processes,
    recorder::script,
    rows::Unit,
    runs::{self, Measure},
    target,
};

const LAUNCH: &str = include_str!("launch.sh");
/// The scratch file that holds what `am` said.
const REPORT: &str = "launch";
const ACCOUNTS: &str = r#"for pid; do cat "/proc/$pid/stat" "/proc/$pid/status" 2>/dev/null; done; true"#;
/// The unit of the times in /proc/PID/stat, in nanoseconds.
const TICK: f64 = 1e7;

/// The program that starts an activity.
pub fn begun(activity: &str) -> Vec<String> {
    script(LAUNCH, &[activity])
}

/// The one that also waits until it is drawn.
pub fn awaited(activity: &str) -> Result<Vec<String>> {
    Ok(script(LAUNCH, &[activity, &target::scratch(REPORT)?]))
}

/// The nanoseconds until the first frame, as `am start -W` reports them.
fn startup_time(report: &str) -> Option<f64> {
    let field = |name: &str| report.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
    if field("Status:") != Some("ok") {
        return None;
    }
    let milliseconds: u32 = field("TotalTime:")?.parse().ok()?;
    Some(f64::from(milliseconds) * 1e6)
}

/// From each process's `stat` and `status`: the CPU time of all, and the peak memory of the largest.
fn usage(accounts: &str) -> Vec<Measure> {
    let times_of = |line: &str| {
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        Some([fields.get(11)?.parse::<u64>().ok()?, fields.get(12)?.parse().ok()?])
    };
    let peak_of = |line: &str| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok();
    let times: Vec<[u64; 2]> = accounts.lines().filter_map(times_of).collect();
    let mut measures = Vec::new();
    if !times.is_empty() {
        for (index, name) in ["user", "system"].into_iter().enumerate() {
            let total = times.iter().map(|ticks| ticks[index] as f64 * TICK).sum();
            measures.push(Measure::new(name, Unit::Nanoseconds, total));
        }
    }
    let peak = accounts.lines().filter_map(peak_of).max();
    measures.extend(peak.map(|kilobytes| Measure::new("rss", Unit::Bytes, kilobytes as f64 * 1024.0)));
    measures
}

pub fn measure(package: &str) -> Result {
    let pids = Processes::read()?.of_app(package);
    if pids.is_empty() {
        return Err(format!("{package} has no process after its launch; it may have crashed").into());
    }
    let words: Vec<String> = pids.iter().map(u64::to_string).collect();
    let accounts = target::run(&script(ACCOUNTS, &Vec::from_iter(words.iter().map(String::as_str))))?;
    let report = target::read_text(&target::scratch(REPORT)?)?.unwrap_or_default();
    let startup = startup_time(&report).ok_or(format!("the launch of {package} drew no frame; `am` said: {report}"))?;
    let times = ["wall", "startup"].map(|name| Measure::new(name, Unit::Nanoseconds, startup));
    for measure in times.iter().chain(&usage(&accounts)) {
        runs::add_measure(measure);
    }
    for pid in pids {
        runs::add_process(pid as u32);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_launch_that_was_drawn_has_a_time() {
        let report = "Starting: Intent\nStatus: ok\nLaunchState: COLD\nTotalTime: 412\nWaitTime: 420\nComplete";
        assert_eq!(startup_time(report), Some(412e6));
        assert_eq!(startup_time(&report.replace("ok", "timeout")), None);
        assert_eq!(startup_time(&report.replace("TotalTime: 412\n", "")), None);
    }

    #[test]
    fn the_times_of_an_apps_processes_add_up_and_their_peaks_do_not() {
        let process =
            |user, peak| format!("9 (a) b) S 1 9 9 0 -1 0 5 0 0 0 {user} 3 0 0\nName:\ta\nVmHWM:\t {peak} kB\n");
        let measures = usage(&(process(20, 1000) + &process(5, 400)));
        let values: Vec<_> = measures.iter().map(|measure| (measure.name.as_str(), measure.value)).collect();
        assert_eq!(values, [("user", 25e7), ("system", 6e7), ("rss", 1_024_000.0)]);
        assert!(usage("").is_empty());
    }
}
