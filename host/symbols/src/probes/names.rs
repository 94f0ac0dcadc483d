//! Which functions a user's patterns mean, and what their slices are called.

use crate::demangle::demangle;
use tracehost_model::{short_name, text::first_few};
use wildcard::{Wildcard, WildcardBuilder};

/// How many names a message lists.
const MAX_NAMES_SHOWN: usize = 6;

/// `*` stands for any text, and `?` for one byte.
pub(super) struct Pattern<'a> {
    pub text: &'a str,
    glob: Option<Wildcard<'a>>,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, glob: WildcardBuilder::new(text.as_bytes()).without_escape().build().ok() }
    }

    pub fn all(texts: &'a [String]) -> Vec<Self> {
        texts.iter().map(|text| Self::new(text)).collect()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name.as_bytes()))
    }
}

/// The names that a function goes by.
pub(super) struct Names {
    symbol: String,
    demangled: String,
    /// That of its slices, which overloads and a compiler's copies share.
    pub short: String,
}

impl Names {
    /// None for a part of a function that nothing calls.
    pub fn of_symbol(symbol: &str) -> Option<Self> {
        // The old mangling of Rust has dots within a name, and Go has one after its package.
        let is_suffix = |word: &&str| {
            ["cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq", "specialized"]
                .contains(word)
                || (!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let words: Vec<&str> = symbol.split('.').collect();
        let (own, suffixes) =
            words.split_at(words.len() - words[1..].iter().copied().rev().take_while(is_suffix).count());
        (!suffixes.contains(&"cold"))
            .then(|| Self { symbol: symbol.into(), ..Self::of_demangled(demangle(&own.join("."))) })
    }

    pub fn of_demangled(demangled: String) -> Self {
        Self { symbol: String::new(), short: short_name(&demangled), demangled }
    }

    /// Parameters are matched only by a pattern that names some, so that `*Request*` is not every function that takes one.
    pub fn matches(&self, pattern: &Pattern) -> bool {
        let has_details = pattern.text.contains(['(', '<']);
        pattern.text == self.symbol || pattern.matches(&self.short) || (has_details && pattern.matches(&self.demangled))
    }
}

/// The first few, and how many more there are.
pub(super) fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    first_few(names, MAX_NAMES_SHOWN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilers_copies_have_their_functions_name() {
        for (symbol, short) in [
            ("parse.part.0", Some("parse")),
            ("parse.isra.0.cold", None),
            ("_ZN3app5serveEi.constprop.0", Some("app::serve")),
            ("_ZN3app5serve17h0123456789abcdefE.llvm.4711", Some("app::serve")),
            ("main.handle", Some("main.handle")),
        ] {
            assert_eq!(Names::of_symbol(symbol).map(|names| names.short).as_deref(), short);
        }
    }

    #[test]
    fn a_pattern_sees_parameters_only_if_it_has_some() {
        let names = Names::of_symbol("_ZN3app5serveER7Request").unwrap();
        let patterns =
            ["app::serve", "*serve", "app::serve(Request&)", "_ZN3app5serveER7Request", "*Request*", "serve"];
        assert_eq!(
            patterns.map(|pattern| names.matches(&Pattern::new(pattern))),
            [true, true, true, true, false, false]
        );
    }
}
