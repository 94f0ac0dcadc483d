//! `code`.

use super::{Answer, State, wit::code as wit};
use crate::Recording;
use std::sync::Arc;
use tracehost_base::Access;
use tracehost_model::{Id, Module, ModuleId};
use tracehost_symbols::{Binary, Instruction, Place, SourceSearch};
use wasmtime::Result;

/// A module and its binary.
fn binary(recording: &Recording, module: u32) -> Option<(&Module, Arc<Binary>)> {
    let profile = &recording.profile;
    let id = ModuleId(module);
    let module = profile.modules.get(id.index())?;
    // In an APK, any address that was hit picks the library.
    let hit = profile.locations.rows().iter().find(|location| location.module == id);
    Some((module, recording.binaries.get(id, module, hit?.address)))
}

impl State {
    fn find_source(&mut self, module: u32, file: &str, search: SourceSearch) -> Result<Option<wit::SourceFile>> {
        let recording = self.recording()?;
        // A plugin may read the recording's sources, and not whatever else the user's folders hold.
        if !self.listed_files.contains(file) && !recording.names().has_file(file) {
            return Ok(None);
        }
        let Some((module, binary)) = binary(&recording, module) else { return Ok(None) };
        let _waiting = self.limits.waiting()?;
        let folders = &self.exporting("code")?.source_folders;
        let found = recording.binaries.source(module, &binary, file, folders, search, recording.written());
        if let Some(found) = &found {
            self.exporting("code")?.output.restrict(Access::of(&found.path));
        }
        Ok(found.map(|found| wit::SourceFile {
            path: found.path.display().to_string(),
            text: found.text,
            is_newer: found.is_newer,
        }))
    }
}

impl wit::Host for State {
    fn short_names(&mut self, names: Vec<String>) -> Result<Vec<String>> {
        self.exporting("code")?;
        Ok(names.iter().map(|name| tracehost_model::short_name(name)).collect())
    }

    fn source(&mut self, module: u32, file: String) -> Result<Option<wit::SourceFile>> {
        self.find_source(module, &file, SourceSearch::Everywhere)
    }

    fn given_source(&mut self, module: u32, file: String) -> Result<Option<wit::SourceFile>> {
        self.find_source(module, &file, SourceSearch::GivenFolders)
    }

    fn disassemble(&mut self, module: u32, addresses: Vec<u64>) -> Answer<Vec<wit::Instruction>> {
        let recording = self.recording()?;
        let Some((_, binary)) = binary(&recording, module) else { return Ok(Err("it has no addresses".into())) };
        // Reading a large binary's debug info is the host's time, and not the plugin's.
        let _waiting = self.limits.waiting()?;
        let instructions = match tracehost_symbols::disassemble(&binary, &addresses) {
            Ok(instructions) => instructions,
            Err(problem) => return Ok(Err(problem)),
        };
        if let Some(elf) = &binary.code {
            self.exporting("code")?.output.restrict(Access::of_file(&elf.file.file));
        }
        let places = instructions.iter().flat_map(|instruction| &instruction.places);
        self.listed_files.extend(places.map(|place| place.file.clone()));
        let place = |Place { function, file, line }| wit::Place { function, file, line };
        let convert = |Instruction { address, size, text, places }| wit::Instruction {
            address,
            size,
            text,
            places: places.into_iter().map(place).collect(),
        };
        Ok(Ok(instructions.into_iter().map(convert).collect()))
    }
}
