//! `perfetto`: Perfetto's `Trace` message. Field numbers are those of perfetto_trace.proto.

mod kernel;
mod samples;
mod tracks;

use tracehost_plugin_shared::proto::Proto;
use tracehost_sdk::{
    Exporter, NoOptions, Result,
    output::File,
    profile::{self, Thread},
};

struct Perfetto;
tracehost_sdk::plugin!(Perfetto: exporter);

/// Writes one `TracePacket` after another.
struct Packets {
    out: File,
    buffer: Proto,
}

impl Packets {
    /// `sequence` is the scope of interned ids.
    fn write(&mut self, sequence: usize, fill: impl FnOnce(&mut Proto) -> &mut Proto) -> Result {
        self.buffer.0.clear();
        self.buffer.message(1, |packet| fill(packet.uint(10, sequence as u64)));
        self.out.put(&self.buffer.0)
    }
}

/// Perfetto has no unknown ids, and takes 0 for the idle task. So a thread without them gets a number that no
/// kernel gives out, and a thread of an unknown process stands for that process.
fn ids(index: usize, thread: &Thread) -> (i32, i32) {
    let tid = if thread.tid < 0 { (1 << 22) + index as i32 } else { thread.tid };
    (if thread.pid < 0 { tid } else { thread.pid }, tid)
}

impl Exporter for Perfetto {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let (mut packets, threads) = (Packets { out: File::create()?, buffer: Proto::default() }, profile::threads());
        let start = profile::time_range().map_or(0, |range| range.0);
        for (index, thread) in threads.iter().enumerate().filter(|(_, thread)| thread.tid != 0) {
            let (pid, tid) = ids(index, thread);
            packets.write(1, |packet| {
                packet.uint(8, start).message(2, |tree| {
                    tree.message(1, |process| process.int(1, pid).bytes(3, &thread.process_name));
                    tree.message(2, |entry| entry.int(1, tid).bytes(2, &thread.name).int(3, pid))
                })
            })?;
        }
        kernel::scheduling(&mut packets, &threads)?;
        kernel::other_events(&mut packets, &threads)?;
        tracks::write(&mut packets, &threads)?;
        samples::write(&mut packets, &threads)?;
        packets.out.close()
    }
}
