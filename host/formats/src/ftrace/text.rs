//! Text traces: the kernel's, trace-cmd's, DCTV files, and either kind of systrace page.

use super::{Events, Notes, Payload, Raw, line};
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use memchr::{memchr, memmem, memrchr};
use std::io::Read;
use tracehost_model::FileRange;

const BLOCK: u64 = 256 << 10;
/// Longer lines, which only a page's scripts and a DCTV footer have, are skipped.
const MAX_LINE: usize = 4 << 20;
const MAX_KINDS: usize = 1 << 16;

fn is_page(head: &[u8]) -> bool {
    let head = head[..head.len().min(1024)].to_ascii_lowercase();
    let start = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&head).trim_ascii_start();
    start.starts_with(b"<!") || start.starts_with(b"<html")
}

pub(crate) fn looks_like_text(head: &[u8]) -> bool {
    let is_trace = |text: &[u8]| {
        line::parse(text).is_some()
            || [&b"# tracer:"[..], b"# DCTV ", b"cpus="].iter().any(|start| text.starts_with(start))
    };
    is_page(head) || head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).split(|byte| *byte == b'\n').any(is_trace)
}

#[derive(PartialEq, Clone, Copy)]
enum Place {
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
}

/// What is remembered from one line to the next.
struct Lines {
    place: Place,
    kinds: HashMap<Box<[u8]>, (usize, String)>,
    gaps: HashSet<u32>,
    notes: Notes,
    number: u64,
    /// Whether this part of the file has shown itself to be a trace. What comes before is adb's chatter.
    started: bool,
    ever_started: bool,
    table: String,
    strange: u64,
    first_strange: u64,
}

impl Reader {
    pub fn new(mut file: FileRange) -> Result<Self> {
        let head = file.slice(0, 1024).to_vec()?;
        if head.starts_with(b"\xef\xbb\xbf") {
            file = file.slice(3, u64::MAX);
        }
        let mut notes = Notes::default();
        if let Some(rest) = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&head).strip_prefix(b"# DCTV ")
            && read_footer(&file, rest, &mut notes).is_none()
        {
            notes.warnings.push("this DCTV file is incomplete: it has no footer".into());
        }
        let place = if is_page(&head) { Place::Markup } else { Place::Plain };
        let (kinds, gaps, table) = Default::default();
        let lines = Lines {
            place,
            kinds,
            gaps,
            notes,
            number: 0,
            started: false,
            ever_started: false,
            table,
            strange: 0,
            first_strange: 0,
        };
        Ok(Self { file, buffer: Vec::new(), lines })
    }
}

fn read_footer(file: &FileRange, first_line: &[u8], notes: &mut Notes) -> Option<()> {
    // Some slack, for a file whose line ends were rewritten.
    let length = line::number(first_line)?.0.min(256 << 20) + 16;
    let tail = file.slice(file.length.saturating_sub(length), length).to_vec().ok()?;
    let tail = tail.trim_ascii_end();
    let footer = tail[memrchr(b'\n', tail).map_or(0, |at| at + 1)..].strip_prefix(b"# ")?;
    let footer: serde_json::Value = serde_json::from_slice(footer).ok()?;
    let strings =
        |key: &str| footer[key].as_array().into_iter().flatten().filter_map(|item| item.as_str()).collect::<Vec<_>>();
    for (key, from) in [
        ("ftrace.events", "enabled_events"),
        ("ftrace.categories", "atrace_categories"),
        ("ftrace.apps", "atrace_apps"),
    ] {
        notes.properties.push((key, strings(from).join(" ")));
    }
    notes.properties.extend(strings("snapshots").into_iter().map(|table| ("threads", table.into())));
    for (key, from) in [("cpuinfo", "cpuinfo"), ("ftrace.kernel-version", "kernel_version")] {
        notes.properties.extend(footer[from].as_str().map(|text| (key, text.into())));
    }
    Some(())
}

impl Events for Reader {
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool> {
        let at_end = (&mut self.file).take(BLOCK).read_to_end(&mut self.buffer)? == 0;
        let whole = if at_end { self.buffer.len() } else { memrchr(b'\n', &self.buffer).map_or(0, |at| at + 1) };
        let used = self.lines.read(&self.buffer[..whole], at_end || self.buffer.len() > MAX_LINE, visit);
        self.buffer.drain(..if self.buffer.len() - used > MAX_LINE { self.buffer.len() } else { used });
        if at_end && !self.lines.ever_started {
            return Err(Error::Unusable("it is a web page with no ftrace data in it".into()));
        }
        Ok(!at_end)
    }

    fn finish(&mut self) -> Notes {
        let Lines { strange, first_strange, notes, .. } = &mut self.lines;
        if *strange > 0 {
            notes.warnings.push(format!("{strange} lines were not understood, the first being line {first_strange}"));
            notes.properties.push(("unread-lines", strange.to_string()));
        }
        std::mem::take(notes)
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
            let next = content
                .filter(|content| !(content.starts_with(b"# ") || content.starts_with(b"\t") && held.is_some()))
                .and_then(line::parse);
            if let (None, Some(content), Some((event, ..))) = (&next, content, &held)
                && continues(event, content)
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
            Place::Script if !start.starts_with(b"</script>") => return Some(line),
            Place::Literal if line.ends_with(b"\\") => {
                return Some(line.strip_suffix(b"\\n\\").unwrap_or(&line[..line.len() - 1]));
            }
            Place::Script | Place::Literal => {
                let last = line.strip_suffix(b"\";").filter(|_| self.place == Place::Literal);
                (self.place, self.started) = (Place::Markup, false);
                if self.table.contains("PID") {
                    self.notes.properties.push(("threads", self.table.clone()));
                }
                self.table.clear();
                return last.map(|line| line.strip_suffix(b"\\n").unwrap_or(line));
            }
        }
        None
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
        joined.clear();
    }

    fn other(&mut self, text: &[u8]) {
        if let Some((cpu, count)) = line::lost(text) {
            self.notes.lost = self.notes.lost.saturating_add(count);
            self.gaps.insert(cpu);
        } else if text.starts_with(b"#") || text.starts_with(b"cpus=") {
            (self.started, self.ever_started) = (true, true);
            // "# entries-in-buffer/entries-written: 10/25"
            let counts = text.strip_prefix(b"# entries-in-buffer/entries-written: ").and_then(line::number);
            if let Some((kept, (written, ..))) =
                counts.and_then(|(kept, _, rest)| Some((kept, line::number(rest.get(1..)?)?)))
            {
                self.notes.lost = self.notes.lost.saturating_add(written.saturating_sub(kept));
            }
        } else if !self.started && self.place != Place::Plain && self.table.len() < MAX_LINE {
            self.table.extend([&*String::from_utf8_lossy(text), "\n"]);
        } else if self.started && !text.trim_ascii().is_empty() && !text.ends_with(b" is empty") {
            self.first_strange = if self.strange == 0 { self.number } else { self.first_strange };
            self.strange += 1;
        }
    }
}

/// Whether a line that is no event belongs to the one before it: stacks and free text run over several lines.
fn continues(event: &line::Line, text: &[u8]) -> bool {
    let free_text = matches!(event.name, b"tracing_mark_write" | b"print" | b"bprint" | b"bputs" | b"console")
        && event.fields.get(1).is_some_and(|second| *second != b'|');
    let indented = text.starts_with(b"\t") || text.trim_ascii_start().starts_with(b"=>");
    (indented || free_text) && !text.trim_ascii().is_empty() && !text.starts_with(b"#") && line::lost(text).is_none()
}
