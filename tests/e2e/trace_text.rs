//! Trace text as people save and paste it.

use crate::support::{trace_text::*, *};

const JOB: Task = Task("job", 7, 7);

fn four_events() -> String {
    TraceText::default().run(0, JOB, 0, 5, 'S').run(0, JOB, 6, 9, 'S').text()
}

#[test]
fn pasted_lines_are_events_whatever_their_white_space() {
    let sandbox = Sandbox::new();
    let text = four_events();
    let page = format!("<html><script>\nvar linuxPerfData = \"\\\n{text}\";\n</script></html>\n");
    for pasted in [text.replace("\n ", "\n\t"), text.replace(' ', "\u{a0}"), page] {
        assert_eq!(sandbox.write("t", &pasted).report("-i t")["trace_events"], 4, "{pasted}");
    }
}

#[test]
fn a_line_that_is_not_understood_is_counted_and_an_input_of_only_those_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("t", four_events() + "what is this\n\tand this\n").run("run report -i t").ends(0, "2 lines");
    sandbox.write("t", "# tracer: nop\nwhat is this\n").run("run report -i t").ends(1, "cannot read t");
}

#[test]
fn a_reused_or_renamed_tid_keeps_each_names_time() {
    for first_ends_as in ['X', 'S'] {
        let mut trace = TraceText::default();
        trace.run(0, Task("first", 7, 7), 0, 300, first_ends_as).run(0, Task("second", 7, 7), 400, 402, 'X');
        let report = Sandbox::new().write("t", trace.text()).run("run waits --format json -i t").json();
        let rows = report["threads"].as_array().unwrap().iter();
        let times: Vec<_> = rows.map(|row| (row["comm"].as_str().unwrap(), number(&row["running_ns"]) / MS)).collect();
        assert_eq!(times, [("first", 300), ("second", 2)]);
    }
}

#[test]
fn a_function_graph_becomes_stacks_that_are_weighed_by_time() {
    let graph = "# tracer: function_graph
   7.000000 |   0)   cat-12    |               |  do_open() {
   7.000001 |   0)   cat-12    |   2.250 us    |    look_up();
   7.000004 |   0)   cat-12    |               |    check() {
   7.000005 |   0)   cat-12    | ! 100.500 us  |      wait_on_page();
   7.000106 |   0)   cat-12    | ! 102.000 us  |    }
   7.000110 |   0)   cat-12    | ! 110.000 us  |  }
";
    let folded = Sandbox::new().write("t", graph).run("run folded -i t").ok().out;
    let weights = ["do_open;check;wait_on_page ", "do_open;check", "do_open;look_up", "do_open"];
    assert_eq!(weights.map(|part| weight(&folded, part)), [100_500, 102_000, 2_250, 110_000], "{folded}");
}
