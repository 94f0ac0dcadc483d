//! Turning the lines of a call chain into frames. Most lines repeat, so each is parsed once.

use super::{
    extras,
    frame::{self, SourceLine},
};
use foldhash::HashMap;
use tracehost_sdk::{
    NONE,
    decoding::{Known, Modules},
    rows::{Frame, Samples},
};

/// A distinct line.
struct Parsed {
    frame: Frame,
    /// The frame's id when it has no source line, once that has been needed.
    id: u32,
}

/// A frame of the current sample, as indexes into `parsed` and `sources`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    parsed: u32,
    source: u32,
}

#[derive(Default)]
pub struct Chain {
    modules: Modules,
    lines: Known,
    parsed: Vec<Parsed>,
    source_lines: Known,
    sources: Vec<SourceLine<String>>,
    /// The ids of frames that are inlined or have a source line, with the module that they are in.
    variants: HashMap<(Entry, u32), u32>,
    /// Innermost first.
    entries: Vec<Entry>,
}

impl Chain {
    /// False if the line is no frame.
    #[inline]
    pub fn push(&mut self, text: &[u8]) -> bool {
        let parsed = self.lines.get(text, || {
            if text.starts_with(b"\t") && extras::is_line(text) {
                return NONE;
            }
            let text = String::from_utf8_lossy(text);
            let Some(frame::Frame { address, symbol, module, inlined }) = frame::Frame::parse(&text) else {
                return NONE;
            };
            let frame = Frame { address, inlined, ..Frame::named(self.modules.get(module), symbol) };
            self.parsed.push(Parsed { frame, id: NONE });
            self.parsed.len() as u32 - 1
        });
        if parsed != NONE {
            self.entries.push(Entry { parsed, source: NONE });
        }
        parsed != NONE
    }

    /// The first frame, for [`Chain::push_again`].
    pub fn first(&self) -> Option<Entry> {
        self.entries.first().copied()
    }

    #[inline]
    pub fn push_again(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub fn drop_first(&mut self) {
        self.entries.remove(0);
    }

    /// Gives the last frame its source line. False if the line is none.
    pub fn set_source(&mut self, text: &[u8]) -> bool {
        let Some(last) = self.entries.last_mut().filter(|last| last.source == NONE) else { return false };
        let Some(text) = SourceLine::text_of(text) else { return false };
        let Some(source) = SourceLine::parse(text) else { return false };
        last.source = self.source_lines.get(text, || {
            self.sources.push(SourceLine { file: source.file.into(), line: source.line, inlined: source.inlined });
            self.sources.len() as u32 - 1
        });
        true
    }

    /// Moves the frames' ids to `stack`, innermost first.
    pub fn take(&mut self, samples: &mut Samples, stack: &mut Vec<u32>) {
        stack.clear();
        // perf prints no module for an inlined frame: it is that of the function around it.
        let mut outer_module = None;
        for entry in self.entries.drain(..).rev() {
            let Parsed { frame, id } = &mut self.parsed[entry.parsed as usize];
            let source = self.sources.get(entry.source as usize);
            let inlined = frame.inlined || source.is_some_and(|source| source.inlined);
            let image = if inlined { outer_module.unwrap_or(frame.image) } else { frame.image };
            outer_module = Some(image);
            if inlined || source.is_some() {
                stack.push(*self.variants.entry((entry, image)).or_insert_with(|| {
                    let SourceLine { file, line, .. } = source.cloned().unwrap_or_default();
                    samples.frame(Frame { image, file, line, inlined, ..frame.clone() })
                }));
                continue;
            }
            if *id == NONE {
                *id = samples.frame(frame.clone());
            }
            stack.push(*id);
        }
        stack.reverse();
    }
}
