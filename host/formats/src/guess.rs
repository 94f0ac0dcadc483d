//! Telling the user what a file is that nothing reads.

use memchr::memmem;

const BY_MAGIC: &[(&[u8], &str)] = &[
    (b"\x7fELF", "an ELF binary; give its folder with --symfs"),
    (b"\0asm", "WebAssembly; to use it as a plugin, name it after `run`"),
    (b"\xfd7zXZ", "an xz file; unpack it first"),
    (b"BZh", "a bzip2 file; unpack it first"),
    (b"DAE\n", "one OProfile sample file; give the session's folder"),
    (b"\x89PNG", "a PNG image"),
    (b"%PDF", "a PDF document"),
    (b"PAR1", "a Parquet file"),
];

/// What a file with this start seems to be.
pub fn looks_like(head: &[u8]) -> &'static str {
    if let Some((_, what)) = BY_MAGIC.iter().find(|(magic, _)| head.starts_with(magic)) {
        return what;
    }
    let has = |text: &str| memmem::find(head, text.as_bytes()).is_some();
    match crate::bytes::without_bom(head).trim_ascii_start().first() {
        None => "an empty file",
        Some(b'{') => "JSON, but neither trace events nor the trace.json of an Intel PT bundle",
        _ if has("<svg") && !has("<html") => "an SVG image",
        _ if head.contains(&0) => "binary data of an unknown kind",
        _ => "text with no trace events or stacks in it",
    }
}
