"""Turns a scene on stdin into a script for make_store.

A scene is Python. It calls run() and wait() with loads that are functions of the minute, and then
write(). Every count is drawn from a Poisson distribution, with a fixed seed.
"""
import datetime
import math
import random
import shlex
import sys
from collections.abc import Callable, Sequence

Load = Callable[[float], float]
START = datetime.datetime(2026, 3, 1, tzinfo=datetime.timezone.utc)
HZ = 50
DAY = 1440
FUNCTIONS = ["main", "serve", "parse", "compress", "post_entry", "idle_worker"]
rng = random.Random(1)
loads: list[Callable[[float, int], str]] = []
images: set[str] = set()


def poisson(mean: float) -> int:
    if mean > 50:
        return max(round(rng.gauss(mean, math.sqrt(mean))), 0)
    n, left = 0, rng.expovariate(1)
    while left < mean:
        n, left = n + 1, left + rng.expovariate(1)
    return n


def between(start: float, end: float, load: float, every: float = math.inf) -> Load:
    return lambda t: load if start <= t % every < end else 0


def declare(command: str, unit: str, user: str, ancestors: Sequence[str], pid: int,
            image: str) -> tuple[str, str]:
    """An image is PATH or PATH@VERSION. Returns the names of the task and the image."""
    program = "/usr/bin/" + command.split()[0]
    image = image or program
    if image not in images:
        images.add(image)
        print("image", shlex.quote(image), shlex.quote("path=" + image.split("@")[0]))
        for i, name in enumerate(FUNCTIONS):
            print("symbol", shlex.quote(image), name, 0x401000 + 0x100 * i, 0x100)
    options = {"command": command, "app": program, "user": user, "pid": pid, "born": pid,
               "cgroup": "/system.slice/" + unit + ".service",
               "ancestors": "\\n".join(ancestors)}
    task = f"t{len(loads)}"
    print("task", task, *(shlex.quote(f"{key}={value}") for key, value in options.items()))
    return task, shlex.quote(image)


def run(command: str, cpus: Load, function: str = "serve", unit: str = "misc", user: str = "root",
        ancestors: Sequence[str] = ("systemd",), pid: int = 100, image: str = "",
        python: str = "") -> None:
    task, image = declare(command, unit, user, ancestors, pid, image)
    callers = f"{image}:main"
    if python:
        print("function", python, "file=/srv/app.py line=1")
        callers += f",{python}:2"

    def line(t: float, seconds: int) -> str:
        n = poisson(cpus(t) * seconds * HZ)
        return f"count {task} {image} {function} {n} from={callers}" if n else ""

    loads.append(line)


def wait(command: str, state: str, threads: Load, function: str, unit: str = "misc") -> None:
    task, image = declare(command, unit, "root", ("systemd",), 100, "")
    callers = f"{image}:main,{image}:{function},libc:pthread_mutex_lock"

    def line(t: float, seconds: int) -> str:
        n = poisson(threads(t) * seconds)
        return f"wait {task} kernel schedule {n}000 state={state} from={callers}" if n else ""

    loads.append(line)


def write(start: int, end: int, seconds: int = 60, options: str = "") -> None:
    for second in range(start * 60, end * 60, seconds):
        when = START + datetime.timedelta(seconds=second)
        print(f"slice {when:%Y-%m-%dT%H:%M:%SZ} seconds={seconds} stacks=1", options)
        for load in loads:
            print(load(second / 60, seconds))
    print("seal")


def wandering(mean: float, kind: str, cycle: float) -> Load:
    """A steady day's load, with noise beyond that of sampling."""
    phase, spread, drift = rng.uniform(0, DAY), rng.uniform(0.1, 0.8), 0.0

    def load(t: float) -> float:
        nonlocal drift
        drift = 0.9 * drift + rng.gauss(0, spread / 2 * math.sqrt(1 - 0.81))
        noise = {"poisson": 1,
                 "gamma": rng.gammavariate(spread**-2, spread**2),
                 "lognormal": rng.lognormvariate(0, spread),
                 "drifting": math.exp(drift)}[kind]
        return mean * noise * (1 + cycle * math.sin(2 * math.pi * (t + phase) / DAY))

    return load


print(f"""event cpu-clock period={10**9 // HZ}
waits on
image kernel kind=kernel path=[kernel]
symbol kernel schedule 0x100 0x100
image libc path=/lib/libc.so.6
symbol libc pthread_mutex_lock 0x402100 0x40""")
exec(sys.stdin.read())
