//! Android's atrace, which turns on the markers of apps and of the system, and the events of the vendor's HAL.

use std::collections::BTreeSet;
use tracehost_sdk::{Result, context, target};

/// atrace exits with 0 whatever it could not do, so what it prints decides.
fn run(argv: &[&str]) -> Result {
    let outcome = target::invocation(argv).run()?;
    let said = outcome.text();
    if outcome.status != 0 || said.contains("unable to start tracing") {
        return Err(format!("`{}` failed: {}", argv.join(" "), said.trim().replace('\n', "; ")).into());
    }
    for problem in said.lines().filter_map(|line| line.strip_prefix("error: ")) {
        context::warn(&format!("atrace says: {problem}"));
    }
    Ok(())
}

/// Journals the properties that atrace sets, and does not set back.
fn protect_properties(apps: usize) -> Result {
    let mut names = vec!["debug.atrace.tags.enableflags".to_string()];
    names.extend((0..apps).map(|index| format!("debug.atrace.app_{index}")));
    for name in &names {
        target::on_restore(&["setprop", name, target::run(&["getprop", name])?.trim()])?;
    }
    Ok(())
}

/// Turns markers on until the run ends.
pub fn start_markers(categories: &BTreeSet<String>, apps: &[String]) -> Result {
    protect_properties(apps.len())?;
    target::on_restore(&["atrace", "--only_userspace", "--async_stop"])?;
    let mut argv = vec!["atrace", "--only_userspace", "--async_start"];
    let apps = apps.join(",");
    if !apps.is_empty() {
        argv.extend(["-a", &apps]);
    }
    argv.extend(categories.iter().map(String::as_str));
    run(&argv)
}

/// Has the vendor's HAL turn on its events until the run ends. atrace asks the HAL only when it also sets up the
/// top-level buffer, whose settings must therefore be journalled already.
pub fn start_hal(categories: &BTreeSet<String>) -> Result {
    protect_properties(0)?;
    target::on_restore(&["atrace", "--async_stop", "-o", "/dev/null"])?;
    run(&Vec::from_iter(["atrace", "--async_start"].into_iter().chain(categories.iter().map(String::as_str))))
}
