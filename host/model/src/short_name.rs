//! Short forms of function names.

/// C++'s operators, each before those that it starts with.
const OPERATORS: [&str; 45] = [
    " new[]",
    " delete[]",
    " new",
    " delete",
    " co_await",
    "()",
    "[]",
    "<=>",
    "<<=",
    ">>=",
    "->*",
    "->",
    "<<",
    ">>",
    "<=",
    ">=",
    "==",
    "!=",
    "&&",
    "||",
    "++",
    "--",
    "+=",
    "-=",
    "*=",
    "/=",
    "%=",
    "&=",
    "|=",
    "^=",
    "\"\"",
    "<",
    ">",
    "=",
    "!",
    "+",
    "-",
    "*",
    "/",
    "%",
    "&",
    "|",
    "^",
    "~",
    ",",
];
const QUALIFIERS: [&str; 4] = [" const", " volatile", " &&", " &"];

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The operator's name with which `text` starts, if it does.
fn operator_at(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("operator")?;
    // A conversion, such as `operator unsigned long`.
    let conversion = || rest.starts_with(' ').then(|| rest.find(['(', '<']).unwrap_or(rest.len()));
    let length = OPERATORS.iter().find(|symbol| rest.starts_with(**symbol)).map(|symbol| symbol.len());
    Some(&text[.."operator".len() + length.or_else(conversion)?])
}

/// Splits text that starts with a bracket just after the one that closes it.
fn split_group(text: &str) -> Option<(&str, &str)> {
    let mut round = 0u32;
    let mut angle = 0u32;
    let mut skip_to = 0;
    for (at, c) in text.char_indices() {
        match c {
            _ if at < skip_to => continue,
            'o' => skip_to = at + operator_at(&text[at..]).map_or(0, str::len),
            '(' | '[' | '{' => round += 1,
            ')' | ']' | '}' => round = round.checked_sub(1)?,
            // Within other brackets, these may be comparisons.
            '<' if round == 0 => angle += 1,
            '>' if round == 0 && !text[..at].ends_with('-') => angle = angle.checked_sub(1)?,
            _ => {}
        }
        if round == 0 && angle == 0 {
            return Some(text.split_at(at + c.len_utf8()));
        }
    }
    None
}

#[derive(Default)]
struct Shortener {
    name: String,
    /// Where in `name` the last word starts. If parameters follow, what stands before it is a return type.
    word: usize,
    had_parameters: bool,
    follows_arguments: bool,
}

impl Shortener {
    fn truncate(&mut self, length: usize) {
        self.name.truncate(length);
        if self.word > length {
            self.word = self.name.rfind(' ').map_or(0, |space| space + 1);
        }
    }

    /// Takes a group in brackets, and gives the rest of the name.
    fn group<'a>(&mut self, group: &str, mut rest: &'a str) -> &'a str {
        let is_attached = self.follows_arguments || !(self.name.is_empty() || self.name.ends_with([' ', '.', ':']));
        self.follows_arguments = false;
        match group.as_bytes()[0] {
            b'(' if is_attached => {
                if !std::mem::replace(&mut self.had_parameters, true) {
                    self.name.drain(..self.word);
                }
                while let Some(after) = QUALIFIERS.iter().find_map(|qualifier| rest.strip_prefix(qualifier)) {
                    rest = after;
                }
            }
            b'<' if is_attached || self.name.ends_with("::") && !group.starts_with("<lambda") => {
                self.truncate(self.name.trim_end_matches("::").len());
                self.follows_arguments = true;
            }
            // Rust's `<Type as Trait>::method`.
            b'<' if self.name.is_empty() && rest.starts_with("::") => {
                let inner = &group[1..group.len() - 1];
                self.name += inner.split(" as ").next().and_then(|own| own.split('<').next()).unwrap_or(inner);
            }
            b'{' if group.starts_with("{lambda(") => {
                self.name += "{lambda";
                self.name += split_group(&group["{lambda".len()..]).map_or("}", |(_, number)| number);
            }
            b'[' if group.starts_with("[abi:") || group.starts_with("[clone ") => {
                self.truncate(self.name.trim_end().len());
            }
            _ => self.name += group,
        }
        rest
    }

    /// None if its brackets do not pair up.
    fn shorten(mut self, mut rest: &str) -> Option<String> {
        while let Some(c) = rest.chars().next() {
            if matches!(c, '(' | '<' | '[' | '{') {
                let (group, after) = split_group(rest)?;
                rest = self.group(group, after);
                continue;
            }
            self.follows_arguments = false;
            if !self.name.ends_with(is_word)
                && let Some(operator) = operator_at(rest)
            {
                self.name += operator;
                rest = &rest[operator.len()..];
                // `operator< <int>` has a space before its arguments.
                rest = if rest.starts_with(" <") { &rest[1..] } else { rest };
                continue;
            }
            self.name.push(c);
            rest = &rest[c.len_utf8()..];
            if c == ' ' {
                self.word = self.name.len();
            }
        }
        Some(self.name)
    }
}

/// A name without its return type, parameters, template arguments and symbol version.
pub fn short_name(name: &str) -> String {
    let is_version = |version: &str| {
        version.trim_start_matches('@').starts_with(|c: char| c.is_ascii_uppercase())
            && version.chars().all(|c| is_word(c) || matches!(c, '.' | '@'))
    };
    let bare = match name.split_once('@') {
        Some((bare, version)) if is_version(version) => bare,
        _ => name,
    };
    match Shortener::default().shorten(bare) {
        Some(short) if !short.trim().is_empty() => short,
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn only_the_scope_and_the_name_are_left() {
        for (long, short) in [
            ("__gnu_cxx::__normal_iterator<long*, std::vector<long> > std::find_if<A<(1>2)>, B>(A, B)", "std::find_if"),
            ("std::vector<int, std::allocator<int> >::operator[](unsigned long) const", "std::vector::operator[]"),
            ("std::ostream& std::operator<< <char>(std::ostream&, char const*)", "std::operator<<"),
            ("bool std::less<void>::operator()<int>(int) const &&", "std::less::operator()"),
            ("operator new(unsigned long)@plt", "operator new@plt"),
            ("A::operator unsigned long() const", "A::operator unsigned long"),
            ("void (anonymous namespace)::f[abi:cxx11]<int>(int) [clone .cold]", "(anonymous namespace)::f"),
            ("f(int)::{lambda(A<int>)#2}::operator()(A<int>) const", "f::{lambda#2}::operator()"),
            ("decltype (g(x)) call<&A::operator>(int)>(F)", "call"),
            ("f [clone .cold](int)", "f"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc::vec::Vec::drop"),
            ("core::slice::<impl [T]>::sort::<fn() -> u8>", "core::slice::sort"),
            ("void com.example.A.<init>(int)", "com.example.A.<init>"),
        ] {
            assert_eq!(short_name(long), short);
        }
    }

    #[test]
    fn names_of_other_shapes_stay_whole() {
        let others =
            ["main.(*T).Run", "<module>", "work (a.py:3)", "JS:*f /a/b.js:1:2", "[unknown]", "a<b", "é)", "f@plt"];
        for name in others.into_iter().chain(["mix::{lambda at a.cpp:3:9}::operator()", "operators", ""]) {
            assert_eq!(short_name(name), name);
        }
    }
}
