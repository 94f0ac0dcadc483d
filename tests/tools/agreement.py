"""Compare what tracehost reads in traces with what Perfetto's trace processor does, table by table.

Usage: agreement.py TRACE...

Prints JSON: for each trace and table, the number of the trace processor's rows, and the rows that only one side has.
"""

import base64
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import browser
import duckdb

# A page takes seconds to draw a trace, and keeps querying its trace processor. So a second one is given each trace.
NEW_ENGINE = "new window.app.trace.engine.engine.constructor('agreement')"
LOAD = """async (engine, text) => {
  await engine.resetTraceProcessor({ ingestFtraceInRawTable: true, ftraceDropUntilAllCpusValid: true });
  await engine.parse(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)));
  await engine.notifyEof();
}"""

THEIR_VIEWS = """
include perfetto module android.startup.time_to_display;
select run_metric('android/android_frame_timeline_metric.sql');
create view owners as
  select id, tid, thread_pid as pid, thread_name, null as cpu from
    (select track.id, tid, pid as thread_pid,
      ifnull(thread.name, iif(tid = pid, process.name, null)) as thread_name from
      (select id, utid from thread_track union select id, utid from thread_counter_track) as track
      join thread using (utid) left join process using (upid))
  union all select track.id, null, pid, null, null from
    (select id, upid from process_track union select id, upid from process_counter_track) as track
    join process using (upid)
  union all select id, null, null, null, cpu from cpu_counter_track;
"""
THEIRS = {
    "runs": "select ts, dur, cpu, tid from sched join thread using (utid) where tid != 0",
    "threads": "select distinct tid, pid, thread_name from slice join owners on owners.id = track_id where tid > 0",
    "slices": "select ts, dur, trim(ifnull(name, '')), pid, tid from slice left join owners on owners.id = track_id",
    "arguments": """select ts, substr(key, 7), display_value from slice join args using (arg_set_id)
        where key glob 'debug.*' and value_type in ('int', 'string')""",
    "flows": """select a.ts, trim(a.name), b.ts, trim(b.name) from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in""",
    "counters": """select ts, replace(name, 'Cpu ' || ifnull(cpu, '') || ' ', ''), ifnull(tid, pid), cpu,
        iif(name = 'cpuidle' and value = 0xffffffff, -1, value) from counter
        join counter_track on counter_track.id = track_id left join owners on owners.id = track_id""",
    "startups": "select ts, dur, package, startup_type from android_startups",
    # Perfetto counts from the start of a start-up, and Macrobenchmark from its intent.
    "displays": """select ts, time_to_initial_display - wait, time_to_full_display - wait from
        (select *, ifnull((select min(s.ts) - a.ts from slice s where s.name glob '*IntentStarted'
          and s.ts between a.ts and a.ts_end), 0) as wait from android_startups a)
        join android_startup_time_to_display using (startup_id)""",
    "frames": """select pid, ifnull(process_name, '<...>'), total_frames, missed_frames, missed_app_frames,
        missed_sf_frames, dropped_frames from android_frame_timeline_metric_per_process join process using (upid)""",
}

OUR_VIEWS = """
create view named as select
  * replace (regexp_replace(name, '^(Expected frame|Janky frame|Frame) (-?\\d+)$', '\\2') as name),
  slice_id in (select slice_id from arguments where key = 'unfinished') as is_unfinished
  from slices where kind != 'sched';
"""
OURS = {
    "runs": """select start_ns, if(is_last, -1, duration_ns), cpu, tid from
        (select *, start_ns = max(start_ns) over (partition by cpu) as is_last from slices where kind = 'sched')
        where tid != 0""",
    "threads": "select distinct tid, pid, nullif(comm, '<...>') from named where kind = 'thread' and tid > 0",
    "slices": """select start_ns, if(is_unfinished, -1, duration_ns), name, pid, if(kind = 'thread', tid, null)
        from named""",
    "arguments": """select start_ns, key, ifnull(text_value, int_value::text) as value
        from named join arguments using (slice_id)
        where name not like 'binder %' and track not like '% Timeline' and value notnull""",
    "flows": """select a.start_ns, a.name, b.start_ns, b.name from flows
        join named a on a.slice_id = from_slice_id join named b on b.slice_id = to_slice_id""",
    "counters": "select time_ns, name, ifnull(tid, pid), cpu, value from counters",
}
FROM_METRICS = {
    "startups": ("startups", "start_ns duration_ns package type"),
    "displays": ("startups", "start_ns initial_display_ns full_display_ns"),
    "frames": ("frames", "pid process frames janky app_late surfaceflinger_late dropped"),
}


def our_tables(trace):
    with tempfile.TemporaryDirectory() as folder:
        words = ["tracehost", "run", "android-metrics", "--format", "json", "+", "parquet", "-o", f"{folder}/tables"]
        metrics = json.loads(subprocess.run([*words, "-i", trace], stdout=subprocess.PIPE, check=True).stdout)
        database = duckdb.connect()
        for name in ("slices", "arguments", "flows", "counters"):
            database.read_parquet(f"{folder}/tables/{name}.parquet").create(name)
        database.execute(OUR_VIEWS)
        tables = {name: database.sql(query).fetchall() for name, query in OURS.items()}
    # The trace processor's metric has only the frames of the frame timeline.
    if metrics["frames_source"] != "frame timeline":
        metrics["frames"] = []
    for name, (key, columns) in FROM_METRICS.items():
        tables[name] = [[row[column] for column in columns.split()] for row in metrics[key]]
    return tables


def compare(theirs, ours):
    theirs, ours = Counter(map(tuple, theirs)), Counter(map(tuple, ours))
    return {"rows": theirs.total(), "missing": list(theirs - ours), "extra": list(ours - theirs)}


def print_differences(names, their_views, their_queries, read_ours):
    traces = [Path(name).resolve() for name in names]
    results = {}
    with browser.new_page() as page:
        browser.perfetto(page, traces[0])
        engine = page.evaluate_handle(NEW_ENGINE)
        for name, trace in zip(names, traces, strict=True):
            engine.evaluate(LOAD, base64.b64encode(trace.read_bytes()).decode())
            browser.ask_trace_processor(engine, their_views)
            theirs = {table: browser.ask_trace_processor(engine, query) for table, query in their_queries.items()}
            ours = read_ours(trace)
            results[name] = {table: compare(theirs[table], ours[table]) for table in theirs}
    print(json.dumps(results))


if __name__ == "__main__":
    print_differences(sys.argv[1:], THEIR_VIEWS, THEIRS, our_tables)
