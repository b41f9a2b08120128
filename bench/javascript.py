"""How much of Node.js is named, whether that agrees with its own profiler, and what it costs.

See bench/README.md."""

import functools
import json
import math
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import load
from defaults import pair_for, require_little_loss
from memory import family
from process import Failure, output_of, run_together, started
from profilers import Everprof
from services import STORED_SECONDS, Service, serving, standing, visited
from table import Row, Target
from trial import USUAL_HZ, Trial

SERVER = Service("node", "Node.js server", "node orders.js {port} {workers}",
                 in_runtime="", whole="", warm_up_seconds=5)
TYPESCRIPT = Path("/usr/share/nodejs/typescript/lib")
COMPILE = [str(TYPESCRIPT / "tsc.js"), "--noEmit", "--allowJs", "--checkJs", "--target", "es2020",
           *map(str, sorted((load.BENCH.parent / "tools/html/assets").glob("*.js"))),
           str(TYPESCRIPT / "typescript.d.ts")]
COMPILATIONS = 3
DAEMON_START_SECONDS = 2

Function = tuple[str, int]  # a name and a first line


@dataclass(frozen=True)
class Shares:
    named: float
    whole: float


def shares_of(ours: Everprof, pids: list[int]) -> Shares:
    """In percent, of the samples with JavaScript or other generated code in their stack."""
    require_little_loss(ours)
    selector = f"--pid={','.join(map(str, pids))}"
    report = json.loads(output_of(ours.reader("report", "--format=json", "--by=function", selector)))
    samples = sum(row["samples"] for row in report["rows"] if row["language"] == "javascript")
    if samples == 0:
        raise Failure("no sample has a JavaScript function")
    unnamed = broken = 0
    for line in output_of(ours.reader("export", "--format=folded", selector)).splitlines():
        stack, _, count = line.rpartition(" ")
        unnamed += int(count) if "[unnamed javascript]" in stack else 0
        broken += int(count) if re.search(r"\[stack (cut|failed|gap)\]", stack) else 0
    return Shares(100 - 100 * unnamed / samples, 100 - 100 * broken / samples)


@functools.cache
def served(trial: Trial) -> Shares:
    ours = pair_for(trial, "node-served", USUAL_HZ).ours
    with serving(SERVER) as server, visited(server):
        run_together([ours.record_command()], STORED_SECONDS)
        pids = list(family(server.pid))
    return shares_of(ours, pids)


def compile_under(ours: Everprof, flags: list[str]) -> list[int]:
    pids = []
    with started(ours.record_command()):
        time.sleep(DAEMON_START_SECONDS)
        for _ in range(COMPILATIONS):
            with subprocess.Popen(["node", *flags, *COMPILE], stdout=subprocess.DEVNULL) as tsc:
                pids.append(tsc.pid)
    return pids


@functools.cache
def compiled(trial: Trial) -> Shares:
    ours = pair_for(trial, "tsc", USUAL_HZ).ours
    return shares_of(ours, compile_under(ours, []))


def count_theirs(path: Path, counts: Counter[Function]) -> None:
    """A builtin's samples go to the function that called it."""
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    for number in profile["samples"]:
        while number in parents and not nodes[number]["callFrame"]["url"]:
            number = parents[number]
        frame = nodes[number]["callFrame"]
        if frame["url"].endswith("tsc.js"):
            counts[frame["functionName"] or "(anonymous)", frame["lineNumber"] + 1] += 1


def count_ours(ours: Everprof, *arguments: str) -> Counter[Function]:
    counts: Counter[Function] = Counter()
    report = output_of(ours.reader("report", "--format=json", "--by=function", *arguments))
    for row in json.loads(report)["rows"]:
        if (row["function_file"] or "").endswith("tsc.js"):
            counts[row["function"], row["function_line"]] += row["samples"]
    return counts


def disagreement(trial: Trial) -> float:
    """The largest difference in a share among the ten hottest functions, in standard errors."""
    ours = pair_for(trial, "tsc-profiled", USUAL_HZ).ours
    folder = trial.folder / "cpu-prof"
    compile_under(ours, ["--cpu-prof", f"--cpu-prof-dir={folder}"])
    theirs: Counter[Function] = Counter()
    for path in folder.glob("*.cpuprofile"):
        count_theirs(path, theirs)
    # Node.js gives its collector's samples to no function.
    mine = count_ours(ours) - count_ours(ours, "--callers=v8::internal::Heap::CollectGarbage(*")
    n, m = mine.total(), theirs.total()

    def errors(function: Function) -> float:
        share = (mine[function] + theirs[function]) / (n + m)
        return abs(mine[function] / n - theirs[function] / m) / math.sqrt(
            share * (1 - share) * (1 / n + 1 / m))

    return max(errors(function) for function, _ in theirs.most_common(10))


ROWS = [
    Row("node-named", "Node.js server: % of JavaScript's samples with every function named",
        lambda trial: (served(trial).named, None), Target("≥", 95), digits=4),
    Row("node-whole", "Node.js server: % of those with whole stacks",
        lambda trial: (served(trial).whole, None), Target("≥", 97), digits=4),
    Row("node-cpu", "Node.js server: CPU at the defaults, % of all CPUs",
        lambda trial: (standing(trial, SERVER)[0].cpu_percent / load.CPUS, None),
        Target("<", 0.15), digits=2),
    Row("node-memory", "Node.js server: memory at the defaults, MB",
        lambda trial: (standing(trial, SERVER)[0].peak_mb, None), Target("<", 64)),
    Row("tsc-named", "tsc: % of JavaScript's samples with every function named",
        lambda trial: (compiled(trial).named, None), Target("≥", 95), digits=4),
    Row("tsc-whole", "tsc: % of those with whole stacks",
        lambda trial: (compiled(trial).whole, None), Target("≥", 97), digits=4),
    Row("tsc-agrees", "tsc: ten hottest functions beside --cpu-prof, standard errors at most",
        lambda trial: (disagreement(trial), None), Target("<", 4), digits=2),
]
