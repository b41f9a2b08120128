"""What a row is, how its repeats are judged, and the Markdown tables."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import ClassVar

from trial import Trial

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "≤": operator.le,
    "<": operator.lt,
    "≥": operator.ge,
}

# The rows that docs/performance.md shows, in its order. bench/README.md shows the others.
HEADLINE = (
    "defaults-cpu", "defaults-slowing", "defaults-memory", "defaults-rings", "defaults-execs",
    "host-cpu", "host-images", "stacks-cpu", "flat-plain", "stacks-complete", "stacks-disk",
    "month-disk", "month-hour", "report-time", "archives-time",
)

# everprof's figure, and perf's if it has one.
Figures = tuple[float, float | None]


@dataclass(frozen=True)
class Target:
    relation: str
    bound: float
    of_ratio: bool = False
    noise: float = 0  # how far from the bound sampling error alone can put a figure
    PREFIX: ClassVar[str] = ""
    PASSED: ClassVar[str] = "met"
    NOT_PASSED: ClassVar[str] = "**missed**"

    def __str__(self) -> str:
        bound = f"{self.bound:,.0f}" if self.bound >= 1000 else f"{self.bound:.3g}"
        return f"{self.PREFIX}{'ratio ' if self.of_ratio else ''}{self.relation} {bound}"

    def verdict(self, ours: list[float], ratios: list[float]) -> str:
        # "None at all" must hold every time, which a median would hide.
        figure = max(ours) if self.bound == 0 else median(ratios if self.of_ratio else ours)
        if abs(figure - self.bound) < self.noise:
            return "level"
        return self.PASSED if RELATIONS[self.relation](figure, self.bound) else self.NOT_PASSED


class Guard(Target):
    """No goal, but a bound near today's figure. Only a regression crosses it."""

    PREFIX, PASSED, NOT_PASSED = "guard: ", "held", "**regressed**"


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
    heading = [row.title, f"`{row.name}`"]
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


def table(rows: list[list[str]]) -> str:
    heading = ["Figure", "Row", "everprof", "perf", "Ratio", "Target", "Result"]
    return "\n".join(f"| {' | '.join(line)} |" for line in [heading, ["---"] * len(heading), *rows])


def markdown(results: dict[Row, list[Figures] | None]) -> str:
    """The headline rows, and then the others. A row with None could not be measured."""
    others = {row.name: cells(row, repeats) for row, repeats in results.items()}
    headline = [others.pop(name) for name in HEADLINE if name in others]
    return "\n\n".join(table(rows) for rows in (headline, list(others.values())) if rows)
