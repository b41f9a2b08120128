"""A host that keeps meeting new programs, and the daemon beside the last release.
See bench/README.md."""

import contextlib
import functools
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import dwarf
import load
from defaults import (
    DEFAULT_HZ, SETTLE_SECONDS, SLICE_SECONDS, WARM_UP_SECONDS, pair_for, require_little_loss,
)
from process import Collector, Command, Failure, Skipped, output_of, started, watch
from profilers import Everprof, Sampling
from table import Figures, Guard, Row, Target
from trial import USUAL_HZ, Trial

RELEASE = "d34ab6e"
START_SECONDS = 8  # in which a daemon meets the kernel and the compiler, once in its life
HOST_SECONDS = 60
STEADY_SECONDS = 3 * SLICE_SECONDS


class Plain(Everprof):
    """Does what the release does."""

    def record_command(self) -> Command:
        return [*super().record_command(), "--runtimes=none", "--waits=0"]


class Released(Everprof):
    """At its own defaults."""

    def record_command(self) -> Command:
        return [word for word in super().record_command() if "--stack-size" not in str(word)]


@functools.cache
def release_build() -> Path | None:
    """Lies in the benchmark's scratch folder. None if the tree has no history."""
    folder = Path(tempfile.mkdtemp())
    git = ["git", "-c", "safe.directory=*", "-C", str(load.BENCH.parent)]
    try:
        subprocess.run([*git, "archive", f"--output={folder}/tar", RELEASE],
                       capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    print("  building the release", file=sys.stderr)
    output_of(["tar", "-xf", folder / "tar", "-C", folder])
    output_of(["make", "-s", f"-j{load.CPUS}", "-C", folder, "build/everprofd", "build/everprof"])
    return folder / "build"


def beside_release(trial: Trial, name: str) -> list[Everprof]:
    build = release_build()
    if not build:
        raise Skipped(f"git cannot give the release, {RELEASE}; run this in a full clone")
    sampling = Sampling(trial.event, DEFAULT_HZ, stacks=True, stack_size="auto")
    return [Plain(trial.folder / f"{name}-plain", sampling, trial.build),
            Released(trial.folder / f"{name}-released", sampling, build)]


def cpu_percents(collectors: list[Collector], seconds: int) -> list[float]:
    """Of one CPU."""
    earlier = list(map(Collector.cpu_seconds_so_far, collectors))
    watch(collectors, seconds)
    return [100 * (collector.cpu_seconds_so_far() - before) / seconds
            for collector, before in zip(collectors, earlier)]


def images_mb(recording: Everprof) -> float:
    return sum(path.stat().st_blocks for path in recording.path.glob("images/**/*")) * 512 / 1e6


@dataclass(frozen=True)
class HostCost:
    recording: Everprof
    cpu_percent: float
    images_mb: float  # in a minute


@functools.cache
def build_host(trial: Trial) -> tuple[list[HostCost], float]:
    """The defaults, then the two of beside_release() if there is a release; and perf's CPU."""
    folder = trial.folder / "jobs"
    folder.mkdir()
    runner = [sys.executable, "-I", str(load.BENCH / "workloads/ci_jobs.py")]
    inputs = list(map(str, [folder, load.PYTHON, *dwarf.objects("g++")]))
    compared = beside_release(trial, "host") if release_build() else []
    pair = pair_for(trial, "host")
    daemons = [pair.ours, *compared]
    with contextlib.ExitStack() as stack:
        collectors = [stack.enter_context(started(each.record_command()))
                      for each in [*daemons, pair.perf]]
        with load.repeating([[*runner, str(cpu), *inputs] for cpu in range(load.CPUS)]):
            watch(collectors, START_SECONDS)
            earlier_mb = list(map(images_mb, daemons))
            *percents, perf_percent = cpu_percents(collectors, HOST_SECONDS)
            costs = [HostCost(daemon, percent, (images_mb(daemon) - before) * 60 / HOST_SECONDS)
                     for daemon, percent, before in zip(daemons, percents, earlier_mb)]
    for daemon in daemons:
        require_little_loss(daemon)
    return costs, perf_percent


def host_beside_release(trial: Trial) -> list[HostCost]:
    beside_release(trial, "host")
    return build_host(trial)[0][1:]


def named_percent(recording: Everprof) -> float:
    """Of the samples in the tests' own code. All but the last of those programs are gone."""
    rows = json.loads(output_of(recording.reader("report", "--top=0", "--format=json")))["rows"]
    own = [row for row in rows if "/jobs/test-" in (row["image"] or "")]
    if not own:
        raise Failure(f"{recording.path.name} has no samples of the tests")
    named = sum(int(row["samples"]) for row in own if row["symbol"])
    return 100 * named / sum(int(row["samples"]) for row in own)


def both(figures: list[float]) -> Figures:
    return figures[0], figures[1]


def steady_percent(trial: Trial) -> Figures:
    """As `defaults-cpu` is taken."""
    daemons = beside_release(trial, "steady")
    with load.compiler_and_python(), contextlib.ExitStack() as stack:
        collectors = [stack.enter_context(started([*each.record_command(), f"--rate={USUAL_HZ}"]))
                      for each in daemons]
        watch(collectors, WARM_UP_SECONDS)
        for daemon in daemons:
            daemon.control("start", f"--rate={DEFAULT_HZ}")
        sealing = [100 * daemon.seal(collector, "rotate") * DEFAULT_HZ / USUAL_HZ / WARM_UP_SECONDS
                   for daemon, collector in zip(daemons, collectors)]
        watch(collectors, SETTLE_SECONDS)
        percents = cpu_percents(collectors, STEADY_SECONDS)
    for daemon in daemons:
        require_little_loss(daemon)
    return both([(percent + more) / load.CPUS for percent, more in zip(percents, sealing)])


ROWS = [
    Row("host-cpu", "CPU on a build host, which keeps meeting new programs, % of one CPU",
        lambda trial: (build_host(trial)[0][0].cpu_percent, build_host(trial)[1]), digits=2),
    Row("host-images", "Names and binaries that it stores in a minute, MB",
        lambda trial: (build_host(trial)[0][0].images_mb, None)),
    Row("release-host-cpu", "a build host: % of one CPU; beside the release",
        lambda trial: both([cost.cpu_percent for cost in host_beside_release(trial)]),
        Target("≤", 0.7, of_ratio=True), digits=2),
    Row("release-host-images", "a build host: MB of images in a minute; beside the release",
        lambda trial: both([cost.images_mb for cost in host_beside_release(trial)]),
        Target("≤", 0.4, of_ratio=True)),
    Row("release-host-names", "a build host: % of tests' samples with a name; beside the release",
        lambda trial: both([named_percent(cost.recording) for cost in host_beside_release(trial)]),
        Guard("≥", 0.99, of_ratio=True), digits=4),
    Row("release-cpu", "defaults with no runtimes or waits: % of all CPUs; beside the release",
        steady_percent, Target("≤", 1, of_ratio=True, noise=0.05), digits=2),
]
