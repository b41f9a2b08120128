"""What it costs to sample waits. See bench/README.md."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import load
from defaults import DEFAULT_HZ, SLICE_SECONDS, cpu_percent, pair_for, standing_costs
from memory import family, read
from process import Failure, failure_of, output_of, started, watch
from profilers import Everprof, Sampling
from table import Figures, Row, Target
from trial import Trial

MAGNIFICATION = 40  # of the looks a second, where the workload's slowing is measured
STEP_SECONDS = 0.1
CYCLES = 40
SCRIPTED_SECONDS = 240
SLICES_AN_EPOCH = 360
EPOCHS_A_DAY = 24


@dataclass(frozen=True)
class CrowdCost:
    cpu_percent: float  # of one CPU
    peak_mb: float
    error_percent: float  # of the crowd's total


@functools.cache
def program(trial: Trial) -> Path:
    path = trial.folder / "threads"
    source = load.BENCH / "workloads/threads.c"
    output_of(["cc", "-D_GNU_SOURCE", "-O2", "-pthread", "-o", path, source])
    return path


@contextlib.contextmanager
def crowd(trial: Trial, total: int, active: int) -> Iterator[None]:
    command = [str(program(trial)), "crowd", str(total), str(active)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as threads:
        try:
            if not threads.stdout or not threads.stdout.readline():
                raise Failure(f"this machine cannot have {total} more threads")
            yield
        finally:
            threads.kill()


def recording(trial: Trial, name: str) -> Everprof:
    sampling = Sampling(trial.event, DEFAULT_HZ, stacks=True, stack_size="auto")
    return Everprof(trial.folder / f"waits-{name}", sampling, trial.build)


def host_percent(trial: Trial) -> Figures:
    @contextlib.contextmanager
    def workload() -> Iterator[None]:
        with crowd(trial, 300, 15), load.compiler_and_python():
            yield

    pair = pair_for(trial, "threads")
    costs = standing_costs(pair, workload(), 2 * SLICE_SECONDS)
    output_of(pair.ours.reader("report", "--waits"))  # fails if there are none
    return cpu_percent(costs, load.CPUS)


def error_percent(trial: Trial, ours: Everprof, total: int) -> float:
    report = json.loads(output_of(ours.reader(
        "report", "--waits", "--idle", "--by=app", f"--app={program(trial)}", "--format=json")))
    looked_ns = 1e9 * report["waits"]["seconds"] - report["waits"]["unsampled_ns"]
    waited_ns = sum(int(row["count"]) for row in report["rows"])
    return 100 * abs(waited_ns / (total * float(looked_ns)) - 1)


@functools.cache
def crowd_cost(trial: Trial, total: int, active: int) -> CrowdCost:
    """The budget takes 256 new stacks a second. The cost is that from when all are held."""
    ours = recording(trial, str(total))
    with crowd(trial, total, active), started(ours.record_command()) as collector:
        watch([collector], SLICE_SECONDS + total / 256)
        before = collector.cpu_seconds_so_far()
        collector.memory.peak_bytes = 0
        watch([collector], 2 * SLICE_SECONDS)
        percent = 100 * (collector.cpu_seconds_so_far() - before) / (2 * SLICE_SECONDS)
    return CrowdCost(percent, collector.memory.peak_bytes / 1e6, error_percent(trial, ours, total))


@functools.cache
def scripted_cost(trial: Trial) -> CrowdCost:
    """Many hosts allow only 32,768 threads, so these are the scripted kernel's."""
    ours = recording(trial, "scripted")
    status = f"$ {trial.build}/everprof status --socket={ours.path}.socket --format=json"
    script = f"""helper
        daemon --store={ours.path} --socket={ours.path}.socket
        fork 1 100000
        exec 100000 {program(trial)}
        repeat 100001 149999 thread 100000 {{}} listed=no
        block 100000-100999 vfs_read restless=yes
        block 101000-149999 vfs_read
        repeat 1 {SCRIPTED_SECONDS} look 1s
        {status} >{ours.path}.before
        repeat 1 {2 * SLICE_SECONDS} look 1s
        {status} >{ours.path}.after
        $ cat /proc/$(grep -o '"pid": *[0-9]*' {ours.path}.after | tr -dc 0-9)/status
        """
    command = [trial.build / "tests/simulation/simulate", trial.folder / "waits-machine"]
    run = subprocess.run(command, input=script.encode(), capture_output=True)
    if run.returncode != 0:
        raise failure_of(command, run.stderr)
    before, after = (
        json.loads(Path(f"{ours.path}.{when}").read_text())["cpu_seconds"]
        for when in ("before", "after")
    )
    peak_kib = int(run.stdout.partition(b"VmHWM:")[2].split()[0])
    return CrowdCost(100 * (after - before) / (2 * SLICE_SECONDS), peak_kib * 1024 / 1e6,
                     error_percent(trial, ours, 50_000))


def switching_percent(trial: Trial) -> Figures:
    """The looker is stopped in every other step."""
    command = [*recording(trial, "switch").record_command(), f"--waits={MAGNIFICATION}"]
    with crowd(trial, 300, 15), started(command) as collector:
        watch([collector], 3)
        lookers = [pid for pid in family(collector.process.pid)
                   if read(Path(f"/proc/{pid}/comm")).strip() == "everprofd-look"]
        if not lookers:
            raise Failure("the daemon takes no looks")
        start = time.monotonic() + 1
        arguments = ["switch", str(start), str(STEP_SECONDS), str(2 * CYCLES)]
        with subprocess.Popen([str(program(trial)), *arguments], stdout=subprocess.PIPE) as run:
            for step in range(2 * CYCLES + 1):
                time.sleep(max(start + step * STEP_SECONDS - time.monotonic(), 0))
                os.kill(lookers[0], signal.SIGSTOP if step % 2 else signal.SIGCONT)
            rounds = list(map(int, run.communicate()[0].split()))
    looked_at, alone = sum(rounds[0::2]), sum(rounds[1::2])
    if 2 * alone < 100_000 * CYCLES * STEP_SECONDS:
        raise Failure("this machine makes fewer than 100,000 context switches a second")
    return 100 * max(1 - looked_at / alone, 0) / MAGNIFICATION, None


def parked_mb_a_day(trial: Trial) -> Figures:
    """Two daemons each seal an epoch of an hour's slices, shortened to 100 ms. One has no waits."""
    both = [recording(trial, "parked"), recording(trial, "off")]
    flags = ["--slice=100ms", f"--app={program(trial)}"]
    with crowd(trial, 2000, 0), contextlib.ExitStack() as stack:
        collectors = [
            stack.enter_context(started([*each.record_command(), *flags, f"--waits={looks}"]))
            for each, looks in zip(both, (10, 0))
        ]
        watch(collectors, 8)
        for each in both:
            each.control("reset")
        watch(collectors, SLICES_AN_EPOCH / 10)
    output_of(both[0].reader("report", "--waits", "--idle"))
    return EPOCHS_A_DAY * (both[0].sample_bytes() - both[1].sample_bytes()) / 1e6, None


def crowd_rows(name: str, title: str, cost: Callable[[Trial], CrowdCost]) -> list[Row]:
    return [
        Row(name, f"{title}: % of one CPU",
            lambda trial: (cost(trial).cpu_percent, None), Target("<", 5)),
        Row(f"{name}-memory", "the same: memory, MB",
            lambda trial: (cost(trial).peak_mb, None), Target("<", 128)),
        Row(f"{name}-error", "the same: error of the total, %",
            lambda trial: (cost(trial).error_percent, None), Target("<", 2), digits=2),
    ]


ROWS = [
    Row("waits-host", "300 threads on a busy machine, everything on: % of all CPUs",
        host_percent, Target("<", 0.1), digits=2),
    Row("waits-2000", "2,000 threads, 100 of them active: % of one CPU",
        lambda trial: (crowd_cost(trial, 2000, 100).cpu_percent, None), Target("<", 0.6), digits=2),
    *crowd_rows("waits-25000", "25,000 threads, 500 of them active",
                lambda trial: crowd_cost(trial, 25_000, 500)),
    *crowd_rows("waits-50000", "50,000 scripted threads, 1,000 of them active", scripted_cost),
    Row("waits-switches", "over 100,000 context switches a second: slowed by looks, %",
        switching_percent, Target("<", 0.1), digits=2),
    Row("waits-disk", "2,000 parked threads: MB a day", parked_mb_a_day, Target("<", 2), digits=2),
]
