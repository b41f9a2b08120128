"""Runs programs, and measures what they cost with all their threads and descendants."""

import contextlib
import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memory import MemoryWatch, family

PR_SET_CHILD_SUBREAPER = 36
LOOK_SECONDS = 0.02

Command = Sequence[str | Path]


class Failure(Exception):
    """A figure could not be taken."""


class Skipped(Exception):
    """This tree lacks what a row needs. That is no failure."""


@dataclass(frozen=True)
class Cost:
    """Of all the processes and threads of a collector."""

    cpu_percent: float  # of one CPU, in steady running
    peak_bytes: int  # in steady running
    start_cpu_seconds: float  # from its start until it counts as steady
    start_peak_bytes: int


def adopt_orphans() -> None:
    """So that a process that outlives its parent is still waited for."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise Failure("cannot become a subreaper")


def reap_group(leader: subprocess.Popen[bytes]) -> None:
    """Waits for the whole process group."""
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-leader.pid, 0)
            if pid == leader.pid:
                leader.returncode = os.waitstatus_to_exitcode(status)


def cpu_seconds_by_process(pid: int) -> dict[int, float]:
    """Of a process and its living descendants."""
    seconds = {}
    for member in family(pid):
        clock = ctypes.c_int()
        with contextlib.suppress(OSError):
            if ctypes.CDLL(None).clock_getcpuclockid(member, ctypes.byref(clock)) == 0:
                seconds[member] = time.clock_gettime(clock.value)
    return seconds


def failure_of(command: Command, errors: bytes) -> Failure:
    return Failure(f"`{' '.join(map(str, command))}` failed: {errors.decode(errors='replace')}")


def output_of(command: Command) -> str:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode != 0:
        raise failure_of(command, result.stderr)
    return result.stdout.decode(errors="replace")


def seconds_to_write(command: Command, path: Path, limit: float | None = None) -> float:
    """The wall time of a command whose output goes to `path`. It is killed at `limit`."""
    with path.open("wb") as output:
        start = time.perf_counter()
        try:
            subprocess.run(
                command, stdout=output, stderr=subprocess.PIPE, timeout=limit, check=True
            )
        except subprocess.CalledProcessError as error:
            raise failure_of(command, error.stderr) from None
        except subprocess.TimeoutExpired as expiry:
            return expiry.timeout
        return time.perf_counter() - start


class Collector:
    """A program that runs until it is interrupted."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self.log = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
        )
        self.memory = MemoryWatch(self.process.pid)
        self.cpu_seen: dict[int, float] = {}

    def cpu_seconds_so_far(self) -> float:
        """A descendant that has ended counts as it was at the last call."""
        self.cpu_seen.update(cpu_seconds_by_process(self.process.pid))
        return sum(self.cpu_seen.values())

    def is_running(self) -> bool:
        """Popen.poll() would reap it before the rest of its group."""
        return not os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def finish(self) -> None:
        os.kill(self.process.pid, signal.SIGINT)
        reap_group(self.process)
        if self.process.returncode not in (0, -signal.SIGINT):
            self.log.seek(0)
            raise failure_of(self.command, self.log.read())


@contextlib.contextmanager
def started(command: Command) -> Iterator[Collector]:
    """Interrupts the program at the end of the block, and requires that it ends well."""
    collector = Collector(command)
    with collector.log:
        try:
            yield collector
            collector.finish()
        finally:
            if collector.process.returncode is None:
                os.killpg(collector.process.pid, signal.SIGKILL)
                reap_group(collector.process)


def watch(collectors: list[Collector], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(each.is_running() for each in collectors):
        for collector in collectors:
            collector.memory.look()
            collector.cpu_seconds_so_far()
        time.sleep(LOOK_SECONDS)


def run_together(commands: list[Command], seconds: float) -> None:
    with contextlib.ExitStack() as stack:
        collectors = [stack.enter_context(started(command)) for command in commands]
        watch(collectors, seconds)
        for collector in collectors:
            os.kill(collector.process.pid, signal.SIGINT)
        watch(collectors, float("inf"))


def steady_cost(
    command: Command, seconds: float, seal: Callable[[Collector], float] = lambda _: 0
) -> Cost:
    """Runs a collector for that long. The second half is steady running; its exit is left out.

    `seal` does the work that is put off for the whole run's samples, and gives its CPU seconds."""
    with started(command) as collector:
        watch([collector], seconds / 2)
        start_cpu, start_peak = collector.cpu_seconds_so_far(), collector.memory.peak_bytes
        collector.memory.peak_bytes = 0
        half_way = time.monotonic()
        watch([collector], seconds / 2)
        if not collector.is_running():
            collector.finish()
            raise Failure(f"{command[0]} ended early")
        share = (collector.cpu_seconds_so_far() - start_cpu) / (time.monotonic() - half_way)
        share += seal(collector) / seconds
        collector.memory.look()
        return Cost(100 * share, collector.memory.peak_bytes, start_cpu, start_peak)
