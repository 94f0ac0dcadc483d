//! Mappings and locations, as frames.

use foldhash::HashMap;
use tracehost_protobuf::{
    Fields,
    pprof::{function, line, location, mapping},
};
use tracehost_sdk::{
    decoding::{Modules, UNKNOWN_MODULE, module_kind},
    rows::{self, Addressing, Frame, ModuleKind, Samples},
};

/// A mapped file, for the host to find symbols in.
pub struct Mapping {
    pub path: String,
    pub build_id: Vec<u8>,
    pub start: u64,
    pub offset: u64,
    /// Its id, once an address has needed it.
    pub image: Option<u32>,
}

impl Mapping {
    /// The frame of an address in it, which is not a return address.
    pub fn frame(&mut self, address: u64, modules: &mut Modules) -> Frame {
        if self.path.is_empty() || self.path.starts_with('[') || module_kind(&self.path) != ModuleKind::Native {
            return Frame { address, ..Frame::named(modules.get(&self.path), "") };
        }
        let add = || rows::add_image(&self.path, Addressing::FileOffset.name(), &self.build_id);
        let image = *self.image.get_or_insert_with(add);
        Frame { address: address.wrapping_sub(self.start).wrapping_add(self.offset), ..Frame::named(image, "") }
    }
}

/// A profile's tables, by id.
#[derive(Default)]
pub struct Locations<'a> {
    pub strings: Vec<String>,
    pub mappings: HashMap<u64, Fields<'a>>,
    pub functions: HashMap<u64, Fields<'a>>,
    pub locations: HashMap<u64, Fields<'a>>,
    pub modules: Modules,
    /// References to locations that the profile lacks.
    pub missing: u64,
    opened: HashMap<u64, Mapping>,
    /// Each location's frame ids, innermost first.
    frames: HashMap<u64, Vec<u32>>,
}

impl Locations<'_> {
    /// The string that a field of `message` refers to.
    pub fn string(&self, message: &Fields, field: u64) -> &str {
        usize::try_from(message.get(field).uint()).ok().and_then(|id| self.strings.get(id)).map_or("", String::as_str)
    }

    fn open(&self, id: u64) -> Mapping {
        let fields = self.mappings.get(&id).cloned().unwrap_or(Fields::new(&[]));
        Mapping {
            path: self.string(&fields, mapping::FILENAME).into(),
            // Go gives its own kind of id where the binary has no other.
            build_id: hex::decode(self.string(&fields, mapping::BUILD_ID)).unwrap_or_default(),
            start: fields.get(mapping::MEMORY_START).uint(),
            offset: fields.get(mapping::FILE_OFFSET).uint(),
            image: None,
        }
    }

    /// Innermost first.
    fn describe(&mut self, id: u64) -> Vec<Frame> {
        let Some(fields) = self.locations.get(&id).cloned() else {
            self.missing += 1;
            return vec![Frame::named(self.modules.get(UNKNOWN_MODULE), "[unknown]")];
        };
        let mapping_id = fields.get(location::MAPPING_ID).uint();
        let address = fields.get(location::ADDRESS).uint();
        let mut mapping = self.opened.remove(&mapping_id).unwrap_or_else(|| self.open(mapping_id));
        let module = self.modules.get(&mapping.path);
        let mut frames = Vec::new();
        for entry in fields.every(location::LINE).map(|entry| entry.fields()) {
            let Some(function) = self.functions.get(&entry.get(line::FUNCTION_ID).uint()) else { continue };
            let names = [function::NAME, function::SYSTEM_NAME].map(|field| self.string(function, field));
            let Some(name) = names.into_iter().find(|name| !name.is_empty()) else { continue };
            let file = self.string(function, function::FILENAME).into();
            let line = entry.get(line::LINE).uint() as u32;
            frames.push(Frame { address, file, line, inlined: true, ..Frame::named(module, name) });
        }
        match frames.last_mut() {
            Some(outermost) => outermost.inlined = false,
            // The format has callers' addresses point into the call already.
            None => frames.push(mapping.frame(address, &mut self.modules)),
        }
        self.opened.insert(mapping_id, mapping);
        frames
    }

    /// Adds a location's frames to `stack`.
    #[inline]
    pub fn extend(&mut self, id: u64, samples: &mut Samples, stack: &mut Vec<u32>) {
        if let Some(frames) = self.frames.get(&id) {
            for frame in frames.iter() {
                stack.push(*frame);
            }
            return;
        }
        let frames: Vec<u32> = self.describe(id).into_iter().map(|frame| samples.frame(frame)).collect();
        stack.extend(&frames);
        self.frames.insert(id, frames);
    }
}
