//! `from-android-studio`: what `simpleperf report-sample --protobuf` writes. After a magic and a version, each record
//! follows its size. Files and threads come after the samples that refer to them.

use foldhash::HashMap;
use tracehost_protobuf::{Fields, Value};
use tracehost_sdk::{
    Decoder, Result, artifacts,
    decoding::Modules,
    rows::{self, EndState, Frame, ModuleKind, Run, Samples, Taken},
};

pub(crate) struct FromAndroidStudio;
tracehost_sdk::plugin!(FromAndroidStudio: decoder);

const START: &[u8] = b"SIMPLEPERF\x01\0";

// The field numbers of cmd_report_sample.proto.
tracehost_protobuf::messages! {
    record { SAMPLE = 1, LOST = 2, FILE = 3, THREAD = 4, META_INFO = 5, CONTEXT_SWITCH = 6 }
    sample { TIME = 1, THREAD_ID = 2, CALLCHAIN = 3, EVENT_COUNT = 4, EVENT_TYPE_ID = 5 }
    entry { VADDR_IN_FILE = 1, FILE_ID = 2, SYMBOL_ID = 3, EXECUTION_TYPE = 4 }
    execution_type { INTERPRETED_JVM_METHOD = 1, JIT_JVM_METHOD = 2 }
    lost { LOST_COUNT = 2 }
    file { ID = 1, PATH = 2, SYMBOL = 3 }
    thread { THREAD_ID = 1, PROCESS_ID = 2, THREAD_NAME = 3 }
    meta_info { EVENT_TYPE = 1, APP_PACKAGE_NAME = 2, ANDROID_SDK_VERSION = 4 }
    context_switch { SWITCH_ON = 1, TIME = 2, THREAD_ID = 3 }
}

/// Each record's kind and fields. It warns unless all are sound, up to an end mark that ends the file.
fn records(mut rest: &[u8]) -> Vec<(u64, Fields<'_>)> {
    let mut records = Vec::new();
    while let Some((size, after)) = rest.split_first_chunk() {
        let Some((record, after)) = after.split_at_checked(u32::from_le_bytes(*size) as usize) else { break };
        if record.is_empty() {
            if after.is_empty() {
                return records;
            }
            break;
        }
        let mut fields = Fields::new(record);
        records.extend(fields.by_ref().map(|(kind, value)| (kind, value.fields())));
        if !fields.rest().is_empty() {
            break;
        }
        rest = after;
    }
    rows::warn("it is cut short or damaged, and its names, which come last, may be missing");
    records
}

#[derive(Default)]
struct File<'a> {
    path: String,
    symbols: Vec<Value<'a>>,
}

#[derive(Default)]
struct Reader<'a> {
    files: HashMap<u64, File<'a>>,
    threads: HashMap<i32, u32>,
    events: Vec<u32>,
    modules: Modules,
    /// By an entry's bytes.
    frames: HashMap<&'a [u8], u32>,
    /// By thread, since when it has been on a CPU. None while it is off.
    running: HashMap<u32, Option<u64>>,
    /// By thread, the time of its first sample.
    first_seen: HashMap<u32, u64>,
    runs: Vec<Run>,
    last_time: u64,
}

impl<'a> Reader<'a> {
    fn describe(&mut self, kind: u64, fields: &Fields<'a>) {
        match kind {
            record::FILE => {
                let path = fields.get(file::PATH).text().into();
                let symbols = fields.every(file::SYMBOL).collect();
                self.files.insert(fields.get(file::ID).uint(), File { path, symbols });
            }
            record::THREAD => {
                let pid = fields.get(thread::PROCESS_ID).int32();
                let tid = fields.get(thread::THREAD_ID).int32();
                self.threads.insert(tid, rows::add_thread(pid, tid, &fields.get(thread::THREAD_NAME).text()));
            }
            record::META_INFO => {
                let names = fields.every(meta_info::EVENT_TYPE).map(Value::text);
                self.events = names.map(|name| rows::add_perf_event(&name)).collect();
                for (field, key) in
                    [(meta_info::APP_PACKAGE_NAME, "app"), (meta_info::ANDROID_SDK_VERSION, "android-sdk")]
                {
                    for value in fields.every(field) {
                        rows::set_property(key, &value.text());
                    }
                }
            }
            record::LOST => rows::count_lost(fields.get(lost::LOST_COUNT).uint()),
            _ => {}
        }
    }

    fn thread(&mut self, tid: Value) -> u32 {
        *self.threads.entry(tid.int32()).or_insert_with(|| rows::add_thread(-1, tid.int32(), ""))
    }

    fn frame(&mut self, fields: &Fields) -> Frame {
        let missing = File::default();
        let file = self.files.get(&fields.get(entry::FILE_ID).uint()).unwrap_or(&missing);
        let symbol = usize::try_from(fields.get(entry::SYMBOL_ID).int32()).ok().and_then(|id| file.symbols.get(id));
        let module = match fields.get(entry::EXECUTION_TYPE).uint() {
            execution_type::INTERPRETED_JVM_METHOD => rows::add_module(&file.path, ModuleKind::Dex.name()),
            execution_type::JIT_JVM_METHOD => rows::add_module(&file.path, ModuleKind::Jit.name()),
            _ => self.modules.get(&file.path),
        };
        let name = symbol.map(|symbol| symbol.text()).unwrap_or_default();
        Frame { address: fields.get(entry::VADDR_IN_FILE).uint(), ..Frame::named(module, name) }
    }

    fn sample(&mut self, fields: &Fields<'a>, samples: &mut Samples) -> Result {
        let mut taken = Taken::of(self.thread(fields.get(sample::THREAD_ID)));
        taken.time = fields.get(sample::TIME).uint();
        self.last_time = self.last_time.max(taken.time);
        self.first_seen.entry(taken.thread).or_insert(taken.time);
        let mut stack = Vec::new();
        for entry in fields.every(sample::CALLCHAIN) {
            if !self.frames.contains_key(entry.bytes()) {
                let frame = self.frame(&entry.fields());
                self.frames.insert(entry.bytes(), samples.frame(frame));
            }
            stack.push(self.frames[entry.bytes()]);
        }
        let listed = self.events.get(fields.get(sample::EVENT_TYPE_ID).uint() as usize).copied();
        let event = listed.unwrap_or_else(|| rows::add_perf_event("samples"));
        samples.add(taken, &stack, &[event], &[fields.find_value(sample::EVENT_COUNT).map_or(1, Value::uint)])
    }

    fn end_run(&mut self, thread: u32, start: u64, end: u64, state: EndState) {
        self.runs.push(Run { thread, cpu: None, start, end, woken: None, end_state: state.name().into() });
    }

    fn switch(&mut self, fields: &Fields) {
        let thread = self.thread(fields.get(context_switch::THREAD_ID));
        let time = fields.get(context_switch::TIME).uint();
        self.last_time = self.last_time.max(time);
        let is_on = fields.get(context_switch::SWITCH_ON).uint() != 0;
        let start = match self.running.insert(thread, is_on.then_some(time)) {
            Some(since) => since,
            // It has been running since before its first switch.
            None => Some(self.first_seen.get(&thread).map_or(time, |first| time.min(*first))),
        };
        if !is_on && let Some(start) = start {
            self.end_run(thread, start, time, EndState::Blocked);
        }
    }

    fn finish(mut self) {
        let mut open: Vec<_> = self.running.iter().filter_map(|(thread, since)| Some((*thread, (*since)?))).collect();
        open.sort_unstable();
        for (thread, start) in open {
            self.end_run(thread, start, self.last_time, EndState::Running);
        }
        for batch in self.runs.chunks(4096) {
            rows::add_runs(batch);
        }
    }
}

impl Decoder for FromAndroidStudio {
    fn decode() -> Result {
        let mut samples = Samples::default();
        for artifact in 0..artifacts::all().len() {
            let bytes = artifacts::read_all(artifact)?;
            let records = records(bytes.strip_prefix(START).ok_or("it is not of version 1 of this format")?);
            let mut reader = Reader::default();
            for (kind, fields) in records.iter() {
                reader.describe(*kind, fields);
            }
            for (kind, fields) in &records {
                match *kind {
                    record::SAMPLE => reader.sample(fields, &mut samples)?,
                    record::CONTEXT_SWITCH => reader.switch(fields),
                    _ => {}
                }
            }
            let unknown = records.iter().filter(|(kind, _)| *kind > record::CONTEXT_SWITCH).count();
            rows::count_dropped("records of unknown kinds", unknown as u64);
            reader.finish();
        }
        samples.finish()
    }
}
