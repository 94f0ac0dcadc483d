//! `firefox`: the Firefox Profiler's processed format, gzipped.

use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameHandle, FrameInfo, MarkerFieldFlags,
    MarkerFieldFormat, MarkerTiming, ProcessHandle, Profile, ReferenceTimestamp, SamplingInterval, StackHandle,
    StaticSchemaMarker, StaticSchemaMarkerField, StringHandle, ThreadHandle, Timestamp,
};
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

    fn samples(&mut self) -> Result {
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
        // Handles belong to one thread, so these keep the latest that each frame and each sampled stack got.
        let mut frame_handles: Vec<Option<(ThreadHandle, FrameHandle)>> = vec![None; frames.len()];
        let mut stack_handles: HashMap<(ThreadHandle, u32), Option<StackHandle>> = HashMap::default();
        let (mut threads, mut path) = (HashMap::default(), Vec::new());
        for row in stacks.samples()? {
            let (row, event) = row.map(|row| (row, &events[row.event]))?;
            let thread = *threads.entry((row.thread, row.event)).or_insert_with(|| {
                if row.event == main_event {
                    self.thread(row.thread, (0, ""))
                } else {
                    self.thread(row.thread, (row.event, &format!(" ({})", event.name)))
                }
            });
            let stack = *stack_handles.entry((thread, row.stack)).or_insert_with(|| {
                path.clear();
                path.extend(stacks.frames_of(row.stack));
                path.iter().rev().fold(None, |parent, &frame| {
                    let known = frame_handles[frame].filter(|known| known.0 == thread);
                    let handle = frame_handles[frame]
                        .insert(
                            known.unwrap_or_else(|| (thread, self.profile.intern_frame(thread, frames[frame].clone()))),
                        )
                        .1;
                    Some(self.profile.intern_stack(thread, parent, handle))
                })
            });
            let busy = CpuDelta::from_nanos(if event.unit == "nanoseconds" { row.period } else { 0 });
            self.profile.add_sample(thread, self.time(row.time), stack, busy, 1);
        }
        Ok(())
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
        builder.samples()?;
        builder.markers()?;
        let mut out = File::create()?.gzip(GZIP_LEVEL)?;
        serde_json::to_writer(&mut out, &builder.profile)?;
        out.close()
    }
}
