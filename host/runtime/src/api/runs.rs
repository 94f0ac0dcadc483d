//! `runs`.

use super::{State, wit};
use tracehost_model::intake;
use wasmtime::{Result, bail};

/// How many measures, and how many processes, one run may have.
const MAX_PER_RUN: usize = 1024;

impl wit::runs::Host for State {
    fn add_measure(&mut self, measure: wit::runs::Measure) -> Result<()> {
        let measure = intake::measure(&measure.name, &measure.unit, measure.value, measure.coverage)?;
        let capture = self.capture()?;
        let measures = &mut capture.contents().measures;
        if measures.len() >= MAX_PER_RUN {
            bail!("it gave a run more than {MAX_PER_RUN} measures");
        }
        if measures.iter().all(|known| known.name != measure.name) {
            measures.push(measure);
        }
        Ok(())
    }

    fn add_process(&mut self, pid: u32) -> Result<()> {
        let capture = self.capture()?;
        let launched = &mut capture.contents().launched;
        if launched.len() >= MAX_PER_RUN {
            bail!("it gave a launch more than {MAX_PER_RUN} processes");
        }
        launched.push(pid);
        Ok(())
    }
}
