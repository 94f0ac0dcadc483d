//! A flame graph's size is bounded, and its totals are not changed by that.

use crate::support::*;
use std::collections::BTreeMap;

struct Drawn {
    label: String,
    start: u64,
    weight: u64,
    y: u64,
}

fn boxes(svg: &str) -> Vec<Drawn> {
    let drawn = |line: &str| {
        let after = |start: &str, end: &str| Some(line.split_once(start)?.1.split_once(end)?.0.to_string());
        let number = |name: &str| after(&format!(" {name}=\""), "\"")?.parse().ok();
        Some(Drawn {
            label: after("<title>", " (")?,
            start: number("data-start")?,
            weight: number("data-weight")?,
            y: number("y")?,
        })
    };
    svg.lines().filter_map(drawn).collect()
}

/// Draws stacks whose every function has a name of its own, and checks each box against them.
fn draw(stacks: &[(Vec<String>, u64)], options: &str, most_bytes: usize) -> Vec<Drawn> {
    let folded: String = stacks.iter().map(|(frames, weight)| format!("{} {weight}\n", frames.join(";"))).collect();
    let ran = Sandbox::new().write("in", folded).run(&format!("run flamegraph -o - {options} -i in"));
    let svg = ran.ends(0, "boxes are merged").out;
    assert!(svg.len() < most_bytes, "{} bytes", svg.len());
    let mut totals = BTreeMap::<&str, u64>::new();
    let mut own = BTreeMap::<&str, u64>::new();
    for (frames, weight) in stacks {
        for frame in frames.iter().map(String::as_str).chain(["all"]) {
            *totals.entry(frame).or_default() += weight;
        }
        *own.entry(frames.last().unwrap()).or_default() += weight;
    }
    let drawn = boxes(&svg);
    let by_place: BTreeMap<(u64, u64), u64> = drawn.iter().map(|one| ((one.y, one.start), one.weight)).collect();
    for Drawn { label, start, weight, y } in &drawn {
        if !label.starts_with('[') {
            assert_eq!(*weight, totals[&**label], "{label}");
        }
        if !label.ends_with(" more]") {
            let above: u64 = by_place.range((y - 17, *start)..(y - 17, start + weight)).map(|(_, weight)| weight).sum();
            assert_eq!(above + own.get(&**label).unwrap_or(&0), *weight, "above {label}");
        }
    }
    drawn
}

#[test]
fn very_many_boxes_are_merged_and_the_wide_ones_are_kept() {
    let stack = |index: u64| {
        let own = (0..20).map(|depth| format!("f{index}_{depth}"));
        (["main".into(), format!("group{}", index % 7)].into_iter().chain(own).collect(), 1 + index % 3)
    };
    let mut stacks: Vec<_> = (0..6000).map(stack).collect();
    stacks.push((stack(7_000_000).0, 900));
    assert!(draw(&stacks, "", 5_000_000).iter().any(|drawn| drawn.label == "f7000000_19"));
    assert!(draw(&stacks, "--max-size 100K", 100 << 10).iter().any(|drawn| drawn.label == "f7000000_19"));
}

#[test]
fn deep_stacks_lose_their_middle_and_keep_their_innermost_function() {
    let stack = |index: u64| ((0..2000).map(|depth| format!("f{index}_{depth}")).collect(), 1 + index);
    let drawn = draw(&Vec::from_iter((0..100).map(stack)), "", 5_000_000);
    assert_eq!(drawn.iter().filter(|drawn| drawn.label.ends_with("_1999")).count(), 100);
    assert_eq!(drawn.iter().filter(|drawn| drawn.label == "[1976 frames]").count(), 100);
}

#[test]
fn callees_that_are_each_too_narrow_do_not_pass_for_their_callers_own_time() {
    let folded: String = (0..30_000).map(|index| format!("main;f{index} 1\n")).collect();
    let svg = Sandbox::new().write("in", folded).run("run flamegraph -o - -i in").ok().out;
    let drawn: Vec<_> = boxes(&svg).into_iter().map(|drawn| (drawn.label, drawn.weight)).collect();
    assert_eq!(drawn, ["all", "main", "[30000 more]"].map(|label| (label.to_string(), 30_000)));
}
