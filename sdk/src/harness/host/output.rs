//! `output`. The bytes are kept as they were written, and so never compressed.

use super::{Answer, artifacts};
use crate::harness::{
    Harness,
    role::{Role, with_role},
};
use std::cell::{Cell, RefCell};
use tracehost_manifest::guard;

fn with<T>(body: impl FnOnce(&mut Harness) -> T) -> T {
    with_role("output", &[Role::Exporting], body)
}

pub struct File {
    path: String,
    is_compressed: Cell<bool>,
}

/// Why the host would not make a file of this name, if it would not.
fn refusal(harness: &Harness, path: Option<&str>) -> Option<String> {
    let exporter = harness.manifest.as_ref().and_then(|manifest| manifest.exporter.as_ref());
    let is_folder = exporter.map_or(path.is_some(), |exporter| exporter.folder);
    let exists = harness.output_files.iter().any(|known| known.as_deref() == path);
    match path {
        _ if harness.is_committed => Some("it is finished already".into()),
        None if is_folder => Some("it is a folder, so each file needs a path".into()),
        Some(path) if is_folder && exists => Some(format!("{path} exists already")),
        Some(path) if is_folder => guard::output_path(path).err(),
        None if harness.output_files.is_empty() => None,
        _ => Some("it is one file, and the plugin asked for another".into()),
    }
}

impl File {
    fn with_bytes<T>(&self, body: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        with(|h| body(h.seen.outputs.entry(self.path.clone()).or_default()))
    }

    pub fn create(path: Option<&str>) -> Answer<Self> {
        if let Some(refusal) = with(|h| refusal(h, path)) {
            return Err(refusal);
        }
        with(|h| h.output_files.push(path.map(String::from)));
        let file = Self { path: path.unwrap_or_default().into(), is_compressed: Cell::new(false) };
        file.write(&[])?;
        Ok(file)
    }

    pub fn gzip(&self, _level: u8) -> Answer {
        if self.is_compressed.replace(true) || self.with_bytes(|bytes| !bytes.is_empty()) {
            return Err("compressed data is not written after other data".into());
        }
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Answer {
        self.with_bytes(|all| all.extend_from_slice(bytes));
        Ok(())
    }

    pub fn seekable(&self) -> bool {
        !self.is_compressed.get()
    }

    pub fn overwrite(&self, offset: u64, bytes: &[u8]) -> Answer {
        if !self.seekable() {
            return Err("it cannot seek".into());
        }
        self.with_bytes(|all| {
            let old = all.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..bytes.len()));
            old.ok_or("only what was written can be overwritten")?.copy_from_slice(bytes);
            Ok(())
        })
    }

    pub fn copy_artifact(&self, index: u32, offset: u64, length: u64) -> Answer {
        self.write(&artifacts::range(index, offset, length))
    }

    pub fn copy_buffer(&self, index: u32) -> Answer {
        Err(format!("there is no buffer {index}"))
    }

    pub fn copy_binary(&self, module: u32) -> Answer {
        Err(format!("the binary of module {module} was not found"))
    }

    pub fn close(&self) -> Answer {
        Ok(())
    }
}

pub struct Scratch(RefCell<Vec<u8>>);

impl Scratch {
    pub fn create() -> Answer<Self> {
        with(|_| Ok(Self(RefCell::default())))
    }

    pub fn append(&self, bytes: &[u8]) -> Answer<u64> {
        let mut all = self.0.borrow_mut();
        all.extend_from_slice(bytes);
        Ok((all.len() - bytes.len()) as u64)
    }

    pub fn read(&self, offset: u64, length: u32) -> Answer<Vec<u8>> {
        Ok(super::piece(&self.0.borrow(), offset, length))
    }
}

pub fn is_terminal() -> bool {
    with(|_| false)
}

pub fn commit() -> Answer {
    with(|h| h.is_committed = true);
    Ok(())
}
