"""Usage: check_accounts.py WITNESS WORKER

Compares everprof's files `folded`, `lines.json` and `profile.json` with `accounts`, in which the
function WITNESS has written its callers as its runtime tells them, before calling WORKER. A sample
may lack names, but must never have wrong ones."""

import json
import os
import re
import sys
from collections import Counter
from typing import Any

Frame = tuple[str, str, int]


def read_accounts() -> list[list[Frame]]:
    accounts = []
    with open("accounts", encoding="utf-8") as lines:
        for line in lines:
            fields = line.rstrip("\n").split("\t")[1:]
            accounts.append(list(zip(fields[::3], fields[1::3], map(int, fields[2::3]))))
    return accounts


def read_rows(path: str) -> list[dict[str, Any]]:
    with open(path, encoding="utf-8") as text:
        return list(json.load(text)["rows"])


def without_place(name: str) -> str:
    return re.sub(r" \([^(]*\)$", "", name)


def without_class(name: str) -> str:
    return re.sub(r"[\w:]+[#.]", "", name)


def main() -> None:
    witness, worker = sys.argv[1:]
    accounts = read_accounts()
    # Ruby tells classes only from 3.4 on.
    has_classes = any(re.search("#|::", name) for account in accounts for name, _, _ in account)

    def told(name: str) -> str:
        return name if has_classes else without_class(name)

    # Built-in functions have no lines of their own.
    ours = {(told(row["function"]), os.path.basename(row["function_file"]), row["line"])
            for row in read_rows("lines.json") if row.get("function_file")}
    scripted = {name for name, _, _ in ours}
    theirs = {(name, os.path.basename(file), line)
              for account in accounts for name, file, line in account if name in scripted}
    ours = {frame for frame in ours if frame[0] not in (told(witness), told(worker))}
    assert ours == theirs, (ours - theirs, theirs - ours)

    names = {without_place(row["symbol"]) for row in read_rows("profile.json")
             if row["image"] in ("[ruby]", "[php]")}
    found: Counter[tuple[str, ...]] = Counter()
    with open("folded", encoding="utf-8") as lines:
        for line in lines:
            stack, _, samples = line.rpartition(" ")
            frames = [without_place(frame) for frame in stack.split(";")]
            if worker in frames and "[unnamed " not in stack:
                callers = frames[1:frames.index(witness)]
                found[tuple(told(name) for name in callers if name in names)] += int(samples)
    wanted = {tuple(name for name, _, _ in account) for account in accounts}
    assert set(found) == wanted, (set(found) - wanted, wanted - set(found))
    assert len(wanted) >= 7 and min(found.values()) >= 5, found


main()
