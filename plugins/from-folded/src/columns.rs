//! Whether lines end in one weight, or in two as difffolded.pl writes them. `main;thread 1 5` could be either, so the
//! whole file decides.

use super::line::{Likeness, Line, is_blank_or_comment};
use std::{collections::HashSet, io::BufRead};
use tracehost_sdk::{
    Result,
    decoding::{id_of, without_bom},
};

/// Words that a frame's own number usually follows.
const NUMBERED: [&str; 5] = ["thread", "line", "worker", "process", "cpu"];
/// After so many lines of two columns, a last line with one and with no line end was cut short.
const SURE_LINES: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Columns {
    Auto,
    One,
    Two,
}

/// What the lines that end in two numbers have shown. Texts are kept as hashes.
#[derive(Default)]
struct Survey {
    stacks: HashSet<u64>,
    /// The words before the two numbers.
    last_words: HashSet<u64>,
    /// The words before the numbers that callers end in.
    numbered_words: HashSet<u64>,
    has_unnumbered_word: bool,
}

fn last_word(text: &[u8]) -> &[u8] {
    text.rsplit(|byte| matches!(byte, b' ' | b';')).next().unwrap_or(text)
}

impl Survey {
    /// False if the stack came before: difffolded.pl writes each once, so the numbers are what tells them apart.
    fn add(&mut self, line: Line) -> bool {
        let word = last_word(line.stack);
        self.last_words.insert(id_of(word));
        self.has_unnumbered_word |= !NUMBERED.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()));
        for caller in line.frames().skip(1).filter_map(Line::split) {
            self.numbered_words.insert(id_of(last_word(caller.stack)));
        }
        self.stacks.insert(id_of(line.stack))
    }

    fn columns(&self) -> Columns {
        let are_weights = self.has_unnumbered_word && self.last_words.is_disjoint(&self.numbered_words);
        if are_weights && self.stacks.len() > 1 { Columns::Two } else { Columns::One }
    }
}

/// Reads only as far as the first stack that has one number, which in most files is the first.
pub fn detect(mut file: impl BufRead) -> Result<Columns> {
    let mut survey = Survey::default();
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        if file.read_until(b'\n', &mut buffer)? == 0 {
            return Ok(survey.columns());
        }
        let text = without_bom(&buffer).trim_ascii_end();
        if is_blank_or_comment(text) {
            continue;
        }
        let Some(line) = Line::parse(text) else { continue };
        let is_cut = !buffer.ends_with(b"\n") && survey.stacks.len() >= SURE_LINES;
        let may_have_two = match Line::split(line.stack) {
            Some(shorter) => survey.add(shorter),
            None => is_cut || line.likeness() == Likeness::Doubtful,
        };
        if !may_have_two {
            return Ok(Columns::One);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_numbers_are_weights_unless_the_file_shows_that_frames_end_in_one() {
        for (text, columns) in [
            ("main;a 1 9\nmain;b 0 1.5\n", Columns::Two),
            ("read some 3\nthread 1;a 1 9\nthread 1 2 3\n", Columns::Two),
            ("main;a 1 9\nmain;b 4\n", Columns::One),
            ("main;shard 1 9\nmain;shard 2 4\n", Columns::One),
            ("a;thread 1 9\nb;Thread 2 4\n", Columns::One),
            ("f at 3;g at 7 9\nf at 3;h at 8 4\n", Columns::One),
            ("main;shard 1 9\n", Columns::One),
        ] {
            assert_eq!(detect(text.as_bytes()), Ok(columns), "{text}");
        }
    }
}
