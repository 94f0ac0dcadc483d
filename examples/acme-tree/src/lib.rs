//! A vendor's collector that pushes a helper of its own and brings named stacks. A stack is a process and its
//! ancestors, so a flame graph shows which programs a build spends its time in.

use std::collections::HashMap;
use tracehost_sdk::{
    Check, Collector, Decoder, Doctor, Error, NoOptions, Result, artifacts, capture, context,
    rows::{self, Frame, ModuleKind, Samples, Taken, Unit},
    target::{self, Process},
};

const ARTIFACT: &str = "tree.txt";

struct Tree {
    helper: String,
    sampler: Option<Process>,
}
tracehost_sdk::plugin!(Tree: collector, decoder, doctor);

impl Collector for Tree {
    type Options = NoOptions;

    fn prepare(_: NoOptions) -> Result<Self> {
        if context::setting("has-command").is_none() {
            return Err(Error::Usage("give the command to sample after `--`".into()));
        }
        capture::declare(ARTIFACT, "acme-tree", None)?;
        Ok(Self { helper: target::push_asset("sample")?, sampler: None })
    }

    fn start(&mut self) -> Result {
        let pid = context::setting("command-pid").ok_or("the command has no pid")?;
        let sampler = target::invocation(&[&self.helper]);
        sampler.stdin(format!("{pid}\n").as_bytes());
        sampler.pipe_to(ARTIFACT);
        self.sampler = Some(sampler.spawn()?);
        Ok(())
    }

    fn stop(&mut self) -> Result {
        if let Some(sampler) = &self.sampler {
            sampler.signal("TERM")?;
            sampler.wait(5000)?;
        }
        Ok(())
    }
}

impl Decoder for Tree {
    fn decode() -> Result {
        let bytes = artifacts::read_all(0)?;
        let event = rows::add_event("process-samples", Unit::Count.name());
        let module = rows::add_module("[processes]", ModuleKind::Unknown.name());
        let thread = rows::add_thread(-1, -1, "");
        let mut samples = Samples::default();
        let mut frames = HashMap::new();
        let text = String::from_utf8_lossy(&bytes);
        for line in text.lines() {
            let frame = |name| *frames.entry(name).or_insert_with(|| samples.frame(Frame::named(module, name)));
            let stack: Vec<u32> = line.rsplit(';').map(frame).collect();
            samples.add(Taken::of(thread), &stack, &[event], &[1])?;
        }
        samples.finish()
    }
}

impl Doctor for Tree {
    fn examine() -> Result<Vec<Check>> {
        Ok(vec![match target::read_text("/proc/self/stat")? {
            Some(_) => Check::passed("process table", "/proc can be read"),
            None => Check::failed("process table", "mount /proc"),
        }])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn each_line_is_a_stack() {
        let seen = Harness::default().artifact(ARTIFACT, "make;cc;ld\nmake;cc\n").decode::<Tree>();
        assert_eq!(seen.folded(), [";make;cc;ld 1", ";make;cc 1"]);
    }
}
