"""Writes JSON of about so many bytes to standard output, in the form of one profiler's."""

import json
import random
import sys
from collections.abc import Callable

START = 1_700_000_000_000_000
OPERATORS = ["add", "mul", "conv2d", "linear", "relu", "empty", "view", "transpose", "addmm", "copy_", "to"]


def pytorch(step: int) -> str:
    """An operator, its launch of a kernel, that kernel, and the flow between those."""
    time = START + 50 * step
    return f"""  {{
    "ph": "X", "cat": "cpu_op", "name": "aten::{OPERATORS[step % 11]}", "pid": 4242, "tid": 4242,
    "ts": {time}.123, "dur": 31.204,
    "args": {{
      "External id": {step},"Record function id": 0, "Concrete Inputs": ["", "", "1"],
      "Input type": ["float", "float", "Scalar"], "Input Dims": [[32, 64], [64], []], "Ev Idx": {step}
    }}
  }},
  {{
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 4242, "tid": 4242,
    "ts": {time + 5}.001, "dur": 8.5,
    "args": {{"External id": {step}, "cbid": 211, "correlation": {step}}}
  }},
  {{"ph": "s", "id": {step}, "pid": 4242, "tid": 4242, "ts": {time + 5}.001, "cat": "ac2g", "name": "ac2g"}},
  {{
    "ph": "X", "cat": "kernel", "name": "void at::native::elementwise_kernel<4, float>(int)", "pid": 0, "tid": 7,
    "ts": {time + 20}.5, "dur": 12.0,
    "args": {{
      "External id": {step}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {step},
      "registers per thread": 22, "shared memory": 0, "blocks per SM": 0.037037, "warps per SM": 0.148148,
      "grid": [4, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 0
    }}
  }},
  {{"ph": "f", "id": {step}, "pid": 0, "tid": 7, "ts": {time + 20}.5, "cat": "ac2g", "name": "ac2g", "bp": "e"}},
"""


def chrome(step: int) -> str:
    """A task with a call in it, on one of fifteen threads."""
    time = START + 50 * step
    task = f'"pid":{100 + step % 5},"tid":{100 + step % 15}'
    source = f'"src_file":"../../base/task/runner.cc","src_func":"Post{step % 50}"'
    call = f'{{"args":{{}},"cat":"v8","name":"v8.call{step % 9}"'
    return (
        f'{{"args":{{{source}}},"cat":"toplevel","dur":40,"name":"RunTask","ph":"X",{task},"ts":{time},"tts":{step}}},\n'
        f'{call},"ph":"B",{task},"ts":{time + 1},"tts":{step}}},\n'
        f'{call},"ph":"E",{task},"ts":{time + 9},"tts":{step}}},\n'
    )


def write_trace(events: Callable[[int], str], size: int) -> None:
    written = sys.stdout.write('{"traceEvents":[\n')
    step = 0
    while written < size:
        step += 1
        written += sys.stdout.write(events(step))
    sys.stdout.write("{}]}\n")


def write_v8(size: int) -> None:
    """A tree in which each node calls on from a recent one, and 25 samples for each node."""
    chance = random.Random(1)
    count = size // 400
    nodes: list[dict[str, object]] = [{"id": 0, "callFrame": {"functionName": "(root)", "url": ""}}]
    for node in range(1, count):
        function = chance.randrange(3000)
        url = f"file:///srv/app/node_modules/package{function % 90}/index.js"
        frame = {"functionName": f"handle{function}", "url": url, "lineNumber": function, "columnNumber": 2}
        parent = chance.randrange(node * 2 // 3, node)
        nodes.append({"id": node, "callFrame": frame, "parent": parent, "hitCount": 25})
    samples = [chance.randrange(1, count) for _ in range(25 * count)]
    deltas = [chance.randrange(900, 1100) for _ in samples]
    profile = {"nodes": nodes, "startTime": 1, "endTime": 1 + sum(deltas), "samples": samples, "timeDeltas": deltas}
    json.dump(profile, sys.stdout, separators=(",", ":"))


def main(form: str, size: str) -> None:
    if form == "v8":
        write_v8(int(size))
    else:
        write_trace({"pytorch": pytorch, "chrome": chrome}[form], int(size))


main(*sys.argv[1:])
