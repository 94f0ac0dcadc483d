"""Prints the percentage of a recording's user stacks that end at a root, judged alike for every profiler.

Usage: whole_stacks.py PERF_DATA|SAMPLY_JSON [THREAD_NAME]
A stripped FILE is named by FILE.unstripped, if that is there.
"""

import collections
import functools
import json
import pathlib
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

THREAD_STARTS = re.compile(r"_*(GI_*)?clone3?|runtime\.(goexit|mstart|rt0_go|clone|mcall|morestack)(\.abi0)?")
ENTRY_POINT_SIZE = 64
FIRST_KERNEL_ADDRESS = 1 << 63


class Outermost(NamedTuple):
    """The last frame of a sample's stack."""

    thread: str
    binary: str
    address: int


class Segment(NamedTuple):
    offset: int
    address: int


def output(*words: str) -> str:
    return subprocess.run(words, capture_output=True, check=False, encoding="utf-8", errors="replace").stdout


@functools.cache
def segments(binary: str) -> list[Segment]:
    loads = re.findall(r"LOAD +(\w+) (\w+)", output("readelf", "-lW", binary))
    return [Segment(int(offset, 16), int(address, 16)) for offset, address in loads] or [Segment(0, 0)]


@functools.cache
def is_root(binary: str, address: int) -> bool:
    entry = re.search(r"Entry point address: +(\w+)", output("readelf", "-h", binary))
    if not entry:
        return False
    named = binary + ".unstripped" if pathlib.Path(binary + ".unstripped").exists() else binary
    name = output("addr2line", "-fe", named, hex(address)).partition("\n")[0]
    return 0 <= address - int(entry[1], 16) < ENTRY_POINT_SIZE or bool(THREAD_STARTS.fullmatch(name))


def read_perf(path: str) -> Iterator[Outermost]:
    text = output("perf", "script", "-F", "comm,ip,dso", "--no-inline", "--max-stack", "8192", "-i", path)
    for sample in text.split("\n\n"):
        frames = [(int(offset, 16), binary) for offset, binary in re.findall(r"\n\t +(\w+) \((.*)\)", sample)]
        user = [(offset, binary) for offset, binary in frames if offset < FIRST_KERNEL_ADDRESS]
        if user:
            offset, binary = user[-1]
            segment = [segment for segment in segments(binary) if segment.offset <= offset][-1]
            yield Outermost(
                sample.strip().partition("\n")[0].strip(), binary, offset - segment.offset + segment.address
            )


def read_samply(path: str) -> Iterator[Outermost]:
    profile = json.loads(pathlib.Path(path).read_text(encoding="utf-8"))
    for thread in profile["threads"]:
        stacks = thread["stackTable"]
        outermost: list[int] = []
        for frame, prefix in zip(stacks["frame"], stacks["prefix"], strict=True):
            outermost.append(frame if prefix is None else outermost[prefix])
        # Its samples with no CPU time are those of waits.
        for stack, cpu_time in zip(thread["samples"]["stack"], thread["samples"]["threadCPUDelta"], strict=True):
            if stack is None or not cpu_time:
                continue
            frame = outermost[stack]
            resource = thread["funcTable"]["resource"][thread["frameTable"]["func"][frame]]
            binary = profile["libs"][thread["resourceTable"]["lib"][resource]]["path"] if resource >= 0 else ""
            if not binary.startswith("[kernel"):
                yield Outermost(
                    thread["name"], binary, thread["frameTable"]["address"][frame] + segments(binary)[0].address
                )


def main(path: str, thread: str | None = None) -> None:
    samples = read_samply(path) if path.endswith(".json") else read_perf(path)
    ends = collections.Counter(is_root(end.binary, end.address) for end in samples if thread in (None, end.thread))
    print(f"{100 * ends[True] / ends.total():.1f}%" if ends.total() else "no samples")


if __name__ == "__main__":
    main(*sys.argv[1:])
