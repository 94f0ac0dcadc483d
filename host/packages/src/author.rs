//! For a plugin's author: a new crate, and the one `.wasm` that is made of it.

use crate::{Package, read};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tracehost_manifest::{Manifest, is_valid_name, section};

/// The target that Rust plugins are built for.
pub const TARGET: &str = "wasm32-unknown-unknown";

/// Where a new crate gets the SDK.
pub enum Sdk {
    /// A checkout's `sdk` folder.
    Path(PathBuf),
    /// A repository.
    Git(String),
}

impl Sdk {
    /// The key and value by which a Cargo.toml depends on it.
    fn dependency(&self) -> Result<String> {
        match self {
            Self::Git(url) => Ok(format!("git = {}", toml_edit::Value::from(url))),
            Self::Path(path) => {
                let found = [path.join("sdk"), path.clone()].into_iter().find(|path| path.join("src/harness").is_dir());
                let found =
                    found.with_context(|| format!("{} is not the SDK, or a checkout that holds it", path.display()))?;
                Ok(format!("path = {}", toml_edit::Value::from(&*std::path::absolute(found)?.to_string_lossy())))
            }
        }
    }
}

/// A small working plugin to start from.
pub struct Template {
    manifest: &'static str,
    code: &'static str,
}

impl Template {
    /// A collector.
    pub const COLLECTOR: Self =
        Self { manifest: include_str!("../templates/collector.toml"), code: include_str!("../templates/collector.rs") };
    /// An exporter.
    pub const EXPORTER: Self =
        Self { manifest: include_str!("../templates/exporter.toml"), code: include_str!("../templates/exporter.rs") };
}

/// Makes a crate from a template.
pub fn new(folder: &Path, template: &Template, sdk: &Sdk) -> Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str()).filter(|name| is_valid_name(name));
    let name = name.with_context(|| {
        format!("`{}` cannot name a plugin: use lower-case letters, digits and dashes", folder.display())
    })?;
    ensure!(folder.symlink_metadata().is_err(), "{} exists already", folder.display());
    let sdk = sdk.dependency()?;
    let files = [
        ("Cargo.toml", include_str!("../templates/crate.toml")),
        ("plugin.toml", template.manifest),
        ("src/lib.rs", template.code),
        (".gitignore", "/target\n"),
    ];
    for (file, text) in files {
        crate::save(&folder.join(file), text.replace("PLUGIN-NAME", name).replace("sdk = true", &sdk).as_bytes())?;
    }
    Ok(())
}

/// Makes a plugin of a core module or a component, and the text of its manifest.
pub fn assemble(wasm: &[u8], manifest: &Path) -> Result<Package> {
    let text = read(manifest)?;
    let parsed = Manifest::parse(&text).map_err(|problem| anyhow!("{}: {problem}", manifest.display()))?;
    let text = tracehost_model::text::decode(&text).map_err(anyhow::Error::msg)?;
    let mut component = if wasm.starts_with(b"\0asm\x01\0\0\0") {
        wit_component::ComponentEncoder::default()
            .validate(true)
            .module(wasm)?
            .encode()
            .context("cannot make a component of the module")?
    } else {
        wasm.into()
    };
    for asset in &parsed.assets {
        let bytes = read(&manifest.with_file_name(&asset.path))?;
        component = section::embed_asset(&component, asset, &bytes)
            .map_err(|problem| anyhow!("cannot add the asset `{}`: {problem}", asset.name))?;
    }
    let bytes =
        section::embed(&component, text.as_bytes()).map_err(|problem| anyhow!("cannot add the manifest: {problem}"))?;
    ensure!(
        section::api_version(&bytes).is_some(),
        "it exports nothing of tracehost:plugin; in Rust, call `tracehost_sdk::plugin!`"
    );
    Package::new(bytes, "what was built")
}

/// Whether `rustc`, or the one that `$RUSTC` names, has the standard library for [`TARGET`].
pub fn has_target(folder: &Path) -> bool {
    let rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .current_dir(folder)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output();
    rustc.is_ok_and(|output| {
        output.status.success() && Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir()
    })
}

/// Runs a `cargo build` for [`TARGET`], and gives the modules that it made.
pub fn cargo_modules(cargo: &mut Command) -> Result<Vec<PathBuf>> {
    let output =
        cargo.args(["--target", TARGET, "--message-format=json-render-diagnostics"]).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo: install Rust")?;
    ensure!(output.status.success(), "cargo could not build it");
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().map_while(Result::ok);
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    Ok(files.filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from)).collect())
}

/// Makes the plugin that `manifest` describes: of `wasm`, or else of the crate beside the manifest.
/// It is written to `output`, or else beside the manifest.
pub fn build(manifest: &Path, wasm: Option<&Path>, output: Option<&Path>, cargo_flags: &[&str]) -> Result<PathBuf> {
    ensure!(
        manifest.is_file(),
        "there is no {}: run this in a plugin's folder, or make one with `tracehost new`",
        manifest.display()
    );
    let folder = manifest.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let wasm = match wasm {
        Some(wasm) => wasm.into(),
        None if !has_target(folder) => {
            bail!("Rust's {TARGET} target is missing. To add it, run:\n    rustup target add {TARGET}")
        }
        None => {
            let modules = cargo_modules(
                Command::new("cargo").current_dir(folder).args(["build", "--release"]).args(cargo_flags),
            )?;
            modules
                .into_iter()
                .last()
                .context("cargo made no .wasm: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")?
        }
    };
    let package =
        assemble(&read(&wasm)?, manifest).with_context(|| format!("cannot make a plugin of {}", wasm.display()))?;
    let output =
        output.map_or_else(|| manifest.with_file_name(format!("{}.wasm", package.manifest.name)), PathBuf::from);
    let is_foreign = crate::read_if_there(&output)?.is_some_and(|old| !old.is_empty() && !old.starts_with(b"\0asm"));
    ensure!(!is_foreign, "{} exists and is not a plugin, so it is never replaced", output.display());
    crate::save(&output, &package.bytes()?).map(|()| output)
}
