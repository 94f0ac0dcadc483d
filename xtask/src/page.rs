//! What the `html` plugin puts into each page: its script and style, bundled, and its engine.

use crate::{root, run, write_if_changed};
use anyhow::{Context, Result};
use flate2::{Compression, write::ZlibEncoder};
use std::{fs, io::Write, process::Command};
use tracehost_packages::author;

/// Another version would make other bytes.
const ESBUILD: &str = "esbuild@0.28.2";
/// Where `plugins/html/src/page.rs` finds them.
const FOLDER: &str = "target/page";

/// `cargo` is the start of a command that builds for WebAssembly.
pub fn build(mut cargo: Command) -> Result<()> {
    let folder = root().join(FOLDER);
    let bundles = folder.join("fresh");
    let mut esbuild = Command::new("npm");
    esbuild.current_dir(root().join("plugins/html/page"));
    esbuild.args(["exec", "--yes", "--prefer-offline", "--", ESBUILD, "main.ts", "page.css", "--bundle", "--minify"]);
    esbuild
        .args(["--format=esm", "--target=es2023", "--log-level=warning"])
        .arg(format!("--outdir={}", bundles.display()));
    run(&mut esbuild).context("cannot bundle the page's script, which takes Node.js and npm")?;
    for name in ["main.js", "page.css"] {
        write_if_changed(&folder.join(name), &fs::read(bundles.join(name))?)?;
    }

    let modules = author::cargo_modules(cargo.args(["--profile=page", "--package=tracehost-page-engine"]))?;
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::best());
    packed.write_all(&fs::read(modules.last().context("cargo made no engine for the page")?)?)?;
    write_if_changed(&folder.join("engine.wasm.z"), &packed.finish()?)?;
    Ok(())
}
