"""How much of Node.js is named, whether that agrees with perf and a perf map, and what it costs.

See bench/README.md."""

import functools
import json
import math
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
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
PERF_HZ = 1021  # out of step with ours
DAEMON_START_SECONDS = 2


@dataclass(frozen=True)
class Shares:
    named: float  # percent, of the samples that have a JavaScript function
    whole: float


def folded(ours: Everprof, pids: list[int], *flags: str) -> Iterator[tuple[str, int]]:
    command = ours.reader("export", "--format=folded", f"--pid={','.join(map(str, pids))}", *flags)
    for line in output_of(command).splitlines():
        stack, _, count = line.rpartition(" ")
        yield stack, int(count)


def shares_of(ours: Everprof, pids: list[int]) -> Shares:
    require_little_loss(ours)
    selector = f"--pid={','.join(map(str, pids))}"
    report = json.loads(output_of(
        ours.reader("report", "--format=json", "--by=function", selector)))
    in_javascript = sum(row["samples"] for row in report["rows"] if row["language"] == "javascript")
    if in_javascript == 0:
        raise Failure("no sample has a JavaScript function")
    stacks = list(folded(ours, pids))
    unnamed = sum(count for stack, count in stacks if "[unnamed javascript]" in stack)
    broken = sum(count for stack, count in stacks if re.search(r"\[stack (cut|failed|gap)]", stack))
    return Shares(100 - 100 * unnamed / in_javascript,
                  100 - 100 * broken / sum(count for _, count in stacks))


@functools.cache
def served(trial: Trial) -> Shares:
    ours = pair_for(trial, "node-served", USUAL_HZ).ours
    with serving(SERVER) as server, visited(server):
        run_together([ours.record_command()], STORED_SECONDS)
        pids = list(family(server.pid))
    return shares_of(ours, pids)


def compile_under(ours: Everprof, command: list[str]) -> None:
    with started(ours.record_command()):
        time.sleep(DAEMON_START_SECONDS)
        subprocess.run(command, cwd=ours.path.parent, capture_output=True)


def repeated(pid_file: Path, *flags: str) -> list[str]:
    script = f"""for i in $(seq {COMPILATIONS}); do "$@" & echo $! >>{pid_file}; wait; done"""
    return ["sh", "-c", script, "sh", "node", *flags, *COMPILE]


def pids_in(path: Path) -> list[int]:
    return list(map(int, path.read_text().split()))


@functools.cache
def compiled(trial: Trial) -> Shares:
    ours, pid_file = pair_for(trial, "tsc", USUAL_HZ).ours, trial.folder / "tsc-pids"
    compile_under(ours, repeated(pid_file))
    return shares_of(ours, pids_in(pid_file))


def disagreement(trial: Trial) -> float:
    """The largest difference in a share among the ten hottest functions, in standard errors.

    perf names compiled code by the perf map, which everprof's functions owe nothing to."""
    pair, pid_file = pair_for(trial, "tsc-mapped", USUAL_HZ), trial.folder / "tsc-mapped-pids"
    perf = ["perf", "record", "-o", str(pair.perf.path), "-e", trial.event, "-F", str(PERF_HZ)]
    compile_under(pair.ours, [*perf, "--", *repeated(pid_file, "--perf-basic-prof")])
    pids = pids_in(pid_file)
    theirs: Counter[str] = Counter()
    for line in output_of(pair.perf.reader("script", "-F", "ip,sym")).splitlines():
        if match := re.search(r":[~^+*]'?(\w+) \S*tsc\.js:", line):
            theirs[match[1]] += 1
    mine: Counter[str] = Counter()
    for stack, count in folded(pair.ours, pids, "--no-inline", "--image=[jit]"):
        if match := re.search(r";(\w+)( \(\S*tsc\.js[:\d]*\))?$", stack):
            mine[match[1]] += count
    for pid in pids:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    n, m = mine.total(), theirs.total()
    if n == 0 or m == 0:
        raise Failure("the compiler has no named samples")

    def errors(name: str) -> float:
        share = (mine[name] + theirs[name]) / (n + m)
        spread = math.sqrt(share * (1 - share) * (1 / n + 1 / m))
        return abs(mine[name] / n - theirs[name] / m) / spread

    return max(errors(name) for name, _ in theirs.most_common(10))


ROWS = [
    Row("node-named", "Node.js server: % of JavaScript's samples with every function named",
        lambda trial: (served(trial).named, None), Target("≥", 95), digits=4),
    Row("node-whole", "Node.js server: % of stacks that are whole",
        lambda trial: (served(trial).whole, None), Target("≥", 97), digits=4),
    Row("node-cpu", "Node.js server: CPU at the defaults, % of all CPUs",
        lambda trial: (standing(trial, SERVER)[0].cpu_percent / load.CPUS, None),
        Target("<", 0.15), digits=2),
    Row("node-memory", "Node.js server: memory at the defaults, MB",
        lambda trial: (standing(trial, SERVER)[0].peak_mb, None), Target("<", 64)),
    Row("tsc-named", "tsc: % of JavaScript's samples with every function named",
        lambda trial: (compiled(trial).named, None), Target("≥", 95), digits=4),
    Row("tsc-whole", "tsc: % of stacks that are whole",
        lambda trial: (compiled(trial).whole, None), Target("≥", 97), digits=4),
    Row("tsc-agrees", "tsc: ten hottest functions beside perf, standard errors at most",
        lambda trial: (disagreement(trial), None), Target("<", 4), digits=2),
]
