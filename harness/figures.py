"""Fill in the "Figure: TABLE: CASE" lines of a message from the tables in docs/benchmarks.md.

Where a benchmark has several tables, NAME/2 is its second.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from . import bases
from .common import Failure
from .series import Patch
from .report import PAGE, published

LINE = r"^Figure: ([\w/-]+): (.*)\n"
WIDTH = 72


def table(name: str) -> tuple[str, list[list[str]]]:
    """Its title, with how it was made, and its rows."""
    benchmark, _, number = name.partition("/")
    text = published(benchmark)
    tables = re.findall(r"(.+)\n\n((?:\|.*\n)+)", text)[int(number or 1) - 1:]
    if not tables:
        raise Failure(f"{PAGE} has no table '{name}'")
    title, body = tables[0]
    return (title + "".join(re.findall(r"^`make .*`(, .*)\.$", text, re.M)),
            [[cell.strip() for cell in line.split("|")[1:-1]] for line in body.splitlines()])


def row(name: str, rows: list[list[str]], case: str) -> str:
    """Such a table starts with the case, the stock figure, the patched one and their ratio."""
    cells = next((cells for cells in rows if cells[0] == case), None)
    if not cells:
        raise Failure(f"the table '{name}' in {PAGE} has no row '{case}'")
    text = "{}: {} to {}, {}".format(*cells).replace("`", "")
    if serial := dict(zip(rows[0], cells)).get("With helpers off"):
        text += f"; with helpers off, {serial}"
    return textwrap.fill(text, WIDTH, initial_indent="  ", subsequent_indent="    ")


def paragraphs(lines: re.Match[str]) -> str:
    parts = [f"From stock Linux {bases.NEWEST.version} to all the series:"]
    for name, cases in groupby(re.finditer(LINE, lines[0], re.M), key=lambda line: line[1]):
        title, rows = table(name)
        parts.append("\n".join([textwrap.fill(title, WIDTH),
                                *(row(name, rows, line[2]) for line in cases)]))
    return "\n\n".join(parts) + "\n"


def filled(text: str) -> str:
    return re.sub(f"(?:{LINE})+", paragraphs, text, flags=re.M)


def filled_in(patches: Sequence[Patch]) -> list[Patch]:
    return [replace(patch, message=filled(patch.message)) for patch in patches]
