"""An exporter in Python. componentize-py makes `wit_world` of the plugin API's WIT.

It packs only the modules that are imported at the start, so nothing here may import one later.
"""

import json
from collections import Counter

from wit_world import exports
from wit_world.imports import context, output, profile

NO_ID = 0xFFFFFFFF


def own_samples() -> Counter[str]:
    """Count the samples of each function, leaving out those of what it called."""
    stacks = profile.Stacks.open("name", False)
    strings, frames = stacks.strings(), stacks.frames()
    frame_of: list[int] = []
    while len(frame_of) < stacks.node_count():
        frame_of += stacks.nodes(len(frame_of)).frame
    counts: Counter[str] = Counter()
    totals = stacks.totals([])
    while (batch := totals.next()).stack:
        for stack, samples in zip(batch.stack, batch.samples, strict=True):
            name = frames[frame_of[stack]].name
            counts["[unknown]" if name == NO_ID else strings[name]] += samples
    return counts


class Exporter(exports.Exporter):
    def export(self) -> None:
        rows = sorted(own_samples().items(), key=lambda row: -row[1])[: json.loads(context.arguments())["top"]]
        file = output.File.create(None)
        file.write("".join(f"{count}\t{name}\n" for name, count in rows).encode())
        file.close()
