"""Write Perfetto traces as heapprofd does, with Perfetto's own schema.

Usage: heap_trace.py random SEED...
           SEED.pftrace, of made-up processes. The seed also chooses the version of Android.
       heap_trace.py leak FILE PATH BUILD_ID ADDRESS
           Process 7 holds 8,192 bytes that it allocated at ADDRESS, in the binary that the device has at PATH.
"""

import itertools
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

ART = "com.android.art"
MALLOC = "libc.malloc"
MONOTONIC_COARSE, BOOTTIME = 4, 6
SECOND = 1_000_000_000
# How far the boot clock is ahead.
ASLEEP = 500 * SECOND
INTERVAL = 4096
DUMPS = 12
SAMPLES_IN_PACKET = 5


@dataclass(frozen=True)
class Frame:
    function: str
    path: str = "/system/lib64/libapp.so"
    build_id: bytes = b"\x01" * 20
    address: int = 0


@dataclass
class Site:
    """A call stack, outermost first, and its totals."""

    id: int
    frames: tuple
    allocated: int = 0
    freed: int = 0
    samples: int = 0
    live: list = field(default_factory=list)
    is_dead: bool = False


class Writer:
    def __init__(self, android):
        self.android = android
        self.trace = Trace()
        self.indices = itertools.count()
        self.ids = {}
        self.written = set()
        clocks = self.trace.packet.add(trusted_packet_sequence_id=1).clock_snapshot.clocks
        clocks.add(clock_id=MONOTONIC_COARSE, timestamp=SECOND)
        clocks.add(clock_id=BOOTTIME, timestamp=SECOND + ASLEEP)
        source = self.trace.packet.add(trusted_packet_sequence_id=1).trace_config.data_sources.add().config
        source.name = "android.heapprofd"
        source.heapprofd_config.sampling_interval_bytes = INTERVAL
        self.config = source.heapprofd_config
        self.trace.packet.add(trusted_packet_sequence_id=2, sequence_flags=1)

    def packet(self, time):
        packet = self.trace.packet.add(trusted_packet_sequence_id=2, timestamp=time + ASLEEP)
        packet.profile_packet.index = next(self.indices)
        return packet

    def intern(self, packet, table, key, fill):
        """Give the id of an entry, which `fill` describes if it has not been written."""
        if self.android == 10:
            table = table if table in ("mappings", "frames") else "strings"
        iid = self.ids.setdefault((table, key), len(self.ids) + 1)
        if iid not in self.written:
            self.written.add(iid)
            fields = fill()
            getattr(self.tables(packet), table).add(iid=iid, **fields)
        return iid

    def tables(self, packet):
        return packet.profile_packet if self.android == 10 else packet.interned_data

    def frame(self, packet, frame):
        def string(table, text):
            return self.intern(packet, table, text, lambda: {"str": text})

        def mapping():
            parts = [string("mapping_paths", part.encode()) for part in frame.path.split("/") if part]
            exact = {} if self.android == 10 else {"exact_offset": 0}
            return {"build_id": string("build_ids", frame.build_id), "path_string_ids": parts, **exact}

        def fields():
            return {
                "function_name_id": string("function_names", frame.function.encode()),
                "mapping_id": self.intern(packet, "mappings", frame.path, mapping),
                "rel_pc": frame.address,
            }

        return self.intern(packet, "frames", frame, fields)

    def dump(self, pid, heap, time, sites):
        """The samples come first, then the stacks that are new, and then a packet that ends the dump."""
        header = {"pid": pid, "timestamp": time}
        if self.android >= 12:
            header |= {"heap_name": heap, "sampling_interval_bytes": INTERVAL, "orig_sampling_interval_bytes": INTERVAL}
        for start in range(0, len(sites), SAMPLES_IN_PACKET):
            profile = self.packet(time).profile_packet
            profile.continued = True
            samples = profile.process_dumps.add(**header).samples
            for site in sites[start : start + SAMPLES_IN_PACKET]:
                totals = {"self_allocated": site.allocated, "self_freed": site.freed, "alloc_count": site.samples}
                samples.add(callstack_id=site.id, free_count=site.samples - len(site.live), **totals)
        if self.android == 10:
            self.written.clear()
        packet = self.packet(time)
        packet.profile_packet.continued = True
        for site in sites:
            if ("callstack", site.id) not in self.written:
                self.written.add(("callstack", site.id))
                frames = [self.frame(packet, frame) for frame in site.frames]
                self.tables(packet).callstacks.add(iid=site.id, frame_ids=frames)
        self.packet(time)

    def save(self, name):
        Path(name).write_bytes(self.trace.SerializeToString())


def random_stack(chance, heap):
    numbers = [chance.randrange(4) for _ in range(chance.randint(1, 3))]
    if heap == ART:
        return tuple(Frame(f"shop.Cart.add{number}", "/memfd:jit-cache", b"", number) for number in numbers)
    return (*(Frame(f"step{number}", address=64 * number) for number in numbers), Frame("malloc", "/lib/libc.so", b"c"))


def act(chance, heap, sites, ids):
    """What happens between two dumps. heapprofd forgets a stack that held nothing in the last one, and stayed idle."""
    for site in sites.values():
        site.is_dead = not site.live
    for _ in range(chance.randint(1, 25)):
        frames = random_stack(chance, heap)
        site = sites.setdefault(frames, Site(next(ids), frames))
        size = chance.choice([INTERVAL, 2 * INTERVAL, chance.randrange(INTERVAL, 1 << 20)])
        site.is_dead = False
        site.live.append(size)
        site.allocated += size
        site.samples += 1
    for site in list(sites.values()):
        while site.live and chance.random() < 0.45:
            site.freed += site.live.pop(chance.randrange(len(site.live)))
        if site.is_dead:
            del sites[site.frames]


def write_random(seed):
    chance = random.Random(seed)
    writer = Writer(android=10 + seed % 3)
    names = [MALLOC, ART] if writer.android >= 12 else [MALLOC]
    heaps = {(pid, name): {} for pid in (70, 80) for name in names}
    ids = itertools.count(1)
    for number in range(DUMPS):
        for (pid, heap), sites in heaps.items():
            act(chance, heap, sites, ids)
            writer.dump(pid, heap, (2 + number) * SECOND + pid, list(sites.values()))
    writer.save(f"{seed}.pftrace")


def write_leak(file, path, build_id, address):
    writer = Writer(android=12)
    writer.config.process_cmdline.append("app")
    frames = (Frame("on_device", path, bytes.fromhex(build_id), int(address, 16)), Frame("malloc", "/libc.so", b"c"))
    writer.dump(7, MALLOC, 2 * SECOND, [Site(1, frames, allocated=8192, samples=2, live=[4096, 4096])])
    writer.save(file)


if __name__ == "__main__":
    if sys.argv[1] == "leak":
        write_leak(*sys.argv[2:])
    else:
        for word in sys.argv[2:]:
            write_random(int(word))
