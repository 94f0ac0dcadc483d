//! From each chunk's events to samples, and what carries over from one chunk to the next.

use super::{
    chunk::{Chunk, Ending, Event, Object},
    events::{SampleType, Scales, Slot},
    names,
    settings::Settings,
    stacks::{Frames, Stacks},
};
use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_sdk::{
    NONE, Result, context,
    rows::{self, Label, Samples, Taken},
};

const JVM_INFORMATION: &str = "jdk.JVMInformation";
const DATA_LOSS: &str = "jdk.DataLoss";
const SAMPLES_LOST: &str = "jdk.CPUTimeSamplesLost";
/// The events that are read, though they give no samples.
const FACTS: [&str; 4] = [JVM_INFORMATION, DATA_LOSS, SAMPLES_LOST, "jdk.ActiveSetting"];

#[derive(Default)]
pub struct Recording {
    settings: Settings,
    pid: Option<i32>,
    frames: Frames,
    /// How many events were left out, by their type's name.
    skipped: BTreeMap<String, u64>,
    lost_bytes: u64,
    lost_samples: u64,
    sample_count: u64,
    truncated_count: u64,
}

impl Recording {
    /// Gives the damage that stopped it, if any.
    pub fn read(&mut self, chunk: &Chunk, samples: &mut Samples) -> Result<Option<Ending>> {
        rows::use_clock("realtime");
        if let Some(settings) = Settings::of(chunk) {
            self.settings = settings;
        }
        self.read_facts(chunk);
        let sample_types = self.sort_types(chunk);
        let scales = Scales::new(chunk, &self.settings, &Vec::from_iter(sample_types.values()));
        let mut stacks = Stacks::new(chunk, &mut self.frames);
        let mut constants = Constants::new(chunk, self.pid.unwrap_or(-1));
        let mut numbers = Vec::new();
        let mut damage = None;
        for Event { offset, type_id, mut body } in chunk.events() {
            let Some(sample_type) = sample_types.get(&type_id) else { continue };
            if chunk.types.read_numbers(sample_type.of, &mut body, &mut numbers).is_none() {
                damage = Some(Ending::Damaged { offset, cause: "an event does not fit its type" });
                break;
            }
            let key = |slot: Option<Slot>| slot.map(|slot| Key { type_id: slot.type_id, key: numbers[slot.position] });
            let time = sample_type.time.map(|slot| chunk.header.time(numbers[slot.position]));
            let weight = scales.weigh(sample_type, &numbers, time.unwrap_or(i64::MIN));
            let labels = match key(sample_type.state) {
                Some(state) if scales.is_of_wall_time(weight) => constants.state_label(state),
                _ => key(sample_type.class).map_or(NONE, |class| constants.class_label(class)),
            };
            let stack = match key(sample_type.stack) {
                Some(own) => stacks.get(own.type_id, own.key, samples),
                None => stacks.unknown(samples),
            };
            let mut taken = Taken::of(constants.thread(key(sample_type.thread)));
            taken.signed_time = time;
            taken.count = weight.count;
            taken.labels = labels;
            self.sample_count += 1;
            self.truncated_count += u64::from(stack.is_truncated);
            samples.add_of_stack(taken, stack.id, &[weight.event], &[weight.total as f64])?;
        }
        Ok(damage)
    }

    /// Gives the types that are samples by their ids, and counts the events of those that are not read.
    fn sort_types<'a>(&mut self, chunk: &'a Chunk) -> HashMap<u64, SampleType<'a>> {
        let mut sample_types = HashMap::default();
        for (id, count) in &chunk.counts {
            let known = chunk.types.get(*id);
            let name = known.map_or("undescribed", |known| &known.name);
            if let Some(sample_type) = known.and_then(|known| SampleType::new(chunk, known)) {
                sample_types.insert(*id, sample_type);
            } else if !FACTS.contains(&name) {
                *self.skipped.entry(name.into()).or_default() += count;
            }
        }
        sample_types
    }

    fn read_facts(&mut self, chunk: &Chunk) {
        let events_of = |name| {
            let id = chunk.types.named(name).map(|known| known.id).filter(|id| chunk.counts.contains_key(id));
            let events = id.into_iter().flat_map(|id| chunk.events().filter(move |event| event.type_id == id));
            events.filter_map(|event| chunk.object(event.type_id, event.body))
        };
        let sum = |name, field| events_of(name).filter_map(|event| event.number(field)).fold(0, u64::saturating_add);
        self.lost_bytes = self.lost_bytes.saturating_add(sum(DATA_LOSS, "amount"));
        self.lost_samples = self.lost_samples.saturating_add(sum(SAMPLES_LOST, "lostSamples"));
        if let Some(jvm) = events_of(JVM_INFORMATION).next() {
            self.name_process(jvm);
        }
    }

    /// A JVM goes by its main class or its jar.
    fn name_process(&mut self, jvm: Object) {
        let Some(pid) = jvm.number("pid").and_then(|pid| i32::try_from(pid).ok()) else { return };
        let is_first = self.pid.replace(pid).is_none();
        let command = jvm.text("javaArguments").unwrap_or_default();
        let Some(program) = command.split_whitespace().next() else { return };
        rows::name_process(pid, program.rsplit(['/', '\\']).next().unwrap_or(program));
        if is_first {
            rows::set_property("command", &command);
        }
    }

    pub fn finish(self) {
        let mut skipped = Vec::from_iter(self.skipped);
        // The host lists only so many kinds, so the commonest go first.
        skipped.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        for (name, count) in skipped {
            rows::count_dropped(&format!("{name} events"), count);
        }
        rows::count_lost(self.lost_samples);
        if self.lost_bytes > 0 {
            let bytes = self.lost_bytes;
            rows::warn(&format!(
                "the JVM lost {bytes} bytes of events; record with a larger -XX:FlightRecorderOptions:memorysize"
            ));
        }
        // The host says how many they are, from this share on.
        if self.truncated_count > 0 && 100 * self.truncated_count >= self.sample_count {
            context::note("for whole stacks, record with a larger -XX:FlightRecorderOptions:stackdepth");
        }
    }
}

/// What an event refers to a constant by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    type_id: u64,
    key: u64,
}

/// The host's ids for one chunk's threads and labels.
struct Constants<'a> {
    chunk: &'a Chunk<'a>,
    pid: i32,
    threads: HashMap<Option<Key>, u32>,
    labels: HashMap<Key, u32>,
}

impl<'a> Constants<'a> {
    fn new(chunk: &'a Chunk<'a>, pid: i32) -> Self {
        Self { chunk, pid, threads: HashMap::default(), labels: HashMap::default() }
    }

    #[inline]
    fn thread(&mut self, key: Option<Key>) -> u32 {
        *self.threads.entry(key).or_insert_with(|| {
            let Some(thread) = key.and_then(|key| self.chunk.constant(key.type_id, key.key)) else {
                return rows::add_thread(self.pid, -1, "");
            };
            // A virtual thread has no id of the kernel's, and mostly no name.
            let tid = thread.number("osThreadId").and_then(|tid| i32::try_from(tid).ok()).filter(|tid| *tid > 0);
            let name =
                ["javaName", "osName"].iter().find_map(|field| thread.text(field).filter(|name| !name.is_empty()));
            let stand_in = if thread.number("virtual") == Some(1) { "virtual threads" } else { "" };
            rows::add_thread(self.pid, tid.unwrap_or(-1), name.as_deref().unwrap_or(stand_in))
        })
    }

    /// `runnable` or `sleeping`.
    #[inline]
    fn state_label(&mut self, key: Key) -> u32 {
        *self.labels.entry(key).or_insert_with(|| {
            let name = self.chunk.constant(key.type_id, key.key).and_then(|state| state.own_text());
            let state = name.map(|name| name.trim_start_matches("STATE_").to_lowercase());
            state.map_or(NONE, |state| rows::add_labels(&[Label::text("state", state)]))
        })
    }

    /// The class that was allocated, or whose instance was waited for.
    #[inline]
    fn class_label(&mut self, key: Key) -> u32 {
        *self.labels.entry(key).or_insert_with(|| {
            let name = self.chunk.constant(key.type_id, key.key).and_then(|class| class.text("name"));
            name.map_or(NONE, |name| rows::add_labels(&[Label::text("class", names::class_name(&name))]))
        })
    }
}
