"""How much of a JVM is named, whether that agrees with Flight Recorder, and what it costs.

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
from process import Failure, output_of, run_together, started
from profilers import Everprof
from services import STORED_SECONDS, WORKLOADS, Service, serving, standing, visited
from table import Row, Target
from trial import USUAL_HZ, Trial

LIBRARIES = ":".join(f"/usr/share/java/{name}.jar" for name in [
    "servlet-api", *(f"jetty9-{part}" for part in [
        "server", "servlet", "security", "http", "io", "util", "util-ajax"])])
SERVER = Service("java", "Jetty", f"java -cp {LIBRARIES} Shop.java {{port}}",
                 in_runtime="", whole="", warm_up_seconds=30)
COPIES = 400  # of the servlet, for javac to compile
COMPILATIONS = 2
DAEMON_START_SECONDS = 2
RECORDER_SETTINGS = """<?xml version="1.0"?><configuration version="2.0">
<event name="jdk.ExecutionSample"><setting name="enabled">true</setting>
<setting name="period">5 ms</setting></event></configuration>"""


@dataclass(frozen=True)
class Shares:
    named: float
    whole: float


def selector(pids: list[int]) -> str:
    return f"--pid={','.join(map(str, pids))}"


def java_rows(ours: Everprof, *arguments: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    report = output_of(ours.reader("report", "--format=json", "--by=function", *arguments))
    for row in json.loads(report)["rows"]:
        if row["language"] == "java":
            counts[row["function"]] += row["samples"]
    return counts


def shares_of(ours: Everprof, pids: list[int]) -> Shares:
    """In percent: of the samples in generated code, and of those with Java in their stack."""
    require_little_loss(ours)
    generated = ["--image=[anonymous]", selector(pids)]
    report = output_of(ours.reader("report", "--format=json", *generated))
    n_generated = json.loads(report)["selected"]
    if n_generated == 0:
        raise Failure("no sample is in generated code")
    named = java_rows(ours, *generated)
    del named["[unnamed java]"]
    broken = 0
    for line in output_of(ours.reader("export", "--format=folded", selector(pids))).splitlines():
        stack, _, count = line.rpartition(" ")
        broken += int(count) if re.search(r"\[stack (cut|failed|gap)\]", stack) else 0
    return Shares(100 * named.total() / n_generated,
                  100 - 100 * broken / java_rows(ours, selector(pids)).total())


@functools.cache
def served(trial: Trial) -> Shares:
    ours = pair_for(trial, "jetty-served", USUAL_HZ).ours
    with serving(SERVER) as server, visited(server):
        run_together([ours.record_command()], STORED_SECONDS)
    return shares_of(ours, [server.pid])


@functools.cache
def sources(trial: Trial) -> list[str]:
    folder = trial.folder / "java"
    folder.mkdir()
    for number in range(COPIES):
        text = (WORKLOADS / "Shop.java").read_text().replace("Shop", f"Shop{number}")
        (folder / f"Shop{number}.java").write_text(text)
    return [str(path) for path in folder.iterdir()]


def compile_under(trial: Trial, ours: Everprof, flags: list[str]) -> list[int]:
    pids = []
    command = ["javac", *(f"-J{flag}" for flag in flags), "-cp", LIBRARIES, *sources(trial)]
    with started(ours.record_command()):
        time.sleep(DAEMON_START_SECONDS)
        for _ in range(COMPILATIONS):
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as javac:
                pids.append(javac.pid)
            if javac.returncode != 0:
                raise Failure("javac failed")
    return pids


@functools.cache
def compiled(trial: Trial) -> Shares:
    ours = pair_for(trial, "javac", USUAL_HZ).ours
    return shares_of(ours, compile_under(trial, ours, []))


def count_recorded(path: Path, counts: Counter[str]) -> None:
    text = output_of(["jfr", "print", "--json", "--stack-depth", "1",
                      "--events", "jdk.ExecutionSample", str(path)])
    for event in json.loads(text)["recording"]["events"]:
        method = event["values"]["stackTrace"]["frames"][0]["method"]
        counts[f"{method['type']['name'].replace('/', '.')}.{method['name']}"] += 1


def disagreement(trial: Trial) -> float:
    """The largest difference in a share among the ten hottest methods, in standard errors."""
    ours = pair_for(trial, "javac-recorded", USUAL_HZ).ours
    folder = trial.folder / "recordings"
    folder.mkdir()
    (folder / "often.jfc").write_text(RECORDER_SETTINGS)
    pids = compile_under(trial, ours, [
        "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints",
        f"-XX:StartFlightRecording=settings={folder}/often.jfc,filename={folder}"])
    theirs: Counter[str] = Counter()
    for path in folder.glob("*.jfr"):
        count_recorded(path, theirs)
    # The recorder has no samples in stubs, or in the JVM's own code.
    mine = java_rows(ours, "--image=[anonymous]", "--function=*.*", selector(pids))
    n, m = mine.total(), theirs.total()

    def errors(method: str) -> float:
        share = (mine[method] + theirs[method]) / (n + m)
        return abs(mine[method] / n - theirs[method] / m) / math.sqrt(
            share * (1 - share) * (1 / n + 1 / m))

    return max(errors(method) for method, _ in (mine + theirs).most_common(10))


ROWS = [
    Row("jetty-named", "Jetty: % of samples in generated code that are named",
        lambda trial: (served(trial).named, None), Target("≥", 99), digits=4),
    Row("jetty-whole", "Jetty: % of Java's samples with whole stacks",
        lambda trial: (served(trial).whole, None), Target("≥", 97), digits=4),
    Row("jetty-cpu", "Jetty: CPU at the defaults, % of all CPUs",
        lambda trial: (standing(trial, SERVER)[0].cpu_percent / load.CPUS, None),
        Target("<", 0.15), digits=2),
    Row("jetty-memory", "Jetty: memory at the defaults, MB",
        lambda trial: (standing(trial, SERVER)[0].peak_mb, None), Target("<", 64)),
    Row("javac-named", "javac: % of samples in generated code that are named",
        lambda trial: (compiled(trial).named, None), Target("≥", 99), digits=4),
    Row("javac-whole", "javac: % of Java's samples with whole stacks",
        lambda trial: (compiled(trial).whole, None), Target("≥", 97), digits=4),
    Row("javac-agrees", "javac: ten hottest methods beside JFR, standard errors at most",
        lambda trial: (disagreement(trial), None), Target("<", 4), digits=2),
]
