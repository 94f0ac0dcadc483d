//! `from-folded`: lines of frames, outermost first and joined by `;`, each followed by a weight.

use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts, context,
    decoding::{KERNEL, Known, Modules, UNKNOWN_MODULE, decimal, first_lines, for_each_line},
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
    weight: u64,
    was_rounded: bool,
}

fn parse(line: &[u8]) -> Option<Line<'_>> {
    let space = line.iter().rposition(|byte| matches!(byte, b' ' | b'\t'))?;
    let (stack, number) = (line[..space].trim_ascii(), &line[space + 1..]);
    let (whole, fraction) = match memchr::memchr(b'.', number) {
        Some(point) => (&number[..point], &number[point + 1..]),
        None => (number, &[][..]),
    };
    if !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let weight = decimal(whole)?.checked_add(u64::from(fraction.first() >= Some(&b'5')))?;
    Some(Line { stack, weight, was_rounded: fraction.iter().any(|digit| *digit != b'0') })
}

/// A frame may end in a mark: of the kernel, of a JIT compiler, of inlining, or of a waker.
fn frame(word: &[u8], modules: &mut Modules) -> Frame {
    let word = String::from_utf8_lossy(word);
    let (name, mark) = match word.rsplit_once("_[") {
        Some((name, mark @ ("k]" | "j]" | "i]" | "w]"))) => (name, mark),
        _ => (&*word, ""),
    };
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
        let (event, thread) = (rows::add_event(&options.name, &options.unit), rows::add_thread(-1, -1, ""));
        let (mut samples, mut frames, mut modules) = (Samples::default(), Known::default(), Modules::default());
        let (mut stack, mut rounded) = (Vec::new(), 0);
        for artifact in 0..artifacts::all().len() {
            for_each_line(artifact, |text| {
                let Some(line) = parse(text).filter(|line| !line.stack.starts_with(b"# ")) else {
                    return Ok(text.is_empty() || text.starts_with(b"#"));
                };
                rounded += u64::from(line.was_rounded);
                stack.clear();
                for word in line.stack.rsplit(|byte| *byte == b';') {
                    stack.push(frames.get(word, || samples.frame(frame(word, &mut modules))));
                }
                let mut taken = Taken::of(thread);
                if options.unit == Unit::Count.name() {
                    taken.count = line.weight;
                }
                samples.add(taken, &stack, &[event], &[line.weight])?;
                Ok(true)
            })?;
        }
        rows::count_dropped("fractions of weights, which were rounded", rounded);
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
        assert_eq!(seen.folded(), [";main;f(int, int);read 3", ";main 2"]);
        assert_eq!(seen.added[seen.frames[0].image as usize], KERNEL);
        assert!(seen.frames[1].inlined);
        assert_eq!(seen.messages, ["unread: 1 from line 3", "dropped: 1 fractions of weights, which were rounded"]);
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
