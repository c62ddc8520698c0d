"""The upstream functions that our fast paths mirror or skip, and whether a tree has changed one."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from . import bases
from .common import ROOT, output, selected

SCRIPT = ROOT / "scripts/check-twins.sh"
TABLES = ROOT / "twins"
# What comes before a function's name, that name, and its body.
DEFINITION = r"^((?=\w)[\w\s*]*?)(\w+)\([^;{}]*\n\{\n((?:(?!\}).*\n)*)"


def table(base: bases.Base = bases.CURRENT) -> Path:
    return TABLES / f"{base.name}.txt"


def rows(base: bases.Base = bases.CURRENT) -> list[list[str]]:
    """Each is an option, a file, a function and the hashes at which it has been read."""
    return [line.split() for line in table(base).read_text().splitlines()
            if line and not line.startswith("#")]


def as_text(some: Sequence[Sequence[str]]) -> str:
    return "".join(f"{' '.join(row)}\n" for row in some)


def found_in(tree: Path, base: bases.Base = bases.CURRENT) -> list[list[str]]:
    """The rows, each with the one hash that this tree has."""
    return [line.split() for line in
            output([SCRIPT, "--hashes", tree], stdin=as_text(rows(base))).splitlines()]


def changed(tree: Path, base: bases.Base = bases.CURRENT) -> list[list[str]]:
    """Of a stock tree."""
    return [now for now, row in zip(found_in(tree, base), rows(base)) if now[3] not in row[3:]]


def definition(tree: Path, file: str, function: str) -> str:
    return output([SCRIPT, "--show", tree / file, function])


def symbols(tree: Path, base: bases.Base) -> dict[str, set[str]]:
    """For each option, its originals and the functions that one may have been inlined into."""
    static, callers = set(), defaultdict(set)
    for file in {row[1] for row in rows(base) if (tree / row[1]).exists()}:
        for kind, name, body in re.findall(DEFINITION, (tree / file).read_text(), re.M):
            if "static" in kind:
                static.add(name)
            for called in re.findall(r"(\w+)\(", body):
                callers[called].add(name)

    found: dict[str, set[str]] = defaultdict(set)
    left = [(row[0], row[2]) for row in rows(base)]
    while left:
        option, name = left.pop()
        if name not in found[option] and name in static:
            left += [(option, caller) for caller in callers[name]]
        found[option].add(name)
    return found


def accept(row: Sequence[str]) -> None:
    """Record that the twin is right for this form of its original too."""
    table().write_text(re.sub(rf"^{re.escape(' '.join(row[:3]))}\b.*", rf"\g<0> {row[3]}",
                              table().read_text(), flags=re.M))


def unwanted() -> list[str]:
    """The options in WITHOUT=."""
    if not os.environ.get("WITHOUT", "").replace(",", " ").strip():
        return []
    return selected(list(dict.fromkeys(row[0] for row in rows())), "WITHOUT", prefix="CONFIG_")
