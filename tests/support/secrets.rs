//! Looking for a secret in outputs, however they are packed, and in whatever another user could read.

use super::{
    Sandbox,
    totals::{gunzip, items, parquet_rows},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use std::{fs, io::Read, path::Path};

const TABLES_OF_TEXT: [&str; 8] =
    ["captures", "processes", "threads", "labels", "slices", "arguments", "fields", "logs"];

/// Runs each exporter that there is with no options, into `outputs/NAME`. Gives how many had something to write.
pub fn export_with_all(sandbox: &Sandbox, input: &str) -> usize {
    drop(fs::remove_dir_all(sandbox.path("outputs")));
    fs::create_dir(sandbox.path("outputs")).unwrap();
    let plugins = sandbox.run("list --message-format json").json();
    let exporters = items(&plugins).filter(|plugin| plugin["roles"] == "exporter");
    for name in exporters.map(|plugin| plugin["name"].as_str().unwrap()) {
        let needed = match name {
            "diff" => input.into(),
            "query" => format!("'{}'", TABLES_OF_TEXT.map(|table| format!("SELECT * FROM {table};")).concat()),
            _ => String::new(),
        };
        let ran = sandbox.run(&format!("run {name} {needed} -o outputs/{name} {input}"));
        let does_not_fit = ["nothing to write", "has no scheduling"].iter().any(|words| ran.err.contains(words));
        assert!(ran.status == Some(0) || does_not_fit, "{ran:?}");
    }
    sandbox.list("outputs").len()
}

/// A file's bytes, and then all that is packed in them.
fn unpacked(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    let mut bytes = sandbox.bytes(name);
    let text = String::from_utf8_lossy(&bytes).into_owned();
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes.extend(gunzip(&bytes));
    } else if bytes.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]) {
        bytes.extend(zstd::decode_all(&bytes[..]).unwrap());
    } else if bytes.starts_with(b"PAR1") {
        bytes.extend(serde_json::to_vec(&parquet_rows(sandbox, name)).unwrap());
    } else if text.starts_with("<!doctype html>") {
        let numbers = text.split("id=\"numbers\">").nth(1).unwrap().split('<').next().unwrap();
        flate2::read::ZlibDecoder::new(&STANDARD.decode(numbers).unwrap()[..]).read_to_end(&mut bytes).unwrap();
    }
    bytes
}

/// The files at or below `root` that hold `secret`.
pub fn holding(sandbox: &Sandbox, root: &str, secret: &[u8]) -> Vec<String> {
    let entries = walkdir::WalkDir::new(sandbox.path(root)).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let names = files.map(|file| file.path().strip_prefix(sandbox.path("")).unwrap().display().to_string());
    names.filter(|name| unpacked(sandbox, name).windows(secret.len()).any(|part| part == secret)).collect()
}

/// What at or below `root` has any rights for others than its owner. It may be changing meanwhile.
#[cfg(unix)]
pub fn open_to_others(root: &Path) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;
    let is_open = |entry: &walkdir::DirEntry| {
        entry.metadata().is_ok_and(|found| !found.is_symlink() && found.mode() & 0o077 != 0)
    };
    let entries = walkdir::WalkDir::new(root).into_iter().flatten();
    entries.filter(is_open).map(|entry| entry.path().display().to_string()).collect()
}
