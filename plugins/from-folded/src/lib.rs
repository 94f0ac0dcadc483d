//! `from-folded`: lines of frames, outermost first and joined by `;`, each followed by a weight or by two.

mod columns;
mod evidence;
mod line;

use columns::Columns;
use evidence::Evidence;
use line::{Line, is_blank_or_comment};
use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts, context,
    decoding::{KERNEL, Known, Modules, UNKNOWN_MODULE, for_each_line, sample_count},
    rows::{self, Frame, Samples, Taken, Unit},
};

pub(crate) struct FromFolded;
tracehost_sdk::plugin!(FromFolded: decoder, recognizer);

#[derive(serde::Deserialize)]
struct Options {
    name: String,
    unit: String,
    columns: Option<Columns>,
}

/// Which of a line's numbers is being read.
#[derive(Clone, Copy)]
enum Column {
    Only,
    Before,
    After,
}

impl Column {
    #[inline]
    fn of(self, text: &[u8]) -> Option<Line<'_>> {
        let line = Line::parse(text)?;
        match self {
            Self::Only => Some(line),
            Self::Before => Line::split(line.stack),
            Self::After => Some(Line { weight: line.weight, ..Line::split(line.stack)? }),
        }
    }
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

struct Reader {
    thread: u32,
    weights_are_counts: bool,
    samples: Samples,
    frames: Known,
    modules: Modules,
    stack: Vec<u32>,
    evidence: Evidence,
}

impl Reader {
    #[inline]
    fn add(&mut self, line: Line, event: u32) -> Result {
        self.stack.clear();
        for word in line.frames() {
            self.stack.push(self.frames.get(word, || self.samples.frame(frame(word, &mut self.modules))));
        }
        let mut taken = Taken::of(self.thread);
        if self.weights_are_counts {
            taken.count = if line.weight == 0.0 { 0 } else { sample_count(line.weight) };
        }
        self.samples.add_weighted(taken, &self.stack, &[event], &[line.weight])
    }

    fn read(&mut self, artifact: usize, column: Column, event: u32) -> Result {
        for_each_line(artifact, |text| {
            if is_blank_or_comment(text) {
                return Ok(true);
            }
            let line = column.of(text);
            if let Some(line) = line {
                self.add(line, event)?;
            }
            // The lines were judged when their other column was read.
            if matches!(column, Column::Before) {
                return Ok(true);
            }
            self.evidence.add(text, line.map(|line| line.likeness()));
            Ok(line.is_some())
        })?;
        Ok(())
    }
}

impl Recognizer for FromFolded {
    fn recognize(head: &[u8]) -> bool {
        evidence::is_folded(head)
    }
}

impl Decoder for FromFolded {
    fn decode() -> Result {
        let Options { name, unit, columns } = context::options()?;
        let mut reader = Reader {
            thread: rows::add_thread(-1, -1, ""),
            weights_are_counts: unit == Unit::Count.name(),
            samples: Samples::default(),
            frames: Known::default(),
            modules: Modules::default(),
            stack: Vec::new(),
            evidence: Evidence::default(),
        };
        for artifact in 0..artifacts::all().len() {
            let columns = match columns {
                None | Some(Columns::Auto) => columns::detect(artifacts::Reader::new(artifact))?,
                Some(chosen) => chosen,
            };
            if columns == Columns::Two {
                // The first event is the one that is shown, and flamegraph.pl draws the second column.
                reader.read(artifact, Column::After, rows::add_event("after", &unit))?;
                reader.read(artifact, Column::Before, rows::add_counted_event("before", &unit))?;
            } else {
                reader.read(artifact, Column::Only, rows::add_event(&name, &unit))?;
            }
        }
        reader.samples.finish()?;
        reader.evidence.check()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::{
        decoding::HEAD_SIZE,
        harness::{Harness, Seen},
    };

    fn decode(text: &str) -> Seen {
        let harness = Harness::default().option("name", "samples").option("unit", "count").option("columns", "auto");
        harness.artifact("x", text).decode::<FromFolded>()
    }

    fn is_recognized(text: &str) -> bool {
        FromFolded::recognize(&text.as_bytes()[..text.len().min(HEAD_SIZE)])
    }

    #[test]
    fn marks_are_taken_off_and_other_lines_are_counted() {
        let text = "\u{feff}main;f(int, int)_[i];read_[k] 3\r\n\nnonsense\nmain 1.5";
        let seen = decode(text);
        assert_eq!(seen.folded(), [";main;f(int, int);read 3", ";main 1.5"]);
        assert_eq!(seen.added[seen.frames[0].image as usize], KERNEL);
        assert!(seen.frames[1].inlined);
        assert_eq!(seen.messages, ["unread: 1 from line 3"]);
    }

    #[test]
    fn a_weight_may_have_a_sign_a_fraction_and_an_exponent() {
        let text = "a 0.25\nb -3\nc 2e+04\nd 1.5E-1\ne inf\nf 0\n";
        let seen = decode(text);
        assert_eq!(seen.folded(), [";a 0.25", ";b -3", ";c 20000", ";d 0.15"]);
        assert_eq!(Vec::from_iter(seen.stacks.iter().map(|sample| sample.count)), [1, 3, 20_000, 1]);
        assert_eq!(seen.messages, ["unread: 1 from line 5"]);
    }

    #[test]
    fn a_prompt_that_ends_in_a_number_is_no_stack() {
        let seen = decode("me@box:~$ head stacks -n 20\nmain;f 3\n");
        assert_eq!(seen.folded(), [";main;f 3"]);
        assert_eq!(seen.messages, ["unread: 1 from line 1"]);
    }

    #[test]
    fn each_tools_stacks_are_recognized() {
        let deep = "recurse(int, char const*);".repeat(4000) + "leaf 3\n";
        let long_name = format!("main;{} 3\n", "Wrapper<".repeat(10_000));
        for text in [
            "main 3\n",
            "a b;c 3\nstray\n",
            "operator new(unsigned long) 3\nmalloc 4\n",
            "<module> (app.py:9);work (app.py:3) 12\n 2\n",
            "process 12:\"python app.py\";thread (0x7F00);work (app.py:3) 12\n",
            "main (a.c);leaky (a.c); 2000\n",
            "ThreadId(1)-main; app::run:src/a.rs:12 400\n",
            "P12;T0:12;app.py:work:3 100\n",
            "Web Content 5\nWeb Content;main 3\n",
            "a 1 2\nb 3 4\nc 5 6\nc;d 7 8\n",
            &deep,
            &format!("$ cat stacks\n{deep}"),
            &long_name,
        ] {
            assert!(is_recognized(text), "{text:.80}");
        }
    }

    #[test]
    fn other_text_is_not_stacks() {
        for text in [
            "",
            "a;b\n",
            "see chapter 3\n",
            "1 2\n3 4\n",
            "width: 3\nheight: 4\n",
            "apples, 3\npears, 4\n",
            "name;address\nAda;Main Street 12\nBo;High Street 3\n",
            "connection closed; will retry in 3\nconnection closed; will retry in 6\n",
            "2026-01-02T03:04:05;INFO;took 5\n",
            "Jan  2 03:04:05 box app: path=a;b status 1\n",
            "heap profile: 1: 8 [1: 8] @ heap/1\n1: 8 [1: 8] @ 0x401100 0x401300\n",
            "events: Ir\nfn=main\n16 20\n+1 3\ntotals: 23\n",
            "{\n  \"a;b\": 1,\n  \"c\": 2\n}\n",
            &"main;f 3\nand some prose\nand more\n".repeat(9),
            &"{\"style\":\"a;b\"},".repeat(9000),
            &"var a=1;b=a+2;".repeat(9000),
        ] {
            assert!(!is_recognized(text), "{text:.80}");
        }
    }
}
