//! `perfetto`: Perfetto's `Trace` message. An input that is one already keeps its packets, and ours follow them.

mod kernel;
mod lanes;
mod logs;
mod packets;
mod samples;
mod tracks;

use packets::Packets;
use tracehost_sdk::{
    Exporter, NoOptions, Result, artifacts, context,
    output::File,
    text::amount,
    view::{Detail, Request},
};

struct Perfetto;
tracehost_sdk::plugin!(Perfetto: exporter);

/// Copies the input's own Perfetto trace, and gives its index among the artifacts if it did.
fn copy_original(out: &mut File, time_origin: i64) -> Result<Option<usize>> {
    let all = artifacts::all();
    let is_trace = |index: &usize| artifacts::format(*index as u32).is_some_and(|format| format == "perfetto");
    let traces: Vec<usize> = (0..all.len()).filter(is_trace).collect();
    let obstacle = match traces[..] {
        [] => return Ok(None),
        _ if context::setting("filtered").is_some() => "filters cannot apply to a trace's original packets",
        _ if time_origin != 0 => "a trace's original packets cannot be moved in time",
        [only] => {
            out.copy_artifact(only, 0, all[only].size)?;
            return Ok(Some(only));
        }
        _ => "the packets of several Perfetto traces would clash",
    };
    context::warn(&format!("{obstacle}, so the output has only what tracehost reads of them"));
    Ok(None)
}

impl Exporter for Perfetto {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let mut out = File::create()?;
        let time_origin = Request::recorded().open()?.time_origin();
        if time_origin != 0 {
            let shift = amount(-time_origin as f64, "nanoseconds");
            context::note(&format!("Perfetto has no negative times, so all are {shift} later"));
        }
        let original = copy_original(&mut out, time_origin)?;
        let mut request = Request::recorded().detail(Detail::Function);
        if let Some(artifact) = original {
            request = request.leave_out(artifact);
        }
        let view = request.open()?;
        let threads = view.threads()?;
        let mut packets = Packets::new(out, &threads);
        kernel::scheduling(&mut packets, &view)?;
        kernel::other_events(&mut packets, &view)?;
        tracks::write(&mut packets, &view)?;
        if original.is_some() {
            logs::warn_of_loss(&view)?;
        } else {
            logs::write(&mut packets, &view)?;
        }
        samples::write(&mut packets, &view)?;
        packets.close()
    }
}
