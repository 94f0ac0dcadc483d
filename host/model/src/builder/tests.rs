//! The builder's rules, on made-up events.

use crate::{Builder, ClockMap, EndState, NO_CPU, Origin, Profile, Span, Time};

fn at(nanos: i64) -> Time {
    Time::from_nanos(nanos)
}

fn builder() -> Builder {
    let mut builder = Builder::default();
    builder.begin_source("test");
    builder
}

/// CPU 0 goes from one tid and name to another.
fn switch(builder: &mut Builder, time: i64, from: (i32, &str), state: u8, to: (i32, &str)) {
    let time = at(time);
    let (from_tid, from_name) = from;
    let (to_tid, to_name) = to;
    let leaving = builder.task(None, from_tid, time);
    let coming = builder.living_task(to_tid, time);
    builder.name_task(leaving, time, from_name.as_bytes());
    builder.name_task(coming, time, to_name.as_bytes());
    builder.cover(time);
    builder.switch(0, time, Some(leaving), EndState::from_letter(state), coming, 120);
}

fn cpu_times(profile: &Profile) -> Vec<(&str, u32, u64)> {
    let mut times = Vec::new();
    let add = |run: &crate::Run| {
        let thread = &profile.threads[run.thread];
        if thread.tid != 0 {
            times.push((thread.name.as_str(), thread.task.0, run.span().length()));
        }
    };
    profile.timeline.runs.for_each(add).unwrap();
    times
}

#[test]
fn a_renamed_thread_stays_one_task_and_a_reused_tid_does_not() {
    let mut builder = builder();
    let idle = (0, "idle");
    for (start, length, names, state) in
        [(10, 5, ["sh", "sh"], b'S'), (20, 7, ["sh", "cc"], b'X'), (40, 1, ["cc"; 2], b'S')]
    {
        switch(&mut builder, start, idle, b'R', (7, names[0]));
        switch(&mut builder, start + length, (7, names[1]), state, idle);
    }
    assert_eq!(cpu_times(&builder.finish()), [("sh", 1, 5), ("cc", 1, 7), ("cc", 2, 1)]);
}

#[test]
fn a_tasks_latest_row_is_that_of_its_last_name_even_if_an_earlier_name_is_used_later() {
    let mut builder = builder();
    let task = builder.task(None, 7, at(10));
    builder.name_task(task, at(10), b"sh");
    builder.name_task(task, at(20), b"prog");
    builder.thread(task, at(25));
    builder.thread(task, at(15));
    let profile = builder.finish();
    let rows = Vec::from_iter(profile.threads.rows().iter().map(|row| (row.name.as_str(), row.is_latest)));
    assert_eq!(rows, [("prog", true), ("sh", false)]);
}

#[test]
fn two_files_of_one_input_share_a_thread_whose_name_only_one_has_whole() {
    let mut builder = builder();
    switch(&mut builder, 10, (0, "idle"), b'R', (7, "example.gallery"));
    builder.end_part();
    let task = builder.begin_task(7, Origin::Process(7), Time::UNKNOWN);
    builder.name_task(task, Time::UNKNOWN, b"com.example.gallery");
    let row = builder.thread(task, at(12));
    let profile = builder.finish();
    let rows: Vec<_> = profile.threads.rows().iter().filter(|thread| thread.tid == 7).collect();
    assert_eq!(rows, [&profile.threads[row]]);
    assert_eq!((rows[0].pid, rows[0].name.as_str()), (7, "com.example.gallery"));
}

#[test]
fn a_second_file_adds_no_runs_for_the_time_that_the_first_has() {
    let mut builder = builder();
    for _ in 0..2 {
        let thread = builder.named_thread(7, 7, "app");
        builder.add_run(thread, NO_CPU, Span::new(at(10), at(20)), 120, EndState::SLEEPING);
        builder.end_part();
    }
    let profile = builder.finish();
    assert_eq!(cpu_times(&profile), [("app", 0, 10)]);
    assert_eq!(profile.sources[0].count(crate::FindingKind::Skipped), 1);
}

#[test]
fn a_second_file_keeps_the_runs_of_threads_and_cpus_that_the_first_did_not_follow() {
    let mut builder = builder();
    let add_run = |builder: &mut Builder, tid: i32, name: &str, cpu: u32, start: i64| {
        let thread = builder.named_thread(tid, tid, name);
        builder.add_run(thread, cpu, Span::new(at(start), at(start + 5)), 120, EndState::SLEEPING);
    };
    switch(&mut builder, 10, (0, "idle"), b'R', (7, "traced"));
    switch(&mut builder, 20, (7, "traced"), b'S', (0, "idle"));
    builder.end_part();
    add_run(&mut builder, 7, "traced", 0, 12);
    add_run(&mut builder, 7, "traced", 0, 20);
    add_run(&mut builder, 8, "elsewhere", 1, 12);
    builder.end_part();
    add_run(&mut builder, 8, "elsewhere", 1, 12);
    add_run(&mut builder, 9, "other", 2, 12);
    let profile = builder.finish();
    let lengths: Vec<_> = cpu_times(&profile).into_iter().map(|(name, _, length)| (name, length)).collect();
    assert_eq!(lengths, [("traced", 10), ("traced", 5), ("elsewhere", 5), ("other", 5)]);
}

#[test]
fn files_that_overlap_in_part_give_each_moment_of_a_thread_once() {
    let mut builder = builder();
    for runs in [[(0, 10), (20, 30)], [(20, 50), (60, 70)], [(62, 65), (90, 100)]] {
        for (start, end) in runs {
            let thread = builder.named_thread(7, 7, "app");
            builder.add_run(thread, NO_CPU, Span::new(at(start), at(end)), 120, EndState::SLEEPING);
        }
        builder.cover(at(runs[1].1 + 5));
        builder.end_part();
    }
    let timeline = builder.finish().timeline;
    let mut runs = timeline.open_waits.clone();
    timeline.runs.for_each(|run| runs.push(*run)).unwrap();
    let waits = runs.iter().flat_map(|run| run.wait().map(|wait| wait.span));
    let mut spans: Vec<Span> =
        waits.chain(runs.iter().map(crate::Run::span)).filter(|span| span.length() > 0).collect();
    spans.sort();
    let ends: Vec<i64> = spans.iter().map(|span| span.end.nanos()).collect();
    assert_eq!(ends, [10, 20, 30, 35, 50, 60, 70, 75, 90, 100, 105]);
    assert!(spans.array_windows().all(|[earlier, later]| earlier.end == later.start));
}

#[test]
fn a_stray_first_time_does_not_move_those_that_fit_the_earlier_input() {
    const NOW: i64 = 1_800_000_000_000_000_000;
    let mut builder = builder();
    builder.cover(at(NOW));
    builder.begin_source("second");
    assert_eq!([0, NOW + 5].map(|time| builder.clock().convert(at(time))), [at(NOW), at(NOW + 5)]);
}

#[test]
fn an_empty_name_neither_blanks_a_known_one_nor_hides_a_later_one() {
    let mut builder = builder();
    let known = builder.named_thread(7, 7, "app");
    assert_eq!(builder.named_thread(7, 7, ""), known);
    let late = builder.named_thread(7, 8, "");
    assert_eq!(builder.named_thread(7, 8, "worker"), late);
    builder.named_thread(7, 9, "");
    builder.name_process(7, "");
    let profile = builder.finish();
    let names: Vec<_> = profile.threads.rows().iter().map(|row| (&*row.name, &*row.process_name)).collect();
    assert_eq!(names, [("app", "app"), ("worker", "app"), ("", "app")]);
}

#[test]
fn a_reused_pid_is_a_new_process_with_a_name_and_a_command_line_of_its_own() {
    const SECOND: i64 = 1_000_000_000;
    let mut builder = builder();
    builder.list_process(7, at(0), "first", "first -a");
    builder.list_process(7, at(11 * SECOND), "second", "second -b");
    let mut rows = Vec::new();
    for (birth, worker) in [(0, 8), (10 * SECOND, 9), (20 * SECOND, 10)] {
        let main = builder.begin_task(7, Origin::Process(7), at(birth));
        let other = builder.begin_task(worker, Origin::Sibling(main), at(birth + 1));
        builder.name_task(main, at(birth), b"main");
        rows.push([main, other].map(|task| builder.thread(task, at(birth + 2))));
    }
    let profile = builder.finish();
    let mut processes = Vec::new();
    for [main, other] in rows {
        let other = &profile.threads[other];
        assert_eq!(profile.threads[main].process, other.process);
        processes.push((other.process.0, &*other.process_name, other.command_line.as_deref()));
    }
    assert_eq!(processes, [(0, "first", Some("first -a")), (1, "second", Some("second -b")), (2, "main", None)]);
}

#[test]
fn a_suspend_between_two_clock_readings_moves_only_later_times() {
    let mut builder = builder();
    builder.set_main_clock("boottime");
    builder.add_clock_snapshot([("monotonic", at(500)), ("boottime", at(9500))]);
    builder.add_clock_snapshot([("monotonic", at(100)), ("boottime", at(1100))]);
    let clock = builder.conversion_from("monotonic").unwrap();
    assert_eq!([50, 100, 499, 500, 600].map(|time| clock.convert(at(time)).nanos()), [1050, 1100, 1499, 9500, 9600]);
    assert_eq!(ClockMap::default().convert(at(7)), at(7));
}

#[test]
fn clocks_are_connected_through_a_third() {
    let mut builder = builder();
    builder.set_main_clock("boottime");
    builder.add_clock_snapshot([("boottime", at(1000)), ("monotonic", at(400))]);
    builder.add_clock_snapshot([("gpu", at(5)), ("monotonic", at(500))]);
    assert!(builder.use_clock("gpu"));
    assert_eq!(builder.clock().convert(at(15)), at(1110));
    assert!(!builder.use_clock("other"));
}
