"""The rows of the benchmark, with their targets. bench/README.md explains each."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

import load
from process import Failure, output_of, seconds_to_write, steady_cost
from profilers import SCRIPT_LIMIT_SECONDS, Perf, Recording
from table import Figures, Guard, Row, Target
from trial import FAST_HZ, Trial

MB = 1e6
COPYING_SECONDS = 10  # for collectors that need no warming up
INTERPRETER = "_PyEval_EvalFrameDefault"
# Where a program, its dynamic linker or a thread begins, less any leading underscores.
ROOTS = {"start", "dl_start_user", "clone", "clone3", "GI___clone", "GI___clone3", "thread_start"}


def cpu_percent(recording: Recording) -> float:
    return recording.cost.cpu_percent


def beside_plain_perf(trial: Trial) -> Figures:
    """As in `fast`, but perf only copies."""
    sampling = replace(trial.fast.perf.sampling, perf_compresses=False, seconds=COPYING_SECONDS)
    perf = Perf(trial.folder / "plain-perf", sampling)
    with load.compiler_and_python():
        perf.record_alone()
    return cpu_percent(trial.fast.ours), cpu_percent(perf)


def beside_drain(trial: Trial) -> Figures:
    program = trial.folder / "drain"
    output_of(["cc", "-O2", "-o", program, load.BENCH / "drain.c"])
    with load.compiler_and_python():
        cost = steady_cost([program, trial.event, str(FAST_HZ)], COPYING_SECONDS)
    return cpu_percent(trial.fast.ours), cost.cpu_percent


def peak_mb(recording: Recording) -> float:
    return recording.cost.peak_bytes / MB


def start_rows(name: str, title: str, ours: Callable[[Trial], Recording]) -> list[Row]:
    """What the steady rows leave out. perf does this work when it reads, and so has no figure."""
    return [
        Row(f"{name}-start", f"{title}: CPU in the first 10 seconds, ms",
            lambda trial: (1e3 * ours(trial).cost.start_cpu_seconds, None)),
        Row(f"{name}-start-memory", f"{title}: peak memory in those, MB",
            lambda trial: (ours(trial).cost.start_peak_bytes / MB, None)),
    ]


def lost_percent(recording: Recording) -> float:
    return 100 * recording.totals.lost / (recording.totals.samples + recording.totals.lost)


def bytes_a_sample(recording: Recording) -> float:
    return recording.sample_bytes() / recording.totals.samples


def stack_bytes_a_sample(trial: Trial) -> Figures:
    """Both over everprof's samples, since perf may be unable to count its own."""
    samples = trial.stacks.ours.totals.samples
    return trial.stacks.each(lambda each: each.sample_bytes() / samples)


def images_mb(trial: Trial, name: str) -> Figures:
    files = trial.usual.ours.path.glob(f"images/*/{name}")
    return sum(path.stat().st_size for path in files) / MB, None


def export_xml(trial: Trial, detail: str) -> float:
    ours = trial.reading.ours
    return ours.seconds_of(ours.reader("xml", str(load.PYTHON), f"--detail={detail}"))


def xml_ms(trial: Trial) -> Figures:
    return 1e3 * export_xml(trial, "line"), 1e3 * trial.reading.perf.report_seconds


def xml_bytes_each(trial: Trial, detail: str, tag: bytes) -> Figures:
    export_xml(trial, detail)
    document = trial.reading.ours.output.read_bytes()
    if b' l="' not in document:
        raise Failure(f"the XML of {load.PYTHON} has no source lines")
    return len(document) / document.count(tag), None


def annotate_ms(trial: Trial) -> Figures:
    """Python's interpreter loop, with source and instructions, all of it as perf shows it."""
    ours, perf = trial.reading.ours, trial.reading.perf
    commands = {
        ours: ours.reader("annotate", str(load.PYTHON), f"--symbol={INTERPRETER}",
                          "--source", "--asm", "--full"),
        perf: perf.reader("annotate", "--stdio", f"--dsos={load.PYTHON.name}", INTERPRETER),
    }

    def ms_of(recording: Recording) -> float:
        seconds = recording.seconds_of(commands[recording])
        if recording.output.read_bytes().count(b"\n") < 1000:
            raise Failure(f"{recording.path.name} gave no listing of {INTERPRETER}")
        return 1e3 * seconds

    return trial.reading.each(ms_of)


def version_ms(trial: Trial) -> Figures:
    def ms_of(program: str | Path) -> float:
        output = trial.folder / "version.out"
        return 1e3 * median(seconds_to_write([program, "--version"], output) for _ in range(21))

    return ms_of(trial.build / "everprof"), ms_of("perf")


def folded_ms(trial: Trial) -> Figures:
    pair = trial.unwound
    return 1e3 * pair.ours.stacks.seconds, 1e3 * pair.perf.plain_script_seconds()


def complete_percent(recording: Recording, leaving_out: str | None = None) -> float:
    counts = {frame: n for frame, n in recording.stacks.outermost.items() if frame != leaving_out}
    if not counts:
        raise Failure(f"{recording.path.name} has no stacks of the workload")
    complete = sum(n for frame, n in counts.items() if frame.lstrip("_") in ROOTS)
    return 100 * complete / sum(counts.values())


ROWS = [
    Row("flat-cpu", "9973 Hz: % of one CPU; perf with -z",
        lambda trial: trial.fast.each(cpu_percent), Guard("≤", 2.5, of_ratio=True)),
    Row("flat-plain", "CPU at 9973 Hz without stacks, where perf only copies, % of one CPU",
        beside_plain_perf),
    Row("flat-drain", "9973 Hz: % of one CPU; beside draining alone", beside_drain),
    Row("flat-lost", "9973 Hz: % of samples lost",
        lambda trial: trial.fast.each(lost_percent), Guard("≤", 0.1), digits=2),
    Row("flat-memory", "9973 Hz: peak memory, MB",
        lambda trial: trial.fast.each(peak_mb), Guard("<", 24)),
    *start_rows("flat", "9973 Hz", lambda trial: trial.fast.ours),
    Row("disk-epochs", "997 Hz: bytes a sample",
        lambda trial: trial.usual.each(bytes_a_sample), Target("≤", 0.25, of_ratio=True)),
    Row("disk-indexes", "symbol indexes, MB", lambda trial: images_mb(trial, "index")),
    Row("disk-binaries", "kept binaries, MB", lambda trial: images_mb(trial, "binary")),

    Row("report-samples", "samples read",
        lambda trial: trial.reading.each(lambda each: each.totals.samples)),
    Row("report-time", "A report of 400,000 samples, ms",
        lambda trial: trial.reading.each(lambda each: 1e3 * each.report_seconds),
        Target("≤", 0.05, of_ratio=True)),
    Row("xml-time", "XML by line, ms", xml_ms, Target("≤", 1, of_ratio=True)),
    Row("xml-line", "XML, bytes a line",
        lambda trial: xml_bytes_each(trial, "line", b"<l "), Target("≤", 45)),
    Row("xml-address", "XML, bytes an address",
        lambda trial: xml_bytes_each(trial, "address", b"<a "), Target("≤", 45)),
    Row("annotate-time", "annotate one function, ms", annotate_ms, Target("≤", 1, of_ratio=True)),
    Row("version-time", "--version, ms", version_ms, Target("<", 10)),

    Row("build-images", "a build: % with an image",
        lambda trial: trial.building.each(lambda each: each.named.image_percent),
        Target("≥", 99.9), digits=4),
    Row("build-symbols", "a build: % with a symbol",
        lambda trial: trial.building.each(lambda each: each.named.symbol_percent),
        Target("≥", 1, of_ratio=True, noise=0.01), digits=4),

    Row("stacks-cpu", "CPU at 997 Hz with stacks, % of one CPU",
        lambda trial: trial.stacks.each(cpu_percent), Target("≤", 1 / 6, of_ratio=True)),
    Row("stacks-lost", "stacks: samples lost",
        lambda trial: (trial.stacks.ours.totals.lost, None), Target("≤", 0)),
    Row("stacks-memory", "stacks: peak memory, MB",
        lambda trial: trial.stacks.each(peak_mb), Target("<", 64)),
    *start_rows("stacks", "stacks", lambda trial: trial.stacks.ours),
    Row("stacks-disk", "Disk for one sample with its stack, bytes",
        stack_bytes_a_sample, Target("≤", 12)),
    Row("stacks-complete", "Stacks that are complete, %",
        lambda trial: trial.unwound.each(complete_percent),
        Target("≥", 1, of_ratio=True, noise=0.001), digits=4),
    Row("stacks-fitting", "stacks that fit: % complete",
        lambda trial: (complete_percent(trial.unwound.ours, leaving_out="[stack cut]"), None),
        Target("≥", 99), digits=4),
    Row("stacks-folded", f"folded stacks, ms; perf stopped at {SCRIPT_LIMIT_SECONDS} s",
        folded_ms, Target("≤", 0.1, of_ratio=True)),
    Row("stacks-no-inline", "the same; perf without inlines",
        lambda trial: trial.unwound.each(lambda each: 1e3 * each.stacks.seconds)),
]
