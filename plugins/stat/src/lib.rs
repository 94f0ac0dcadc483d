//! `stat`: counts events with tracehost's own agent, or for an Android app with simpleperf.

mod agent;
mod app;
mod counts;
mod intervals;
mod simpleperf_output;

use agent::Agent;
use app::AppCounter;
use tracehost_android::apps;
use tracehost_sdk::{
    Collector, Decoder, EachRun, Error, Result, capture, context, processes,
    recorder::Scope,
    runs::{self, Measure},
    target,
};

const MIN_INTERVAL_MS: u128 = 1;

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
struct Options {
    event: Vec<String>,
    pid: Vec<u64>,
    process: Vec<String>,
    all_cpus: bool,
    app: Option<String>,
    launch: Option<String>,
    interval: Option<String>,
}

impl Options {
    fn check(&self) -> Result {
        let problem = if self.launch.is_some() && self.app.is_none() {
            "--launch needs --app PACKAGE".into()
        } else if let Some(app) = self.app.as_ref().filter(|app| !apps::is_package(app)) {
            format!("`{app}` is not the name of a package")
        } else if let Some(event) = self.event.iter().find(|event| event.is_empty() || event.contains([' ', '=', '/']))
        {
            format!("`{event}` is no event that can be counted; give a name, a tracepoint, or a raw code such as r11")
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }

    /// In milliseconds. As for `perf stat -I`, a bare number is that too.
    fn interval(&self) -> Result<Option<String>> {
        let Some(text) = &self.interval else { return Ok(None) };
        match text.parse().or_else(|_| humantime::parse_duration(text).map(|length| length.as_millis())) {
            Ok(milliseconds @ MIN_INTERVAL_MS..=0xffff_ffff) => Ok(Some(milliseconds.to_string())),
            _ => Err(Error::Usage(format!("--interval {text}: expected a time from 1ms on, such as 100ms"))),
        }
    }
}

enum Counter {
    Agent(Agent),
    App(AppCounter),
}

struct Stat {
    counter: Counter,
    /// Whether counts are of each run, and not of the whole recording.
    has_runs: bool,
    /// The events that had no counter for all of some run.
    uncounted: Vec<String>,
}
tracehost_sdk::plugin!(Stat: collector, each_run, decoder);

impl Stat {
    fn begin(&mut self, pid: Option<u32>) -> Result {
        match &mut self.counter {
            Counter::Agent(agent) => agent.begin(pid),
            Counter::App(app) => app.begin(),
        }
    }

    fn end(&mut self, usage: Vec<Measure>) -> Result {
        let measures = match &mut self.counter {
            Counter::Agent(agent) => agent.read(usage)?,
            Counter::App(app) => app.end()?,
        };
        for measure in measures {
            if measure.coverage > 0.0 {
                runs::add_measure(&measure);
            } else if !self.uncounted.contains(&measure.name) {
                self.uncounted.push(measure.name);
            }
        }
        Ok(())
    }
}

impl Collector for Stat {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        options.check()?;
        let interval = options.interval()?;
        target::request_root()?;
        let has_command = context::setting("has-command").is_some();
        let pids = processes::picked(&options.pid, &options.process)?;
        let scope = Scope::choose(&pids, options.all_cpus, options.app.as_deref());
        if !matches!(scope, Scope::Command | Scope::AllCpus) {
            // The command's own times say nothing of these processes.
            capture::annotate("metric", "task-clock");
        }
        let (counter, has_runs) = match scope {
            Scope::App(package) => {
                let app = AppCounter::prepare(&package, &options, interval)?;
                // One that the command starts cannot be waited for before each run.
                let has_runs = app.is_launched_each_run();
                (Counter::App(app), has_runs)
            }
            scope => {
                let has_runs = has_command || runs::are_launches();
                (Counter::Agent(Agent::prepare(scope, options.event, interval, has_runs)?), has_runs)
            }
        };
        Ok(Self { counter, has_runs, uncounted: Vec::new() })
    }

    fn start(&mut self) -> Result {
        if let Counter::Agent(agent) = &mut self.counter {
            agent.start()?;
        }
        if self.has_runs { Ok(()) } else { self.begin(None) }
    }

    fn stop(&mut self) -> Result {
        let result = if self.has_runs { Ok(()) } else { self.end(Vec::new()) };
        if !self.uncounted.is_empty() {
            let names = self.uncounted.join(", ");
            context::warn(&format!("{names} never got one of the CPU's counters in some run; count fewer with -e"));
        }
        match &self.counter {
            Counter::Agent(agent) => result.and(agent.stop()),
            Counter::App(_) => result,
        }
    }

    fn fetch(&mut self) -> Result {
        match &self.counter {
            Counter::Agent(agent) => agent.fetch(),
            Counter::App(_) => Ok(()),
        }
    }
}

impl EachRun for Stat {
    fn before(&mut self, pid: Option<u32>) -> Result {
        if self.has_runs { self.begin(pid) } else { Ok(()) }
    }

    fn after(&mut self, usage: Vec<Measure>) -> Result {
        if self.has_runs { self.end(usage) } else { Ok(()) }
    }
}

impl Decoder for Stat {
    fn decode() -> Result {
        intervals::decode()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::{harness::Harness, rows::Unit};

    /// The measures of one run, where the agent gives these replies.
    fn count(events: &[&str], replies: &str) -> Result<Vec<String>> {
        let options = Options { event: events.iter().map(|event| event.to_string()).collect(), ..Options::default() };
        let usage = [("task-clock", 7.0), ("page-faults", 60.0), ("context-switches", 3.0), ("read-bytes", 9.0)];
        let usage = usage.map(|(name, value)| Measure::new(name, Unit::Count, value));
        let seen = Harness::default().program("tracehost-agent", replies).collect_run::<Stat>(options, 5, usage.into());
        let describe = |measure: &Measure| format!("{} {} {}", measure.name, measure.value, measure.coverage);
        seen.result.map(|()| seen.measures.iter().map(describe).collect())
    }

    #[test]
    fn the_kernels_accounts_stand_in_for_what_this_user_may_not_count() {
        let reading =
            "ok task-clock=8/1000000 page-faults:u=50/1000000 cycles:u=400/250000 branches:u=0/0 read-bytes=0/1000000";
        let expected =
            ["task-clock 8 1", "page-faults 60 1", "context-switches 3 1", "cycles:u 400 0.25", "read-bytes 9 1"];
        assert_eq!(count(&[], &format!("ok task-clock\nok\n{reading}")).unwrap(), expected);
    }

    #[test]
    fn only_the_events_that_were_asked_for_are_kept() {
        let counted =
            count(&["page-faults:u", "cs"], "ok page-faults:u\nok\nok page-faults:u=50/1000000 read-bytes=0/1");
        assert_eq!(counted.unwrap(), ["page-faults:u 50 1", "context-switches 3 1"]);
        let refused = count(&["cycles"], "error the cycles event is not supported here");
        assert!(refused.unwrap_err().to_string().contains("cycles event is not supported"));
    }
}
