//! Lists the committed components with their digests, so that no run has to hash them.

use sha2::{Digest, Sha256};
use std::{env, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=builtin");
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("builtin");
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    let mut list = String::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "wasm")) {
        let name = path.file_stem().unwrap_or_default();
        let digest = hex::encode(Sha256::digest(fs::read(path)?));
        list += &format!("Builtin {{ name: {name:?}, sha256: {digest:?}, bytes: include_bytes!({path:?}) }},\n");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("builtin.rs"), format!("&[{list}]"))?;
    Ok(())
}
