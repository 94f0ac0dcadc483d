//! The source of a Java or Kotlin method whose file is known, and none of whose lines are, as in an ART method trace.
//! It is found by its text, and gets no costs.

use crate::costs::Function;
use std::ops::Range;
use tracehost_sdk::{code, listing::Excerpt, view::Stacks};

/// Words that may stand before a call, and never before a method's name in its declaration.
const BEFORE_CALLS: [&str; 8] = ["new", "return", "throw", "else", "assert", "yield", "in", "do"];

/// None unless the function is in such a file.
pub fn excerpt(stacks: &Stacks, function: &Function) -> Option<Excerpt> {
    let frame = function.frames[0];
    let file = stacks.string(frame.file).filter(|file| file.ends_with(".java") || file.ends_with(".kt"))?;
    let mut excerpt = Excerpt { file: file.into(), path: None, is_newer: false, lines: Vec::new() };
    if let Some(found) = code::source(frame.module, file) {
        let lines: Vec<&str> = found.text.lines().collect();
        let ranges = declarations(&lines, name_in_source(&function.name));
        excerpt.lines = ranges.into_iter().flatten().map(|index| (index as u32 + 1, lines[index].into())).collect();
        excerpt.path = Some(found.path);
    }
    Some(excerpt)
}

/// A constructor is declared by its class's name.
fn name_in_source(function: &str) -> &str {
    let function = function.strip_suffix(".<init>").map_or(function, |class| class.rsplit('$').next().unwrap_or(class));
    function.rsplit('.').next().unwrap_or(function)
}

fn declares(line: &str, name: &str) -> bool {
    let Some((before, _)) = line.split_once('(') else { return false };
    let Some(before) = before.strip_suffix(name).filter(|before| before.ends_with([' ', '.'])) else { return false };
    let words: Vec<&str> = before.split_whitespace().collect();
    if before.contains(['=', '"', '/', '*', '{', ';']) {
        return false;
    }
    let is_type = |word: &&str| word.ends_with(|last: char| last.is_alphanumeric() || last == ']' || last == '>');
    let is_of_java = words.last().is_some_and(|word| is_type(word) && *word != "->" && !BEFORE_CALLS.contains(word));
    is_of_java || words.contains(&"fun")
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The lines of each method of this name. A method goes on as long as lines are indented more than its first.
fn declarations(lines: &[&str], name: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (start, first) in lines.iter().enumerate() {
        if found.last().is_some_and(|last| last.contains(&start)) || !declares(first, name) {
            continue;
        }
        let mut end = start + 1;
        for (index, line) in lines.iter().enumerate().skip(end).filter(|(_, line)| !line.trim().is_empty()) {
            let is_bracket = indentation(line) == indentation(first) && line.trim_start().starts_with(['{', '}', ')']);
            if indentation(line) <= indentation(first) && !is_bracket {
                break;
            }
            end = index + 1;
        }
        found.push(start..end);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_told_from_a_call() {
        for line in ["  static List<A> add(int a) {", "byte[] add();", "private fun Cart.add(a: Int) =", "fun add("] {
            assert!(declares(line, "add"), "{line}");
        }
        for line in [
            "  add(1);",
            "return add(1);",
            "int a = add(1);",
            "cart.add(1)",
            "a -> add(a)",
            "// or add(1)",
            "void readd() {",
        ] {
            assert!(!declares(line, "add"), "{line}");
        }
    }

    #[test]
    fn each_overload_is_shown_to_its_end() {
        let source = "class A {\n  void f(\n  ) {\n    g();\n\n    f(1);\n  }\n\n  void g() {}\n  void f(int a) {}\n}";
        assert_eq!(declarations(&source.lines().collect::<Vec<_>>(), "f"), [1..7, 9..10]);
        assert_eq!(["a.B.f", "a.B$C.<init>", "a.B.<init>"].map(name_in_source), ["f", "C", "B"]);
    }
}
