//! The plugin API as the harness plays it. Each item has the name and shape of the one that WebAssembly gets, and
//! the WIT files say what it means.
#![allow(missing_docs, clippy::should_implement_trait, clippy::new_without_default)]

pub mod profile;
pub mod rows;
pub mod timeline;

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
    pub fn prepend_to_variable(name: &str, value: &str, _separator: &str) {
        with(|h| h.seen.variables.push((name.into(), value.into())));
    }
    pub fn push_agent() -> Answer<String> {
        which("tracehost-agent")?.ok_or("there is no agent for this target".into())
    }
    pub fn scratch(name: &str) -> Answer<String> {
        Ok(format!("/scratch/{name}"))
    }
    pub fn public_scratch(name: &str) -> Answer<String> {
        scratch(name)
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
    pub fn format(_index: u32) -> Option<String> {
        None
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

/// The harness has no binaries or sources, and leaves names as they are.
pub mod code {
    use super::{
        Answer,
        wit::code::{Instruction, SourceFile},
    };

    pub fn short_names(names: &[String]) -> Vec<String> {
        names.to_vec()
    }
    pub fn source(_module: u32, _file: &str) -> Option<SourceFile> {
        None
    }
    pub fn given_source(module: u32, file: &str) -> Option<SourceFile> {
        source(module, file)
    }
    pub fn disassemble(_module: u32, _addresses: &[u64]) -> Answer<Vec<Instruction>> {
        Err("its binary was not found".into())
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

    pub struct Scratch(std::cell::RefCell<Vec<u8>>);

    impl Scratch {
        pub fn create() -> Answer<Self> {
            Ok(Self(Vec::new().into()))
        }
        pub fn append(&self, bytes: &[u8]) -> Answer<u64> {
            let mut all = self.0.borrow_mut();
            all.extend_from_slice(bytes);
            Ok((all.len() - bytes.len()) as u64)
        }
        pub fn read(&self, offset: u64, length: u32) -> Answer<Vec<u8>> {
            Ok(self.0.borrow().iter().skip(offset as usize).take(length as usize).copied().collect())
        }
    }

    pub fn is_terminal() -> bool {
        false
    }
    pub fn commit() -> Answer {
        Ok(())
    }
}
