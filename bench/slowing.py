"""How much a profiler slows a program. A machine's speed wanders by more than that from second to
second, so the profiler's events are switched on and off five times a second."""

import contextlib
import ctypes
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import load
from process import Failure

SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401
WARM_UP_SECONDS = 4  # for the collector to start, and to read the images of the workload
CYCLES = 30
# A cycle has two steps of sampling, one for the collector to catch up, and one undisturbed.
STEP_SECONDS = 0.05
STEPS = 4
PACE = (sys.executable, "-I", str(load.BENCH / "workloads/pace.py"))


@contextlib.contextmanager
def events_of(pid: int) -> Iterator[list[int]]:
    with contextlib.ExitStack() as stack:
        pidfd = os.pidfd_open(pid)
        stack.callback(os.close, pidfd)
        events = [
            ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, int(link.name), 0)
            for link in Path(f"/proc/{pid}/fd").iterdir()
            if link.exists() and os.readlink(link) == "anon_inode:[perf_event]"
        ]
        if not events or min(events) < 0:
            raise Failure(f"cannot reach the perf events of process {pid}")
        for event in events:
            stack.callback(os.close, event)
        yield events


def switch_at(moment: float, events: list[int], request: int) -> None:
    time.sleep(max(moment - time.monotonic(), 0))
    for event in events:
        fcntl.ioctl(event, request, 0)


def share_lost_to(collector_pid: int, work: Sequence[str] = PACE, copies: int = load.CPUS) -> float:
    """Of the rounds of some work, while that collector samples. It takes pace.py's arguments."""
    start = time.monotonic() + WARM_UP_SECONDS
    command = [*work, str(start), str(STEP_SECONDS), str(CYCLES * STEPS)]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(copies)]
    time.sleep(WARM_UP_SECONDS / 2)
    with events_of(collector_pid) as events:
        for step in range(0, CYCLES * STEPS, STEPS):
            switch_at(start + (step + 2) * STEP_SECONDS, events, PERF_EVENT_IOC_DISABLE)
            switch_at(start + (step + STEPS) * STEP_SECONDS, events, PERF_EVENT_IOC_ENABLE)
    counts = [list(map(int, run.communicate()[0].split())) for run in runs]
    if any(run.returncode for run in runs):
        raise Failure(f"the workload failed: {' '.join(command)}")
    undisturbed = sum(sum(rounds[STEPS - 1::STEPS]) for rounds in counts)
    return (STEPS * undisturbed - sum(sum(rounds) for rounds in counts)) / (2 * undisturbed)
