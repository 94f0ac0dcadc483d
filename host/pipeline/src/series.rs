//! Showing an exporter its inputs one at a time.

use crate::{Host, Run, Usage, export::Place, roles::Roles};
use anyhow::{Result, ensure};
use std::{path::PathBuf, sync::Arc};
use tracehost_model::{Severity, count_of};
use tracehost_runtime::{Instance, Recording, Role};

/// How often one input may be asked for.
const MAX_VISITS: u8 = 3;
/// The findings of this many inputs speak for the rest.
const MAX_INPUTS_TOLD: u64 = 4;

struct Series<'a> {
    host: &'a Host,
    run: &'a Run,
    roles: &'a Roles<'a>,
    inputs: &'a [PathBuf],
    /// By input.
    visits: Vec<u8>,
    /// How many inputs have findings that matter.
    flawed: u64,
    /// Whether every input was read to its end.
    reading: Result<()>,
}

impl Series<'_> {
    fn open(&mut self, index: usize) -> Result<Arc<Recording>> {
        let visits = self.visits.get_mut(index).filter(|visits| **visits < MAX_VISITS);
        let Some(visits) = visits else { anyhow::bail!("an exporter asked for input {index}, which it may not have") };
        *visits += 1;
        let mut recording = self.host.read(self.run, &self.inputs[index..=index], &[])?;
        if *visits == 1 {
            let mut findings = recording.profile.sources.iter().flat_map(|source| &source.findings);
            self.flawed += u64::from(findings.any(|finding| finding.severity() > Severity::Detail));
            if self.flawed <= MAX_INPUTS_TOLD || self.host.settings.verbose {
                self.host.report_input_findings(&recording.profile);
            }
            if let Err(error) = self.host.fail_if_unread(&recording) {
                self.reading = Err(error);
            }
        }
        self.host.transform(self.roles, &mut recording)?;
        Ok(recording.into())
    }

    /// Takes the exporter's steps, of which the first is on `recording`.
    fn steps(&mut self, place: &Place, instance: &mut Instance, mut recording: Arc<Recording>) -> Result<()> {
        loop {
            let wanted = instance.step_series()?;
            if recording.names_if_used().is_some() {
                self.host.report_findings_of_names(&[place.segment], &recording)?;
            }
            let Some(index) = wanted else { return Ok(()) };
            recording = self.open(index as usize)?;
            instance.change_role(|role| {
                let Role::Exporting(earlier) = role else { return role };
                self.host.report_view_findings(&earlier);
                place.role(&recording, earlier.output)
            });
        }
    }
}

impl Host {
    pub(crate) fn export_series(&self, run: &Run, roles: &Roles, inputs: &[PathBuf], place: &Place) -> Result<()> {
        let name = place.segment.name();
        let is_stream =
            |input: &PathBuf| input.as_os_str() == "-" || (input.exists() && !input.is_file() && !input.is_dir());
        ensure!(
            !inputs.iter().any(is_stream),
            Usage(format!("`{name}` may read an input twice, so none can be a pipe"))
        );
        let visits = vec![0; inputs.len()];
        let mut series = Series { host: self, run, roles, inputs, visits, flawed: 0, reading: Ok(()) };
        let first = series.open(0)?;
        let mut instance = self.exporter_instance(place.segment, place.role(&first, self.new_output(place)))?;
        instance.set("input-count", inputs.len().to_string());
        let result = series.steps(place, &mut instance, first);
        if series.flawed > MAX_INPUTS_TOLD && !self.settings.verbose {
            self.warn(&format!("-v shows the findings of {}", count_of(series.flawed - MAX_INPUTS_TOLD, "more input")));
        }
        self.report([self.finish_export(place, instance, result), series.reading])
    }
}
