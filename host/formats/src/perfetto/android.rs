//! logcat, and SurfaceFlinger's frame timeline.

use super::sequence::Context;
use std::collections::BTreeMap;
use tracehost_model::{Arguments, Builder, Span, ThreadId, Time, TrackKind};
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
        let (pid, builder) = (event.find_value(log_event::PID).map(Value::int32), &mut *context.builder);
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

struct Frame {
    start: Time,
    pid: i32,
    track: &'static str,
    name: String,
    arguments: Vec<(&'static str, String)>,
}

impl Frame {
    fn add(&self, end: Time, builder: &mut Builder) {
        let owner = builder.process(self.pid, self.start);
        let track = builder.track(TrackKind::Async, owner, self.track.as_bytes(), "");
        let mut arguments = Arguments::default();
        for (key, value) in &self.arguments {
            arguments.push(key, value.as_str().into());
        }
        builder.add_slice(track, Span::new(self.start, end), self.name.as_bytes(), &arguments);
    }
}

/// Makes each frame a slice of its process: `Expected frame N`, and `Frame N` or `Janky frame N`.
#[derive(Default)]
pub(super) struct Frames {
    /// By cookie. Either half may come first.
    begun: BTreeMap<u64, Frame>,
    ended: BTreeMap<u64, Time>,
}

fn jank_names(bits: u64) -> String {
    let mut names: Vec<&str> =
        (1..).zip(JANK_TYPES).filter(|(bit, _)| bits >> bit & 1 != 0).map(|kind| kind.1).collect();
    if names.is_empty() {
        names.push("None");
    }
    names.join(", ")
}

fn describe(kind: u64, fields: &Fields, start: Time) -> Frame {
    let is_surface =
        matches!(kind, frame_timeline::EXPECTED_SURFACE_FRAME_START | frame_timeline::ACTUAL_SURFACE_FRAME_START);
    let [pid, present, jank] = if is_surface {
        [surface_frame::PID, surface_frame::PRESENT_TYPE, surface_frame::JANK_TYPE]
    } else {
        [display_frame::PID, display_frame::PRESENT_TYPE, display_frame::JANK_TYPE]
    };
    let (pid, token) = (fields.get(pid).int32(), fields.get(display_frame::TOKEN).uint().cast_signed());
    let mut arguments = Vec::new();
    if is_surface {
        arguments.push(("layer", fields.get(surface_frame::LAYER_NAME).text().into()));
    }
    if matches!(kind, frame_timeline::EXPECTED_DISPLAY_FRAME_START | frame_timeline::EXPECTED_SURFACE_FRAME_START) {
        return Frame { start, pid, track: "Expected Timeline", name: format!("Expected frame {token}"), arguments };
    }
    let jank = jank_names(fields.get(jank).uint());
    let name = format!("{} {token}", if jank == "None" { "Frame" } else { "Janky frame" });
    let present = PRESENT_TYPES.get(fields.get(present).uint() as usize).unwrap_or(&PRESENT_TYPES[0]);
    arguments.extend([("jank", jank), ("presented", present.to_string())]);
    Frame { start, pid, track: "Actual Timeline", name, arguments }
}

impl Frames {
    pub fn add(&mut self, event: Fields, context: &mut Context) {
        let Some(time) = context.time else { return context.drop("frames with no time") };
        for (kind, value) in event {
            let cookie = value.fields().get(display_frame::COOKIE).uint();
            match kind {
                frame_timeline::FRAME_END => drop(self.ended.insert(cookie, time)),
                ..frame_timeline::FRAME_END => drop(self.begun.insert(cookie, describe(kind, &value.fields(), time))),
                _ => context.drop("frame events of other kinds"),
            }
            if self.begun.contains_key(&cookie)
                && let Some(end) = self.ended.remove(&cookie)
                && let Some(frame) = self.begun.remove(&cookie)
            {
                frame.add(end, context.builder);
            }
        }
    }

    /// A frame that outlasts the trace ends with it, and has the argument `unfinished`.
    pub fn finish(self, builder: &mut Builder) {
        builder.source().count_dropped("ends of frames that began before the trace", self.ended.len() as u64);
        builder
            .source()
            .count_dropped("ends of frames that outlast the trace, which end with it", self.begun.len() as u64);
        let last = builder.last_time();
        for mut frame in self.begun.into_values() {
            frame.arguments.push(("unfinished", "true".into()));
            frame.add(last.max(frame.start), builder);
        }
    }
}
