//! `perfetto`: Perfetto's `Trace` message. An input that is one already keeps its packets, and ours follow them.

mod kernel;
mod lanes;
mod logs;
mod packets;
mod samples;
mod tracks;

use packets::Packets;
use tracehost_sdk::{Exporter, NoOptions, Result, artifacts, context, output::File, profile};

struct Perfetto;
tracehost_sdk::plugin!(Perfetto: exporter);

/// Copies the input's own Perfetto trace, and says whether it did.
fn copy_original(out: &mut File) -> Result<bool> {
    let all = artifacts::all();
    let is_trace = |index: &usize| artifacts::format(*index as u32).is_some_and(|format| format == "perfetto");
    let traces: Vec<usize> = (0..all.len()).filter(is_trace).collect();
    let obstacle = match traces[..] {
        [] => return Ok(false),
        _ if context::setting("filtered").is_some() => "filters cannot apply to a trace's original packets",
        [only] => {
            out.copy_artifact(only, 0, all[only].size)?;
            profile::leave_out(only as u32);
            return Ok(true);
        }
        _ => "the packets of several Perfetto traces would clash",
    };
    context::warn(&format!("{obstacle}, so the output has only what tracehost reads of them"));
    Ok(false)
}

impl Exporter for Perfetto {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let mut out = File::create()?;
        let follows_original = copy_original(&mut out)?;
        let threads = profile::threads();
        let mut packets = Packets::new(out, &threads);
        kernel::scheduling(&mut packets)?;
        kernel::other_events(&mut packets)?;
        tracks::write(&mut packets)?;
        logs::write(&mut packets, follows_original)?;
        samples::write(&mut packets)?;
        packets.close()
    }
}
