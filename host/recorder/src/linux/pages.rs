//! The `pages` command: one CPU's ftrace buffer, to standard output.

use super::{Result, options::number, output, records::u32_at, sys};
use alloc::{format, vec};
use rustix::{
    fs::{Access, Mode, OFlags},
    io::Errno,
};

const PAGES_AT_ONCE: usize = 32;
/// A page starts with a 64-bit time. The low bits of the next field count its bytes of events.
const COMMIT_OFFSET: usize = 8;
const COMMIT_MASK: u32 = (1 << 27) - 1;

/// A blocking read would wake for each event, get a nearly empty page, and cause more events by sending it. So this
/// reads until it has caught up with the kernel, and then sleeps.
pub fn copy(path: &str, page_size: &str, stop_file: &str) -> Result {
    let page_size: usize = number(page_size)?;
    let cannot_read = |error| format!("cannot read {path}: {}", sys::describe(error));
    let pipe = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty()).map_err(cannot_read)?;
    let signals = sys::stop_signals().map_err(cannot_read)?;
    sys::raise_limits();
    let mut batch = vec![0; page_size.clamp(64, 1 << 20) * PAGES_AT_ONCE];
    loop {
        let is_last = rustix::fs::access(stop_file, Access::EXISTS).is_ok();
        let mut filled = 0;
        let mut is_caught_up = false;
        let mut is_empty = false;
        while !is_caught_up && !is_empty && filled + page_size <= batch.len() {
            let page = &mut batch[filled..filled + page_size];
            match rustix::io::read(&pipe, &mut *page) {
                // A CPU that is offline has no buffer.
                Ok(0) | Err(Errno::AGAIN | Errno::NODEV) => is_empty = true,
                Ok(count) => {
                    let used = u32_at(page, COMMIT_OFFSET).unwrap_or(0) & COMMIT_MASK;
                    // The first page may be what was left of one that was partly read before.
                    is_caught_up = !is_last && filled > 0 && (used as usize) < page_size / 2;
                    filled += count;
                }
                Err(Errno::INTR) => {}
                Err(error) => return Err(cannot_read(error)),
            }
        }
        output::write_all(sys::stdout(), &batch[..filled]).map_err(|error| output::cannot_write("the trace", error))?;
        let pause = match (is_caught_up || is_empty, filled / page_size) {
            (false, _) => 0,
            (true, ..4) => 100,
            (true, _) => 20,
        };
        if (is_last && is_empty) || sys::is_readable(&signals, pause) {
            return Ok(());
        }
    }
}
