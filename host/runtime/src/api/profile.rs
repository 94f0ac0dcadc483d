//! `profile`.

use super::{Answer, BATCH, State, answer, selection::left_out, unsigned, wit::profile as wit};
use std::{collections::HashMap, io, sync::Arc};
use tracehost_model::{
    EventRole, Id, Order, Profile, Sample, Selection, SourceId, SpoolReader, StringId, Table, Thread, ThreadId, Total,
    without_core_kind,
};
use tracehost_symbols::{Detail, Stacks};
use wasmtime::{Result, bail, component::Resource};

/// Up to this many samples, a row that stands for several is given as that many.
const MAX_REPEATED: u64 = 16 << 20;
const KEYS: [&str; 6] = ["source", "comm", "pid", "thread", "cpu", "state"];

/// How many stack trees and cursors one plugin may have open. Each may be large.
const MAX_OPEN: usize = 16;

pub struct OpenStacks(Arc<Stacks>);

pub struct Cursor {
    rows: Rows,
    /// Those of the last batch.
    states: Vec<u8>,
}

enum Rows {
    Totals(std::vec::IntoIter<Total>),
    Samples(Box<Samples>),
}

struct Samples {
    reader: SpoolReader<Sample>,
    stacks: Arc<Stacks>,
    selection: Arc<Selection>,
    repeats: bool,
    /// What is left of a row that stands for several samples.
    rest: Option<Sample>,
}

impl Samples {
    fn next_row(&mut self) -> io::Result<Option<Sample>> {
        while self.rest.is_none() {
            let Some(sample) = self.reader.next_row()? else { return Ok(None) };
            let event = self.selection.seen_as[sample.event.index()];
            self.rest = self.selection.weight(&sample).map(|weight| Sample { weight, event, ..sample });
        }
        Ok(match &mut self.rest {
            Some(rest) if self.repeats && rest.count > 1 => {
                let weight = (rest.weight / rest.count as f64).trunc();
                rest.count -= 1;
                rest.weight -= weight;
                Some(Sample { count: 1, weight, ..*rest })
            }
            _ => self.rest.take(),
        })
    }
}

impl Rows {
    #[inline]
    fn next_row(&mut self) -> io::Result<Option<(u64, Total)>> {
        match self {
            Self::Totals(totals) => Ok(totals.next().map(|total| (0, total))),
            Self::Samples(samples) => {
                let Some(sample) = samples.next_row()? else { return Ok(None) };
                let Sample { time, weight, thread, event, cpu, state, count, .. } = sample;
                let stack = samples.stacks.of_raw[sample.stack.index()];
                Ok(Some((unsigned(time), Total { event, thread, cpu, stack, state, samples: count, weight })))
            }
        }
    }
}

impl Cursor {
    fn new(rows: Rows) -> Self {
        Self { rows, states: Vec::new() }
    }

    fn next_batch(&mut self) -> io::Result<wit::Batch> {
        let mut batch = wit::Batch {
            time: Vec::new(),
            event: Vec::new(),
            thread: Vec::new(),
            cpu: Vec::new(),
            stack: Vec::new(),
            samples: Vec::new(),
            period: Vec::new(),
        };
        self.states.clear();
        while batch.time.len() < BATCH
            && let Some((time, total)) = self.rows.next_row()?
        {
            batch.time.push(time);
            batch.event.push(total.event.0);
            batch.thread.push(total.thread.0);
            batch.cpu.push(total.cpu);
            batch.stack.push(total.stack.0);
            batch.samples.push(total.samples);
            batch.period.push(total.weight as u64);
            self.states.push(total.state.0);
        }
        Ok(batch)
    }
}

/// The events that an exporter is told of.
fn listed_events<'a>(profile: &'a Profile, selection: &Selection) -> &'a [tracehost_model::Event] {
    let events = profile.events.rows();
    let recorded = events.partition_point(|event| event.role != EventRole::Derived);
    if selection.events[recorded..].contains(&true) { events } else { &events[..recorded] }
}

impl State {
    pub(super) fn open_large<T: Send + 'static>(&mut self, value: T) -> Result<Resource<T>> {
        self.open_readers += 1;
        if self.open_readers > MAX_OPEN {
            bail!("it has more than {MAX_OPEN} stack trees and readers open");
        }
        Ok(self.table.push(value)?)
    }

    pub(super) fn release_large<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        self.open_readers -= 1;
        self.release(resource)
    }

    fn open_if<T: Send + 'static>(&mut self, value: std::io::Result<T>) -> Answer<Resource<T>> {
        match value {
            Ok(value) => self.open_large(value).map(Ok),
            Err(error) => answer(Err(error)),
        }
    }
}

impl wit::HostCursor for State {
    fn next(&mut self, this: Resource<Cursor>) -> Answer<wit::Batch> {
        answer(self.table.get_mut(&this)?.next_batch())
    }

    fn states(&mut self, this: Resource<Cursor>) -> Result<Vec<u8>> {
        Ok(self.table.get(&this)?.states.clone())
    }

    fn drop(&mut self, this: Resource<Cursor>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostStacks for State {
    fn open(&mut self, detail: String, verbatim: bool) -> Answer<Resource<OpenStacks>> {
        let (recording, _) = self.recording()?;
        let detail = match detail.as_str() {
            "name" => Detail::Name,
            "function" => Detail::Function,
            "line" => Detail::Line,
            "address" => Detail::Address,
            other => return Ok(Err(format!("{other:?} is not a level of detail"))),
        };
        let exporting = self.exporting("profile")?;
        let stacks =
            exporting.narrowing.stacks(&recording.profile, recording.names(), detail, verbatim || exporting.verbatim);
        self.open_if(stacks.map(|stacks| OpenStacks(stacks.into())))
    }

    fn strings(&mut self, this: Resource<OpenStacks>) -> Result<Vec<String>> {
        let (recording, _) = self.recording()?;
        Ok([recording.names().strings.rows(), &self.table.get(&this)?.0.added_strings].concat())
    }

    fn frames(&mut self, this: Resource<OpenStacks>) -> Result<Vec<wit::Frame>> {
        let frames = self.table.get(&this)?.0.frames.iter();
        Ok(frames
            .map(|f| wit::Frame {
                name: f.name.0,
                module: f.module.0,
                file: f.file.0,
                line: f.line,
                address: f.address,
                inlined: f.inlined,
            })
            .collect())
    }

    fn node_count(&mut self, this: Resource<OpenStacks>) -> Result<u32> {
        Ok(self.table.get(&this)?.0.tree.parents().len() as u32)
    }

    fn nodes(&mut self, this: Resource<OpenStacks>, first: u32) -> Result<wit::Nodes> {
        let tree = &self.table.get(&this)?.0.tree;
        let part = |column: &[u32]| column.iter().skip(first as usize).take(1 << 16).copied().collect();
        Ok(wit::Nodes { parent: part(tree.parents()), frame: part(tree.frames()) })
    }

    fn totals(&mut self, this: Resource<OpenStacks>, keys: Vec<String>) -> Answer<Resource<Cursor>> {
        let _span = tracing::debug_span!("totals").entered();
        let (recording, selection) = self.recording()?;
        if let Some(key) = keys.iter().find(|key| !KEYS.contains(&key.as_str())) {
            return Ok(Err(format!("samples cannot be summed by {key:?}")));
        }
        let [source, comm, pid, thread, cpu, state] = KEYS.map(|name| keys.iter().any(|key| key == name));
        let mut first_of_group = HashMap::new();
        let group = |(index, row): (usize, &tracehost_model::Thread)| {
            let key = (
                (source || pid).then_some(row.source),
                comm.then(|| row.name.clone()),
                pid.then_some(row.pid),
                thread.then_some(index),
            );
            // A thread that the filters leave out stands for no other.
            *first_of_group.entry((key, selection.keeps_thread(ThreadId::at(index)))).or_insert(ThreadId::at(index))
        };
        let groups: Vec<ThreadId> = recording.profile.threads.rows().iter().enumerate().map(group).collect();
        let stacks = &self.table.get(&this)?.0;
        let totals =
            selection.totals(&recording.profile, (&stacks.of_raw, stacks.tree.parents().len()), &groups, (cpu, state));
        self.open_if(totals.map(|totals| Cursor::new(Rows::Totals(totals.into_iter()))))
    }

    fn samples(&mut self, this: Resource<OpenStacks>) -> Answer<Resource<Cursor>> {
        let ((recording, selection), stacks) = (self.recording()?, self.table.get(&this)?.0.clone());
        let reader = recording.profile.samples.read_without(Order::Time, &left_out(&selection, |part| &part.samples));
        let repeats = recording.profile.sample_count <= MAX_REPEATED;
        let samples = reader.map(|reader| Samples { reader, stacks, selection, repeats, rest: None });
        self.open_if(samples.map(|samples| Cursor::new(Rows::Samples(samples.into()))))
    }

    fn drop(&mut self, this: Resource<OpenStacks>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn sources(&mut self) -> Result<Vec<wit::Source>> {
        let exporting = self.exporting("profile")?;
        let describe = |source| super::sources::describe(source, exporting.with_arguments);
        let mut sources: Vec<wit::Source> = exporting.recording.profile.sources.iter().map(describe).collect();
        if let Some(first) = sources.first_mut() {
            first.properties.extend(exporting.warnings.iter().map(|warning| ("warning".into(), warning.clone())));
        }
        Ok(sources)
    }

    fn events(&mut self) -> Result<Vec<wit::Event>> {
        let (recording, selection) = self.recording()?;
        let describe = |event: &tracehost_model::Event| wit::Event {
            name: event.name.clone(),
            unit: event.unit.name().into(),
            samples: 0,
            period: 0,
        };
        let mut events: Vec<wit::Event> = listed_events(&recording.profile, &selection).iter().map(describe).collect();
        for (index, joined) in selection.seen_as.iter().enumerate().filter(|(index, seen)| seen.index() != *index) {
            events[joined.index()].name = without_core_kind(&events[index].name).unwrap_or_default();
        }
        recording.profile.samples.for_each(|sample| {
            if let Some(weight) = selection.weight(sample) {
                let event = &mut events[selection.seen_as[sample.event.index()].index()];
                event.samples = event.samples.saturating_add(sample.count);
                event.period = event.period.saturating_add(weight as u64);
            }
        })?;
        Ok(events)
    }

    fn threads(&mut self) -> Result<Vec<wit::Thread>> {
        let describe = |thread: &tracehost_model::Thread| wit::Thread {
            source: thread.source.0,
            pid: thread.pid,
            tid: thread.tid,
            name: thread.name.clone(),
            process_name: thread.process_name.clone(),
        };
        Ok(self.recording()?.0.profile.threads.rows().iter().map(describe).collect())
    }

    fn modules(&mut self) -> Result<Vec<wit::Module>> {
        let describe = |module: &tracehost_model::Module| wit::Module {
            path: module.name.clone(),
            build_id: module.build_id.map(|id| id.to_string()).unwrap_or_default(),
            kind: module.kind.name().into(),
        };
        Ok(self.recording()?.0.profile.modules.iter().map(describe).collect())
    }

    fn time_range(&mut self) -> Result<Option<(u64, u64)>> {
        let (recording, selection) = self.recording()?;
        Ok(recording
            .profile
            .time_range
            .and_then(|times| selection.clip(times))
            .map(|times| (unsigned(times.start), unsigned(times.end))))
    }

    fn symbolize(&mut self, path: String, addressing: String, addresses: Vec<u64>) -> Result<Vec<Option<String>>> {
        let module = super::rows::module(SourceId(0), &path, &addressing)?;
        Ok(tracehost_symbols::name_addresses(&self.recording()?.0.binaries, &module, &addresses))
    }

    fn event_roles(&mut self) -> Result<Vec<String>> {
        let (recording, selection) = self.recording()?;
        Ok(listed_events(&recording.profile, &selection).iter().map(|event| event.role.name().into()).collect())
    }

    fn thread_identities(&mut self) -> Result<Vec<u32>> {
        Ok(self.recording()?.0.profile.threads.rows().iter().map(|thread| thread.task.0).collect())
    }

    fn command_lines(&mut self) -> Result<(Vec<u32>, Vec<String>)> {
        let (recording, _) = self.recording()?;
        let mut lines = Table::<StringId, String>::default();
        let id = |thread: &Thread| thread.command_line.as_deref().map_or(StringId::NONE, |line| lines.intern(line)).0;
        let ids = recording.profile.threads.rows().iter().map(id).collect();
        Ok((ids, lines.rows().to_vec()))
    }

    fn has_waits(&mut self) -> Result<bool> {
        Ok(self.recording()?.0.profile.has_wait_stacks)
    }

    fn choose_event(&mut self, name: String) -> Result<bool> {
        self.select_event(&name)
    }

    fn set_idle_threads_aside(&mut self) -> Result<u32> {
        self.change_selection(|recording, selection| selection.set_idle_threads_aside(&recording.profile) as u32)
    }

    fn leave_out(&mut self, artifact: u32) -> Result<()> {
        self.leave_artifact_out(artifact)
    }

    fn lift_filters(&mut self) -> Result<()> {
        self.clear_filters()
    }
}
