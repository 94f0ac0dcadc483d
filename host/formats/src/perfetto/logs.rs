//! logcat.

use super::sequence::Context;
use tracehost_model::ThreadId;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{LOG_LEVELS, android_log, builtin_clock, log_argument, log_event, log_stats},
};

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
