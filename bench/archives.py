"""Merges the archives of a generated fleet. workloads/make_fleet.c writes them."""

import json
import sys
import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from process import Failure, output_of
from table import Figures, Row, Target
from trial import Trial

MB = 1e6
HOSTS = 1000
COMMANDS = {
    "report": ["report", "--top=30", "--format=json"],
    "hosts": ["report", "--by=host", "--format=json"],
}


@dataclass(frozen=True)
class Fleet:
    folder: Path
    samples: int


@dataclass(frozen=True)
class Merge:
    seconds: float
    peak_mb: float


@cache
def fleet_of(build: Path, scratch: Path, hosts: int) -> Fleet:
    print(f"  generating {hosts} archives", file=sys.stderr)
    folder = scratch / f"fleet-{hosts}"
    folder.mkdir()
    return Fleet(folder, int(output_of([build / "make_fleet", folder, str(hosts)])))


@cache
def merge(trial: Trial, command: str, hosts: int) -> Merge:
    """GNU time gives the peak, since a child of this process would start with Python's."""
    fleet = fleet_of(trial.build, trial.folder.parent, hosts)
    peak = trial.folder / "merge.peak"
    everprof = [trial.build / "everprof", *COMMANDS[command], f"--store={fleet.folder}"]
    start = time.perf_counter()
    text = output_of(["time", "--format=%M", f"--output={peak}", *map(str, everprof)])
    seconds = time.perf_counter() - start
    report = json.loads(text)
    if report["selected"] != fleet.samples or report["unnamed"] or report["warnings"]:
        raise Failure(f"the merge of {hosts} archives has not all their samples, with names")
    return Merge(seconds, int(peak.read_text()) * 1024 / MB)


def figure(command: str, field: str, trial: Trial) -> Figures:
    return getattr(merge(trial, command, HOSTS), field), None


def growth(field: str, trial: Trial) -> Figures:
    whole, tenth = (getattr(merge(trial, "report", n), field) for n in (HOSTS, HOSTS // 10))
    return whole / tenth, None


def bytes_a_sample(trial: Trial) -> Figures:
    fleet = fleet_of(trial.build, trial.folder.parent, HOSTS)
    return sum(path.stat().st_size for path in fleet.folder.iterdir()) / fleet.samples, None


ROWS = [
    Row("archives-time", "One report of 1,000 hosts' archives, s",
        partial(figure, "report", "seconds"), Target("<", 10)),
    Row("archives-memory", "1,000 hosts' archives: peak memory of a report, MB",
        partial(figure, "report", "peak_mb"), Target("<", 512)),
    Row("archives-time-growth", "its time, over that of 100 hosts",
        partial(growth, "seconds"), Target("≤", 15)),
    Row("archives-memory-growth", "its memory, over that of 100 hosts",
        partial(growth, "peak_mb"), Target("≤", 15)),
    Row("archives-by-host", "1,000 hosts' archives by host, s",
        partial(figure, "hosts", "seconds"), Target("<", 10)),
    Row("archives-size", "their bytes a sample, with stacks, names and lines", bytes_a_sample),
]
