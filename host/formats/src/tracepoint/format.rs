//! Event formats, as tracefs describes them, and binary records read through them.

use super::{calls::Call, expression, printf, text_fields::FREE_TEXT};
use crate::bytes::Bytes;
use foldhash::HashMap;
use std::sync::OnceLock;
use tracehost_model::{Symbol, Value};

/// An address further than this past a symbol is in none.
const MAX_FUNCTION_SIZE: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shape {
    Integer {
        signed: bool,
    },
    /// In place. A size of 0 means the rest of the record.
    Array,
    /// Elsewhere in the record: the field holds a 16-bit offset and a 16-bit length.
    Dynamic {
        relative: bool,
    },
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub offset: usize,
    pub size: usize,
    /// The size of one element of an array.
    pub element_size: usize,
    shape: Shape,
    is_text: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Format {
    pub id: u64,
    pub system: String,
    pub name: String,
    pub fields: Vec<Field>,
    print: String,
    /// Whether its fields are addresses or packed arguments, which mean something only as they are printed.
    is_opaque: bool,
    /// The format string and its arguments; None if they use C that is not understood.
    compiled: OnceLock<Option<Vec<expression::Expression>>>,
}

/// What printing needs to know about the traced kernel.
#[derive(Debug, Default)]
pub(crate) struct Kernel {
    pub big_endian: bool,
    pub long_size: usize,
    pub kallsyms: Vec<u8>,
    symbols: OnceLock<Vec<Symbol>>,
    /// Constant strings, by address.
    pub strings: HashMap<u64, Vec<u8>>,
}

impl Kernel {
    /// Takes symbols from elsewhere, unless the container has its own.
    pub fn offer_symbols(&mut self, symbols: &[Symbol]) {
        if self.kallsyms.is_empty() && !symbols.is_empty() {
            let mut symbols = symbols.to_vec();
            symbols.sort_by_key(|symbol| symbol.start);
            self.symbols = symbols.into();
        }
    }

    /// The function that holds `address`, and how far into it that lies.
    pub fn symbol(&self, address: u64) -> Option<(&str, u64)> {
        let symbols = self.symbols.get_or_init(|| {
            let mut symbols = tracehost_model::parse_kallsyms(&self.kallsyms);
            symbols.sort_by_key(|symbol| symbol.start);
            symbols
        });
        let symbol = &symbols[symbols.partition_point(|symbol| symbol.start <= address).checked_sub(1)?];
        let offset = address - symbol.start;
        (offset < MAX_FUNCTION_SIZE).then_some((&*symbol.name, offset))
    }
}

/// Reads `field:char comm[16]; offset:8; size:16; signed:0;`.
fn field(line: &str) -> Option<Field> {
    let mut parts = line.split(';').filter_map(|part| part.split_once(':')).map(|(_, value)| value.trim());
    let declaration = parts.next()?;
    let offset = parts.next()?.parse().ok()?;
    let size = parts.next()?.parse().ok()?;
    let plain = if declaration.ends_with(']') { &declaration[..declaration.rfind('[')?] } else { declaration };
    let shape = match declaration.split(' ').next() {
        Some("__data_loc") => Shape::Dynamic { relative: false },
        Some("__rel_loc") => Shape::Dynamic { relative: true },
        _ if declaration.ends_with(']') || !matches!(size, 1 | 2 | 4 | 8) => Shape::Array,
        _ => Shape::Integer { signed: parts.next() == Some("1") },
    };
    let is_text = declaration.contains("char") && !declaration.contains("unsigned char");
    let count = declaration.rsplit_once('[').and_then(|(_, count)| count.trim_end_matches(']').parse().ok());
    let element_size = count.and_then(|count| usize::checked_div(size, count)).unwrap_or(1);
    Some(Field { name: plain.rsplit([' ', '*']).next()?.into(), offset, size, element_size, shape, is_text })
}

impl Format {
    pub fn parse(text: &[u8]) -> Self {
        let text = String::from_utf8_lossy(text);
        let (fields, print) = text.split_once("print fmt:").unwrap_or((&text, ""));
        let mut format = Self { print: print.trim().into(), ..Self::default() };
        for line in fields.lines().map(str::trim) {
            match line.split_once(':') {
                Some(("name", name)) => format.name = name.trim().into(),
                Some(("ID", id)) => format.id = id.trim().parse().unwrap_or(u64::MAX),
                Some(("field" | "field special", _)) => format.fields.extend(field(line)),
                _ => {}
            }
        }
        format.is_opaque = matches!(&*format.name, "bprint" | "bputs" | "kernel_stack" | "function")
            || ["%ps", "%pS", "%pf", "%pF"].iter().any(|symbol| print.contains(symbol)) && format.name != "print";
        format
    }

    #[inline]
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}

/// A binary event.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub format: &'a Format,
    pub kernel: &'a Kernel,
    pub data: &'a [u8],
}

#[inline]
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len())]
}

impl<'a> Record<'a> {
    /// The value of the field at `index`, if it is an integer.
    #[inline]
    pub fn integer(&self, index: usize) -> Option<i64> {
        let field = self.format.fields.get(index)?;
        let Shape::Integer { signed } = field.shape else { return None };
        let value = Bytes::new(self.data.get(field.offset..)?, self.kernel.big_endian).uint(field.size)? as i64;
        let unused = 64 - 8 * field.size;
        Some(if signed { value << unused >> unused } else { value })
    }

    /// The bytes of the field at `index`.
    #[inline]
    pub fn bytes(&self, index: usize) -> Option<&'a [u8]> {
        let field = self.format.fields.get(index)?;
        let rest = self.data.get(field.offset..)?;
        match field.shape {
            Shape::Dynamic { relative } => {
                let place = Bytes::new(rest, self.kernel.big_endian).u32()? as usize;
                let start = (place & 0xffff) + if relative { field.offset + 4 } else { 0 };
                self.data.get(start..start + (place >> 16))
            }
            _ if field.size == 0 => Some(rest),
            _ => Some(&rest[..field.size.min(rest.len())]),
        }
    }

    /// Appends the fields as the kernel would print them, or as `name=value` pairs where its way is not understood.
    pub fn print(&self, out: &mut Vec<u8>) {
        let start = out.len();
        if self.print_as_kernel(out).is_none() {
            out.truncate(start);
            self.for_each_stored(&mut |name, value| print_pair(name, value, start, out));
        }
        while out.len() > start && out.ends_with(b"\n") {
            out.pop();
        }
    }

    fn print_as_kernel(&self, out: &mut Vec<u8>) -> Option<()> {
        let field = |name| self.format.position(name);
        let constant = |name| self.kernel.strings.get(&(self.integer(field(name)?)? as u64));
        match self.format.name.as_str() {
            "kernel_stack" | "function" | "funcgraph_entry" | "funcgraph_exit" => self.print_call(out)?,
            "print" => out.extend_from_slice(until_nul(self.bytes(field("buf")?)?)),
            name @ ("bprint" | "bputs") => {
                printf::function(self.kernel, self.integer(field("ip")?)? as u64, printf::Offset::Hidden, out);
                out.extend_from_slice(b": ");
                match name {
                    "bputs" => out.extend_from_slice(constant("str")?),
                    _ => printf::print_packed(constant("fmt")?, self.bytes(field("buf")?)?, self.kernel, out)?,
                }
            }
            _ => {
                let compiled =
                    self.format.compiled.get_or_init(|| expression::parse_list(&self.format.print, self.format));
                let (expression::Expression::Text(template), arguments) = compiled.as_ref()?.split_first()? else {
                    return None;
                };
                let mut values = arguments.iter().map(|argument| argument.evaluate(self));
                printf::print(template, |_| values.next()?, self.kernel, out)?;
            }
        }
        Some(())
    }

    /// The tracers' own events, whose `print fmt` is not how they are printed.
    fn print_call(&self, out: &mut Vec<u8>) -> Option<()> {
        let indent = |depth: i64| " ".repeat(2 + 2 * depth.clamp(0, 256) as usize);
        let text = match super::meaning::call_in(*self)? {
            Call::Enter { function, depth } => format!("              |{}{function}() {{", indent(depth)),
            Call::Exit { duration, depth } => {
                let timing = duration.map(|length| format!("{}.{:03} us", length / 1000, length % 1000));
                format!("{:<14}|{}}}", timing.unwrap_or_default(), indent(depth))
            }
            Call::Seen { function, caller } => format!("{function} <-{}", caller?),
            Call::Stack(functions) => {
                functions.iter().fold(String::from("<stack trace>"), |text, name| text + "\n => " + name)
            }
            Call::Leaf { .. } => return None,
        };
        out.extend(text.bytes());
        Some(())
    }

    /// Shows the event's own fields to `visit`, and if those mean nothing by themselves, its printed text.
    pub fn for_each(&self, visit: &mut dyn FnMut(&str, Value<'_>)) {
        self.for_each_stored(visit);
        let mut text = Vec::new();
        if self.format.is_opaque
            && self.format.position(FREE_TEXT).is_none()
            && self.print_as_kernel(&mut text).is_some()
        {
            visit(FREE_TEXT, Value::Text(text.trim_ascii_end()));
        }
    }

    /// An array that is no text is given in hexadecimal.
    fn for_each_stored(&self, visit: &mut dyn FnMut(&str, Value<'_>)) {
        let own = self.format.fields.iter().enumerate().filter(|(_, field)| !field.name.starts_with("common_"));
        for (index, field) in own {
            match (self.integer(index), self.bytes(index).unwrap_or_default()) {
                (Some(value), _) if field.shape == (Shape::Integer { signed: true }) => {
                    visit(&field.name, Value::Signed(value));
                }
                (Some(value), _) => visit(&field.name, Value::Unsigned(value as u64)),
                (None, text) if field.is_text => visit(&field.name, Value::Text(until_nul(text))),
                (None, bytes) => visit(&field.name, Value::Text(hex::encode(bytes).as_bytes())),
            }
        }
    }
}

/// Appends a field as `name=value`, after a space unless `out` still has the length `start`.
pub(crate) fn print_pair(name: &str, value: Value, start: usize, out: &mut Vec<u8>) {
    if out.len() > start {
        out.push(b' ');
    }
    out.extend_from_slice(name.as_bytes());
    out.push(b'=');
    match value {
        Value::Signed(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Unsigned(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Text(text) => out.extend_from_slice(text),
        Value::Float(_) | Value::Bool(_) => out.extend(value.to_string().bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(print: &str) -> String {
        let text = format!(
            "name: e\nID: 1\nformat:\n\tfield:char comm[4];\toffset:0;\tsize:4;\tsigned:0;\n\
             \tfield:int n;\toffset:4;\tsize:4;\tsigned:1;\n\tfield:__data_loc char[] s;\toffset:8;\tsize:4;\tsigned:0;\n\nprint fmt: {print}\n"
        );
        let format = Format::parse(text.as_bytes());
        let kernel = Kernel { long_size: 8, ..Kernel::default() };
        let mut out = Vec::new();
        Record { format: &format, kernel: &kernel, data: b"ab\0\0\xfb\xff\xff\xff\x0c\0\x03\0hi\0" }.print(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn events_print_as_their_format_says() {
        assert_eq!(printed(r#""%-3s|%04d|%s|%#x", REC->comm, REC->n, __get_str(s), (u8)REC->n"#), "ab |-005|hi|0xfb");
        assert_eq!(
            printed(r#""%s", REC->n & (1 << 1) ? __print_flags(REC->n & 11, "|", { 1, "S" }, { 2, "D" }) : "R""#),
            "S|D|0x8"
        );
        assert_eq!(
            printed(r#""%s %u", __print_symbolic(-REC->n, { UNKNOWN, "x" }, { 2 + 3, "five" }), REC->n"#),
            "five 4294967291"
        );
    }

    #[test]
    fn a_format_that_is_not_understood_falls_back_to_pairs() {
        assert_eq!(printed(r#""%s", ({ for (;;); })"#), "comm=ab n=-5 s=hi");
    }
}
