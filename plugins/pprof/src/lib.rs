//! `pprof`: a gzipped `Profile` message.

use foldhash::HashMap;
use tracehost_protobuf::Proto;
use tracehost_protobuf::pprof as field;
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    profile::{self, Detail, Event, Stacks},
};

struct Pprof;
tracehost_sdk::plugin!(Pprof: exporter);

const GZIP_LEVEL: u8 = 3;

/// The profile's tables. A repeated field may be spread over the message, so each entry is written as it is met.
struct Tables<'a> {
    stacks: &'a Stacks,
    pending: Proto,
    strings: HashMap<String, u64>,
    functions: HashMap<(u64, u64), u64>,
    has_mapping: Vec<bool>,
    /// By a location's innermost frame, whose index is one less than the location's id.
    has_location: Vec<bool>,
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
    fn location(&mut self, node: u32) {
        let stacks = self.stacks;
        let (id, mut lines) = (stacks.frame[node as usize], Vec::new());
        for frame in stacks.frames_of(node).map(|frame| &stacks.frames[frame]) {
            let key = (self.string(&stacks.label(frame)), self.string(stacks.string(frame.file).unwrap_or_default()));
            let next = self.functions.len() as u64 + 1;
            let function = *self.functions.entry(key).or_insert_with(|| {
                self.pending.message(field::profile::FUNCTION, |function| {
                    function
                        .uint(field::function::ID, next)
                        .uint(field::function::NAME, key.0)
                        .uint(field::function::FILENAME, key.1)
                });
                next
            });
            lines.push((function, frame.line));
            if !frame.inlined {
                break;
            }
        }
        let frame = &stacks.frames[id as usize];
        if !std::mem::replace(&mut self.has_mapping[frame.module as usize], true) {
            self.mapping(frame.module);
        }
        self.pending.message(field::profile::LOCATION, |location| {
            location.uint(field::location::ID, id + 1).uint(field::location::MAPPING_ID, frame.module + 1);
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
        let (path, build_id) = (self.string(&module.path), self.string(&module.build_id));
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
        let (name, unit) = (self.string(name), self.string(unit));
        self.pending
            .message(number, |kind| kind.uint(field::value_type::TYPE, name).uint(field::value_type::UNIT, unit));
    }

    /// Each event has two values in every sample: how many, and their period. The first one's period is shown.
    fn sample_types(&mut self, events: &[&Event]) {
        for event in events {
            let counted = if events.len() == 1 { "samples".into() } else { format!("{}_samples", event.name) };
            self.value_type(field::profile::SAMPLE_TYPE, &counted, "count");
            self.value_type(field::profile::SAMPLE_TYPE, &event.name, &event.unit);
        }
        if let Some(first) = events.first() {
            let name = self.string(&first.name);
            self.value_type(field::profile::PERIOD_TYPE, &first.name, &first.unit);
            self.pending
                .uint(field::profile::DEFAULT_SAMPLE_TYPE, name)
                .uint(field::profile::PERIOD, first.period / first.samples);
        }
    }

    /// Sets `ids` to those of a stack's locations, innermost first.
    fn locations(&mut self, stack: u32, ids: &mut Vec<u64>) {
        let (stacks, mut is_innermost) = (self.stacks, true);
        ids.clear();
        for node in stacks.nodes_of(stack) {
            let frame = stacks.frame[node] as usize;
            if is_innermost {
                if !std::mem::replace(&mut self.has_location[frame], true) {
                    self.location(node as u32);
                }
                ids.push(frame as u64 + 1);
            }
            is_innermost = !stacks.frames[frame].inlined && stacks.parent[node] != NONE;
        }
    }
}

impl Exporter for Pprof {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        use field::{label::*, sample::*};
        let (stacks, events, threads) = (Stacks::load(Detail::Address)?, profile::events(), profile::threads());
        let mut tables = Tables {
            stacks: &stacks,
            pending: Proto::default(),
            strings: HashMap::default(),
            functions: HashMap::default(),
            has_mapping: vec![false; stacks.modules.len()],
            has_location: vec![false; stacks.frames.len()],
        };
        let [_, thread_key, pid_key, tid_key] = ["", "thread", "pid", "tid"].map(|text| tables.string(text));
        let sampled: Vec<usize> = (0..events.len()).filter(|event| events[*event].samples > 0).collect();
        tables.sample_types(&sampled.iter().map(|event| &events[*event]).collect::<Vec<_>>());
        tables
            .pending
            .uint(field::profile::DURATION_NANOS, profile::time_range().map_or(0, |(first, last)| last - first));
        let (mut out, mut locations) = (File::create()?.gzip(GZIP_LEVEL)?, Vec::new());
        for row in stacks.totals(&["thread"])? {
            let row = row?;
            tables.locations(row.stack, &mut locations);
            let (thread, name) = (&threads[row.thread], tables.string(&threads[row.thread].name));
            let values = sampled.iter().flat_map(|event| {
                if *event == row.event { [row.samples, row.period.min(i64::MAX as u64)] } else { [0, 0] }
            });
            tables.pending.message(field::profile::SAMPLE, |sample| {
                sample.message(LOCATION_ID, |ids| locations.iter().fold(ids, |ids, id| ids.varint(*id)));
                sample.message(VALUE, |packed| values.fold(packed, Proto::varint));
                sample.message(LABEL, |label| label.uint(KEY, thread_key).uint(STR, name));
                sample.message(LABEL, |label| label.uint(KEY, pid_key).int(NUM, thread.pid));
                sample.message(LABEL, |label| label.uint(KEY, tid_key).int(NUM, thread.tid))
            });
            out.put(tables.pending.0.drain(..))?;
        }
        out.put(&tables.pending.0)?;
        out.close()
    }
}
