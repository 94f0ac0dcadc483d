//! `pprof`: a gzipped `Profile` message.

use foldhash::HashMap;
use tracehost_protobuf::{Proto, pprof as field};
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result, context,
    output::File,
    view::{Detail, Event, Key, Label, Request, Row, Stacks, Thread},
};

struct Pprof;
tracehost_sdk::plugin!(Pprof: exporter);

const GZIP_LEVEL: u8 = 3;

const MILLION: f64 = 1e6;
/// Rounding that moves more than this share of an event's weight is warned of.
const MAX_ROUNDED_SHARE: f64 = 0.01;

/// pprof's values are whole numbers, so a count with fractions is written in millionths, if they fit.
fn is_scaled(event: &Event) -> bool {
    event.is_fractional && event.unit == "count" && event.magnitude * MILLION < i64::MAX as f64
}

fn unit(event: &Event) -> &str {
    if is_scaled(event) { "millionths" } else { &event.unit }
}

fn scale(event: &Event) -> f64 {
    if is_scaled(event) { MILLION } else { 1.0 }
}

fn value(event: &Event, period: f64) -> i64 {
    (period * scale(event)).round() as i64
}

/// `errors` has, for each event, by how much its values are off in all.
fn warn_of_rounding(events: &[Event], errors: &[f64]) {
    for (event, error) in events.iter().zip(errors) {
        if *error > MAX_ROUNDED_SHARE * event.magnitude {
            let percent = 100.0 * error / event.magnitude;
            context::warn(&format!("pprof holds only whole numbers, so {} is off by {percent:.0}%", event.name));
        }
    }
}

/// The profile's tables. A repeated field may be spread over the message, so each entry is written as it is met.
struct Tables<'a> {
    stacks: &'a Stacks,
    pending: Proto,
    strings: HashMap<String, u64>,
    functions: HashMap<(u64, u64), u64>,
    has_mapping: Vec<bool>,
    /// For the locations of one frame, whose index is one less than the location's id.
    has_location: Vec<bool>,
    /// The ids of the others: by their frames, and by node once it is known. One inlined frame may be in several.
    inlined_locations: HashMap<Vec<usize>, u32>,
    location_of_node: Vec<u32>,
}

impl Tables<'_> {
    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        self.strings.get(text).copied().unwrap_or_else(|| {
            self.pending.bytes(field::profile::STRING_TABLE, text);
            *self.strings.entry(text.into()).or_insert(next)
        })
    }

    /// Adds the location whose innermost frame is that of `node`, with each function that it was inlined into.
    fn location(&mut self, node: u32, id: u32) {
        let stacks = self.stacks;
        let mut lines = Vec::new();
        for frame in stacks.frames_of(node).map(|frame| &stacks.frames[frame]) {
            let name = self.string(&stacks.label(frame));
            let file = self.string(stacks.string(frame.file).unwrap_or_default());
            let next = self.functions.len() as u64 + 1;
            let function = *self.functions.entry((name, file)).or_insert_with(|| {
                self.pending.message(field::profile::FUNCTION, |function| {
                    function
                        .uint(field::function::ID, next)
                        .uint(field::function::NAME, name)
                        .uint(field::function::FILENAME, file)
                });
                next
            });
            lines.push((function, frame.line));
            if !frame.inlined {
                break;
            }
        }
        let frame = stacks.innermost(node);
        if !std::mem::replace(&mut self.has_mapping[frame.module as usize], true) {
            self.mapping(frame.module);
        }
        self.pending.message(field::profile::LOCATION, |location| {
            location.uint(field::location::ID, id).uint(field::location::MAPPING_ID, frame.module + 1);
            location.uint(field::location::ADDRESS, frame.address);
            for (function, line) in lines {
                location.message(field::location::LINE, |entry| {
                    entry.uint(field::line::FUNCTION_ID, function).uint(field::line::LINE, line)
                });
            }
            location
        });
    }

    fn mapping(&mut self, index: u32) {
        use field::mapping::*;
        let module = &self.stacks.modules[index as usize];
        let path = self.string(&module.path);
        let build_id = self.string(&module.build_id);
        self.pending.message(field::profile::MAPPING, |mapping| {
            mapping.uint(ID, index + 1).uint(MEMORY_LIMIT, u64::MAX).uint(FILENAME, path).uint(BUILD_ID, build_id);
            // So that pprof does not symbolize it again.
            for flag in [HAS_FUNCTIONS, HAS_FILENAMES, HAS_LINE_NUMBERS, HAS_INLINE_FRAMES] {
                mapping.uint(flag, true);
            }
            mapping
        });
    }

    fn value_type(&mut self, number: u64, name: &str, unit: &str) {
        let name = self.string(name);
        let unit = self.string(unit);
        self.pending
            .message(number, |kind| kind.uint(field::value_type::TYPE, name).uint(field::value_type::UNIT, unit));
    }

    /// Each event has two values in every sample: how many, and their period. The first one's period is shown.
    fn sample_types(&mut self, events: &[Event]) {
        for event in events {
            let counted = if events.len() == 1 { "samples".into() } else { format!("{}_samples", event.name) };
            self.value_type(field::profile::SAMPLE_TYPE, &counted, "count");
            self.value_type(field::profile::SAMPLE_TYPE, &event.name, unit(event));
        }
        if let Some(first) = events.first() {
            let name = self.string(&first.name);
            self.value_type(field::profile::PERIOD_TYPE, &first.name, unit(first));
            self.pending
                .uint(field::profile::DEFAULT_SAMPLE_TYPE, name)
                .int(field::profile::PERIOD, value(first, (first.magnitude / first.samples as f64).floor()));
        }
    }

    /// The id of the location whose innermost frame is that of `node`.
    #[inline]
    fn location_id(&mut self, node: usize) -> u32 {
        let stacks = self.stacks;
        let frame = stacks.frame[node];
        if !stacks.frames[frame as usize].inlined {
            if !std::mem::replace(&mut self.has_location[frame as usize], true) {
                self.location(node as u32, frame + 1);
            }
            return frame + 1;
        }
        if self.location_of_node[node] == 0 {
            let inlined = stacks.frames_of(node as u32).take_while(|frame| stacks.frames[*frame].inlined).count();
            let frames = stacks.frames_of(node as u32).take(inlined + 1).collect();
            let next = (stacks.frames.len() + self.inlined_locations.len() + 1) as u32;
            self.location_of_node[node] = *self.inlined_locations.entry(frames).or_insert(next);
            if self.location_of_node[node] == next {
                self.location(node as u32, next);
            }
        }
        self.location_of_node[node]
    }

    /// Sets `ids` to those of a stack's locations, innermost first.
    fn locations(&mut self, stack: u32, ids: &mut Vec<u64>) {
        let stacks = self.stacks;
        let mut is_innermost = true;
        ids.clear();
        for node in stacks.nodes_of(stack) {
            let frame = stacks.frame[node] as usize;
            if is_innermost {
                ids.push(self.location_id(node).into());
            }
            is_innermost = !stacks.frames[frame].inlined && stacks.parent[node] != NONE;
        }
    }

    /// A sample's labels, encoded: its thread, and then its own.
    fn labels(&mut self, thread: &Thread, own: &[Label]) -> Proto {
        use field::{label::*, sample::LABEL};
        let thread_key = self.string("thread");
        let name = self.string(&thread.name);
        let pid_key = self.string("pid");
        let tid_key = self.string("tid");
        let mut labels = Proto::default();
        labels.message(LABEL, |label| label.uint(KEY, thread_key).uint(STR, name));
        for (key, id) in [(pid_key, thread.pid), (tid_key, thread.tid)] {
            if id >= 0 {
                labels.message(LABEL, |label| label.uint(KEY, key).int(NUM, id));
            }
        }
        for own in own {
            let key = self.string(&own.key);
            if let Some((number, unit)) = &own.number {
                let unit = self.string(unit);
                labels.message(LABEL, |label| label.uint(KEY, key).int(NUM, *number).uint(NUM_UNIT, unit));
            } else {
                let value = self.string(&own.value);
                labels.message(LABEL, |label| label.uint(KEY, key).uint(STR, value));
            }
        }
        labels
    }

    fn sample(&mut self, row: &Row, events: &[Event], locations: &[u64], labels: &Proto) {
        use field::sample::*;
        let own = [row.samples, value(&events[row.event], row.period).cast_unsigned()];
        let values = (0..events.len()).flat_map(|event| if event == row.event { own } else { [0, 0] });
        self.pending.message(field::profile::SAMPLE, |sample| {
            sample.message(LOCATION_ID, |ids| locations.iter().fold(ids, |ids, id| ids.varint(*id)));
            sample.message(VALUE, |packed| values.fold(packed, Proto::varint));
            sample.0.extend_from_slice(&labels.0);
            sample
        });
    }
}

impl Exporter for Pprof {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let view = Request::recorded().detail(Detail::Address).open()?;
        let events = view.events()?;
        let threads = view.threads()?;
        let label_sets = view.label_sets();
        let stacks = view.stacks()?;
        let mut tables = Tables {
            stacks: &stacks,
            pending: Proto::default(),
            strings: HashMap::default(),
            functions: HashMap::default(),
            has_mapping: vec![false; stacks.modules.len()],
            has_location: vec![false; stacks.frames.len()],
            inlined_locations: HashMap::default(),
            location_of_node: vec![0; stacks.parent.len()],
        };
        tables.string("");
        tables.sample_types(&events);
        let duration = view.time_range().map_or(0, |times| times.end() - times.start());
        tables.pending.uint(field::profile::DURATION_NANOS, duration);
        let mut out = File::create()?.gzip(GZIP_LEVEL)?;
        let mut locations = Vec::new();
        let mut labels = Proto::default();
        let mut previous: Option<Row> = None;
        let mut errors = vec![0.0; events.len()];
        for row in view.totals(&[Key::Thread, Key::Labels])? {
            let row = row?;
            let event = &events[row.event];
            if event.is_fractional {
                errors[row.event] += (value(event, row.period) as f64 / scale(event) - row.period).abs();
            }
            if previous
                .replace(row)
                .is_none_or(|previous| previous.thread != row.thread || previous.labels != row.labels)
            {
                let own = label_sets.get(row.labels as usize).map_or(&[][..], Vec::as_slice);
                labels = tables.labels(&threads[row.thread], own);
            }
            tables.locations(row.stack, &mut locations);
            tables.sample(&row, &events, &locations, &labels);
            out.put(tables.pending.0.drain(..))?;
        }
        warn_of_rounding(&events, &errors);
        out.put(&tables.pending.0)?;
        out.close()
    }
}
