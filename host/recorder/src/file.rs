//! Writing perf.data: a header, the events, the kernel's records as they are, and then the feature sections.

use crate::{
    events::{ATTR_SIZE, Attr},
    running::{self, Existing},
};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    io::{Result, Write},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};
use tracehost_model::{BuildId, FileRange};
use tracehost_symbols::Elf;

const HEADER_SIZE: u64 = 104;
const MMAP: u32 = 1;
const COMM: u32 = 3;
const MMAP2: u32 = 10;
const FINISHED_ROUND: u32 = 68;
const MISC_KERNEL: u16 = 1;
const MISC_USER: u16 = 2;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

pub struct Writer {
    file: File,
    attrs: Vec<Attr>,
    attrs_at: u64,
    data_at: u64,
    data_size: u64,
    /// Read when each file is first mapped, since it may be gone by the end.
    build_ids: BTreeMap<Vec<u8>, Option<BuildId>>,
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn halves(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

/// With at least one NUL.
fn padded(text: &[u8]) -> Vec<u8> {
    [text, &[0; 8][text.len() % 8..]].concat()
}

fn string(text: &str) -> Vec<u8> {
    let text = padded(text.as_bytes());
    [halves(&[text.len() as u32]), text].concat()
}

fn record(kind: u32, misc: u16, body: &[Vec<u8>]) -> Vec<u8> {
    let body = body.concat();
    [&kind.to_ne_bytes()[..], &misc.to_ne_bytes(), &(8 + body.len() as u16).to_ne_bytes(), &body].concat()
}

impl Writer {
    pub fn create(path: &Path, attrs: Vec<Attr>) -> Result<Self> {
        let (mut ids, mut table) = (Vec::new(), Vec::new());
        for attr in &attrs {
            table.extend(
                attr.bytes().into_iter().chain(words(&[HEADER_SIZE + ids.len() as u64, 8 * attr.ids.len() as u64])),
            );
            ids.extend(words(&attr.ids));
        }
        let attrs_at = HEADER_SIZE + ids.len() as u64;
        let mut writer = Self {
            file: File::create(path)?,
            attrs,
            attrs_at,
            data_at: attrs_at + table.len() as u64,
            data_size: 0,
            build_ids: BTreeMap::new(),
        };
        writer.file.write_all(&[writer.header(0), ids, table].concat())?;
        Ok(writer)
    }

    fn header(&self, features: u64) -> Vec<u8> {
        let (magic, entry) = (u64::from_le_bytes(*b"PERFILE2"), ATTR_SIZE as u64 + 16);
        words(&[
            magic,
            HEADER_SIZE,
            entry,
            self.attrs_at,
            self.data_at - self.attrs_at,
            self.data_at,
            self.data_size,
            0,
            0,
            features,
            0,
            0,
            0,
        ])
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.data_size += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    fn note_file(&mut self, path: &[u8]) {
        let open = || {
            if path == b"[vdso]" {
                tracehost_symbols::own_vdso()
            } else {
                FileRange::open(OsStr::from_bytes(path).as_ref()).ok()
            }
        };
        self.build_ids.entry(path.into()).or_insert_with(|| Elf::open(open()?)?.build_id);
    }

    pub fn add_existing(&mut self, existing: &[Existing]) -> Result<()> {
        let id = self.attrs[0].ids.first().copied().unwrap_or(0);
        // What sample_id_all adds: the task, the time, the CPU and the event.
        let trailer = |pid: i32, tid: i32| [halves(&[pid as u32, tid as u32]), words(&[0, 0, id])].concat();
        let mut bytes = Vec::new();
        for one in existing {
            bytes.extend(match one {
                Existing::Thread { pid, tid, name } => {
                    record(COMM, 0, &[halves(&[*pid as u32, *tid as u32]), padded(name), trailer(*pid, *tid)])
                }
                Existing::Mapping { pid, start, length, offset, path } => {
                    self.note_file(path);
                    let (misc, tid) = if *pid < 0 { (MISC_KERNEL, 0) } else { (MISC_USER, *pid) };
                    record(
                        MMAP,
                        misc,
                        &[
                            halves(&[*pid as u32, tid as u32]),
                            words(&[*start, *length, *offset]),
                            padded(path),
                            trailer(*pid, tid),
                        ],
                    )
                }
            });
        }
        self.write(&bytes)
    }

    /// Adds what one pass over all the rings gave.
    pub fn add_round(&mut self, records: &[u8]) -> Result<()> {
        let mut rest = records;
        while let Some(&[a, b, c, d, _, _, e, f]) = rest.first_chunk() {
            let Some(record) = rest.split_off(..usize::from(u16::from_ne_bytes([e, f])).max(8)) else { break };
            if let Some(name) = record.get(72..).filter(|_| u32::from_ne_bytes([a, b, c, d]) == MMAP2) {
                self.note_file(name.split(|byte| *byte == 0).next().unwrap_or_default());
            }
        }
        if records.is_empty() {
            Ok(())
        } else {
            self.write(records).and_then(|()| self.write(&record(FINISHED_ROUND, 0, &[])))
        }
    }

    fn features(&self) -> Vec<(u32, Vec<u8>)> {
        let kernel = tracehost_symbols::kernel_build_id().map(|id| (running::KERNEL.as_bytes(), id, MISC_KERNEL));
        let files = self.build_ids.iter().filter_map(|(path, id)| Some((&path[..], (*id)?, MISC_USER)));
        let build_id = |(path, id, side): (&[u8], BuildId, u16)| {
            let (bytes, length) = (hex::decode(id.padded()).unwrap_or_default(), id.to_string().len() as u8 / 2);
            record(0, side | MISC_BUILD_ID_SIZE, &[halves(&[u32::MAX]), bytes, vec![length, 0, 0, 0], padded(path)])
        };
        let arguments: Vec<Vec<u8>> = std::env::args_os().map(|word| string(&word.to_string_lossy())).collect();
        let event = |attr: &Attr| {
            [attr.bytes().into(), halves(&[attr.ids.len() as u32]), string(&attr.name), words(&attr.ids)].concat()
        };
        let cpus = running::cpus().unwrap_or_default();
        vec![
            (2, files.chain(kernel).flat_map(build_id).collect()),
            (3, string(&running::setting("hostname").unwrap_or_default())),
            (4, string(&running::setting("osrelease").unwrap_or_default())),
            (6, string(std::env::consts::ARCH)),
            (7, halves(&[cpus.last().map_or(0, |last| *last as u32 + 1), cpus.len() as u32])),
            (11, [halves(&[arguments.len() as u32]), arguments.concat()].concat()),
            (
                12,
                halves(&[self.attrs.len() as u32, ATTR_SIZE as u32])
                    .into_iter()
                    .chain(self.attrs.iter().flat_map(event))
                    .collect(),
            ),
        ]
    }

    pub fn finish(mut self) -> Result<()> {
        let features = self.features();
        let (mut at, mut table) = (self.data_at + self.data_size + 16 * features.len() as u64, Vec::new());
        for (_, section) in &features {
            table.extend(words(&[at, section.len() as u64]));
            at += section.len() as u64;
        }
        table.extend(features.iter().flat_map(|feature| &feature.1));
        self.file.write_all(&table)?;
        self.file.write_all_at(&self.header(features.iter().map(|feature| 1 << feature.0).sum()), 0)
    }
}
