//! `from-perf-script`: a line for each sample, with its call chain below it and a blank line after that.

mod chain;
mod line;

use chain::Chain;
use line::{Header, Task};
use tracehost_sdk::{
    Decoder, NONE, Recognizer, Result, artifacts,
    decoding::{Known, decimal, first_lines, for_each_line},
    rows::{self, Samples, Taken, Unit},
};

pub(crate) struct FromPerfScript;
tracehost_sdk::plugin!(FromPerfScript: decoder, recognizer);

/// The facts of `--header`, and our names for them.
const FACTS: [(&str, &str); 4] =
    [("hostname", "device"), ("os release", "kernel"), ("arch", "arch"), ("cmdline", "command")];

/// The sample whose frames are being read.
struct Open {
    taken: Taken,
    event: u32,
    period: u64,
    evidence: Evidence,
}

/// What shows that some lines are a sample.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// The first does, even if no frame follows.
    Header,
    /// Only a frame can.
    Frames,
}

#[derive(Default)]
struct Reader {
    samples: Samples,
    threads: Known,
    events_with_periods: Known,
    events_without_periods: Known,
    open: Option<Open>,
    chain: Chain,
    stack: Vec<u32>,
    with_fields: u64,
    other_records: u64,
    /// Lines that were taken for the start of a sample, until no frame followed.
    strays: u64,
}

impl Reader {
    fn end_sample(&mut self) -> Result {
        let Some(open) = self.open.take() else { return Ok(()) };
        if self.chain.is_empty() && open.evidence == Evidence::Frames {
            self.strays += 1;
            return Ok(());
        }
        self.chain.take(&mut self.samples, &mut self.stack);
        self.samples.add(open.taken, &self.stack, &[open.event], &[open.period])
    }

    fn begin_sample(&mut self, header: &Header, evidence: Evidence) -> Result {
        self.end_sample()?;
        let thread = self.threads.get(header.task, || {
            let Task { name, pid, tid } = Task::parse(header.task);
            rows::add_thread(pid, tid, &String::from_utf8_lossy(name))
        });
        let name = header.event.unwrap_or(b"samples");
        let events =
            if header.period.is_some() { &mut self.events_with_periods } else { &mut self.events_without_periods };
        let event = events.get(name, || {
            let name = String::from_utf8_lossy(name);
            if header.period.is_some() {
                rows::add_perf_event(&name)
            } else {
                rows::add_event(&name, Unit::Count.name())
            }
        });
        let mut taken = Taken::of(thread);
        // perf prints 0 for a sample that has no time.
        taken.time = header.time.unwrap_or(0);
        taken.cpu = header.cpu.unwrap_or(NONE);
        self.open = Some(Open { taken, event, period: header.period.unwrap_or(1), evidence });
        self.with_fields += u64::from(!header.fields.is_empty());
        if !header.frame.is_empty() {
            self.chain.push(header.frame);
        }
        Ok(())
    }

    /// With `-F ip,sym`, call chains have no line before them.
    fn add_frame(&mut self, text: &[u8]) -> Result<bool> {
        if !self.chain.push(text) {
            return Ok(false);
        }
        if self.open.is_none() {
            self.begin_sample(&Header::default(), Evidence::Frames)?;
        }
        Ok(true)
    }

    /// A line of `--show-lost-events`, `--show-mmap-events` and so on.
    fn other_record(&mut self, record: &[u8]) {
        match record.strip_prefix(b"PERF_RECORD_LOST lost ").and_then(decimal) {
            Some(count) => rows::count_lost(count),
            None => self.other_records += 1,
        }
    }

    fn line(&mut self, text: &[u8]) -> Result<bool> {
        match text.first() {
            None => return self.end_sample().map(|()| true),
            Some(b'\t') => return self.add_frame(text),
            Some(b'#') if text.len() == 1 || text[1] == b' ' => {
                comment(&String::from_utf8_lossy(&text[1..]));
                return Ok(true);
            }
            Some(b' ') if self.chain.set_source(text) => return Ok(true),
            Some(_) => {}
        }
        let header = Header::parse(text);
        let is_indented = text[0] == b' ';
        if header.fields.starts_with(b"PERF_RECORD_") {
            self.other_record(header.fields);
        } else if header.time.is_some() && header.event.is_some() || header.is_certain() {
            self.begin_sample(&header, Evidence::Header)?;
        } else if is_indented && header.task.is_empty() && is_chain_line(text) {
            return self.add_frame(text);
        } else if !header.frame.is_empty() {
            self.begin_sample(&header, Evidence::Header)?;
        } else if is_indented {
            return self.add_frame(text);
        } else if self.open.is_none() && header.fields.is_empty() {
            self.begin_sample(&header, Evidence::Frames)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// Whether an indented line is of a call chain whose tab an editor made into spaces. Without call chains, an address
/// at the start of a line ends in column 17.
fn is_chain_line(text: &[u8]) -> bool {
    text.get(17).is_some_and(|byte| *byte != b' ') || text.get(16) == Some(&b' ')
}

/// A whole sample ends with a module in brackets, or with a source line, if any do.
#[derive(Default)]
struct Endings {
    any_has_module: bool,
    last_is_whole: bool,
    any_has_chain: bool,
    /// Whether the last line ends with its event, which a call chain would follow.
    last_is_heading: bool,
}

impl Endings {
    fn add(&mut self, text: &[u8]) {
        let has_module = text.ends_with(b")");
        let is_source_line = matches!(text, [b' ', b' ', first, ..] if *first != b' ');
        self.any_has_chain |= text.starts_with(b"\t");
        self.last_is_heading = text.ends_with(b":");
        self.any_has_module |= has_module;
        self.last_is_whole = has_module || is_source_line || text.starts_with(b"#");
    }

    fn is_cut(&self, has_line_end: bool) -> bool {
        let is_cut_in_line = !has_line_end && self.any_has_module && !self.last_is_whole;
        is_cut_in_line || (self.any_has_chain && self.last_is_heading && !self.last_is_whole)
    }
}

fn comment(text: &str) {
    let Some((key, value)) = text.split_once(':') else { return };
    if let Some((_, ours)) = FACTS.iter().find(|(theirs, _)| *theirs == key.trim()) {
        rows::set_property(ours, value.trim());
    }
}

impl Recognizer for FromPerfScript {
    fn recognize(head: &[u8]) -> bool {
        let lines = first_lines(head);
        let is_frame = |text: &[u8]| {
            let is_padded = text.len() - text.trim_ascii_start().len() > 0 && text.len() > 16;
            is_padded && line::Frame::parse(&String::from_utf8_lossy(text)).is_some_and(|frame| frame.address > 0xff)
        };
        let understood = lines.iter().filter(|text| is_frame(text) || Header::parse(text).is_certain()).count();
        !head.contains(&0) && understood > 0 && 3 * understood >= lines.len()
    }
}

impl Decoder for FromPerfScript {
    fn decode() -> Result {
        let mut reader = Reader::default();
        for artifact in 0..artifacts::all().len() {
            let mut endings = Endings::default();
            let has_line_end = for_each_line(artifact, |text| {
                endings.add(text);
                reader.line(text)
            })?;
            if endings.is_cut(has_line_end) {
                rows::warn("it is cut short in its last sample");
            }
            reader.end_sample()?;
        }
        rows::count_dropped("sets of tracepoint fields", reader.with_fields);
        rows::count_dropped("records that are no samples", reader.other_records);
        rows::count_dropped("lines between samples that were not understood", reader.strays);
        reader.samples.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn an_inlined_frame_has_its_source_line_and_its_callers_module() {
        let text = "app 1 1.0: 5 cycles:\n\t  1100 inner+0x1\n  a.h:3 (inlined)\n\t  1100 main+0x1 (/app)\n  a.c:9\n\n";
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert_eq!(seen.folded(), ["app;main;inner 5"]);
        let inner = &seen.frames[seen.stacks[0].stack[1]];
        assert_eq!(
            (&*seen.added[inner.image as usize], &*inner.file, inner.line, inner.inlined),
            ("/app", "a.h", 3, true)
        );
    }

    #[test]
    fn what_is_no_sample_is_counted() {
        let text =
            "Warning: hello\n\napp 1 1.0: PERF_RECORD_LOST lost 7\napp 1 2.0: 5 cycles:\n\t 1100 f (/app)\n\t?\n";
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert_eq!(seen.folded(), ["app;f 5"]);
        assert!(seen.messages.iter().any(|message| message == "lost: 7"), "{:?}", seen.messages);
        assert!(seen.messages.iter().any(|message| message.starts_with("unread: 2")), "{:?}", seen.messages);
    }
}
