//! Text traces: the kernel's, trace-cmd's, DCTV files, and either kind of systrace page.

use super::{dctv, graph::Graph, line, ring::Starts};
use crate::{
    Error, Result,
    bytes::{number, split_number, without_bom},
    thread_table,
    tracepoint::{Events, Payload, Raw, Reviver},
};
use foldhash::{HashMap, HashSet};
use memchr::{memchr, memmem, memrchr};
use std::{io::Read, sync::Arc};
use tracehost_model::{Builder, FileRange, SIGNIFICANT_SHARE};

const BLOCK: u64 = 256 << 10;
/// Longer lines, which only a page's scripts and a DCTV footer have, are skipped.
const MAX_LINE: usize = 4 << 20;
const MAX_KINDS: usize = 1 << 16;

/// What a web page or a word processor makes of a space.
pub(super) const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
/// What a crash or a failed copy leaves in the place of any number of lines.
const HOLE: &[u8] = &[0; 16];
pub(super) const ENTRY_COUNTS: &[u8] = b"# entries-in-buffer/entries-written: ";

fn is_page(head: &[u8]) -> bool {
    let head = head[..head.len().min(1024)].to_ascii_lowercase();
    let start = without_bom(&head).trim_ascii_start();
    (start.starts_with(b"<!") || start.starts_with(b"<html")) && !start.starts_with(b"<!doctype svg")
}

fn with_plain_spaces(text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    let mut done = 0;
    for at in memmem::find_iter(text, NO_BREAK_SPACE) {
        plain.extend_from_slice(&text[done..at]);
        plain.push(b' ');
        done = at + NO_BREAK_SPACE.len();
    }
    plain.extend_from_slice(&text[done..]);
    plain
}

pub(super) fn matches(head: &[u8]) -> bool {
    let is_trace = |text: &[u8]| {
        // `perf script` prints an unknown tid as ` -1` or `/-1`, which is no `COMM-TID`.
        let is_event = line::parse(text).is_some_and(|line| !line.comm.ends_with(b" ") && !line.comm.ends_with(b"/"));
        let is_header = [&b"# tracer:"[..], dctv::START, b"cpus="].iter().any(|start| text.starts_with(start));
        is_event || is_header || Graph::default().parse(text).is_some()
    };
    let is_json = without_bom(head).trim_ascii_start().starts_with(b"{");
    is_page(head) || (!is_json && with_plain_spaces(without_bom(head)).split(|byte| *byte == b'\n').any(is_trace))
}

#[derive(PartialEq, Clone, Copy, Default)]
enum Place {
    #[default]
    Plain,
    /// In a page, outside its data.
    Markup,
    /// In `<script class="trace-data">`, which may also hold a process table or JSON.
    Script,
    /// In the JavaScript string of an old page.
    Literal,
}

pub(super) struct Reader {
    file: FileRange,
    buffer: Vec<u8>,
    lines: Lines,
    has_hole: bool,
}

struct Kind {
    number: usize,
    name: String,
}

/// An event whose text may go on in the next line.
struct Held<'a> {
    line: line::Line<'a>,
    /// Where it starts in the block.
    offset: usize,
    line_number: u64,
}

/// Whether more text follows a block.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Last,
    NotLast,
}

/// What is remembered from one line to the next.
#[derive(Default)]
struct Lines {
    place: Place,
    /// In a DCTV file, a tab marks each further line of an event.
    is_dctv: bool,
    graph: Graph,
    kinds: HashMap<Box<[u8]>, Kind>,
    gaps: HashSet<u32>,
    /// Followed only in the reading that counts the early events.
    starts: Option<Starts>,
    early_events: u64,
    lost: u64,
    has_uncounted_loss: bool,
    /// How many events the headers say there are, and how many there were.
    announced: u64,
    events: u64,
    line_number: u64,
    /// Whether this part of the file has shown itself to be a trace. What comes before is adb's chatter.
    started: bool,
    ever_started: bool,
    /// A page's text that may be a table of threads, and the tables that it had.
    table: String,
    tables: Vec<String>,
    unread: u64,
    first_unread: u64,
    last_unread: u64,
    lines_before_start: u64,
}

impl Reader {
    /// The first `early_events` are from before every CPU has data.
    pub fn new(file: FileRange, early_events: u64) -> Result<Self> {
        let head = file.slice(0, 1024).to_vec()?;
        let place = if is_page(&head) { Place::Markup } else { Place::Plain };
        let is_dctv = without_bom(&head).starts_with(dctv::START);
        let lines = Lines { place, is_dctv, early_events, ..Lines::default() };
        let file = file.slice((head.len() - without_bom(&head).len()) as u64, u64::MAX);
        Ok(Self { file, buffer: Vec::new(), lines, has_hole: false })
    }

    /// Reads all of a trace, to find where each CPU's events begin.
    pub fn find_starts(file: FileRange) -> Result<Starts> {
        let mut reader = Self::new(file, 0)?;
        reader.lines.starts = Some(Starts::default());
        while reader.advance(&mut |_| {})? {}
        Ok(reader.lines.starts.unwrap_or_default())
    }
}

/// An event's text needs nothing beside it.
struct TextReviver;

impl Reviver for TextReviver {
    fn revive(&self, stored: &[u8], visit: &mut dyn FnMut(Payload)) {
        visit(Payload::Text(stored));
    }
}

impl Events for Reader {
    fn reviver(&self) -> Option<Arc<dyn Reviver>> {
        Some(Arc::new(TextReviver))
    }

    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        let at_end = (&mut self.file).take(BLOCK).read_to_end(&mut self.buffer)? == 0;
        self.has_hole = self.has_hole || memmem::find(&self.buffer, HOLE).is_some();
        if !self.lines.is_dctv && memmem::find(&self.buffer, NO_BREAK_SPACE).is_some() {
            self.buffer = with_plain_spaces(&self.buffer);
        }
        let whole = if at_end { self.buffer.len() } else { memrchr(b'\n', &self.buffer).map_or(0, |at| at + 1) };
        let block = if at_end || self.buffer.len() > MAX_LINE { Block::Last } else { Block::NotLast };
        let used = self.lines.read(&self.buffer[..whole], block, visit);
        self.buffer.drain(..if self.buffer.len() - used > MAX_LINE { self.buffer.len() } else { used });
        if at_end && !self.lines.ever_started {
            return Err(Error::Unusable("it is a web page with no ftrace data in it".into()));
        }
        Ok(!at_end)
    }

    fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        let Lines { unread, first_unread, lost, lines_before_start, .. } = self.lines;
        if unread > 0 && self.lines.kinds.is_empty() {
            let problem = format!("none of its {unread} lines of data is a trace event; see line {first_unread}");
            return Err(Error::Unusable(problem));
        }
        for table in &self.lines.tables {
            thread_table::read(table, builder);
        }
        let source = builder.source();
        source.count_unread_lines(unread, first_unread);
        source.count_dropped("lines before the trace starts", lines_before_start);
        source.count_lost(lost);
        if self.has_hole {
            source.report_damage("it is damaged: a part of its text is zeros");
        }
        if self.lines.has_uncounted_loss {
            source.report_damage(super::UNCOUNTED_LOSS);
        }
        if let Some(sign) = self.lines.sign_of_cut() {
            source.report_damage(format!("it seems cut short: {sign}"));
        }
        Ok(())
    }
}

/// The first line of `text` without its ending, and the rest.
#[inline]
fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let (mut line, rest) = memchr(b'\n', text).map_or((text, &text[..0]), |at| (&text[..at], &text[at + 1..]));
    while let Some(shorter) = line.strip_suffix(b"\r") {
        line = shorter;
    }
    (line, rest)
}

impl Lines {
    /// Once all is read: what shows that the file's end is missing.
    fn sign_of_cut(&self) -> Option<String> {
        let missing = self.announced.saturating_sub(self.events);
        if missing as f64 > SIGNIFICANT_SHARE * self.announced as f64 {
            Some(format!("its header counts {} events, and it has {}", self.announced, self.events))
        } else if matches!(self.place, Place::Script | Place::Literal) {
            Some("the page ends inside its data".into())
        } else if self.unread > 0 && self.last_unread == self.line_number {
            Some("its last line is no whole event".into())
        } else {
            None
        }
    }

    /// Reads whole lines, and says how many bytes it used. Unless the block is the last, it leaves the final event, whose
    /// text may go on.
    fn read(&mut self, text: &[u8], block: Block, visit: &mut dyn FnMut(&Raw)) -> usize {
        let mut rest = text;
        let mut held: Option<Held> = None;
        let mut joined = Vec::new();
        while !rest.is_empty() {
            let start = text.len() - rest.len();
            let (whole, after) = split_line(rest);
            rest = after;
            self.line_number += 1;
            let content = self.without_markup(whole);
            let is_marked = self.is_dctv && held.is_some() && whole.starts_with(b"\t");
            let next = content
                .filter(|content| !is_marked && !content.starts_with(b"# "))
                .and_then(|content| line::parse(content).or_else(|| self.graph.parse(content)));
            if let (None, Some(content), Some(Held { line: event, .. })) = (&next, content, &held)
                && (is_marked || continues(event, content))
            {
                if joined.is_empty() {
                    joined.extend_from_slice(event.fields);
                }
                joined.push(b'\n');
                joined.extend_from_slice(content);
                continue;
            }
            if let Some(Held { line: event, .. }) = held.take() {
                self.emit(&event, &mut joined, visit);
            }
            match (next, content) {
                (Some(event), _) => held = Some(Held { line: event, offset: start, line_number: self.line_number }),
                (None, Some(content)) => self.other(content),
                (None, None) => {}
            }
        }
        match held {
            Some(Held { offset, line_number, .. }) if block == Block::NotLast => {
                self.line_number = line_number - 1;
                return offset;
            }
            Some(Held { line: event, .. }) => self.emit(&event, &mut joined, visit),
            None => {}
        }
        text.len()
    }

    /// The line without a page's wrapping. None: it is not part of the data.
    #[inline]
    fn without_markup<'a>(&mut self, line: &'a [u8]) -> Option<&'a [u8]> {
        let has = |text: &str| memmem::find(line, text.as_bytes()).is_some();
        let start = line.trim_ascii_start();
        match self.place {
            Place::Plain => return Some(line),
            Place::Markup if start.starts_with(b"<script") && has("trace-data") => self.place = Place::Script,
            Place::Markup if start.starts_with(b"var linuxPerfData") && line.ends_with(b"\\") => {
                self.place = Place::Literal
            }
            Place::Markup => {}
            Place::Script | Place::Literal if start.starts_with(b"</script>") => self.leave_data(),
            Place::Script => {
                // systrace ends its last block, which is JSON, on the same line.
                let Some(last) = line.trim_ascii_end().strip_suffix(b"</script>") else { return Some(line) };
                let is_trace = self.started;
                self.leave_data();
                return is_trace.then_some(last);
            }
            Place::Literal => {
                let Some(last) = line.strip_suffix(b"\";") else {
                    return Some(line.strip_suffix(b"\\n\\").or(line.strip_suffix(b"\\")).unwrap_or(line));
                };
                self.leave_data();
                return Some(last.strip_suffix(b"\\n").unwrap_or(last));
            }
        }
        None
    }

    fn leave_data(&mut self) {
        self.place = Place::Markup;
        self.started = false;
        let table = std::mem::take(&mut self.table);
        if table.contains("PID") {
            self.tables.push(table);
        }
    }

    #[inline]
    fn emit(&mut self, line: &line::Line, joined: &mut Vec<u8>, visit: &mut dyn FnMut(&Raw)) {
        self.started = true;
        self.ever_started = true;
        let count = self.kinds.len();
        let kind = match self.kinds.get(line.name) {
            Some(known) => known,
            None => {
                let name = if count < MAX_KINDS { line.name } else { b"other" };
                self.kinds
                    .entry(name.into())
                    .or_insert(Kind { number: count, name: String::from_utf8_lossy(name).into() })
            }
        };
        let payload = Payload::Text(if joined.is_empty() { line.fields } else { joined });
        let after_gap = !self.gaps.is_empty() && self.gaps.remove(&line.cpu);
        let line::Line { time, cpu, tid, pid, comm, flags, .. } = *line;
        let is_early = self.events < self.early_events;
        if let Some(starts) = &mut self.starts {
            starts.add_event(cpu, after_gap);
        }
        let name = &kind.name;
        visit(&Raw { time, cpu, tid, pid, comm, flags, kind: kind.number, name, payload, after_gap, is_early });
        self.events += 1;
        joined.clear();
    }

    /// A line that is neither an event nor part of one.
    fn other(&mut self, line: &[u8]) {
        let text = line.trim_ascii();
        if let Some((cpu, count)) = line::lost(text) {
            self.lost = self.lost.saturating_add(count.unwrap_or(1));
            self.has_uncounted_loss |= count.is_none();
            self.gaps.insert(cpu);
        } else if text.starts_with(b"#") || text.starts_with(b"cpus=") {
            self.started = true;
            self.ever_started = true;
            if let Some(starts) = &mut self.starts {
                starts.add_comment(text);
            }
            if let Some((kept, written)) = entry_counts(text) {
                self.lost = self.lost.saturating_add(written.saturating_sub(kept));
                self.announced = self.announced.saturating_add(kept);
            }
        } else if !self.started && self.place != Place::Plain && self.table.len() < MAX_LINE {
            self.table.extend([&*String::from_utf8_lossy(line), "\n"]);
        } else if text.is_empty() || text.ends_with(b" is empty") || self.graph.is_decoration(text) {
        } else if self.started {
            self.first_unread = if self.unread == 0 { self.line_number } else { self.first_unread };
            self.last_unread = self.line_number;
            self.unread += 1;
        } else {
            self.lines_before_start += 1;
        }
    }
}

/// The two numbers in `# entries-in-buffer/entries-written: 10/25`.
pub(super) fn entry_counts(comment: &[u8]) -> Option<(u64, u64)> {
    /// Perfetto's traceconv writes this for every trace.
    const MADE_UP: (u64, u64) = (30624, 30624);
    let (kept, rest) = split_number(comment.strip_prefix(ENTRY_COUNTS)?)?;
    let counts = (kept, number(rest.get(1..)?)?);
    (counts != MADE_UP).then_some(counts)
}

/// Whether a line that is no event belongs to the one before it: stacks and free text run over several lines.
fn continues(event: &line::Line, text: &[u8]) -> bool {
    let is_free_text = matches!(event.name, b"tracing_mark_write" | b"print" | b"bprint" | b"bputs" | b"console")
        && event.fields.get(1).is_some_and(|second| *second != b'|');
    let text = text.trim_ascii();
    let is_other = text.is_empty() || text.starts_with(b"#") || line::lost(text).is_some();
    text.starts_with(b"=>") || (is_free_text && !is_other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        io::Write,
        sync::atomic::{AtomicUsize, Ordering},
    };
    use tracehost_model::{EventStream, Profile};

    const MARKERS: &str = "a-1 [000] ...1 1.0: tracing_mark_write: B|1|x\na-1 [000] ...1 3.0: tracing_mark_write: E\n";

    /// The profile, and how often its text has been parsed.
    fn import(text: &str) -> (Profile, Arc<AtomicUsize>) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let file = FileRange::whole(file).unwrap();
        let parses = Arc::new(AtomicUsize::new(0));
        let counter = parses.clone();
        let open = move || {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(Box::new(Reader::new(file.clone(), 0)?) as Box<dyn Events>)
        };
        let mut builder = Builder::default();
        builder.begin_source("test");
        crate::tracepoint::import(Arc::new(open), &mut builder).unwrap();
        (builder.finish(), parses)
    }

    fn lines(profile: &Profile, mut events: Box<dyn EventStream>) -> String {
        let mut text = Vec::new();
        let mut write = |event: tracehost_model::TraceEvent| {
            let name = &profile.timeline.kinds[event.kind];
            event.write_line(name, &profile.threads[event.thread], &mut Vec::new(), &mut text).unwrap();
        };
        while events.next_batch(&mut write).unwrap() {}
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn unmodelled_events_are_parsed_once_for_all_cursors() {
        let (profile, parses) = import(&format!("{MARKERS}a-1 [002] d.h1 4.0: fan: speed=9\n"));
        let trace = &profile.timeline.traces[0];
        trace.expect_several_readings();
        let parsed = lines(&profile, trace.open_unmodelled().unwrap());
        assert_eq!(parsed.trim(), "a-1       (      1) [002] d.h1     4.000000: fan: speed=9");
        for _ in 0..3 {
            assert_eq!(lines(&profile, trace.open_unmodelled().unwrap()), parsed);
        }
        assert_eq!(parses.load(Ordering::Relaxed), 2);
        assert_eq!(lines(&profile, trace.open().unwrap()).lines().count(), 3);
    }

    #[test]
    fn all_events_are_parsed_once_for_all_cursors() {
        let (profile, parses) = import(&format!("{MARKERS}a-1 [002] d.h1 4.0: fan: speed=9\n"));
        let trace = &profile.timeline.traces[0];
        trace.expect_several_readings();
        let parsed = lines(&profile, trace.open().unwrap());
        assert_eq!(parsed.lines().count(), 3);
        for _ in 0..3 {
            assert_eq!(lines(&profile, trace.open().unwrap()), parsed);
            assert_eq!(lines(&profile, trace.open_unmodelled().unwrap()).lines().next(), parsed.lines().last());
        }
        assert_eq!(parses.load(Ordering::Relaxed), 2);
    }

    #[test]
    fn a_trace_with_no_unmodelled_events_is_not_parsed_for_them() {
        let (profile, parses) = import(MARKERS);
        assert_eq!(lines(&profile, profile.timeline.traces[0].open_unmodelled().unwrap()), "");
        assert_eq!(parses.load(Ordering::Relaxed), 1);
    }
}
