//! Choosing the recorder.

use tracehost_sdk::{Result, context, target};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tool {
    /// Linux perf, with its version.
    Perf(u32, u32),
    /// Android's. Since Android 9 it can choose its clock and say when it has started.
    Simpleperf { modern: bool },
    /// tracehost's own agent.
    Builtin,
}

impl Tool {
    pub fn is_simpleperf(self) -> bool {
        matches!(self, Self::Simpleperf { .. })
    }

    pub fn is_perf_since(self, major: u32, minor: u32) -> bool {
        matches!(self, Self::Perf(has_major, has_minor) if (has_major, has_minor) >= (major, minor))
    }
}

/// A recorder, and how to call it.
#[derive(Debug, Clone)]
pub struct Found {
    pub tool: Tool,
    pub program: String,
}

/// The first two numbers of `6.1.76`. A text that has none is taken to be of an old version.
pub fn version(text: &str) -> (u32, u32) {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn identify(program: &str, is_simpleperf: bool) -> Result<Option<Found>> {
    let said = target::invocation(&[program, "--version"]).run()?.text();
    let tool = if is_simpleperf || said.to_lowercase().contains("simpleperf") {
        let help = target::invocation(&[program, "help", "record"]).run()?.text();
        Tool::Simpleperf { modern: help.contains("--start_profiling_fd") && help.contains("--clockid") }
    } else if said.starts_with("tracehost-agent") {
        Tool::Builtin
    } else if let Some((_, rest)) = said.split_once("perf version") {
        let (major, minor) = version(rest);
        Tool::Perf(major, minor)
    } else {
        // Some distributions' perf is a script that only says which package to install.
        return Ok(None);
    };
    Ok(Some(Found { tool, program: program.into() }))
}

/// The first of these that the target has.
pub fn installed(names: &[&str]) -> Result<Option<Found>> {
    for name in names {
        if target::which(name)?.is_some()
            && let Some(found) = identify(name, *name == "simpleperf")?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn builtin() -> Result<Found> {
    Ok(Found { tool: Tool::Builtin, program: target::push_agent()? })
}

/// The recorder that the user named, if any.
pub fn chosen(name: Option<&str>, push: bool) -> Result<Option<Found>> {
    if push {
        let found = identify(&target::push("push")?, name == Some("simpleperf"))?;
        return Ok(Some(found.ok_or("the file given to --push does not run on the target as perf or simpleperf")?));
    }
    let Some(name) = name else { return Ok(None) };
    let found = if name == "builtin" { Some(builtin()?) } else { installed(&[name])? };
    let missing =
        || format!("the target has no {name} recorder: install it, upload one with --push FILE, or leave out --tool");
    Ok(Some(found.ok_or_else(missing)?))
}

/// Whether the agent knows all of these events by name. The kernel may still refuse them.
fn knows(agent: &Found, events: &[String]) -> Result<bool> {
    if events.is_empty() {
        return Ok(true);
    }
    let said = target::invocation(&[&agent.program, "names", "-e", &events.join(",")]).run()?.text();
    Ok(!said.contains("is unknown"))
}

/// On Android simpleperf, which knows ART. Elsewhere the agent, unless only an installed recorder may know the events.
pub fn default(events: &[String]) -> Result<Found> {
    if target::property("android").is_some()
        && let Some(simpleperf) = installed(&["simpleperf"])?
    {
        return Ok(simpleperf);
    }
    let agent = builtin();
    if let Ok(agent) = &agent
        && knows(agent, events)?
    {
        return Ok(agent.clone());
    }
    if let Err(problem) = &agent {
        context::debug(&problem.to_string());
    }
    match installed(&["perf", "simpleperf"])? {
        Some(found) => Ok(found),
        None => agent.map_err(|problem| {
            format!("the target has neither perf nor simpleperf, and {problem}: install one, or use --push FILE").into()
        }),
    }
}
