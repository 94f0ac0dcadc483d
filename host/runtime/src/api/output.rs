//! `output`.

use super::{Answer, MAX_READ, State, answer, wit::output as wit};
use crate::{Destination, Output};
use std::{
    fs::File,
    io::{self, IsTerminal, Read, Seek, SeekFrom, Write},
};
use tracehost_base::Access;
use tracehost_model::FileRange;
use wasmtime::{
    Result,
    component::{Linker, Resource, WasmList},
};

pub struct OpenFile(usize);

pub struct Scratch(File);

impl State {
    pub(super) fn writes_to_terminal(&mut self) -> Result<bool> {
        Ok(self.output()?.destination == Destination::Stdout && io::stdout().is_terminal())
    }

    fn output(&mut self) -> Result<&mut Output> {
        Ok(&mut self.exporting("output")?.output)
    }

    /// Does something to a file that adds `bytes` to it.
    fn with_file<T>(
        &mut self,
        file: &Resource<OpenFile>,
        bytes: u64,
        operation: impl FnOnce(&mut Output, usize) -> io::Result<T>,
    ) -> Answer<T> {
        self.limits.output.spend(bytes)?;
        let index = self.table.get(file)?.0;
        Ok(self.output()?.attempt(|output| operation(output, index)))
    }

    /// Copying each part of the input once is free of the limit on output.
    fn copy(&mut self, file: &Resource<OpenFile>, name: String, pieces: &[FileRange]) -> Answer<()> {
        let size = if self.copied.insert(name) { 0 } else { pieces.iter().map(|piece| piece.length).sum() };
        self.with_file(file, size, |output, index| pieces.iter().try_for_each(|piece| output.copy(index, piece)))
    }
}

/// Defines `file.write` again, so that it takes its bytes in one copy. The generated binding takes them one by one,
/// which was a tenth of `folded`'s time.
pub(super) fn link_writing(linker: &mut Linker<State>) -> Result<()> {
    linker.allow_shadowing(true);
    let mut interface = linker.instance(&format!("tracehost:plugin/output@{}", tracehost_wit::API_VERSION))?;
    interface.func_wrap("[method]file.write", |mut store, (this, bytes): (Resource<OpenFile>, WasmList<u8>)| {
        let bytes = bytes.as_le_slice(&store).to_vec();
        Ok((wit::HostFile::write(store.data_mut(), this, bytes)?,))
    })
}

impl wit::HostFile for State {
    fn create(&mut self, path: Option<String>) -> Answer<Resource<OpenFile>> {
        self.limits.output.spend(16 << 10)?;
        match self.output()?.attempt(|output| output.create(path.as_deref())) {
            Ok(index) => Ok(Ok(self.table.push(OpenFile(index))?)),
            Err(problem) => Ok(Err(problem)),
        }
    }

    fn gzip(&mut self, this: Resource<OpenFile>, level: u8) -> Answer<()> {
        self.with_file(&this, 1 << 20, |output, index| output.gzip(index, level))
    }

    fn write(&mut self, this: Resource<OpenFile>, bytes: Vec<u8>) -> Answer<()> {
        self.with_file(&this, bytes.len() as u64, |output, index| output.write(index, bytes))
    }

    fn seekable(&mut self, this: Resource<OpenFile>) -> Result<bool> {
        Ok(self.with_file(&this, 0, |output, index| Ok(output.is_seekable(index)))? == Ok(true))
    }

    fn overwrite(&mut self, this: Resource<OpenFile>, offset: u64, bytes: Vec<u8>) -> Answer<()> {
        self.with_file(&this, bytes.len() as u64, |output, index| output.overwrite(index, offset, &bytes))
    }

    fn copy_artifact(&mut self, this: Resource<OpenFile>, index: u32, offset: u64, length: u64) -> Answer<()> {
        match self.artifact(index)?.open() {
            Ok(file) => self.copy(&this, format!("artifact {index}"), &[file.slice(offset, length)]),
            Err(problem) => Ok(Err(problem)),
        }
    }

    fn copy_buffer(&mut self, this: Resource<OpenFile>, index: u32) -> Answer<()> {
        match self.with_trace(|_, trace| trace.buffers.get(index as usize).cloned())? {
            Some(buffer) => self.copy(&this, format!("buffer {index}"), &buffer.pieces),
            None => Ok(Err(format!("there is no buffer {index}"))),
        }
    }

    fn copy_binary(&mut self, this: Resource<OpenFile>, module: u32) -> Answer<()> {
        let Some(elf) = super::processor_trace::binary(&*self.recording()?, module) else {
            return Ok(Err(format!("the binary of module {module} was not found")));
        };
        self.output()?.restrict(Access::of_file(&elf.file.file));
        self.copy(&this, format!("binary {module}"), std::slice::from_ref(&elf.file))
    }

    fn close(&mut self, this: Resource<OpenFile>) -> Answer<()> {
        self.with_file(&this, 0, Output::close)
    }

    fn drop(&mut self, this: Resource<OpenFile>) -> Result<()> {
        self.release(this)
    }
}

fn in_scratch<T>(result: io::Result<T>) -> Answer<T> {
    answer(
        result.map_err(|error| format!("cannot use a temporary file in {}: {error}", std::env::temp_dir().display())),
    )
}

impl wit::HostScratch for State {
    fn create(&mut self) -> Answer<Resource<Scratch>> {
        self.output()?;
        match in_scratch(tempfile::tempfile())? {
            Ok(file) => self.open_large(Scratch(file)).map(Ok),
            Err(problem) => Ok(Err(problem)),
        }
    }

    fn append(&mut self, this: Resource<Scratch>, bytes: Vec<u8>) -> Answer<u64> {
        self.limits.output.spend(bytes.len() as u64)?;
        let mut file = &self.table.get(&this)?.0;
        in_scratch(file.seek(SeekFrom::End(0)).and_then(|offset| file.write_all(&bytes).map(|()| offset)))
    }

    fn read(&mut self, this: Resource<Scratch>, offset: u64, length: u32) -> Answer<Vec<u8>> {
        let mut file = &self.table.get(&this)?.0;
        let length = length.min(MAX_READ);
        let mut bytes = Vec::with_capacity(length as usize);
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.take(length.into()).read_to_end(&mut bytes));
        in_scratch(read.map(|_| bytes))
    }

    fn drop(&mut self, this: Resource<Scratch>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn is_terminal(&mut self) -> Result<bool> {
        self.writes_to_terminal()
    }

    fn commit(&mut self) -> Answer<()> {
        Ok(self.output()?.commit())
    }
}
