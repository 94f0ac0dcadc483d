//! The name of a Java frame, as profilers spell it.

use super::mapping::Mapping;

/// ART's mark on machine code that several methods share. The frame may be of any of them.
const DEDUPED: &str = " [DEDUPED]";

/// The parts of `TYPE CLASS.METHOD(PARAMETERS) [DEDUPED]`. Only the class and the method are always there.
pub struct JavaName<'a> {
    return_type: &'a str,
    /// With dots, even where the profiler has slashes.
    pub class: String,
    pub method: &'a str,
    parameters: &'a str,
    pub mark: &'a str,
}

/// `text` with the original name of each class in it.
fn with_original_classes(text: &str, mapping: &Mapping) -> String {
    let is_separator = |letter: char| " ,()[]".contains(letter);
    let mut restored = String::new();
    for part in text.split_inclusive(is_separator) {
        let name = part.trim_end_matches(is_separator);
        restored += mapping.classes.get(name).map_or(name, |class| &class.original);
        restored += &part[name.len()..];
    }
    restored
}

impl<'a> JavaName<'a> {
    pub fn parse(function: &'a str) -> Option<Self> {
        let (function, mark) = function.split_at(function.strip_suffix(DEDUPED).unwrap_or(function).len());
        let (name, parameters) = function.split_at(function.find('(').unwrap_or(function.len()));
        let (return_type, name) = name.split_at(name.rfind(' ').map_or(0, |space| space + 1));
        let (class, method) = name.rsplit_once('.')?;
        Some(Self { return_type, class: class.replace('/', "."), method, parameters, mark })
    }

    /// Another method's name with this one's types.
    pub fn with_types(&self, name: &str, mapping: &Mapping) -> String {
        let return_type = with_original_classes(self.return_type, mapping);
        let parameters = with_original_classes(self.parameters, mapping);
        format!("{return_type}{name}{parameters}")
    }
}
