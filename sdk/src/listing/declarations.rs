//! The source of a Java or Kotlin method whose file is known, and none of whose lines are, as in an ART method trace.
//! It is found by its text, and gets no costs.

use std::ops::Range;

/// Words that may stand before a call, and never before a method's name in its declaration.
const BEFORE_CALLS: [&str; 8] = ["new", "return", "throw", "else", "assert", "yield", "in", "do"];
const CLASS_KEYWORDS: [&str; 5] = ["class", "interface", "enum", "record", "object"];

/// The lines of each overload of `function`, which is named with its class.
pub fn of_method(lines: &[&str], function: &str) -> Vec<Range<usize>> {
    let mut found = declarations(lines, name_in_source(function));
    let class = function.rsplit(['.', '$']).nth(1).unwrap_or_default();
    // An anonymous class, or Kotlin's class of a file, has no declaration.
    if let Some(start) = lines.iter().position(|line| declares_class(line, class)) {
        let body = start..end_of_block(lines, start);
        found.retain(|method| body.contains(&method.start));
        let outermost = found.iter().map(|method| indentation(lines[method.start])).min();
        found.retain(|method| Some(indentation(lines[method.start])) == outermost);
    }
    found
}

fn declares_class(line: &str, name: &str) -> bool {
    let words: Vec<&str> = line.split([' ', '<', '(', '{', ':']).collect();
    let is_comment = line.trim_start().starts_with(['/', '*']);
    !is_comment && words.array_windows().any(|[keyword, word]| CLASS_KEYWORDS.contains(keyword) && *word == name)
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

/// A declaration goes on as long as lines are indented more than its first.
fn end_of_block(lines: &[&str], start: usize) -> usize {
    let level = indentation(lines[start]);
    let mut end = start + 1;
    for (index, line) in lines.iter().enumerate().skip(end).filter(|(_, line)| !line.trim().is_empty()) {
        let is_bracket = indentation(line) == level && line.trim_start().starts_with(['{', '}', ')']);
        if indentation(line) <= level && !is_bracket {
            break;
        }
        end = index + 1;
    }
    end
}

/// The lines of each method of this name.
fn declarations(lines: &[&str], name: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (start, first) in lines.iter().enumerate() {
        if found.last().is_none_or(|last| last.end <= start) && declares(first, name) {
            found.push(start..end_of_block(lines, start));
        }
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

    #[test]
    fn a_method_of_the_same_name_in_another_class_is_left_out() {
        let lines = ["class A {", "  class B {", "    int f() {}", "  }", "  int f() {}", "  int f(int a) {}", "}"];
        assert_eq!(of_method(&lines, "p.A.f"), [4..5, 5..6]);
        assert_eq!(Vec::from_iter(of_method(&lines, "p.A$B.f").into_iter().flatten()), [2]);
    }
}
