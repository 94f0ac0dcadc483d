"""Make and drop many small objects, for as many rounds as the argument says, and keep a few of each round."""

import json
import re
import sys


def work(round_number: int) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = [
        {"id": n + round_number, "name": f"item {n * 7919 % 1000}", "tags": list(range(n % 9))} for n in range(20000)
    ]
    text = json.dumps(sorted(rows, key=lambda row: str(row["name"])))
    json.loads(re.sub(r"item (\d+)", r"entry \1", text))
    return rows


kept: list[list[dict[str, object]]] = []
for number in range(int(sys.argv[1])):
    kept = [*kept[-4:], work(number)]
