//! `profile`.

use super::{Answer, BATCH, State, answer, wit::profile as wit};
use std::collections::HashMap;
use tracehost_model::{Id, Sample, SourceId, SpoolReader, ThreadId, Total};
use tracehost_symbols::{Detail, Stacks};
use wasmtime::{Result, bail, component::Resource};

/// How many stack trees and cursors one plugin may have open. Each may be large.
const MAX_OPEN: usize = 16;

pub struct OpenStacks(std::sync::Arc<Stacks>);

pub enum Cursor {
    Totals(std::vec::IntoIter<Total>),
    /// With what is left of a row that stands for several samples.
    Samples(SpoolReader<Sample>, std::sync::Arc<Stacks>, Option<Sample>),
}

impl wit::Batch {
    fn push(&mut self, time: u64, total: Total) {
        self.time.push(time);
        self.event.push(total.event.0);
        self.thread.push(total.thread.0);
        self.cpu.push(total.cpu);
        self.stack.push(total.stack.0);
        self.samples.push(total.samples);
        self.period.push(total.period);
    }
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
        let (_, selection) = self.recording()?;
        let (time, event, thread, cpu, stack, samples, period) = Default::default();
        let mut batch = wit::Batch { time, event, thread, cpu, stack, samples, period };
        match self.table.get_mut(&this)? {
            Cursor::Totals(totals) => totals.take(BATCH).for_each(|total| batch.push(0, total)),
            Cursor::Samples(reader, stacks, rest) => {
                while batch.time.len() < BATCH {
                    let sample = match rest.take().map_or_else(|| reader.next_row(), |rest| Ok(Some(rest))) {
                        Ok(Some(sample)) if selection.keeps(&sample) => sample,
                        Ok(Some(_)) => continue,
                        Ok(None) => break,
                        Err(error) => return answer(Err(error)),
                    };
                    let Sample { time, period, thread, event, cpu, .. } = sample;
                    batch.push(
                        time,
                        Total { event, thread, cpu, stack: stacks.of_raw[sample.stack.index()], samples: 1, period },
                    );
                    *rest = (sample.count > 1).then(|| Sample { count: sample.count - 1, ..sample });
                }
            }
        }
        Ok(Ok(batch))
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
        let verbatim = verbatim || self.exporting("profile")?.verbatim;
        let stacks = Stacks::build(&recording.profile, recording.names(), detail, verbatim);
        self.open_if(stacks.map(|stacks| OpenStacks(stacks.into())))
    }

    fn strings(&mut self, _: Resource<OpenStacks>) -> Result<Vec<String>> {
        Ok(self.recording()?.0.names().strings.rows().to_vec())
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
        if let Some(key) = keys.iter().find(|key| !["source", "comm", "pid", "thread", "cpu"].contains(&key.as_str())) {
            return Ok(Err(format!("samples cannot be summed by {key:?}")));
        }
        let [source, comm, pid, thread, cpu] =
            ["source", "comm", "pid", "thread", "cpu"].map(|name| keys.iter().any(|key| key == name));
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
        let totals = selection.totals(&recording.profile, (&stacks.of_raw, stacks.tree.parents().len()), &groups, cpu);
        self.open_if(totals.map(|totals| Cursor::Totals(totals.into_iter())))
    }

    fn samples(&mut self, this: Resource<OpenStacks>) -> Answer<Resource<Cursor>> {
        let (reader, stacks) = (self.recording()?.0.profile.samples.read(true), self.table.get(&this)?.0.clone());
        self.open_if(reader.map(|reader| Cursor::Samples(reader, stacks, None)))
    }

    fn drop(&mut self, this: Resource<OpenStacks>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn sources(&mut self) -> Result<Vec<wit::Source>> {
        let describe = |source: &tracehost_model::Source| {
            let warnings = source.warnings.iter().map(|warning| ("warning".to_string(), warning.clone()));
            let properties =
                source.properties.iter().cloned().chain(warnings).chain([("lost".into(), source.lost.to_string())]);
            wit::Source { name: source.name.clone(), properties: properties.collect() }
        };
        Ok(self.recording()?.0.profile.sources.iter().map(describe).collect())
    }

    fn events(&mut self) -> Result<Vec<wit::Event>> {
        let (recording, selection) = self.recording()?;
        let describe = |event: &tracehost_model::Event| wit::Event {
            name: event.name.clone(),
            unit: if event.is_time { "nanoseconds" } else { "count" }.into(),
            samples: 0,
            period: 0,
        };
        let mut events: Vec<wit::Event> = recording.profile.events.rows().iter().map(describe).collect();
        recording.profile.samples.for_each(|sample| {
            if selection.keeps(sample) {
                let event = &mut events[sample.event.index()];
                event.samples += sample.count;
                event.period = event.period.saturating_add(sample.period.saturating_mul(sample.count));
            }
        })?;
        Ok(events)
    }

    fn threads(&mut self) -> Result<Vec<wit::Thread>> {
        let (recording, _) = self.recording()?;
        let rows = recording.profile.threads.rows().iter().zip(recording.profile.process_names());
        Ok(rows
            .map(|(t, process)| wit::Thread {
                source: t.source.0,
                pid: t.pid,
                tid: t.tid,
                name: t.name.clone(),
                process_name: process.into(),
            })
            .collect())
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
        Ok(recording.profile.time_range.and_then(|(first, last)| selection.clip(first, last)))
    }

    fn symbolize(&mut self, path: String, addressing: String, addresses: Vec<u64>) -> Result<Vec<Option<String>>> {
        let module = super::rows::module(SourceId(0), &path, &addressing);
        Ok(tracehost_symbols::name_addresses(&self.recording()?.0.binaries, &module, &addresses))
    }
}
