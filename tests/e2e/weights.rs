//! Outputs follow each event's true weight, in its unit.

use crate::{
    perfetto::{int, message, text},
    support::*,
};

/// `perf script` text: a sample each millisecond, of this event and period, in `main` and this function.
fn script(samples: &[(&str, u64, &str)]) -> String {
    let sample = |(number, (event, period, function)): (usize, &(&str, u64, &str))| {
        format!("app 7/7 [000] 81.{number:03}000: {period} {event}:\n\t10 {function} (/app)\n\t20 main (/app)\n\n")
    };
    samples.iter().enumerate().map(sample).collect()
}

#[test]
fn stacks_weigh_their_periods_unless_those_are_equal_or_samples_are_asked_for() {
    let sandbox = Sandbox::new();
    sandbox
        .write("varied", script(&[("page-faults", 97, "many"), ("page-faults", 1, "few"), ("page-faults", 2, "few")]));
    sandbox.write("equal", script(&[("cycles", 500, "many"), ("cycles", 500, "few"), ("cycles", 500, "few")]));
    for (words, many, few) in [("-i varied", 97, 3), ("-i varied --weight samples", 1, 2), ("-i equal", 1, 2)] {
        let folded = sandbox.run(&format!("run folded {words}")).ok().out;
        assert_eq!([weight(&folded, "many"), weight(&folded, "few")], [many, few], "{words}");
    }
    sandbox.run("run flamegraph -o - -i varied").ok().prints("many (97 page-faults, 97.00%)");
    sandbox.run("run diff --format svg -i equal -i equal").ok().prints("few (1000, 66.67%");
    sandbox.run("run diff --format svg -i varied -i varied").ok().prints("many (97, 97.00%");
}

#[test]
fn events_of_different_units_are_not_added_in_one_graph() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "two",
        script(&[("cpu-clock", 900, "busy"), ("cpu-clock", 100, "other"), ("page-faults", 5, "faulting")]),
    );
    let drawn = sandbox.run("run flamegraph -o - -i two").ends(0, "--event picks page-faults");
    assert!(!drawn.prints("busy (900 ns, 90.00%)").out.contains("faulting"));
}

#[test]
fn the_halves_of_a_hybrid_cpu_are_one_event_unless_one_is_chosen() {
    let sandbox = Sandbox::new();
    sandbox.write("hybrid", script(&[("cpu_core/cycles/", 30, "big"), ("cpu_atom/cycles/", 10, "little")]));
    sandbox.run("run flamegraph -v -o - -i hybrid").ends(0, "all kinds of core").prints("75.00%").prints("little");
    sandbox.run("run report --event cycles -i hybrid").ok().prints("75.00%").prints("25.00%");
    assert_eq!(sandbox.run("run folded --event cpu_atom/cycles/ -i hybrid").ok().out, "app;main;little 1\n");
}

#[test]
fn an_event_compares_with_its_user_only_form_with_a_note() {
    let sandbox = Sandbox::new();
    sandbox.write("all", script(&[("cpu-clock", 1000, "f")])).write("user", script(&[("cpu-clock:u", 2000, "f")]));
    sandbox.run("run diff -i all -i user").ends(0, "comparing cpu-clock with cpu-clock:u").prints("+100.0%");
}

#[test]
fn time_prints_in_seconds_with_the_wall_time_beside_it() {
    let sandbox = Sandbox::new();
    sandbox.write("p", script(&[("cpu-clock", 900_000_000, "f"), ("cpu-clock", 42_000_000, "f")]));
    sandbox.run("run report -i p").ok().prints("2 samples, 0.942 s of CPU time in 1.00 ms of wall time");
}

/// A pprof profile of one sample type, with one sample of this value in each function.
fn pprof(name: &str, unit: &str, samples: &[(&str, i64)]) -> Vec<u8> {
    let mut fields = vec![message(1, &[int(1, 1), int(2, 2)]), text(6, ""), text(6, name), text(6, unit)];
    for (id, (function, value)) in (1..).zip(samples) {
        fields.push(message(2, &[int(1, id), int(2, value.cast_unsigned())]));
        fields.push(message(4, &[int(1, id), message(4, &[int(1, id)])]));
        fields.push(message(5, &[int(1, id), int(2, id + 2)]));
        fields.push(text(6, function));
    }
    fields.concat()
}

#[test]
fn pprofs_values_keep_their_sign_and_their_unit() {
    let sandbox = Sandbox::new();
    sandbox.write("time", pprof("cpu", "s", &[("solve", 7)])).run("run report -i time").ok().prints("7.000 s");
    sandbox.write("heap", pprof("inuse_space", "bytes", &[("shrank", -5000), ("grew", 30)]));
    sandbox.run("run folded -i heap").ok().prints("shrank -5000\n").prints("grew 30\n");
}

#[test]
fn a_heap_profile_in_which_nothing_was_freed_has_both_leaked_and_allocated_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("heap", "heap profile: 5: 700 [5: 700] @ heap/2\n5: 700 [5: 700] @ 0x10 0x20\n");
    for (event, total) in [("space", 700), ("leaked", 700), ("allocated", 700), ("allocations", 5)] {
        let folded = sandbox.run(&format!("run folded --event {event} -i heap")).ok().out;
        assert_eq!(weight(&folded, ""), total, "{event}");
    }
}

#[test]
fn lost_events_come_with_a_remedy_and_many_inputs_do_not_flood_the_terminal() {
    let sandbox = Sandbox::new();
    let mut inputs = String::new();
    for number in 0..10 {
        sandbox
            .write(&number.to_string(), "# tracer: nop\nCPU:0 [LOST 5 EVENTS]\napp-1 [000] 1.000001: fan: speed=9\n");
        inputs += &format!(" -i {number}");
    }
    let run = |more: &str| sandbox.run(&format!("run report {more}{inputs}"));
    assert_eq!(run("").ends(0, "-v shows 6 more findings").err.matches("a larger buffer").count(), 4);
    assert_eq!(run("-v").ok().err.matches("a larger buffer").count(), 10);
}
