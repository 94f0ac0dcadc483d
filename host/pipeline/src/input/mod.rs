//! Reading inputs, of whatever kind, into one profile.

mod captured;

use crate::{
    Host, Segment,
    capture::{self, BINARIES, Description},
    fetch::{Fetcher, Pulling},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};
use tracehost_formats::{
    bundle,
    ftrace::{self, Container},
    perf,
    sniff::{self, Kind},
};
use tracehost_manifest::Decoder;
use tracehost_model::{ClockMap, FileRange, Profile, Source, SourceId, Unwinder, text};
use tracehost_runtime::{Artifact, Decoding, Recording, Role, Step};
use tracehost_symbols::{Binaries, Places};

const MAX_DESCRIPTION: u64 = 256 << 20;

/// The entries that make `folder` one of a decoder's format, if it is.
fn holds<'a>(decoder: &'a Decoder, folder: &Path) -> Option<&'a Vec<String>> {
    let is_there = |name: &String| text::contained(name).is_some_and(|name| folder.join(name).exists());
    decoder.folders.iter().find(|entries| !entries.is_empty() && entries.iter().all(is_there))
}

pub(crate) struct Loader<'a> {
    host: &'a Host,
    /// The run's own plugins, which are tried first as decoders.
    plugins: &'a [Segment],
    profile: Profile,
    binaries: Binaries,
    artifacts: Vec<Artifact>,
    /// For the next decoder's times.
    clock: ClockMap,
    pub fetcher: Arc<Fetcher>,
    /// The binary cache of every input, instead of each one's own.
    pub cache: Option<PathBuf>,
    /// Whether the inputs are known to have been recorded here.
    pub is_this_machine: bool,
}

impl Host {
    pub(crate) fn binary_store(&self) -> PathBuf {
        self.catalog.home.cache.join("binaries")
    }

    /// Where binaries are looked for. Fails if the user named a place that is not there.
    pub(crate) fn places(&self) -> Result<Places> {
        let settings = &self.settings;
        for folder in &settings.symfs {
            ensure!(folder.is_dir(), "--symfs {} is not a folder", folder.display());
        }
        if let Some(file) = &settings.kallsyms {
            ensure!(file.is_file(), "--kallsyms {} is not a file", file.display());
        }
        let product = std::env::var_os("ANDROID_PRODUCT_OUT").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let mut places = Places::new(
            settings.symfs.iter().cloned().chain(product.as_ref().map(|folder| folder.join("symbols"))).collect(),
        );
        (places.mirrors, places.kallsyms, places.store) =
            (Vec::from_iter(product), settings.kallsyms.clone(), Some(self.binary_store()));
        Ok(places)
    }
}

impl<'a> Loader<'a> {
    pub fn new(host: &'a Host, plugins: &'a [Segment], pulling: Option<Pulling>) -> Result<Self> {
        let fetcher = Arc::new(Fetcher::new(host.binary_store(), host.settings.offline, host.ui.clone(), pulling));
        let binaries = Binaries::new(host.places()?, Some(fetcher.clone()));
        Ok(Self {
            host,
            plugins,
            profile: Profile::default(),
            binaries,
            artifacts: Vec::new(),
            clock: ClockMap::default(),
            fetcher,
            cache: None,
            is_this_machine: false,
        })
    }

    pub fn finish(self) -> Recording {
        Recording::new(self.profile, self.binaries, self.artifacts, perf::parse_kallsyms)
    }

    /// Adds a capture, a raw file or folder, or with `-`, standard input.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let _span = tracing::debug_span!("read", input = %path.display()).entered();
        let name = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        self.add_named(path, &name).with_context(|| format!("cannot read {name}"))
    }

    fn add_named(&mut self, path: &Path, name: &str) -> Result<()> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let capture = [path, folder].into_iter().find(|capture| capture.join(capture::FILE).is_file());
        if let Some(capture) = capture.filter(|capture| *capture == path || path.ends_with(capture::FILE)) {
            return self.add_capture(capture, &Description::load(capture)?);
        }
        let source = self.profile.add_source(name);
        if path.is_dir() {
            return self.add_folder(path, source);
        }
        let cache = self.cache.clone().or(Some(folder.join(BINARIES)).filter(|cache| cache.is_dir()));
        if path != Path::new("-") && fs::metadata(path)?.is_file() {
            return self.add_file(path, source, cache);
        }
        // A pipe can be read only once, and only forwards.
        let mut copy = tempfile::NamedTempFile::new()?;
        match path.to_str() {
            Some("-") if io::IsTerminal::is_terminal(&io::stdin()) => {
                bail!("it is a terminal; pipe a recording into it")
            }
            Some("-") => io::copy(&mut io::stdin().lock(), copy.as_file_mut())?,
            #[cfg(unix)]
            _ if !std::os::unix::fs::FileTypeExt::is_fifo(&fs::metadata(path)?.file_type()) => {
                bail!("it is a device or a socket, not a file")
            }
            _ => io::copy(&mut fs::File::open(path)?, copy.as_file_mut())?,
        };
        let first = self.artifacts.len();
        let result = self.add_file(copy.path(), source, cache);
        // The copy goes away now, so that no way of ending the run can leave it behind.
        self.artifacts.truncate(first);
        result
    }

    fn list(&mut self, source: SourceId, files: Vec<(String, PathBuf)>) -> Vec<Artifact> {
        let artifact = |(name, path): (String, PathBuf)| Artifact {
            source,
            name,
            size: fs::metadata(&path).map_or(0, |file| file.len()),
            path,
        };
        let listed: Vec<Artifact> = files.into_iter().map(artifact).collect();
        self.artifacts.extend(listed.clone());
        listed
    }

    fn add_file(&mut self, path: &Path, source: SourceId, cache: Option<PathBuf>) -> Result<()> {
        let listed =
            self.list(source, vec![(path.file_name().unwrap_or_default().to_string_lossy().into(), path.into())]);
        self.binaries.set_origin(source, cache.clone(), self.is_this_machine);
        let (binaries, known_here) = (&self.binaries, self.is_this_machine);
        let origin = |facts: &Source| {
            binaries.set_origin(
                source,
                cache,
                known_here
                    || facts.get("device").is_some_and(|name| Some(name) == tracehost_symbols::host_name().as_deref()),
            )
        };
        let Some(looks_like) = read(path, source, &ClockMap::default(), binaries, &mut self.profile, origin)? else {
            return Ok(());
        };
        let head = FileRange::open(path)?.slice(0, 4096).to_vec()?;
        let is_its = |decoder: &Decoder| {
            decoder.magic.as_ref().is_some_and(|magic| !magic.is_empty() && head.starts_with(magic.as_bytes()))
        };
        ensure!(
            self.decode(None, is_its, source, |_, _| listed)?,
            "it is not a recording that tracehost or any plugin here reads; it looks like {looks_like}"
        );
        Ok(())
    }

    fn add_folder(&mut self, path: &Path, source: SourceId) -> Result<()> {
        let cache = self.cache.clone().or(Some(path.join(BINARIES)));
        self.binaries.set_origin(source, cache.clone(), false);
        // An LLDB bundle, or a folder of perf's.
        if let Some(file) = ["trace.json", "data"].map(|name| path.join(name)).iter().find(|file| file.is_file()) {
            return self.add_file(file, source, cache);
        }
        let files = |loader: &mut Self, decoder: &Decoder| {
            loader.list(
                source,
                holds(decoder, path).into_iter().flatten().flat_map(|name| capture::files(path, name)).collect(),
            )
        };
        if !self.decode(None, |decoder| holds(decoder, path).is_some(), source, files)? {
            let inside = ["perf.data", "trace.dat"].into_iter().map(|name| path.join(name)).find(|file| file.is_file());
            bail!(
                "it is a folder, but has no {}{}",
                capture::FILE,
                inside.map_or(String::new(), |file| format!("; did you mean {}?", file.display()))
            );
        }
        Ok(())
    }

    /// Runs the first decoder that `fits` on the files that `files` gives. False: there is none.
    fn decode(
        &mut self,
        likely: Option<&str>,
        fits: impl Fn(&Decoder) -> bool,
        source: SourceId,
        files: impl FnOnce(&mut Self, &Decoder) -> Vec<Artifact>,
    ) -> Result<bool> {
        let catalog = &self.host.catalog;
        let fits = |package: &tracehost_packages::Package| package.manifest.decoder.as_ref().is_some_and(&fits);
        let others = || {
            catalog
                .list()
                .into_iter()
                .flatten()
                .filter(|row| !row.shadowed && (row.roles.is_empty() || row.roles.contains("decoder")))
                .map(|row| row.name)
        };
        let names = likely
            .filter(|name| tracehost_manifest::is_valid_name(name))
            .map(String::from)
            .into_iter()
            .chain(std::iter::once_with(others).flatten());
        let mut packages = self
            .plugins
            .iter()
            .map(|segment| segment.package.clone())
            .chain(names.filter_map(|name| catalog.find(&name).ok()));
        let Some(package) = packages.find(fits) else { return Ok(false) };
        let files = package.manifest.decoder.as_ref().map(|decoder| files(self, decoder)).unwrap_or_default();
        let profile = Arc::new(std::sync::Mutex::new(std::mem::take(&mut self.profile)));
        let decoding =
            Decoding { artifacts: files, profile: profile.clone(), source, clock: std::mem::take(&mut self.clock) };
        let instance = self.host.instance(&Segment::new(package, ""), Role::Decoding(decoding));
        let result =
            instance.and_then(|mut instance| instance.call(Step::Decode).map_err(|failure| anyhow!("{failure}")));
        self.profile = std::mem::take(&mut profile.lock().unwrap_or_else(std::sync::PoisonError::into_inner));
        result.map(|()| true)
    }
}

/// The files `PATH.0`, `PATH.1` and so on.
fn numbered_beside(path: &Path) -> Vec<FileRange> {
    (0..).map_while(|number| FileRange::open(&path.with_added_extension(format!("{number}"))).ok()).collect()
}

/// Reads a file in one of the host's own formats, or else says what it looks like.
/// `on_facts` is called before any binary is looked for.
fn read(
    path: &Path,
    source: SourceId,
    clock: &ClockMap,
    binaries: &Binaries,
    profile: &mut Profile,
    on_facts: impl FnOnce(&Source),
) -> Result<Option<&'static str>> {
    let (kind, file) = sniff::open(FileRange::open(path)?, &mut profile.source(source).warnings)?;
    let unwinder = |facts: &Source| {
        on_facts(facts);
        binaries as &dyn Unwinder
    };
    match kind {
        Kind::Perf => perf::read(file, numbered_beside(path), source, clock, unwinder, profile)?,
        Kind::TraceDat => ftrace::read(Container::Dat(file, Vec::new()), source, clock, profile)?,
        Kind::TraceText => ftrace::read(Container::Text(file), source, clock, profile)?,
        Kind::Bundle => {
            let named = bundle::read(
                &file.slice(0, MAX_DESCRIPTION).to_vec()?,
                path.parent().unwrap_or(Path::new("")),
                source,
                profile,
            )?;
            named.into_iter().for_each(|(module, path)| binaries.set_file(module, path));
        }
        Kind::Other(what) => return Ok(Some(what)),
    }
    Ok(None)
}
