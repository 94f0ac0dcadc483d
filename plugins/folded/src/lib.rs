//! `folded`: one line for each stack, outermost frame first, then its weight.

use tracehost_sdk::{
    Exporter, Result, context,
    output::File,
    text::{Number, plain},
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
const STRIDE: usize = 16;
/// Room for a wait's kind, a whole weight and a newline, or for the rest of a stride.
const TAIL: usize = 48;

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

/// Where a frame's word lies among the strides.
#[derive(Clone, Copy)]
struct Word {
    first_stride: usize,
    length: usize,
}

/// Writes lines, one after another, from one buffer.
struct Lines {
    /// Every frame's word.
    strides: Vec<[u8; STRIDE]>,
    /// By frame.
    words: Vec<Word>,
    line: Vec<u8>,
    root_length: usize,
    path: Vec<Word>,
}

impl Lines {
    fn new(stacks: &Stacks, options: &Options) -> Self {
        let mut strides = Vec::new();
        let mut words = Vec::new();
        for frame in &stacks.frames {
            let word = word(&(stacks.label(frame) + if options.annotate { mark(stacks, frame) } else { "" }));
            words.push(Word { first_stride: strides.len(), length: word.len() });
            for chunk in word.as_bytes().chunks(STRIDE) {
                strides.push(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0)));
            }
        }
        Self { strides, words, line: Vec::new(), root_length: 0, path: Vec::new() }
    }

    fn set_roots(&mut self, names: impl Iterator<Item = String>) {
        self.line = names.flat_map(|name| word(&name).into_bytes()).collect();
        self.root_length = self.line.len();
    }

    #[inline]
    fn write(&mut self, out: &mut File, stacks: &Stacks, row: &Row) -> Result {
        let Self { strides, words, line, root_length, path } = self;
        path.clear();
        path.extend(stacks.frames_of(row.stack).map(|frame| words[frame]));
        line.resize(line.len().max(*root_length + path.iter().map(|word| word.length).sum::<usize>() + TAIL), 0);
        let mut end = *root_length;
        for word in path.iter().rev() {
            for (index, chunk) in strides[word.first_stride..][..word.length.div_ceil(STRIDE)].iter().enumerate() {
                line[end + index * STRIDE..][..STRIDE].copy_from_slice(chunk);
            }
            end += word.length;
        }
        if row.state != State::Running {
            let state = format!("[{}];", row.state.name());
            line[end..][..state.len()].copy_from_slice(state.as_bytes());
            end += state.len();
        }
        line[end - 1] = b' ';
        let Some(weight) = Number(row.weight).whole() else {
            out.put(&line[..end])?;
            return out.put(format!("{}\n", Number(row.weight)));
        };
        for byte in itoa::Buffer::new().format(weight).bytes().chain([b'\n']) {
            line[end] = byte;
            end += 1;
        }
        out.put(&line[..end])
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
        let stacks = view.stacks()?;
        let keys: Vec<Key> = options.root.key().into_iter().chain(options.annotate.then_some(Key::State)).collect();
        let mut lines = Lines::new(&stacks, &options);
        let mut out = File::create()?;
        let mut previous: Option<Row> = None;
        for row in view.totals(&keys)? {
            let row = row?;
            if previous.replace(row).is_none_or(|previous| previous.event != row.event || previous.thread != row.thread)
            {
                let event = (events.len() > 1).then(|| events[row.event].name.clone());
                lines.set_roots(event.into_iter().chain(options.root.name(&threads[row.thread])));
            }
            lines.write(&mut out, &stacks, &row)?;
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
        let harness = Harness::default().samples("a;b", &["main", "a name longer than one stride\n"], 3).samples(
            "a;b",
            &["main"],
            1,
        );
        let seen = harness.export::<Folded>(Options { weight: Weight::Period, root: Root::Comm, annotate: false });
        assert_eq!(seen.text(), "a:b;main 1000\na:b;main;a name longer than one stride\u{fffd} 3000\n");
    }
}
