"""Repeats the samples of a small real recording: enlarge.py studio|oprofile TIMES FROM TO."""

import shutil
import struct
import sys
from pathlib import Path

STUDIO_HEADER_BYTES = 12
STUDIO_SAMPLE_TAG = b"\x0a"


def studio(times: int, source: Path, target: Path) -> None:
    """Each record follows its size."""
    data = source.read_bytes()
    with target.open("wb") as out:
        out.write(data[:STUDIO_HEADER_BYTES])
        start = STUDIO_HEADER_BYTES
        while start < len(data):
            (size,) = struct.unpack_from("<I", data, start)
            record = data[start : start + 4 + size]
            out.write(record * times if record[4:5] == STUDIO_SAMPLE_TAG else record)
            start += len(record)


def oprofile(times: int, source: Path, target: Path) -> None:
    """Each copy of a sample file is another thread's. Its name ends in a process, a thread and a CPU."""
    shutil.rmtree(target, ignore_errors=True)
    for file in (source / "samples").rglob("*.all.all.all"):
        folder = target / file.parent.relative_to(source)
        folder.mkdir(parents=True, exist_ok=True)
        for tid in range(1, times + 1):
            shutil.copyfile(file, folder / file.name.replace(".all.all.all", f".1.{tid}.all"))
    shutil.copyfile(source / "abi", target / "abi")


if __name__ == "__main__":
    {"studio": studio, "oprofile": oprofile}[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
