//! What a DCTV file has around its events: a first line with the length of its footer, which is JSON.

use crate::{
    Result,
    bytes::{number, without_bom},
    thread_table,
};
use tracehost_model::{Builder, FileRange};

pub(super) const START: &[u8] = b"# DCTV ";

fn footer(file: &FileRange, first_line: &[u8]) -> Option<serde_json::Value> {
    // Some slack, for a file whose line ends were rewritten.
    let length = number(first_line)?.min(256 << 20) + 16;
    let tail = file.slice(file.length.saturating_sub(length), length).to_vec().ok()?;
    let last_line = tail.trim_ascii_end().rsplit(|byte| *byte == b'\n').next()?;
    serde_json::from_slice(last_line.strip_prefix(b"# ")?).ok()
}

/// Takes the facts of a DCTV file. Other files have none.
pub(super) fn read_footer(file: &FileRange, builder: &mut Builder) -> Result<()> {
    let head = file.slice(0, 64).to_vec()?;
    let Some(rest) = without_bom(&head).strip_prefix(START) else { return Ok(()) };
    let Some(footer) = footer(file, rest) else {
        builder.source().report_damage("this DCTV file is incomplete: it has no footer");
        return Ok(());
    };
    let strings = |key: &str| footer[key].as_array().into_iter().flatten().filter_map(|item| item.as_str());
    for table in strings("snapshots") {
        thread_table::read(table, builder);
    }
    for key in ["enabled_events", "atrace_categories", "atrace_apps", "kernel_version"] {
        let text = footer[key].as_str().map_or_else(|| Vec::from_iter(strings(key)).join(" "), String::from);
        builder.source().set(&key.replace('_', "-"), text);
    }
    builder.source().set("cpuinfo", footer["cpuinfo"].as_str().unwrap_or_default());
    Ok(())
}
