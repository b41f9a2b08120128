"""Line-level XML of a program with 100 MB of DWARF, and of one with a tenth of that."""

import functools
import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import load
from process import Command, Failure, output_of, seconds_to_write
from table import Figures, Row, Target
from trial import Trial

MB = 1e6
KINDS = 4  # of workloads/unit.cc
RATE_HZ = 9973
SECONDS = 3
PERF_LIMIT_SECONDS = 3


@functools.cache
def workshop() -> Path:
    """Lies in the benchmark's scratch folder, and so serves every repeat."""
    return Path(tempfile.mkdtemp())


def dwarf_bytes(path: Path) -> int:
    sizes = re.findall(r"^\.debug_\w+ +(\d+)", output_of(["size", "-A", path]), re.MULTILINE)
    return sum(map(int, sizes))


@functools.cache
def objects(compiler: str) -> list[Path]:
    """The driver, then the units. Their symbols are local, so each can be linked many times."""
    def build(kind: int | None) -> Path:
        source = load.BENCH / "workloads" / ("unit_driver.cc" if kind is None else "unit.cc")
        path = workshop() / f"{compiler}-{kind}.o"
        flags = ["-fno-gnu-unique"] if compiler == "g++" else []
        output_of([compiler, "-std=c++17", "-O2", "-g", *flags, f"-DKIND={kind}", "-c", source,
                   "-o", path])
        if kind is None:
            return path
        local = path.with_suffix(".local.o")
        output_of(["ld", "-r", "--force-group-allocation", path, "-o", local])
        output_of(["objcopy", "--keep-global-symbol=none", local])
        return local

    with ThreadPoolExecutor(load.CPUS) as pool:
        return list(pool.map(build, [None, *range(KINDS)]))


def link(compiler: str, path: Path, copies: int) -> int:
    driver, *units = objects(compiler)
    output_of([compiler, "-fuse-ld=lld", "-Wl,--build-id", driver, *units * copies, "-o", path])
    return dwarf_bytes(path)


@dataclass(frozen=True)
class Program:
    compiler: str
    megabytes: int
    debug_file: str | None = None  # how it is compressed; None leaves the DWARF in the program


@functools.cache
def linked(compiler: str, megabytes: int) -> Path:
    path = workshop() / f"{compiler}-{megabytes}"
    one = link(compiler, path, 1)
    each = link(compiler, path, 2) - one
    link(compiler, path, 2 + int((megabytes * MB - one) / each))
    return path


@functools.cache
def recorded(build: Path, event: str, program: Program) -> Path:
    """A folder with the program, its debug file if any, and both profilers' recordings."""
    folder = Path(tempfile.mkdtemp(dir=workshop()))
    whole, path = linked(program.compiler, program.megabytes), folder / "large"
    if program.debug_file:
        debug = path.with_suffix(".debug")
        output_of(["objcopy", "--only-keep-debug",
                   f"--compress-debug-sections={program.debug_file}", whole, debug])
        output_of(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", whole, path])
    else:
        shutil.copy(whole, path)
    output_of([
        build / "everprof", "record", f"--store={folder}/store", "--stacks=none",
        f"--event={event}", f"--rate={RATE_HZ}", "--",
        "perf", "record", "-N", "-o", folder / "perf.data", "-e", event, "-F", str(RATE_HZ),
        path, str(SECONDS),
    ])
    return folder


def export(trial: Trial, program: Program, timer: Command = ()) -> float:
    folder = recorded(trial.build, trial.event, program)
    command = [*timer, trial.build / "everprof", "xml", f"--store={folder}/store", "large",
               "--detail=line"]
    output = trial.folder / "dwarf.out"
    seconds_to_write(command, output)
    seconds = seconds_to_write(command, output)
    document = output.read_bytes()
    if document.count(b' l="') < document.count(b"<l ") / 2:
        raise Failure(f"the XML of {program} lacks source lines")
    return seconds


def time_ms(program: Program, with_perf: bool = False) -> Callable[[Trial], Figures]:
    def measure(trial: Trial) -> Figures:
        ours = 1e3 * export(trial, program)
        if not with_perf:
            return ours, None
        data = recorded(trial.build, trial.event, program) / "perf.data"
        perf: Command = ["perf", "report", "-i", data, "--stdio", "--dsos=large",
                         "--sort=sym,srcline"]
        return ours, 1e3 * seconds_to_write(perf, trial.folder / "dwarf.out", PERF_LIMIT_SECONDS)

    return measure


def peak_mb(program: Program) -> Callable[[Trial], Figures]:
    def measure(trial: Trial) -> Figures:
        """A child of Python would start with Python's own peak."""
        peak = trial.folder / "dwarf.peak"
        export(trial, program, ["time", "--format=%M", f"--output={peak}"])
        return int(peak.read_text()) * 1024 / MB, None

    return measure


def rows(name: str, title: str, program: Program, with_perf: bool = False) -> list[Row]:
    limit = f"; perf stopped at {PERF_LIMIT_SECONDS} s" if with_perf else ""
    return [
        Row(f"dwarf-{name}", f"XML by line, {title}, ms{limit}", time_ms(program, with_perf),
            Target("<", 1000)),
        Row(f"dwarf-{name}-memory", "the same: peak memory, MB", peak_mb(program)),
    ]


ROWS = [
    *rows("gcc", "100 MB of DWARF", Program("g++", 100), with_perf=True),
    *rows("tenth", "10 MB of DWARF", Program("g++", 10), with_perf=True),
    *rows("clang", "100 MB of clang's", Program("clang++", 100)),
    *rows("separate", "100 MB in a debug file", Program("g++", 100, "none")),
    *rows("zlib", "100 MB in a compressed one", Program("g++", 100, "zlib")),
]
