//! Reading JSON traces, and the profiles of Java, JavaScript and Valgrind.

use super::{export, measure::Bench};
use anyhow::Result;
use std::fs;

const KINDS: [&str; 8] =
    ["pytorch.json", "chrome.json", "cpuprofile", "speedscope", "firefox", "art", "jfr", "callgrind"];

fn trace_processor(input: &str) -> (&'static str, String) {
    let line = format!("python3 \"$ROOT/tests/tools/browser.py\" perfetto {input} 'select count(*) from slice'");
    ("the trace processor, as WebAssembly in Chromium", line)
}

impl Bench {
    pub(super) fn profiles(&self) -> Result<()> {
        if !self.folder.join("tenfold.callgrind").exists() {
            self.output(include_str!("workloads/profiles.sh"))?;
        }
        for kind in KINDS {
            let inputs = ["usual", "tenfold"].map(|size| format!("{size}.{kind}"));
            let figures = self.measure(&[&export("report", &inputs[0]), &export("report", &inputs[1])])?;
            for (input, figure) in inputs.iter().zip(figures) {
                let megabytes = fs::metadata(self.folder.join(input))?.len() as f64 / 1e6;
                self.row(&format!("{input}: {megabytes:.0} MB, {:.0} MB/s", megabytes / figure.seconds), figure, None);
            }
        }
        let printed = "jfr print --events '*Sample,*TLAB,*MonitorEnter' usual.jfr >out";
        for (input, peer) in [
            ("small.pytorch.json", trace_processor("small.pytorch.json")),
            ("small.chrome.json", trace_processor("small.chrome.json")),
            ("usual.art", trace_processor("usual.art")),
            ("usual.jfr", ("`jfr print`", printed.into())),
            ("usual.callgrind", ("`callgrind_annotate`", "callgrind_annotate --auto=no usual.callgrind >out".into())),
        ] {
            self.compare(input, &export("report", input), &[peer])?;
        }
        Ok(())
    }
}
