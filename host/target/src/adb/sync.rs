//! adb's file transfers. Each message is four letters, a 32-bit length and data. No message states a file's size,
//! so there is no limit to it.

use super::server::{REPLY_LIMIT, Socket, broken, read_array};
use crate::{Error, Result};
use std::{
    io::{BufReader, Read, Write},
    time::Duration,
};

const MAX_CHUNK: usize = 64 << 10;
const MAX_PATH: usize = 1024;
/// The server takes a pushed file into its memory faster than the device does, so the answer comes long after the last
/// byte. This allows for a link of 256 KiB a second.
const TIMEOUT_PER_CHUNK: Duration = Duration::from_millis(250);

fn send(to: &mut impl Write, kind: &[u8; 4], number: usize, data: &[u8]) -> Result<()> {
    to.write_all(&[kind, &(number as u32).to_le_bytes()[..], data].concat()).map_err(broken)
}

fn request(to: &mut impl Write, kind: &[u8; 4], path: &str) -> Result<()> {
    if path.len() > MAX_PATH {
        return Err(Error::Refused(format!("the path is longer than adb's limit of {MAX_PATH} bytes: {path}")));
    }
    send(to, kind, path.len(), path.as_bytes())
}

/// Reads the next message into `data`, and says whether it is more of a file.
fn receive(from: &mut impl Read, data: &mut Vec<u8>, doing: &str) -> Result<bool> {
    let kind = read_array::<4>(from)?;
    let length = u32::from_le_bytes(read_array(from)?) as usize;
    match &kind {
        b"DONE" | b"OKAY" => return Ok(false),
        b"DATA" | b"FAIL" if length <= MAX_CHUNK => data.resize(length, 0),
        _ => return Err(Error::Link("adbd sent an impossible message".into())),
    }
    from.read_exact(data).map_err(broken)?;
    if &kind == b"FAIL" {
        Err(Error::Refused(format!("cannot {doing}: {}", String::from_utf8_lossy(data))))
    } else {
        Ok(true)
    }
}

/// Copies a file from the device.
pub fn pull(socket: &mut (impl Read + Write), path: &str, to: &mut dyn Write) -> Result<()> {
    request(socket, b"RECV", path)?;
    let mut from = BufReader::with_capacity(256 << 10, socket);
    let mut data = Vec::new();
    let doing = format!("read {path}");
    while receive(&mut from, &mut data, &doing)? {
        to.write_all(&data)?;
    }
    Ok(())
}

pub(super) fn push(socket: &mut Socket, from: &mut dyn Read, path: &str) -> Result<()> {
    request(socket, b"SEND", &format!("{path},{}", 0o100_755))?;
    let mut chunk = Vec::with_capacity(MAX_CHUNK);
    let mut limit = REPLY_LIMIT;
    while from.take(MAX_CHUNK as u64).read_to_end(&mut chunk)? > 0 {
        send(socket, b"DATA", chunk.len(), &chunk)?;
        chunk.clear();
        limit += TIMEOUT_PER_CHUNK;
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    send(socket, b"DONE", now as usize, &[])?;
    socket.set_read_limit(Some(limit))?;
    receive(socket, &mut chunk, &format!("write {path}"))?;
    Ok(socket.set_read_limit(Some(REPLY_LIMIT))?)
}
