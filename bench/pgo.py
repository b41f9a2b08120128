"""The rows of profile-guided optimisation: a real program, rebuilt from each profiler's samples.

The builds are made once and serve every repeat, so the repeats show the noise of the timing."""

import json
import math
import os
import resource
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from process import Command, Failure, failure_of, output_of
from table import Figures, Row
from trial import Trial

ROOT = Path(__file__).resolve().parent.parent
DUKTAPE = Path("/usr/share/duktape")
BOLT = Path("/usr/lib/llvm-19/bin")
LINKED_AT = 0x400000  # on x86-64, for a program that is no PIE
RATE_HZ = 4999
TRAINING_RUNS = 8
TIMED_RUNS = 7

# Trained with one seed and timed with another.
DRIVER = r"""
#include <stdlib.h>
#include "duktape.c"
#define TEXT(...) #__VA_ARGS__
static const char script[] = TEXT((function (seed) {
    function next(n) { seed = (seed * 16807 + 11) % 2147483647; return seed % n; }
    function Order(id) {
        this.id = id;
        this.customer = "customer-" + next(200).toString(36);
        this.items = [];
        for (var i = next(6); i >= 0; i--) this.items.push({price: next(9000), n: 1 + next(4)});
    }
    function total(order) {
        return order.items.reduce(function (sum, item) { return sum + item.price * item.n; }, 0);
    }
    var size = 0;
    for (var round = 0; round < 12; round++) {
        var orders = [], spent = {};
        for (var i = 0; i < 400; i++) orders.push(new Order(i));
        orders = JSON.parse(JSON.stringify(orders));
        orders.sort(function (a, b) { return total(a) - total(b); });
        orders.forEach(function (o) { spent[o.customer] = (spent[o.customer] || 0) + total(o); });
        size += Object.keys(spent).map(function (name) {
            return name.replace(/^([a-z]+)-(.*)$/, "$2 $1").toUpperCase() + ": " + spent[name];
        }).join().length;
    }
    return size;
}));
int main(int argc, char **argv) {
    duk_context *context = duk_create_heap_default();
    duk_eval_string(context, script);
    duk_push_int(context, atoi(argv[argc - 1]));
    duk_call(context, 1);
    printf("%d\n", duk_get_int(context, -1));
}
"""


@dataclass(frozen=True)
class Setting:
    everprof: Path
    folder: Path  # lasts through all repeats
    event: str


@dataclass(frozen=True)
class Builds:
    plain: Path
    ours: Path
    perf: Path
    arguments: tuple[str, ...]


def run_together(*commands: Command) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(output_of, commands))


def train(setting: Setting, program: Path, arguments: Command, *perf_flags: str) -> None:
    """Both profilers sample the same runs, into PROGRAM.store and PROGRAM.data."""
    runs = f'for i in $(seq {TRAINING_RUNS}); do "$@" >/dev/null || exit; done'
    output_of([
        setting.everprof, "record", f"--store={program}.store", "-e", setting.event,
        f"--rate={RATE_HZ}", "--waits=0", "--",
        "perf", "record", "-e", f"{setting.event}:u", "-F", str(RATE_HZ), *perf_flags,
        "-o", f"{program}.data", "--", "sh", "-c", runs, "sh", program, *arguments,
    ])


def export(setting: Setting, program: Path, form: str) -> str:
    output_of([setting.everprof, "export", f"--store={program}.store", f"--format={form}",
               "-o", f"{program}.{form}", program])
    return f"{program}.{form}"


def compile_duktape(output: Path, *flags: str) -> Command:
    return ["clang", "-O2", "-gline-tables-only", "-fdebug-info-for-profiling",
            "-fno-pie", "-no-pie", "-Wl,--emit-relocs,-z,noseparate-code", f"-I{DUKTAPE}", *flags,
            "-o", output, output.parent / "driver.c", "-lm"]


@cache
def trained_duktape(setting: Setting) -> Path:
    plain = setting.folder / "duktape"
    (setting.folder / "driver.c").write_text(DRIVER)
    output_of(compile_duktape(plain))
    train(setting, plain, ["1"])
    return plain


def convert_for_llvm(program: Path) -> str:
    """llvm-profgen takes a perf.data only with branch records, so each address is a range."""
    script = output_of(["perf", "script", "-i", f"{program}.data", "-F", "ip,dso"])
    offsets = Counter(int(line.split()[0], 16) - LINKED_AT for line in script.splitlines()
                      if line.endswith(f"({program})"))
    lines = "".join(f"{offset:x}-{offset:x}:{samples}\n" for offset, samples in offsets.items())
    Path(f"{program}.ranges").write_text(f"{len(offsets)}\n{lines}0\n")
    output_of([output_of(["clang", "-print-prog-name=llvm-profgen"]).strip(), f"--binary={program}",
               f"--unsymbolized-profile={program}.ranges", "--format=text",
               f"--output={program}.afdo"])
    if Path(f"{program}.afdo").stat().st_size == 0:
        raise Failure("llvm-profgen wrote an empty profile")
    return f"{program}.afdo"


@cache
def llvm_builds(setting: Setting) -> Builds:
    plain = trained_duktape(setting)
    builds = Builds(plain, plain.with_name("llvm-ours"), plain.with_name("llvm-perf"), ("2",))
    run_together(
        compile_duktape(builds.ours, f"-fprofile-sample-use={export(setting, plain, 'llvm')}"),
        compile_duktape(builds.perf, f"-fprofile-sample-use={convert_for_llvm(plain)}"),
    )
    return builds


@cache
def bolt_builds(setting: Setting) -> Builds:
    plain = trained_duktape(setting)
    builds = Builds(plain, plain.with_name("bolt-ours"), plain.with_name("bolt-perf"), ("2",))
    output_of([BOLT / "perf2bolt", "-nl", "-p", f"{plain}.data", "-o", f"{plain}.fdata", plain])
    bolt: Command = [BOLT / "llvm-bolt", plain, "-reorder-blocks=ext-tsp",
                     "-reorder-functions=hfsort", "-split-functions", "-split-all-cold"]
    run_together([*bolt, "-data", export(setting, plain, "bolt"), "-o", builds.ours],
                 [*bolt, "-data", f"{plain}.fdata", "-o", builds.perf])
    return builds


def convert_for_go(program: Path) -> str:
    """Go reads no perf.data. This sums the calls in the two innermost frames of perf's stacks, as
    Go does with a pprof file, and writes them in the form of `go tool preprofile`."""
    script = output_of(["perf", "script", "-i", f"{program}.data", "-F", "ip,dso", "--no-inline"])
    stacks: Counter[tuple[int, ...]] = Counter()
    for sample in script.split("\n\n"):
        frames = [line.split() for line in sample.strip().splitlines()[:2]]
        if frames and all(frame[-1] == f"({program})" for frame in frames):
            # perf gives offsets in the file, and for a caller that of the return.
            stacks[tuple(LINKED_AT + int(f[0], 16) - i for i, f in enumerate(frames))] += 1
    addresses = sorted({address for stack in stacks for address in stack})
    answer = output_of(["llvm-symbolizer", "--output-style=JSON", f"--obj={program}",
                        *map(hex, addresses)])
    places = {address: each["Symbol"] for address, each in zip(addresses, json.loads(answer))}
    edges: Counter[str] = Counter()
    for stack, samples in stacks.items():
        chain = [place for address in stack for place in places[address]]
        for callee, caller in zip(chain, chain[1:]):
            if callee["FunctionName"] and caller["StartLine"]:
                offset = caller["Line"] - caller["StartLine"]
                edges[f"{caller['FunctionName']}\n{callee['FunctionName']}\n{offset}"] += samples
    if not edges:
        raise Failure("perf's stacks gave no calls")
    lines = "".join(f"{edge} {samples}\n" for edge, samples in edges.most_common())
    Path(f"{program}.edges").write_text(f"GO PREPROFILE V1\n{lines}")
    return f"{program}.edges"


@cache
def go_builds(setting: Setting) -> Builds:
    prefix = Path(output_of([ROOT / "scripts/conda-prefix", "go-nocgo=1.24"]).strip())
    sources = prefix / "go/src"
    plain = setting.folder / "gofmt"
    builds = Builds(plain, plain.with_name("go-ours"), plain.with_name("go-perf"),
                    ("-l", str(sources / "net/http")))
    go: Command = ["env", f"GOROOT={prefix}/go", "CGO_ENABLED=0", prefix / "bin/go", "build"]
    output_of([*go, "-o", plain, "cmd/gofmt"])
    train(setting, plain, ["-l", sources / "go/types", sources / "go/ast"], "-g")
    # The second flag is what the first gives every package, after `go tool preprofile`.
    flags = {builds.ours: f"-pgo={export(setting, plain, 'pprof')}",
             builds.perf: f"-gcflags=all=-pgoprofile={convert_for_go(plain)}"}
    run_together(*([*go, flag, "-o", output, "cmd/gofmt"] for output, flag in flags.items()))
    return builds


def timed_run(command: Command) -> tuple[float, bytes]:
    """Its CPU seconds, and its output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, capture_output=True, env={**os.environ, "GOMAXPROCS": "1"})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode != 0:
        raise failure_of(command, result.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, result.stdout


@cache
def percents(build: Callable[[Setting], Builds], trial: Trial) -> list[float]:
    """The least times of our build, of perf's and of a copy of the plain one. They run in turns."""
    builds = build(Setting(trial.build / "everprof", trial.folder.parent, trial.event))
    print(f"  timing {builds.ours.name}", file=sys.stderr)
    copy = Path(shutil.copy(builds.plain, trial.folder / "copy"))
    programs = [builds.plain, builds.ours, builds.perf, copy]
    least = dict.fromkeys(programs, math.inf)
    for turn in range(TIMED_RUNS):
        order = programs[turn % len(programs):] + programs[:turn % len(programs)]
        runs = {program: timed_run([program, *builds.arguments]) for program in order}
        if len({output for _, output in runs.values()}) > 1:
            raise Failure(f"the builds of {builds.plain.name} differ in their output")
        least = {program: min(least[program], runs[program][0]) for program in programs}
    return [100 * least[program] / least[builds.plain] for program in programs[1:]]


def time_row(build: Callable[[Setting], Builds], trial: Trial) -> Figures:
    ours, perf, _ = percents(build, trial)
    return ours, perf


def noise_row(build: Callable[[Setting], Builds], trial: Trial) -> Figures:
    return percents(build, trial)[2], None


ROWS = [
    row
    for name, title, build in (
        ("llvm", "Duktape rebuilt by clang", llvm_builds),
        ("bolt", "Duktape after BOLT", bolt_builds),
        ("go", "gofmt rebuilt by Go", go_builds),
    )
    for row in (
        Row(f"pgo-{name}", f"{title}: % of the plain build's CPU time", partial(time_row, build)),
        Row(f"pgo-{name}-noise", "the same for a copy of the plain build",
            partial(noise_row, build)),
    )
]
