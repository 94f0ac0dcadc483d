//! A sample's labels. Those that name its thread become that thread, and the rest stay labels.

use super::{
    events::Column,
    heap::{DISPERSION, Estimate, Sampling},
    locations::Locations,
};
use tracehost_protobuf::{Fields, pprof::label};
use tracehost_sdk::{
    decoding::{Known, Modules},
    rows::{self, Frame, Label, Samples, Taken, Unit},
};

/// What one set of labels means.
#[derive(Clone)]
pub struct Labelled {
    taken: Taken,
    /// The frames of `--tag-root`, innermost first.
    pub roots: Vec<u32>,
    /// None unless they give the size of blocks that were sampled at a known rate.
    estimated: Option<Estimated>,
}

/// The same labels and a dispersion, for a weight of bytes and for one of objects.
#[derive(Clone, Copy)]
struct Estimated {
    estimate: Estimate,
    of_bytes: u32,
    of_objects: u32,
}

impl Labelled {
    /// So many samples of a column, which weigh `weight` in all. Sampled bytes get the number that was really sampled.
    pub fn taken(&self, column: &Column, count: u64, weight: f64) -> Taken {
        let mut taken = self.taken;
        taken.count = count;
        match &self.estimated {
            Some(estimated) if column.is_of_heap() && column.unit == Unit::Bytes => {
                taken.labels = estimated.of_bytes;
                taken.count = estimated.estimate.sample_count(weight);
            }
            Some(estimated) if column.is_of_heap() => taken.labels = estimated.of_objects,
            _ => {}
        }
        taken
    }
}

pub struct Labels<'a> {
    root_keys: &'a [String],
    sampling: Sampling,
    /// Positions in `meanings`, by the labels' bytes.
    positions: Known,
    meanings: Vec<Labelled>,
    root_frames: Known,
    modules: Modules,
}

/// A label. It has either text or a number.
#[derive(Default)]
pub struct Parsed {
    pub key: String,
    pub text: String,
    pub number: i64,
    pub unit: String,
}

impl Parsed {
    /// Reads a `Label` message.
    pub fn new(fields: &Fields, tables: &Locations) -> Self {
        Self {
            key: tables.string(fields, label::KEY).into(),
            text: tables.string(fields, label::STR).into(),
            number: fields.get(label::NUM).uint().cast_signed(),
            unit: tables.string(fields, label::NUM_UNIT).into(),
        }
    }

    /// Go's own labels are always text, even where they hold a pid or a tid.
    fn id(&self) -> Option<i32> {
        if self.text.is_empty() { self.number.try_into().ok() } else { self.text.parse().ok() }
    }

    fn frame_name(&self) -> String {
        let Self { key, text, number, .. } = self;
        if text.is_empty() { format!("{key}={number}") } else { format!("{key}={text}") }
    }

    fn to_label(&self) -> Label {
        let Self { key, text, number, unit } = self;
        if text.is_empty() { Label::number(key, *number, unit) } else { Label::text(key, text) }
    }
}

/// The thread that these labels give, and the others.
fn thread_and_others(all: &[Parsed]) -> (u32, Vec<Label>) {
    let mut pid = -1;
    let mut tid = -1;
    let mut name = "";
    let mut others = Vec::new();
    for label in all {
        match (label.key.as_str(), label.id()) {
            ("pid", Some(id)) => pid = id,
            ("tid" | "thread_id" | "thread id", Some(id)) => tid = id,
            ("thread" | "comm" | "thread_comm" | "thread_name" | "thread name", _)
                if !label.text.is_empty() || label.number == 0 =>
            {
                name = &label.text;
            }
            _ => others.push(label.to_label()),
        }
    }
    (rows::add_thread(pid, tid, name), others)
}

fn estimated(all: &[Parsed], others: &[Label], sampling: Sampling) -> Option<Estimated> {
    let estimate = sampling.estimate(all.iter().find(|label| label.key == "bytes")?.number)?;
    let with_dispersion = |unit| {
        let mut labels = others.to_vec();
        labels.push(Label::number(DISPERSION, estimate.dispersion(unit), ""));
        rows::add_labels(&labels)
    };
    Some(Estimated { estimate, of_bytes: with_dispersion(Unit::Bytes), of_objects: with_dispersion(Unit::Count) })
}

impl<'a> Labels<'a> {
    pub fn new(root_keys: &'a [String], sampling: Sampling) -> Self {
        Self {
            root_keys,
            sampling,
            positions: Known::default(),
            meanings: Vec::new(),
            root_frames: Known::default(),
            modules: Modules::default(),
        }
    }

    /// What a sample's labels mean. `bytes` are equal for equal labels.
    pub fn of(&mut self, bytes: &[u8], parse: impl FnOnce() -> Vec<Parsed>, samples: &mut Samples) -> &Labelled {
        let next = self.meanings.len();
        let position = self.positions.get(bytes, || next as u32) as usize;
        if position == next {
            let all = parse();
            let roots = self.roots(&all, samples);
            let (thread, others) = thread_and_others(&all);
            let mut taken = Taken::of(thread);
            let estimated = estimated(&all, &others, self.sampling);
            taken.labels = rows::add_labels(&others);
            self.meanings.push(Labelled { taken, roots, estimated });
        }
        &self.meanings[position]
    }

    fn roots(&mut self, all: &[Parsed], samples: &mut Samples) -> Vec<u32> {
        let mut roots = Vec::new();
        for key in self.root_keys {
            for name in all.iter().filter(|label| label.key == *key).map(Parsed::frame_name) {
                let add = || samples.frame(Frame::named(self.modules.get("[label]"), &name));
                roots.push(self.root_frames.get(name.as_bytes(), add));
            }
        }
        roots.reverse();
        roots
    }
}
