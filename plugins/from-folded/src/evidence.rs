//! Whether a text is folded stacks.

use super::line::{Likeness, Line, has_letter, is_blank_or_comment};
use tracehost_sdk::{
    Result,
    decoding::{HEAD_SIZE, Tally, without_bom},
};

const FORMAT: &str = "folded stacks";
/// A line that the end of a file's start cuts off counts if it is this long, since there may be no other.
const LONG_LINE: usize = 4096;

/// What a text's lines look like.
#[derive(Default)]
pub struct Evidence {
    tally: Tally,
    strays: u64,
    stacks: u64,
    functions: u64,
    doubtful: u64,
}

impl Evidence {
    #[inline]
    pub fn add(&mut self, text: &[u8], likeness: Option<Likeness>) {
        let Some(likeness) = likeness else {
            self.strays += 1;
            return self.tally.add_stray(text);
        };
        self.tally.add_understood(text);
        match likeness {
            Likeness::Stack => self.stacks += 1,
            Likeness::Function => self.functions += 1,
            Likeness::Doubtful => self.doubtful += 1,
        }
    }

    fn is_mostly_doubtful(&self) -> bool {
        self.doubtful > 2 * (self.stacks + self.functions)
    }

    pub fn check(&self) -> Result {
        self.tally.check(FORMAT)?;
        if self.is_mostly_doubtful() {
            let doubtful = self.doubtful;
            return Err(format!(
                "too much of it is not {FORMAT}: {doubtful} lines end in a number but have no frames joined by `;`; \
                 remove the other text, or save the file again"
            )
            .into());
        }
        Ok(())
    }
}

/// Whether the start of a very long line is frames, and not JSON, XML or minified code.
fn is_start_of_stack(text: &[u8]) -> bool {
    let mut tally = Tally::default();
    for frame in text.split(|byte| *byte == b';') {
        let has_assignment = frame.contains(&b'=') && memchr::memmem::find(frame, b"operator").is_none();
        let is_code = has_assignment || frame.contains(&b'"') || frame.starts_with(b" ");
        if has_letter(frame) && !is_code {
            tally.add_understood(frame);
        } else {
            tally.add_stray(frame);
        }
    }
    text.contains(&b';') && tally.is_nearly_all()
}

/// Whether it is a table with `;` between its columns: a heading with no number, and rows with as many columns.
fn is_table(lines: &[&[u8]]) -> bool {
    let separators = |text: &[u8]| memchr::memchr_iter(b';', text).count();
    let [heading, rows @ ..] = lines else { return false };
    let columns = separators(heading);
    columns > 0
        && Line::split(heading).is_none()
        && !rows.is_empty()
        && rows.iter().all(|row| separators(row) == columns)
}

pub fn is_folded(head: &[u8]) -> bool {
    let mut lines: Vec<&[u8]> = without_bom(head).split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end).collect();
    let cut_line = lines.pop_if(|_| head.len() >= HEAD_SIZE).filter(|text| text.len() >= LONG_LINE);
    lines.retain(|text| !is_blank_or_comment(text));
    let has_callers = lines.iter().any(|text| text.contains(&b';'));
    let mut evidence = Evidence::default();
    for text in &lines {
        let line = Line::parse(text);
        // The first of two columns is not part of a frame.
        let shorter = if has_callers { line.and_then(|line| Line::split(line.stack)) } else { None };
        evidence.add(text, shorter.or(line).map(|line| line.likeness()));
    }
    if let Some(text) = cut_line.filter(|text| is_start_of_stack(text)) {
        evidence.add(text, Some(Likeness::Stack));
    }
    // Without a `;`, only a list of functions and nothing else will do.
    let is_flat_profile = evidence.functions > 0 && evidence.strays == 0;
    !head.contains(&0) && (evidence.stacks > 0 || is_flat_profile) && evidence.check().is_ok() && !is_table(&lines)
}
