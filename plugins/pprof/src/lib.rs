//! `pprof`: a gzipped `Profile` message. Field numbers are those of profile.proto.

use foldhash::HashMap;
use tracehost_plugin_shared::proto::Proto;
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    profile::{self, Detail, Stacks},
};

struct Pprof;
tracehost_sdk::plugin!(Pprof: exporter);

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
            self.pending.bytes(6, text);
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
                self.pending.message(5, |function| function.uint(1, next).uint(2, key.0).uint(4, key.1));
                next
            });
            lines.push((function, frame.line));
            if !frame.inlined {
                break;
            }
        }
        let frame = &stacks.frames[id as usize];
        if !std::mem::replace(&mut self.has_mapping[frame.module as usize], true) {
            let (path, build_id) =
                (self.string(&stacks.module(frame).path), self.string(&stacks.module(frame).build_id));
            // Fields 7 to 10 say that it is symbolized already.
            self.pending.message(3, |m| {
                (7..=10)
                    .fold(m.uint(1, frame.module + 1).uint(3, u64::MAX).uint(5, path).uint(6, build_id), |m, field| {
                        m.uint(field, true)
                    })
            });
        }
        self.pending.message(4, |location| {
            location.uint(1, id + 1).uint(2, frame.module + 1).uint(3, frame.address);
            lines.iter().fold(location, |location, (function, line)| {
                location.message(4, |entry| entry.uint(1, *function).uint(2, *line))
            })
        });
    }
}

impl Exporter for Pprof {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let (stacks, events, threads) = (Stacks::load(Detail::Address)?, profile::events(), profile::threads());
        let (has_mapping, has_location) = (vec![false; stacks.modules.len()], vec![false; stacks.frames.len()]);
        let mut tables = Tables {
            stacks: &stacks,
            pending: Proto::default(),
            strings: HashMap::default(),
            functions: HashMap::default(),
            has_mapping,
            has_location,
        };
        let [_, count, thread_key, pid_key, tid_key] =
            ["", "count", "thread", "pid", "tid"].map(|text| tables.string(text));
        // Each event has two values in every sample: how many, and their period.
        let sampled: Vec<usize> = (0..events.len()).filter(|event| events[*event].samples > 0).collect();
        for (position, event) in sampled.iter().map(|event| &events[*event]).enumerate() {
            let counted = if sampled.len() == 1 { "samples".into() } else { format!("{}_samples", event.name) };
            let [counted, name, unit] = [&counted, &event.name, &event.unit].map(|text| tables.string(text));
            tables
                .pending
                .message(1, |kind| kind.uint(1, counted).uint(2, count))
                .message(1, |kind| kind.uint(1, name).uint(2, unit));
            if position == 0 {
                tables
                    .pending
                    .uint(14, name)
                    .message(11, |kind| kind.uint(1, name).uint(2, unit))
                    .uint(12, event.period / event.samples);
            }
        }
        tables.pending.uint(10, profile::time_range().map_or(0, |(first, last)| last - first));
        let (mut out, mut locations) = (File::create()?.gzip(3)?, Vec::new());
        for row in stacks.totals(&["thread"])? {
            let (row, mut is_innermost) = (row?, true);
            locations.clear();
            for node in stacks.nodes_of(row.stack) {
                let frame = stacks.frame[node] as usize;
                if is_innermost {
                    if !std::mem::replace(&mut tables.has_location[frame], true) {
                        tables.location(node as u32);
                    }
                    locations.push(frame as u64 + 1);
                }
                is_innermost = !stacks.frames[frame].inlined && stacks.parent[node] != NONE;
            }
            let (thread, name) = (&threads[row.thread], tables.string(&threads[row.thread].name));
            let values = sampled.iter().flat_map(|event| {
                if *event == row.event { [row.samples, row.period.min(i64::MAX as u64)] } else { [0, 0] }
            });
            tables.pending.message(2, |sample| {
                sample
                    .message(1, |ids| locations.iter().fold(ids, |ids, id| ids.varint(*id)))
                    .message(2, |packed| values.fold(packed, Proto::varint));
                sample.message(3, |label| label.uint(1, thread_key).uint(2, name));
                sample
                    .message(3, |label| label.uint(1, pid_key).int(3, thread.pid))
                    .message(3, |label| label.uint(1, tid_key).int(3, thread.tid))
            });
            out.put(tables.pending.0.drain(..))?;
        }
        out.put(&tables.pending.0)?;
        out.close()
    }
}
