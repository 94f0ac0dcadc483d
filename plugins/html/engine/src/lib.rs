//! The code that the page shares with the command line, as a WebAssembly module: the regular expressions of `--focus`,
//! and the statistics of `diff`. `page/data/engine.ts` calls it.
//!
//! Text goes both ways through one buffer.
#![expect(
    unsafe_code,
    reason = "the script finds these functions by their names, which nothing else in the module has"
)]

use regex::Regex;
use std::cell::RefCell;
use tracehost_statistics::{Difference, Subject, Sum};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static PATTERN: RefCell<Option<Regex>> = const { RefCell::new(None) };
}

#[derive(serde::Deserialize)]
struct Question {
    sums: [Sum; 2],
    totals: [Sum; 2],
    subject: Subject,
    is_exact: bool,
}

fn with_text<T>(length: usize, read: impl FnOnce(&str) -> T) -> T {
    BUFFER.with_borrow(|buffer| read(&String::from_utf8_lossy(&buffer[..length])))
}

fn answer(text: String) -> usize {
    let length = text.len();
    BUFFER.set(text.into_bytes());
    length
}

/// Makes the buffer at least this long, and says where it is.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(length), 0);
        buffer.as_mut_ptr()
    })
}

/// Takes the buffer's text as the pattern. Gives the length of the answer, which says what is wrong with it.
#[unsafe(no_mangle)]
pub extern "C" fn compile(length: usize) -> usize {
    let compiled = with_text(length, Regex::new);
    let problem = compiled.as_ref().err().map(ToString::to_string);
    PATTERN.set(compiled.ok());
    answer(problem.unwrap_or_default())
}

/// Whether the pattern matches the buffer's text.
#[unsafe(no_mangle)]
pub extern "C" fn is_match(length: usize) -> bool {
    with_text(length, |text| PATTERN.with_borrow(|pattern| pattern.as_ref().is_some_and(|found| found.is_match(text))))
}

/// Answers the buffer's `Question` with a [`Difference`], both as JSON. Gives the length of the answer.
#[unsafe(no_mangle)]
pub extern "C" fn compare(length: usize) -> usize {
    let answered = with_text(length, |text| {
        let Question { sums, totals, subject, is_exact } = serde_json::from_str(text)?;
        serde_json::to_string(&Difference::new(&sums, &totals, subject, is_exact))
    });
    answer(answered.unwrap_or_else(|error| error.to_string()))
}
