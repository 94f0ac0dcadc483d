//! Compresses the committed agents.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=agents");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    for name in ["x86_64", "aarch64", "armv7"] {
        fs::write(out.join(name), zstd::bulk::compress(&fs::read(format!("agents/{name}"))?, 19)?)?;
    }
    Ok(())
}
