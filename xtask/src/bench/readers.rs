//! Reading other profilers' files, and Perfetto's traces.

use super::{
    export,
    measure::Bench,
    recordings::{Recording, corpus},
};
use anyhow::{Context, Result};
use std::{
    fs::{self, File},
    io::Write,
};
use tracehost_protobuf::Proto;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{compact_sched, ftrace_bundle, ftrace_event, packet, trace},
    varint,
};

const PIXEL: &str = "perfetto/api32_startup_warm.perfetto-trace";
/// Longer than that trace.
const PERIOD: u64 = 3_000_000_000;

/// Copies a message, except for the fields that `change` writes itself. It says whether it did.
fn rewrite<'a>(out: &'a mut Proto, message: Value, change: impl Fn(&mut Proto, u64, Value) -> bool) -> &'a mut Proto {
    for (number, value) in message.fields() {
        if change(out, number, value) {
            continue;
        }
        match value {
            Value::Number(bits) => out.uint(number, bits),
            Value::Bytes(bytes) => out.bytes(number, bytes),
        };
    }
    out
}

/// Writes a bundle of kernel events, `shift` nanoseconds later.
fn shifted<'a>(out: &'a mut Proto, bundle: Value, shift: u64) -> &'a mut Proto {
    let in_event = |out: &mut Proto, number, value: Value| {
        if number == ftrace_event::TIMESTAMP {
            out.uint(number, value.uint() + shift);
        }
        number == ftrace_event::TIMESTAMP
    };
    // Each time of a compact column counts from the one before.
    let in_compact = |out: &mut Proto, number, value: Value| {
        let mut rest = value.bytes();
        let is_times = matches!(number, compact_sched::SWITCH_TIMESTAMP | compact_sched::WAKING_TIMESTAMP);
        if is_times && let Some(first) = varint(&mut rest) {
            out.bytes(number, [&Proto::default().varint(first + shift).0[..], rest].concat());
        }
        is_times
    };
    rewrite(out, bundle, |out, number, value| {
        match number {
            ftrace_bundle::EVENT => out.message(number, |out| rewrite(out, value, in_event)),
            ftrace_bundle::COMPACT_SCHED => out.message(number, |out| rewrite(out, value, in_compact)),
            _ => return false,
        };
        true
    })
}

impl Bench {
    /// The Pixel's trace, with its kernel events repeated until it has this many bytes.
    fn write_perfetto(&self, name: &str, size: usize) -> Result<()> {
        let original = fs::read(corpus().join(PIXEL)).with_context(|| format!("cannot read {PIXEL} in the corpus"))?;
        let mut file = File::create(self.folder.join(name))?;
        file.write_all(&original)?;
        let mut written = original.len();
        let mut shift = 0;
        while written < size {
            shift += PERIOD;
            let mut copy = Proto::default();
            for one in Fields::new(&original).every(trace::PACKET) {
                if let Some(bundle) = one.fields().find_value(packet::FTRACE_EVENTS) {
                    let sequence = one.fields().get(packet::TRUSTED_PACKET_SEQUENCE_ID).uint();
                    copy.message(trace::PACKET, |out| {
                        out.uint(packet::TRUSTED_PACKET_SEQUENCE_ID, sequence);
                        out.message(packet::FTRACE_EVENTS, |out| shifted(out, bundle, shift))
                    });
                }
            }
            file.write_all(&copy.0)?;
            written += copy.0.len();
        }
        Ok(file.sync_all()?)
    }

    pub(super) fn perfetto(&self) -> Result<()> {
        let tenth = "tenth.pftrace";
        let whole = "whole.pftrace";
        self.write_perfetto(tenth, 20_000_000)?;
        self.write_perfetto(whole, 200_000_000)?;
        let time = self.measure(&[&export("report", whole)])?[0];
        self.note(
            whole,
            &format!("{:.0} MB/s", fs::metadata(self.folder.join(whole))?.len() as f64 / 1e6 / time.seconds),
        )?;
        self.compare(whole, &export("report", whole), &[self.last_release(&export("report", whole))?])?;
        self.compare("`waits`", &export("waits", whole), &[("`report`", export("report", whole))])?;
        for exporter in ["report", "waits", "android-metrics"] {
            self.compare(&format!("`{exporter}`"), &export(exporter, whole), &[("a tenth", export(exporter, tenth))])?;
        }
        let peer = format!("python3 \"$ROOT/tests/tools/browser.py\" perfetto {tenth} 'select count(*) from sched'");
        self.compare(tenth, &export("report", tenth), &[("the trace processor, as WebAssembly in Chromium", peer)])
    }

    pub(super) fn traced(&self) -> Result<()> {
        let input = self.recording(Recording::Traced)?;
        let ours = export("report", input);
        self.compare(input, &ours, &[self.last_release(&ours)?])?;
        self.note(input, "the input")
    }

    pub(super) fn decoders(&self) -> Result<()> {
        let stacks = self.recording(Recording::Stacks)?;
        if !self.folder.join("whole.folded").exists() {
            self.output(&format!(
                "perf script -i {stacks} >whole.script
                 head -n $(($(wc -l <whole.script) / 10)) whole.script >tenth.script
                 for size in tenth whole; do
                   tracehost run pprof -o $size.pprof + folded -o $size.folded -q --force -i $size.script
                 done; sync"
            ))?;
        }
        let inferno = ("inferno on one thread", "inferno-collapse-perf -n 1 whole.script >out".into());
        self.compare("`perf script` text", &export("folded", "whole.script"), &[inferno])?;
        let go = ("`go tool pprof -top`", "go tool pprof -symbolize=none -top whole.pprof >top".into());
        self.compare("pprof", &export("report", "whole.pprof"), &[go])?;
        for kind in ["script", "folded", "pprof"] {
            let whole = format!("whole.{kind}");
            let tenth = format!("tenth.{kind}");
            self.compare(&whole, &export("report", &whole), &[("a tenth of its samples", export("report", &tenth))])?;
            self.note(&whole, "the input")?;
        }
        Ok(())
    }
}
