"""What a row is, how its repeats are judged, and the Markdown table."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from trial import Trial

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "≤": operator.le,
    "<": operator.lt,
    "≥": operator.ge,
}

# everprof's figure, and perf's if it has one.
Figures = tuple[float, float | None]


@dataclass(frozen=True)
class Target:
    relation: str
    bound: float
    of_ratio: bool = False
    noise: float = 0  # how far from the bound sampling error alone can put a figure

    def __str__(self) -> str:
        return f"{'ratio ' if self.of_ratio else ''}{self.relation} {self.bound:g}"

    def verdict(self, ours: list[float], ratios: list[float]) -> str:
        # "None at all" must hold every time, which a median would hide.
        figure = max(ours) if self.bound == 0 else median(ratios if self.of_ratio else ours)
        if abs(figure - self.bound) < self.noise:
            return "level"
        return "met" if RELATIONS[self.relation](figure, self.bound) else "**missed**"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    measure: Callable[[Trial], Figures]
    target: Target | None = None  # None for a row that gives context
    digits: int = 3


def number(value: float, digits: int) -> str:
    if value == int(value):
        return f"{value:,.0f}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(value)), 0)}f}"


def spread(values: list[float], digits: int) -> str:
    if not values:
        return ""
    low, middle, high = (number(x, digits) for x in (min(values), median(values), max(values)))
    return middle if low == high else f"{middle} ({low}–{high})"


def cells(row: Row, repeats: list[Figures] | None) -> list[str]:
    heading = [f"`{row.name}`", row.title]
    if repeats is None:
        return [*heading, "", "", "", str(row.target or ""), "**failed**"]
    ours = [figure for figure, _ in repeats]
    perf = [figure for _, figure in repeats if figure is not None]
    ratios = [mine / theirs for mine, theirs in repeats if theirs]
    if row.target and row.target.of_ratio and not ratios:
        return cells(row, None)
    verdict = row.target.verdict(ours, ratios) if row.target else ""
    figures = [spread(values, row.digits) for values in (ours, perf, ratios)]
    return [*heading, *figures, str(row.target or ""), verdict]


def markdown(results: dict[Row, list[Figures] | None]) -> str:
    """A row with None could not be measured."""
    lines = [["Row", "Figure", "everprof", "perf", "Ratio", "Target", "Result"]]
    lines += [cells(row, repeats) for row, repeats in results.items()]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
