//! From a view's rows to the plugin API's records.
//!
//! The sandbox and the SDK each generate their own types from the WIT, with the same names and fields. So the
//! conversions are written once, here, and compiled in both.

/// Defines the conversions, in a module in which `wit` names the generated interfaces.
#[macro_export]
macro_rules! define_records {
    () => {
        use std::{borrow::Cow, io};
        use tracehost_model::{CommandRun, Finding, Label, LabelValue, Measure, Module, Track};
        use tracehost_view::{
            Batch, Counters, Field, Flow, FlowEnd, Frame, ListedEvent, LogLine, OpenStacks, PrintedEvents, Runs,
            ShownEvent, ShownThread, SliceTotal, Slices, TypedEvents, Values, View, Waits, WholeBatch,
        };

        pub fn sources(view: &View) -> Vec<wit::profile::Source> {
            let mut sources = Vec::new();
            for (index, source) in view.profile().sources.iter().enumerate() {
                sources.push(wit::profile::Source { name: source.name.clone(), properties: view.properties(index) });
            }
            sources
        }

        pub fn measure(measure: &Measure) -> wit::runs::Measure {
            let Measure { name, unit, value, coverage } = measure.clone();
            wit::runs::Measure { name, unit: unit.name().into(), value, coverage }
        }

        pub fn command_run(run: &CommandRun, start: Option<u64>) -> wit::runs::CommandRun {
            let CommandRun { is_baseline, wall, user, system, max_rss, asleep, exit_status, .. } = *run;
            let measures = run.measures.iter().map(measure).collect();
            wit::runs::CommandRun { is_baseline, start, wall, user, system, max_rss, asleep, exit_status, measures }
        }

        pub fn command_runs(view: &View, source: u32) -> Vec<wit::runs::CommandRun> {
            let runs = view.profile().sources.get(source as usize).map_or(&[][..], |source| &source.runs);
            runs.iter().map(|run| command_run(run, run.start.map(|start| view.time(start)))).collect()
        }

        pub fn measures(view: &View, source: u32) -> Vec<wit::runs::Measure> {
            let measures = view.profile().sources.get(source as usize).map_or(&[][..], |source| &source.measures);
            measures.iter().map(measure).collect()
        }

        pub fn modules(view: &View) -> Vec<wit::profile::Module> {
            let describe = |module: Cow<Module>| wit::profile::Module {
                path: module.name.clone(),
                build_id: module.build_id.map(|id| id.to_string()).unwrap_or_default(),
                kind: module.kind.name().into(),
            };
            view.modules().map(describe).collect()
        }

        pub fn frames(stacks: &OpenStacks) -> Vec<wit::profile::Frame> {
            let describe = |frame: &Frame| wit::profile::Frame {
                name: frame.name.0,
                module: frame.module.0,
                file: frame.file.0,
                line: frame.line,
                address: frame.address,
                inlined: frame.inlined,
            };
            stacks.stacks.frames.iter().map(describe).collect()
        }

        /// A batch of nodes, from `first` on.
        pub fn nodes(stacks: &OpenStacks, first: u32) -> wit::profile::Nodes {
            const MAX_BATCH_NODES: usize = 64 << 10;
            let part = |column: &[u32]| column.iter().skip(first as usize).take(MAX_BATCH_NODES).copied().collect();
            wit::profile::Nodes { parent: part(stacks.stacks.tree.parents()), frame: part(stacks.stacks.tree.frames()) }
        }

        pub fn listed_event(ListedEvent { event, samples, period }: ListedEvent) -> wit::profile::Event {
            wit::profile::Event { unit: event.unit.name().into(), name: event.name, samples, period }
        }

        pub fn listed_threads(view: &View) -> io::Result<Vec<wit::profile::Thread>> {
            let describe = |thread: wit::view::Thread| {
                let wit::view::Thread { source, pid, tid, name, process_name, .. } = thread;
                wit::profile::Thread { source, pid, tid, name, process_name }
            };
            Ok(threads(view)?.into_iter().map(describe).collect())
        }

        pub fn whole_batch(WholeBatch { rows, period }: WholeBatch) -> wit::profile::Batch {
            let Batch { time, event, thread, cpu, stack, samples, .. } = rows;
            wit::profile::Batch { time, event, thread, cpu, stack, samples, period }
        }

        pub fn batch(batch: Batch) -> wit::view::Batch {
            let Batch { time, event, thread, cpu, stack, labels, state, samples, period, weight, cost, variance } =
                batch;
            wit::view::Batch { time, event, thread, cpu, stack, labels, state, samples, period, weight, cost, variance }
        }

        pub fn events(view: &View) -> io::Result<Vec<wit::view::Event>> {
            let describe = |shown: &ShownEvent| wit::view::Event {
                name: shown.event.name.clone(),
                family: shown.event.family().into(),
                unit: shown.event.unit.name().into(),
                kind: shown.event.kind.name().into(),
                role: shown.event.role.name().into(),
                is_exact: shown.is_exact(),
                has_length: shown.event.has_length,
                samples: shown.samples,
                period: shown.period,
                magnitude: shown.magnitude,
                whole: shown.whole(),
                variance: shown.variance,
                is_fractional: shown.is_fractional,
                weighs_periods: shown.weighs_periods,
            };
            Ok(view.events()?.iter().map(describe).collect())
        }

        pub fn threads(view: &View) -> io::Result<Vec<wit::view::Thread>> {
            let describe = |ShownThread { thread, run, is_idle }| wit::view::Thread {
                source: thread.source.0,
                pid: thread.pid,
                tid: thread.tid,
                name: thread.name.clone(),
                process_name: thread.process_name.clone(),
                identity: thread.task.0,
                process: thread.process.0,
                is_latest: thread.is_latest,
                run: run.map_or(u32::MAX, |run| run as u32),
                is_of_command: thread.run.is_some(),
                is_idle,
            };
            Ok(view.threads()?.map(describe).collect())
        }

        pub fn label_sets(view: &View) -> Vec<Vec<wit::view::Label>> {
            let describe = |label: &Label| wit::view::Label {
                key: label.key.clone(),
                value: label.value.to_string(),
                number: match &label.value {
                    LabelValue::Number { value, unit } => Some((*value, unit.clone())),
                    LabelValue::Text(_) => None,
                },
            };
            view.profile().label_sets.rows().iter().map(|set| set.iter().map(describe).collect()).collect()
        }

        pub fn findings(view: &View) -> io::Result<Vec<wit::view::Finding>> {
            let describe = |finding: &Finding| wit::view::Finding {
                kind: finding.kind.name().into(),
                severity: finding.severity().name().into(),
                source: finding.source.0,
                count: finding.count,
                share: finding.share,
                message: finding.message(),
                remedy: finding.remedy.clone(),
            };
            Ok(view.findings()?.iter().map(describe).collect())
        }

        pub fn slice_totals(view: &View) -> io::Result<Vec<wit::view::SliceTotal>> {
            let describe = |sum: SliceTotal| {
                let SliceTotal { name, count, total, own, longest } = sum;
                wit::view::SliceTotal { name, count, total, self_time: own, longest }
            };
            Ok(view.slice_totals()?.into_iter().map(describe).collect())
        }

        pub fn flows(flows: Vec<Flow>) -> Vec<wit::view::Flow> {
            let end = |FlowEnd { slice, track, start }| wit::view::FlowEnd { slice, track, start };
            flows.into_iter().map(|flow| wit::view::Flow { cause: end(flow.cause), effect: end(flow.effect) }).collect()
        }

        pub fn tracks(view: &View) -> Vec<wit::timeline::Track> {
            let describe = |track: &Track| wit::timeline::Track {
                source: track.source.0,
                name: track.name.clone(),
                kind: tracehost_view::track_kind(track.kind).into(),
                unit: track.unit.clone(),
                thread: track.thread.0,
                cpu: track.cpu,
            };
            view.profile().timeline.tracks.rows().iter().map(describe).collect()
        }

        pub fn event_kinds(view: &View) -> io::Result<Vec<wit::timeline::EventKind>> {
            Ok(view
                .event_kinds()?
                .map(|(name, count)| wit::timeline::EventKind { name: name.clone(), count })
                .collect())
        }

        pub fn runs(runs: Runs) -> wit::timeline::Runs {
            let Runs { start, end, woken, waker, cpu, thread, priority, end_state } = runs;
            wit::timeline::Runs { start, end, woken, waker, cpu, thread, priority, end_state }
        }

        pub fn waits(waits: Waits) -> wit::timeline::Waits {
            let Waits { start, end, thread, state, waker, cpu, reason, unfinished } = waits;
            wit::timeline::Waits { start, end, thread, state, waker, cpu, reason, unfinished }
        }

        pub fn slices(Slices { start, end, track, name }: Slices) -> wit::timeline::Slices {
            wit::timeline::Slices { start, end, track, name }
        }

        pub fn arguments(Values { counts, fields, names, text }: Values) -> wit::timeline::Arguments {
            let field = |Field { name, letter, value }| wit::timeline::Field { name, type_: letter, value };
            let fields = fields.into_iter().map(field).collect();
            wit::timeline::Arguments { count: counts, fields, names: names.rows().to_vec(), text }
        }

        pub fn counters(Counters { time, track, value }: Counters) -> wit::timeline::Counters {
            wit::timeline::Counters { time, track, value }
        }

        pub fn logs(lines: Vec<LogLine>) -> Vec<wit::timeline::Log> {
            let describe = |line: LogLine| {
                let LogLine { time, thread, level, tag, message, .. } = line;
                wit::timeline::Log { time, thread, level, tag, message }
            };
            lines.into_iter().map(describe).collect()
        }

        pub fn printed_events(events: PrintedEvents) -> wit::timeline::Events {
            let PrintedEvents { time, kind, cpu, thread, fields } = events;
            wit::timeline::Events { time, kind, cpu, thread, fields }
        }

        pub fn typed_events(events: TypedEvents) -> wit::timeline::TypedEvents {
            let TypedEvents { time, kind, cpu, thread, fields } = events;
            let wit::timeline::Arguments { count, fields, names, text } = arguments(fields);
            wit::timeline::TypedEvents { time, kind, cpu, thread, field_count: count, fields, names, text }
        }
    };
}
