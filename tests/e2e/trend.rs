//! `trend`, on inputs whose steps are planted.

use crate::support::{totals::items, *};
use serde_json::json;

/// 200 profiles with 1% of noise and a few spikes. From the 121st on, `parse` makes a run 5% dearer.
fn history(sandbox: &Sandbox) -> String {
    let mut inputs = String::new();
    for number in 0..200u32 {
        let noise = 1.0 + 0.014 * f64::from(number * number).sin() + if number % 47 == 9 { 0.4 } else { 0.0 };
        let parse = if number < 120 { 20_000.0 } else { 25_000.0 };
        let stacks = format!("main;<parse|> {:.0}\nmain;draw {:.0}\n", parse * noise, 80_000.0 * noise);
        sandbox.write(&format!("{number}.folded"), stacks);
        inputs += &format!(" -i {number}.folded");
    }
    inputs
}

#[test]
fn one_step_among_200_inputs_is_found_with_its_function_in_every_format() {
    let sandbox = Sandbox::new();
    let inputs = history(&sandbox);
    let trend = |flags: &str| sandbox.run(&format!("run trend {flags} {inputs}"));
    let report = trend("--format json").json();
    let [step] = &Vec::from_iter(items(&report["steps"]))[..] else { panic!("{report}") };
    assert_eq!([&step["input"], &step["previous"]], ["120.folded", "119.folded"]);
    assert_eq!(Vec::from_iter(items(&step["functions"]).map(|function| &function["symbol"])), ["<parse|>"]);
    assert!((step["metrics"][0]["change_percent"].as_f64().unwrap() - 5.0).abs() < 0.3, "{step}");
    assert_eq!(items(&report["metrics"][0]["values"]).count(), 200);

    trend("").ok().prints("Step at 120.folded (input 121), after 119.folded").prints("in <parse|>, which went from");
    trend("--format markdown").ok().prints("- in `<parse\u{a6}>`, which");
    trend("--format svg").ok().prints("% at 120.folded</text>").prints("&lt;parse|&gt; went from");
    trend("--min-step 8%").ok().prints("no step of 8% or more");
    trend("--focus draw").ok().prints("no step");
}

#[test]
fn a_capture_whose_command_failed_is_left_out_and_is_no_step() {
    let sandbox = Sandbox::new();
    let mut inputs = String::new();
    for (number, (wall, status)) in [(500, 0), (501, 0), (3, 139), (499, 0), (900, 0), (901, 0)].into_iter().enumerate()
    {
        let run = json!({"wall_ns": wall * 1_000_000, "user_ns": 7, "system_ns": 0, "exit_status": status});
        let description =
            json!({"version": 1, "complete": true, "notes": {"command-status": status.to_string()}, "runs": [run]});
        sandbox.write(&format!("c{number}/capture.json"), description.to_string());
        inputs += &format!(" -i c{number}");
    }
    let report = sandbox.run(&format!("run trend --format json {inputs}")).ends(0, "c2 ended with status 139").json();
    assert_eq!(Vec::from_iter(items(&report["steps"]).map(|step| &step["input"])), ["c4"]);
    assert!(report["metrics"][0]["values"][2].is_null() && report["left_out"][0]["input"] == "c2", "{report}");
    sandbox.run(&format!("run trend --metric cycles {inputs}")).ends(1, "no input has a `cycles`");
    sandbox.run("run trend -i c0").ok().prints("no step");
    sandbox.run("run trend -i c0 -i -").ends(2, "none can be a pipe");
    sandbox.run("run trend -i c0 -i absent").ends(1, "cannot read absent");
}
