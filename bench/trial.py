"""One repeat of the benchmark. Each pair of recordings is made when a row first asks for it."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import load
from process import Failure, run_together
from profilers import Everprof, Perf, Recording, Sampling

FAST_HZ = 9973
USUAL_HZ = 997
REPORT_SAMPLES = 400_000
UNWOUND_SAMPLES = 20_000  # 660 MB of perf's
UNWOUND_SECONDS = 10


@dataclass(frozen=True)
class Pair:
    ours: Everprof
    perf: Perf

    def each(self, figure: Callable[[Recording], float]) -> tuple[float, float]:
        return figure(self.ours), figure(self.perf)


def common_event(build: Path, scratch: Path) -> str:
    ours = [str(build / "everprof"), "record", f"--store={scratch}/probe", "-e", "cycles", "true"]
    perf = subprocess.run(["perf", "stat", "-e", "cycles", "true"], capture_output=True)
    perf_can = perf.returncode == 0 and b"<not supported>" not in perf.stderr
    both_can = perf_can and subprocess.run(ours, capture_output=True).returncode == 0
    return "cycles" if both_can else "cpu-clock"


class Trial:
    def __init__(self, build: Path, folder: Path, event: str, perf_first: bool) -> None:
        self.build = build
        self.folder = folder
        self.event = event
        self.perf_first = perf_first
        self.tried: set[str] = set()

    def record(
        self,
        name: str,
        sampling: Sampling,
        workload: Callable[[], AbstractContextManager[None]] = load.compiler_and_python,
        together: bool = False,
    ) -> Pair:
        """`together` gives both the very same work, and suits any figure but their own cost."""
        if name in self.tried:
            raise Failure(f"the recording '{name}' failed")
        self.tried.add(name)
        print(f"  recording '{name}' at {sampling.rate_hz} Hz", file=sys.stderr)
        pair = Pair(
            Everprof(self.folder / f"{name}-everprof", sampling, self.build),
            Perf(self.folder / f"{name}-perf", sampling),
        )
        order = [pair.perf, pair.ours] if self.perf_first else [pair.ours, pair.perf]
        if together:
            with workload():
                run_together([each.record_command() for each in order], sampling.seconds)
        else:
            for recording in order:
                with workload():
                    recording.record_alone()
        return pair

    @cached_property
    def fast(self) -> Pair:
        return self.record("fast", Sampling(self.event, FAST_HZ, stacks=False))

    @cached_property
    def reading(self) -> Pair:
        """About REPORT_SAMPLES samples, which on two CPUs is what `fast` holds."""
        rate_hz = REPORT_SAMPLES // (Sampling.seconds * load.CPUS)
        if rate_hz >= FAST_HZ:
            return self.fast
        return self.record("reading", Sampling(self.event, rate_hz, stacks=False), together=True)

    @cached_property
    def usual(self) -> Pair:
        return self.record("usual", Sampling(self.event, USUAL_HZ, stacks=False), together=True)

    @cached_property
    def building(self) -> Pair:
        return self.record(
            "building",
            Sampling(self.event, USUAL_HZ, stacks=False),
            lambda: load.parallel_build(self.folder / "build"),
            together=True,
        )

    @cached_property
    def stacks(self) -> Pair:
        return self.record("stacks", Sampling(self.event, USUAL_HZ, stacks=True))

    @cached_property
    def unwound(self) -> Pair:
        """For reading stacks back, which perf 6.1 often cannot do from what `-z` wrote."""
        rate_hz = min(USUAL_HZ, UNWOUND_SAMPLES // (UNWOUND_SECONDS * load.CPUS))
        sampling = Sampling(
            self.event, rate_hz, stacks=True, seconds=UNWOUND_SECONDS, perf_compresses=False
        )
        return self.record("unwound", sampling, together=True)
