//! logcat, and SurfaceFlinger's frame timeline.

use super::sequence::Context;
use tracehost_model::{Arguments, Lane, Phase, SliceEvent, ThreadId, TrackKind};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        LOG_LEVELS, android_log, builtin_clock, display_frame, frame_timeline, log_argument, log_event, log_stats,
        surface_frame,
    },
};

/// The bits of `JankType` from 2 on. Bit 1 says that there is none.
const JANK_TYPES: [&str; 10] = [
    "SurfaceFlinger Scheduling",
    "Prediction Error",
    "Display HAL",
    "SurfaceFlinger CPU Deadline Missed",
    "SurfaceFlinger GPU Deadline Missed",
    "App Deadline Missed",
    "Buffer Stuffing",
    "Unknown Jank",
    "SurfaceFlinger Stuffing",
    "Dropped Frame",
];
const NO_JANK: &str = "None";
const PRESENT_TYPES: [&str; 5] = ["unknown", "on time", "late", "early", "dropped"];

/// The entries of the binary log have arguments in place of a message.
fn message(event: &Fields) -> Vec<u8> {
    let mut text = event.get(log_event::MESSAGE).bytes().to_vec();
    for argument in event.every(log_event::ARGS).map(Value::fields) {
        let value = argument.clone().find_map(|(number, value)| match number {
            log_argument::INT_VALUE => Some(value.uint().cast_signed().to_string()),
            log_argument::FLOAT_VALUE => Some(f32::from_bits(value.uint() as u32).to_string()),
            log_argument::STRING_VALUE => Some(value.text().into()),
            _ => None,
        });
        text.extend(format!(" {}={}", argument.get(log_argument::NAME).text(), value.unwrap_or_default()).bytes());
    }
    text.trim_ascii().into()
}

pub(super) fn add_logs(packet: Fields, context: &mut Context) {
    for event in packet.every(android_log::EVENTS).map(Value::fields) {
        let time = context.convert(builtin_clock::REALTIME, event.get(log_event::TIMESTAMP).uint());
        let pid = event.find_value(log_event::PID).map(Value::int32);
        let builder = &mut *context.builder;
        let thread = match event.get(log_event::TID).int32() {
            tid @ 1.. => {
                let task = builder.task(pid, tid, time);
                builder.thread(task, time)
            }
            _ => ThreadId::NONE,
        };
        let level = LOG_LEVELS.get(event.get(log_event::PRIO).uint() as usize).unwrap_or(&b'I');
        builder.add_log(time, thread, *level, event.get(log_event::TAG).bytes(), &message(&event));
    }
    let failed = packet.get(android_log::STATS).fields().get(log_stats::NUM_FAILED).uint();
    context.builder.source().count_dropped("log lines that Perfetto could not parse", failed);
}

/// What the start of a frame says.
struct Frame {
    pid: i32,
    track: &'static str,
    name: String,
    arguments: Arguments,
}

fn jank_names(bits: u64) -> String {
    let is_set = |position: &usize| bits >> (position + 1) & 1 != 0;
    let names: Vec<&str> = (0..JANK_TYPES.len()).filter(is_set).map(|position| JANK_TYPES[position]).collect();
    if names.is_empty() { NO_JANK.into() } else { names.join(", ") }
}

fn describe(kind: u64, fields: &Fields) -> Frame {
    let is_surface =
        matches!(kind, frame_timeline::EXPECTED_SURFACE_FRAME_START | frame_timeline::ACTUAL_SURFACE_FRAME_START);
    let field = |of_surface, of_display| fields.get(if is_surface { of_surface } else { of_display });
    let pid = field(surface_frame::PID, display_frame::PID).int32();
    let token = fields.get(display_frame::TOKEN).uint().cast_signed();
    let mut arguments = Arguments::default();
    if is_surface {
        arguments.push("layer", fields.get(surface_frame::LAYER_NAME).text().as_ref().into());
    }
    if matches!(kind, frame_timeline::EXPECTED_DISPLAY_FRAME_START | frame_timeline::EXPECTED_SURFACE_FRAME_START) {
        return Frame { pid, track: "Expected Timeline", name: format!("Expected frame {token}"), arguments };
    }
    let jank = jank_names(field(surface_frame::JANK_TYPE, display_frame::JANK_TYPE).uint());
    let present = field(surface_frame::PRESENT_TYPE, display_frame::PRESENT_TYPE).uint();
    arguments.push("jank", jank.as_str().into());
    arguments.push("presented", PRESENT_TYPES.get(present as usize).copied().unwrap_or(PRESENT_TYPES[0]).into());
    let name = format!("{} {token}", if jank == NO_JANK { "Frame" } else { "Janky frame" });
    Frame { pid, track: "Actual Timeline", name, arguments }
}

/// Makes each frame a slice of its process: `Expected frame N`, and `Frame N` or `Janky frame N`.
pub(super) fn add_frames(event: Fields, context: &mut Context) {
    let Some(time) = context.time else { return context.skip("frames with no time") };
    for (kind, value) in event {
        let lane = Lane::keyed(("frame", value.fields().get(display_frame::COOKIE).uint()));
        let end = SliceEvent { time, phase: Phase::End, lane, name: b"", arguments: &Arguments::NONE, flows: &[] };
        match kind {
            frame_timeline::FRAME_END => context.builder.queue_slice_event(end),
            ..frame_timeline::FRAME_END => {
                let Frame { pid, track, name, arguments } = describe(kind, &value.fields());
                let builder = &mut *context.builder;
                let owner = builder.process(pid, time);
                let phase = Phase::Begin(builder.track(TrackKind::Async, owner, track.as_bytes(), ""));
                builder.queue_slice_event(SliceEvent { phase, name: name.as_bytes(), arguments: &arguments, ..end });
            }
            _ => context.skip("frame events of other kinds"),
        }
    }
}
