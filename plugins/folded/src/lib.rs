//! `folded`: one line for each stack, outermost frame first, then its weight.

use tracehost_plugin_shared::{roots::Roots, text::plain};
use tracehost_sdk::{
    Exporter, Result,
    output::File,
    profile::{Detail, Frame, Stacks},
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

impl Exporter for Folded {
    type Options = Options;

    fn export(options: Options) -> Result {
        let stacks = Stacks::load(if options.annotate { Detail::Function } else { Detail::Name })?;
        let (mut words, mut places) = (Vec::<[u8; STRIDE]>::new(), Vec::new());
        for frame in &stacks.frames {
            let word = word(&(stacks.label(frame) + if options.annotate { mark(&stacks, frame) } else { "" }));
            places.push((words.len(), word.len()));
            words.extend(
                word.as_bytes()
                    .chunks(STRIDE)
                    .map(|chunk| std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0))),
            );
        }
        let (roots, mut out) = (Roots::new(&options.root, &options.weight), File::create()?);
        let (mut line, mut path, mut root, mut root_length) = (Vec::new(), Vec::new(), None, 0);
        for row in roots.totals(&stacks)? {
            let row = row?;
            if root.replace((row.event, row.thread)) != root {
                line = roots.names(&row).iter().flat_map(|name| word(name).into_bytes()).collect();
                root_length = line.len();
            }
            path.clear();
            path.extend(stacks.frames_of(row.stack).map(|frame| places[frame]));
            line.resize(line.len().max(root_length + path.iter().map(|place| place.1).sum::<usize>() + STRIDE + 24), 0);
            let mut end = root_length;
            for &(first, length) in path.iter().rev() {
                for (index, chunk) in words[first..first + length.div_ceil(STRIDE)].iter().enumerate() {
                    line[end + index * STRIDE..][..STRIDE].copy_from_slice(chunk);
                }
                end += length;
            }
            line[end - 1] = b' ';
            for byte in itoa::Buffer::new().format(roots.weight(&row)).bytes().chain([b'\n']) {
                line[end] = byte;
                end += 1;
            }
            out.put(&line[..end])?;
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
