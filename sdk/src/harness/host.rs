//! The plugin API as the harness plays it. Each item has the name and shape of the one that WebAssembly gets, and
//! the WIT files say what it means.
#![allow(missing_docs, clippy::should_implement_trait)]

use super::with;
use crate::bindings::wit;

type Answer<T = ()> = Result<T, String>;

pub mod context {
    use super::{Answer, with};

    pub fn arguments() -> String {
        with(|h| serde_json::Value::Object(h.options.clone()).to_string())
    }
    pub fn read_file(option: &str, index: u32, offset: u64, length: u32) -> Answer<Vec<u8>> {
        with(|h| {
            let files = h.user_files.get(option).and_then(|files| files.get(index as usize));
            let bytes = files.ok_or(format!("--{option} was given no file"))?;
            Ok(bytes.iter().skip(offset as usize).take(length as usize).copied().collect())
        })
    }
    pub fn setting(name: &str) -> Option<String> {
        with(|h| h.facts.get(name).cloned())
    }
    pub fn log(level: &str, message: &str) {
        with(|h| h.seen.messages.push(format!("{level}: {message}")));
    }
    pub fn print(text: &str) {
        with(|h| h.seen.outputs.entry(String::new()).or_default().extend(text.bytes()));
    }
    pub fn sleep(_milliseconds: u32) {}
}

pub mod target {
    pub use super::context::setting as property;
    use super::{Answer, capture, wit::target::Outcome, with};
    use std::cell::{Cell, RefCell};

    pub struct Invocation(Vec<String>, RefCell<Option<String>>);
    pub struct Process(Outcome, Cell<bool>);

    impl Invocation {
        pub fn new(argv: &[String]) -> Self {
            Self(argv.to_vec(), RefCell::default())
        }
        pub fn pipe_to(&self, artifact: &str) {
            self.1.replace(Some(artifact.into()));
        }
        pub fn stdin(&self, bytes: &[u8]) {
            with(|h| h.seen.stdin.push(bytes.into()));
        }
        pub fn run(&self) -> Answer<Outcome> {
            let mut outcome = with(|h| {
                h.seen.commands.push(self.0.clone());
                let missing = Outcome { status: 127, stdout: Vec::new(), stderr: b"not found".into() };
                self.0
                    .first()
                    .and_then(|name| h.programs.get(name))
                    .map_or(missing, |program| program(&self.0, &mut h.files))
            });
            self.1
                .borrow()
                .iter()
                .try_for_each(|artifact| capture::append(artifact, &std::mem::take(&mut outcome.stdout)))?;
            Ok(outcome)
        }
        pub fn spawn(&self) -> Answer<Process> {
            self.run().map(|outcome| Process(outcome, Cell::new(false)))
        }
    }

    impl Process {
        pub fn signal(&self, name: &str) -> Answer {
            self.1.set(true);
            with(|h| h.seen.signals.push(name.into()));
            Ok(())
        }
        pub fn wait(&self, _milliseconds: u32) -> Answer<Option<i32>> {
            Ok((self.1.get() || self.0.status != 0).then_some(self.0.status))
        }
        pub fn log(&self) -> String {
            self.0.text()
        }
        pub fn ends_recording(&self) {}
        pub fn watch(&self) {}
    }

    pub fn request_root() -> Answer<bool> {
        Ok(property("root").is_some())
    }
    pub fn which(program: &str) -> Answer<Option<String>> {
        Ok(with(|h| h.programs.contains_key(program)).then(|| program.into()))
    }
    pub fn read(paths: &[String]) -> Answer<Vec<Option<Vec<u8>>>> {
        Ok(with(|h| paths.iter().map(|path| h.files.get(path).cloned()).collect()))
    }
    pub fn list_folder(path: &str) -> Answer<Option<Vec<String>>> {
        let name = |file: &String| Some(file.strip_prefix(path)?.strip_prefix('/')?.split('/').next()?.to_string());
        let names: std::collections::BTreeSet<String> = with(|h| h.files.keys().filter_map(name).collect());
        Ok((!names.is_empty()).then(|| names.into_iter().collect()))
    }
    pub fn set(path: &str, value: &str, _original: Option<&str>) -> Answer {
        with(|h| {
            if !h.files.contains_key(path) && !path.starts_with("/scratch/") {
                return Err(format!("cannot write {path}: No such file or directory"));
            }
            h.files.insert(path.into(), value.into());
            h.seen.writes.push((path.into(), value.into()));
            Ok(())
        })
    }
    pub fn create_folder(_path: &str) -> Answer {
        Ok(())
    }
    pub fn on_restore(argv: &[String]) -> Answer {
        with(|h| h.seen.on_restore.push(argv.to_vec()));
        Ok(())
    }
    pub fn on_start(argv: &[String]) {
        with(|h| h.seen.commands.push(argv.to_vec()));
    }
    pub fn push_agent() -> Answer<String> {
        which("tracehost-agent")?.ok_or("there is no agent for this target".into())
    }
    pub fn scratch(name: &str) -> Answer<String> {
        Ok(format!("/scratch/{name}"))
    }
    pub fn staging(artifact: &str) -> Answer<String> {
        Ok(format!("/staging/{artifact}"))
    }
    pub fn push(option_name: &str) -> Answer<String> {
        Ok(format!("/pushed/{option_name}"))
    }
    pub fn push_asset(name: &str) -> Answer<String> {
        Ok(format!("/assets/{name}"))
    }
    pub fn pull(path: &str, artifact: &str) -> Answer {
        let name = |file: &str| {
            file.strip_prefix(path)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))
                .map(|rest| format!("{artifact}{rest}"))
        };
        let files: Vec<_> =
            with(|h| h.files.iter().filter_map(|(file, bytes)| Some((name(file)?, bytes.clone()))).collect());
        if files.is_empty() {
            return Err(format!("cannot read {path}: No such file or directory"));
        }
        with(|h| h.seen.artifacts.extend(files));
        Ok(())
    }
    pub fn pull_vdso(artifact: &str) -> Answer {
        pull("[vdso]", artifact)
    }
}

pub mod capture {
    use super::{Answer, context, with};

    pub fn declare(artifact: &str, format: &str, clock: Option<&str>) -> Answer {
        context::log("declare", &format!("{artifact} {format} {}", clock.unwrap_or("-")));
        Ok(())
    }
    pub fn unwind_stacks(artifact: &str, keep_copies: bool) -> Answer {
        context::log("unwind", &format!("{artifact} keep-copies={keep_copies}"));
        Ok(())
    }
    pub fn append(artifact: &str, bytes: &[u8]) -> Answer {
        with(|h| h.seen.artifacts.entry(artifact.into()).or_default().extend(bytes));
        Ok(())
    }
    pub fn append_from(artifact: &str, source: &str, length: u64) -> Answer {
        let bytes = with(|h| h.seen.artifacts.get(source).cloned()).ok_or(format!("there is no artifact {source}"))?;
        append(artifact, &bytes[..bytes.len().min(length as usize)])
    }
    pub fn size(artifact: &str) -> Option<u64> {
        with(|h| Some(h.seen.artifacts.get(artifact)?.len() as u64))
    }
    pub fn remove(artifact: &str) -> Answer {
        with(|h| h.seen.artifacts.remove(artifact));
        Ok(())
    }
    pub fn annotate(key: &str, value: &str) {
        context::log("annotate", &format!("{key}={value}"));
    }
    pub fn report_lost(origin: &str, count: u64) {
        context::log("lost", &format!("{origin}={count}"));
    }
}

pub mod artifacts {
    use super::{Answer, wit::artifacts::Artifact, with};

    pub fn all() -> Vec<Artifact> {
        with(|h| {
            h.inputs
                .iter()
                .map(|(name, bytes)| Artifact { source: 0, name: name.clone(), size: bytes.len() as u64 })
                .collect()
        })
    }
    pub fn read(index: u32, offset: u64, length: u32) -> Answer<Vec<u8>> {
        Ok(with(|h| h.inputs[index as usize].1.iter().skip(offset as usize).take(length as usize).copied().collect()))
    }
}

pub mod rows {
    use super::{
        Answer,
        wit::rows::{Counter, Sample, Slice},
        with,
    };

    fn add(name: &str) -> u32 {
        with(|h| super::super::position_of(&mut h.seen.added, name.into()))
    }
    pub fn add_image(path: &str, _addressing: &str, _build_id: &[u8]) -> u32 {
        add(path)
    }
    pub fn add_event(name: &str, _unit: &str) -> u32 {
        add(name)
    }
    pub fn add_thread(_pid: i32, _tid: i32, name: &str) -> u32 {
        add(name)
    }
    pub fn add_track(name: &str, _kind: &str, _unit: &str) -> u32 {
        add(name)
    }
    pub fn add_samples(samples: &[Sample]) -> Answer {
        with(|h| h.seen.samples.extend_from_slice(samples));
        Ok(())
    }
    pub fn add_slices(slices: &[Slice]) -> Answer {
        with(|h| h.seen.slices.extend_from_slice(slices));
        Ok(())
    }
    pub fn add_counters(counters: &[Counter]) -> Answer {
        with(|h| h.seen.counters.extend_from_slice(counters));
        Ok(())
    }
}

pub mod profile {
    use super::{
        Answer,
        wit::profile::{Batch, Event, Frame, Module, Nodes, Source, Thread},
        with,
    };
    use std::cell::Cell;

    pub struct Stacks(());
    pub struct Cursor(Cell<Vec<(u32, u32, u64)>>, bool);

    impl Cursor {
        pub fn next(&self) -> Answer<Batch> {
            let rows = self.0.take();
            Ok(Batch {
                time: (1..=rows.len() as u64).map(|count| if self.1 { count * 1000 } else { 0 }).collect(),
                event: vec![0; rows.len()],
                thread: rows.iter().map(|row| row.0).collect(),
                cpu: vec![crate::NONE; rows.len()],
                stack: rows.iter().map(|row| row.1).collect(),
                samples: rows.iter().map(|row| row.2).collect(),
                period: rows.iter().map(|row| row.2 * 1000).collect(),
            })
        }
    }

    impl Stacks {
        pub fn open(_detail: &str, _verbatim: bool) -> Answer<Self> {
            Ok(Self(()))
        }
        pub fn strings(&self) -> Vec<String> {
            with(|h| h.strings.clone())
        }
        pub fn frames(&self) -> Vec<Frame> {
            with(|h| h.frames.clone())
        }
        pub fn node_count(&self) -> u32 {
            with(|h| h.nodes.len() as u32)
        }
        pub fn nodes(&self, first: u32) -> Nodes {
            let (parent, frame) = with(|h| h.nodes[first as usize..].iter().take(1 << 16).copied().unzip());
            Nodes { parent, frame }
        }
        pub fn totals(&self, _keys: &[String]) -> Answer<Cursor> {
            let mut rows = with(|h| h.samples.clone());
            rows.sort_unstable();
            Ok(Cursor(rows.into(), false))
        }
        pub fn samples(&self) -> Answer<Cursor> {
            Ok(Cursor(
                with(|h| h.samples.iter().flat_map(|row| vec![(row.0, row.1, 1); row.2 as usize]).collect::<Vec<_>>())
                    .into(),
                true,
            ))
        }
    }

    pub fn sources() -> Vec<Source> {
        vec![Source { name: "harness".into(), properties: with(|h| h.facts.clone().into_iter().collect()) }]
    }
    pub fn events() -> Vec<Event> {
        let samples = with(|h| h.samples.iter().map(|row| row.2).sum());
        vec![Event { name: "cpu-clock".into(), unit: "nanoseconds".into(), samples, period: samples * 1000 }]
    }
    pub fn threads() -> Vec<Thread> {
        with(|h| {
            h.threads
                .iter()
                .zip(1..)
                .map(|(name, tid)| Thread {
                    source: 0,
                    pid: 1,
                    tid,
                    name: name.clone(),
                    process_name: h.threads[0].clone(),
                })
                .collect()
        })
    }
    pub fn modules() -> Vec<Module> {
        vec![Module { path: "/bin/app".into(), build_id: String::new(), kind: "native".into() }]
    }
    pub fn time_range() -> Option<(u64, u64)> {
        Some((1000, events()[0].period)).filter(|range| range.1 > 0)
    }
    pub fn symbolize(_path: &str, _addressing: &str, addresses: &[u64]) -> Vec<Option<String>> {
        vec![None; addresses.len()]
    }
}

pub mod timeline {
    use super::{
        Answer,
        wit::timeline::{Counters, EventKind, Events, Runs, Slices, Track},
    };

    macro_rules! empty_readers {
        ($($reader:ident gives $batch:ident { $($column:ident),* })*) => {$(
            pub struct $reader;
            impl $reader {
                pub fn new(_: bool) -> Self {
                    Self
                }
                pub fn next(&self) -> Answer<$batch> {
                    Ok($batch { $($column: Vec::new()),* })
                }
            }
        )*};
    }
    empty_readers! {
        RunReader gives Runs { start, end, woken, waker, cpu, thread, priority, end_state }
        SliceReader gives Slices { start, end, track, name }
        CounterReader gives Counters { time, track, value }
        EventReader gives Events { time, kind, cpu, thread, fields }
    }

    impl EventReader {
        pub fn next_text(&self) -> Answer<Vec<u8>> {
            Ok(Vec::new())
        }
    }

    pub fn tracks() -> Vec<Track> {
        Vec::new()
    }
    pub fn event_kinds() -> Vec<EventKind> {
        Vec::new()
    }
}

pub mod processor_trace {
    pub use super::context::setting as property;
    use super::wit::processor_trace::{Buffer, Switch, TracedProcess};

    pub fn buffers() -> Vec<Buffer> {
        Vec::new()
    }
    pub fn processes() -> Vec<TracedProcess> {
        Vec::new()
    }
    pub fn switches(_cpu: u32, _first: u64) -> Vec<Switch> {
        Vec::new()
    }
    pub fn find_binary(_module: u32) -> Option<String> {
        None
    }
}

pub mod output {
    use super::{Answer, artifacts, with};

    pub struct File(String);

    impl File {
        pub fn create(path: Option<&str>) -> Answer<Self> {
            let file = Self(path.unwrap_or_default().into());
            file.write(&[]).map(|()| file)
        }
        /// The harness keeps the bytes as they were written.
        pub fn gzip(&self, _level: u8) -> Answer {
            Ok(())
        }
        pub fn write(&self, bytes: &[u8]) -> Answer {
            with(|h| h.seen.outputs.entry(self.0.clone()).or_default().extend_from_slice(bytes));
            Ok(())
        }
        pub fn seekable(&self) -> bool {
            true
        }
        pub fn overwrite(&self, offset: u64, bytes: &[u8]) -> Answer {
            with(|h| {
                h.seen.outputs.entry(self.0.clone()).or_default()[offset as usize..][..bytes.len()]
                    .copy_from_slice(bytes)
            });
            Ok(())
        }
        pub fn copy_artifact(&self, index: u32, offset: u64, length: u64) -> Answer {
            self.write(&artifacts::read(index, offset, length.min(u32::MAX.into()) as u32)?)
        }
        pub fn copy_buffer(&self, index: u32) -> Answer {
            Err(format!("there is no buffer {index}"))
        }
        pub fn copy_binary(&self, module: u32) -> Answer {
            Err(format!("the binary of module {module} was not found"))
        }
        pub fn close(&self) -> Answer {
            Ok(())
        }
    }

    pub fn commit() -> Answer {
        Ok(())
    }
}
