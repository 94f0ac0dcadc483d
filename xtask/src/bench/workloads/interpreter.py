"""Keep CPython busy with ordinary work for as many seconds as the argument says, and print how much got done."""

import json
import re
import sys
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def work() -> None:
    rows = [{"id": n, "name": f"item {n * 7919 % 1000}", "tags": list(range(n % 9))} for n in range(2000)]
    text = json.dumps(sorted(rows, key=lambda row: str(row["name"])))
    json.loads(re.sub(r"item (\d+)", r"entry \1", text))
    fibonacci(20)


end = time.monotonic() + float(sys.argv[1])
rounds = 0
while time.monotonic() < end:
    work()
    rounds += 1
print(rounds)
