"""Keeps each core busy and idle by turns, each for 50 ms to 1 s, until its input is closed."""

import os
import random
import select
import sys
import time


def is_over(wait: float) -> bool:
    return bool(select.select([sys.stdin], [], [], wait)[0])


def come_and_go(core: int) -> None:
    os.sched_setaffinity(0, {core})
    chance = random.Random()
    while not is_over(chance.uniform(0.05, 1)):
        end = time.monotonic() + chance.uniform(0.05, 1)
        while time.monotonic() < end:
            # It takes the caches too.
            bytes(bytearray(4 << 20))


def main() -> None:
    cores = os.sched_getaffinity(0)
    for core in cores:
        if os.fork() == 0:
            come_and_go(core)
            return
    for _ in cores:
        os.wait()


main()
