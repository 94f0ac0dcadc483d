//! Perfetto's protobuf traces.
//!
//! A first pass ([`scan`]) takes in what holds for the whole trace, and notes where the rest lies. Kernel events come
//! in bundles of one CPU each: a second thread decodes them ([`bundles`]) and puts them in order ([`merge`]),
//! [`kernel`] follows who runs where, and [`event`] says what each means. The other packets are then read in the
//! file's order, since each relies on those before it in its [`sequence`]:
//! [`track_events`], [`samples`], [`heap`], [`frames`], [`logs`] and [`counters`].

mod annotations;
mod arguments;
mod bundles;
mod clocks;
mod counters;
mod counts;
mod descriptors;
mod event;
mod frames;
mod heap;
mod kernel;
mod logs;
mod merge;
mod packets;
mod process_trees;
mod samples;
mod scan;
mod schema;
mod sequence;
mod statistics;
mod stored;
mod track_events;
mod window;

use crate::{Reader, ReaderContext, Result};
use foldhash::HashMap;
use sequence::{Context, Sequence};
use std::sync::Arc;
use tracehost_model::{Builder, FileRange};
use tracehost_protobuf::{Fields, Value, perfetto::packet};
use track_events::TrackEvents;

pub(crate) const READER: Reader = Reader {
    remove_arguments: Some(|file| arguments::remove(file).map_err(std::io::Error::other)),
    ..Reader::new("perfetto", packets::matches, read)
};

fn read(file: &mut FileRange, context: &dyn ReaderContext, builder: &mut Builder) -> Result<()> {
    let scan = tracing::debug_span!("scan").in_scope(|| scan::scan(file, builder))?;
    // This tells the symbolizer where the input's binaries are.
    context.unwinder(builder.source());
    let scan = Arc::new(scan);
    tracing::debug_span!("kernel").in_scope(|| kernel::import(scan.clone(), builder))?;
    scan.list_processes(builder);
    let _span = tracing::debug_span!("packets").entered();
    let mut reader = OtherPackets::new(&scan, builder);
    for range in &scan.others {
        packets::for_each(&scan.file.slice(range.start, range.end - range.start), |_, packet| {
            reader.add(packet, builder);
            Ok(())
        })?;
    }
    reader.frames.finish(builder);
    reader.heap_profiles.finish(builder);
    Ok(reader.samples.finish(scan.has_wrapped, builder)?)
}

struct OtherPackets<'a> {
    sequences: HashMap<u64, Sequence>,
    clocks: clocks::Conversions,
    track_events: TrackEvents<'a>,
    frames: frames::Frames<'a>,
    samples: samples::Samples,
    heap_profiles: heap::HeapProfiles<'a>,
    counters: counters::Counters,
}

impl<'a> OtherPackets<'a> {
    fn new(scan: &'a scan::Scan, builder: &mut Builder) -> Self {
        Self {
            sequences: HashMap::default(),
            clocks: clocks::Conversions::new(scan.primary_clock),
            track_events: TrackEvents::new(&scan.descriptors),
            frames: frames::Frames::new(&scan.compositions),
            samples: samples::Samples::default(),
            heap_profiles: heap::HeapProfiles::new(&scan.heap_survey, builder),
            counters: counters::Counters::default(),
        }
    }

    fn add(&mut self, fields: Fields, builder: &mut Builder) {
        let id = fields.get(packet::TRUSTED_PACKET_SEQUENCE_ID).uint();
        let sequence = self.sequences.entry(id).or_default();
        if !sequence.update(&fields) {
            builder.source().count_dropped("packets that rely on earlier ones which were lost", 1);
            return;
        }
        let time = sequence.time(&fields, &mut self.clocks, builder);
        let mut context = Context { id, sequence, time, clocks: &mut self.clocks, builder };
        for (number, value) in fields {
            let Value::Bytes(bytes) = value else { continue };
            let message = Fields::new(bytes);
            let context = &mut context;
            match number {
                packet::TRACK_EVENT => self.track_events.add(message, context),
                packet::TRACK_DESCRIPTOR => descriptors::name_owner(message, context),
                packet::PROCESS_DESCRIPTOR => descriptors::name_process(&message, context.builder),
                packet::THREAD_DESCRIPTOR => descriptors::describe_sequence(&message, context),
                packet::PERF_SAMPLE => self.samples.add_perf_sample(message, context),
                packet::STREAMING_PROFILE_PACKET => self.samples.add_streamed(message, context),
                packet::PROFILE_PACKET => self.heap_profiles.add(message, context),
                packet::ANDROID_LOG => logs::add_logs(message, context),
                packet::FRAME_TIMELINE_EVENT => self.frames.add(message, context),
                packet::PROCESS_STATS => counters::add_process_stats(message, context),
                packet::SYS_STATS => counters::add_system_stats(message, context),
                packet::BATTERY => counters::add_battery(message, context),
                packet::POWER_RAILS => self.counters.add_power_rails(message, context),
                _ => {}
            }
        }
    }
}
