"""Compare the heap profiles that tracehost reads in traces with those of Perfetto's trace processor.

Usage: heap_agreement.py TRACE...

Prints what agreement.py does. The trace processor has each dump's increases, from which SQL makes our events.
"""

import json
import subprocess
import sys

from agreement import print_differences

THEIR_VIEWS = """
create perfetto table paths as with recursive path(id, text) as (
  select site.id, frame.name from stack_profile_callsite site join stack_profile_frame frame on frame.id = frame_id
  where parent_id is null
  union all
  select site.id, iif(frame.name = 'malloc', text, text || ';' || frame.name)
  from path join stack_profile_callsite site on parent_id = path.id
  join stack_profile_frame frame on frame.id = frame_id)
select * from path;
create perfetto table changes as
  select pid, iif(heap_name = 'unknown', 'libc.malloc', heap_name) as heap, text as stack, ts, size, count
  from heap_profile_allocation join process using (upid) join paths on paths.id = callsite_id;
create perfetto table native as select * from changes where heap != 'com.android.art';
create perfetto table live as
  select distinct pid, heap, ts, sum(size) over (partition by pid, heap order by ts) as bytes from native;
"""
THEIRS = {
    "allocated": "select pid, heap, stack, ts, sum(size) from changes where size > 0 group by 1, 2, 3, 4",
    "allocations": "select pid, heap, stack, ts, sum(count) from changes where count > 0 group by 1, 2, 3, 4",
    "leaked": "select pid, heap, stack, sum(size) from native group by 1, 2, 3 having sum(size) != 0",
    "peak": """select pid, heap, stack, sum(size) from native where ts <= (
        select ts from live where live.pid = native.pid and live.heap = native.heap order by bytes desc, ts limit 1)
        group by 1, 2, 3 having sum(size) != 0""",
    "live": "select distinct pid, ts, sum(size) over (partition by pid order by ts) from native",
}
OURS = """
with heap as (select event, pid, value as heap, stack_text(stack_id, ';') as stack, time_ns, period
  from samples join labels using (capture, labels_id) where key = 'heap')
select event as kind, json_array(pid, heap, stack, time_ns, sum(period)) as row from heap
  where event in ('allocated', 'allocations') group by event, pid, heap, stack, time_ns
union all select event, json_array(pid, heap, stack, sum(period)) from heap
  where event in ('leaked', 'peak') group by event, pid, heap, stack
union all select 'live', json_array(pid, time_ns, cast(value as integer)) from counters where name = 'heap live'
"""


def our_tables(trace):
    words = ["tracehost", "run", "query", OURS, "--format", "json", "-q", "-i", trace]
    rows = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    return {name: [json.loads(row["row"]) for row in rows if row["kind"] == name] for name in THEIRS}


if __name__ == "__main__":
    print_differences(sys.argv[1:], THEIR_VIEWS, THEIRS, our_tables)
