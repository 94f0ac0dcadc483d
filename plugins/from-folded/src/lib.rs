//! `from-folded`: lines of frames, outermost first and joined by `;`, each followed by a weight.

use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts, context,
    decoding::{KERNEL, Known, Modules, UNKNOWN_MODULE, first_lines, for_each_line, number},
    rows::{self, Frame, Samples, Taken, Unit},
};

pub(crate) struct FromFolded;
tracehost_sdk::plugin!(FromFolded: decoder, recognizer);

#[derive(serde::Deserialize)]
struct Options {
    name: String,
    unit: String,
}

struct Line<'a> {
    stack: &'a [u8],
    weight: f64,
}

fn parse(line: &[u8]) -> Option<Line<'_>> {
    let space = line.iter().rposition(|byte| matches!(byte, b' ' | b'\t'))?;
    Some(Line { stack: line[..space].trim_ascii(), weight: number(&line[space + 1..])? })
}

/// How many samples a weight with no unit stands for. A fraction of one is still a sample.
fn sample_count(weight: f64) -> u64 {
    if weight == 0.0 { 0 } else { (weight.abs().round() as u64).max(1) }
}

/// A frame may end in a mark: of the kernel, of a JIT compiler, of inlining, or of a waker.
fn frame(word: &[u8], modules: &mut Modules) -> Frame {
    let word = String::from_utf8_lossy(word);
    let marked = word.rsplit_once("_[").filter(|(_, mark)| matches!(*mark, "k]" | "j]" | "i]" | "w]"));
    let (name, mark) = marked.unwrap_or((&word, ""));
    let module = match mark {
        "k]" => KERNEL,
        "j]" => "[JIT]",
        _ => UNKNOWN_MODULE,
    };
    let name = if name.is_empty() { "[unknown]" } else { name };
    Frame { inlined: mark == "i]", ..Frame::named(modules.get(module), name) }
}

impl Recognizer for FromFolded {
    fn recognize(head: &[u8]) -> bool {
        let lines = first_lines(head);
        let stacks: Vec<&[u8]> = lines.iter().filter_map(|line| parse(line)).map(|line| line.stack).collect();
        let has_callers = stacks.iter().any(|stack| stack.contains(&b';'));
        // Prose can end in a number too.
        let are_single_frames = stacks.len() == lines.len() && stacks.iter().any(|stack| !stack.contains(&b' '));
        !head.contains(&0) && ((has_callers && 2 * stacks.len() >= lines.len()) || are_single_frames)
    }
}

impl Decoder for FromFolded {
    fn decode() -> Result {
        let options: Options = context::options()?;
        let event = rows::add_event(&options.name, &options.unit);
        let thread = rows::add_thread(-1, -1, "");
        let mut samples = Samples::default();
        let mut frames = Known::default();
        let mut modules = Modules::default();
        let mut stack = Vec::new();
        for artifact in 0..artifacts::all().len() {
            for_each_line(artifact, |text| {
                let Some(line) = parse(text).filter(|line| !line.stack.starts_with(b"# ")) else {
                    return Ok(text.is_empty() || text.starts_with(b"#"));
                };
                stack.clear();
                for word in line.stack.rsplit(|byte| *byte == b';') {
                    stack.push(frames.get(word, || samples.frame(frame(word, &mut modules))));
                }
                let mut taken = Taken::of(thread);
                if options.unit == Unit::Count.name() {
                    taken.count = sample_count(line.weight);
                }
                samples.add_weighted(taken, &stack, &[event], &[line.weight])?;
                Ok(true)
            })?;
        }
        samples.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn marks_are_taken_off_and_other_lines_are_counted() {
        let text = "\u{feff}main;f(int, int)_[i];read_[k] 3\r\n\nnonsense\nmain 1.5";
        let harness = Harness::default().option("name", "samples").option("unit", "count").artifact("x", text);
        let seen = harness.decode::<FromFolded>();
        assert_eq!(seen.folded(), [";main;f(int, int);read 3", ";main 1.5"]);
        assert_eq!(seen.added[seen.frames[0].image as usize], KERNEL);
        assert!(seen.frames[1].inlined);
        assert_eq!(seen.messages, ["unread: 1 from line 3"]);
    }

    #[test]
    fn a_weight_may_have_a_sign_a_fraction_and_an_exponent() {
        let text = "a 0.25\nb -3\nc 2e+04\nd 1.5E-1\ne inf\nf 0\n";
        let harness = Harness::default().option("name", "samples").option("unit", "count").artifact("x", text);
        let seen = harness.decode::<FromFolded>();
        assert_eq!(seen.folded(), [";a 0.25", ";b -3", ";c 20000", ";d 0.15"]);
        assert_eq!(Vec::from_iter(seen.stacks.iter().map(|sample| sample.count)), [1, 3, 20_000, 1]);
        assert_eq!(seen.messages, ["unread: 1 from line 5"]);
    }

    #[test]
    fn prose_is_not_stacks() {
        assert!(FromFolded::recognize(b"main 3\n") && FromFolded::recognize(b"a b;c 3\nstray\n"));
        assert!(
            !FromFolded::recognize(b"see chapter 3\n")
                && !FromFolded::recognize(b"")
                && !FromFolded::recognize(b"a;b\n")
        );
    }
}
