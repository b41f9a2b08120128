"""Prints the line tables of some modules, with Python's own account of each.

A line has: minor version, first line, the table in hexadecimal, and pairs of position and line."""

import argparse
import asyncio.base_events
import dis
import inspect
import sys

# Jumps in lines and columns that take several bytes or entries, in both directions.
FAR = "def f(x):\n while x:" + "\n" * 5000 + "  x = (" + " " * 500 + "x - 1," + "\n" * 300
FAR += "x)" + "\n  y = [" + "x, " * 400 + "]"


def within(code):
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from within(constant)


def lines_of(code):
    if hasattr(code, "co_lines"):
        ranges = code.co_lines()
    else:
        starts = [*dis.findlinestarts(code), (len(code.co_code), 0)]
        ranges = [(start, end, line) for (start, line), (end, _) in zip(starts, starts[1:])]
    for start, end, line in ranges:
        for position in {start, end - 2} if start < end else ():
            yield f"{position} {line or 0}"


for source in [FAR, *map(inspect.getsource, [argparse, asyncio.base_events, inspect])]:
    for code in within(compile(source, "", "exec")):
        table = code.co_linetable if hasattr(code, "co_lines") else code.co_lnotab
        print(sys.version_info[1], code.co_firstlineno, "x" + table.hex(), *lines_of(code))
