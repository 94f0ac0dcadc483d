//! What a decoder made, as the real host's model has it.

use super::Seen;
use crate::rows::{Stack, Value};
use foldhash::HashMap;
use tracehost_model::{
    self as model, BlobReader, Builder, EventId, Id, LabelSetId, Order, Profile, ThreadId, TrackId, TrackKind,
    intake::{Intake, Refusal, SampleColumns},
};

pub(super) type Checked<T = ()> = Result<T, Refusal>;

/// One event's value of a sample that a decoder added by its frames.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Decoded {
    /// The event's name.
    pub event: String,
    /// The unit of the event's weights.
    pub unit: String,
    /// The thread's name.
    pub thread: String,
    /// The thread's process, or -1.
    pub pid: i32,
    /// The thread's id, or -1.
    pub tid: i32,
    /// 0 if unknown or negative.
    pub time: u64,
    /// None if unknown.
    pub signed_time: Option<i64>,
    /// Indexes into [`Seen::frames`], outermost first.
    pub stack: Vec<usize>,
    /// How many samples it stands for.
    pub count: u64,
    /// Their weight as a whole number, and 0 if it is negative.
    pub value: u64,
    /// Their weight.
    pub weight: f64,
    /// Each of its labels as `key=value`, sorted.
    pub labels: Vec<String>,
}

/// The host takes no weight that is a NaN.
impl Eq for Decoded {}

/// A slice as the host has it, once it has paired begins with ends.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DecodedSlice {
    /// The name of its track, or of that track's thread.
    pub track: String,
    /// Its name.
    pub name: String,
    /// When it began.
    pub start: i64,
    /// When it ended.
    pub end: i64,
    /// Those of its begin, and then those of its end.
    pub arguments: Vec<DecodedArgument>,
}

/// An argument of a [`DecodedSlice`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DecodedArgument {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: Value<'static>,
}

/// An arrow between two slices, as indexes into [`Seen::paired_slices`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodedFlow {
    /// The cause.
    pub from: usize,
    /// The effect.
    pub to: usize,
}

/// What an id was given for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Added {
    Image,
    Event,
    Thread,
    Track,
}

struct Entry {
    what: Added,
    /// The model's id.
    real: u32,
    name: String,
}

/// A [`Decoded`] whose names are not yet settled.
struct PendingSample {
    event: EventId,
    thread: ThreadId,
    time: i64,
    stack: Vec<usize>,
    count: u64,
    weight: f64,
    labels: LabelSetId,
}

/// The model that a decoder fills.
///
/// The ids that it hands out are positions in [`Seen::added`], and not the model's own. So an id of one kind never
/// happens to be valid as another.
pub(super) struct Decoding {
    builder: Builder,
    added: Vec<Entry>,
    ids: HashMap<(Added, u32), u32>,
    stacks: Vec<Stack>,
    samples: Vec<PendingSample>,
}

impl Default for Decoding {
    fn default() -> Self {
        let mut builder = Builder::default();
        builder.begin_source("test");
        Self { builder, added: Vec::new(), ids: HashMap::default(), stacks: Vec::new(), samples: Vec::new() }
    }
}

impl Decoding {
    pub fn intake(&mut self) -> Intake<'_> {
        self.builder.intake()
    }

    /// The decoder's id for one of the model's.
    pub fn register(&mut self, what: Added, real: u32, name: &str) -> u32 {
        *self.ids.entry((what, real)).or_insert_with(|| {
            self.added.push(Entry { what, real, name: name.into() });
            self.added.len() as u32 - 1
        })
    }

    /// The model's id for one of the decoder's.
    pub fn real(&self, what: Added, id: u32) -> Checked<u32> {
        let entry = self.added.get(id as usize).filter(|entry| entry.what == what);
        entry.map(|entry| entry.real).ok_or(match what {
            Added::Image => Refusal::UnknownId { what: "image", id },
            Added::Event => Refusal::UnknownId { what: "event", id },
            Added::Thread => Refusal::UnknownId { what: "thread", id },
            Added::Track => Refusal::WrongTrack(id),
        })
    }

    fn all_real(&self, what: Added, ids: &[u32]) -> Checked<Vec<u32>> {
        ids.iter().map(|id| self.real(what, *id)).collect()
    }

    pub fn add_stack(&mut self, stack: Stack) -> Checked {
        self.stacks.push(stack);
        self.intake().add_stack(stack.caller, stack.frame)
    }

    /// Innermost first.
    fn frames_of(&self, stack: u32) -> Vec<usize> {
        let get = |id: u32| self.stacks.get(id as usize);
        std::iter::successors(get(stack), |stack| get(stack.caller)).map(|stack| stack.frame as usize).collect()
    }

    pub fn add_samples(&mut self, columns: SampleColumns) -> Checked {
        let events = self.all_real(Added::Event, columns.events)?;
        let threads = self.all_real(Added::Thread, columns.thread)?;
        self.intake().add_weighted_samples(SampleColumns { events: &events, thread: &threads, ..columns })?;
        let mut frames = columns.frames.iter().map(|id| *id as usize);
        for (row, thread) in threads.into_iter().enumerate() {
            let mut stack: Vec<usize> = match columns.depth.get(row) {
                Some(depth) => frames.by_ref().take(*depth as usize).collect(),
                None => self.frames_of(columns.frames[row]),
            };
            stack.reverse();
            for (column, event) in events.iter().enumerate() {
                let Some(weight) = columns.weight(row, column) else { continue };
                self.samples.push(PendingSample {
                    event: EventId(*event),
                    thread: ThreadId(thread),
                    time: columns.time[row],
                    stack: stack.clone(),
                    count: columns.count[row],
                    weight,
                    labels: columns.labels.get(row).map_or(LabelSetId::NONE, |id| LabelSetId(*id)),
                });
            }
        }
        Ok(())
    }

    /// Ends the input, and fills in what follows from all of its rows.
    pub fn finish(self, seen: &mut Seen) -> std::io::Result<()> {
        let profile = self.builder.finish();
        let name = |entry: Entry| match entry.what {
            Added::Thread => profile.threads[ThreadId(entry.real)].name.clone(),
            Added::Track => track_name(&profile, TrackId(entry.real)),
            Added::Image | Added::Event => entry.name,
        };
        seen.added = self.added.into_iter().map(name).collect();
        seen.stacks = self.samples.into_iter().map(|sample| sample.settle(&profile)).collect();
        read_slices(&profile, seen)
    }
}

impl PendingSample {
    fn settle(self, profile: &Profile) -> Decoded {
        let event = &profile.events[self.event];
        let thread = &profile.threads[self.thread];
        Decoded {
            event: event.name.clone(),
            unit: event.unit.name().into(),
            thread: thread.name.clone(),
            pid: thread.pid,
            tid: thread.tid,
            time: self.time.max(0).cast_unsigned(),
            signed_time: (self.time != SampleColumns::NO_TIME).then_some(self.time),
            stack: self.stack,
            count: self.count,
            value: self.weight.round() as u64,
            weight: self.weight,
            labels: profile.labels(self.labels).iter().map(|label| format!("{}={}", label.key, label.value)).collect(),
        }
    }
}

fn track_name(profile: &Profile, id: TrackId) -> String {
    let track = &profile.timeline.tracks[id];
    match profile.threads.rows().get(track.thread.index()) {
        Some(thread) if track.kind == TrackKind::Thread => thread.name.clone(),
        _ => track.name.clone(),
    }
}

fn argument(key: &str, value: model::Value) -> DecodedArgument {
    let value = match value {
        model::Value::Signed(number) => Value::Signed(number),
        model::Value::Unsigned(number) => Value::Unsigned(number),
        model::Value::Float(number) => Value::Float(number),
        model::Value::Bool(truth) => Value::Boolean(truth),
        model::Value::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned().into()),
    };
    DecodedArgument { key: key.into(), value }
}

fn read_slices(profile: &Profile, seen: &mut Seen) -> std::io::Result<()> {
    let timeline = &profile.timeline;
    let mut slices = timeline.slices.read(Order::Time)?;
    let mut texts = BlobReader::default();
    let mut positions = HashMap::default();
    while let Some(slice) = slices.next_row()? {
        let mut arguments = Vec::new();
        timeline.slice_arguments(&slice, &mut texts, |key, value| arguments.push(argument(key, value)))?;
        positions.insert(slice.id, seen.paired_slices.len());
        seen.paired_slices.push(DecodedSlice {
            track: track_name(profile, slice.track),
            name: String::from_utf8_lossy(timeline.slice_name(&slice, &mut texts)?).into(),
            start: slice.start.nanos(),
            end: slice.end.nanos(),
            arguments,
        });
    }
    let mut flows = timeline.flows.read(Order::Time)?;
    while let Some(flow) = flows.next_row()? {
        seen.flows.push(DecodedFlow { from: positions[&flow.from.slice], to: positions[&flow.to.slice] });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::{
        harness::{Harness, role::Role},
        rows::{self, Counter, Frame, Location, Sample, Samples, Slice, Taken},
    };

    /// What the real host would stop a plugin for, if anything.
    fn refusal(act: fn()) -> Option<String> {
        let played = std::panic::catch_unwind(|| {
            Harness::default().play(Role::Decoding, || {
                act();
                Ok(())
            });
        });
        played.err().map(|panic| *panic.downcast::<String>().unwrap())
    }

    fn add_sample(thread: u32, labels: u32, stack: &[u32], weights: &[f64]) -> crate::Result {
        let mut taken = Taken::of(thread);
        taken.labels = labels;
        let mut samples = Samples::default();
        samples.add_weighted(taken, stack, &[rows::add_perf_event("cycles")], weights)?;
        samples.finish()
    }

    fn thread() -> u32 {
        rows::add_thread(1, 1, "app")
    }

    #[test]
    fn an_id_that_was_not_added_for_its_use_stops_a_decoder() {
        let cases: [(fn(), &str); 6] = [
            (|| rows::add_frames(&[Frame::named(thread(), "f")]), "image id"),
            (|| add_sample(9, crate::NONE, &[], &[1.0]).unwrap(), "thread id"),
            (|| add_sample(thread(), 0, &[], &[1.0]).unwrap(), "labels id"),
            (|| add_sample(thread(), crate::NONE, &[0], &[1.0]).unwrap(), "frame id"),
            (
                || {
                    rows::add_counters(&[Counter { track: rows::add_thread_track(thread()), time: 1, value: 1.0 }])
                        .unwrap()
                },
                "track id",
            ),
            (
                || {
                    let track = rows::add_track("t", "counter", "");
                    rows::add_slices(&[Slice { track, start: 1, end: 2, name: "a".into() }]).unwrap();
                },
                "track id",
            ),
        ];
        for (act, words) in cases {
            assert!(refusal(act).is_some_and(|message| message.contains(words)), "{words}");
        }
    }

    #[test]
    fn a_bad_weight_column_or_stack_is_an_error_that_a_decoder_may_handle() {
        let handled = refusal(|| {
            assert!(add_sample(thread(), crate::NONE, &[], &[f64::NAN]).is_err());
            assert!(add_sample(thread(), crate::NONE, &[], &[1.0, 2.0]).is_err());
            let event = rows::add_perf_event("cycles");
            let stack: Vec<Location> = Vec::new();
            let sample = Sample { time: None, event, thread: thread(), cpu: None, stack, count: 1, period: 1 };
            assert!(rows::add_samples(&[sample]).is_err());
        });
        assert_eq!(handled, None);
    }

    #[test]
    fn threads_of_one_name_stay_apart() {
        let stopped = refusal(|| {
            assert!(thread() != rows::add_thread(1, 2, "app"));
            assert!(thread() == rows::add_thread(1, 1, ""));
        });
        assert_eq!(stopped, None);
    }
}
