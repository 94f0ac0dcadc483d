//! What a line is, and whether a file's first lines are those of `perf script`.

use super::{
    extras,
    frame::{Frame, SourceLine},
    header::{Header, Kind},
    words::{ADDRESS_COLUMNS, word_from},
};
use tracehost_sdk::decoding::{Tally, first_lines};

pub enum Line<'a> {
    /// The first line of a sample, or a record.
    Header(Header<'a>),
    /// Text that is a sample's first line if a frame follows, as with `-F comm,ip,sym`.
    PossibleHeader,
    /// A frame of a call chain.
    Frame,
    /// More fields of the sample or record above.
    Extras,
    Stray,
}

/// What starts a file's samples.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Layout {
    /// A line that no other text would be taken for.
    #[default]
    Headers,
    /// A line with too few fields for that, or none.
    Bare,
}

/// Whether a line starts as a frame does. One that names its module needs no indent: simpleperf gives a kernel's
/// address none, and pasting may lose it.
fn is_frame(line: &[u8]) -> bool {
    let Some(address) = word_from(line, 0).filter(|word| word.is_hexadecimal()) else { return false };
    address.start > 0 || extras::first_module(line).is_some()
}

/// A padded tid, or a name such as `dd`, is hexadecimal too, but ends sooner than a padded address does.
fn starts_as_header(line: &[u8]) -> bool {
    word_from(line, 0).is_some_and(|first| first.end() < ADDRESS_COLUMNS) && extras::first_module(line).is_none()
}

impl<'a> Line<'a> {
    /// `text` is not blank, and is no comment or source line.
    pub fn parse(text: &'a [u8], layout: Layout) -> Self {
        if text.starts_with(b"\t") {
            return Self::below_header(text);
        }
        // A line of source code may hold anything.
        if text.starts_with(b"|") && extras::is_line(text) {
            return Self::Extras;
        }
        let mut header = Header::parse(text);
        if text.starts_with(b" instruction trace error") {
            header.kind = Kind::Record;
        }
        let is_complete = header.time.is_some() && header.event.is_some();
        if is_complete || header.kind != Kind::Sample {
            return Self::Header(header);
        }
        // A sample with a branch stack and no call chain has more than its extras.
        let has_own_fields = header.time.is_some() || (header.is_certain() && !header.frame.is_empty());
        if !has_own_fields && extras::is_line(text) {
            return Self::Extras;
        }
        if header.is_certain() {
            return Self::Header(header);
        }
        let is_chain_line = word_from(text, 0).is_some_and(|first| first.end() != ADDRESS_COLUMNS + 1);
        let has_only_frame = header.task.key.is_empty() && header.event.is_none() && header.period.is_none();
        if layout == Layout::Bare && !header.frame.is_empty() && !(has_only_frame && is_chain_line) {
            return Self::Header(header);
        }
        match layout {
            Layout::Headers if is_frame(text) => Self::Frame,
            Layout::Headers => Self::Stray,
            Layout::Bare if is_frame(text) && !starts_as_header(text) && header.period.is_none() => Self::Frame,
            Layout::Bare if header.fields.is_empty() => Self::PossibleHeader,
            Layout::Bare => Self::Stray,
        }
    }

    fn below_header(text: &[u8]) -> Self {
        if extras::is_line(text) {
            Self::Extras
        } else if is_frame(text) {
            Self::Frame
        } else {
            Self::Stray
        }
    }
}

impl Layout {
    /// That of a file with this start.
    pub fn of(head: &[u8]) -> Self {
        let is_header = |text: &&[u8]| match Line::parse(text, Self::Headers) {
            Line::Header(header) => header.kind == Kind::Sample,
            _ => false,
        };
        let lines = first_lines(head);
        let has_frames = lines.iter().any(|text| is_sure_frame(text));
        if has_frames && !lines.iter().any(is_header) { Self::Bare } else { Self::Headers }
    }
}

/// Whether a line is a frame by more than starting with a number.
fn is_sure_frame(text: &[u8]) -> bool {
    let text_of_frame = if is_frame(text) { text } else { Header::parse(text).frame };
    let is_padded = text_of_frame.len() < text.len() || word_from(text, 0).is_some_and(|word| word.is_address());
    let text_of_frame = String::from_utf8_lossy(text_of_frame);
    Frame::parse(&text_of_frame).is_some_and(|frame| frame.address > 0xff && (is_padded || !frame.module.is_empty()))
}

/// Whether nearly all of a file's start is understood, and some of it could be nothing else.
pub fn is_perf_script(head: &[u8]) -> bool {
    let layout = Layout::of(head);
    let lines = first_lines(head);
    let mut tally = Tally::default();
    let mut has_proof = false;
    let mut is_below_frame = false;
    for (index, text) in lines.iter().enumerate() {
        if is_below_frame && SourceLine::text_of(text).and_then(SourceLine::parse).is_some() {
            is_below_frame = false;
            continue;
        }
        let line = Line::parse(text, layout);
        is_below_frame = matches!(line, Line::Frame | Line::Header(_));
        has_proof |= matches!(line, Line::Header(_)) || (layout == Layout::Bare && matches!(line, Line::Frame));
        let is_understood = match line {
            Line::PossibleHeader => lines.get(index + 1).is_none_or(|next| is_frame(next)),
            Line::Stray => false,
            _ => true,
        };
        if is_understood {
            tally.add_understood(text);
        } else {
            tally.add_stray(text);
        }
    }
    // A header of `--header -I` may fill the whole start.
    let has_only_header = lines.is_empty() && head.starts_with(b"# ========\n# captured on");
    !head.contains(&0) && (has_only_header || (has_proof && tally.is_nearly_all()))
}
