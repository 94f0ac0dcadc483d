"""Write the Perfetto trace of a made-up phone, for each seed, as SEED.pftrace.

Usage: random_trace.py SEED...

The seed also chooses the version of Android, the encoding of scheduling, and whether the ring buffer has wrapped.
"""

import itertools
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TracePacket

CPUS = 4
STEPS = 700
CLONE_THREAD = 0x10000
RUNNABLE, SLEEPING, DISK, DEAD = 0, 1, 2, 16
BC_TRANSACTION, BR_DEAD_REPLY = 0x40406300, 0x7205
# The jank types that the trace processor of the tests knows.
JANK_TYPES = [1 << bit for bit in range(1, 11)]


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(fields):
    """Encode a message that Perfetto's Python package has no class for. Its keys are the fields' numbers."""
    encoded = b""
    for number, value in fields.items():
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            content = encode(value) if isinstance(value, dict) else value
            encoded += varint(number << 3 | 2) + varint(len(content)) + content
    return encoded


@dataclass(eq=False)
class Thread:
    pid: int
    tid: int
    name: str
    depth: int = 0


@dataclass
class Process:
    name: str
    threads: list
    open_async: list = field(default_factory=list)


IDLE = Thread(0, 0, "swapper")


class Phone:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sdk = (28, 31, 34)[seed % 3]
        self.is_compact = seed % 2 == 0
        self.has_wrapped = seed % 4 >= 2
        self.now = 10**12
        self.ids = itertools.count(1)
        self.running = [IDLE] * CPUS
        self.events = [[] for _ in range(CPUS)]
        # Each with its time. Those of the first list have a buffer of their own, which never wraps.
        self.descriptions, self.packets = [], []
        self.describe(system_info={"utsname": {"sysname": "Linux", "release": "6.1"}, "android_sdk_version": self.sdk})
        self.system = self.list_process("system_server", 500, ["android.display"])
        self.compositor = self.list_process("/system/bin/surfaceflinger", 400, ["composer"])
        self.apps = [self.list_process(f"org.example.app{pid}", pid, ["RenderThread", "pool"]) for pid in (700, 800)]
        self.describe_tracks()

    def tick(self):
        self.now += self.random.randint(1_000, 900_000)
        return self.now

    def describe(self, **fields):
        self.descriptions.append(TracePacket(timestamp=self.tick(), trusted_packet_sequence_id=2, **fields))

    def list_process(self, name, pid, others):
        threads = [Thread(pid, pid + index, comm) for index, comm in enumerate([name[-15:], *others])]
        listed = [{"tid": thread.tid, "tgid": pid, "name": thread.name} for thread in threads]
        self.describe(process_tree={"processes": [{"pid": pid, "ppid": 1, "cmdline": [name]}], "threads": listed})
        return Process(name, threads)

    # The kernel.

    def switch(self, cpu, thread, state):
        old = self.running[cpu]
        self.running[cpu] = thread
        sides = {"prev_comm": old.name, "prev_pid": old.tid, "next_comm": thread.name, "next_pid": thread.tid}
        fields = {**sides, "prev_prio": 120, "next_prio": 120, "prev_state": state}
        self.events[cpu].append({"timestamp": self.tick(), "pid": old.tid, "sched_switch": fields})

    def cpu_of(self, thread):
        """Put a thread on a CPU, unless it has one."""
        if thread not in self.running:
            self.switch(self.random.randrange(CPUS), thread, self.random.choice([RUNNABLE, SLEEPING, DISK]))
        return self.running.index(thread)

    def emit(self, thread, **event):
        self.events[self.cpu_of(thread)].append({"timestamp": self.tick(), "pid": thread.tid, **event})

    def any_process(self):
        return self.random.choice([self.system, self.compositor, *self.apps])

    def any_thread(self):
        return self.random.choice(self.any_process().threads)

    def schedule(self):
        cpu = self.random.randrange(CPUS)
        if self.running[cpu] is not IDLE:
            self.switch(cpu, IDLE, SLEEPING)
        woken = self.any_thread()
        self.emit(self.any_thread(), sched_waking={"comm": woken.name, "pid": woken.tid, "prio": 120, "target_cpu": 0})

    def change_cpu(self):
        cpu, value = self.random.randrange(CPUS), self.random.randint(1, 30) * 100_000
        changes = [
            {"cpu_frequency": {"cpu_id": cpu, "state": value}},
            {"cpu_idle": {"cpu_id": cpu, "state": self.random.choice([0, 1, 0xFFFFFFFF])}},
            {"cpu_frequency_limits": {"cpu_id": cpu, "min_freq": value, "max_freq": 2 * value}},
        ]
        self.emit(self.any_thread(), **self.random.choice(changes))

    def reuse_pid(self):
        """End an app, and give its ids to another."""
        old = self.apps.pop(self.random.randrange(len(self.apps)))
        parent = self.system.threads[0]
        for thread in reversed(old.threads):
            self.switch(self.cpu_of(thread), IDLE, DEAD)
            self.emit(parent, sched_process_free={"comm": thread.name, "pid": thread.tid})
        pid = old.threads[0].pid
        self.emit(parent, task_newtask={"pid": pid, "comm": "main", "clone_flags": 0})
        main = Thread(pid, pid, "main")
        for thread in old.threads[1:]:
            self.emit(main, task_newtask={"pid": thread.tid, "comm": "main", "clone_flags": CLONE_THREAD})
        name = f"org.example.later{next(self.ids)}x"
        self.emit(main, task_rename={"pid": pid, "oldcomm": "main", "newcomm": name[-15:]})
        main.name = name[-15:]
        self.apps.append(self.list_process(name, pid, ["RenderThread", "pool"]))
        self.apps[-1].threads[0] = main

    def call_binder(self):
        caller, server = self.random.choice(self.apps).threads[-1], self.random.choice(self.system.threads)
        kind = self.random.choice(["one-way", "answered", "answered", "failed"])
        call = {"debug_id": next(self.ids), "to_proc": server.pid, "code": 3, "flags": 0x10 | (kind == "one-way")}
        if kind == "failed":
            self.emit(caller, binder_command={"cmd": BC_TRANSACTION})
        self.emit(caller, binder_transaction=call)
        if kind == "failed":
            self.emit(caller, binder_return={"cmd": BR_DEAD_REPLY})
            return
        self.emit(server, binder_transaction_received={"debug_id": call["debug_id"]})
        if kind == "answered":
            self.slice(server, "AIDL::serve")
            reply = {"debug_id": next(self.ids), "to_proc": caller.pid, "to_thread": caller.tid, "reply": 1}
            self.emit(server, binder_transaction=reply)
            self.emit(caller, binder_transaction_received={"debug_id": reply["debug_id"]})

    # atrace.

    def mark(self, thread, letter, *parts):
        self.emit(thread, print={"buf": "|".join(map(str, [letter, thread.pid, *parts])) + "\n"})

    def slice(self, thread, name):
        self.mark(thread, "B", name)
        self.mark(thread, "E")

    def mark_thread(self):
        thread, choice = self.any_thread(), self.random.random()
        if choice < 0.45:
            thread.depth += 1
            self.mark(thread, "B", *self.random.choice([["load"], ["with a|bar"], ["größe 3"], [""], []]))
        elif choice < 0.9 and thread.depth > 0:
            thread.depth -= 1
            self.emit(thread, print={"buf": self.random.choice(["E", f"E|{thread.pid}\n", f"E|{thread.pid}|load\n"])})
        else:
            self.mark(thread, "I", "instant")

    def mark_process(self):
        process = self.any_process()
        thread = self.random.choice(process.threads)
        track, cookie = self.random.choice(["io", "net"]), self.random.randint(-1, 1)
        letter = self.random.choice("SSGGGCN")
        if process.open_async and self.random.random() < 0.45:
            self.mark(thread, *process.open_async.pop(self.random.randrange(len(process.open_async))))
        elif letter == "S":
            self.mark(thread, "S", track, cookie)
            process.open_async.append(["F", track, cookie])
        elif letter == "G":
            self.mark(thread, "G", track, f"step {next(self.ids)}", cookie)
            process.open_async.append(self.random.choice([["H", track, cookie], ["H", track, "step", cookie]]))
        else:
            self.mark(thread, letter, track, self.random.randint(-5, 500))

    # Track events, of a process that writes no markers.

    def describe_tracks(self):
        self.describe(track_descriptor={"uuid": 1, "process": {"pid": 900, "process_name": "engine"}})
        for uuid in (2, 3):
            self.describe(
                track_descriptor={"uuid": uuid, "thread": {"pid": 900, "tid": 900 + uuid, "thread_name": "t"}}
            )
        self.describe(track_descriptor={"uuid": 4, "parent_uuid": 1, "name": "jobs"})
        for uuid in (11, 12, 13):
            self.describe(track_descriptor={"uuid": uuid, "parent_uuid": uuid - 10, "name": "queue", "counter": {}})
        self.depths, self.open_flows, self.open_legacy = dict.fromkeys((2, 3, 4), 0), [], []

    def track_event(self, **event):
        packet = TracePacket(timestamp=self.tick(), trusted_packet_sequence_id=3, track_event=event)
        self.packets.append((self.now, packet.SerializeToString()))

    def write_slice(self):
        uuid = self.random.choice(list(self.depths))
        if self.depths[uuid] > 0 and self.random.random() < 0.5:
            self.depths[uuid] -= 1
            result = {"name": "result", "string_value": "ok"}
            self.track_event(type="TYPE_SLICE_END", track_uuid=uuid, debug_annotations=[result])
            return
        flows = {}
        if self.open_flows and self.random.random() < 0.5:
            flows["terminating_flow_ids"] = [self.open_flows.pop(0)]
        elif self.open_flows and self.random.random() < 0.3:
            flows["flow_ids"] = [self.random.choice(self.open_flows)]
        else:
            self.open_flows.append(next(self.ids))
            flows["flow_ids"] = self.open_flows[-1:]
        kind = self.random.choice(["TYPE_SLICE_BEGIN", "TYPE_INSTANT"])
        self.depths[uuid] += kind == "TYPE_SLICE_BEGIN"
        size = {"name": "size", "int_value": self.random.randint(-9, 9)}
        self.track_event(type=kind, track_uuid=uuid, name="task", debug_annotations=[size], **flows)

    def write_counter(self):
        value = self.random.randint(0, 99)
        self.track_event(type="TYPE_COUNTER", track_uuid=self.random.randint(11, 13), counter_value=value)

    def write_legacy_async(self):
        """One id stands for several operations, in other categories and scopes."""
        key = (self.random.choice(["net", "gpu"]), self.random.choice(["unscoped_id", "local_id"]))
        category, scope = key
        phase = "e" if key in self.open_legacy else "b"
        (self.open_legacy.remove if phase == "e" else self.open_legacy.append)(key)
        legacy = {"phase": ord(phase), scope: 7 if scope == "local_id" else 8}
        self.track_event(track_uuid=self.random.choice([2, 3]), categories=[category], name="op", legacy_event=legacy)

    # Android.

    def timeline(self, start, end, kind, fields):
        cookie = next(self.ids)
        for time, event in ((start, {kind: {1: cookie, **fields}}), (end, {5: {1: cookie}})):
            self.packets.append((start, encode({8: time, 10: 4, 76: event})))

    def any_jank(self):
        return sum(self.random.sample(JANK_TYPES, self.random.choice([0, 0, 1, 1, 2]))) or 1

    def draw_frame(self, app=None):
        app = app or self.random.choice(self.apps)
        main, renderer, _ = app.threads
        token, start = next(self.ids), self.tick()
        if self.sdk < 31:
            self.slice(main, "Choreographer#doFrame")
            self.slice(renderer, "DrawFrame")
            return
        self.slice(main, f"Choreographer#doFrame {token}{self.random.choice(['', ' 120 Hz'])}")
        self.slice(renderer, f"DrawFrames {token}")
        shown = next(self.ids)
        for layer in self.random.sample([b"TX - Main#1", b"TX - Popup#2"], self.random.randint(1, 2)):
            common = {2: token, 3: shown, 4: main.pid, 5: layer}
            self.timeline(start, start + 16_000_000, 3, common)
            self.timeline(start, self.tick(), 4, {**common, 6: 1, 9: self.any_jank()})
        common = {2: shown, 3: self.compositor.threads[0].pid}
        self.timeline(self.tick(), self.now + 10_000_000, 1, common)
        self.timeline(self.now, self.tick(), 2, {**common, 4: 1, 7: self.any_jank()})

    def launch(self):
        app, server = self.random.choice(self.apps), self.system.threads[1]
        kind = self.random.choice(["cold", "warm", "hot", "relaunch", "same-process", "failed"])
        phases = ["bindApplication", "activityStart", "activityResume"][{"cold": 0, "hot": 2}.get(kind, 1) :]
        numbered, named = f"launchingActivity#{next(self.ids)}", f"launching: {app.name}"
        has_named = self.sdk >= 29 or kind != "hot"
        if self.sdk >= 33:
            self.mark(server, "S", numbered, 0)
        if self.sdk >= 29:
            self.slice(server, "MetricsLogger:launchObserverNotifyIntentStarted")
        if has_named:
            self.mark(server, "S", named, 0)
        for phase in phases:
            self.slice(app.threads[0], phase)
        self.draw_frame(app)
        if has_named:
            self.mark(server, "F", named, 0)
        if self.sdk >= 29 and kind != "failed":
            self.slice(server, "MetricsLogger:launchObserverNotifyActivityLaunchFinished")
        if self.sdk >= 33:
            self.mark(server, "F", numbered, 0)
            self.mark(
                server, "I", f"{numbered}:failed" if kind == "failed" else f"{numbered}:completed-{kind}:{app.name}"
            )
        self.slice(app.threads[0], "reportFullyDrawn() for Main")
        self.draw_frame(app)

    # The file.

    def bundle(self, cpu, events, previous_end):
        bundle = {"cpu": cpu, "previous_bundle_end_timestamp": previous_end, "event": events}
        if self.is_compact:
            times = [event["timestamp"] for event in events if "sched_switch" in event]
            switches = [event["sched_switch"] for event in events if "sched_switch" in event]
            bundle["event"] = [event for event in events if "sched_switch" not in event]
            bundle["compact_sched"] = {
                "intern_table": [switch["next_comm"] for switch in switches],
                "switch_next_comm_index": range(len(switches)),
                "switch_timestamp": [time - before for before, time in itertools.pairwise([0, *times])],
                **{f"switch_{key}": [one[key] for one in switches] for key in ("prev_state", "next_pid", "next_prio")},
            }
        return TracePacket(trusted_packet_sequence_id=1, ftrace_events=bundle).SerializeToString()

    def record(self):
        weights = {self.schedule: 15, self.change_cpu: 4, self.reuse_pid: 0.6, self.call_binder: 6, self.launch: 2}
        weights |= {self.mark_thread: 25, self.mark_process: 20, self.draw_frame: 8}
        weights |= {self.write_slice: 12, self.write_counter: 4, self.write_legacy_async: 4}
        for step in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            step()
        bundles, whole_since = [], 0
        for cpu, events in enumerate(self.events):
            size = self.random.randint(20, 90)
            first = size * self.random.randint(0, 3) if self.has_wrapped else 0
            for start in range(first, len(events), size):
                previous_end = events[start - 1]["timestamp"] if start else 0
                bundles.append((previous_end, self.bundle(cpu, events[start : start + size], previous_end)))
                if start == first:
                    whole_since = max(whole_since, previous_end)
        kept = [(time, packet) for time, packet in self.packets if time >= whole_since]
        packets = [packet.SerializeToString() for packet in self.descriptions]
        packets += [packet for _, packet in sorted(bundles + kept, key=lambda entry: entry[0])]
        return b"".join(encode({1: packet}) for packet in packets)


for seed in sys.argv[1:]:
    Path(f"{seed}.pftrace").write_bytes(Phone(int(seed)).record())
