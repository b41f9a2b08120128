"""Measures everprof beside perf, and prints Markdown tables. `make bench` runs this."""

import argparse
import fnmatch
import os
import platform
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import archives
import cluster
import deep
import defaults
import dwarf
import java
import javascript
import load
import month
import pgo
import released
import rows
import scale
import services
import waits
from process import Failure, Skipped, adopt_orphans, output_of
from table import Figures, Row, markdown
from trial import Trial, common_event

ROWS = [
    *rows.ROWS,
    *scale.ROWS,
    *defaults.ROWS,
    *released.ROWS,
    *deep.ROWS,
    *services.ROWS,
    *java.ROWS,
    *javascript.ROWS,
    *waits.ROWS,
    *dwarf.ROWS,
    *cluster.ROWS,
    *archives.ROWS,
    *month.ROWS,
    *pgo.ROWS,
]


def select_rows(text: str) -> list[Row]:
    """A pattern is a glob, and `stacks` is short for `stacks-*`."""
    names = [row.name for row in ROWS]
    wanted = set()
    for pattern in text.replace(",", " ").split() or ["*"]:
        found = fnmatch.filter(names, pattern) or fnmatch.filter(names, f"{pattern}-*")
        if not found:
            raise argparse.ArgumentTypeError(f"no row is '{pattern}'; there are {' '.join(names)}")
        wanted.update(found)
    return [row for row in ROWS if row.name in wanted]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="where everprof is")
    parser.add_argument("--rows", type=select_rows, default=ROWS, help="globs, between commas")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    return arguments


def isolate(scratch: Path) -> None:
    """Keeps out the caller's make, perf's settings and cache, and debuginfod."""
    scratch.chmod(0o755)  # everprofd runs as the user everprof, where there is one
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(scratch), TMPDIR=str(scratch), LC_ALL="C.UTF-8")


def describe(event: str, repeats: int) -> str:
    model = re.search(r"Model name: +(.*)", output_of(["lscpu"]))
    cells = "one run" if repeats == 1 else f"the median of {repeats}, then the least and the most"
    return (
        f"Measured on {load.CPUS} CPUs ({model[1] if model else platform.machine()}), "
        f"Linux {platform.release()}, {output_of(['perf', '--version']).strip()}, {event}. "
        f"Each cell is {cells}.\n"
    )


def measure(trial: Trial, results: dict[Row, list[Figures] | None]) -> None:
    for row, repeats in list(results.items()):
        start = time.monotonic()
        try:
            if repeats is not None:
                repeats.append(row.measure(trial))
        except Skipped as reason:
            print(f"bench: {row.name} is skipped: {reason}", file=sys.stderr)
            del results[row]
        except Failure as failure:
            print(f"bench: {row.name}: {str(failure).strip()}", file=sys.stderr)
            results[row] = None
        if (seconds := time.monotonic() - start) >= 1:
            print(f"  {row.name} took {seconds:.0f} s", file=sys.stderr)


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    results: dict[Row, list[Figures] | None] = {row: [] for row in arguments.rows}
    adopt_orphans()
    # Not /tmp, which may be in memory.
    with tempfile.TemporaryDirectory(prefix="everprof-bench-", dir="/var/tmp") as scratch:
        isolate(Path(scratch))
        event = common_event(build, Path(scratch))
        for repeat in range(arguments.repeats):
            print(f"Repeat {repeat + 1} of {arguments.repeats}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                Path(folder).chmod(0o755)
                measure(Trial(build, Path(folder), event, perf_first=repeat % 2 == 1), results)
        print(describe(event, arguments.repeats), markdown(results), sep="\n")
    return 1 if None in results.values() else 0


if __name__ == "__main__":
    # The workloads have sessions of their own, and only unwinding ends them.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
