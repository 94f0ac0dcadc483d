//! One fuzz target for all parsers: `$PARSER` picks. `fuzz/run.sh` seeds and runs it under cargo-fuzz.
//! Built without cargo-fuzz, it parses the files that it is given, which is how a finding is replayed.
#![cfg_attr(fuzzing, no_main)]

#[path = "../../plugins/from-android-studio/src/lib.rs"]
mod android_studio;
#[path = "../../plugins/from-art/src/lib.rs"]
mod art;
#[path = "../../host/cli/src/baseline.rs"]
mod baseline;
#[path = "../../plugins/from-callgrind/src/lib.rs"]
mod callgrind;
#[path = "../../plugins/from-chrome-json/src/lib.rs"]
mod chrome_json;
mod code;
#[path = "../../plugins/stat/src/counts.rs"]
#[expect(dead_code, reason = "the collector uses the rest")]
mod counts;
#[path = "../../plugins/from-firefox/src/lib.rs"]
mod firefox;
#[path = "../../plugins/from-folded/src/lib.rs"]
mod folded;
#[path = "../../plugins/stat/src/intervals.rs"]
#[expect(dead_code, reason = "the collector uses the rest")]
mod intervals;
#[path = "../../plugins/from-jfr/src/lib.rs"]
mod jfr;
#[path = "../../plugins/traced/src/log_lines.rs"]
mod log_lines;
#[path = "../../plugins/oprofile/src/lib.rs"]
mod oprofile;
mod packages;
#[path = "../../plugins/from-perf-script/src/lib.rs"]
mod perf_script;
#[path = "../../plugins/from-pprof/src/lib.rs"]
mod pprof;
#[path = "../../plugins/stat/src/simpleperf_output.rs"]
mod simpleperf_output;
#[path = "../../plugins/from-speedscope/src/lib.rs"]
mod speedscope;
#[path = "../../plugins/from-v8/src/lib.rs"]
mod v8;

use std::io::{self, Read, Write};
use std::sync::Arc;
use tracehost_formats::{FileNow, HEAD, NamedFile, READERS, ReaderContext, unpack};
use tracehost_manifest::{Manifest, section};
use tracehost_model::{Builder, FileRange, ModuleId, Source, Unwinder};
use tracehost_sdk::{Decoder, Recognizer, harness::Harness};
use tracehost_symbols::{Binaries, name_locations};
use tracehost_target::adb;
use tracehost_view::{EventReader, Filter, Keys, Named, Options, Request, Subject, Traced, View};

/// A machine with no other files.
#[derive(Default)]
struct Nowhere {
    binaries: Binaries,
}

impl ReaderContext for Nowhere {
    fn unwinder(&self, _: &Source) -> &dyn Unwinder {
        &self.binaries
    }

    fn open(&self, _: &str, _: NamedFile) -> io::Result<FileRange> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn companions(&self) -> io::Result<Vec<tracehost_formats::Companion>> {
        Ok(Vec::new())
    }

    fn set_binary(&self, _: ModuleId, _: &str) {}

    fn file_now(&self, _: &Source, _: &str) -> Option<FileNow> {
        None
    }
}

/// Any recording that the host reads, through to named stacks and every event's fields.
fn recording(bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let mut file = tempfile::tempfile()?;
    let mut builder = Builder::default();
    let nowhere = Nowhere::default();
    file.write_all(bytes)?;
    builder.begin_source("");
    let mut file = unpack::plain(FileRange::whole(file)?, &mut Vec::new())?;
    let head = file.slice(0, HEAD).to_vec()?;
    let reader = READERS.iter().find(|reader| (reader.matches)(&head)).ok_or("no reader")?;
    (reader.read)(&mut file, &nowhere, &mut builder)?;
    if let Some(remove_arguments) = reader.remove_arguments {
        let cleaned = remove_arguments(&file)?;
        assert_eq!(remove_arguments(&cleaned)?.to_vec()?, cleaned.to_vec()?, "a second pass found more to remove");
    }
    let profile = builder.finish();
    let names = name_locations(&profile, &nowhere.binaries);
    let recorded = Arc::new(Named::new(profile, names));
    for event in ["wall", "slices"] {
        let options =
            Options { filter: Filter { events: vec![event.into()], ..Filter::default() }, ..Options::default() };
        let view = Arc::new(View::open(&Subject::new(recorded.clone(), options, "").into(), Request::default())?);
        view.totals(&Keys::default())?;
    }
    let view = Arc::new(View::open(&Subject::new(recorded, Options::default(), "").into(), Request::default())?);
    view.totals(&Keys::default())?;
    view.slice_totals()?;
    let parsed = printed_events(&view, Traced::Unmodelled)?;
    // The second reading keeps them, and the third gets what was kept.
    for _ in 0..2 {
        assert_eq!(printed_events(&view, Traced::Unmodelled)?, parsed, "the kept events differ from the parsed ones");
    }
    printed_events(&view, Traced::All)?;
    let mut events = EventReader::new(view, Traced::All);
    while !events.next_typed()?.time.is_empty() {}
    Ok(())
}

fn printed_events(view: &Arc<View>, which: Traced) -> io::Result<Vec<u8>> {
    let mut events = EventReader::new(view.clone(), which);
    let mut text = Vec::new();
    while let block @ [_, ..] = &events.next_text()?[..] {
        text.extend_from_slice(block);
    }
    Ok(text)
}

/// An abi file, a sample file's name and that file, with a NUL after each of the first two.
fn session(bytes: &[u8]) {
    if let [abi, name, file] = bytes.splitn(3, |byte| *byte == 0).collect::<Vec<_>>()[..] {
        let harness = || Harness::default().artifact("abi", abi).artifact(&String::from_utf8_lossy(name), file);
        harness().decode::<oprofile::Oprofile>();
        harness().export::<oprofile::Oprofile>(Default::default());
    }
}

/// A built-in decoder, with the defaults of all of their options.
fn decode<D: Decoder>(bytes: &[u8]) {
    let harness = Harness::default().option("name", "samples").option("unit", "count");
    harness.option("tag-root", Vec::<String>::new()).artifact("in", bytes).decode::<D>();
}

fn probe_and_decode<D: Decoder + Recognizer>(bytes: &[u8]) {
    D::recognize(bytes);
    decode::<D>(bytes);
}

/// A socket that gives these bytes, whatever it is sent.
struct Replies<'a> {
    bytes: &'a [u8],
}

impl Read for Replies<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

impl Write for Replies<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn replies(bytes: &[u8]) {
    let (first, second) = bytes.split_at(bytes.len() / 2);
    let [out, err] = &mut [io::sink(); 2];
    drop(adb::read_status(&mut Replies { bytes }));
    adb::parse_devices(&String::from_utf8_lossy(bytes));
    drop(adb::shell::pump_v2(bytes, out, err));
    drop(adb::shell::pump_old(first.chain(second), "MARK", bytes.len().is_multiple_of(2), out, err));
    drop(adb::sync::pull(&mut Replies { bytes }, "/file", out));
}

struct Intervals;

impl Decoder for Intervals {
    fn decode() -> tracehost_sdk::Result {
        intervals::decode()
    }
}

/// What the agent and simpleperf count, and the text of `--baseline`.
fn counted(bytes: &[u8]) {
    decode::<Intervals>(bytes);
    let text = String::from_utf8_lossy(bytes);
    for [earlier, report] in simpleperf_output::parse(&text).array_windows() {
        for measure in report.since(earlier) {
            assert!(measure.value.is_finite() && (0.0..=1.0).contains(&measure.coverage), "at {}", report.seconds);
            counts::word(&measure);
        }
    }
    drop(baseline::words(&text));
}

fn parse(bytes: &[u8]) {
    match std::env::var("PARSER").as_deref() {
        Ok("oprofile") => session(bytes),
        Ok("android-studio") => decode::<android_studio::FromAndroidStudio>(bytes),
        Ok("art") => probe_and_decode::<art::FromArt>(bytes),
        Ok("callgrind") => probe_and_decode::<callgrind::FromCallgrind>(bytes),
        Ok("jfr") => probe_and_decode::<jfr::FromJfr>(bytes),
        Ok("chrome-json") => probe_and_decode::<chrome_json::FromChromeJson>(bytes),
        Ok("firefox") => decode::<firefox::FromFirefox>(bytes),
        Ok("speedscope") => decode::<speedscope::FromSpeedscope>(bytes),
        Ok("v8") => probe_and_decode::<v8::FromV8>(bytes),
        Ok("folded") => probe_and_decode::<folded::FromFolded>(bytes),
        Ok("perf-script") => probe_and_decode::<perf_script::FromPerfScript>(bytes),
        Ok("pprof") => probe_and_decode::<pprof::FromPprof>(bytes),
        Ok("code" | "go" | "jit") => drop(code::unwind_and_name(bytes)),
        Ok("probes") => drop(code::plan(bytes)),
        Ok("kallsyms") => drop(Vec::from_iter(tracehost_model::kallsyms_entries(bytes))),
        Ok("stat") => counted(bytes),
        Ok("logcat") => drop(recording(&log_lines::Converter::default().convert(bytes))),
        Ok("adb") => replies(bytes),
        Ok("case") => packages::case(bytes),
        Ok("module") => packages::module(bytes),
        Ok("registry") => packages::registry(bytes),
        Ok("manifest") => {
            drop((Manifest::parse(bytes), section::read(bytes), section::embed(bytes, b"")));
            section::api_version(bytes);
        }
        _ => drop(recording(bytes)),
    }
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| parse(bytes));

#[cfg(not(fuzzing))]
fn main() -> io::Result<()> {
    for path in std::env::args_os().skip(1) {
        parse(&std::fs::read(path)?);
    }
    Ok(())
}
