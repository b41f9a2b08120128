"""The daemon on a scripted machine of 256 CPUs. tests/simulation/README.md has the model."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from memory import MemoryWatch, family, read
from process import LOOK_SECONDS, Failure, cpu_seconds_by_process, output_of
from table import Guard, Row, Target
from trial import FAST_HZ, USUAL_HZ, Trial

MB = 1e6
KERNEL_TEXT_BYTES = 16 << 20
# Images are copies of libraries that the daemon links: the first few of large ones, most of small.
LARGE_LIBRARIES = ("libdw.so", "libc.so", "libglib-2.0.so", "libzstd.so")
SMALL_LIBRARIES = ("libelf.so", "libz.so", "liblzma.so", "libjson-c.so")
LARGE_ONE_IN = 25
WARM_UP_SLICES = 20  # each asks about at most 1,024 new processes
BUILD_ID_NOTE = re.compile(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0")
SHARED = re.compile(r"RssShmem:\s+(\d+) kB")


@dataclass(frozen=True)
class Machine:
    cpus: int
    processes: int
    images: int
    times_longer: int  # so that a few slices do not make the figure


@dataclass(frozen=True)
class Load:
    stacks: str
    rate_hz: int
    warm_up_ms: int
    measured_ms: int


@dataclass(frozen=True)
class Outcome:
    samples_a_second: float
    warm_up_cpu_seconds: float
    peak_bytes: int
    whole_percent: float


FULL, TENTH = Machine(256, 10_000, 2_000, 1), Machine(26, 1_000, 200, 2)
FLAT, STACKS = Load("none", FAST_HZ, 1_000, 4_500), Load("unwind", USUAL_HZ, 1_250, 2_000)


@cache
def images(build: Path, n: int) -> Path:
    """A folder of ELF files, each with a build ID of its own.

    They are named as libraries are, since other mapped files count as code that may move."""
    linked = output_of(["ldd", build / "everprof"])
    paths = dict(re.findall(r"(\S+\.so)\S* => (\S+)", linked))
    folder = Path(tempfile.mkdtemp(prefix="images-"))
    folder.chmod(0o755)
    for number in range(n):
        names = LARGE_LIBRARIES if number < n // LARGE_ONE_IN else SMALL_LIBRARIES
        path = Path(paths[names[(number + number // 4) % len(names)]])
        content = bytearray(path.read_bytes())
        note = BUILD_ID_NOTE.search(content)
        if not note:
            raise Failure(f"{path} has no build ID")
        content[note.end():note.end() + 4] = number.to_bytes(4, "little")
        (folder / f"image-{number:04}.so").write_bytes(content)
    return folder


class Watch(MemoryWatch):
    """Of the daemon's processes, without the scripted kernel's. Its rings are shared memory."""

    def __init__(self, pid: int) -> None:
        super().__init__(pid)
        self.seconds: dict[int, float] = {}
        self.lock = threading.Lock()

    def look(self) -> None:
        with self.lock:
            pids = family(self.pid)[1:]
            shared = SHARED.search(read(Path(f"/proc/{pids[0]}/status"))) if pids else None
            kib = sum(map(self.resident_kib, pids)) - (int(shared[1]) if shared else 0)
            if shared:
                self.peak_bytes = max(self.peak_bytes, kib * 1024)
                self.seconds.update(cpu_seconds_by_process(pids[0]))

    def cpu_seconds(self) -> float:
        """A worker ends only after it has long been idle, so the last look at it has all."""
        self.look()
        return sum(self.seconds.values())

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()

        def keep_looking() -> None:
            while not ended.wait(LOOK_SECONDS):
                self.look()

        thread = threading.Thread(target=keep_looking)
        thread.start()
        try:
            yield
        except BaseException:
            # The daemon has a process group of its own, and would outlive its kernel.
            for pid in family(self.pid)[1:2]:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
            raise
        finally:
            ended.set()
            thread.join()


def report_of(trial: Trial, store: Path, option: str) -> Any:
    command = [trial.build / "everprof", "report", f"--store={store}", "--format=json", "--top=0"]
    return json.loads(output_of([*map(str, command), option]))


def named_samples(trial: Trial, store: Path, samples: int) -> int:
    """Those under an image that was identified. All must be in sealed epochs."""
    report = report_of(trial, store, "--by=image")
    if report["samples"] != samples or report["lost"] or any((store / "journal").iterdir()):
        raise Failure(f"{report['samples']} of {samples} samples are sealed, {report['lost']} lost")
    return sum(row["samples"] for row in report["rows"] if row["image_id"])


def whole_percent(trial: Trial, store: Path) -> float:
    report = report_of(trial, store, "--callers=intel_idle")
    return float(100 - 100 * sum(report["stacks"].values()) / report["samples"])


class Script:
    """One scripted kernel and its daemon, which is stopped whenever no line is running."""

    def __init__(self, trial: Trial, machine: Machine, load: Load, memory: Path,
                 stack: contextlib.ExitStack) -> None:
        self.trial, self.machine, self.load = trial, machine, load
        name = f"scale-{machine.cpus}-{load.stacks}"
        self.store, socket = trial.folder / name, trial.folder / f"{name}.socket"
        self.log = trial.folder / f"{name}.log"
        dump, self.rotate = (f"$ {trial.build}/everprof {command} --socket={socket} >/dev/null"
                             for command in ("dump", "rotate"))
        self.kernel = stack.enter_context(subprocess.Popen(
            [trial.build / "tests/simulation/simulate", memory / name], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=stack.enter_context(self.log.open("w")), text=True))
        self.watch = Watch(self.kernel.pid)
        stack.enter_context(self.watch.running())
        self.send(
            f"online 0-{machine.cpus - 1}",
            f"kernel text={KERNEL_TEXT_BYTES}",
            "event cpu-clock",
            "tick 750ms",
            f"daemon --store={self.store} --socket={socket} --event=cpu-clock"
            f" --rate={load.rate_hz} --stacks={load.stacks}",
            f"crowd {machine.processes} {images(trial.build, machine.images)}",
            *[f"bustle {load.warm_up_ms // WARM_UP_SLICES}ms", dump] * WARM_UP_SLICES,
        )

    def send(self, *lines: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            print(*lines, self.rotate, "account cpu-clock", sep="\n", file=self.kernel.stdin,
                  flush=True)

    def samples_so_far(self) -> int:
        """Waits until the lines have run, and returns the samples that have reached the rings."""
        assert self.kernel.stdout
        answer = self.kernel.stdout.readline()
        if not answer:
            raise Failure(f"the scripted kernel has stopped: {self.log.read_text()}")
        return int(answer.split()[0])

    def await_warm_up(self) -> None:
        self.earlier = self.samples_so_far()
        self.named_earlier = named_samples(self.trial, self.store, self.earlier)
        self.warm_up_seconds = self.watch.cpu_seconds()

    def measure(self) -> None:
        self.send(f"bustle {self.load.measured_ms * self.machine.times_longer}ms")
        self.measured = self.samples_so_far() - self.earlier
        self.seconds = self.watch.cpu_seconds() - self.warm_up_seconds

    def outcome(self) -> Outcome:
        named = named_samples(self.trial, self.store, self.earlier + self.measured)
        if named - self.named_earlier != self.measured:
            raise Failure("some samples are not under their images")
        whole = whole_percent(self.trial, self.store) if self.load.stacks != "none" else 0
        return Outcome(self.measured / self.seconds, self.warm_up_seconds, self.watch.peak_bytes,
                       whole)


@cache
def outcomes(trial: Trial, machine: Machine) -> dict[Load, Outcome]:
    """The loads warm up and are checked side by side, but each is measured alone."""
    if f"scale-{machine.cpus}" in trial.tried:
        raise Failure(f"scripting {machine.cpus} CPUs failed")
    trial.tried.add(f"scale-{machine.cpus}")
    print(f"  scripting {machine.cpus} CPUs", file=sys.stderr)
    loads = STACKS, FLAT  # stacks first, before its idle worker ends
    with (
        ThreadPoolExecutor() as checks,
        tempfile.TemporaryDirectory(prefix="everprof-bench-", dir="/dev/shm") as memory,
    ):
        Path(memory).chmod(0o755)
        with contextlib.ExitStack() as stack:
            scripts = [Script(trial, machine, load, Path(memory), stack) for load in loads]
            for script in reversed(scripts):
                script.await_warm_up()
            for script in scripts:
                script.measure()
        checked = checks.map(Script.outcome, scripts)
    return dict(zip(loads, checked))


def rows(name: str, title: str, machine: Machine) -> Iterator[Row]:
    def row(suffix: str, text: str, load: Load, figure: Callable[[Outcome], float],
            target: Target | None = None) -> Row:
        return Row(f"{name}-{suffix}", f"{title}, {text}",
                   lambda trial: (figure(outcomes(trial, machine)[load]), None), target)

    for kind, load, least in (("flat", FLAT, 2500), ("stacks", STACKS, 50)):
        yield row(kind, f"{kind}: thousand samples a CPU second", load,
                  lambda each: each.samples_a_second / 1e3, Guard("≥", least))
        yield row(f"{kind}-memory", f"{kind}: peak memory, MB", load,
                  lambda each: each.peak_bytes / MB, Target("<", 256))
        yield row(f"{kind}-warm-up", f"{kind}: CPU to warm up, s", load,
                  lambda each: each.warm_up_cpu_seconds)
    yield row("stacks-complete", "stacks: % complete", STACKS,
              lambda each: each.whole_percent, Target("≥", 99))


ROWS = [*rows("scale", "256 CPUs", FULL), *rows("tenth", "26 CPUs", TENTH)]
