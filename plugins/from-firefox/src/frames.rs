//! What a row of a frame table stands for, in each version of the processed format and in Gecko's.

use super::table::Table;
use foldhash::HashMap;
use tracehost_sdk::{
    decoding::{Modules, hexadecimal, module_kind},
    json::Value,
    rows::{self, Addressing, Frame, ModuleKind, Samples},
};
use tracehost_v8::{anonymous_function, script_path};

/// Where a table has `flags`, these say which cells are set.
mod flag {
    pub const FRAME_IS_INLINED: u32 = 1;
    pub const FRAME_HAS_ADDRESS: u32 = 2;
    pub const FRAME_HAS_LINE: u32 = 16;
    pub const FUNCTION_IS_SCRIPT: u32 = 1;
    pub const FUNCTION_HAS_RESOURCE: u32 = 4;
    pub const FUNCTION_HAS_SOURCE: u32 = 8;
    pub const FUNCTION_HAS_LINE: u32 = 16;
}

/// The objects that a thread's tables may be in, which depends on the version.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub thread: &'a Value,
    /// All of its process or profile but the threads.
    pub process: &'a Value,
    /// The same of the first process.
    pub root: &'a Value,
}

impl<'a> Scope<'a> {
    pub fn find(self, name: &str) -> &'a Value {
        let places = [&self.thread[name], &self.process["shared"][name], &self.process[name]];
        places.into_iter().find(|place| !place.is_null()).unwrap_or(&Value::Null)
    }

    pub fn string(self, index: Option<usize>) -> &'a str {
        let own = self.find("stringArray");
        let strings = if own.is_null() { self.find("stringTable") } else { own };
        index.and_then(|index| strings.at(index).text()).unwrap_or_default()
    }

    fn row(self, table: &str, index: Option<usize>) -> Row<'a> {
        Row { table: Table(self.find(table)), index: index.unwrap_or(usize::MAX) }
    }
}

#[derive(Clone, Copy)]
struct Row<'a> {
    table: Table<'a>,
    index: usize,
}

impl Row<'_> {
    fn get(self, column: &str) -> Option<usize> {
        self.table.column(column).index(self.index)
    }

    /// None if the table has no flags.
    fn has(self, flag: u32) -> Option<bool> {
        self.get("flags").map(|flags| flags as u32 & flag != 0)
    }

    /// Wider than a position.
    fn address(self) -> Option<u64> {
        let address = self.table.column("address").number(self.index).filter(|address| *address >= 0.0)?;
        (self.has(flag::FRAME_HAS_ADDRESS) != Some(false)).then_some(address as u64)
    }

    fn get_if(self, flag: u32, column: &str) -> Option<usize> {
        if self.has(flag) == Some(false) { None } else { self.get(column) }
    }
}

/// How a frame lies in its stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Innermost,
    Caller,
}

/// The parts of Gecko's `FUNCTION (URL:LINE:COLUMN)[SOURCE]`, of which only the URL and the line must be there.
#[derive(Debug, PartialEq)]
struct ScriptLocation<'a> {
    function: &'a str,
    url: &'a str,
    line: u32,
}

impl<'a> ScriptLocation<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')).map_or(text, |(rest, _)| rest);
        let (function, place) = text.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).unwrap_or(("", text));
        let split_number = |text: &'a str| {
            let (rest, digits) = text.rsplit_once(':')?;
            Some((rest, digits.parse::<u32>().ok()?))
        };
        let (rest, last) = split_number(place)?;
        let (url, line) = split_number(rest).unwrap_or((rest, last));
        // A script that another has loaded stands after that one.
        Some(Self { function, url: url.rsplit(" -> ").next().unwrap_or(url), line })
    }
}

#[derive(Default)]
pub struct Frames {
    ids: HashMap<(Option<usize>, Place), u32>,
    modules: Modules,
    images: HashMap<(String, Vec<u8>), u32>,
}

fn library_path(library: &Value) -> &str {
    library["path"].text().filter(|path| !path.is_empty()).or(library["name"].text()).unwrap_or_default()
}

fn script_frame(function: &str, url: &str, line: u32) -> Frame {
    let file = script_path(url);
    let module = rows::add_module(if file.is_empty() { "[JIT]" } else { &file }, ModuleKind::Jit.name());
    let function = if function.is_empty() { anonymous_function(&file, line) } else { function.into() };
    Frame { file, line, ..Frame::named(module, function) }
}

impl Frames {
    /// An address that has no name yet, for the host to look up.
    fn address(&mut self, library: &Value, address: u64, is_return: bool) -> Frame {
        let path = library_path(library);
        if module_kind(path) != ModuleKind::Native || path.starts_with('[') {
            return Frame::at(self.modules.get(path), address, is_return);
        }
        let build_id = library["codeId"].text().and_then(|id| hex::decode(id).ok()).unwrap_or_default();
        let add = |(path, build_id): &(String, Vec<u8>)| rows::add_image(path, Addressing::Relative.name(), build_id);
        Frame::at(*self.images.entry((path.into(), build_id)).or_insert_with_key(add), address, is_return)
    }

    fn named(&mut self, module: &str, function: &str) -> Frame {
        Frame::named(self.modules.get(module), if function.is_empty() { "[unknown]" } else { function })
    }

    /// The id of the frame at a position of the frame table.
    pub fn id(&mut self, scope: Scope, index: Option<usize>, place: Place, samples: &mut Samples) -> u32 {
        if let Some(known) = self.ids.get(&(index, place)) {
            return *known;
        }
        let row = scope.row("frameTable", index);
        let id = samples.frame(match row.get("location") {
            Some(location) => self.of_location(scope, scope.string(Some(location)), row.get("line"), place),
            None => self.of_processed(scope, row),
        });
        self.ids.insert((index, place), id);
        id
    }

    /// The next thread has a frame table of its own.
    pub fn forget_table(&mut self) {
        self.ids.clear();
    }

    /// A return address has been moved into its call already.
    fn of_processed(&mut self, scope: Scope, frame: Row) -> Frame {
        let function = scope.row("funcTable", frame.get("func"));
        let resource = scope.row("resourceTable", function.get_if(flag::FUNCTION_HAS_RESOURCE, "resource"));
        let library = frame.get_if(flag::FRAME_HAS_ADDRESS, "lib").or(resource.get("lib"));
        let library = library.map_or(&Value::Null, |library| scope.find("libs").at(library));
        let name = scope.string(function.get("name"));
        if let Some(address) = frame.address()
            && name.starts_with("0x")
            && !library.is_null()
        {
            return self.address(library, address, false);
        }
        let source = scope.row("sources", function.get_if(flag::FUNCTION_HAS_SOURCE, "source"));
        let file = scope.string(source.get("filename").or(function.get("fileName")));
        let line =
            frame.get_if(flag::FRAME_HAS_LINE, "line").or(function.get_if(flag::FUNCTION_HAS_LINE, "lineNumber"));
        let line = line.unwrap_or(0) as u32;
        let is_script = *function.table.column("isJS").value(function.index) == Value::Bool(true);
        if function.has(flag::FUNCTION_IS_SCRIPT).unwrap_or(is_script) {
            return script_frame(name, file, line);
        }
        let module = if library.is_null() { scope.string(resource.get("name")) } else { library_path(library) };
        let inlined = frame.has(flag::FRAME_IS_INLINED).unwrap_or(frame.get("inlineDepth") > Some(0));
        Frame { file: file.into(), line, inlined, ..self.named(module, name) }
    }

    /// Gecko describes a frame in one string: an address, `FUNCTION (in LIBRARY)`, a script's place, or a label.
    fn of_location(&mut self, scope: Scope, location: &str, line: Option<usize>, place: Place) -> Frame {
        if let Some(address) = location.strip_prefix("0x").and_then(|digits| hexadecimal(digits.as_bytes())) {
            let bound = |library: &Value, key: &str| library[key].number().unwrap_or(0.0) as u64;
            let holds = |library: &&Value| (bound(library, "start")..bound(library, "end")).contains(&address);
            let Some(library) = scope.find("libs").elements().iter().find(holds) else {
                return self.named("", location);
            };
            let relative = (address - bound(library, "start")).saturating_add(bound(library, "offset"));
            return self.address(library, relative, place == Place::Caller);
        }
        if let Some((function, rest)) = location.rsplit_once(" (in ")
            && let Some((library, _)) = rest.split_once(')')
        {
            return self.named(library, function);
        }
        match ScriptLocation::parse(location) {
            Some(script) => {
                let frame = script_frame(script.function, script.url, script.line);
                Frame { line: line.map_or(frame.line, |line| line as u32), ..frame }
            }
            None => self.named("", location),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_place_is_told_from_a_label() {
        let script = |function, url, line| Some(ScriptLocation { function, url, line });
        for (text, expected) in [
            ("draw (http://h:80/a.js:12:3)[4]", script("draw", "http://h:80/a.js", 12)),
            ("a/< (b.js -> c.js:7)", script("a/<", "c.js", 7)),
            ("file:///a.js:1:0", script("", "file:///a.js", 1)),
            ("js::RunScript", None),
            ("Paint (twice)", None),
        ] {
            assert_eq!(ScriptLocation::parse(text), expected, "{text}");
        }
    }
}
