//! What a target can record, and how to fix what it cannot. Each collector brings its own checks.

use crate::{Host, Segment, reach::needed_reach};
use anyhow::{Context, Result};
use std::sync::Arc;
use tracehost_runtime::{Acting, Role};
use tracehost_target::{Spec, Target};

/// One finding.
#[derive(Debug, serde::Serialize)]
pub struct Check {
    /// What was looked at.
    pub subject: String,
    /// Whether it is usable as it is.
    pub ok: bool,
    /// What was found, and if it is not usable, what would help.
    pub finding: String,
    /// The collector whose check it is. None: the host's own.
    pub plugin: Option<String>,
}

fn own_check(subject: &str, ok: bool, finding: impl Into<String>) -> Check {
    Check { subject: subject.into(), ok, finding: finding.into(), plugin: None }
}

fn target_check(device: &dyn Target) -> Check {
    let facts = device.facts();
    let android = facts.android.as_ref().map_or(String::new(), |level| format!(", Android SDK {level}"));
    let finding = format!("{}: Linux {} on {}{android}", device.spec(), facts.kernel, facts.arch);
    Check { subject: "target".into(), ok: true, finding, plugin: None }
}

fn root_check(device: &dyn Target) -> Check {
    let finding = match device.spec() {
        _ if device.is_root() => "yes",
        Spec::Local => "not root; to trace the whole machine, run tracehost with sudo",
        Spec::Adb(_) => "not root now; a run tries `adb root`, then `su`",
        Spec::Ssh(_) => "not root now; a run tries `sudo -n`",
        Spec::Script(_) => "not root now; a run gets it if the script has `root = true`",
    };
    own_check("root", device.is_root(), finding)
}

impl Host {
    /// Looks a target over.
    pub fn doctor(&self, spec: &Spec) -> Result<Vec<Check>> {
        let device = spec.connect().with_context(|| spec.to_string())?;
        let name = device.spec().to_string();
        let is_clean = tracehost_target::pending(&self.journals())?.iter().all(|journal| journal.target != name);
        let mut checks = vec![target_check(&*device), root_check(&*device)];

        let examined = self.examine(&device);
        let ended = device.end();
        checks.extend(examined.with_context(|| name.clone())?);
        ended.with_context(|| format!("{name} could not be restored; run `tracehost restore`"))?;

        let finding = if is_clean { "left nothing to restore" } else { "left it changed; run: tracehost restore" };
        checks.push(own_check("earlier runs", is_clean, finding));
        Ok(checks)
    }

    /// The checks of every collector that has some.
    fn examine(&self, device: &Arc<dyn Target>) -> Result<Vec<Check>> {
        device.visit(&self.journals())?;
        let mut checks = Vec::new();
        for row in self.catalog.list()?.into_iter().filter(|row| !row.shadowed && row.roles.contains("collector")) {
            let Ok(package) = self.catalog.find(&row.name) else { continue };
            if !package.manifest.collector.as_ref().is_some_and(|collector| collector.doctor) {
                continue;
            }
            let plugin = Some(row.name.clone());
            match self.examine_with(&Segment::new(package, &row.name), device) {
                Ok(found) => checks.extend(found.into_iter().map(|check| Check {
                    subject: check.subject,
                    ok: check.ok,
                    finding: check.finding,
                    plugin: plugin.clone(),
                })),
                Err(error) => {
                    checks.push(Check { subject: row.name, ok: false, finding: format!("{error:#}"), plugin })
                }
            }
        }
        Ok(checks)
    }

    fn examine_with(&self, segment: &Segment, device: &Arc<dyn Target>) -> Result<Vec<tracehost_runtime::Check>> {
        self.require_reach(segment, needed_reach(&device.spec()))?;
        let acting = Acting { device: device.clone(), capture: None, probes: None };
        Ok(self.instance(segment, Role::Acting(acting))?.examine()?)
    }
}
