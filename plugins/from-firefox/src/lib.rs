//! `from-firefox`: the Firefox Profiler's processed format, and Gecko's own. One thread is in memory at a time.

mod frames;
mod markers;
mod samples;
mod table;
#[cfg(test)]
mod tests;

use frames::{Frames, Scope};
use markers::Schemas;
use std::cell::OnceCell;
use tracehost_sdk::{
    Decoder, Result, artifacts,
    json::{self, Reader, Value},
    rows::{self, CallTree, Samples, Timeline},
};

pub(crate) struct FromFirefox;
tracehost_sdk::plugin!(FromFirefox: decoder);

/// Each version of the processed format may give a column another meaning.
const NEWEST_VERSION: f64 = 75.0;
/// How deeply Gecko's processes may be nested. Each level is read once more than the one above.
const MAX_PROCESS_LEVELS: u32 = 4;

/// All of a profile, or of one of Gecko's subprocesses, but its threads and subprocesses.
struct Process {
    tables: Value,
    /// Where those are in the file.
    threads: Option<u64>,
    subprocesses: Option<u64>,
    /// A recording of Firefox's developer tools has the profile in it.
    inner: Option<u64>,
    /// Why it was not read to its end.
    error: Option<json::Error>,
}

impl Process {
    fn read(json: &mut Reader) -> Self {
        let mut process = Self { tables: Value::Null, threads: None, subprocesses: None, inner: None, error: None };
        let mut tables = Vec::new();
        process.error = process.read_members(json, &mut tables).err();
        Self { tables: Value::Object(tables.into()), ..process }
    }

    fn read_members(&mut self, json: &mut Reader, tables: &mut Vec<(Box<str>, Value)>) -> json::Result {
        json.enter_object()?;
        while let Some(key) = json.next_key()? {
            let key: Box<str> = String::from_utf8_lossy(key).into();
            match &*key {
                "meta" | "libs" | "shared" => {
                    tables.push((key, json.value()?));
                    continue;
                }
                "counters" => {
                    rows::count_dropped("counters", json.list(Reader::skip)?.len() as u64);
                    continue;
                }
                "threads" => self.threads = Some(json.offset()),
                "profile" => self.inner = Some(json.offset()),
                "processes" => self.subprocesses = Some(json.offset()),
                _ => {}
            }
            json.skip()?;
        }
        Ok(())
    }
}

struct Thread<'a> {
    scope: Scope<'a>,
    pid: i32,
    /// The milliseconds by which its process started after the first.
    delay: f64,
    id: OnceCell<u32>,
}

/// samply tells the uses of one id apart as `7`, `7.1` and so on. Writers that have none give 0.
fn task_id(id: &Value) -> i32 {
    let from_text = || id.text()?.split('.').next()?.parse().ok();
    id.number().map(|id| id as i32).or_else(from_text).filter(|id| *id > 0).unwrap_or(-1)
}

impl<'a> Thread<'a> {
    fn new(scope: Scope<'a>) -> Self {
        let start = |owner: &Value| owner["meta"]["startTime"].number().unwrap_or(0.0);
        let delay = start(scope.process) - start(scope.root);
        Self { scope, pid: task_id(&scope.thread["pid"]), delay, id: OnceCell::new() }
    }

    /// It is added once it has a row.
    fn id(&self) -> u32 {
        *self.id.get_or_init(|| {
            let thread = self.scope.thread;
            let name = thread["name"].text().unwrap_or_default();
            // tracehost writes a thread for each event, with that in its name.
            let event = thread["samples"]["event"].text();
            let name = event.and_then(|event| name.strip_suffix(&format!(" ({event})"))).unwrap_or(name);
            let id = rows::add_thread(self.pid, task_id(&thread["tid"]), name);
            if let Some(process) = thread["processName"].text()
                && self.pid >= 0
            {
                rows::name_process(self.pid, process);
            }
            id
        })
    }

    fn nanoseconds(&self, milliseconds: f64) -> i64 {
        ((milliseconds + self.delay) * 1e6).round() as i64
    }
}

#[derive(Default)]
struct Output {
    samples: Samples,
    timeline: Timeline,
    threads: u64,
}

impl Output {
    fn add_threads(&mut self, json: &mut Reader, root: &Value, process: &Process) -> Result {
        let Some(offset) = process.threads else { return Ok(()) };
        let schemas = Schemas::of(root, &process.tables);
        let mut tree = CallTree::default();
        let mut frames = Frames::default();
        json.seek(offset);
        json.enter_array()?;
        while json.has_element()? {
            let thread = json.value()?;
            let scope = Scope { thread: &thread, process: &process.tables, root };
            check(scope)?;
            if !thread["stackTable"].is_null() {
                tree = CallTree::default();
                frames.forget_table();
            }
            let thread = Thread::new(scope);
            samples::add(&thread, &mut tree, &mut frames, &mut self.samples)?;
            markers::add(&thread, &schemas, &mut self.timeline);
            self.threads += 1;
        }
        Ok(())
    }

    /// Adds a process's threads, and those of the processes that lie `levels` or fewer below it.
    fn add_process(&mut self, json: &mut Reader, root: &Value, process: &Process, levels: u32) -> Result {
        self.add_threads(json, root, process)?;
        let Some(offset) = process.subprocesses else { return Ok(()) };
        json.seek(offset);
        json.enter_array()?;
        while json.has_element()? {
            let levels = levels.checked_sub(1).ok_or("its processes are nested too deeply")?;
            let subprocess = Process::read(json);
            let end = json.offset();
            self.add_process(json, root, &subprocess, levels)?;
            if let Some(error) = subprocess.error {
                return Err(error.into());
            }
            json.seek(end);
        }
        Ok(())
    }

    fn add_file(&mut self, json: &mut Reader) -> Result {
        let mut root = Process::read(json);
        if root.error.is_none() {
            json::warn_of_more(json)?;
        }
        if let Some(offset) = root.inner
            && root.threads.is_none()
        {
            json.seek(offset);
            root = Process::read(json);
        }
        let version = root.tables["meta"]["preprocessedProfileVersion"].number().unwrap_or(0.0);
        if version > NEWEST_VERSION {
            return Err(format!("its format has version {version}, and those up to {NEWEST_VERSION} are read").into());
        }
        let added = self.add_process(json, &root.tables, &root, MAX_PROCESS_LEVELS);
        // The threads before the damage are whole, and any later failure follows from it.
        match root.error {
            None => added,
            Some(error) if self.threads == 0 => Err(error.into()),
            Some(error) => {
                json::warn_of_rest(&error);
                Ok(())
            }
        }
    }
}

/// Fails for a thread that lacks a table which every version has.
fn check(scope: Scope) -> Result {
    let strings = if scope.find("stringTable").is_null() { "stringArray" } else { "stringTable" };
    match ["samples", "stackTable", "frameTable", strings].iter().find(|name| scope.find(name).is_null()) {
        Some(name) => Err(format!("it is no Firefox profile that can be read: a thread has no `{name}`").into()),
        None => Ok(()),
    }
}

impl Decoder for FromFirefox {
    fn decode() -> Result {
        let mut output = Output::default();
        for artifact in 0..artifacts::all().len() {
            output.add_file(&mut json::open(artifact))?;
        }
        output.timeline.finish()?;
        output.samples.finish()
    }
}
