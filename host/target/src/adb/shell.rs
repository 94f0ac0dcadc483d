//! adb's two shell protocols.

use super::server::{Socket, broken, read_array};
use crate::{Error, Result, quote};
use memchr::memmem;
use std::io::{self, BufReader, Read, Write};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const EXIT: u8 = 3;
const CLOSE_STDIN: u8 = 4;
const MAX_PACKET: u32 = 4 << 20;

/// Standard input in shell v2, whose packets are a kind, a 32-bit length and the data.
pub(super) struct Input(pub Socket);

impl Input {
    fn packet(&mut self, kind: u8, data: &[u8]) -> io::Result<()> {
        self.0.write_all(&[&[kind][..], &(data.len() as u32).to_le_bytes(), data].concat())
    }
}

impl Write for Input {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(4000)];
        self.packet(STDIN, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        drop(self.packet(CLOSE_STDIN, &[]));
    }
}

/// Reads shell v2 packets until the exit status.
pub fn pump_v2(from: impl Read, out: &mut dyn Write, err: &mut dyn Write) -> Result<i32> {
    let mut from = BufReader::new(from);
    let mut data = Vec::new();
    loop {
        let [kind, length @ ..] = read_array::<5>(&mut from)?;
        let length = Some(u32::from_le_bytes(length)).filter(|length| *length <= MAX_PACKET);
        data.resize(length.ok_or_else(|| Error::Link("adbd sent an impossible packet".into()))? as usize, 0);
        from.read_exact(&mut data).map_err(broken)?;
        match kind {
            STDOUT => out.write_all(&data)?,
            STDERR => err.write_all(&data)?,
            EXIT => return Ok(data.first().map_or(1, |status| (*status).into())),
            _ => {}
        }
    }
}

/// The old shell has one stream and no status. So standard error is held back, and follows the marker and the status.
pub(super) fn wrap_for_old(script: &str, marker: &str) -> String {
    format!("exec 2>/dev/null; {{ e=$(sh -c {} 2>&1 >&4); s=$?; }} 4>&1; echo \"{marker}$s $e\"", quote(script))
}

/// Reads what a script wrapped for the old shell prints. With `crlf`, undoes the terminal's line endings, which is
/// exact even for binary data: each LF had a CR put before it.
pub fn pump_old(
    mut from: impl Read,
    marker: &str,
    crlf: bool,
    out: &mut dyn Write,
    err: &mut dyn Write,
) -> Result<i32> {
    let mut buffer = vec![0; 64 << 10];
    let mut pending = Vec::new();
    let mut ended = false;
    loop {
        let count = from.read(&mut buffer).map_err(broken)?;
        if count == 0 || (ended && pending.len() > MAX_PACKET as usize) {
            break;
        }
        for &byte in &buffer[..count] {
            pending.pop_if(|last| crlf && byte == b'\n' && *last == b'\r');
            pending.push(byte);
        }
        if !ended {
            let found = memmem::find(&pending, marker.as_bytes());
            // Hold back what may yet turn out to be the marker, or the CR of a CRLF.
            let undecided = |at: &usize| marker.as_bytes().starts_with(&pending[*at..]) || pending[*at..] == *b"\r";
            let safe = found.or_else(|| (pending.len().saturating_sub(marker.len())..pending.len()).find(undecided));
            out.write_all(pending.drain(..safe.unwrap_or(pending.len())).as_slice())?;
            ended = found.is_some();
        }
    }
    let trailer = pending.strip_prefix(marker.as_bytes()).map(String::from_utf8_lossy).unwrap_or_default();
    let parsed = trailer.split_once(' ').and_then(|(status, said)| Some((status.parse().ok()?, said)));
    let (status, said) = parsed.ok_or_else(|| broken(io::ErrorKind::UnexpectedEof.into()))?;
    err.write_all(if said == "\n" { b"" } else { said.as_bytes() })?;
    Ok(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_script_fits_an_old_adbd_when_it_is_quoted_for_su() {
        use crate::{
            device::PROCESSES,
            root::Root,
            shell::{script, unique_word},
        };
        let run = unique_word();
        let workspace = format!("/data/local/tmp/tracehost-{run}");
        let boot_id = "01234567-89ab-cdef-0123-456789abcdef";
        let arguments = [&workspace, "/data/local/tmp/tracehost.lease", boot_id, &run, "heartbeat", &run];
        let supervisor = script(&[PROCESSES, include_str!("../scripts/supervise.sh")], arguments);
        let as_root = Root::Through(&["su", "0", "sh", "-c"]).wrap(&supervisor);
        let request = format!("shell:{}", wrap_for_old(&as_root, &run));
        assert!(request.len() < 4096, "{}", request.len());
    }

    #[test]
    fn binary_data_survives_the_old_shell_however_it_is_cut_up() {
        let wire = b"a\r\r\n\rMA\r\n\0MARK3 oops\r\n";
        for cut in 0..wire.len() {
            let mut out = Vec::new();
            let mut err = Vec::new();
            assert_eq!(pump_old(wire[..cut].chain(&wire[cut..]), "MARK", true, &mut out, &mut err).unwrap(), 3);
            assert_eq!((&out[..], &err[..]), (&b"a\r\n\rMA\n\0"[..], &b"oops\n"[..]));
        }
        assert!(matches!(
            pump_old(&b"cut off"[..], "MARK", true, &mut io::sink(), &mut io::sink()),
            Err(Error::Link(_))
        ));
    }
}
