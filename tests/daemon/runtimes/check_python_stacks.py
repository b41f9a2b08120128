"""Usage: check_python_stacks.py MINOR_VERSION

Compares the files `folded` and `lines.json`, which are everprof's, with the file `expected` that
python_stacks.py wrote. A sample may lack its Python frames, but must never have wrong ones.
The status is 3 if nothing is wrong but too little is named, as when samples are lost."""

import json
import re
import sys
from collections import Counter

EVALUATOR = re.compile(r"_PyEval_EvalFrameDefault|\[(lib)?python")  # a stripped part has no name
UNNAMED = "[unnamed python]"
minor_version = int(sys.argv[1])
shortfalls = []


def require_enough(is_enough, what):
    if not is_enough:
        shortfalls.append(what)


def shown(text):
    return text.encode(errors="backslashreplace").decode()


def read_stacks():
    for line in open("folded", encoding="utf-8"):
        stack, _, samples = line.rpartition(" ")
        yield [re.sub(r" \(.*:\d+\)$", "", frame) for frame in stack.split(";")], int(samples)


def is_whole(frames):
    return not any(frame.startswith("[stack ") for frame in frames)


def check_places(frames, names):
    """A run of Python frames is followed by the evaluator's, and has no other within it."""
    for frame, callee in zip(frames, frames[1:]):
        assert frame not in names or callee in names or EVALUATOR.match(callee), frames
    evaluators = [i for i, frame in enumerate(frames) if frame == "_PyEval_EvalFrameDefault"]
    assert all(frames[i - 1] in names for i in evaluators) or "in_greenlet" in frames, frames
    if "called_back" in frames:
        places = list(map(frames.index, ["call_through_c", "call_back", "called_back"]))
        assert places == sorted(places), frames


def check_way(way, stacks, names):
    wanted = [shown(name) for name, *_ in way["stack"]]
    counts = Counter()
    for frames, samples in stacks:
        if way["mark"] not in frames:
            continue
        found = [frame for frame in frames if frame in names]
        if UNNAMED in frames:
            found = []
        assert found in ([], wanted), f"{way['way']}: {found}, and not {wanted}"
        counts["all"] += samples
        counts["named"] += samples * bool(found)
        if found and is_whole(frames):
            check_places(frames, names)
            counts["whole"] += samples
    require_enough(counts["named"] >= max(5, 0.9 * counts["all"]), (way["way"], counts))
    require_enough(counts["whole"] or way["way"] == "greenlet", (way["way"], counts))


def check_subinterpreter(stacks):
    inside = [frames for frames, _ in stacks if "in_subinterpreter" in frames]
    require_enough(inside or minor_version <= 10, "sub-interpreter")
    for frames in filter(is_whole, inside):
        order = ["main", "enter_subinterpreter", "run_in_subinterpreter", "in_subinterpreter"]
        assert [frame for frame in frames if frame in order][-4:] == order, frames


def main():
    ways = [json.loads(line) for line in open("expected")]
    assert len(ways) >= 16
    rows = [row for row in json.load(open("lines.json"))["rows"]
            if row["language"] == "python" and row["function"] != UNNAMED]
    found = {(row["function"], row["file"], row["function_line"], row["line"]) for row in rows}
    wanted = {(shown(name), *rest) for way in ways for name, *rest in way["stack"]}
    assert found <= wanted, found - wanted
    require_enough(found == wanted, wanted - found)

    stacks = []  # without the C function that is also called main
    for frames, samples in read_stacks():
        start = frames.index("Py_BytesMain") if "Py_BytesMain" in frames else 1
        stacks.append((frames[start:], samples))
    names = {name for name, *_ in wanted}
    for way in ways:
        check_way(way, stacks, names)
    check_subinterpreter(stacks)
    if shortfalls:
        print("too little is named:", *shortfalls, sep="\n", file=sys.stderr)
        sys.exit(3)


main()
