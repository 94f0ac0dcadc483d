//! The checks for `tracehost doctor`. Each asks the recorder that a run would use to try.

use crate::tool::{self, Found, Tool};
use tracehost_sdk::{
    Check, Result, kernel,
    recorder::{describe_status, paranoid_fix, script},
    target,
};

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    OwnProcesses,
    AllCpus,
}

/// What the recorder objects to. None: it can sample the event.
fn objection(recorder: &Found, event: &str, extent: Extent) -> Result<Option<String>> {
    let mut argv = vec![recorder.program.as_str(), if recorder.tool == Tool::Builtin { "check" } else { "stat" }];
    argv.extend(["-e", event]);
    if extent == Extent::AllCpus {
        argv.push("-a");
    }
    if recorder.tool != Tool::Builtin {
        argv.extend(["sleep", "0"]);
    }
    let outcome = target::invocation(&argv).run()?;
    let said = outcome.text();
    if outcome.status == 0 && !said.contains("<not supported>") {
        return Ok(None);
    }
    let line = said.lines().find(|line| line.contains(' ')).map(|line| line.rsplit("] ").next().unwrap_or(line));
    Ok(Some(line.map_or_else(|| format!("the recorder {}", describe_status(outcome.status)), String::from)))
}

fn sampling(recorder: &Found, subject: &str, extent: Extent) -> Result<Check> {
    let Some(objection) = objection(recorder, "cpu-clock:u", extent)? else {
        return Ok(Check::passed(subject, "can be sampled"));
    };
    let all_cpus = extent == Extent::AllCpus;
    let needs_app = all_cpus && recorder.tool.is_simpleperf() && target::property("root").is_none();
    let finding = match paranoid_fix(if all_cpus { 0 } else { 2 }) {
        _ if needs_app => "it needs root; without, record one app with `perf --app PACKAGE`".into(),
        Some(fix) => format!("perf_event_paranoid is {}; run: {}", fix.level, fix.command),
        None => objection,
    };
    Ok(Check::failed(subject, finding))
}

fn recorder_names(recorder: &Found) -> Result<String> {
    let mut names = Vec::new();
    if recorder.tool == Tool::Builtin {
        names.push("tracehost's own".to_string());
    }
    for name in ["simpleperf", "perf"] {
        names.extend(target::which(name)?);
    }
    Ok(names.join(", or "))
}

fn kernel_symbols() -> Result<Check> {
    const SUBJECT: &str = "kernel symbols";
    let line = target::invocation(&script("grep -m 1 ' _stext$' /proc/kallsyms", &[])).run()?.stdout;
    let has_address = line.iter().take_while(|digit| digit.is_ascii_hexdigit()).any(|digit| *digit != b'0');
    Ok(if has_address {
        Check::passed(SUBJECT, "can be read")
    } else if !line.is_empty() && kernel::may_reveal_addresses() {
        Check::passed(SUBJECT, "can be read; a run lowers kptr_restrict meanwhile")
    } else {
        Check::failed(SUBJECT, "/proc/kallsyms shows no addresses; record as root, or give --kallsyms FILE")
    })
}

pub fn examine() -> Result<Vec<Check>> {
    let recorder = match tool::default(&[]) {
        Ok(recorder) => recorder,
        Err(problem) => {
            let mut checks = vec![Check::failed("recorder", problem.to_string())];
            let untried = ["own processes", "all CPUs", "cycle counter"];
            checks.extend(untried.map(|subject| Check::failed(subject, "there is no recorder to try it with")));
            checks.push(kernel_symbols()?);
            return Ok(checks);
        }
    };
    if recorder.tool.is_simpleperf() {
        tracehost_android::simpleperf::protect_device()?;
    }
    let cycles = match objection(&recorder, "cpu-cycles:u", Extent::OwnProcesses)? {
        None => Check::passed("cycle counter", "can be sampled"),
        Some(_) => Check::failed("cycle counter", "none, so cpu-clock is sampled"),
    };
    Ok(vec![
        Check::passed("recorder", recorder_names(&recorder)?),
        sampling(&recorder, "own processes", Extent::OwnProcesses)?,
        sampling(&recorder, "all CPUs", Extent::AllCpus)?,
        cycles,
        kernel_symbols()?,
    ])
}
