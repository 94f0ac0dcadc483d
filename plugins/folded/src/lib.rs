//! `folded`: one line for each stack, outermost frame first, then its weight.

use tracehost_sdk::{
    Exporter, Result,
    output::File,
    profile::{self, Detail, Event, Frame, Row, Stacks},
    roots::Roots,
    text::plain,
    timeline::State,
    weights::{Weights, only_event, prefer_wall, sampled},
};

pub(crate) struct Folded;
tracehost_sdk::plugin!(Folded: exporter);

#[derive(serde::Deserialize)]
pub(crate) struct Options {
    weight: String,
    root: String,
    annotate: bool,
}

/// How many bytes are copied at once. In WebAssembly a copy of unknown length is a call into the host, which
/// costs more than a short name does.
const STRIDE: usize = 16;
/// Room for a wait's kind, a weight and a newline, or for the rest of a stride.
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

/// The events, of which those with samples are written. Counters that came along with one event's samples are not.
fn choose_events(weight: &str) -> Vec<Event> {
    if weight != "samples" {
        prefer_wall();
    }
    let (events, roles) = (profile::events(), profile::event_roles());
    let found = sampled(&events);
    if let [first, second, ..] = found[..]
        && roles[second] == "counted"
        && profile::choose_event(&events[first].name)
    {
        only_event(&events);
        return profile::events();
    }
    events
}

/// Makes lines, one after another, in one buffer.
struct Lines {
    /// Every frame's word, in strides.
    words: Vec<[u8; STRIDE]>,
    /// By frame: its first stride, and its length.
    places: Vec<(usize, usize)>,
    line: Vec<u8>,
    root_length: usize,
    path: Vec<(usize, usize)>,
}

impl Lines {
    fn new(stacks: &Stacks, annotate: bool) -> Self {
        let (mut words, mut places) = (Vec::new(), Vec::new());
        for frame in &stacks.frames {
            let word = word(&(stacks.label(frame) + if annotate { mark(stacks, frame) } else { "" }));
            places.push((words.len(), word.len()));
            for chunk in word.as_bytes().chunks(STRIDE) {
                words.push(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0)));
            }
        }
        Self { words, places, line: Vec::new(), root_length: 0, path: Vec::new() }
    }

    fn set_roots(&mut self, names: &[String]) {
        self.line = names.iter().flat_map(|name| word(name).into_bytes()).collect();
        self.root_length = self.line.len();
    }

    #[inline]
    fn line(&mut self, stacks: &Stacks, row: &Row, weight: u64) -> &[u8] {
        let Self { words, places, line, root_length, path } = self;
        path.clear();
        path.extend(stacks.frames_of(row.stack).map(|frame| places[frame]));
        line.resize(line.len().max(*root_length + path.iter().map(|place| place.1).sum::<usize>() + TAIL), 0);
        let mut end = *root_length;
        for &(first, length) in path.iter().rev() {
            for (index, chunk) in words[first..first + length.div_ceil(STRIDE)].iter().enumerate() {
                line[end + index * STRIDE..][..STRIDE].copy_from_slice(chunk);
            }
            end += length;
        }
        if row.state != State::Running {
            let state = format!("[{}];", row.state.name());
            line[end..][..state.len()].copy_from_slice(state.as_bytes());
            end += state.len();
        }
        line[end - 1] = b' ';
        for byte in itoa::Buffer::new().format(weight).bytes().chain([b'\n']) {
            line[end] = byte;
            end += 1;
        }
        &line[..end]
    }
}

impl Exporter for Folded {
    type Options = Options;

    fn export(options: Options) -> Result {
        let (events, mut roots) = (choose_events(&options.weight), Roots::new(&options.root));
        if sampled(&events).len() > 1 {
            roots.name_events(&events);
        }
        let stacks = Stacks::load(if options.annotate { Detail::Function } else { Detail::Name })?;
        let rows = roots.totals(&stacks, options.annotate)?;
        let weights = Weights::new(&options.weight, events, &rows);
        let (mut lines, mut out) = (Lines::new(&stacks, options.annotate), File::create()?);
        for group in rows.chunk_by(|a, b| (a.event, a.thread) == (b.event, b.thread)) {
            lines.set_roots(&roots.names(&group[0]));
            for row in group {
                out.put(lines.line(&stacks, row, weights.of(row)))?;
            }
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
        let seen = harness.export::<Folded>(Options { weight: "period".into(), root: "comm".into(), annotate: false });
        assert_eq!(seen.text(), "a:b;main 1000\na:b;main;a name longer than one stride\u{fffd} 3000\n");
    }
}
