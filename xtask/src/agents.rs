//! The committed agents and heap libraries, and the digest of what they were built from.

use crate::{root, run, write_if_changed};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::{fs, path::PathBuf, process::Command};

const FOLDER: &str = "host/target/agents";
const DIGEST: &str = "host/target/agents/sources.sha256";
const LIBRARIES: &str = "plugins/heap/libraries";
const RUST: &str = "1.96.0";

/// Each agent's name and Rust target. No part of a C library is linked, so musl is only the targets' name.
const AGENTS: [(&str, &str); 3] = [
    ("x86_64", "x86_64-unknown-linux-musl"),
    ("aarch64", "aarch64-unknown-linux-musl"),
    ("armv7", "armv7-unknown-linux-musleabi"),
];
/// The crates from the registry whose code is in an agent.
const DEPENDENCIES: [&str; 13] = [
    "bitflags",
    "foldhash",
    "gimli",
    "hashbrown",
    "libm",
    "linux-raw-sys",
    "lock_api",
    "rustix",
    "scopeguard",
    "syscalls",
    "talc",
    "thiserror",
    "wildcard",
];
/// Where an ELF32 header has its flags, and the two that say how floating-point arguments are passed.
const ARM_FLAGS_BYTE: usize = 37;
const ARM_FLOAT_ABI_BITS: u8 = 0b110;

/// A digest of the agents' sources, their dependencies' versions, this recipe, and the agents themselves.
fn digest() -> Result<String> {
    let mut hash = Sha256::new();
    let agents = AGENTS.map(|(name, _)| format!("{FOLDER}/{name}"));
    for part in ["agent", "host/recorder", "host/ring", "preload", "xtask/src/agents.rs", LIBRARIES]
        .into_iter()
        .chain(agents.iter().map(String::as_str))
    {
        for entry in walkdir::WalkDir::new(root().join(part)).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hash.update(entry.path().strip_prefix(root())?.to_string_lossy().replace('\\', "/"));
                hash.update(Sha256::digest(fs::read(entry.path())?));
            }
        }
    }
    for package in fs::read_to_string(root().join("Cargo.lock"))?.split("[[package]]") {
        if DEPENDENCIES.iter().any(|name| package.contains(&format!("name = \"{name}\"\n"))) {
            hash.update(package.lines().find(|line| line.starts_with("version")).unwrap_or_default());
        }
    }
    Ok(hex::encode(hash.finalize()) + "\n")
}

/// Rust with its library's sources, from which that is built for each target.
pub fn toolchain() -> Result<PathBuf> {
    let folder = root().join("target/agent-toolchain");
    if !folder.join("lib/rustlib/src").exists() {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "-c", "conda-forge", "-p"]).arg(&folder);
        run(create.args([format!("rust={RUST}"), format!("rust-src={RUST}")]))
            .context("other targets are built with conda-forge's Rust, which needs micromamba")?;
    }
    Ok(folder)
}

/// cargo, set up to build a freestanding package. All share one build of Rust's library for each target.
fn cargo(subcommand: &str, package: &str) -> Result<Command> {
    let toolchain = toolchain()?;
    let mut flags = Vec::from(
        [
            "-Clinker=rust-lld",
            "-Clink-self-contained=no",
            "-Clink-arg=--build-id",
            "-Ctarget-feature=-crt-static",
            "-Cforce-unwind-tables=yes",
        ]
        .map(String::from),
    );
    // Panic messages hold paths, which would differ with the machine. Of two prefixes that match, the last is used.
    let cargo_home =
        std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
    let registries = fs::read_dir(cargo_home.unwrap_or_default().join("registry/src")).into_iter().flatten().flatten();
    for path in registries.map(|entry| entry.path()).chain([root(), toolchain.clone()]) {
        flags.push(format!("--remap-path-prefix={}=.", path.display()));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([toolchain.join("bin")].into_iter().chain(std::env::split_paths(&path)))?;
    let mut cargo = Command::new(toolchain.join("bin/cargo"));
    cargo.current_dir(root()).args([subcommand, "--locked", "--package", package, "--features=freestanding"]);
    cargo.args(["--profile=agent", "--target-dir=target/agents"]);
    cargo.args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"]);
    cargo.env("PATH", path).env("RUSTC", toolchain.join("bin/rustc")).env("RUSTC_BOOTSTRAP", "1");
    // The bytes must not depend on how the caller likes its own builds.
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_PROFILE_") || name == "CARGO_INCREMENTAL" {
            cargo.env_remove(name);
        }
    }
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(cargo)
}

fn update(file: &str, bytes: &[u8]) -> Result<()> {
    if write_if_changed(&root().join(file), bytes)? {
        println!("{file}: {} bytes", bytes.len());
    }
    Ok(())
}

/// Before 2.34, glibc has `dlsym` in libdl.so.2. Later ones keep that file, and musl takes its name as its own. So the
/// library needs it, and is linked with an empty file of that name.
fn make_empty_libdl(target: &str) -> Result<()> {
    let folder = root().join("target/agents").join(target);
    let script = folder.join("empty.ld");
    fs::write(&script, "SECTIONS {}")?;
    let emulation = match target.split('-').next() {
        Some("x86_64") => "elf_x86_64",
        Some("aarch64") => "aarch64linux",
        _ => "armelf_linux_eabi",
    };
    let toolchain = toolchain()?;
    let host = Command::new(toolchain.join("bin/rustc")).args(["--print", "host-tuple"]).output()?.stdout;
    let linker = toolchain.join("lib/rustlib").join(String::from_utf8(host)?.trim()).join("bin/rust-lld");
    let stub = folder.join("libdl.so.2");
    let mut link = Command::new(linker);
    run(link.args(["-flavor", "gnu", "-shared", "-soname=libdl.so.2", "-m", emulation, "-o"]).args([&stub, &script]))
}

fn build_library(name: &str, target: &str) -> Result<()> {
    let mut cargo = cargo("rustc", "tracehost-preload")?;
    cargo.args(["--crate-type=cdylib", "--target", target, "--", "-Ztls-model=initial-exec", "-Cstrip=symbols"]);
    make_empty_libdl(target)?;
    let stub = format!("target/agents/{target}/libdl.so.2");
    for argument in ["--no-as-needed", &stub, "-Bsymbolic-functions", "--hash-style=both"] {
        cargo.arg(format!("-Clink-arg={argument}"));
    }
    run(&mut cargo)?;
    let mut built = fs::read(root().join(format!("target/agents/{target}/agent/libtracehost_preload.so")))?;
    // No function of it takes a float, and glibc loads one that names neither convention with both.
    if name == "armv7" {
        built[ARM_FLAGS_BYTE] &= !ARM_FLOAT_ABI_BITS;
    }
    update(&format!("{LIBRARIES}/{name}.so"), &built)
}

fn build_agent(name: &str, target: &str) -> Result<()> {
    let mut cargo = cargo("rustc", "tracehost-agent")?;
    run(cargo.args(["--target", target, "--", "-Crelocation-model=static", "-Clink-arg=-static"]))?;
    let built = fs::read(root().join(format!("target/agents/{target}/agent/tracehost-agent")))?;
    update(&format!("{FOLDER}/{name}"), &built)
}

pub fn build() -> Result<()> {
    for folder in [FOLDER, LIBRARIES] {
        fs::create_dir_all(root().join(folder))?;
    }
    for (name, target) in AGENTS {
        build_agent(name, target)?;
        build_library(name, target)?;
    }
    update(DIGEST, digest()?.as_bytes())
}

pub fn lint() -> Result<()> {
    let mut clippy = cargo("clippy", "tracehost-agent")?;
    run(clippy
        .arg("--package=tracehost-preload")
        .args(AGENTS.map(|(_, target)| format!("--target={target}")))
        .args(["--", "-D", "warnings"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_agents_were_built_from_the_sources_as_they_are_and_are_small() {
        assert_eq!(fs::read_to_string(root().join(DIGEST)).unwrap(), digest().unwrap(), "run `cargo xtask agents`");
        for (name, _) in AGENTS {
            assert!(fs::metadata(root().join(FOLDER).join(name)).unwrap().len() < 1_000_000, "{name}");
        }
    }
}
