"""How many of a compiler's stacks are whole at the default settings. See bench/README.md."""

import functools
import json

import load
from defaults import pair_for
from process import Failure, output_of, started, watch
from profilers import Everprof
from table import Figures, Row, Target
from trial import Trial

SECONDS = 30  # about 1,500 samples of each
WORKLOADS = load.BENCH / "workloads"


@functools.cache
def recorded(trial: Trial) -> Everprof:
    """The daemon starts cold, so the time in which it reads the compilers' unwind data counts."""
    ours = pair_for(trial, "deep").ours
    clang = ["clang++", "-std=c++20", "-O2", "-S", "-o", "-", str(WORKLOADS / "templates.cc")]
    rustc = ["/usr/bin/rustc", "-O", "-Ccodegen-units=1", "--emit=asm",
             "-o", str(trial.folder / "deep.s"),
             str(WORKLOADS / "generics.rs")]
    with started(ours.record_command()) as collector, load.repeating([clang, rustc]):
        watch([collector], SECONDS)
    return ours


def whole_percent(trial: Trial, program: str) -> Figures:
    options = ("--format=json", "--inclusive", "--top=1", f"--app=*/{program}")
    report = json.loads(output_of(recorded(trial).reader("report", *options)))
    if report["samples"] < 500 or report["lost"]:
        raise Failure(f"{program} has {report['samples']} samples, and {report['lost']} were lost")
    return 100 - 100 * sum(report["stacks"].values()) / report["samples"], None


ROWS = [
    Row("deep-clang", "defaults: clang++'s stacks that are whole, %",
        lambda trial: whole_percent(trial, "clang"), Target("≥", 99), digits=4),
    Row("deep-rustc", "defaults: rustc's stacks that are whole, %",
        lambda trial: whole_percent(trial, "rustc"), Target("≥", 99), digits=4),
]
