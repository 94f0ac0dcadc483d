//! `firefox`: the Firefox Profiler's processed format, gzipped.

mod tables;

use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, MarkerFieldFlags, MarkerFieldFormat,
    MarkerTiming, ProcessHandle, Profile, ReferenceTimestamp, SamplingInterval, StaticSchemaMarker,
    StaticSchemaMarkerField, StringHandle, ThreadHandle, Timestamp,
};
use tables::{Sample, Tables, WeightType};
use tracehost_sdk::{
    Exporter, NONE, Result,
    output::File,
    profile::{self, Detail, Row, Stacks, Thread},
    timeline::{self, State},
    weights::{Weights, prefer_wall, sampled},
};

struct Firefox;
tracehost_sdk::plugin!(Firefox: exporter);

#[derive(serde::Deserialize)]
struct Options {
    weight: String,
}

/// The level at which samply compresses its profiles.
const GZIP_LEVEL: u8 = 2;

/// A marker's name, its text and its category.
struct Marker(StringHandle, StringHandle, CategoryHandle);

impl StaticSchemaMarker for Marker {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "Trace";
    const CHART_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const TABLE_LABEL: Option<&'static str> = Some("{marker.name} {marker.data.text}");
    const FIELDS: &'static [StaticSchemaMarkerField] = &[StaticSchemaMarkerField {
        key: "text",
        label: "Details",
        format: MarkerFieldFormat::String,
        flags: MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, _: &mut Profile) -> StringHandle {
        self.0
    }
    fn category(&self, _: &mut Profile) -> CategoryHandle {
        self.2
    }
    fn string_field_value(&self, _: u32) -> StringHandle {
        self.1
    }
    fn number_field_value(&self, _: u32) -> f64 {
        0.0
    }
}

struct Builder {
    profile: Profile,
    threads: Vec<Thread>,
    origin: u64,
    processes: HashMap<(u32, i32), ProcessHandle>,
    /// By source, thread id (or row, if it has none) and event.
    handles: HashMap<(u32, i64, usize), ThreadHandle>,
}

impl Builder {
    fn time(&self, time: u64) -> Timestamp {
        Timestamp::from_nanos_since_reference(time.saturating_sub(self.origin))
    }

    /// The viewer's thread for a row. It has one kind of sample in a thread, so later events get threads of their
    /// own, named with `suffix`. A row that does not exist is the system's.
    fn thread(&mut self, row: usize, (event, suffix): (usize, &str)) -> ThreadHandle {
        let (source, pid, tid, name, process) = self
            .threads
            .get(row)
            .map_or((NONE, 0, 0, "System", "System"), |t| (t.source, t.pid, t.tid, &t.name, &t.process_name));
        let (start, pid) = (self.time(0), if pid < 0 { tid } else { pid });
        let key = (source, if tid < 0 { -1 - row as i64 } else { tid.into() }, event);
        let handle = *self.handles.entry(key).or_insert_with(|| {
            let process = *self
                .processes
                .entry((source, pid))
                .or_insert_with(|| self.profile.add_process(process, pid.max(0) as u32, start));
            self.profile.add_thread(process, tid.max(0) as u32, start, pid == tid && tid >= 0 && event == 0)
        });
        self.profile.set_thread_name(handle, &format!("{name}{suffix}"));
        handle
    }

    fn frames(&mut self, stacks: &Stacks) -> Vec<FrameInfo> {
        let [native, kernel, jit] =
            [("Native", CategoryColor::Yellow), ("Kernel", CategoryColor::Orange), ("JIT", CategoryColor::Green)]
                .map(|(name, colour)| self.profile.add_category(name, colour));
        let describe = |frame| {
            let category = match stacks.module(frame).kind.as_str() {
                "kernel" => kernel,
                "jit" | "dex" => jit,
                _ => native,
            };
            FrameInfo {
                frame: Frame::Label(self.profile.intern_string(&stacks.label(frame))),
                category_pair: category.into(),
                flags: FrameFlags::empty(),
            }
        };
        stacks.frames.iter().map(describe).collect()
    }

    /// The samples, and the viewer's thread for each of their tables.
    fn samples(&mut self, stacks: &Stacks, weights: &Weights) -> Result<(Tables, Vec<ThreadHandle>)> {
        let main_event = sampled(&weights.events).first().copied();
        let (mut indexes, mut by_handle) = (HashMap::default(), HashMap::default());
        let (mut tables, mut handles) = (Tables::new(stacks), Vec::new());
        for row in stacks.samples()? {
            let row = row?;
            let event = &weights.events[row.event];
            let index = *indexes.entry((row.thread, row.event)).or_insert_with(|| {
                let suffix = format!(" ({})", event.name);
                let kind = if Some(row.event) == main_event { (0, "") } else { (row.event + 1, &*suffix) };
                let handle = self.thread(row.thread, kind);
                *by_handle.entry(handle).or_insert_with(|| {
                    handles.push(handle);
                    tables.add_thread(match &*event.unit {
                        "nanoseconds" if weights.by_period(row.event) => WeightType::Nanoseconds,
                        "bytes" if weights.by_period(row.event) => WeightType::Bytes,
                        _ => WeightType::Samples,
                    })
                })
            });
            let is_busy = event.unit == "nanoseconds" && row.state == State::Running;
            let sample = Sample {
                nanoseconds: row.time.saturating_sub(self.origin),
                weight: weights.of(&row),
                stack: row.stack,
                busy_microseconds: if is_busy { (row.period / 1000).min(i32::MAX as u64) as u32 } else { 0 },
            };
            tables.add_sample(index, sample)?;
        }
        Ok((tables, handles))
    }

    fn tables(&mut self, weight: &str) -> Result<Tables> {
        let stacks = Stacks::load(Detail::Function)?;
        let totals: Vec<Row> = stacks.totals(&["thread"])?.collect::<Result<_>>()?;
        let (weights, frames) = (Weights::new(weight, profile::events(), &totals), self.frames(&stacks));
        let (mut tables, handles) = self.samples(&stacks, &weights)?;
        // A thread's frames are numbered in the order that they are first interned.
        let mut numbered = vec![(usize::MAX, 0); frames.len()];
        for (index, thread) in handles.into_iter().enumerate() {
            let mut numbers = HashMap::default();
            tables.take_stacks(index, &stacks, |frame| {
                if numbered[frame].0 != index {
                    let (handle, next) =
                        (self.profile.intern_frame(thread, frames[frame].clone()), numbers.len() as u32);
                    numbered[frame] = (index, *numbers.entry(handle).or_insert(next));
                }
                numbered[frame].1
            })?;
            self.profile.add_sample(thread, self.time(0), None, CpuDelta::ZERO, index as i32);
        }
        Ok(tables)
    }

    fn markers(&mut self) -> Result {
        let (category, mut threads) = (self.profile.add_category("Trace", CategoryColor::Blue), HashMap::default());
        let mut add = |builder: &mut Self, row: usize, name: &str, text: &str, start: u64, end: u64| {
            let thread = *threads.entry(row).or_insert_with(|| builder.thread(row, (0, "")));
            let timing = if start == end {
                MarkerTiming::Instant(builder.time(start))
            } else {
                MarkerTiming::Interval(builder.time(start), builder.time(end))
            };
            let marker = Marker(builder.profile.intern_string(name), builder.profile.intern_string(text), category);
            builder.profile.add_marker(thread, timing, marker);
        };
        let (tracks, kinds) = (timeline::tracks(), timeline::event_kinds());
        for run in timeline::runs(true) {
            let run = run?;
            if self.threads[run.thread].tid != 0 {
                add(self, run.thread, "Running", &format!("CPU {}", run.cpu), run.start, run.end);
            }
        }
        for slice in timeline::slices(true) {
            let slice = slice?;
            add(self, tracks[slice.track].thread as usize, "Slice", &slice.name, slice.start, slice.end);
        }
        for counter in timeline::counters(true) {
            let counter = counter?;
            let track = &tracks[counter.track];
            let name = if track.cpu == NONE { track.name.clone() } else { format!("{} {}", track.name, track.cpu) };
            let value = format!("{} {}", counter.value, track.unit);
            add(self, track.thread as usize, &name, value.trim_end(), counter.time, counter.time);
        }
        for event in timeline::events(true) {
            let event = event?;
            add(self, event.thread, &kinds[event.kind].name, &event.fields, event.time, event.time);
        }
        Ok(())
    }
}

impl Exporter for Firefox {
    type Options = Options;

    fn export(options: Options) -> Result {
        let timed = profile::events().into_iter().find(|event| event.unit == "nanoseconds" && event.samples > 0);
        let interval =
            SamplingInterval::from_nanos(timed.map_or(1_000_000, |event| (event.period / event.samples).max(1)));
        let name = profile::sources().into_iter().next().map(|source| source.name).unwrap_or_default();
        let mut profile = Profile::new(&name, ReferenceTimestamp::from_millis_since_unix_epoch(0.0), interval);
        profile.set_symbolicated(true);
        let origin = profile::time_range().map_or(0, |range| range.0);
        let mut builder = Builder {
            profile,
            threads: profile::threads(),
            origin,
            processes: HashMap::default(),
            handles: HashMap::default(),
        };
        builder.markers()?;
        if options.weight != "samples" {
            prefer_wall();
        }
        let tables = builder.tables(&options.weight)?;
        let mut out = File::create()?.gzip(GZIP_LEVEL)?;
        tables.splice(&serde_json::to_string(&builder.profile)?, &mut out)?;
        out.close()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn the_spliced_tables_are_those_that_the_crate_would_write() {
        let stacks: [(&str, &[&str]); 4] =
            [("a", &["main", "f"]), ("b", &["\"samples\":{", "f"]), ("a", &["main", "g", "f"]), ("a", &["main"])];
        let harness = stacks.iter().fold(Harness::default(), |all, (thread, stack)| all.samples(thread, stack, 1));
        let ours: Value =
            serde_json::from_str(&harness.export::<Firefox>(Options { weight: "auto".into() }).text()).unwrap();

        let epoch = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
        let mut profile = Profile::new("", epoch, SamplingInterval::from_nanos(1));
        profile.add_category("Trace", CategoryColor::Blue);
        let (start, native) = (Timestamp::from_nanos_since_reference(0), profile.add_category("", CategoryColor::Red));
        let process = profile.add_process("", 1, start);
        let threads = [1, 2].map(|tid| profile.add_thread(process, tid, start, tid == 1));
        for (time, (thread, stack)) in (0..).step_by(1000).zip(stacks) {
            let thread = threads[usize::from(thread == "b")];
            let stack = stack.iter().fold(None, |parent, name| {
                let frame = Frame::Label(profile.intern_string(name));
                let frame = FrameInfo { frame, category_pair: native.into(), flags: FrameFlags::empty() };
                let frame = profile.intern_frame(thread, frame);
                Some(profile.intern_stack(thread, parent, frame))
            });
            profile.add_sample(
                thread,
                Timestamp::from_nanos_since_reference(time),
                stack,
                CpuDelta::from_nanos(1000),
                1,
            );
        }
        let theirs = serde_json::to_value(&profile).unwrap();
        for (thread, table) in
            [0, 1].into_iter().flat_map(|n| ["samples", "stackTable", "frameTable", "stringArray"].map(|key| (n, key)))
        {
            assert_eq!(ours["threads"][thread][table], theirs["threads"][thread][table], "{table}");
        }
    }
}
