//! Taking off the wrappers that recordings travel in. It knows no recording's format.

use crate::{Error, HEAD, Result, expansion_limit, too_expanded};
use encoding_rs_io::DecodeReaderBytes;
use memchr::memmem;
use std::io::{self, BufWriter, Read, Write};
use tracehost_model::{FileRange, text};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// Decompresses and transcodes `file` until it is plain, into a temporary file if need be.
pub fn plain(mut file: FileRange, damage: &mut Vec<String>) -> Result<FileRange> {
    let limit = expansion_limit(file.length);
    for _ in 0..4 {
        let head = file.slice(0, HEAD).to_vec()?;
        let reader: Box<dyn Read> = if head.starts_with(GZIP) {
            Box::new(flate2::read::MultiGzDecoder::new(file))
        } else if head.starts_with(ZSTD) {
            Box::new(zstd::Decoder::new(file)?)
        } else if let Some(AtraceStream { start, has_crlf }) = atrace_stream(&head) {
            let rest = file.slice(start as u64, u64::MAX);
            // An old adb shell turns every LF into CRLF, even in compressed data.
            let rest = if has_crlf { rewrite(rest, undo_crlf)? } else { rest };
            Box::new(flate2::read::ZlibDecoder::new(rest))
        } else if text::is_utf16(&head) {
            Box::new(DecodeReaderBytes::new(file))
        } else if head.contains(&b'\r') && !head.contains(&b'\n') && !head.contains(&0) {
            file = rewrite(file, |bytes, out| {
                out.extend(bytes.iter().map(|byte| if *byte == b'\r' { b'\n' } else { *byte }));
                bytes.len()
            })?;
            continue;
        } else {
            return Ok(file);
        };
        file = expand(reader, limit, damage)?;
    }
    Err(Error::Unusable("it is compressed too many times over".into()))
}

fn expand(mut reader: impl Read, limit: u64, damage: &mut Vec<String>) -> Result<FileRange> {
    let mut out = tempfile::tempfile()?;
    let mut buffer = vec![0; 256 << 10];
    let mut total = 0;
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => break,
            Ok(count) => {
                total += count as u64;
                if total > limit {
                    return Err(too_expanded());
                }
                out.write_all(&buffer[..count])?;
            }
            Err(error) if total == 0 => return Err(Error::at(0, format!("damaged compressed data ({error})"))),
            Err(error) => {
                damage.push(format!("its compressed data is cut short or damaged after {total} bytes ({error})"));
                break;
            }
        }
    }
    Ok(FileRange::whole(out)?)
}

/// Passes the file through `convert`, which says how many bytes it used; the rest come again with the next block.
fn rewrite(mut file: FileRange, convert: impl Fn(&[u8], &mut Vec<u8>) -> usize) -> io::Result<FileRange> {
    let mut out = BufWriter::new(tempfile::tempfile()?);
    let mut pending = Vec::new();
    let mut converted = Vec::new();
    while (&mut file).take(1 << 20).read_to_end(&mut pending)? > 0 {
        let used = convert(&pending, &mut converted);
        pending.drain(..used);
        out.write_all(&converted)?;
        converted.clear();
    }
    FileRange::whole(out.into_inner()?)
}

fn undo_crlf(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    let used = bytes.len() - usize::from(bytes.ends_with(b"\r"));
    out.extend((0..used).filter(|&at| !bytes[at..].starts_with(b"\r\n")).map(|at| bytes[at]));
    used
}

/// The zlib stream of `atrace -z`.
struct AtraceStream {
    start: usize,
    /// Whether its line ends were rewritten.
    has_crlf: bool,
}

fn atrace_stream(head: &[u8]) -> Option<AtraceStream> {
    let zlib = |at: usize| matches!(head.get(at..at + 2), Some([0x78, 0x01 | 0x5e | 0x9c | 0xda]));
    // Text may start with `x^` too.
    if zlib(0) && str::from_utf8(&head[..head.len().min(64)]).is_err() {
        return Some(AtraceStream { start: 0, has_crlf: false });
    }
    let after = memmem::find(&head[..head.len().min(4096)], b"TRACE:")? + 6;
    let has_crlf = head[after..].starts_with(b"\r\n");
    let start = after + 1 + usize::from(has_crlf);
    (head.get(start - 1) == Some(&b'\n') && zlib(start)).then_some(AtraceStream { start, has_crlf })
}
