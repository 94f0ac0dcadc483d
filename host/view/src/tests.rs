//! What views give of made-up recordings.

use crate::{Current, Events, Filter, Keys, LabelFilter, Named, Options, Request, Subject, TimeRange, View, Wall};
use regex::Regex;
use std::sync::Arc;
use tracehost_model::{
    Affected, Arguments, Builder, CommandRun, EndState, Event, Finding, FindingKind, Id, Label, LabelValue, ModuleKind,
    NamedFrame, Names, Owner, PidRange, Sample, Span, StackId, ThreadId, ThreadState, Time, TrackKind,
};

fn span(start: i64, end: i64) -> Span {
    Span::new(Time::from_nanos(start), Time::from_nanos(end))
}

struct Made(Builder);

impl Made {
    fn new() -> Self {
        let mut builder = Builder::default();
        builder.begin_source("test");
        Self(builder)
    }

    fn thread(&mut self, pid: i32) -> ThreadId {
        self.0.named_thread(pid, pid, "app")
    }

    /// A sample of process 7. `stack` is folded, and a frame may be `MODULE!FUNCTION`.
    fn sample(&mut self, event: &str, stack: &str, weight: f64) -> Sample {
        let mut node = StackId::NONE;
        for frame in stack.split(';') {
            let (path, function) = frame.split_once('!').unwrap_or(("/app", frame));
            let kind = if path.ends_with(".dex") { ModuleKind::Dex } else { ModuleKind::Native };
            let module = self.0.named_module(path, kind);
            let frame =
                self.0.named_frame(module, 0, NamedFrame { function: function.into(), ..NamedFrame::default() });
            node = self.0.stack(node, frame);
        }
        Sample::new(self.0.event(Event::from_name(event)), self.thread(7), node, weight)
    }

    fn add(&mut self, event: &str, time: i64, stack: &str, weight: f64) {
        let sample = self.sample(event, stack, weight);
        self.0.add_sample(Sample { time: Time::from_nanos(time), ..sample });
    }

    fn run(&mut self, start: i64, end: i64, state: EndState) {
        let thread = self.thread(7);
        self.0.add_run(thread, 0, span(start, end), 120, state);
    }

    fn slice(&mut self, name: &str, start: i64, end: i64) {
        let thread = self.thread(7);
        let track = self.0.thread_track(self.0.profile().threads[thread].task);
        self.0.add_slice(track, span(start, end), name.as_bytes(), &Arguments::NONE);
    }

    fn subject(self, options: Options) -> Arc<Subject> {
        Subject::new(Arc::new(Named::of_named_frames(self.0.finish())), options, "test").into()
    }

    fn view(self, options: Options, request: Request) -> Arc<View> {
        View::open(&self.subject(options), request).unwrap().into()
    }
}

fn main_event() -> Request {
    Request { events: Events::One, wall: Wall::Instead, or_slices: true, ..Request::default() }
}

fn filtered(filter: Filter) -> Options {
    Options { filter, ..Options::default() }
}

/// Each sum as `STACK[ STATE] WEIGHT`, sorted.
fn folded(view: &Arc<View>) -> Vec<String> {
    let strings = crate::OpenStacks::of(view).unwrap().strings();
    let stacks = view.stacks().unwrap();
    let batch = view.totals(&Keys::parse(&["state".into()]).unwrap()).unwrap().next_batch().unwrap();
    let mut lines = Vec::new();
    for (row, stack) in batch.stack.iter().enumerate() {
        let nodes = std::iter::successors(Some(*stack), |node| stacks.tree.parents().get(*node as usize).copied());
        let frames = nodes.filter_map(|node| stacks.tree.frames().get(node as usize));
        let mut names: Vec<&str> = frames.map(|frame| &*strings[stacks.frames[*frame as usize].name.index()]).collect();
        names.reverse();
        let state = Some(ThreadState(batch.state[row])).filter(|state| *state != ThreadState::RUNNING);
        let state = state.map_or(String::new(), |state| format!(" {}", state.name()));
        lines.push(format!("{}{state} {}", names.join(";"), batch.weight[row]));
    }
    lines.sort();
    lines
}

fn kinds(view: &View) -> Vec<FindingKind> {
    view.findings().unwrap().iter().map(|finding| finding.kind).collect()
}

fn with_waits() -> Made {
    let mut made = Made::new();
    made.run(100, 115, EndState::DISK);
    made.add("sched:sched_switch", 115, "fsync", 1.0);
    made.add("cycles", 110, "compute", 1.0);
    let thread = made.thread(7);
    made.0.wake(made.0.profile().threads[thread].task, Time::from_nanos(170), ThreadId::NONE);
    made.run(175, 190, EndState::SLEEPING);
    made.add("cycles", 180, "print", 1.0);
    made.0.cover(Time::from_nanos(200));
    made
}

#[test]
fn wall_time_adds_up_to_the_life_of_a_thread() {
    let view = with_waits().view(Options::default(), main_event());
    assert_eq!(
        folded(&view),
        ["[sleeping] sleeping 10", "compute 10", "fsync disk 55", "fsync runnable 5", "print 20"]
    );
}

#[test]
fn a_long_sleeper_is_idle_unless_the_others_waited_for_it() {
    for (main_runs, is_idle) in [([(0, 100), (995, 1000)], false), ([(0, 100), (900, 1000)], true)] {
        let mut made = Made::new();
        made.add("sched:sched_switch", 100, "join", 1.0);
        for (start, end) in main_runs {
            made.run(start, end, EndState::SLEEPING);
        }
        let sleeper = made.thread(8);
        for (start, end) in [(0, 10), (990, 995)] {
            made.0.add_run(sleeper, 1, span(start, end), 120, EndState::SLEEPING);
        }
        let view = made.view(Options::default(), main_event());
        assert_eq!(kinds(&view).contains(&FindingKind::IdleThreads), is_idle, "{main_runs:?}");
    }
}

#[test]
fn waits_without_stacks_stand_beside_the_samples_if_the_user_asked_for_them() {
    for (note, wall, expected) in [
        ("vendor.off-cpu", Wall::Beside, &["wall", "cycles"][..]),
        ("vendor.off-cpu", Wall::Instead, &["cycles"]),
        ("vendor.command", Wall::Beside, &["cycles"]),
    ] {
        let mut made = Made::new();
        made.0.source().set(note, "true");
        made.run(100, 115, EndState::SLEEPING);
        made.add("cycles", 110, "compute", 1.0);
        made.run(175, 190, EndState::SLEEPING);
        let view = made.view(Options::default(), Request { wall, ..Request::default() });
        let names: Vec<&str> = view.events().unwrap().iter().map(|shown| &*shown.event.name).collect();
        assert_eq!(names, expected, "{note}, {wall:?}");
    }
}

#[test]
fn a_time_range_takes_just_its_part_of_wall_time_on_a_cpu() {
    for (from, to, expected) in [
        (102, 104, &["compute 2"][..]),
        (108, 120, &["compute 2", "fsync disk 5", "print 5"]),
        (172, 187, &["fsync runnable 3", "print 12"]),
    ] {
        let time = Some(TimeRange { from: Some(from), to: Some(to), is_absolute: true });
        assert_eq!(folded(&with_waits().view(filtered(Filter { time, ..Filter::default() }), main_event())), expected);
    }
}

#[test]
fn a_wait_that_is_cut_starts_with_the_range() {
    let time = Some(TimeRange { from: Some(150), to: Some(178), is_absolute: true });
    let view = with_waits().view(filtered(Filter { time, ..Filter::default() }), main_event());
    let batch = view.samples().unwrap().next_batch().unwrap();
    assert_eq!(batch.time, [150, 170, 175]);
    assert_eq!(batch.period, [20.0, 5.0, 3.0]);
}

#[test]
fn two_clocks_do_not_give_wall_the_same_time_twice() {
    let mut made = Made::new();
    made.add("cpu-clock", 100, "work", 10.0);
    made.add("task-clock", 100, "work", 10.0);
    made.add("offcpu-time", 150, "read", 50.0);
    assert_eq!(folded(&made.view(Options::default(), main_event())), ["read blocked 50", "work 10"]);
}

#[test]
fn what_an_exporter_leaves_out_is_in_no_sum() {
    let mut made = Made::new();
    made.add("cycles", 1, "copied", 1.0);
    let copied = made.0.end_part();
    made.add("cycles", 2, "other", 1.0);
    let view = made.view(Options::default(), Request { left_out: vec![copied], ..main_event() });
    assert_eq!(folded(&view), ["other 1"]);
    assert_eq!(view.events().unwrap()[0].samples, 1);
}

#[test]
fn the_share_of_what_has_no_names_is_of_the_samples_that_pass() {
    for (pids, expected) in [(vec![], Some(0.25)), (vec![8], Some(1.0)), (vec![7], None)] {
        let mut made = Made::new();
        made.add("cycles", 1, "main", 3.0);
        let sample = Sample { thread: made.thread(8), ..made.sample("cycles", "/stripped!", 1.0) };
        made.0.add_sample(sample);
        let module = made.0.named_module("/stripped", ModuleKind::Native);
        let profile = made.0.finish();
        let mut names = Names::for_profile(&profile);
        names.set_named_frames(&profile, str::to_string);
        names.findings.add(Finding::new(FindingKind::MissingSymbols, "/stripped"), Affected::Through(vec![module]));
        let options = filtered(Filter { pids, ..Filter::default() });
        let subject = Subject::new(Arc::new(Named::new(profile, names)), options, "test").into();
        let view = View::open(&subject, main_event()).unwrap();
        assert_eq!(view.findings().unwrap().first().map(|finding| finding.share.unwrap()), expected);
    }
}

#[test]
fn slices_that_are_not_shown_are_told_of() {
    let mut made = with_slices();
    let track = made.0.track(TrackKind::Async, Owner::System, b"network", "");
    made.0.add_slice(track, span(0, 10), b"get", &Arguments::NONE);
    assert_eq!(kinds(&made.view(Options::default(), main_event())), [FindingKind::AsyncSlices]);

    let mut made = with_slices();
    made.0.begin_source("samples");
    made.add("cycles", 1, "main", 1.0);
    assert_eq!(kinds(&made.view(Options::default(), main_event())), [FindingKind::OtherEvents]);
}

#[test]
fn slices_that_nobody_owns_are_of_no_chosen_process() {
    let mut made = with_slices();
    let track = made.0.track(TrackKind::Nested, Owner::System, b"GPU", "");
    made.0.add_slice(track, span(0, 10), b"blit", &Arguments::NONE);
    let view = made.view(filtered(Filter { pids: vec![7], ..Filter::default() }), main_event());
    assert_eq!(folded(&view), ["build 60", "build;parse 30", "build;parse;lex 10"]);
}

#[test]
fn beside_the_recorded_events_wall_comes_first_and_the_switches_last() {
    let view = with_waits().view(Options::default(), Request { wall: Wall::Beside, ..Request::default() });
    let names: Vec<&str> = view.events().unwrap().iter().map(|shown| &*shown.event.name).collect();
    assert_eq!(names, ["wall", "cycles", "sched:sched_switch"]);
}

#[test]
fn a_tree_that_was_opened_first_serves_the_waits_that_are_chosen_later() {
    let mut current = Current::new(with_waits().subject(Options::default()));
    let stacks = current.open_stacks(crate::Detail::Name, false).unwrap();
    assert!(current.choose_event("wall").unwrap());
    let batch = current.totals(&stacks, &Keys::default()).unwrap().next_batch().unwrap();
    assert_eq!(batch.period.iter().sum::<u64>(), 100);
    assert_eq!(current.events().unwrap()[batch.rows.event[0] as usize].event.name, "wall");
}

#[test]
fn samples_are_counted_only_where_that_gives_the_same_shares_as_their_periods() {
    for (weights, expected) in [
        ([1000.0, 1000.0], ["a 1", "b 1"]),
        ([1000.0, 3000.0], ["a 1000", "b 3000"]),
        ([0.5, 0.5], ["a 0.5", "b 0.5"]),
        ([-2.0, -2.0], ["a -2", "b -2"]),
    ] {
        let mut made = Made::new();
        made.add("cycles", 1, "a", weights[0]);
        made.add("cycles", 2, "b", weights[1]);
        assert_eq!(folded(&made.view(Options::default(), main_event())), expected);
    }
}

#[test]
fn the_halves_of_a_hybrid_event_are_one_and_another_event_is_named_as_left_out() {
    let mut made = Made::new();
    made.add("cpu_core/cycles/", 1, "a", 10.0);
    made.add("page-faults", 2, "a", 7.0);
    made.add("cpu_atom/cycles/", 3, "a", 5.0);
    let view = made.view(Options::default(), main_event());
    assert_eq!(folded(&view), ["a 15"]);
    assert_eq!(kinds(&view), [FindingKind::OtherEvents, FindingKind::JoinedEvents]);
    assert_eq!(view.findings().unwrap()[0].remedy.as_deref(), Some("--event picks page-faults"));
}

#[test]
fn the_cost_of_a_run_leaves_out_processes_of_no_run() {
    let mut made = Made::new();
    let run = |first| CommandRun { pids: vec![PidRange { first, last: first + 9 }], ..CommandRun::default() };
    made.0.source().runs = vec![run(10), run(20)];
    for (pid, weight) in [(11, 100.0), (21, 300.0), (5, 9000.0)] {
        let sample = made.sample("cpu-clock", "work", weight);
        let thread = made.thread(pid);
        made.0.add_sample(Sample { thread, ..sample });
    }
    let batch = made.view(Options::default(), main_event()).totals(&Keys::default()).unwrap().next_batch().unwrap();
    assert_eq!(batch.period, [9400.0]);
    assert_eq!(batch.cost, [200.0]);
}

#[test]
fn a_sample_needs_one_value_of_each_key_that_is_asked_for() {
    let cases: [(&[&str], &[&str]); 3] =
        [(&["path=/a", "path=/b"], &["a 1", "b 1"]), (&["path=/*", "size=64"], &["b 1"]), (&["path=/c"], &[])];
    for (wanted, expected) in cases {
        let mut made = Made::new();
        for (name, size) in [("a", 32), ("b", 64)] {
            let path = Label { key: "path".into(), value: LabelValue::Text(format!("/{name}")) };
            let size = Label { key: "size".into(), value: LabelValue::Number { value: size, unit: "bytes".into() } };
            let sample = Sample { labels: made.0.label_set(vec![path, size]), ..made.sample("cpu-clock", name, 1.0) };
            made.0.add_sample(sample);
        }
        made.add("cpu-clock", 1, "unlabelled", 1.0);
        let pairs = wanted.iter().filter_map(|pair| pair.split_once('='));
        let labels = pairs.map(|(key, value)| LabelFilter { key: key.into(), value: value.into() }).collect();
        let view = made.view(filtered(Filter { labels, ..Filter::default() }), main_event());
        assert_eq!(folded(&view), expected);
        assert_eq!(kinds(&view).contains(&FindingKind::UnmatchedFilter), expected.is_empty());
    }
}

fn with_slices() -> Made {
    let mut made = Made::new();
    made.slice("parse", -90, -60);
    made.slice("lex", -90, -80);
    made.slice("mark", -70, -70);
    made.slice("parse", -40, -30);
    made.slice("build", -100, 0);
    made
}

#[test]
fn slices_weigh_the_time_in_which_no_other_is_inside_them() {
    let view = with_slices().view(Options::default(), main_event());
    assert_eq!(folded(&view), ["build 60", "build;parse 30", "build;parse;lex 10"]);
    let totals = view.slice_totals().unwrap();
    let own: Vec<String> = totals.iter().map(|sum| format!("{} {} {}", sum.name, sum.total, sum.own)).collect();
    assert_eq!(own, ["build 100 60", "parse 40 30", "lex 10 10", "mark 0 0"]);
    assert_eq!(view.time_range().map(|(first, _)| view.time_origin() + first as i64), Some(-100));
}

#[test]
fn a_time_range_cuts_slices_as_it_cuts_waits() {
    let time = Some(TimeRange { from: Some(-85), to: Some(-50), is_absolute: true });
    let view = with_slices().view(filtered(Filter { time, ..Filter::default() }), main_event());
    assert_eq!(folded(&view), ["build 10", "build;parse 20", "build;parse;lex 5"]);
}

#[test]
fn a_slice_without_a_name_still_has_a_frame() {
    let mut made = Made::new();
    made.slice("", 0, 100);
    assert_eq!(folded(&made.view(Options::default(), main_event())), ["[unnamed] 100"]);
}

#[test]
fn a_slice_that_outlasts_its_parent_counts_no_time_twice() {
    let mut made = Made::new();
    made.slice("outer", 0, 100);
    made.slice("short", 10, 30);
    made.slice("long", 20, 50);
    assert_eq!(
        folded(&made.view(Options::default(), main_event())),
        ["outer 60", "outer;short 10", "outer;short;long 30"]
    );
}

#[test]
fn slices_that_nobody_owns_stand_under_their_track() {
    let mut made = Made::new();
    let track = made.0.track(TrackKind::Async, Owner::System, b"network", "");
    made.0.add_slice(track, span(0, 10), b"get", &Arguments::NONE);
    made.0.add_slice(track, span(2, 8), b"get", &Arguments::NONE);
    let view = made.view(Options::default(), main_event());
    assert_eq!(folded(&view), ["network;get 16"]);
    assert_eq!(view.threads().unwrap().count(), 1);
}

#[test]
fn focus_matches_the_frames_of_the_runtime_only_where_they_are_shown() {
    let focus = vec![Regex::new("Execute").unwrap()];
    for (verbatim, expected) in [(false, &[][..]), (true, &["draw;Execute;measure 1"])] {
        let mut made = Made::new();
        made.add("cycles", 1, "/a.dex!draw;/lib/libart.so!Execute;/a.dex!measure", 1.0);
        let narrowing = crate::Narrowing { focus: focus.clone(), ..Default::default() };
        let view = made.view(Options { verbatim, narrowing, ..Options::default() }, main_event());
        assert_eq!(folded(&view), expected);
        assert_eq!(kinds(&view).contains(&FindingKind::UnmatchedFilter), !verbatim);
    }
}
