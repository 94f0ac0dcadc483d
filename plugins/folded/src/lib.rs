//! `folded`: one line for each stack, outermost frame first, then its weight.

use tracehost_sdk::{
    Exporter, Result, context,
    output::File,
    text::plain,
    timeline::State,
    view::{Detail, Events, Frame, Key, Request, Root, Row, Stacks, Weight},
};

pub(crate) struct Folded;
tracehost_sdk::plugin!(Folded: exporter);

#[derive(serde::Deserialize)]
pub(crate) struct Options {
    weight: Weight,
    root: Root,
    annotate: bool,
}

/// How many bytes are copied at once. In WebAssembly a copy of unknown length is a call into the host, which
/// costs more than a short name does.
const STRIDE: usize = 32;

/// The format has no escapes, so its separators cannot stand in a name.
fn word(name: &str) -> String {
    plain(name).replace(';', ":") + ";"
}

fn mark(stacks: &Stacks, frame: &Frame) -> &'static str {
    match stacks.module(frame).kind.as_str() {
        "kernel" => "_[k]",
        "jit" => "_[j]",
        _ if frame.inlined => "_[i]",
        _ => "",
    }
}

/// Some text, ready to be put before other text.
struct Word {
    /// Its last bytes, at the end of a stride.
    end: [u8; STRIDE],
    text: Box<[u8]>,
}

impl Word {
    fn new(text: &str) -> Self {
        let text = text.as_bytes();
        let mut end = [0; STRIDE];
        let count = text.len().min(STRIDE);
        end[STRIDE - count..].copy_from_slice(&text[text.len() - count..]);
        Self { end, text: text.into() }
    }
}

/// A line that is written from its end, since a stack is known from its innermost frame outwards.
#[derive(Default)]
struct Line {
    buffer: Vec<u8>,
}

impl Line {
    /// Puts `word` before the last `length` bytes of the buffer, and gives the new length.
    #[inline(always)]
    fn prepend(&mut self, word: &Word, length: usize) -> usize {
        let free = self.buffer.len() - length;
        match self.buffer[..free].last_chunk_mut() {
            Some(room) if word.text.len() <= STRIDE => *room = word.end,
            _ => self.prepend_bytes(&word.text, length),
        }
        length + word.text.len()
    }

    #[inline(never)]
    fn prepend_bytes(&mut self, text: &[u8], length: usize) {
        let needed = length + text.len() + STRIDE;
        if self.buffer.len() < needed {
            self.buffer.splice(..0, std::iter::repeat_n(0, needed));
        }
        let free = self.buffer.len() - length;
        self.buffer[free - text.len()..free].copy_from_slice(text);
    }

    /// `words` are by frame.
    #[inline]
    fn write(&mut self, out: &mut File, roots: &Word, words: &[Word], stacks: &Stacks, row: &Row) -> Result {
        let mut length = 0;
        if row.state != State::Running {
            length = self.prepend(&Word::new(&format!("[{}];", row.state.name())), length);
        }
        let mut node = row.stack as usize;
        while let Some((frame, parent)) = stacks.frame.get(node).zip(stacks.parent.get(node)) {
            length = self.prepend(&words[*frame as usize], length);
            node = *parent as usize;
        }
        length = self.prepend(roots, length);
        // The innermost word has a separator too.
        let end = self.buffer.len();
        self.buffer[end - 1] = b' ';
        out.put(&self.buffer[end - length..])?;
        out.put_number(row.weight)?;
        out.put("\n")
    }
}

impl Exporter for Folded {
    type Options = Options;

    fn export(options: Options) -> Result {
        let detail = if options.annotate { Detail::Function } else { Detail::Name };
        let view = Request::main().events(Events::Sampled).weight(options.weight).detail(detail).open()?;
        let events = view.events()?;
        if events.iter().any(|event| event.unit != events[0].unit) {
            context::note("each line starts with its event, and their units differ; `--event NAME` writes one");
        }
        let threads = view.threads()?;
        let keys: Vec<Key> = options.root.key().into_iter().chain(options.annotate.then_some(Key::State)).collect();
        // The host sums while the stacks are copied.
        let rows = view.totals(&keys)?;
        let stacks = view.stacks()?;
        let label = |frame| stacks.label(frame) + if options.annotate { mark(&stacks, frame) } else { "" };
        let words: Vec<Word> = stacks.frames.iter().map(|frame| Word::new(&word(&label(frame)))).collect();
        let mut roots = Word::new("");
        let mut line = Line::default();
        let mut out = File::create()?;
        let mut previous: Option<Row> = None;
        for row in rows {
            let row = row?;
            if previous.replace(row).is_none_or(|previous| previous.event != row.event || previous.thread != row.thread)
            {
                let event = (events.len() > 1).then(|| events[row.event].name.clone());
                let names = event.into_iter().chain(options.root.name(&threads[row.thread]));
                roots = Word::new(&names.map(|name| word(&name)).collect::<String>());
            }
            line.write(&mut out, &roots, &words, &stacks, &row)?;
        }
        out.close()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn separators_in_names_do_not_make_frames_or_lines() {
        let harness = Harness::default().samples("a;b", &["main", "a name that is longer than a stride\n"], 3).samples(
            "a;b",
            &["main"],
            1,
        );
        let seen = harness.export::<Folded>(Options { weight: Weight::Period, root: Root::Comm, annotate: false });
        assert_eq!(seen.text(), "a:b;main 1000\na:b;main;a name that is longer than a stride\u{fffd} 3000\n");
    }
}
