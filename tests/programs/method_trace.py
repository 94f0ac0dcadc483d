"""Write an ART method trace of a made-up run of shop/Checkout.java, and print what it holds as JSON.

The run is the same in every layout. Its times are whole microseconds.
"""

import argparse
import json
import random
import struct
from collections import Counter
from pathlib import Path

ENTER, EXIT, UNWIND = 0, 1, 2
METHODS = ["main", "serve", "price", "tax", "discount"]
THREADS = {4100: "main", 4107: "clerk 1"}
START = 9_000_000
TICKS_PER_MICROSECOND = 25
START_TICKS = 400_000_000_000
BLOCK_RECORDS = 500


def simulate(arguments):
    """Give each record as (thread, method, action, wall time, CPU time), in time order."""
    dice = random.Random(1)
    stacks = {thread: [] for thread in THREADS}
    cpu = dict.fromkeys(THREADS, 0)
    wall = 0
    calls = 0
    while calls < arguments.calls or any(stacks.values()):
        thread = 4100 if dice.random() < 0.8 else 4107
        stack = stacks[thread]
        step = dice.randint(2, 9) * (arguments.tax if stack and METHODS[stack[-1]] == "tax" else 1)
        wall += step + (1000 if arguments.sampled else 0)
        cpu[thread] += step // 2
        if calls < arguments.calls and len(stack) < arguments.depth + dice.randint(1, 6):
            is_leaf_level = len(stack) >= arguments.depth
            stack.append(dice.randint(2, 4) if is_leaf_level else 0 if thread == 4100 else 1)
            calls += 1
            yield thread, stack[-1], ENTER, wall, cpu[thread]
        elif stack:
            yield thread, stack.pop(), dice.choice([EXIT, EXIT, UNWIND]), wall, cpu[thread]


def truth(records):
    """Give each method's calls and their time, and each stack's own times, in nanoseconds."""
    held = {key: Counter() for key in ("calls", "total", "wall", "cpu")}
    stacks = {thread: [] for thread in THREADS}
    last = {}
    for thread, method, action, wall, cpu in records:
        stack = stacks[thread]
        name = f"shop.Checkout.{METHODS[method]}"
        if stack:
            folded = ";".join([THREADS[thread], *(caller for caller, _ in stack)])
            held["wall"][folded] += (wall - last[thread][0]) * 1000
            held["cpu"][folded] += (cpu - last[thread][1]) * 1000
        last[thread] = wall, cpu
        if action == ENTER:
            stack.append((name, wall))
        else:
            held["calls"][name] += 1
            held["total"][name] += (wall - stack.pop()[1]) * 1000
    return {key: +counts for key, counts in held.items()}


def leb128(number, *, signed=False):
    limit = 64 if signed else 128
    out = bytearray()
    while not -limit <= number < limit:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return out + bytes([number & 0x7F])


def counted(size, text):
    return struct.pack(size, len(text)) + text.encode()


def method_line(method):
    return f"shop.Checkout\t{METHODS[method]}\t()V\tCheckout.java\n"


def address(method):
    return 0x7F00_1000_0000 + 32 * method


def summary(version, clock, records, lists=""):
    facts = f"data-file-overflow=false\nclock={clock}\nelapsed-time-usec={records[-1][3] + 5}\nvm=art\npid=4100\n"
    return f"*version\n{version}\n{facts}num-method-calls={len(records)}\n{lists}*end\n"


def fixed(version, clock, records, *, streaming):
    """Versions 1 to 3."""
    record = struct.Struct("<" + ("B" if version == 1 else "H") + ("III" if clock == "dual" else "II"))
    ids = {thread: index + 1 if version == 1 else thread for index, thread in enumerate(THREADS)}
    threads = "".join(f"{ids[thread]}\t{name}\n" for thread, name in THREADS.items())
    methods = [f"{method << 2:#x}\t{method_line(method)}" for method in range(len(METHODS))]
    text = summary(version, clock, records, f"*threads\n{threads}*methods\n" + ("" if streaming else "".join(methods)))
    if not streaming:
        yield text.encode()
    yield struct.pack("<4sHHQH14x", b"SLOW", version | (0xF0 if streaming else 0), 32, START, record.size)
    if streaming:
        yield from (b"\0\0\1" + counted("<H", line) for line in methods)
        yield from (b"\0\0\2" + struct.pack("<H", ids[id]) + counted("<H", name) for id, name in THREADS.items())
    for thread, method, action, wall, cpu in records:
        times = (cpu, wall) if clock == "dual" else (wall,) if clock == "wall" else (cpu,)
        yield record.pack(ids[thread], method << 2 | action, *times)
    if streaming:
        yield b"\0\0\3" + counted("<I", text)


def numbered_block(clock, records):
    _, method, action, last_wall, last_cpu = records[0]
    first = method << 2 | action
    head = struct.pack("<III", first, last_cpu, last_wall) if clock == "dual" else struct.pack("<II", first, last_wall)
    body = bytearray()
    for _, method, action, wall, cpu in records[1:]:
        body += leb128((method << 2 | action) - first, signed=True) + leb128(wall - last_wall)
        body += leb128(cpu - last_cpu) if clock == "dual" else b""
        last_wall, last_cpu = wall, cpu
    return head + struct.pack("<HH", len(records) - 1, len(body)) + body


def with_sizes(records, body):
    return len(records).to_bytes(3, "little") + struct.pack("<I", len(body)) + body


def method_first_block(clock, records):
    body = bytearray()
    last_method = last_wall = last_cpu = 0
    for _, method, action, wall, cpu in records:
        body += leb128((address(method) | action) - last_method, signed=True) + leb128((wall - last_wall) * 1000)
        body += leb128((cpu - last_cpu) * 1000) if clock == "dual" else b""
        last_method, last_wall, last_cpu = address(method) | action, wall, cpu
    return with_sizes(records, body)


def time_first_block(clock, records):
    body = bytearray()
    last_method = last_time = last_cpu = 0
    for _, method, action, wall, cpu in records:
        time = (cpu * 1000 if clock == "thread-cpu" else START_TICKS + wall * TICKS_PER_MICROSECOND) << 2 | action
        body += leb128(time - last_time, signed=True)
        body += leb128((cpu - last_cpu) * 1000) if clock == "dual" else b""
        if action == ENTER:
            body += leb128(address(method) - last_method, signed=True)
            last_method = address(method)
        last_time, last_cpu = time, cpu
    return with_sizes(records, body)


BLOCKS = {"numbered": numbered_block, "method-first": method_first_block, "time-first": time_first_block}


def in_blocks(layout, clock, records):
    """Versions 4 and 5."""
    version = 5 if clock == "dual" else 4
    frequency = 1 if clock == "thread-cpu" else TICKS_PER_MICROSECOND * 10**6
    counter = (START_TICKS, frequency) if layout == "time-first" else (0, 0)
    yield struct.pack("<4sHQQQ2x", b"SLOW", version | 0xF0, START if layout == "numbered" else START * 1000, *counter)
    for method in range(len(METHODS)):
        key = struct.pack("<I", method) if layout == "numbered" else struct.pack("<Q", address(method))
        yield b"\1" + key + counted("<H", method_line(method))
    for thread, name in THREADS.items():
        yield b"\0" + struct.pack("<I", thread) + counted("<H", name)
        own = [record for record in records if record[0] == thread]
        for start in range(0, len(own), BLOCK_RECORDS):
            yield b"\2" + struct.pack("<I", thread) + BLOCKS[layout](clock, own[start : start + BLOCK_RECORDS])
    yield b"\3" + counted("<H", summary(version, clock, records))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--layout", choices=["narrow", "regular", "streaming", *BLOCKS], default="regular")
    parser.add_argument("--clock", choices=["dual", "wall", "thread-cpu"], default="dual")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--depth", type=int, default=1, help="how many frames lie below those that vary")
    parser.add_argument("--tax", type=int, default=1, help="how many times slower that method is")
    parser.add_argument("--sampled", action="store_true", help="leave a millisecond between records")
    parser.add_argument("--quiet", action="store_true", help="print nothing")
    arguments = parser.parse_args()
    records = list(simulate(arguments))
    if arguments.layout in BLOCKS:
        pieces = in_blocks(arguments.layout, arguments.clock, records)
    else:
        version = 1 if arguments.layout == "narrow" else 3 if arguments.clock == "dual" else 2
        pieces = fixed(version, arguments.clock, records, streaming=arguments.layout == "streaming")
    with arguments.file.open("wb") as file:
        file.writelines(pieces)
    if not arguments.quiet:
        print(json.dumps(truth(records)))


if __name__ == "__main__":
    main()
