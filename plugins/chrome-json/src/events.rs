//! `traceEvents`: names, runs, slices, counters, log lines and other events.

use crate::Time;
use std::{collections::BTreeMap, fmt::Display, io::Write};
use tracehost_sdk::{
    NONE, Result,
    output::File,
    profile::Thread,
    text::json,
    timeline::{self, Track},
};

/// The made-up process whose threads are the CPUs, and which owns tracks that no real one does.
const SYSTEM: u64 = 1 << 22;

struct Writer<'a> {
    out: &'a mut File,
    threads: &'a [Thread],
    /// By thread, its pid and tid as members of an object.
    tasks: &'a [String],
    system: &'a str,
}

fn name_event(what: &str, task: &str, name: &str) -> String {
    format!(r#"{{"ph":"M","name":"{what}_name",{task},"args":{{"name":{}}}}}"#, json(name))
}

/// A slice's arguments as a last member, if it has any.
fn arguments(pairs: &[(String, String)]) -> String {
    if pairs.is_empty() {
        return String::new();
    }
    let members: Vec<String> = pairs.iter().map(|(key, value)| format!("{}:{}", json(key), json(value))).collect();
    format!(r#","args":{{{}}}"#, members.join(","))
}

impl<'a> Writer<'a> {
    /// Adds an event after the first.
    fn add(&mut self, event: std::fmt::Arguments) -> Result {
        Ok(write!(self.out, ",\n{event}")?)
    }

    fn owner(&self, thread: u32) -> &'a str {
        self.tasks.get(thread as usize).map_or(self.system, String::as_str)
    }

    fn names(&mut self) -> Result {
        self.out.put(name_event("process", self.system, "System"))?;
        for (thread, task) in self.threads.iter().zip(self.tasks) {
            self.add(format_args!("{}", name_event("process", task, &thread.process_name)))?;
            self.add(format_args!("{}", name_event("thread", task, &thread.name)))?;
        }
        Ok(())
    }

    fn runs(&mut self) -> Result {
        let names: Vec<String> = self.threads.iter().map(|thread| json(&thread.name)).collect();
        let mut cpus = BTreeMap::new();
        for run in timeline::runs(true) {
            let run = run?;
            let (name, tid) = (&names[run.thread], self.threads[run.thread].tid);
            if tid == 0 {
                continue;
            }
            let cpu_task = || format!(r#""pid":{SYSTEM},"tid":{}"#, SYSTEM + 1 + u64::from(run.cpu));
            let task = cpus.entry(run.cpu).or_insert_with(cpu_task);
            let (start, length) = (Time(run.start), Time(run.end - run.start));
            let state = run.end_state.filter(char::is_ascii_alphabetic).unwrap_or('?');
            self.add(format_args!(r#"{{"ph":"X","cat":"sched","name":{name},{task},"ts":{start},"dur":{length}"#))?;
            write!(self.out, r#","args":{{"tid":{tid},"end_state":"{state}"}}}}"#)?;
        }
        for (cpu, task) in cpus {
            self.add(format_args!("{}", name_event("thread", &task, &format!("CPU {cpu}"))))?;
        }
        Ok(())
    }

    fn slices(&mut self, tracks: &[Track]) -> Result {
        for (id, slice) in timeline::slices_with_arguments(true).enumerate() {
            let slice = slice?;
            let track = &tracks[slice.track];
            let (task, name, arguments) = (self.owner(track.thread), json(&slice.name), arguments(&slice.arguments));
            let common = format_args!(r#""cat":"slice","name":{name},{task}"#);
            let (start, end, length) = (Time(slice.start), Time(slice.end), Time(slice.end - slice.start));
            if track.kind == "thread" {
                self.add(format_args!(r#"{{"ph":"X",{common},"ts":{start},"dur":{length}{arguments}}}"#))?;
            } else {
                let id = format_args!(r#""id2":{{"local":"{id:#x}"}}"#);
                self.add(format_args!(r#"{{"ph":"b",{common},"ts":{start},{id}{arguments}}}"#))?;
                self.add(format_args!(r#"{{"ph":"e",{common},"ts":{end},{id}}}"#))?;
            }
        }
        Ok(())
    }

    fn counters(&mut self, tracks: &[Track]) -> Result {
        let label = |track: &Track| match track.cpu {
            NONE => json(&track.name),
            cpu => json(&format!("{} {cpu}", track.name)),
        };
        let labels: Vec<String> = tracks.iter().map(label).collect();
        for counter in timeline::counters(true) {
            let counter = counter?;
            let (name, task) = (&labels[counter.track], self.owner(tracks[counter.track].thread));
            let (time, value) = (Time(counter.time), counter.value);
            // JSON has no infinite numbers.
            let value: &dyn Display = if value.is_finite() { &value } else { &"null" };
            self.add(format_args!(r#"{{"ph":"C","name":{name},{task},"ts":{time},"args":{{"value":{value}}}}}"#))?;
        }
        Ok(())
    }

    fn instants(&mut self) -> Result {
        let kinds: Vec<String> = timeline::event_kinds().iter().map(|kind| json(&kind.name)).collect();
        for event in timeline::events(true) {
            let event = event?;
            let (name, task, time) = (&kinds[event.kind], &self.tasks[event.thread], Time(event.time));
            self.add(format_args!(r#"{{"ph":"i","s":"t","cat":"event","name":{name},{task},"ts":{time}"#))?;
            write!(self.out, r#","args":{{"cpu":{},"fields":{}}}}}"#, event.cpu, json(&event.fields))?;
        }
        for log in timeline::logs() {
            let log = log?;
            let (tag, task, time) = (json(&log.tag), self.owner(log.thread), Time(log.time));
            let (level, message) = (json(&char::from(log.level).to_string()), json(&log.message));
            self.add(format_args!(r#"{{"ph":"i","s":"t","cat":"log","name":{tag},{task},"ts":{time}"#))?;
            write!(self.out, r#","args":{{"level":{level},"message":{message}}}}}"#)?;
        }
        Ok(())
    }
}

pub fn write(out: &mut File, threads: &[Thread], tasks: &[String]) -> Result {
    let (system, tracks) = (format!(r#""pid":{SYSTEM},"tid":{SYSTEM}"#), timeline::tracks());
    let mut writer = Writer { out, threads, tasks, system: &system };
    writer.names()?;
    writer.runs()?;
    writer.slices(&tracks)?;
    writer.counters(&tracks)?;
    writer.instants()
}
