"""What a daemon at its default settings costs once it has warmed up. See bench/README.md."""

import contextlib
import functools
import re
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import load
from memory import family, read, rings_kib
from process import Collector, Failure, started, watch
from profilers import Everprof, Perf, Recording, Sampling
from slowing import share_lost_to
from table import Figures, Row, Target
from trial import USUAL_HZ, Pair, Trial

DEFAULT_HZ = 49
MAGNIFICATION = 40  # of the rate, where the workload's slowing is measured
EXECS_A_SECOND = 1000
SLICE_SECONDS = 10
WARM_UP_SECONDS = 6  # at USUAL_HZ, which meets as much code as two minutes at the default rate
BUILD_SECONDS = 45  # of warming up, in which a build has run each of its tools
SETTLE_SECONDS = 1
IDLE_SECONDS = 20  # less than an idle worker lives, so that its wakes are not missed


@dataclass(frozen=True)
class Standing:
    cpu_percent: float  # of one CPU
    peak_mb: float
    rings_mb: float


def pair_for(trial: Trial, name: str, rate_hz: int = DEFAULT_HZ) -> Pair:
    print(f"  recording '{name}' at {rate_hz} Hz", file=sys.stderr)
    sampling = Sampling(trial.event, rate_hz, stacks=True, stack_size="auto")
    return Pair(
        Everprof(trial.folder / f"{name}-everprof", sampling, trial.build),
        Perf(trial.folder / f"{name}-perf", sampling),
    )


@contextlib.contextmanager
def warmed_up(
    pair: Pair, seconds: int = WARM_UP_SECONDS
) -> Iterator[tuple[list[Collector], float]]:
    """Both collectors, and the CPU seconds that sealing a second of our samples takes."""
    fast = [*pair.ours.record_command(), f"--rate={USUAL_HZ}"]
    with started(pair.perf.record_command()) as perf, started(fast) as ours:
        watch([ours, perf], seconds)
        pair.ours.control("start", f"--rate={DEFAULT_HZ}")
        sealing = pair.ours.seal(ours, "rotate")
        watch([ours, perf], SETTLE_SECONDS)
        yield [ours, perf], sealing * DEFAULT_HZ / (USUAL_HZ * seconds)
    require_little_loss(pair.ours)


def require_little_loss(recording: Everprof) -> None:
    """Lost samples would flatter the cost. Some kernels lose a few whatever the reader does."""
    if recording.totals.lost > recording.totals.samples / 100:
        raise Failure(f"{recording.path.name} lost {recording.totals.lost} samples")


def standing_costs(
    pair: Pair, workload: AbstractContextManager[None], seconds: int,
    warm_up_seconds: int = WARM_UP_SECONDS,
) -> list[Standing]:
    with workload, warmed_up(pair, warm_up_seconds) as (collectors, sealing):
        earlier = list(map(Collector.cpu_seconds_so_far, collectors))
        for collector in collectors:
            collector.memory.peak_bytes = 0
        watch(collectors, seconds)
        return [
            Standing(
                100 * ((collector.cpu_seconds_so_far() - before) / seconds + more),
                collector.memory.peak_bytes / 1e6,
                rings_kib(family(collector.process.pid))[0] * 1024 / 1e6,
            )
            for collector, before, more in zip(collectors, earlier, (sealing, 0))
        ]


def forks_so_far() -> int:
    return int(Path("/proc/stat").read_text().partition("\nprocesses ")[2].split()[0])


@contextlib.contextmanager
def many_execs() -> Iterator[None]:
    pacer = [sys.executable, str(load.BENCH / "workloads/execs.py"), str(EXECS_A_SECOND / 2)]
    with load.repeating([pacer, pacer]):
        forks, start = forks_so_far(), time.monotonic()
        yield
        rate = (forks_so_far() - forks) / (time.monotonic() - start)
    if rate < 0.95 * EXECS_A_SECOND:
        raise Failure(f"this machine started only {rate:.0f} programs a second")


@functools.cache
def busy(trial: Trial) -> list[Standing]:
    return standing_costs(pair_for(trial, "busy"), load.compiler_and_python(), 2 * SLICE_SECONDS)


def cpu_percent(costs: list[Standing], cpus: int = 1) -> Figures:
    return costs[0].cpu_percent / cpus, costs[1].cpu_percent / cpus


def build_percent(trial: Trial) -> Figures:
    workload = load.parallel_build(trial.folder / "defaults-build")
    pair = pair_for(trial, "make")
    return cpu_percent(standing_costs(pair, workload, 2 * SLICE_SECONDS, BUILD_SECONDS))


def execs_percent(trial: Trial) -> Figures:
    pair = pair_for(trial, "execs")
    return cpu_percent(standing_costs(pair, many_execs(), SLICE_SECONDS))


def sleeps_by_thread(collector: Collector) -> dict[Path, int]:
    return {
        status: int(sleeps)
        for pid in family(collector.process.pid)
        for status in Path(f"/proc/{pid}/task").glob("*/status")
        for sleeps in re.findall(r"\nvoluntary_ctxt_switches:\s+(\d+)", read(status))
    }


def idle_wakes(trial: Trial) -> Figures:
    """Each time that a thread goes to sleep counts, be it only for the disk."""
    with warmed_up(pair_for(trial, "idle")) as (collectors, _):
        before = list(map(sleeps_by_thread, collectors))
        time.sleep(IDLE_SECONDS)
        after = list(map(sleeps_by_thread, collectors))
    ours, perf = (
        sum(sleeps - earlier.get(thread, 0) for thread, sleeps in later.items())
        + len(earlier.keys() - later.keys())
        for earlier, later in zip(before, after)
    )
    return ours / IDLE_SECONDS, perf / IDLE_SECONDS


def slowed_percent(trial: Trial) -> Figures:
    def percent_of(recording: Recording) -> float:
        with started(recording.record_command()) as collector:
            share = share_lost_to(collector.process.pid)
        return 100 * max(share, 0) / MAGNIFICATION

    pair = pair_for(trial, "magnified", MAGNIFICATION * DEFAULT_HZ)
    figures = pair.each(percent_of)
    require_little_loss(pair.ours)
    return figures


ROWS = [
    Row("defaults-cpu", "CPU at the defaults on a busy machine, % of all CPUs",
        lambda trial: cpu_percent(busy(trial), load.CPUS), Target("<", 0.1), digits=2),
    Row("defaults-memory", "Memory at the defaults, MB",
        lambda trial: (busy(trial)[0].peak_mb, busy(trial)[1].peak_mb), Target("<", 32)),
    Row("defaults-rings", "The kernel's sample buffers at the defaults, MB",
        lambda trial: (busy(trial)[0].rings_mb, busy(trial)[1].rings_mb)),
    Row("defaults-slowing", "How much your programs are slowed at the defaults, %",
        slowed_percent, Target("<", 0.5), digits=2),
    Row("defaults-idle", "defaults, idle: wakes a second", idle_wakes, Target("≤", 2), digits=2),
    Row("defaults-build", "defaults, a parallel build: % of one CPU",
        build_percent, Target("<", 1), digits=2),
    Row("defaults-execs", "CPU when 1,000 programs start each second, % of one CPU",
        execs_percent, Target("<", 1), digits=2),
]
