"""The rows of `everprof cluster`, on stores of generated ranks."""

import json
import math
import random
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from process import Failure, failure_of, seconds_to_write
from table import Figures, Row, Target
from trial import Trial

RANKS = 10_000
FUNCTIONS = 200
KINDS = 4
STRAGGLER = 7
RANKS_A_SLICE = 1000


def script(ranks: int) -> Iterator[str]:
    """Each kind of rank spends three times as much in a function of its own."""
    noise = random.Random(1)
    yield "event cpu-clock period=1000000\nimage app path=/opt/solver"
    for function in range(FUNCTIONS):
        yield f"symbol app f{function} {0x401000 + 16 * function} 16"
    for rank in range(ranks):
        if rank % RANKS_A_SLICE == 0:
            yield f"seal\nslice 2026-03-01T10:{rank // RANKS_A_SLICE:02}:00Z"
        yield f"task t pid={1000 + rank} comm=solver app=/opt/solver job=1 rank={rank}"
        speed = noise.gauss(1, 0.03)
        for function in range(FUNCTIONS):
            is_hot = function == rank % KINDS or (rank == STRAGGLER and function == KINDS)
            mean = speed * (3 if is_hot else 1) * (20 + 2000 / (function + 1))
            samples = max(1, round(noise.gauss(mean, math.sqrt(mean))))
            yield f"count t app {0x1000 + 16 * function} {samples}"
    yield "seal"


@cache
def store_of(build: Path, scratch: Path, ranks: int) -> Path:
    store = scratch / f"ranks-{ranks}"
    command = [build / "tests/tools/make_store", store]
    result = subprocess.run(command, input="\n".join(script(ranks)).encode(), capture_output=True)
    if result.returncode != 0:
        raise failure_of(command, result.stderr)
    return store


@cache
def seconds(trial: Trial, method: str, ranks: int) -> float:
    store = store_of(trial.build, trial.folder.parent, ranks)
    path = trial.folder / "cluster.json"
    flags = [f"--store={store}", f"--method={method}", "--format=json"]
    taken = seconds_to_write([trial.build / "everprof", "cluster", *flags], path)
    clusters = json.loads(path.read_text())["clusters"]
    found = {frozenset(member["rank"] for member in each["members"]) for each in clusters}
    planted = {frozenset(range(kind, ranks, KINDS)) - {STRAGGLER} for kind in range(KINDS)}
    if found != planted | {frozenset([STRAGGLER])}:
        raise Failure(f"{method} did not find the planted groups among {ranks} ranks")
    return taken


def time_row(method: str, trial: Trial) -> Figures:
    return seconds(trial, method, RANKS), None


def growth_row(method: str, trial: Trial) -> Figures:
    return seconds(trial, method, RANKS) / seconds(trial, method, RANKS // 10), None


ROWS = [
    row
    for method in ("kmeans", "hierarchical")
    for row in (
        Row(f"cluster-{method}", f"10,000 rows of 200 features, {method}, s",
            partial(time_row, method), Target("<", 10)),
        Row(f"cluster-{method}-growth", "that, over the time of 1,000 rows",
            partial(growth_row, method), Target("≤", 15)),
    )
]
