"""Follows the resident memory of a tree of processes, summed, less their rings."""

import contextlib
import re
from pathlib import Path

RING = re.compile(r"(\[perf_event\]|bpf-map)\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+) kB")
BPF_RING_MIN_KIB = 512  # as it is mapped; the helper's other tables are smaller
RESIDENT = re.compile(r"VmHWM:\s+(\d+) kB\nVmRSS:\s+(\d+) kB")


def read(path: Path) -> str:
    """Empty for a process that has just ended."""
    try:
        return path.read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def family(pid: int) -> list[int]:
    pids = [pid]
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in read(thread / "children").split():
                pids += family(int(child))
    return pids


def rings_kib(pids: list[int]) -> tuple[int, int]:
    """What the rings take, and what they add to resident memory. A BPF ring is mapped twice."""
    taken = resident = 0
    for pid in pids:
        for kind, size, rss in RING.findall(read(Path(f"/proc/{pid}/smaps"))):
            if kind == "[perf_event]" or int(size) >= BPF_RING_MIN_KIB:
                taken += int(size) // (2 if kind == "bpf-map" else 1)
                resident += int(rss)
    return taken, resident


class MemoryWatch:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.peak_bytes = 0
        self.high_water_kib: dict[int, int] = {}

    def resident_kib(self, pid: int) -> int:
        """The kernel's high-water mark if that has risen, so a peak between two looks counts."""
        found = RESIDENT.search(read(Path(f"/proc/{pid}/status")))
        if not found:
            return 0
        high_water, now = map(int, found.groups())
        has_risen = high_water > self.high_water_kib.get(pid, 0)
        self.high_water_kib[pid] = high_water
        return high_water if has_risen else now

    def look(self) -> None:
        pids = family(self.pid)
        total_kib = sum(map(self.resident_kib, pids))
        if total_kib * 1024 > self.peak_bytes:
            _, ring_kib = rings_kib(pids)
            self.peak_bytes = max(self.peak_bytes, (total_kib - ring_kib) * 1024)
