//! Finishing the recorder's files in a capture that has just been recorded.

use crate::{Host, fetch::Fetcher};
use anyhow::{Context, Result};
use std::{fs::File, io, path::Path, sync::Arc};
use tracehost_base::{Access, TempFile, parent, write_whole};
use tracehost_formats::{
    heap,
    perf::{self, SentFile, Unfinished},
};
use tracehost_model::{Builder, FileRange, text};
use tracehost_runtime::StackCopies;
use tracehost_symbols::{Binaries, Elf, Origin};

/// Where the binaries of a new capture come from.
pub(crate) struct Supply<'a> {
    pub cache: &'a Path,
    pub fetcher: Arc<Fetcher>,
    pub is_this_machine: bool,
}

/// Puts a file into the cache under its path, or if another build has that, under its build id.
fn store(sent: &SentFile, cache: &Path) -> io::Result<()> {
    let Some(relative) = text::contained(&sent.path) else { return Ok(()) };
    let copy = |to: &mut File| {
        for part in &sent.parts {
            io::copy(&mut part.clone(), to)?;
        }
        Ok(())
    };
    if !cache.join(&relative).exists() {
        return write_whole(&cache.join(relative), copy);
    }
    let mut file = tempfile::tempfile_in(cache)?;
    copy(&mut file)?;
    let Some(id) = Elf::open(FileRange::whole(file)?).and_then(|elf| elf.build_id) else { return Ok(()) };
    write_whole(&cache.join(id.padded()).join(relative.file_name().unwrap_or_default()), copy)
}

fn store_all(files: &[SentFile], cache: &Path) -> Result<()> {
    for sent in files.iter().filter(|sent| sent.is_whole) {
        store(sent, cache).with_context(|| format!("cannot keep {}", sent.path))?;
    }
    Ok(())
}

impl Host {
    /// Replaces a recorder's file with a finished one. If that fails, the recorder's stays.
    pub(crate) fn finish_samples(&self, path: &Path, copies: StackCopies, supply: &Supply) -> Result<()> {
        let _span = tracing::debug_span!("finish").entered();
        let copies = if copies == StackCopies::Keep { perf::StackCopies::Keep } else { perf::StackCopies::Replace };
        let file = FileRange::open(path)?;
        if let Some(sent) = heap::sent_files(&file)? {
            return store_all(&sent, supply.cache);
        }
        let Some(recording) = Unfinished::open(&file, copies)? else {
            return Ok(());
        };
        store_all(recording.sent_files(), supply.cache)?;
        let mut builder = Builder::default();
        let binaries = Binaries::new(self.places()?, Some(supply.fetcher.clone()));
        binaries.set_origin(
            builder.begin_source(""),
            Origin { cache: Some(supply.cache.into()), is_this_machine: supply.is_this_machine },
        );
        let mut finished = TempFile::new(parent(path), Access::Private)?;
        recording.write(&binaries, &mut builder, &mut finished.file)?;
        // Stacks that were unwound without their binaries would be wrong for good.
        anyhow::ensure!(supply.fetcher.is_pulling_whole(), "not all of its binaries could be pulled");
        finished.persist(path)?;
        Ok(())
    }
}
