"""Names every address of a profile that samply imported, by the request that the Firefox Profiler sends to it."""

import gzip
import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request

with gzip.open(sys.argv[1]) as file:
    profile = json.load(file)
places: set[tuple[int, int]] = set()
for thread in profile["threads"]:
    frames = thread["frameTable"]
    for address, function in zip(frames["address"], frames["func"], strict=True):
        resource = thread["funcTable"]["resource"][function]
        if address >= 0 and resource >= 0:
            places.add((thread["resourceTable"]["lib"][resource], address))
libraries = [[library["debugName"], library["breakpadId"]] for library in profile["libs"]]
request = json.dumps({"memoryMap": libraries, "stacks": [sorted(places)]}).encode()

with subprocess.Popen(["samply", "load", "--no-open", sys.argv[1]], stdout=subprocess.PIPE, text=True) as samply:
    try:
        assert samply.stdout
        server = next(found[1] for line in samply.stdout if (found := re.search(r"symbolServer=(\S+)", line)))
        with urllib.request.urlopen(urllib.parse.unquote(server) + "/symbolicate/v5", request) as response:
            answer = response.read()
    finally:
        samply.terminate()
assert b'"inlines"' in answer, "samply found no inlined frames"
