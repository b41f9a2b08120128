"""A generated month of a busy 64-CPU host, and of a quiet one with four CPUs."""

import functools
import json
import re
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from process import Failure, output_of, seconds_to_write
from table import Row, Target
from trial import Trial

MB = 1e6
CAP_MB = 2**31 / MB
MINUTE, HOUR, DAY = 60, 3600, 86400
BUSY, QUIET = "busy", "quiet"
STRETCHES = ("usual", "spiked")


@dataclass(frozen=True)
class Month:
    store: Path
    truth: Path  # the spiked hours, as they were before thinning
    facts: dict[str, Any]  # as generator/main.c prints them


def generate(build: Path, host: str, folder: Path) -> Month:
    program = build / "bench/month"

    def make_stretch(stretch: str) -> Any:
        output_of([program, "write", host, folder, stretch])
        return json.loads(output_of([program, "thin", host, folder, stretch]))

    with ThreadPoolExecutor() as threads:
        costs = list(threads.map(make_stretch, STRETCHES))
    facts = json.loads(output_of([program, "live", host, folder]))
    return Month(folder / "month", folder / "spiked", costs[0] | facts)


@functools.cache
def attempt(build: Path, host: str) -> Month | Failure:
    """Lies in the benchmark's scratch folder, and so serves every row and repeat."""
    folder = Path(tempfile.mkdtemp())
    try:
        return generate(build, host, folder)
    except Failure as failure:
        shutil.rmtree(folder)
        return failure


def month(trial: Trial, host: str = BUSY) -> Month:
    result = attempt(trial.build, host)
    if isinstance(result, Failure):
        raise result
    return result


def between(since: float, until: float) -> list[str]:
    ends = {"since": since, "until": until}
    return [
        f"--{flag}={datetime.fromtimestamp(at, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
        for flag, at in ends.items()
    ]


def ask(trial: Trial, verb: str, store: Path, *options: str) -> str:
    return output_of([trial.build / "everprof", verb, f"--store={store}", *options])


@functools.cache
def compare_with_truth(trial: Trial) -> tuple[float, float]:
    """Of each ten minutes of the spiked hours: the fewest kept samples a minute, and the largest
    error of a function's share, in points."""
    busy = month(trial)

    def read(store: Path, since: float) -> tuple[int, dict[str, float]]:
        options = ["--by=function", "--format=json", "--threshold=0.001"]
        options += between(since, since + 10 * MINUTE)
        answer = json.loads(ask(trial, "report", store, *options))
        shares = {f"{r['function']} {r['function_file']}": r["percent"] for r in answer["rows"]}
        return answer.get("kept", answer["selected"]), shares

    def compare(since: float) -> tuple[float, float]:
        kept, thinned = read(busy.store, since)
        truth = read(busy.truth, since)[1]
        return kept / 10, max(abs(thinned.get(f, 0) - truth.get(f, 0)) for f in truth | thinned)

    starts = range(busy.facts["spiked_from"], busy.facts["spiked_to"], 10 * MINUTE)
    with ThreadPoolExecutor(2) as threads:
        kept, errors = zip(*threads.map(compare, starts))
    return min(kept), max(errors)


def find_spike(trial: Trial) -> float:
    """How many of its command, its function and its stack a summary of that day leads to."""
    busy = month(trial)
    command, stack = busy.facts["spike_command"], busy.facts["spike_stack"]
    day = between(busy.facts["spiked_to"] - DAY / 2, busy.facts["spiked_to"] + DAY / 2)
    findings = json.loads(ask(trial, "summary", busy.store, "--format=json", *day))["findings"]
    found = next((f for f in findings if f["command"] == command and f["kind"] == "spike"), None)
    if not found:
        return 0
    span = [f"--since={found['from']}", f"--until={found['to']}"]
    lines = ask(trial, "export", busy.store, "--format=folded", f"--command={command}", *span)
    heaviest = max((line.split() for line in lines.splitlines()), key=lambda words: int(words[-1]))
    has_function = found["function"] == stack.split(";")[-1]
    return float(1 + has_function + heaviest[0].replace("_[k]", "").endswith(stack))


@functools.cache
def timed(trial: Trial, *words: str) -> tuple[float, float]:
    """Seconds, and megabytes at the peak."""
    peak = trial.folder / "month-peak"
    command: list[str | Path] = ["/usr/bin/time", "-f", "%M", "-o", peak, trial.build / "everprof"]
    command += [*words, f"--store={month(trial).store}"]
    seconds = seconds_to_write(command, trial.folder / "month-report")
    return seconds, int(peak.read_text()) * 1024 / MB


def last_hour(trial: Trial, *options: str) -> tuple[float, float]:
    end = month(trial).facts["end"]
    return timed(trial, "report", *between(end - HOUR, end), *options)


def one_image(trial: Trial) -> tuple[float, float]:
    return timed(trial, "report", "--image=[kernel]")


def seconds_to_fetch(address: str, paths: list[str], query: str = "") -> float:
    origin, token = address.split("/?")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    for path in paths:
        try:
            with opener.open(f"{origin}{path}?{token}{query}") as answer:
                answer.read()
        except urllib.error.URLError as error:
            raise Failure(f"browse did not answer {path}: {error}") from None
    return time.perf_counter() - start


@functools.cache
def browse(trial: Trial) -> tuple[float, float]:
    """The seconds of the first view, and of the slowest change of range."""
    busy = month(trial)
    command: list[str | Path] = [trial.build / "everprof", "browse", f"--store={busy.store}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline() if server.stdout else "")
            if not address:
                raise Failure("browse gave no address")
            first = seconds_to_fetch(address[0], ["/", "/extent", "/data"])
            ranges = [(busy.facts["end"], length) for length in (7 * DAY, DAY, HOUR, 10 * MINUTE)]
            ranges += [(busy.facts["spiked_to"], length) for length in (DAY, HOUR, MINUTE)]
            queries = [f"&since={end - length}000&until={end}000" for end, length in ranges]
            return first, max(seconds_to_fetch(address[0], ["/data"], query) for query in queries)
        finally:
            server.send_signal(signal.SIGINT)


Measure = Callable[[Trial], float]


def fact(name: str, unit: float = 1, host: str = BUSY) -> Measure:
    return lambda trial: float(month(trial, host).facts[name] / unit)


def row(name: str, title: str, measure: Measure, target: Target | None = None) -> Row:
    return Row(f"month-{name}", title, lambda trial: (measure(trial), None), target)


ROWS = [
    row("disk", "Disk for a month of 64 busy CPUs, MB", fact("bytes", MB), Target("≤", CAP_MB)),
    row("days", "days of a month that are kept", fact("days"), Target("≥", 30)),
    row("detail", "hours that are not thinned", fact("unthinned_hours")),
    row(
        "kept",
        "Samples kept of each minute, 29 days ago",
        lambda trial: compare_with_truth(trial)[0],
        Target("≥", 1000),
    ),
    row(
        "error",
        "worst error of a function's share of ten minutes, points",
        lambda trial: compare_with_truth(trial)[1],
        Target("≤", 1.5),
    ),
    row("spike", "a minute's spike: its command, function, stack", find_spike, Target("≥", 3)),
    row("thin-cpu", "CPU seconds to thin an hour", fact("thin_cpu_seconds")),
    row("thin-memory", "peak MB of thinning", fact("thin_bytes", MB), Target("<", 256)),
    row(
        "quiet",
        "4 CPUs, 10% busy: % of a month's samples kept",
        fact("kept_percent", host=QUIET),
        Target("≥", 100),
    ),
    row("quiet-disk", "the same: disk, MB", fact("bytes", MB, QUIET), Target("≤", CAP_MB)),
    row(
        "hour",
        "A report of the last hour of that month, s",
        lambda trial: last_hour(trial)[0],
        Target("≤", 0.2),
    ),
    row(
        "hour-symbols",
        "the same, without the functions of runtimes",
        lambda trial: last_hour(trial, "--format=csv", "--top=20")[0],
        Target("≤", 0.2),
    ),
    row("image", "seconds to report one image", lambda t: one_image(t)[0], Target("≤", 1)),
    row(
        "units",
        "seconds to report the month by time and unit",
        lambda trial: timed(trial, "report", "--by=time,unit")[0],
        Target("≤", 0.3),
    ),
    row(
        "summary",
        "seconds to summarize the last day",
        lambda trial: timed(trial, "summary")[0],
        Target("≤", 1),
    ),
    row(
        "memory",
        "peak MB of the hour's or the image's report",
        lambda trial: max(last_hour(trial)[1], one_image(trial)[1]),
        Target("<", 256),
    ),
    row("browse", "browse: seconds to the first view", lambda t: browse(t)[0], Target("<", 1)),
    row(
        "browse-range",
        "browse: seconds to change the range, at most",
        lambda trial: browse(trial)[1],
        Target("<", 1),
    ),
]
