"""Usage: paste.py [FILE...]

Puts the output of `make bench` into docs/performance.md and bench/README.md. Each row that was
measured replaces the row of its name, and the others stay."""

import fileinput
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = ROOT / "docs/performance.md", ROOT / "bench/README.md"
# The name of a row, or the start of the line about the machine.
KEY = re.compile(r"\| [^|]+ \| `([\w-]+)` (?=(?:\|[^|]*){5}\|$)|(Measured on) ")


def key_of(line: str) -> str | None:
    found = KEY.match(line)
    return (found[1] or found[2]) if found else None


def main() -> str | None:
    measured = {key_of(line): line.rstrip() for line in fileinput.input() if key_of(line)}
    if not measured:
        return "paste: the input has no rows of the benchmark"
    unplaced = set(measured)
    for page in PAGES:
        lines = page.read_text(encoding="utf-8").splitlines()
        unplaced -= set(map(key_of, lines))
        text = "".join(measured.get(key_of(line), line) + "\n" for line in lines)
        page.write_text(text, encoding="utf-8")
    if unplaced:
        return f"paste: add these rows to a page: {', '.join(sorted(map(str, unplaced)))}"
    return None


if __name__ == "__main__":
    sys.exit(main())
