"""Compares everprof's account of a JVM with that of its Flight Recorder.

Usage: flight_recording.py RECORDING_JSON REPORT_JSON FOLDED

The first is from `jfr print --json`, and the second from `everprof report --by function,line`."""

import json
import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any

SIGMAS = 5
BIAS = 0.03  # the recorder samples by the wall clock, and we by CPU time


def name_of(frame: Any) -> str:
    method = frame["method"]
    owner = method["type"]["name"].replace("/", ".").partition("$$Lambda")
    return f"{owner[0]}{owner[1]}.{method['name']}"


def main() -> int:
    recording, report, folded = (Path(path).read_text() for path in sys.argv[1:])
    stacks = [event["values"]["stackTrace"]["frames"]
              for event in json.loads(recording)["recording"]["events"]]
    # The recorder's own methods come and go, so only the program's are compared.
    stacks = [frames for frames in stacks if name_of(frames[-1]) == "Mix.main"]
    theirs = Counter(name_of(frames[0]) for frames in stacks)
    their_calls = {(name_of(caller), name_of(callee))
                   for frames in stacks for callee, caller in zip(frames, frames[1:])}
    their_lines = {(name_of(frame), frame["lineNumber"]) for frames in stacks for frame in frames}

    ours: Counter[str] = Counter()
    our_calls: Counter[tuple[str, str]] = Counter()
    for line in folded.splitlines():
        stack, _, count = line.rpartition(" ")
        names = [frame.partition(" (")[0] for frame in stack.split(";")]
        names = [name for name in names if name.startswith(("Mix", "java."))]
        if names and names[0] == "Mix.main":
            ours[names[-1]] += int(count)
            for call in zip(names, names[1:]):
                our_calls[call] += int(count)

    n_theirs, n_ours = sum(theirs.values()), sum(ours.values())
    print(f"{n_theirs} and {n_ours} samples")
    faults = ["too few samples"] if min(n_theirs, n_ours) < 80 else []
    for name in {name for counts in (theirs, ours) for name, _ in counts.most_common(10)}:
        share = (theirs[name] + ours[name]) / (n_theirs + n_ours)
        error = math.sqrt(share * (1 - share) * (1 / n_theirs + 1 / n_ours))
        print(f"{theirs[name] / n_theirs:6.1%} {ours[name] / n_ours:6.1%} {name}")
        if abs(theirs[name] / n_theirs - ours[name] / n_ours) > SIGMAS * error + BIAS:
            faults.append(f"the shares of {name} differ")
    # What has such a share here is all but sure to be in the recording too.
    often = 15 * n_ours / max(n_theirs, 1)
    faults += [f"{caller} did not call {callee}" for (caller, callee), count in our_calls.items()
               if count > often and (caller, callee) not in their_calls
               and "$$Lambda" not in caller + callee]
    lines = [(row["function"], row["line"]) for row in json.loads(report)["rows"]
             if row["samples"] > often and row["function"].startswith("Mix.")]
    faults += [f"{name} did not run line {line}" for name, line in lines
               if (name, line) not in their_lines]
    faults += [] if lines else ["no line was compared"]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
