//! Putting lines together into samples.

use super::{
    chain::{Chain, Entry},
    header::{Header, Kind, Split},
    line::{Layout, Line},
    memo::Memo,
    task::Ids,
};
use tracehost_sdk::{
    NONE, Result,
    decoding::{Known, Tally},
    rows::{self, Samples, Taken, Unit},
};

/// The facts of `--header`, and our names for them.
const FACTS: [(&str, &str); 4] =
    [("hostname", "device"), ("os release", "kernel"), ("arch", "arch"), ("cmdline", "command")];
const BRANCHES: &str = "it lists branches (`FROM => TO`), which are not samples and would give wrong shares; have perf \
                        make samples of the trace with `perf script --itrace=i100usg`, or give tracehost the perf.data";

/// The sample whose frames are being read.
struct Open {
    taken: Taken,
    event: u32,
    period: u64,
    /// Whether its first line gave a frame. If a call chain follows, that was an address of data.
    has_frame_of_header: bool,
}

/// What a first line says after its period.
#[derive(Clone, Copy)]
struct Rest {
    event: u32,
    frame: Option<Entry>,
}

#[derive(Default)]
pub struct Reader {
    layout: Layout,
    tally: Tally,
    samples: Samples,
    threads: Known,
    events_with_periods: Known,
    events_without_periods: Known,
    /// By the text before a time.
    tasks: Memo<Taken>,
    rests: Memo<Rest>,
    /// The lines with no tab before them that have been frames.
    frames: Memo<()>,
    open: Option<Open>,
    /// The line above, if only a frame can show that it starts a sample.
    possible_header: Option<Vec<u8>>,
    chain: Chain,
    stack: Vec<u32>,
    with_fields: u64,
    other_records: u64,
    /// Possible headers that no frame followed.
    false_headers: u64,
}

fn comment(text: &str) {
    let Some((key, value)) = text.split_once(':') else { return };
    if let Some((_, ours)) = FACTS.iter().find(|(theirs, _)| *theirs == key.trim()) {
        rows::set_property(ours, value.trim());
    }
}

impl Reader {
    pub fn begin_file(&mut self, head: &[u8]) {
        self.layout = Layout::of(head);
    }

    pub fn end_sample(&mut self) -> Result {
        if let Some(text) = self.possible_header.take() {
            self.false_headers += 1;
            self.tally.add_stray(&text);
        }
        let Some(open) = self.open.take() else { return Ok(()) };
        self.chain.take(&mut self.samples, &mut self.stack);
        self.samples.add(open.taken, &self.stack, &[open.event], &[open.period])
    }

    fn event_of(&mut self, header: &Header) -> u32 {
        let name = header.event.unwrap_or(b"samples");
        let text = || String::from_utf8_lossy(name);
        match header.period {
            Some(_) => self.events_with_periods.get(name, || rows::add_perf_event(&text())),
            None => self.events_without_periods.get(name, || rows::add_event(&text(), Unit::Count.name())),
        }
    }

    fn begin_sample(&mut self, header: &Header) {
        let task = &header.task;
        let thread = self.threads.get(task.key, || {
            let Ids { pid, tid } = task.ids.unwrap_or(Ids::UNKNOWN);
            rows::add_thread(pid, tid, &String::from_utf8_lossy(task.name))
        });
        let mut taken = Taken::of(thread);
        // perf prints 0 for a sample that has no time.
        taken.time = header.time.map_or(0, |time| time.nanoseconds);
        taken.cpu = task.cpu.unwrap_or(NONE);
        let event = self.event_of(header);
        let has_frame_of_header = !header.frame.is_empty() && self.chain.push(header.frame);
        self.open = Some(Open { taken, event, period: header.period.unwrap_or(1), has_frame_of_header });
        self.with_fields += u64::from(!header.fields.is_empty());
    }

    /// Begins a sample whose first line differs from earlier ones only in its time and period. False if it is new.
    #[inline]
    fn begin_known_sample(&mut self, split: &Split) -> Result<bool> {
        let Some(mut taken) = *self.tasks.of(split.before) else { return Ok(false) };
        let Some(Rest { event, frame }) = *self.rests.of(split.after) else { return Ok(false) };
        self.end_sample()?;
        taken.time = split.nanoseconds;
        if let Some(frame) = frame {
            self.chain.push_again(frame);
        }
        self.open = Some(Open { taken, event, period: split.period, has_frame_of_header: frame.is_some() });
        Ok(true)
    }

    /// Remembers the parts of the line that has just begun a sample.
    fn remember(&mut self, split: &Split, header: &Header) {
        let is_plain = header.period == Some(split.period) && header.event.is_some() && header.fields.is_empty();
        if is_plain && let Some(open) = &self.open {
            *self.tasks.of(split.before) = Some(open.taken);
            *self.rests.of(split.after) = Some(Rest { event: open.event, frame: self.chain.first() });
        }
    }

    fn add_header(&mut self, header: &Header) -> Result {
        self.end_sample()?;
        match header.kind {
            Kind::Sample => self.begin_sample(header),
            Kind::Branch => return Err(BRANCHES.into()),
            Kind::Lost(count) => rows::count_lost(count),
            Kind::Record => self.other_records += 1,
            Kind::Metric => {}
        }
        Ok(())
    }

    /// False if the line is no frame, or no sample is open.
    #[inline]
    fn add_frame(&mut self, text: &[u8]) -> bool {
        let Some(open) = &mut self.open else { return false };
        if !self.chain.push(text) {
            return false;
        }
        if open.has_frame_of_header {
            open.has_frame_of_header = false;
            self.chain.drop_first();
        }
        true
    }

    /// With `-F ip,sym`, call chains have no line before them.
    fn begin_bare_sample(&mut self) {
        let text = self.possible_header.take().unwrap_or_default();
        self.begin_sample(&Header::parse(&text));
    }

    /// Reads a line that is not one more frame after a tab. False if it is not understood.
    fn add_other_line(&mut self, text: &[u8]) -> Result<bool> {
        if text[0] == b' ' && self.chain.set_source(text) {
            return Ok(true);
        }
        let split = Split::of(text);
        if let Some(split) = &split
            && self.begin_known_sample(split)?
        {
            return Ok(true);
        }
        if split.is_none() && self.open.is_some() && self.frames.of(text).is_some() {
            return Ok(self.add_frame(text));
        }
        match Line::parse(text, self.layout) {
            Line::Header(header) => {
                self.add_header(&header)?;
                if let Some(split) = &split {
                    self.remember(split, &header);
                }
            }
            Line::PossibleHeader => {
                self.end_sample()?;
                self.possible_header = Some(text.into());
            }
            Line::Frame => {
                *self.frames.of(text) = Some(());
                if self.open.is_none() && self.layout == Layout::Bare {
                    self.begin_bare_sample();
                }
                return Ok(self.add_frame(text));
            }
            Line::Extras => self.end_sample()?,
            Line::Stray => return Ok(false),
        }
        Ok(true)
    }

    /// False if the line is not understood.
    #[inline]
    pub fn add_line(&mut self, text: &[u8]) -> Result<bool> {
        let is_understood = match text {
            // Blank lines may have come between a sample's first line and its frames.
            [] if self.open.is_some() && self.chain.first().is_none() => return Ok(true),
            [] => return self.end_sample().map(|()| true),
            [b'#'] | [b'#', b' ', ..] => {
                comment(&String::from_utf8_lossy(&text[1..]));
                return Ok(true);
            }
            [b'\t', ..] if self.add_frame(text) => true,
            _ => self.add_other_line(text)?,
        };
        if !is_understood {
            self.tally.add_stray(text);
        } else if self.possible_header.is_none() {
            self.tally.add_understood(text);
        }
        Ok(is_understood)
    }

    pub fn finish(self) -> Result {
        rows::count_dropped("sets of tracepoint fields", self.with_fields);
        rows::count_dropped("records that are no samples", self.other_records);
        rows::count_dropped("lines between samples that were not understood", self.false_headers);
        self.samples.finish()?;
        self.tally.check("the text of `perf script`")
    }
}
