//! From when on a trace's kernel events are those of its own session, and of every CPU.

use foldhash::HashSet;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{ftrace_bundle, ftrace_stats, packet, service_event},
};

#[derive(Default)]
pub(super) struct Window {
    session_start: Option<u64>,
    /// Whether the configuration asked for what the kernel's buffers held already, as a trace of the boot does.
    keeps_older_events: bool,
    seen_cpus: HashSet<u64>,
    whole_since: u64,
}

impl Window {
    /// Takes in a packet with a `TracingServiceEvent`.
    pub fn add_service_event(&mut self, fields: &Fields) {
        if fields.get(packet::SERVICE_EVENT).fields().get(service_event::TRACING_STARTED).uint() != 0 {
            let time = fields.get(packet::TIMESTAMP).uint();
            self.session_start = Some(self.session_start.map_or(time, |earlier| earlier.min(time)));
        }
    }

    pub fn add_ftrace_stats(&mut self, stats: &Fields) {
        self.keeps_older_events |= stats.get(ftrace_stats::PRESERVE_FTRACE_BUFFER).uint() != 0;
    }

    /// Since Perfetto 44, a bundle says where the one before it ended. For a CPU's first, that one was overwritten.
    pub fn add_bundle(&mut self, bundle: &Fields) {
        if self.seen_cpus.insert(bundle.get(ftrace_bundle::CPU).uint()) {
            let lost_until = bundle
                .find_value(ftrace_bundle::PREVIOUS_BUNDLE_END_TIMESTAMP)
                .or_else(|| bundle.find_value(ftrace_bundle::LAST_READ_EVENT_TIMESTAMP));
            self.whole_since = self.whole_since.max(lost_until.map_or(0, Value::uint));
        }
    }

    /// On the boot clock. Earlier events were left in the kernel's buffers by another session.
    pub fn session_start(&self) -> u64 {
        if self.keeps_older_events { 0 } else { self.session_start.unwrap_or(0) }
    }

    /// On the kernel's clock.
    pub fn whole_since(&self) -> u64 {
        self.whole_since
    }
}
