//! Text traces: the kernel's, trace-cmd's, DCTV files, and either kind of systrace page.

use super::{dctv, graph::Graph, line};
use crate::{
    Error, Result,
    bytes::{number, without_bom},
    thread_table,
    tracepoint::{Events, Payload, Raw},
};
use foldhash::{HashMap, HashSet};
use memchr::{memchr, memmem, memrchr};
use std::io::Read;
use tracehost_model::{Builder, FileRange, SIGNIFICANT_SHARE};

const BLOCK: u64 = 256 << 10;
/// Longer lines, which only a page's scripts and a DCTV footer have, are skipped.
const MAX_LINE: usize = 4 << 20;
const MAX_KINDS: usize = 1 << 16;

/// What a web page or a word processor makes of a space.
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
/// What a crash or a failed copy leaves in the place of any number of lines.
const HOLE: &[u8] = &[0; 16];

fn is_page(head: &[u8]) -> bool {
    let head = head[..head.len().min(1024)].to_ascii_lowercase();
    let start = without_bom(&head).trim_ascii_start();
    (start.starts_with(b"<!") || start.starts_with(b"<html")) && !start.starts_with(b"<!doctype svg")
}

fn with_plain_spaces(text: &[u8]) -> Vec<u8> {
    let (mut plain, mut done) = (Vec::with_capacity(text.len()), 0);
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

/// What is remembered from one line to the next.
#[derive(Default)]
struct Lines {
    place: Place,
    /// In a DCTV file, a tab marks each further line of an event.
    is_dctv: bool,
    graph: Graph,
    kinds: HashMap<Box<[u8]>, (usize, String)>,
    gaps: HashSet<u32>,
    lost: u64,
    has_uncounted_loss: bool,
    /// How many events the headers say there are, and how many there were.
    announced: u64,
    events: u64,
    number: u64,
    /// Whether this part of the file has shown itself to be a trace. What comes before is adb's chatter.
    started: bool,
    ever_started: bool,
    /// A page's text that may be a table of threads, and the tables that it had.
    table: String,
    tables: Vec<String>,
    strange: u64,
    first_strange: u64,
    last_strange: u64,
    chatter: u64,
}

impl Reader {
    pub fn new(file: FileRange) -> Result<Self> {
        let head = file.slice(0, 1024).to_vec()?;
        let place = if is_page(&head) { Place::Markup } else { Place::Plain };
        let lines = Lines { place, is_dctv: without_bom(&head).starts_with(dctv::START), ..Lines::default() };
        let file = file.slice((head.len() - without_bom(&head).len()) as u64, u64::MAX);
        Ok(Self { file, buffer: Vec::new(), lines, has_hole: false })
    }
}

impl Events for Reader {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        let at_end = (&mut self.file).take(BLOCK).read_to_end(&mut self.buffer)? == 0;
        self.has_hole = self.has_hole || memmem::find(&self.buffer, HOLE).is_some();
        if !self.lines.is_dctv && memmem::find(&self.buffer, NO_BREAK_SPACE).is_some() {
            self.buffer = with_plain_spaces(&self.buffer);
        }
        let whole = if at_end { self.buffer.len() } else { memrchr(b'\n', &self.buffer).map_or(0, |at| at + 1) };
        let used = self.lines.read(&self.buffer[..whole], at_end || self.buffer.len() > MAX_LINE, visit);
        self.buffer.drain(..if self.buffer.len() - used > MAX_LINE { self.buffer.len() } else { used });
        if at_end && !self.lines.ever_started {
            return Err(Error::Unusable("it is a web page with no ftrace data in it".into()));
        }
        Ok(!at_end)
    }

    fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        let Lines { strange, first_strange, lost, chatter, .. } = self.lines;
        if strange > 0 && self.lines.kinds.is_empty() {
            let problem = format!("none of its {strange} lines of data is a trace event; see line {first_strange}");
            return Err(Error::Unusable(problem));
        }
        for table in &self.lines.tables {
            thread_table::read(table, builder);
        }
        let source = builder.source();
        source.count_unread_lines(strange, first_strange);
        source.count_dropped("lines before the trace starts", chatter);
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
        } else if self.strange > 0 && self.last_strange == self.number {
            Some("its last line is no whole event".into())
        } else {
            None
        }
    }

    /// Reads whole lines, and says how many bytes it used. Unless this is `last`, it leaves the final event, whose
    /// text may go on.
    fn read(&mut self, text: &[u8], last: bool, visit: &mut dyn FnMut(&Raw)) -> usize {
        let mut rest = text;
        let mut held: Option<(line::Line, usize, u64)> = None;
        let mut joined = Vec::new();
        while !rest.is_empty() {
            let start = text.len() - rest.len();
            let (whole, after) = split_line(rest);
            (rest, self.number) = (after, self.number + 1);
            let content = self.unwrap(whole);
            let is_marked = self.is_dctv && held.is_some() && whole.starts_with(b"\t");
            let next = content
                .filter(|content| !is_marked && !content.starts_with(b"# "))
                .and_then(|content| line::parse(content).or_else(|| self.graph.parse(content)));
            if let (None, Some(content), Some((event, ..))) = (&next, content, &held)
                && (is_marked || continues(event, content))
            {
                if joined.is_empty() {
                    joined.extend_from_slice(event.fields);
                }
                joined.push(b'\n');
                joined.extend_from_slice(content);
                continue;
            }
            if let Some((event, ..)) = held.take() {
                self.emit(&event, &mut joined, visit);
            }
            match (next, content) {
                (Some(event), _) => held = Some((event, start, self.number)),
                (None, Some(content)) => self.other(content),
                (None, None) => {}
            }
        }
        match held {
            Some((_, start, number)) if !last => {
                self.number = number - 1;
                return start;
            }
            Some((event, ..)) => self.emit(&event, &mut joined, visit),
            None => {}
        }
        text.len()
    }

    /// The line without a page's wrapping. None: it is not part of the data.
    #[inline]
    fn unwrap<'a>(&mut self, line: &'a [u8]) -> Option<&'a [u8]> {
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
            Place::Script => return Some(line),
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
        (self.place, self.started) = (Place::Markup, false);
        let table = std::mem::take(&mut self.table);
        if table.contains("PID") {
            self.tables.push(table);
        }
    }

    #[inline]
    fn emit(&mut self, line: &line::Line, joined: &mut Vec<u8>, visit: &mut dyn FnMut(&Raw)) {
        (self.started, self.ever_started) = (true, true);
        let count = self.kinds.len();
        let (kind, name) = match self.kinds.get(line.name) {
            Some(known) => known,
            None => {
                let name = if count < MAX_KINDS { line.name } else { b"other" };
                self.kinds.entry(name.into()).or_insert((count, String::from_utf8_lossy(name).into_owned()))
            }
        };
        let payload = Payload::Text(if joined.is_empty() { line.fields } else { joined });
        let after_gap = !self.gaps.is_empty() && self.gaps.remove(&line.cpu);
        let line::Line { time, cpu, tid, pid, comm, flags, .. } = *line;
        visit(&Raw { time, cpu, tid, pid, comm, flags, kind: *kind, name, payload, after_gap });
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
            (self.started, self.ever_started) = (true, true);
            if let Some((kept, written)) = entry_counts(text) {
                self.lost = self.lost.saturating_add(written.saturating_sub(kept));
                self.announced = self.announced.saturating_add(kept);
            }
        } else if !self.started && self.place != Place::Plain && self.table.len() < MAX_LINE {
            self.table.extend([&*String::from_utf8_lossy(line), "\n"]);
        } else if text.is_empty() || text.ends_with(b" is empty") || self.graph.is_decoration(text) {
        } else if self.started {
            self.first_strange = if self.strange == 0 { self.number } else { self.first_strange };
            self.last_strange = self.number;
            self.strange += 1;
        } else {
            self.chatter += 1;
        }
    }
}

/// The two numbers in `# entries-in-buffer/entries-written: 10/25`.
fn entry_counts(comment: &[u8]) -> Option<(u64, u64)> {
    /// Perfetto's traceconv writes this for every trace.
    const MADE_UP: (u64, u64) = (30624, 30624);
    let (kept, _, rest) = number(comment.strip_prefix(b"# entries-in-buffer/entries-written: ")?)?;
    let counts = (kept, number(rest.get(1..)?)?.0);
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
