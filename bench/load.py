"""Keeps every CPU busy on real programs for the length of a `with` block."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from process import Failure, reap_group

BENCH = Path(__file__).resolve().parent
CPUS = len(os.sched_getaffinity(0))
# The debug build, which is also the large binary with DWARF that the XML rows export.
PYTHON = Path("/usr/bin/python3d").resolve()
PROGRAMS = ("cc1plus", PYTHON.name)
WARM_UP_SECONDS = 1


@contextlib.contextmanager
def repeating(commands: list[list[str]]) -> Iterator[None]:
    loops = [
        subprocess.Popen(
            ["sh", "-c", 'while "$@"; do :; done', "loop", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        for command in commands
    ]
    try:
        time.sleep(WARM_UP_SECONDS)
        yield
        for loop, command in zip(loops, commands):
            if loop.poll() is not None:
                raise Failure(f"the workload failed: {' '.join(command)}")
    finally:
        for loop in loops:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(loop.pid, signal.SIGKILL)
            reap_group(loop)


def compiler_and_python() -> contextlib.AbstractContextManager[None]:
    compiler = ["g++", "-std=c++20", "-O2", "-S", "-o", "-", str(BENCH / "workloads/templates.cc")]
    python = [str(PYTHON), "-I", "-W", "ignore", str(BENCH / "workloads/library.py")]
    return repeating([(compiler, python)[cpu % 2] for cpu in range(max(CPUS, 2))])


def parallel_build(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Builds this project over and over: thousands of processes, most of them short."""
    return repeating([["make", "-sB", f"-j{2 * CPUS}", "-C", str(BENCH.parent), f"BUILD={folder}"]])
