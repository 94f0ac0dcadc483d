//! `capture` and `artifacts`.

use super::{Answer, MAX_READ, State, not_granted, wit};
use crate::{Artifact, CaptureFolder, Role, StackCopies};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    sync::Arc,
};
use wasmtime::{Result, format_err};

impl State {
    pub(super) fn capture(&self) -> Result<Arc<CaptureFolder>> {
        self.acting("capture")?.capture.clone().ok_or_else(|| not_granted("capture"))
    }

    fn artifacts(&self) -> Result<&[Artifact]> {
        match &self.role {
            Role::Exporting(exporting) => {
                // Rewriting a large trace is the host's time, and not the plugin's.
                let mut waiting = self.limits.waiting()?;
                waiting.is_transfer = exporting.cleaned_artifacts.get().is_none();
                exporting.artifacts().map_err(|problem| format_err!("{problem}"))
            }
            Role::Decoding(decoding) => Ok(&decoding.artifacts),
            Role::Acting(_) | Role::Answering => Err(not_granted("artifacts")),
        }
    }

    pub(super) fn artifact(&self, index: u32) -> Result<&Artifact> {
        self.artifacts()?
            .get(index as usize)
            .ok_or_else(|| format_err!("it asked for artifact {index}, which does not exist"))
    }
}

impl wit::capture::Host for State {
    fn declare(&mut self, artifact: String, format: String, clock: Option<String>) -> Answer<()> {
        let capture = self.capture()?;
        self.limits.messages.spend((format.len() + clock.as_ref().map_or(0, String::len)) as u64)?;
        Ok(capture.claim(&self.manifest.name, &artifact).map(|_| {
            if let Some(declared) = capture.contents().artifacts.get_mut(&artifact) {
                declared.format = Some(format);
                declared.clock = clock;
            }
        }))
    }

    fn unwind_stacks(&mut self, artifact: String, keep_copies: bool) -> Answer<()> {
        let capture = self.capture()?;
        Ok(capture.claim(&self.manifest.name, &artifact).map(|_| {
            let copies = if keep_copies { StackCopies::Keep } else { StackCopies::Unwind };
            capture.contents().artifacts.entry(artifact).and_modify(|declared| declared.stack_copies = Some(copies));
        }))
    }

    fn append(&mut self, artifact: String, bytes: Vec<u8>) -> Answer<()> {
        self.limits.output.spend(bytes.len() as u64)?;
        let file = self.capture()?.append(&self.manifest.name, &artifact);
        Ok(file.and_then(|mut file| {
            file.write_all(&bytes).map_err(|error| format!("cannot write the capture's {artifact}: {error}"))
        }))
    }

    fn append_from(&mut self, artifact: String, source: String, length: u64) -> Answer<()> {
        let capture = self.capture()?;
        let plugin = &self.manifest.name;
        // Copying each file once is free. Copying one again, or a copy, counts as writing.
        let is_first = !self.copied.contains(&source) && source != artifact;
        self.limits.output.spend(if is_first { 4096 } else { length })?;
        self.copied.extend([source.clone(), artifact.clone()]);
        Ok(capture.append(plugin, &artifact).and_then(|mut to| {
            let from = capture.current(plugin, &source)?;
            let copied = File::open(from).and_then(|from| io::copy(&mut from.take(length), &mut to));
            copied.map(drop).map_err(|error| format!("cannot write the capture's {artifact}: {error}"))
        }))
    }

    fn size(&mut self, artifact: String) -> Result<Option<u64>> {
        Ok(self
            .capture()?
            .current(&self.manifest.name, &artifact)
            .ok()
            .and_then(|path| fs::metadata(path).ok())
            .map(|file| file.len()))
    }

    fn remove(&mut self, artifact: String) -> Answer<()> {
        let capture = self.capture()?;
        Ok(capture.current(&self.manifest.name, &artifact).and_then(|path| {
            capture.contents().artifacts.remove(&artifact);
            fs::remove_file(&path).or_else(|error| {
                if path.exists() { Err(format!("cannot remove {}: {error}", path.display())) } else { Ok(()) }
            })
        }))
    }

    fn annotate(&mut self, key: String, value: String) -> Result<()> {
        self.limits.messages.spend((100 + key.len() + value.len()) as u64)?;
        self.capture()?.contents().notes.insert(format!("{}.{key}", self.manifest.name), value);
        Ok(())
    }

    fn report_lost(&mut self, origin: String, count: u64) -> Result<()> {
        self.limits.messages.spend(100 + origin.len() as u64)?;
        self.capture()?.contents().lost.insert(format!("{}.{origin}", self.manifest.name), count);
        Ok(())
    }
}

impl wit::artifacts::Host for State {
    fn all(&mut self) -> Result<Vec<wit::artifacts::Artifact>> {
        let describe = |artifact: &Artifact| wit::artifacts::Artifact {
            source: artifact.source.0,
            name: artifact.name.clone(),
            size: artifact.size,
        };
        Ok(self.artifacts()?.iter().map(describe).collect())
    }

    fn format(&mut self, index: u32) -> Result<Option<String>> {
        Ok(self.artifact(index)?.read_as.as_ref().map(|(format, _)| format.clone()))
    }

    fn read(&mut self, index: u32, offset: u64, length: u32) -> Answer<Vec<u8>> {
        let file = self.artifact(index)?.open();
        Ok(file.and_then(|file| {
            file.slice(offset, length.min(MAX_READ).into()).to_vec().map_err(|error| error.to_string())
        }))
    }
}
