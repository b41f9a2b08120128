"""The daemon on a scripted machine of 256 CPUs. tests/simulation/README.md has the model."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from memory import MemoryWatch, family, read
from process import LOOK_SECONDS, Failure, cpu_seconds_by_process, output_of
from table import Row, Target
from trial import FAST_HZ, USUAL_HZ, Trial

MB = 1e6
KERNEL_TEXT_BYTES = 16 << 20
# Images are copies of libraries that the daemon links: the first few of large ones, most of small.
LARGE_LIBRARIES = ("libdw.so", "libc.so", "libglib-2.0.so", "libzstd.so")
SMALL_LIBRARIES = ("libelf.so", "libz.so", "liblzma.so", "libjson-c.so")
LARGE_ONE_IN = 25
WARM_UP_SLICES = 20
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


FULL, TENTH = Machine(256, 10_000, 2_000, 1), Machine(26, 1_000, 200, 3)
FLAT, STACKS = Load("none", FAST_HZ, 1_000, 8_000), Load("unwind", USUAL_HZ, 1_500, 2_500)


@cache
def images(build: Path, n: int) -> Path:
    """A folder of ELF files, each with a build ID of its own."""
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
        (folder / f"image-{number:04}").write_bytes(content)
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


def play(kernel: "subprocess.Popen[str]", *lines: str) -> int:
    """Waits until the lines have run, and returns the samples that have reached the rings."""
    assert kernel.stdin and kernel.stdout
    with contextlib.suppress(BrokenPipeError):
        print(*lines, "account cpu-clock", sep="\n", file=kernel.stdin, flush=True)
    answer = kernel.stdout.readline()
    if not answer:
        raise Failure("the scripted kernel has stopped")
    return int(answer.split()[0])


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


@cache
def outcome(trial: Trial, machine: Machine, load: Load) -> Outcome:
    print(f"  scripting {machine.cpus} CPUs at {load.rate_hz} Hz", file=sys.stderr)
    store, socket = trial.folder / "scale-store", trial.folder / "scale.socket"
    dump, rotate = (f"$ {trial.build}/everprof {command} --socket={socket} >/dev/null"
                    for command in ("dump", "rotate"))
    with (
        tempfile.TemporaryDirectory(prefix="everprof-bench-", dir="/dev/shm") as memory,
        (trial.folder / "scale.log").open("w+") as log,
        subprocess.Popen([trial.build / "tests/simulation/simulate", f"{memory}/machine"],
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
                         text=True) as kernel,
    ):
        Path(memory).chmod(0o755)
        watch = Watch(kernel.pid)
        try:
            with watch.running():
                earlier = play(
                    kernel,
                    f"online 0-{machine.cpus - 1}",
                    f"kernel text={KERNEL_TEXT_BYTES}",
                    "event cpu-clock",
                    "tick 750ms",
                    f"daemon --store={store} --socket={socket} --event=cpu-clock"
                    f" --rate={load.rate_hz} --stacks={load.stacks}",
                    f"crowd {machine.processes} {images(trial.build, machine.images)}",
                    *[f"bustle {load.warm_up_ms // WARM_UP_SLICES}ms", dump] * WARM_UP_SLICES,
                    rotate,
                )
                named_earlier = named_samples(trial, store, earlier)
                warm_up_seconds = watch.cpu_seconds()
                measured_ms = load.measured_ms * machine.times_longer
                samples = play(kernel, f"bustle {measured_ms}ms", rotate)
                seconds = watch.cpu_seconds() - warm_up_seconds
        except Failure as failure:
            raise Failure(f"{failure}: {Path(log.name).read_text()}") from None
    if named_samples(trial, store, samples) - named_earlier != samples - earlier:
        raise Failure("some samples are not under their images")
    whole = whole_percent(trial, store) if load.stacks != "none" else 0
    shutil.rmtree(store)
    return Outcome((samples - earlier) / seconds, warm_up_seconds, watch.peak_bytes, whole)


def rows(name: str, title: str, machine: Machine) -> Iterator[Row]:
    def row(suffix: str, text: str, load: Load, figure: Callable[[Outcome], float],
            target: Target | None = None) -> Row:
        return Row(f"{name}-{suffix}", f"{title}, {text}",
                   lambda trial: (figure(outcome(trial, machine, load)), None), target)

    for kind, load, least in (("flat", FLAT, 5000), ("stacks", STACKS, 100)):
        yield row(kind, f"{kind}: thousand samples a CPU second", load,
                  lambda each: each.samples_a_second / 1e3, Target("≥", least))
        yield row(f"{kind}-memory", f"{kind}: peak memory, MB", load,
                  lambda each: each.peak_bytes / MB, Target("<", 256))
        yield row(f"{kind}-warm-up", f"{kind}: CPU to warm up, s", load,
                  lambda each: each.warm_up_cpu_seconds)
    yield row("stacks-complete", "stacks: % complete", STACKS,
              lambda each: each.whole_percent, Target("≥", 99))


ROWS = [*rows("scale", "256 CPUs", FULL), *rows("tenth", "26 CPUs", TENTH)]
