//! `capture.json`, and the folder that it describes.

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, Write},
    path::{Path, PathBuf},
};
use tracehost_model::{FileRange, text};
use tracehost_runtime::{CaptureFolder, part_path};

pub(crate) const FILE: &str = "capture.json";
pub(crate) const BINARIES: &str = "binary_cache";
const VERSION: u32 = 1;

/// Keys that this version does not know are ignored, so later ones may add some.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Description {
    pub version: u32,
    pub id: String,
    pub host_version: String,
    pub started: String,
    pub command_line: Vec<String>,
    pub target: Target,
    /// Readings of several clocks at one moment, in nanoseconds by the clock's name.
    pub clocks: Vec<BTreeMap<String, u64>>,
    pub plugins: Vec<Used>,
    pub artifacts: Vec<Listed>,
    pub notes: BTreeMap<String, String>,
    pub lost: BTreeMap<String, u64>,
    pub complete: bool,
    /// Why it is not complete.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Target {
    pub name: String,
    pub hostname: String,
    pub arch: String,
    pub kernel: String,
    pub android: Option<String>,
    pub boot_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Used {
    pub name: String,
    pub version: String,
    pub sha256: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub name: String,
    pub plugin: String,
    pub format: Option<String>,
    pub clock: Option<String>,
    /// None until the recording has ended.
    pub size: Option<u64>,
    pub sha256: Option<String>,
}

/// An artifact's files, each with its name within the capture. One that was still growing bears `.part`.
pub(crate) fn files(folder: &Path, name: &str) -> Vec<(String, PathBuf)> {
    let Some(path) = text::contained(name).map(|relative| folder.join(relative)) else { return Vec::new() };
    let path = if path.exists() { path } else { part_path(&path) };
    let found =
        walkdir::WalkDir::new(&path).sort_by_file_name().into_iter().flatten().filter(|entry| entry.path().is_file());
    let named = |file: PathBuf| {
        let below = file.strip_prefix(&path).into_iter().flatten().map(|part| format!("/{}", part.to_string_lossy()));
        (name.to_string() + &below.collect::<String>(), file)
    };
    found.map(|entry| named(entry.into_path())).collect()
}

/// A file's size and hash. A folder's hash is of each file's name, a NUL and its bytes, in order.
fn measure(folder: &Path, name: &str) -> io::Result<(u64, String)> {
    let (mut size, mut hash) = (0, Sha256::new());
    for (inner, path) in files(folder, name) {
        if inner != name {
            hash.update(inner + "\0");
        }
        let mut reader = io::BufReader::with_capacity(256 << 10, fs::File::open(path)?);
        while let block @ [_, ..] = reader.fill_buf()? {
            let length = block.len();
            hash.update(block);
            reader.consume(length);
            size += length as u64;
        }
    }
    Ok((size, hex::encode(hash.finalize())))
}

/// Writes a file so that it appears whole.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut fs::File) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().prefix(".tracehost").make_in(folder, |path| fs::File::create_new(path))?;
        write(file.as_file_mut())?;
        Ok::<_, io::Error>(file.persist(path).map(drop)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

impl Description {
    pub fn new(target: Target, plugins: Vec<Used>) -> Self {
        let now = std::time::SystemTime::now();
        Self {
            version: VERSION,
            id: hex::encode(&Sha256::digest(format!("{now:?}{target:?}{}", std::process::id()))[..8]),
            host_version: env!("CARGO_PKG_VERSION").into(),
            started: humantime::format_rfc3339_seconds(now).to_string(),
            command_line: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
            target,
            plugins,
            ..Self::default()
        }
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let read = || {
            let json: serde_json::Value = serde_json::from_str(
                &text::decode(&FileRange::open(&folder.join(FILE))?.to_vec()?).map_err(|problem| anyhow!(problem))?,
            )?;
            match json["version"].as_u64() {
                Some(version) if version <= VERSION.into() => Ok(serde_json::from_value(json)?),
                Some(version) => bail!(
                    "its `version` is {version}, and this tracehost reads up to {VERSION}: install a newer tracehost"
                ),
                None => bail!("it has no `version`"),
            }
        };
        read().with_context(|| format!("its {FILE} is unreadable (each file in the folder can still be given to -i)"))
    }

    /// Takes over what the collectors have said so far.
    pub fn absorb(&mut self, folder: &CaptureFolder) {
        let contents = folder.contents().clone();
        let listed = |(name, declared): (String, tracehost_runtime::Declared)| Listed {
            name,
            plugin: declared.plugin,
            format: declared.format,
            clock: declared.clock,
            size: None,
            sha256: None,
        };
        (self.artifacts, self.notes, self.lost) =
            (contents.artifacts.into_iter().map(listed).collect(), contents.notes, contents.lost);
    }

    /// Fills in the artifacts' sizes and hashes.
    pub fn measured(&self, folder: &Path) -> Vec<Listed> {
        let with_size = |artifact: &Listed| {
            let (size, sha256) =
                measure(folder, &artifact.name).ok().filter(|_| folder.join(&artifact.name).exists()).unzip();
            Listed { size, sha256, ..artifact.clone() }
        };
        self.artifacts.iter().map(with_size).collect()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        write_whole(&folder.join(FILE), |file| file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes()))
    }
}
