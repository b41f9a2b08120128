"""A generated month of a busy 64-CPU host, and of one with a tenth of its load and cap."""

import functools
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from process import Failure, output_of, seconds_to_write
from table import Figures, Row, Target
from trial import Trial

MB = 1e6
CAP_MB = 2**31 / MB
FULL, TENTH = 100, 10  # per cent


@dataclass(frozen=True)
class Month:
    store: Path
    figures: dict[str, float]  # as generator/main.c prints them


@functools.cache
def attempt(build: Path, percent: int) -> Month | Failure:
    """Lies in the benchmark's scratch folder, and so serves every row and repeat."""
    hours, store = Path(tempfile.mkdtemp()), Path(tempfile.mkdtemp())
    try:
        output_of([build / "bench/month", "write", hours, str(percent)])
        figures = output_of([build / "bench/month", "live", hours, str(percent), store])
    except Failure as failure:
        return failure
    finally:
        shutil.rmtree(hours)
    return Month(store, json.loads(figures))


def month(trial: Trial, percent: int) -> Month:
    result = attempt(trial.build, percent)
    if isinstance(result, Failure):
        raise result
    return result


@functools.cache
def report(trial: Trial, percent: int, option: str, verb: str = "report") -> tuple[float, float]:
    """Seconds, and megabytes at the peak."""
    peak = trial.folder / "month-peak"
    command: list[str | Path] = ["/usr/bin/time", "-f", "%M", "-o", peak, trial.build / "everprof"]
    command += [verb, f"--store={month(trial, percent).store}", option]
    seconds = seconds_to_write(command, trial.folder / "month-report")
    return seconds, int(peak.read_text()) * 1024 / MB


def last_hour(trial: Trial, percent: int) -> tuple[float, float]:
    since = datetime.fromtimestamp(month(trial, percent).figures["end"] - 3600, timezone.utc)
    return report(trial, percent, f"--since={since:%Y-%m-%dT%H:%M:%SZ}")


def one_image(trial: Trial, percent: int) -> tuple[float, float]:
    return report(trial, percent, "--image=[kernel]")


Measure = Callable[[Trial, int], float]


def generated(name: str, unit: float = 1) -> Measure:
    return lambda trial, percent: month(trial, percent).figures[name] / unit


def both_sizes(name: str, title: str, measure: Measure, target: Target | None = None) -> list[Row]:
    def at(percent: int, trial: Trial) -> Figures:
        return measure(trial, percent), None

    return [
        Row(f"month-{name}", title, functools.partial(at, FULL), target),
        Row(f"month-{name}-tenth", f"{title}; a tenth of the size", functools.partial(at, TENTH)),
    ]


ROWS = [
    *both_sizes(
        "disk", "Disk for a month of 64 busy CPUs, MB", generated("bytes", MB), Target("≤", CAP_MB)
    ),
    *both_sizes("days", "days of a month that are kept", generated("days"), Target("≥", 30)),
    *both_sizes("hourly", "of those, days kept by the hour", generated("hourly_days")),
    *both_sizes("detail", "hours in full detail, at the least", generated("detail_hours")),
    *both_sizes("fold-cpu", "CPU seconds to fold an hour", generated("fold_cpu_seconds")),
    *both_sizes("fold-memory", "peak MB of folding", generated("fold_bytes", MB), Target("<", 256)),
    *both_sizes(
        "hour",
        "A report of the last hour of that month, s",
        lambda *at: last_hour(*at)[0],
        Target("≤", 0.3),
    ),
    *both_sizes(
        "image", "seconds to report one image", lambda *at: one_image(*at)[0], Target("≤", 3)
    ),
    *both_sizes(
        "summary",
        "seconds to summarize the last day",
        lambda trial, percent: report(trial, percent, "--top=6", "summary")[0],
        Target("≤", 1.5),
    ),
    *both_sizes(
        "memory",
        "peak MB of either report",
        lambda *at: max(last_hour(*at)[1], one_image(*at)[1]),
        Target("<", 256),
    ),
]
