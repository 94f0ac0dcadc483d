//! A method's line: its class, name, signature and source file, with tabs between them.

use tracehost_sdk::decoding::{hexadecimal, path_in_package};

pub struct Method {
    /// With its class and package. Overloads share it, as in simpleperf's profiles.
    pub name: String,
    /// With the folders of its package. Empty if unknown.
    pub file: String,
}

/// Dalvik adds the method's first line. That is left out, since it is not where the time was spent.
pub fn parse(line: &str) -> Option<Method> {
    let mut fields = line.trim_end_matches('\n').split('\t');
    let class = fields.next()?.replace('/', ".");
    let name = format!("{class}.{}", fields.next()?);
    // R8 puts `SourceFile` or the like in the place of a name.
    let file = fields.nth(1).filter(|file| file.contains('.'));
    Some(Method { name, file: file.map(|file| path_in_package(&class, file)).unwrap_or_default() })
}

/// A line that starts with the method's id.
pub fn parse_with_id(line: &str) -> Option<(u64, Method)> {
    let (id, rest) = line.split_once('\t')?;
    Some((hexadecimal(id.trim_start_matches("0x").as_bytes())?, parse(rest)?))
}
