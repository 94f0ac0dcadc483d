//! The plugin API as the harness plays it. Each item has the name and shape of the one that WebAssembly gets, and
//! the WIT files say what it means.
#![allow(missing_docs, clippy::should_implement_trait, clippy::new_without_default)]

pub mod output;
pub mod profile;
pub mod rows;
pub mod sql;
pub mod target;
pub mod timeline;
pub mod view;

mod records {
    use super::wit;
    tracehost_view::define_records!();
}

use super::{
    role::{Role, allowed, with_role},
    with,
};
use crate::bindings::wit;
use std::io;
use tracehost_view::Current;

type Answer<T = ()> = Result<T, String>;

/// How many bytes one call reads at most.
const MAX_READ: u32 = 16 << 20;

fn piece(bytes: &[u8], offset: u64, length: u32) -> Vec<u8> {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    rest[..rest.len().min(length.min(MAX_READ) as usize)].to_vec()
}

fn answer<T>(result: io::Result<T>) -> Answer<T> {
    result.map_err(|error| error.to_string())
}

fn with_current<T>(body: impl FnOnce(&mut Current) -> T) -> T {
    with_role("profile", &[Role::Exporting], |harness| body(harness.current()))
}

pub mod context {
    use super::{Answer, allowed, piece, with};

    pub fn arguments() -> String {
        with(|h| serde_json::Value::Object(h.options.clone()).to_string())
    }

    pub fn read_file(option: &str, index: u32, offset: u64, length: u32) -> Answer<Vec<u8>> {
        let bytes = with(|h| Some(piece(h.user_files.get(option)?.get(index as usize)?, offset, length)));
        Ok(allowed(bytes.ok_or(format!("it tried to read {option:?}, which is not a file that the user gave"))))
    }

    pub fn read_text(option: &str, index: u32) -> Answer<String> {
        tracehost_model::text::decode(&read_file(option, index, 0, u32::MAX)?)
    }

    pub fn setting(name: &str) -> Option<String> {
        with(|h| h.facts.get(name).cloned())
    }

    pub fn log(level: &str, message: &str) {
        with(|h| h.seen.messages.push(format!("{level}: {message}")));
    }

    pub fn mark_inconclusive() {}

    pub fn print(text: &str) {
        with(|h| h.seen.outputs.entry(String::new()).or_default().extend(text.bytes()));
    }

    pub fn sleep(_milliseconds: u32) {}
}

pub mod capture {
    use super::{Answer, Role, context, with_role};
    use crate::harness::Harness;

    fn with<T>(body: impl FnOnce(&mut Harness) -> T) -> T {
        with_role("capture", &[Role::Acting], body)
    }

    /// Fails for a name that no artifact can have.
    pub(super) fn claim(artifact: &str) -> Answer {
        with(|_| tracehost_manifest::guard::artifact_path(artifact).map(drop))
    }

    pub fn declare(artifact: &str, format: &str, clock: Option<&str>) -> Answer {
        claim(artifact)?;
        context::log("declare", &format!("{artifact} {format} {}", clock.unwrap_or("-")));
        Ok(())
    }

    pub fn unwind_stacks(artifact: &str, keep_copies: bool) -> Answer {
        claim(artifact)?;
        context::log("unwind", &format!("{artifact} keep-copies={keep_copies}"));
        Ok(())
    }

    pub fn append(artifact: &str, bytes: &[u8]) -> Answer {
        claim(artifact)?;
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
        claim(artifact)?;
        with(|h| h.seen.artifacts.remove(artifact));
        Ok(())
    }

    pub fn annotate(key: &str, value: &str) {
        with(|h| h.seen.messages.push(format!("annotate: {key}={value}")));
    }

    pub fn report_lost(origin: &str, count: u64) {
        with(|h| h.seen.messages.push(format!("lost: {origin}={count}")));
    }
}

pub mod runs {
    use super::{Role, allowed, wit::runs::Measure, with_role};

    pub fn add_measure(measure: &Measure) {
        let Measure { name, unit, value, coverage } = measure;
        allowed(tracehost_model::intake::measure(name, unit, *value, *coverage));
        with_role("capture", &[Role::Acting], |h| h.seen.measures.push(measure.clone()));
    }

    pub fn add_process(pid: u32) {
        with_role("capture", &[Role::Acting], |h| h.seen.messages.push(format!("process: {pid}")));
    }
}

pub mod artifacts {
    use super::{Answer, MAX_READ, Role, allowed, wit::artifacts::Artifact, with_role};

    fn with_inputs<T>(body: impl FnOnce(&[(String, Vec<u8>)]) -> T) -> T {
        with_role("artifacts", &[Role::Decoding, Role::Exporting], |h| body(&h.inputs))
    }

    pub(super) fn range(index: u32, offset: u64, length: u64) -> Vec<u8> {
        let bytes = with_inputs(|inputs| {
            let (_, bytes) = inputs.get(index as usize)?;
            let rest = bytes.get(offset as usize..).unwrap_or_default();
            Some(rest[..rest.len().min(length as usize)].to_vec())
        });
        allowed(bytes.ok_or(format!("it asked for artifact {index}, which does not exist")))
    }

    pub fn all() -> Vec<Artifact> {
        let describe =
            |(name, bytes): &(String, Vec<u8>)| Artifact { source: 0, name: name.clone(), size: bytes.len() as u64 };
        with_inputs(|inputs| inputs.iter().map(describe).collect())
    }

    pub fn read(index: u32, offset: u64, length: u32) -> Answer<Vec<u8>> {
        Ok(range(index, offset, length.min(MAX_READ).into()))
    }

    pub fn format(index: u32) -> Option<String> {
        range(index, 0, 0);
        None
    }
}

/// The made-up recording has no hardware trace. Its properties are the harness's facts.
pub mod processor_trace {
    use super::{
        context,
        wit::processor_trace::{Buffer, Switch, TracedProcess},
        with_current,
    };

    pub fn property(name: &str) -> Option<String> {
        with_current(|_| ());
        context::setting(name)
    }

    pub fn buffers() -> Vec<Buffer> {
        with_current(|_| Vec::new())
    }

    pub fn processes() -> Vec<TracedProcess> {
        with_current(|_| Vec::new())
    }

    pub fn switches(_cpu: u32, _first: u64) -> Vec<Switch> {
        with_current(|_| Vec::new())
    }

    pub fn find_binary(_module: u32) -> Option<String> {
        with_current(|_| None)
    }
}

/// It has no binaries or sources either.
pub mod code {
    use super::{
        Answer,
        wit::code::{Instruction, SourceFile},
        with_current,
    };

    pub fn short_names(names: &[String]) -> Vec<String> {
        with_current(|_| names.iter().map(|name| tracehost_model::short_name(name)).collect())
    }

    pub fn source(_module: u32, _file: &str) -> Option<SourceFile> {
        with_current(|_| None)
    }

    pub fn given_source(module: u32, file: &str) -> Option<SourceFile> {
        source(module, file)
    }

    pub fn disassemble(_module: u32, _addresses: &[u64]) -> Answer<Vec<Instruction>> {
        with_current(|_| Err("its binary was not found".into()))
    }
}
