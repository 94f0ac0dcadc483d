//! Groups as the model's samples.

use super::{
    groups::{Birth, Live},
    peak::Peak,
    stacks::Stack,
};
use foldhash::HashMap;
use tracehost_model::{
    Builder, EventId, Finding, FindingKind, HeapEvent, Label, LabelSetId, Precision, Sample, Source, StackId, ThreadId,
    Time,
};

/// What all rows of a group share.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    time: Time,
    thread: ThreadId,
    pub stack: StackId,
    pub byte_dispersion: u64,
    byte_labels: LabelSetId,
    count_labels: LabelSetId,
    /// How many allocations each sample stands for.
    weight: f32,
}

pub(super) struct Rows {
    /// In the order of [`HeapEvent::ALL`].
    events: Vec<EventId>,
    is_sampled: bool,
    labels: HashMap<u64, LabelSetId>,
    samples: u64,
    truncated: u64,
    /// The records that the library could not write.
    pub dropped: u64,
}

impl Rows {
    pub fn new(builder: &mut Builder) -> Self {
        let events = HeapEvent::ALL.iter().map(|event| builder.event(event.event(Precision::Exact))).collect();
        Self { events, is_sampled: false, labels: HashMap::default(), samples: 0, truncated: 0, dropped: 0 }
    }

    fn mark_sampled(&mut self, builder: &mut Builder) {
        if !std::mem::replace(&mut self.is_sampled, true) {
            for event in HeapEvent::ALL {
                builder.event(event.event(Precision::Sampled));
            }
        }
    }

    /// One that adapts is none, and leaves a short recording exact.
    pub fn set_interval(&mut self, interval: Option<u64>, builder: &mut Builder) {
        if interval > Some(0) {
            self.mark_sampled(builder);
        }
    }

    fn labels(&mut self, dispersion: u64, builder: &mut Builder) -> LabelSetId {
        if dispersion == 0 {
            return LabelSetId::NONE;
        }
        self.mark_sampled(builder);
        // Labels are rounded more coarsely than this.
        let step = 1 << dispersion.ilog2().saturating_sub(7);
        *self
            .labels
            .entry(dispersion / step * step)
            .or_insert_with_key(|rounded| builder.label_set(Vec::from_iter(Label::dispersion(*rounded))))
    }

    fn add(&self, event: HeapEvent, origin: &Origin, samples: u64, weight: u64, builder: &mut Builder) {
        let is_count = matches!(event, HeapEvent::Allocations | HeapEvent::ShortLived);
        if weight > 0 {
            builder.add_sample(Sample {
                time: origin.time,
                count: samples.max(1),
                labels: if is_count { origin.count_labels } else { origin.byte_labels },
                ..Sample::new(self.events[event as usize], origin.thread, origin.stack, weight as f64)
            });
        }
    }

    pub fn add_birth(&mut self, pid: i32, tick: Time, stack: Stack, birth: &Birth, builder: &mut Builder) -> Origin {
        let time = tick.after(birth.delay);
        let task = builder.task(Some(pid), birth.tid, time);
        let origin = Origin {
            time,
            thread: builder.thread(task, time),
            stack: stack.or_unknown(builder),
            byte_dispersion: birth.byte_dispersion,
            byte_labels: self.labels(birth.byte_dispersion, builder),
            count_labels: self.labels(birth.count_dispersion, builder),
            weight: birth.allocations.max(1) as f32 / birth.samples.max(1) as f32,
        };
        self.samples = self.samples.saturating_add(birth.samples);
        if stack.is_truncated {
            self.truncated = self.truncated.saturating_add(birth.samples);
        }
        self.add(HeapEvent::Allocated, &origin, birth.samples, birth.bytes, builder);
        self.add(HeapEvent::Allocations, &origin, birth.samples, birth.allocations, builder);
        origin
    }

    pub fn add_short_lived(&self, origin: &Origin, count: u64, builder: &mut Builder) {
        let samples = (count as f64 / f64::from(origin.weight)).round() as u64;
        self.add(HeapEvent::ShortLived, origin, samples, count, builder);
    }

    pub fn add_leak(&self, origin: &Origin, live: Live, builder: &mut Builder) {
        self.add(HeapEvent::Leaked, origin, live.samples, live.bytes, builder);
    }

    /// The doubt about its moment is shared by the samples that are uncertain, or else by all.
    pub fn add_peak(&mut self, peak: &Peak, builder: &mut Builder) {
        let has_uncertain = peak.gone.iter().any(|(origin, _)| origin.byte_dispersion > 0);
        let shares_doubt = |origin: &Origin| origin.byte_dispersion > 0 || !has_uncertain;
        let sharing = peak.gone.iter().filter(|(origin, _)| shares_doubt(origin));
        let sharing_bytes: f64 = sharing.map(|(_, live)| live.bytes as f64).sum();
        let added = (peak.added_variance() / sharing_bytes) as u64;
        for (mut origin, live) in peak.gone.iter().copied() {
            if shares_doubt(&origin) {
                origin.byte_labels = self.labels(origin.byte_dispersion.saturating_add(added), builder);
            }
            self.add(HeapEvent::Peak, &origin, live.samples, live.bytes, builder);
        }
    }

    pub fn report(&self, source: &mut Source) {
        if self.truncated > 0 {
            let finding = Finding::new(FindingKind::TruncatedStacks, "in the heap profile");
            source.add(finding.with_count(self.truncated).with_share(self.truncated, self.samples));
        }
        // One lost free may be of any size, so the share is unknown.
        if self.dropped > 0 {
            let finding = Finding::new(FindingKind::LostData, "allocations and frees").with_count(self.dropped);
            source.add(finding.with_remedy("the recorder was held up for over a second, so some leaks may be false"));
        }
    }
}
