"""Tables of results."""

import statistics
from collections.abc import Iterable, Sequence

from ..common import BUILD

TABLES = BUILD / "tables"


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


def spread(values: Sequence[float]) -> str:
    """The median, and half the distance between the quartiles."""
    if len(values) < 2:
        return figure(values[0])
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{figure(median)} ±{figure((high - low) / 2)}"


def ratio(before: Sequence[float], after: Sequence[float]) -> str:
    return f"{statistics.median(before) / statistics.median(after):.2f}x"
