//! The checks for `tracehost doctor`.

use crate::offer::{Access, Events};
use tracehost_android::categories;
use tracehost_sdk::{Check, Result, kernel, recorder::script, target};

/// Opens the files that every trace needs, and neither writes nor takes anything.
const TRY_FILES: &str = r#"cd "$1" && true >>tracing_on && true >>buffer_size_kb && true <per_cpu/cpu0/stats &&
    true <events/header_page && [ -r per_cpu/cpu0/trace_pipe_raw ]"#;

fn tracefs() -> Result<Check> {
    const SUBJECT: &str = "ftrace";
    let mount = match kernel::find_tracefs() {
        Ok(mount) => mount,
        Err(problem) => return Ok(Check::failed(SUBJECT, problem.to_string())),
    };
    if target::run(&script(TRY_FILES, &[&mount])).is_err() {
        return Ok(Check::failed(SUBJECT, format!("this user may not control or read {mount}; it needs root")));
    }
    let events = Events::read(&mount)?.access;
    Ok(match events.values().filter(|access| **access != Access::Refused).count() {
        0 => Check::failed(SUBJECT, format!("this user may turn on no event in {mount}; it needs root")),
        open if open < events.len() => {
            Check::passed(SUBJECT, format!("{mount}, with {open} of its {} events; the rest need root", events.len()))
        }
        _ => Check::passed(SUBJECT, mount),
    })
}

fn markers() -> Result<Check> {
    const SUBJECT: &str = "app markers";
    let Some(path) = target::which("atrace")? else {
        let finding = "no atrace, which only Android has; `ftrace --markers` keeps what programs write themselves";
        return Ok(Check::failed(SUBJECT, finding));
    };
    let said = target::invocation(&["atrace", "--list_categories"]).run()?.text();
    Ok(match categories::parse_listing(&said).len() {
        0 => Check::failed(SUBJECT, format!("{path} lists no category: {}", said.trim())),
        _ => Check::passed(SUBJECT, path),
    })
}

pub fn examine() -> Result<Vec<Check>> {
    Ok(vec![tracefs()?, markers()?])
}
