"""Tables of results."""

import math
import statistics
from collections.abc import Iterable, Sequence

from .common import BUILD, ROOT

PAGE = ROOT / "docs/benchmarks.md"
TABLES = BUILD / "tables"


def published(name: str) -> str:
    """A benchmark's saved tables, for the newest base."""
    return PAGE.read_text().partition(f"<!-- make bench ONLY={name} -->")[2].partition("<!--")[0]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table that also lines up in a terminal."""
    body = [header, *rows]
    widths = [max(3, *(len(row[i]) for row in body)) for i in range(len(header))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = ["| " + " | ".join([row[0].ljust(widths[0]),
                                *map(str.rjust, row[1:], widths[1:])]) + " |"
             for row in (header, rule, *body[1:])]
    return f"{title}\n\n" + "\n".join(lines) + "\n"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def median(values: Sequence[float]) -> str:
    return figure(statistics.median(values))


def student_t(freedom: int) -> float:
    """The two-sided 95% point. From 3 on, its Cornish-Fisher series is within 1%."""
    return {1: 12.706, 2: 4.303}.get(
        freedom, 1.960 + 2.372 / freedom + 2.823 / freedom ** 2 + 2.556 / freedom ** 3)


def ratio(before: Sequence[float], after: Sequence[float]) -> str:
    """The geometric mean of the ratios of paired runs, with its 95% confidence interval."""
    logs = [math.log(a / b) for a, b in zip(before, after, strict=True)]
    mean = statistics.mean(logs)
    if len(logs) < 2:
        return f"{math.exp(mean):.2f}x (one run)"
    margin = student_t(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    verdict = "no difference" if abs(mean) <= margin else f"{math.exp(mean):.2f}x"
    return f"{verdict} ({math.exp(mean - margin):.2f}-{math.exp(mean + margin):.2f})"


def in_turn(names: Sequence[str], run: int) -> list[str]:
    """An order for each round, so that none always goes first or after the same other."""
    first = run % len(names)
    order = [*names[first:], *names[:first]]
    return order[::-1] if run // len(names) % 2 else order
