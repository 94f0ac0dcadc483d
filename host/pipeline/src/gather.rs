//! The binary cache: a copy of each binary that a recording hit, under its path on the target.

use crate::{
    Host, Segment,
    capture::{self, BINARIES, Description},
    fetch::{Fetcher, Pulling},
    finish::Supply,
    in_parallel,
    input::Loader,
    shared_copies::SharedCopies,
};
use anyhow::{Context, Result};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};
use tracehost_base::{Access, TempFolder, link_private, write_whole};
use tracehost_model::{Addressing, FileRange, FindingKind, Id, Module, ModuleId, ModuleKind, Profile, text};
use tracehost_runtime::{Progress, Recording, StackCopies};
use tracehost_symbols::{Binary, Elf, ModuleFindings, store_path};
use tracehost_target::{Device, Spec};

/// Pulls wait on round trips more than on bytes, so several at once pay even with few cores.
const PULLS_AT_ONCE: usize = 8;
const LIST: &str = "build_id_list";
const HIDDEN_KALLSYMS: &str = "the target hides /proc/kallsyms, so record as root, or give --kallsyms FILE";

/// Each module that was hit, with a byte of it. An APK has one for each page, as it may hold several libraries.
fn wanted(profile: &Profile) -> Vec<(ModuleId, u64)> {
    let hit = profile.addresses().map(|(_, at)| (at.module, at.address));
    let loaded = profile.processor_traces.iter().flat_map(|trace| &trace.processes).flat_map(|process| &process.images);
    let is_archive = |id: ModuleId| profile.modules[id.index()].path.ends_with(".apk");
    let places = hit
        .chain(loaded.map(|image| (image.module, image.offset.map_or(0, |offset| offset.0))))
        .map(|(id, at)| (id, if is_archive(id) { at & !0xfff } else { 0 }));
    Vec::from_iter(places.collect::<BTreeSet<_>>())
}

fn copy(from: &FileRange, to: &Path) -> io::Result<()> {
    write_whole(to, |file| {
        (&*from.file).seek(SeekFrom::Start(from.offset))?;
        io::copy(&mut (&*from.file).take(from.length), file).map(drop)
    })
}

/// Gives a whole file that nothing will change a second name. False: that cannot be done.
fn link(from: Option<&Path>, range: &FileRange, to: &Path) -> bool {
    let is_same = |from: &&Path| range.offset == 0 && fs::metadata(from).is_ok_and(|file| file.len() == range.length);
    from.filter(is_same).is_some_and(|from| link_private(from, to).is_ok())
}

fn link_or_copy(from: Option<&Path>, range: &FileRange, to: &Path) -> Result<()> {
    if link(from, range, to) { Ok(()) } else { Ok(copy(range, to)?) }
}

struct Cache<'a> {
    folder: &'a Path,
    store: PathBuf,
    shared: SharedCopies,
    fetcher: &'a Fetcher,
    /// What this gathering has put at each path.
    placed: BTreeMap<PathBuf, Option<String>>,
    /// The files that lie beside those, and are known by no build id.
    companions: BTreeSet<PathBuf>,
}

impl Cache<'_> {
    fn place(&self, elf: &Elf, whole: Option<&Path>, relative: &Path) -> Result<()> {
        let to = self.folder.join(relative);
        let is_there = FileRange::open(&to)
            .ok()
            .and_then(Elf::open)
            .is_some_and(|old| old.build_id == elf.build_id && old.quality() >= elf.quality());
        if is_there || link(whole, &elf.file, &to) {
            return Ok(());
        }
        Ok(self.shared.place(elf, self.folder, relative, || copy(&elf.file, &to))?)
    }

    /// Adds a file that is not known by a build id, unless the cache has it.
    fn place_beside(&mut self, file: &FileRange, relative: &Path) -> Result<()> {
        self.companions.insert(relative.into());
        let to = self.folder.join(relative);
        if fs::metadata(&to).is_ok_and(|old| old.len() == file.length) { Ok(()) } else { Ok(copy(file, &to)?) }
    }

    fn add(&mut self, module: &Module, binary: &Binary) -> Result<()> {
        let path = if module.kind == ModuleKind::Kernel { "vmlinux" } else { &module.path };
        if let Some((relative, dump)) = text::contained(path).zip(binary.jit_dump.as_ref()) {
            return self.place_beside(dump, &relative);
        }
        let (Some(mut relative), Some(elf)) = (text::contained(path), binary.code.as_ref().or(binary.debug.as_ref()))
        else {
            return Ok(());
        };
        let pulled = self.fetcher.pulled(module.path.split_once("!/").map_or(&*module.path, |(archive, _)| archive));
        let (id, stored) = (elf.build_id.map(|id| id.padded()), elf.build_id.map(|id| store_path(&self.store, id)));
        if let Some(archive) = &binary.archive {
            let is_new = self.placed.insert(relative.clone(), None).is_none()
                && (pulled.is_some() || !self.folder.join(&relative).exists());
            return if is_new { link_or_copy(pulled.as_deref(), archive, &self.folder.join(relative)) } else { Ok(()) };
        }
        // What lies at the path on the target may be a later build.
        let is_same_build = |path: &PathBuf| {
            FileRange::open(path).ok().and_then(Elf::open).is_none_or(|other| other.build_id == elf.build_id)
        };
        let pulled = pulled.filter(is_same_build);
        // Two builds of one path: the second goes where simpleperf would put it.
        if let Some(own) = &id
            && self.placed.get(&relative).is_some_and(|other| *other != id)
        {
            relative = Path::new(own).join(relative.file_name().unwrap_or_default());
        }
        if let Some(stored) = stored.as_ref().filter(|stored| pulled.is_some() && !stored.exists()) {
            // The store only saves time, so a failure to fill it is none of the capture's.
            drop(link_or_copy(pulled.as_deref(), &elf.file, stored));
        }
        self.place(elf, pulled.or(stored).as_deref(), &relative)?;
        if let Some(package) = &binary.package {
            self.place_beside(&package.file, &relative.with_added_extension("dwp"))?;
        }
        let separate = binary.debug.as_ref().filter(|debug| !Arc::ptr_eq(debug, elf)).map(Arc::as_ref);
        for debug in separate.into_iter().chain(&binary.shared_debug) {
            if let Some(id) = debug.build_id.map(|id| id.to_string()) {
                self.place(debug, None, Path::new(&format!(".build-id/{}/{}.debug", &id[..2], &id[2..])))?;
            }
        }
        self.placed.insert(relative, id);
        Ok(())
    }

    /// If the cache is that of a finished capture, has the capture list what was added, so that `pack` takes it.
    fn tell_capture(&self) -> Result<()> {
        let capture = tracehost_base::parent(self.folder);
        if !self.folder.ends_with(BINARIES) || !capture.join(capture::FILE).is_file() {
            return Ok(());
        }
        Description::add_gathered(capture, &self.placed.keys().chain(&self.companions).cloned().collect())
    }

    fn write_list(&self) -> Result<()> {
        let old = fs::read(self.folder.join(LIST)).ok().and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default();
        let old = old
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(_, path)| !self.placed.contains_key(Path::new(path)));
        let new = self.placed.iter().filter_map(|(path, id)| {
            Some((
                format!("0x{}", id.as_ref()?),
                path.to_str().filter(|path| !path.contains('\n'))?.replace(std::path::MAIN_SEPARATOR, "/"),
            ))
        });
        let lines: BTreeMap<String, String> = old.map(|(id, path)| (id.into(), path.into())).chain(new).collect();
        write_whole(&self.folder.join(LIST), |file| {
            file.write_all(lines.iter().map(|(id, path)| format!("{id}={path}\n")).collect::<String>().as_bytes())
        })?;
        Ok(())
    }
}

/// False: the target hides its addresses.
fn copy_kallsyms(device: &Device, cache: &Path) -> Result<bool> {
    let Some(text) = device.kallsyms()? else { return Ok(false) };
    write_whole(&cache.join("kallsyms"), |file| file.write_all(&text))?;
    Ok(true)
}

impl Host {
    /// Reads with `load`, and fills `cache` with what the recording needs.
    fn gather(
        &self,
        cache: &Path,
        device: Option<&Arc<Device>>,
        plugins: &[Segment],
        load: impl FnOnce(&mut Loader) -> Result<()>,
    ) -> Result<Recording> {
        let _span = tracing::debug_span!("gather").entered();
        Access::Private.create_folders(cache).with_context(|| format!("cannot make {}", cache.display()))?;
        let progress = Progress::show(&self.ui, "Gathering");
        let pulling = |device: &Arc<Device>| {
            let folder = TempFolder::new(cache).with_context(|| format!("cannot write in {}", cache.display()));
            folder.map(|folder| Pulling {
                device: device.clone(),
                folder,
                progress: progress.bytes.clone(),
                interrupts: self.interrupts.clone(),
            })
        };
        let mut loader =
            Loader::new(self, plugins, device.filter(|device| device.spec() != Spec::Local).map(pulling).transpose()?)?;
        loader.cache = Some(cache.into());
        loader.is_this_machine = device.is_some_and(|device| device.spec() == Spec::Local);
        load(&mut loader)?;
        let fetcher = loader.fetcher.clone();
        let recording = loader.finish()?;
        let profile = &recording.profile;
        let wanted = wanted(&recording.profile);
        let module = |id: &ModuleId| &profile.modules[id.index()];
        let found =
            in_parallel(&wanted, PULLS_AT_ONCE, |(id, offset)| recording.binaries.get(*id, module(id), *offset));
        let shared = SharedCopies::new(self.binary_store(), cache);
        let mut filled = Cache {
            folder: cache,
            store: self.binary_store(),
            shared,
            fetcher: &fetcher,
            placed: BTreeMap::new(),
            companions: BTreeSet::new(),
        };
        let mut findings = ModuleFindings::new(profile);
        for ((id, _), binary) in wanted.iter().zip(&found) {
            filled.add(module(id), binary)?;
            if binary.code.is_none() && binary.mismatch.is_some() && fetcher.pulled(&module(id).path).is_some() {
                findings.add_unnamed(*id, binary);
            }
        }
        filled.write_list()?;
        filled.tell_capture()?;
        let pulled = fetcher.finish().context("cannot pull the binaries")?;
        if let Some(device) = device {
            let in_kernel = wanted.iter().any(|(id, _)| matches!(module(id).addressing, Addressing::Kernel { .. }));
            let is_its_kernel = profile
                .sources
                .iter()
                .any(|source| source.get("kernel").is_none_or(|kernel| kernel == device.facts.kernel));
            let has_kernel =
                profile.modules.iter().any(|module| matches!(module.addressing, Addressing::Kernel { .. }));
            if is_its_kernel && (in_kernel || (has_kernel && device.is_root())) {
                let is_copied = copy_kallsyms(device, cache)
                    .with_context(|| format!("{}: cannot copy /proc/kallsyms", device.spec()))?;
                let has_own_symbols = profile.sources.iter().any(|source| !source.kernel_symbols.is_empty());
                if !is_copied && !has_own_symbols && self.settings.kallsyms.is_none() {
                    for ((id, _), binary) in wanted.iter().zip(&found) {
                        if matches!(module(id).addressing, Addressing::Kernel { .. })
                            && module(id).embedded.is_none()
                            && binary.debug.is_none()
                        {
                            findings.add(FindingKind::MissingKernelSymbols, *id, Some(HIDDEN_KALLSYMS));
                        }
                    }
                }
            }
            let pids: BTreeSet<i32> = wanted
                .iter()
                .filter_map(
                    |(id, _)| if let Addressing::Process(pid @ 0..) = module(id).addressing { Some(pid) } else { None },
                )
                .collect();
            let listed = if pids.is_empty() { None } else { device.list("/tmp").ok().flatten() };
            for name in listed.unwrap_or_default() {
                if name
                    .strip_prefix("perf-")
                    .and_then(|name| name.strip_suffix(".map")?.parse().ok())
                    .is_some_and(|pid| pids.contains(&pid))
                    && !cache.join("tmp").join(&name).exists()
                {
                    drop(device.pull(&format!("/tmp/{name}"), &cache.join("tmp").join(name), &progress.bytes));
                }
            }
        }
        drop(progress);
        self.report_findings(profile, &findings.finish());
        if !filled.placed.is_empty() {
            let count = filled.placed.len();
            let binaries = if count == 1 { "binary" } else { "binaries" };
            self.ui.verbose_status("Gathered", &format!("{count} {binaries}, {pulled} pulled"));
        }
        Ok(recording)
    }

    /// Fills the binary cache of a capture that has just been recorded, and gives what was read.
    pub(crate) fn gather_capture(
        &self,
        path: &Path,
        description: &Description,
        unfinished: &[(String, StackCopies)],
        device: &Arc<Device>,
        plugins: &[Segment],
    ) -> Result<Recording> {
        let cache = path.join(BINARIES);
        for artifact in &description.artifacts {
            let declared = artifact.format.as_deref().and_then(tracehost_formats::Description::find);
            if let Some(module) = declared.and_then(|declared| declared.module)
                && let Ok(image) = FileRange::open(&path.join(&artifact.name))
            {
                copy(&image, &cache.join(module))?;
            }
        }
        let load = |loader: &mut Loader| {
            let supply =
                Supply { cache: &cache, fetcher: loader.fetcher.clone(), is_this_machine: loader.is_this_machine };
            for (name, copies) in unfinished {
                // Without the target's binaries, the copies must stay until `tracehost binary-cache` has got them.
                if device.is_reachable()
                    && let Err(error) = self.finish_samples(&path.join(name), *copies, &supply)
                {
                    self.warn(&format!("{name} stays as the recorder wrote it: {error:#}"));
                }
            }
            loader.add_capture(path, description).with_context(|| format!("cannot read {}", path.display()))
        };
        self.gather(&cache, Some(device).filter(|device| device.is_reachable()), plugins, load)
    }

    /// `tracehost binary-cache`. Without `output`, it fills a capture's own cache, or else ./binary_cache.
    pub fn binary_cache(
        &self,
        inputs: &[PathBuf],
        output: Option<PathBuf>,
        spec: Option<&Spec>,
        use_root: bool,
    ) -> Result<()> {
        let own = inputs
            .first()
            .filter(|input| inputs.len() == 1 && input.join(capture::FILE).is_file())
            .map(|capture| capture.join(BINARIES));
        let cache = output.or(own).unwrap_or(BINARIES.into());
        inputs.iter().filter(|input| *input != Path::new("-")).try_for_each(|input| {
            fs::metadata(input).map(drop).with_context(|| format!("cannot read {}", input.display()))
        })?;
        let gather = |device: Option<&Arc<Device>>| {
            let recording =
                self.gather(&cache, device, &[], |loader| inputs.iter().try_for_each(|input| loader.add(input)))?;
            self.report_input_findings(&recording.profile);
            self.report_findings(&recording.profile, &recording.names().findings);
            self.ui.wrote("output", &cache);
            self.fail_if_unread(&recording)
        };
        let Some(spec) = spec else { return gather(None) };
        self.interrupts.tolerate(2);
        self.with_device(spec, None, |device| {
            if use_root && !device.request_root()? && *spec != Spec::Local {
                self.warn(
                    "there is no root here, so expect no kernel symbols, and no binaries that only root may read",
                );
            }
            gather(Some(device))
        })
    }
}
