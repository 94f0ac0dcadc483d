use crate::{
    EXAMPLE,
    page::in_browsers,
    support::{hostile::*, *},
};
use serde_json::{Value, json};

/// Two nested slices, an async one, three counter values, a wake-up, a run, and an event that is none of those.
const TRACE: &str = "# tracer: nop
  <idle>-0  (-----) [000] d..2 5.000000: sched_waking: comm=app pid=42 prio=120 target_cpu=000
  <idle>-0  (-----) [000] d..2 5.000100: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=app next_pid=42 next_prio=120
  app-42 (   40) [000] ...1 5.000200: tracing_mark_write: B|40|frame <\"&
  app-42 (   40) [000] ...1 5.000300: tracing_mark_write: B|40|draw
  app-42 (   40) [000] ...1 5.000350: tracing_mark_write: S|40|load|7
  app-42 (   40) [000] ...1 5.000400: tracing_mark_write: E|40
  app-42 (   40) [000] ...1 5.000500: tracing_mark_write: C|40|queue|3
  app-42 (   40) [000] ...1 5.000600: tracing_mark_write: E|40
  app-42 (   40) [000] ...1 5.000650: tracing_mark_write: F|40|load|7
  app-42 (   40) [000] ...1 5.000700: cpu_frequency: state=1800000 cpu_id=0
  app-42 (   40) [000] ...1 5.000750: cpu_idle: state=1 cpu_id=1
  app-42 (   40) [000] ...1 5.000800: acme_fan: speed=9
  app-42 (   40) [000] d..2 5.001100: sched_switch: prev_comm=app prev_pid=42 prev_prio=120 prev_state=D ==> next_comm=swapper/0 next_pid=0 next_prio=120
";
const ERRORS: &str = "select name from stats where severity in ('error', 'data_loss') and value > 0";

pub fn browse(sandbox: &Sandbox, words: &[&str]) -> Value {
    Running::start(sandbox.program("python3").arg(root().join("tests/tools/browser.py")).args(words)).finish().json()
}

/// A sandbox with the example exported as `out`, its number of samples, and how many of them are `tokenize`'s own.
fn exported(exporter: &str) -> (Sandbox, u64, u64) {
    let sandbox = Sandbox::new();
    let report = sandbox.report(&format!("--sort symbol + {exporter} -o out {EXAMPLE}"));
    let row = report["events"][0]["rows"].as_array().unwrap().iter().find(|row| row["symbol"] == "tokenize").unwrap();
    (sandbox, number(&report["samples"]), number(&row["samples"]))
}

#[test]
fn perfettos_trace_processor_has_every_sample_inside_a_run_of_its_thread() {
    let (sandbox, samples, own) = exported("perfetto");
    let leaves = "select count(*), sum(f.name = 'tokenize') from perf_sample s
        join stack_profile_callsite c on c.id = s.callsite_id join stack_profile_frame f on f.id = c.frame_id";
    let inside = "select count(*), count(s.ts) from perf_sample p
        left join sched s on s.utid = p.utid and p.ts between s.ts and s.ts + s.dur
        where p.ts between (select min(ts) from sched) and (select max(ts) from sched)";
    let seen = browse(&sandbox, &["perfetto", "out", ERRORS, leaves, inside]);
    assert_eq!((&seen[0], &seen[1]), (&json!([]), &json!([[samples, own]])));
    assert!(number(&seen[2][0][0]) > 100 && seen[2][0][0] == seen[2][0][1], "{seen}");
}

#[test]
fn perfettos_trace_processor_imports_a_timeline_whole_from_both_formats() {
    for exporter in ["perfetto", "chrome-json"] {
        let sandbox = Sandbox::new();
        sandbox.write("t", TRACE).run(&format!("run {exporter} -i t -o timeline")).ok();
        let queries = [
            ERRORS,
            "select name, dur, depth from slice where name in ('frame <\"&', 'draw', 'load') order by ts",
            "select value from counter order by ts",
            "select ts from (select ts, name from ftrace_event union all select ts, name from slice) where name = 'acme_fan'",
            "select state, dur from thread_state join thread using (utid) where tid = 42 order by ts",
        ];
        let seen = browse(&sandbox, &[&["perfetto", "timeline"][..], &queries].concat());
        let slices = json!([["frame <\"&", 400_000, 0], ["draw", 100_000, 1], ["load", 300_000, 0]]);
        let expected = [json!([]), slices, json!([[3], [1_800_000], [1]]), json!([[5_000_800_000u64]])];
        assert_eq!(seen.as_array().unwrap()[..4], expected, "{exporter}");
        let states = json!([["R", 100_000], ["Running", 1_000_000], ["D", -1]]);
        assert!(exporter != "perfetto" || seen[4] == states, "{seen}");
    }
}

#[test]
fn go_reads_the_pprof_file_with_its_mappings_inlined_lines_and_labels() {
    let (sandbox, samples, own) = exported("pprof");
    let pprof = |flags: &str| sandbox.sh(&format!("go tool pprof -symbolize=none -sample_index=0 {flags} out"));
    let top = pprof("-top").prints(&format!("of {samples} total")).prints("measure (inline)").out;
    assert!(
        top.lines().any(|line| line.ends_with(" tokenize") && line.trim().starts_with(&format!("{own} "))),
        "{top}"
    );
    let id = std::fs::read_to_string(root().join("examples/capture/binary_cache/build_id_list")).unwrap();
    pprof("-raw").prints(&format!("/opt/demo {}", &id[2..42])).prints("demo.c:");
    pprof("-tags").prints("demo");
}

/// The self weight that speedscope shows for `tokenize` in the sandbox's `out`.
fn in_speedscope(sandbox: &Sandbox, file: &str) -> Value {
    let rows = browse(sandbox.write(file, sandbox.bytes("out")), &["speedscope", file]);
    rows.as_array().unwrap().iter().find(|row| row[4] == "tokenize").unwrap()[2].clone()
}

#[test]
fn speedscope_shows_each_functions_own_samples() {
    let (sandbox, _, own) = exported("speedscope");
    assert_eq!(in_speedscope(&sandbox, "p.speedscope.json"), own.to_string());
}

/// Perfetto passes over these. speedscope ignores their weights, and draws each until the next.
#[test]
fn trace_event_json_has_every_sample_and_speedscope_reads_them() {
    let (sandbox, count, own) = exported("chrome-json");
    let file = sandbox.json("out");
    let samples = file["samples"].as_array().unwrap();
    let is_own = |sample: &Value| file["stackFrames"][sample["sf"].as_str().unwrap()]["name"] == "tokenize";
    assert_eq!(samples.len() as u64, count);
    assert_eq!(samples.iter().filter(|sample| is_own(sample)).count() as u64, own);
    let time = |sample: &Value| sample["ts"].as_f64().unwrap();
    let drawn: f64 =
        samples.windows(2).filter(|pair| is_own(&pair[0])).map(|pair| time(&pair[1]) - time(&pair[0])).sum();
    assert_eq!(in_speedscope(&sandbox, "p.json"), format!("{:.2}ms", drawn / 1000.0));
}

/// `sh` becomes `cat` within its first run, and an event of that run is still the shell's.
const RENAMED: &str = "# tracer: nop
  <idle>-0 (-----) [000] d..2 5.000100: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=sh next_pid=42 next_prio=120
  sh-42 (   42) [000] ...1 5.000200: acme_fan: speed=9
  sh-42 (   42) [000] ...1 5.000300: task_rename: pid=42 oldcomm=sh newcomm=cat oom_score_adj=0
  cat-42 (   42) [000] d..2 5.001100: sched_switch: prev_comm=cat prev_pid=42 prev_prio=120 prev_state=S ==> next_comm=swapper/0 next_pid=0 next_prio=120
";

#[test]
fn a_thread_that_was_renamed_has_its_last_name_in_every_viewer() {
    let sandbox = Sandbox::new();
    sandbox.write("t", RENAMED).run("run perfetto -o p + chrome-json -o j + firefox -o f.json.gz -i t").ok();
    for exported in ["p", "j"] {
        let names = browse(&sandbox, &["perfetto", exported, "select name from thread where tid = 42"]);
        assert_eq!(names, json!([[["cat"]]]), "{exported}");
    }
    let name = sandbox.sh(r#"zcat -f f.json.gz | jq -r '.threads[] | select(.tid == "42") | .name'"#).out;
    assert_eq!(name, "cat\n");
}

#[test]
fn the_trace_processor_and_duckdb_get_typed_arguments_and_flows() {
    let arguments = json!({"count": -3, "ratio": 0.25, "is_cached": true, "file": "12"});
    let trace = json!([
        {"ph": "X", "pid": 1, "tid": 1, "name": "post", "ts": 50, "dur": 10, "args": arguments},
        {"ph": "s", "pid": 1, "tid": 1, "name": "task", "cat": "c", "id": 4, "ts": 55},
        {"ph": "X", "pid": 1, "tid": 2, "name": "run", "ts": 70, "dur": 10},
        {"ph": "f", "pid": 1, "tid": 2, "name": "task", "cat": "c", "id": 4, "ts": 75, "bp": "e"},
    ]);
    let sandbox = Sandbox::new();
    sandbox.write("t", trace.to_string()).run("run perfetto -o p + chrome-json -o j + parquet -o tables -i t").ok();
    let types = "select substr(key, instr(key, '.') + 1) as k, value_type, display_value from slice
        join args using (arg_set_id) where name = 'post' and (key glob 'args.*' or key glob 'debug.*') order by k";
    let flows = "select a.name, b.name from flow join slice a on a.id = slice_out join slice b on b.id = slice_in";
    let original = browse(&sandbox, &["perfetto", "t", ERRORS, types, flows]);
    assert!(original[1].as_array().unwrap().len() == 4 && original[2] == json!([["post", "run"]]), "{original}");
    for exported in ["p", "j"] {
        assert_eq!(browse(&sandbox, &["perfetto", exported, ERRORS, types, flows]), original, "{exported}");
    }
    let duckdb = |query: &str| {
        sandbox.write("query.sql", query);
        sandbox.sh("cd tables; python3 -c \"import duckdb; print(duckdb.sql(open('../query.sql').read()).fetchall())\"")
    };
    duckdb("select max(int_value), max(real_value), max(bool_value), max(text_value) from 'arguments.parquet'")
        .prints("[(-3, 0.25, True, '12')]");
    duckdb(
        "select a.name, b.name from 'flows.parquet' join 'slices.parquet' a on a.slice_id = from_slice_id
         join 'slices.parquet' b on b.slice_id = to_slice_id",
    )
    .prints("[('post', 'run')]");
}

#[test]
fn duckdb_and_pyarrow_read_a_folder_of_captures_with_the_query_in_the_docs() {
    let (sandbox, samples, own) = exported("parquet");
    write_hostile(&sandbox);
    sandbox
        .write("t", TRACE)
        .sh("mkdir fleet; mv out fleet/a; tracehost run parquet -i hostile.data --symfs . -o fleet/b
         tracehost run parquet -i t -o fleet/c");
    sandbox.write("query.sql", documented_queries().last().unwrap());
    let python =
        |code: &str| sandbox.sh(&format!("python3 -c \"import duckdb, glob, pyarrow.dataset as d; print({code})\""));
    let views = "[duckdb.read_parquet(f'fleet/*/{name}.parquet').create_view(name) for name in ('samples', 'frames')]";
    python(&format!("{views} and duckdb.sql(open('query.sql').read()).fetchall()"))
        .prints(&format!("'tokenize', {})", own * 2_000_000))
        .prints("</script>");
    python("duckdb.sql('select tid, state, duration_ns from read_parquet(?)', params=['fleet/c/waits.parquet']).fetchall()")
        .prints("(42, 'runnable', 100000)");
    python("d.dataset(glob.glob('fleet/*/samples.parquet')).to_table().num_rows")
        .prints(&format!("{}\n", samples + 15));
    python("d.dataset('fleet/c/counters.parquet').to_table()['value'].to_pylist()").prints("[3.0, 1800000.0, 1.0]");
    python("d.dataset('fleet/c/fields.parquet').to_table(['key', 'int_value']).to_pylist()")
        .prints("{'key': 'speed', 'int_value': 9}");
    python("d.dataset('fleet/c/slices.parquet').to_table()['name'].to_pylist()").prints("'draw', 'load'");
}

#[test]
fn the_flame_graph_zooms_and_searches_in_a_browser() {
    let (sandbox, samples, own) = exported("flamegraph");
    let seen = browse(sandbox.write("out.svg", sandbox.bytes("out")), &["flamegraph", "out.svg", "tokenize"]);
    assert!(seen["widths"][0] != "100%" && seen["widths"][1] == "100%", "{seen}");
    assert_eq!(seen["matched"], format!("Matched: {:.1}%", 100.0 * own as f64 / samples as f64));
}

#[test]
fn hostile_names_are_shown_and_not_run_by_a_browser() {
    let sandbox = Sandbox::new();
    write_hostile(&sandbox);
    sandbox.run("run html -o h.html + flamegraph -o h.svg -i hostile.data --symfs .").ok();
    for seen in in_browsers(&sandbox, "profiles.is_laid_out h.html 'Flame graph' 'Call tree'") {
        assert_ne!(seen["title"], "owned");
    }
    for seen in in_browsers(&sandbox, "profiles.table h.html '#view=functions' functions") {
        assert!(seen["rows"].to_string().contains("</script>document"), "{seen}");
    }
    assert_eq!(browse(&sandbox, &["flamegraph", "h.svg", "</script>"])["matched"], "Matched: 13.3%");
}
