"""What the daemon costs a web service in each language, and how much of it is named.

To add a language, add a Service to SERVICES. See bench/README.md."""

import contextlib
import functools
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import load
from defaults import DEFAULT_HZ, SLICE_SECONDS, Standing, pair_for, require_little_loss
from defaults import standing_costs
from memory import family
from process import Failure, output_of, reap_group, run_together, started
from slowing import share_lost_to
from table import Figures, Row, Target
from trial import USUAL_HZ, Trial

MAGNIFICATION = 20  # of the rate, where the service's slowing is measured
START_SECONDS = 60
STORED_SECONDS = 20
WORKLOADS = load.BENCH / "workloads"


@dataclass(frozen=True)
class Service:
    language: str
    title: str
    # It runs in workloads/, and answers `GET /` on 127.0.0.1:{port} with {workers} workers.
    command: str
    # Regular expressions for a folded stack: that it ran in the runtime, and that it then has the
    # outermost function of its thread.
    in_runtime: str
    whole: str
    warm_up_seconds: int = 2


SERVICES = [
    Service("python", "Django",
            "/usr/bin/python3 -B -m gunicorn --bind 127.0.0.1:{port} --workers {workers} shop",
            in_runtime="", whole=";_run_module_as_main;"),
    Service("ruby", "Sinatra",
            "/usr/bin/puma --environment production --bind tcp://127.0.0.1:{port} "
            "--workers {workers} shop.ru",
            in_runtime="", whole=r";(<main>|block in Puma::[\w:]+#[\w!]+)[; ]", warm_up_seconds=4),
    Service("php", "Twig",
            "env PHP_CLI_SERVER_WORKERS={workers} /usr/bin/php -d opcache.enable_cli=1 "
            "-q -S 127.0.0.1:{port} shop.php",
            in_runtime=";execute_ex", whole=r";\{main\}[; ]"),
]


@dataclass(frozen=True)
class Server:
    pid: int
    visitor: list[str]  # a command as share_lost_to() takes it


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def visit_for(server: Server, seconds: float) -> list[str]:
    return [*server.visitor, str(time.monotonic()), str(seconds), "1"]


def answers(server: Server) -> bool:
    return int(subprocess.run(visit_for(server, 0.2), capture_output=True).stdout or 0) > 0


@contextlib.contextmanager
def serving(service: Service) -> Iterator[Server]:
    port = free_port()
    command = service.command.format(port=port, workers=load.CPUS).split()
    process = subprocess.Popen(command, cwd=WORKLOADS, stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL, start_new_session=True)
    server = Server(process.pid, [sys.executable, "-I", str(WORKLOADS / "visitor.py"), str(port)])
    try:
        deadline = time.monotonic() + START_SECONDS
        while not answers(server):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"the service did not start: {' '.join(command)}")
            time.sleep(0.1)
        with visited(server):
            time.sleep(service.warm_up_seconds)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        reap_group(process)


def visited(server: Server) -> contextlib.AbstractContextManager[None]:
    return load.repeating([visit_for(server, 3600)] * 2 * load.CPUS)


@functools.cache
def stored(trial: Trial, service: Service) -> tuple[float, float]:
    """The percentage of whole stacks, and the bytes of a sample."""
    ours = pair_for(trial, f"{service.language}-stored", USUAL_HZ).ours
    with serving(service) as server, visited(server):
        run_together([ours.record_command()], STORED_SECONDS)
        pids = ",".join(map(str, family(server.pid)))
    require_little_loss(ours)
    samples = whole = 0
    folded = output_of(ours.reader("export", "--format=folded", "--no-inline", f"--pid={pids}"))
    for line in folded.splitlines():
        stack, _, count = line.rpartition(" ")
        if re.search(service.in_runtime, stack):
            samples += int(count)
            if re.search(service.whole, stack) and "[unnamed " not in stack:
                whole += int(count)
    if samples == 0:
        raise Failure(f"{service.title} has no samples")
    return 100 * whole / samples, ours.sample_bytes() / ours.totals.samples


@functools.cache
def standing(trial: Trial, service: Service) -> list[Standing]:
    with serving(service) as server:
        return standing_costs(pair_for(trial, service.language), visited(server), 2 * SLICE_SECONDS)


def slowed_percent(trial: Trial, service: Service) -> Figures:
    ours = pair_for(trial, f"{service.language}-magnified", MAGNIFICATION * DEFAULT_HZ).ours
    with serving(service) as server, started(ours.record_command()) as collector:
        share = share_lost_to(collector.process.pid, server.visitor, 2 * load.CPUS)
    require_little_loss(ours)
    return 100 * max(share, 0) / MAGNIFICATION, None


def rows_of(service: Service) -> list[Row]:
    name, title = service.language, service.title
    return [
        Row(f"{name}-whole", f"{title}: % of samples with all their functions",
            lambda trial: (stored(trial, service)[0], None), Target("≥", 99), digits=4),
        Row(f"{name}-disk", f"{title}: bytes a sample",
            lambda trial: (stored(trial, service)[1], None), Target("≤", 16)),
        Row(f"{name}-slowing", f"{title}: slowed at the defaults, %",
            lambda trial: slowed_percent(trial, service), Target("<", 0.35), digits=2),
        Row(f"{name}-cpu", f"{title}: CPU at the defaults, % of all CPUs",
            lambda trial: (standing(trial, service)[0].cpu_percent / load.CPUS, None),
            Target("<", 0.1), digits=2),
        Row(f"{name}-memory", f"{title}: memory at the defaults, MB",
            lambda trial: (standing(trial, service)[0].peak_mb, None), Target("<", 48)),
    ]


ROWS = [row for service in SERVICES for row in rows_of(service)]
