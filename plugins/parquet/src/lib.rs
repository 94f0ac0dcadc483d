//! `parquet`: tables of samples and of the timeline. Each starts with `device` and `capture`, so that those of a whole fleet can be read as one.

mod table;

use parquet::data_type::ByteArray;
use table::{Cell, Table};
use tracehost_android::{frames::Frames, startups::Markers};
use tracehost_scheduling::Threads;
use tracehost_sdk::{
    Exporter, NONE, NoOptions, Result,
    profile::{self, Detail, Stacks, Thread},
    timeline,
};

struct Parquet;
tracehost_sdk::plugin!(Parquet: exporter);

const ORIGIN: &str = "device:text capture:text";
const TASK: &str = "pid:int64 tid:int64 comm:text cpu:int64";
/// A frame at 60 Hz, in nanoseconds. Only a trace without a frame timeline is judged by it.
const FRAME_BUDGET: u64 = 16_666_667;

fn int(value: impl TryInto<i64>) -> Cell<'static> {
    Cell::Int(value.try_into().ok())
}

fn id(value: u32) -> Cell<'static> {
    Cell::Int((value != NONE).then_some(value.into()))
}

fn text(value: &ByteArray) -> Cell<'_> {
    Cell::Text(Some(value))
}

fn texts<'a>(values: impl Iterator<Item = &'a String>) -> Vec<ByteArray> {
    values.map(|value| value.as_str().into()).collect()
}

struct Names {
    sources: Vec<[ByteArray; 2]>,
    threads: Vec<(Thread, ByteArray)>,
}

impl Names {
    fn origin(&self, source: u32) -> [Cell<'_>; 2] {
        self.sources[source as usize].each_ref().map(text)
    }

    /// The columns of `ORIGIN` and `TASK`.
    fn task(&self, source: u32, thread: usize, cpu: u32) -> impl Iterator<Item = Cell<'_>> {
        let thread = self.threads.get(thread);
        let known = |id: fn(&Thread) -> i32| Cell::Int(thread.map(|thread| id(&thread.0).into()).filter(|id| *id >= 0));
        self.origin(source).into_iter().chain([
            known(|t| t.pid),
            known(|t| t.tid),
            Cell::Text(thread.map(|thread| &thread.1)),
            id(cpu),
        ])
    }
}

fn sampled(names: &Names) -> Result {
    let (stacks, events) = (Stacks::load(Detail::Line)?, texts(profile::events().iter().map(|event| &event.name)));
    let mut samples = Table::create(
        "samples",
        &format!("{ORIGIN} {TASK} time_ns:int64 event:text period:int64 stack_id:int64 frame_id:int64"),
    )?;
    for row in stacks.samples()? {
        let row = row?;
        let own = [
            Cell::Int(i64::try_from(row.time).ok().filter(|time| *time != 0)),
            text(&events[row.event]),
            int(row.period),
            id(row.stack),
            id(stacks.frame[row.stack as usize]),
        ];
        samples.push(names.task(names.threads[row.thread].0.source, row.thread, row.cpu).chain(own))?;
    }
    samples.close()?;

    // Each input gets the stacks and frames that its own samples use, so that joins can go by capture.
    let mut used: Vec<(u32, u32)> = stacks
        .totals(&["source"])?
        .map(|row| row.map(|row| (names.threads[row.thread].0.source, row.stack)))
        .collect::<Result<_>>()?;
    used.sort_unstable();
    used.dedup();
    let mut members = Table::create("stacks", &format!("{ORIGIN} stack_id:int64 depth:int64 frame_id:int64"))?;
    let mut frames = Table::create(
        "frames",
        &format!(
            "{ORIGIN} frame_id:int64 function:text module:text build_id:text kind:text file:text line:int64 inlined:boolean"
        ),
    )?;
    let mut written_for = vec![NONE; stacks.frames.len()];
    for (source, stack) in used {
        for (depth, index) in stacks.frames_of(stack).enumerate() {
            members.push(names.origin(source).into_iter().chain([id(stack), int(depth), int(index)]))?;
            if std::mem::replace(&mut written_for[index], source) != source {
                let (frame, module) = (&stacks.frames[index], stacks.module(&stacks.frames[index]));
                let strings = [
                    stacks.string(frame.name),
                    Some(&module.path),
                    Some(&module.build_id),
                    Some(&module.kind),
                    stacks.string(frame.file),
                ];
                let strings = strings.map(|value| value.filter(|value| !value.is_empty()).map(ByteArray::from));
                let own = [int(index)].into_iter().chain(strings.iter().map(|value| Cell::Text(value.as_ref())));
                frames.push(
                    names
                        .origin(source)
                        .into_iter()
                        .chain(own)
                        .chain([Cell::Int((frame.line != 0).then_some(frame.line.into())), Cell::Bool(frame.inlined)]),
                )?;
            }
        }
    }
    members.close().and(frames.close())
}

fn traced(names: &Names) -> Result {
    let tracks = timeline::tracks();
    let fields: [fn(&timeline::Track) -> &String; 3] = [|t| &t.name, |t| &t.kind, |t| &t.unit];
    let [labels, kinds, units] = fields.map(|field| texts(tracks.iter().map(field)));
    let owner = |track: usize| names.task(tracks[track].source, tracks[track].thread as usize, tracks[track].cpu);
    let mut slices = Table::create(
        "slices",
        &format!("{ORIGIN} {TASK} kind:text track:text name:text start_ns:int64 duration_ns:int64"),
    )?;
    let sched = ByteArray::from("sched");
    for run in timeline::runs(true) {
        let run = run?;
        let (thread, name) = &names.threads[run.thread];
        slices.push(names.task(thread.source, run.thread, run.cpu).chain([
            text(&sched),
            Cell::Text(None),
            text(name),
            int(run.start),
            int(run.end - run.start),
        ]))?;
    }
    for slice in timeline::slices(true) {
        let slice = slice?;
        let name = ByteArray::from(slice.name.into_bytes());
        let track = &tracks[slice.track];
        slices.push(names.task(track.source, track.thread as usize, track.cpu).chain([
            text(&kinds[slice.track]),
            text(&labels[slice.track]),
            text(&name),
            int(slice.start),
            int(slice.end - slice.start),
        ]))?;
    }
    slices.close()?;
    let mut counters =
        Table::create("counters", &format!("{ORIGIN} {TASK} name:text unit:text time_ns:int64 value:double"))?;
    for counter in timeline::counters(true) {
        let counter = counter?;
        counters.push(owner(counter.track).chain([
            text(&labels[counter.track]),
            text(&units[counter.track]),
            int(counter.time),
            Cell::Double(counter.value),
        ]))?;
    }
    counters.close()
}

fn waits(names: &Names) -> Result {
    let columns =
        "state:text start_ns:int64 duration_ns:int64 waker_tid:int64 waker_comm:text reason:text unfinished:boolean";
    let mut table = Table::create("waits", &format!("{ORIGIN} {TASK} {columns}"))?;
    let reasons = texts(timeline::blocked_reasons().iter());
    for wait in timeline::waits() {
        let wait = wait?;
        let (thread, state) = (&names.threads[wait.thread].0, ByteArray::from(wait.state.name()));
        let waker = wait.waker.map(|waker| &names.threads[waker]);
        table.push(names.task(thread.source, wait.thread, wait.cpu).chain([
            text(&state),
            int(wait.start),
            int(wait.end - wait.start),
            Cell::Int(waker.map(|(thread, _)| thread.tid.into())),
            Cell::Text(waker.map(|(_, name)| name)),
            Cell::Text(wait.reason.map(|reason| &reasons[reason])),
            Cell::Bool(wait.is_unfinished),
        ]))?;
    }
    table.close()
}

/// The start-ups and frames of Android apps, as `android-metrics` finds them.
fn android(names: &Names) -> Result {
    let (threads, tracks) = (Threads::load(), timeline::tracks());
    let (mut markers, mut frames) = (Markers::default(), Frames::new(FRAME_BUDGET));
    for slice in timeline::slices_with_arguments(true) {
        let slice = slice?;
        markers.add(&slice, &tracks[slice.track], &threads);
        frames.add(&slice, &tracks[slice.track], &threads);
    }

    let mut table =
        Table::create("startups", &format!("{ORIGIN} package:text type:text start_ns:int64 duration_ns:int64"))?;
    for startup in markers.finish(&threads).0 {
        let (package, kind) = (ByteArray::from(&*startup.package), startup.kind.map(ByteArray::from));
        let own = [text(&package), Cell::Text(kind.as_ref()), int(startup.start_ns), int(startup.duration_ns)];
        table.push(names.origin(startup.source).into_iter().chain(own))?;
    }
    table.close()?;

    let columns = "pid:int64 process:text start_ns:int64 duration_ns:int64 jank:text unfinished:boolean";
    let mut table = Table::create("ui_frames", &format!("{ORIGIN} {columns}"))?;
    for (source, pid, frame) in frames.all() {
        let (process, jank) = (ByteArray::from(&*frame.process), frame.jank.as_deref().map(ByteArray::from));
        table.push(names.origin(source).into_iter().chain([
            int(pid),
            text(&process),
            int(frame.start_ns),
            int(frame.duration_ns),
            Cell::Text(jank.as_ref()),
            Cell::Bool(frame.is_unfinished),
        ]))?;
    }
    table.close()
}

impl Exporter for Parquet {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let origin = |source: &profile::Source| {
            [source.get("device").unwrap_or_default(), source.get("id").unwrap_or(&source.name)].map(ByteArray::from)
        };
        let threads = profile::threads()
            .into_iter()
            .map(|thread| (thread.name.as_str().into(), thread))
            .map(|(name, thread)| (thread, name));
        let names = Names { sources: profile::sources().iter().map(origin).collect(), threads: threads.collect() };
        sampled(&names)?;
        traced(&names)?;
        waits(&names)?;
        android(&names)
    }
}
