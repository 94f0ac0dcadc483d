"""An exporter that tries what a language's runtime offers through WASI, and writes what it got."""

import json
import os
import socket
import sys
import time

from wit_world import exports
from wit_world.imports import context, output


def refusal(action):
    try:
        action()
    except OSError as error:
        return type(error).__name__
    return None


class Exporter(exports.Exporter):
    def export(self):
        print("to standard output", flush=True)
        print("to standard error", file=sys.stderr, flush=True)
        match json.loads(context.arguments())["top"]:
            case 1:
                time.sleep(3600)
            case 2:
                raise ValueError("of its own making")
        start = time.monotonic_ns()
        found = {
            "read": refusal(lambda: os.open("/etc/passwd", os.O_RDONLY)),
            "write": refusal(lambda: os.open("made", os.O_WRONLY | os.O_CREAT)),
            "list": refusal(lambda: os.listdir("/")),
            "tcp": refusal(socket.socket),
            "udp": refusal(lambda: socket.socket(type=socket.SOCK_DGRAM)),
            "input": sys.stdin.read(),
            "environment": dict(os.environ),
            "random": [os.urandom(16).hex() for _ in range(2)],
            "time": int(time.time()),
            "elapsed": time.monotonic_ns() - start,
        }
        file = output.File.create(None)
        file.write(json.dumps(found).encode())
        file.close()
