//! A sample's labels. Those that name its thread become that thread, and the rest stay labels.

use super::locations::Locations;
use tracehost_protobuf::{Fields, pprof::label};
use tracehost_sdk::{
    decoding::{Known, Modules},
    rows::{self, Frame, Label, Samples, Taken},
};

/// What one set of labels means.
pub struct Labelled {
    pub taken: Taken,
    /// The frames of `--tag-root`, innermost first.
    pub roots: Vec<u32>,
}

pub struct Labels<'a> {
    root_keys: &'a [String],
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

/// A sample with the thread and the other labels that these give.
fn taken(all: &[Parsed]) -> Taken {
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
    let mut taken = Taken::of(rows::add_thread(pid, tid, name));
    taken.labels = rows::add_labels(&others);
    taken
}

impl<'a> Labels<'a> {
    pub fn new(root_keys: &'a [String]) -> Self {
        Self {
            root_keys,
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
            self.meanings.push(Labelled { taken: taken(&all), roots });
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
