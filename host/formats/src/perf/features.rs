//! Feature sections: what the recorder noted about the machine, the events and the binaries.

use super::{Parsed, attr::Attrs, simpleperf};
use crate::bytes::Bytes;
use foldhash::HashMap;
use tracehost_model::{BuildId, Symbol};

pub(super) const DIRECTORY: usize = 24;
pub(super) const INIT_MAP: usize = 134;

#[derive(Default)]
pub(super) struct Features {
    pub properties: Vec<(&'static str, String)>,
    pub build_ids: HashMap<String, BuildId>,
    pub files: HashMap<String, simpleperf::File>,
    pub kernel_symbols: Vec<Symbol>,
    pub is_simpleperf: bool,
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
        matches!(feature, 1..=6 | 8 | 9 | 11 | 12 | 128 | 129 | 132)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }

    /// Takes what it can from a section. None: the section is damaged.
    pub fn add(&mut self, feature: usize, mut bytes: Bytes) -> Parsed {
        let key = match feature {
            3 => "device",
            4 => "kernel",
            5 => "recorder-version",
            6 => "arch",
            8 => "cpu",
            9 => "cpuid",
            _ => "",
        };
        match feature {
            _ if bytes.rest.is_empty() => {}
            _ if !key.is_empty() => self.properties.push((key, string(&mut bytes)?)),
            1 => self.add_tracepoints(bytes.rest),
            2 => {
                while !bytes.rest.is_empty() {
                    let (_, misc, size) = (bytes.u32()?, bytes.u16()?, bytes.u16()?);
                    self.add_build_id(misc, bytes.part(u64::from(size).checked_sub(8)?)?)?;
                }
            }
            11 => {
                let words: Vec<String> = (0..bytes.u32()?).map_while(|_| string(&mut bytes)).collect();
                self.is_simpleperf |= words.first().is_some_and(|program| program.contains("simpleperf"));
                self.properties.push(("command", words.join(" ")));
            }
            12 => {
                let (count, attr_size) = (bytes.u32()?, bytes.u32()?);
                for _ in 0..count {
                    bytes.take(attr_size.into())?;
                    let ids = bytes.u32()?;
                    let name = string(&mut bytes)?;
                    let first_id = bytes.part(8 * u64::from(ids))?.u64();
                    self.names_by_id.extend(first_id.map(|id| (id, name.clone())));
                    self.names.push(name);
                }
            }
            128 | 132 => {
                self.is_simpleperf = true;
                while let Some(size) = bytes.u32() {
                    let entry = bytes.part(size.into())?;
                    let (path, file) =
                        if feature == 128 { simpleperf::file(entry) } else { simpleperf::file_v2(entry) }?;
                    self.files.insert(path, file);
                }
            }
            129 => {
                self.is_simpleperf = true;
                while !bytes.rest.is_empty() {
                    let (key, value) = (bytes.c_string(), bytes.c_string());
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
        let (_pid, id) = (body.i32()?, body.take(24)?);
        let length = if misc & 1 << 15 != 0 { usize::from(id[20]).min(20) } else { 20 };
        self.build_ids.extend(BuildId::new(&id[..length]).map(|id| (body.c_string().into_owned(), id)));
        Some(())
    }

    /// An entry of the old table of event types: a tracepoint's id and name.
    pub fn add_event_type(&mut self, mut entry: Bytes) -> Parsed {
        self.names_by_config.insert((2, entry.u64()?), entry.c_string().into_owned());
        Some(())
    }

    /// perf's tracing data has the layout of a trace.dat's header.
    pub fn add_tracepoints(&mut self, data: &[u8]) {
        for (id, name) in crate::ftrace::event_names(data) {
            self.names_by_config.insert((2, id), name);
        }
    }

    /// Gives each event the best name that any section had for it.
    pub fn name_events(&self, attrs: &mut Attrs) {
        let by_position = self.names.len() == attrs.list.len();
        for (index, attr) in attrs.list.iter_mut().enumerate() {
            let positional = self.names.get(index).filter(|_| by_position);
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
