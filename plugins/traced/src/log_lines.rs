//! From the text of `logcat -D -v threadtime -v epoch -v usec` to the packets that Perfetto would have written.

use tracehost_protobuf::{
    Proto,
    perfetto::{LOG_LEVELS, android_log, log_event, log_stats, packet, trace},
};

/// logd's buffers, at the positions that are their `AndroidLogId`.
const BUFFERS: [&str; 5] = ["main", "radio", "events", "system", "crash"];
const DIVIDER: &str = "--------- ";
const EVENTS_PER_PACKET: usize = 256;

#[derive(Debug, PartialEq)]
struct Entry<'a> {
    realtime_ns: u64,
    pid: u32,
    tid: u32,
    priority: u64,
    tag: &'a str,
    message: &'a str,
}

fn take_word<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (word, rest) = text.trim_start().split_once(' ')?;
    *text = rest;
    Some(word)
}

impl<'a> Entry<'a> {
    fn parse(mut line: &'a str) -> Option<Self> {
        let (seconds, microseconds) = take_word(&mut line)?.split_once('.')?;
        let seconds: u32 = seconds.parse().ok()?;
        let microseconds: u32 = microseconds.parse().ok()?;
        let pid = take_word(&mut line)?.parse().ok()?;
        let tid = take_word(&mut line)?.parse().ok()?;
        let letter = take_word(&mut line)?;
        let priority = LOG_LEVELS.iter().rposition(|level| letter.as_bytes() == [*level]).unwrap_or(0) as u64;
        let (tag, message) = line.split_once(": ")?;
        let realtime_ns = u64::from(seconds) * 1_000_000_000 + u64::from(microseconds) * 1000;
        Some(Self { realtime_ns, pid, tid, priority, tag: tag.trim_end(), message })
    }

    fn encode(&self, buffer: u64) -> Proto {
        use log_event::*;
        let mut event = Proto::default();
        event.uint(LOG_ID, buffer).uint(PID, self.pid).uint(TID, self.tid).uint(TIMESTAMP, self.realtime_ns);
        event.bytes(TAG, self.tag).uint(PRIO, self.priority).bytes(MESSAGE, self.message);
        event
    }
}

#[derive(Default)]
pub struct Converter {
    /// The start of a line whose end is still to come.
    unfinished: Vec<u8>,
    /// The buffer that the last divider named.
    buffer: u64,
}

impl Converter {
    /// Takes the next part of the text, and gives the next part of a trace.
    pub fn convert(&mut self, part: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.unfinished);
        text.extend(part);
        let end = text.iter().rposition(|byte| *byte == b'\n').map_or(0, |position| position + 1);
        self.unfinished = text.split_off(end);
        let text = String::from_utf8_lossy(&text);
        let lines: Vec<&str> = text.lines().collect();
        let mut packets = Proto::default();
        for lines in lines.chunks(EVENTS_PER_PACKET) {
            let log = self.encode(lines);
            packets.message(trace::PACKET, |packet| packet.bytes(packet::ANDROID_LOG, log.0));
        }
        packets.0
    }

    fn encode(&mut self, lines: &[&str]) -> Proto {
        let mut log = Proto::default();
        let mut failed = 0u64;
        for line in lines {
            if line.starts_with(DIVIDER) {
                self.buffer = BUFFERS.iter().position(|name| line.ends_with(name)).unwrap_or(0) as u64;
            } else if let Some(entry) = Entry::parse(line) {
                log.bytes(android_log::EVENTS, entry.encode(self.buffer).0);
            } else {
                failed += 1;
            }
        }
        if failed > 0 {
            log.message(android_log::STATS, |stats| stats.uint(log_stats::NUM_FAILED, failed));
        }
        log
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_protobuf::Fields;

    #[test]
    fn a_line_has_a_time_a_thread_a_priority_a_tag_and_a_message() {
        let entry = Entry::parse("         1700000000.000123   812 12345 I My Tag  :  a: b").unwrap();
        let realtime_ns = 1_700_000_000_000_123_000;
        assert_eq!(entry, Entry { realtime_ns, pid: 812, tid: 12345, priority: 4, tag: "My Tag", message: " a: b" });
        assert_eq!(Entry::parse("1.000000 1 1 E         : ").map(|entry| entry.priority), Some(6));
        assert_eq!(Entry::parse("read: unexpected EOF!"), None);
    }

    #[test]
    fn the_text_may_be_cut_anywhere_and_a_line_that_is_no_entry_is_counted() {
        let text =
            "1.000000 1 1 I a: é\n--------- switch to crash\nnoise\n2.000000 1 1 F b: two\n3.000000 1 1 I c: cut";
        for cut in 0..text.len() {
            let mut converter = Converter::default();
            let (first, second) = text.as_bytes().split_at(cut);
            let packets = [converter.convert(first), converter.convert(second)].concat();
            let mut events = Vec::new();
            let mut failed = 0;
            for packet in Fields::new(&packets).every(trace::PACKET) {
                let log = packet.fields().get(packet::ANDROID_LOG).fields();
                for event in log.every(android_log::EVENTS).map(|event| event.fields()) {
                    events.push(format!(
                        "{} {}",
                        event.get(log_event::LOG_ID).uint(),
                        event.get(log_event::MESSAGE).text()
                    ));
                }
                failed += log.get(android_log::STATS).fields().get(log_stats::NUM_FAILED).uint();
            }
            assert_eq!(events, ["0 é", "4 two"]);
            assert_eq!(failed, 1);
        }
    }
}
