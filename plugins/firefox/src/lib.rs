//! `firefox`: the Firefox Profiler's processed format, gzipped.

mod tables;

use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, MarkerFieldFlags, MarkerFieldFormat,
    MarkerTiming, ProcessHandle, Profile, ReferenceTimestamp, SamplingInterval, StaticSchemaMarker,
    StaticSchemaMarkerField, StringHandle, ThreadHandle, Timestamp,
};
use tables::Tables;
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    output::File,
    profile::{self, Detail, Stacks, Thread},
    timeline,
};

struct Firefox;
tracehost_sdk::plugin!(Firefox: exporter);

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

    fn samples(&mut self) -> Result<Vec<Tables>> {
        let (stacks, events) = (Stacks::load(Detail::Function)?, profile::events());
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
        let frames: Vec<FrameInfo> = stacks.frames.iter().map(describe).collect();
        let main_event = events.iter().position(|event| event.samples > 0).unwrap_or(0);
        let (mut indexes, mut by_handle) = (HashMap::default(), HashMap::default());
        let mut threads = Vec::<(ThreadHandle, Tables)>::new();
        for row in stacks.samples()? {
            let (row, event) = row.map(|row| (row, &events[row.event]))?;
            let index = *indexes.entry((row.thread, row.event)).or_insert_with(|| {
                let suffix = format!(" ({})", event.name);
                let handle =
                    self.thread(row.thread, if row.event == main_event { (0, "") } else { (row.event, &suffix) });
                *by_handle.entry(handle).or_insert_with(|| {
                    threads.push((handle, Tables::default()));
                    threads.len() - 1
                })
            });
            let busy = if event.unit == "nanoseconds" { (row.period / 1000).min(i32::MAX as u64) as u32 } else { 0 };
            threads[index].1.samples.push((row.time.saturating_sub(self.origin), row.stack, busy));
        }
        // A thread's frames are numbered in the order that they are first interned.
        let (mut placed, mut numbered) = (vec![NONE; stacks.parent.len()], vec![(usize::MAX, 0); frames.len()]);
        for (index, (thread, tables)) in threads.iter_mut().enumerate() {
            let mut numbers = HashMap::default();
            tables.take_stacks(&stacks, &mut placed, |frame| {
                if numbered[frame].0 != index {
                    let (handle, next) =
                        (self.profile.intern_frame(*thread, frames[frame].clone()), numbers.len() as u32);
                    numbered[frame] = (index, *numbers.entry(handle).or_insert(next));
                }
                numbered[frame].1
            });
            self.profile.add_sample(*thread, self.time(0), None, CpuDelta::ZERO, index as i32);
        }
        Ok(threads.into_iter().map(|(_, tables)| tables).collect())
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
        timeline::slices(true).try_for_each(|slice| {
            slice.map(|s| add(self, tracks[s.track].thread as usize, "Slice", &s.name, s.start, s.end))
        })?;
        for counter in timeline::counters(true) {
            let (counter, track) = counter.map(|counter| (counter, &tracks[counter.track]))?;
            let name = if track.cpu == NONE { track.name.clone() } else { format!("{} {}", track.name, track.cpu) };
            add(
                self,
                track.thread as usize,
                &name,
                format!("{} {}", counter.value, track.unit).trim_end(),
                counter.time,
                counter.time,
            );
        }
        timeline::events(true)
            .try_for_each(|event| event.map(|e| add(self, e.thread, &kinds[e.kind].name, &e.fields, e.time, e.time)))
    }
}

impl Exporter for Firefox {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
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
        let tables = builder.samples()?;
        builder.markers()?;
        let mut out = File::create()?.gzip(GZIP_LEVEL)?;
        tables::splice(&serde_json::to_string(&builder.profile)?, &tables, &mut out)?;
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
        let ours: Value = serde_json::from_str(&harness.export::<Firefox>(NoOptions {}).text()).unwrap();

        let epoch = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
        let mut profile = Profile::new("", epoch, SamplingInterval::from_nanos(1));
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
