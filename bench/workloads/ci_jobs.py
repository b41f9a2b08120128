"""Usage: ci_jobs.py SEED FOLDER PYTHON DRIVER UNIT...

One runner of a build host, for ever. Each job compiles a file, makes a program with DWARF that no
one has met before, and runs it as a test. The next job removes it."""

import itertools
import random
import re
import subprocess
import sys
import uuid
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent
BUILD_ID = re.compile(rb"(?<=\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0).{16}", re.DOTALL)
MEDIAN_TEST_SECONDS = 0.7  # of CPU
PYTHON_TEST = """
import os, runpy, signal, sys
signal.signal(signal.SIGPROF, lambda *_: os._exit(0))
signal.setitimer(signal.ITIMER_PROF, float(sys.argv[2]))
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def link_and_test(program: Path, objects: list[str], seconds: float) -> None:
    run("g++", "-Wl,--build-id=uuid", *objects, "-o", program)
    run(program, str(seconds))


def fetch_and_test(program: Path, python: Path, seconds: float) -> None:
    """A copy with a new build ID stands for a large program that another host has built."""
    program.write_bytes(BUILD_ID.sub(lambda _: uuid.uuid4().bytes, python.read_bytes(), count=1))
    program.chmod(0o755)
    run(program, "-I", "-W", "ignore", "-c", PYTHON_TEST, WORKLOADS / "library.py", str(seconds))


def main(seed: str, folder: str, python: str, driver: str, *units: str) -> None:
    chance = random.Random(seed)
    for job in itertools.count():
        run("g++", "-std=c++17", "-O2", "-g", "-DKIND=3", "-c", WORKLOADS / "unit.cc",
            "-o", Path(folder, f"{seed}.o"))
        Path(folder, f"test-{seed}-{job - 1}").unlink(missing_ok=True)
        program = Path(folder, f"test-{seed}-{job}")
        seconds = MEDIAN_TEST_SECONDS * chance.lognormvariate(0, 1)
        if job % 6 == 4:
            fetch_and_test(program, Path(python), seconds)
        else:
            link_and_test(program, [driver, *(units if job % 2 else units[-1:])], seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
