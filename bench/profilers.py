"""The same questions, put to everprof and to perf. An object is one recording."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from load import PROGRAMS
from process import Collector, Command, Cost, Failure, output_of, seconds_to_write, steady_cost

SNAPSHOT_BYTES = 32768
STACK_RING = "4M"
SCRIPT_LIMIT_SECONDS = 15


@dataclass(frozen=True)
class Sampling:
    event: str
    rate_hz: int
    stacks: bool
    seconds: int = 20  # so that the second half closes one slice
    perf_compresses: bool = True
    stack_size: str = f"{SNAPSHOT_BYTES // 1024}K"  # everprof's


@dataclass(frozen=True)
class Totals:
    samples: int
    lost: int


@dataclass(frozen=True)
class Named:
    image_percent: float
    symbol_percent: float


@dataclass(frozen=True)
class Stacks:
    seconds: float
    outermost: Counter[str]  # the workload's samples, by the outermost frame of each


class Recording(ABC):
    cost: Cost

    def __init__(self, path: Path, sampling: Sampling) -> None:
        self.path = path
        self.sampling = sampling
        self.output = path.with_suffix(".out")

    @abstractmethod
    def record_command(self) -> Command:
        """Samples every CPU until SIGINT."""

    @abstractmethod
    def report_command(self) -> Command:
        """Prints every row by image and symbol."""

    @abstractmethod
    def read_totals(self) -> Totals: ...

    @abstractmethod
    def read_named(self) -> Named: ...

    @abstractmethod
    def read_stacks(self) -> Stacks: ...

    @abstractmethod
    def sample_bytes(self) -> int: ...

    def seal(self, collector: Collector) -> float:
        """Finishes storing what was sampled, and gives the CPU seconds that this took."""
        return 0

    def record_alone(self) -> None:
        self.cost = steady_cost(self.record_command(), self.sampling.seconds, self.seal)

    def seconds_of(self, command: Command) -> float:
        """Timed on its second run, when what it reads is in the page cache."""
        seconds_to_write(command, self.output)
        return seconds_to_write(command, self.output)

    @cached_property
    def totals(self) -> Totals:
        totals = self.read_totals()
        if totals.samples == 0:
            raise Failure(f"{self.path.name} has no samples")
        return totals

    @cached_property
    def named(self) -> Named:
        return self.read_named()

    @cached_property
    def stacks(self) -> Stacks:
        return self.read_stacks()

    @cached_property
    def report_seconds(self) -> float:
        return self.seconds_of(self.report_command())


class Everprof(Recording):
    def __init__(self, path: Path, sampling: Sampling, build: Path) -> None:
        super().__init__(path, sampling)
        self.build = build

    def reader(self, *arguments: str) -> Command:
        return [self.build / "everprof", *arguments, f"--store={self.path}"]

    def record_command(self) -> Command:
        return [
            self.build / "everprofd",
            "--config=/dev/null",
            f"--store={self.path}",
            f"--socket={self.path}.socket",
            f"--event={self.sampling.event}",
            f"--rate={self.sampling.rate_hz}",
            f"--stacks={'unwind' if self.sampling.stacks else 'none'}",
            f"--stack-size={self.sampling.stack_size}",
        ]

    def control(self, *arguments: str) -> None:
        output_of([self.build / "everprof", *arguments, f"--socket={self.path}.socket"])

    def seal(self, collector: Collector, command: str = "stop") -> float:
        self.control("dump")
        unsealed = collector.cpu_seconds_so_far()
        self.control(command)
        return collector.cpu_seconds_so_far() - unsealed

    def report_command(self) -> Command:
        return self.reader("report", "--top=0")

    @cached_property
    def report(self) -> Any:
        return json.loads(output_of(self.reader("report", "--format=json")))

    def read_totals(self) -> Totals:
        return Totals(self.report["samples"], self.report["lost"])

    def read_named(self) -> Named:
        def percent_with(key: str) -> float:
            rows = [row for row in self.report["rows"] if row[key] not in (None, "[overflow]")]
            return 100 * sum(int(row["samples"]) for row in rows) / self.totals.samples

        return Named(percent_with("image"), percent_with("symbol"))

    def read_stacks(self) -> Stacks:
        seconds = self.seconds_of(self.reader("export", "--format=folded"))
        outermost: Counter[str] = Counter()
        with self.output.open(errors="replace") as lines:
            for line in lines:
                stack, _, samples = line.rpartition(" ")
                program, frame = stack.split(";", 2)[:2]
                if program in PROGRAMS:
                    outermost[frame] += int(samples)
        return Stacks(seconds, outermost)

    def sample_bytes(self) -> int:
        if any((self.path / "journal").iterdir()):
            raise Failure("everprofd left samples unsealed")
        return sum(path.stat().st_size for path in self.path.glob("epochs/*/*"))


class Perf(Recording):
    def reader(self, *arguments: str) -> Command:
        return ["perf", *arguments, "-i", self.path]

    def record_command(self) -> Command:
        stacks = [f"--call-graph=dwarf,{SNAPSHOT_BYTES}", "-m", STACK_RING]
        return [
            *("perf", "record", "-a", "--no-buildid", "-o", self.path),
            *(["-z"] if self.sampling.perf_compresses else []),
            *("-e", self.sampling.event, "-F", str(self.sampling.rate_hz)),
            *(stacks if self.sampling.stacks else []),
        ]

    def report_command(self) -> Command:
        return self.reader("report", "--stdio", "--sort=dso,sym")

    def read_totals(self) -> Totals:
        statistics = output_of(self.reader("report", "--stats"))
        of_event = statistics.partition(f"{self.sampling.event} stats:")[2].partition("stats:")[0]
        counts = dict(re.findall(r"(\w+) events: +(\d+)", of_event))
        return Totals(int(counts.get("SAMPLE", 0)), int(counts.get("LOST_SAMPLES", 0)))

    def read_named(self) -> Named:
        def percent_with(field: str) -> float:
            unknown = output_of(self.reader("script", "-F", f"ip,{field}")).count("[unknown]")
            return 100 - 100 * unknown / self.totals.samples

        return Named(percent_with("dso"), percent_with("sym"))

    def plain_script_seconds(self) -> float:
        """With inlined functions, as everprof has them, it takes minutes, and so is cut short."""
        script = self.reader("script", "-F", "comm,ip,sym")
        return seconds_to_write(script, self.output, SCRIPT_LIMIT_SECONDS)

    def read_stacks(self) -> Stacks:
        # By default perf cuts stacks at 127 frames, and asks addr2line about inlining, slowly.
        command = self.reader("script", "-F", "comm,ip,sym", "--no-inline", "--max-stack=1024")
        seconds = self.seconds_of(command)
        outermost: Counter[str] = Counter()
        for sample in self.output.read_text(errors="replace").split("\n\n"):
            program, *frames = sample.strip().split("\n")
            if program.strip() in PROGRAMS:
                outermost[frames[-1].split(maxsplit=1)[-1] if frames else ""] += 1
        return Stacks(seconds, outermost)

    def sample_bytes(self) -> int:
        """Less the size of a recording that ends at once: its header, and what already ran."""
        empty = Perf(self.path.with_suffix(".empty"), self.sampling)
        output_of([*empty.record_command(), "true"])
        return self.path.stat().st_size - empty.path.stat().st_size
