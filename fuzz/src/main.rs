//! One fuzz target for all parsers: `$PARSER` picks. `fuzz/run.sh` seeds and runs it under cargo-fuzz.
//! Built without cargo-fuzz, it parses the files that it is given, which is how a finding is replayed.
#![cfg_attr(fuzzing, no_main)]

#[path = "../../plugins/oprofile/src/lib.rs"]
mod oprofile;

use std::io::{self, Read, Write};
use tracehost_formats::{
    bundle,
    ftrace::{self, Container},
    perf,
    sniff::{self, Kind},
};
use tracehost_manifest::{Manifest, section};
use tracehost_model::{ClockMap, FileRange, Profile, Unwinder};
use tracehost_sdk::harness::Harness;
use tracehost_symbols::{Binaries, Detail, Names, Stacks};
use tracehost_target::adb;

/// Any recording, through to named stacks and every event's text.
fn recording(bytes: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let (mut file, mut profile, binaries) = (tempfile::tempfile()?, Profile::default(), Binaries::default());
    file.write_all(bytes)?;
    let (source, clock) = (profile.add_source(""), ClockMap::default());
    match sniff::open(FileRange::whole(file)?, &mut Vec::new())? {
        (Kind::Perf, file) => {
            perf::read(file, Vec::new(), source, &clock, |_| &binaries as &dyn Unwinder, &mut profile)?
        }
        (Kind::TraceDat, file) => ftrace::read(Container::Dat(file, Vec::new()), source, &clock, &mut profile)?,
        (Kind::TraceText, file) => ftrace::read(Container::Text(file), source, &clock, &mut profile)?,
        (Kind::Bundle, _) => drop(bundle::read(bytes, ".".as_ref(), source, &mut profile)?),
        (Kind::Other(_), _) => {}
    }
    Stacks::build(&profile, &Names::resolve(&profile, &binaries, perf::parse_kallsyms), Detail::Name, false)?;
    for trace in &profile.timeline.traces {
        let mut events = trace.open()?;
        while events.next_batch(&mut |_| {})? {}
    }
    Ok(())
}

/// An abi file, a sample file's name and that file, with a NUL after each of the first two.
fn session(bytes: &[u8]) {
    if let [abi, name, file] = bytes.splitn(3, |byte| *byte == 0).collect::<Vec<_>>()[..] {
        let harness = || Harness::default().artifact("abi", abi).artifact(&String::from_utf8_lossy(name), file);
        harness().decode::<oprofile::Oprofile>();
        harness().export::<oprofile::Oprofile>(Default::default());
    }
}

/// A socket that gives these bytes, whatever it is sent.
struct Replies<'a>(&'a [u8]);

impl Read for Replies<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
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
    let ((first, second), [out, err]) = (bytes.split_at(bytes.len() / 2), &mut [io::sink(); 2]);
    drop(adb::read_status(&mut Replies(bytes)));
    adb::parse_devices(&String::from_utf8_lossy(bytes));
    drop(adb::shell::pump_v2(bytes, out, err));
    drop(adb::shell::pump_old(first.chain(second), "MARK", bytes.len().is_multiple_of(2), out, err));
    drop(adb::sync::pull(&mut Replies(bytes), "/file", out));
}

fn parse(bytes: &[u8]) {
    match std::env::var("PARSER").as_deref() {
        Ok("oprofile") => session(bytes),
        Ok("adb") => replies(bytes),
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
    std::env::args_os().skip(1).try_for_each(|path| std::fs::read(path).map(|bytes| parse(&bytes)))
}
