//! Feature sections: what the recorder noted about the machine, the events and the binaries.

use super::{
    attr::{Attrs, Clock, TRACEPOINT_TYPE},
    records::misc,
    simpleperf,
};
use crate::{
    bytes::{Bytes, Parsed},
    tracepoint::schema::Schema,
};
use foldhash::HashMap;
use tracehost_model::{BuildId, Symbol};

pub(super) const TRACING_DATA: usize = 1;
pub(super) const BUILD_IDS: usize = 2;
const COMMAND_LINE: usize = 11;
pub(super) const EVENT_NAMES: usize = 12;
pub(super) const DIRECTORY: usize = 24;
const CLOCK_DATA: usize = 29;
const FILES: usize = 128;
const META_INFO: usize = 129;
const FILES_V2: usize = 132;
pub(super) const INIT_MAP: usize = 134;
/// tracehost's own. It holds the records of [`super::facts`].
pub(super) const FACTS: usize = 250;
/// The sections that hold one string, and the property that each becomes.
const STRINGS: [(usize, &str); 6] =
    [(3, "device"), (4, "kernel"), (5, "recorder-version"), (6, "arch"), (8, "cpu"), (9, "cpuid")];

/// The recording's clock and the time of day, at one moment.
#[derive(Clone, Copy)]
pub(super) struct ClockReference {
    pub clock: Clock,
    pub time: u64,
    pub realtime: u64,
}

#[derive(Default)]
pub(super) struct Features {
    pub clock_reference: Option<ClockReference>,
    pub properties: Vec<(&'static str, String)>,
    pub build_ids: HashMap<String, BuildId>,
    pub files: HashMap<String, simpleperf::File>,
    pub kernel_symbols: Vec<Symbol>,
    pub is_simpleperf: bool,
    pub schema: Schema,
    /// Names by position in the list of events.
    names: Vec<String>,
    /// Names by one of the event's ids.
    pub names_by_id: Vec<(u64, String)>,
    /// Names by type and config.
    pub names_by_config: HashMap<(u32, u64), String>,
}

/// A length, then that many bytes of NUL-padded text.
fn string(bytes: &mut Bytes) -> Parsed<String> {
    let length = bytes.u32()?;
    Some(bytes.part(length.into())?.c_string().into_owned())
}

impl Features {
    pub fn is_read(feature: usize) -> bool {
        matches!(
            feature,
            TRACING_DATA | BUILD_IDS | COMMAND_LINE | EVENT_NAMES | CLOCK_DATA | FILES | META_INFO | FILES_V2
        ) || STRINGS.iter().any(|(number, _)| *number == feature)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }

    /// Whether tracehost's own recorder made it.
    pub fn is_agent(&self) -> bool {
        self.get("command").is_some_and(|command| command.starts_with(tracehost_recorder::AGENT))
    }

    /// Whether simpleperf was asked to unwind copied stacks.
    pub fn has_copied_stacks(&self) -> bool {
        self.get("command")
            .is_some_and(|command| command.split(' ').any(|word| word == "-g" || word.starts_with("dwarf")))
    }

    /// Takes what it can from a section. None: the section is damaged.
    pub fn add(&mut self, feature: usize, mut bytes: Bytes) -> Parsed {
        if bytes.rest.is_empty() {
            return Some(());
        }
        if let Some((_, key)) = STRINGS.iter().find(|(number, _)| *number == feature) {
            self.properties.push((key, string(&mut bytes)?));
        }
        match feature {
            TRACING_DATA => self.add_tracepoints(bytes.rest),
            BUILD_IDS => {
                while !bytes.rest.is_empty() {
                    let _ = bytes.u32()?;
                    let misc = bytes.u16()?;
                    let size = bytes.u16()?;
                    self.add_build_id(misc, bytes.part(u64::from(size).checked_sub(8)?)?)?;
                }
            }
            COMMAND_LINE => {
                let words: Vec<String> = (0..bytes.u32()?).map_while(|_| string(&mut bytes)).collect();
                self.is_simpleperf |= words.first().is_some_and(|program| program.contains("simpleperf"));
                self.properties.push(("command", words.join(" ")));
            }
            EVENT_NAMES => {
                let count = bytes.u32()?;
                let attr_size = bytes.u32()?;
                for _ in 0..count {
                    bytes.take(attr_size.into())?;
                    let ids = bytes.u32()?;
                    let name = string(&mut bytes)?;
                    let first_id = bytes.part(8 * u64::from(ids))?.u64();
                    self.names_by_id.extend(first_id.map(|id| (id, name.clone())));
                    self.names.push(name);
                }
            }
            CLOCK_DATA => {
                let version = bytes.u32()?;
                if version == 1
                    && let Some(clock) = Clock::from_id(bytes.u32()?)
                {
                    let realtime = bytes.u64()?;
                    self.clock_reference = Some(ClockReference { clock, time: bytes.u64()?, realtime });
                }
            }
            FILES | FILES_V2 => {
                self.is_simpleperf = true;
                while let Some(size) = bytes.u32() {
                    let entry = bytes.part(size.into())?;
                    let (path, file) =
                        if feature == FILES { simpleperf::file(entry) } else { simpleperf::file_v2(entry) }?;
                    self.files.insert(path, file);
                }
            }
            META_INFO => {
                self.is_simpleperf = true;
                while !bytes.rest.is_empty() {
                    let key = bytes.c_string();
                    let value = bytes.c_string();
                    self.add_meta(&key, &value);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_meta(&mut self, key: &str, value: &str) {
        match key {
            // One line for each event: NAME,TYPE,CONFIG. The name may hold commas.
            "event_type_info" => {
                self.names = value.lines().filter_map(|line| Some(line.rsplitn(3, ',').nth(2)?.into())).collect()
            }
            "product_props" => self.properties.insert(0, ("device", value.replace(':', " "))),
            "app_package_name" => self.properties.push(("app", value.into())),
            "android_version" => self.properties.push(("android", value.into())),
            "simpleperf_version" => self.properties.push(("recorder-version", value.into())),
            "clockid" => self.properties.push(("clock", value.into())),
            _ => {}
        }
    }

    pub fn add_build_id(&mut self, misc: u16, mut body: Bytes) -> Parsed {
        let _pid = body.i32()?;
        let id = body.take(24)?;
        let length = if misc & misc::BUILD_ID_SIZE != 0 { usize::from(id[20]).min(20) } else { 20 };
        if let Some(id) = BuildId::new(&id[..length]) {
            self.build_ids.insert(body.c_string().into_owned(), id);
        }
        Some(())
    }

    /// An entry of the old table of event types: a tracepoint's id and name.
    pub fn add_event_type(&mut self, mut entry: Bytes) -> Parsed {
        self.names_by_config.insert((TRACEPOINT_TYPE, entry.u64()?), entry.c_string().into_owned());
        Some(())
    }

    /// perf's tracing data has the layout of a trace.dat's header.
    pub fn add_tracepoints(&mut self, data: &[u8]) {
        self.schema = Schema::of_tracing_data(data);
        for format in &self.schema.formats {
            self.names_by_config.insert((TRACEPOINT_TYPE, format.id), format!("{}:{}", format.system, format.name));
        }
    }

    /// Gives each event the best name that any section had for it.
    pub fn name_events(&self, attrs: &mut Attrs) {
        let by_position = self.names.len() == attrs.list.len();
        for (index, attr) in attrs.list.iter_mut().enumerate() {
            let positional = if by_position { self.names.get(index) } else { None };
            attr.name = positional.or(self.names_by_config.get(&(attr.kind, attr.config))).cloned();
            if self.is_simpleperf && attr.name.is_none() {
                attr.name =
                    Some(attr.name()).filter(|name| name.starts_with("cycles")).map(|name| format!("cpu-{name}"));
            }
        }
        for (id, name) in &self.names_by_id {
            if let Some(attr) = attrs.by_id.get(id).and_then(|index| attrs.list.get_mut(*index)) {
                attr.name = Some(name.clone());
            }
        }
    }
}
