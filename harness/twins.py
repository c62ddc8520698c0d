"""The upstream functions that our fast paths mirror or skip, and whether a tree has changed one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from . import bases
from .common import ROOT, output, selected

SCRIPT = ROOT / "scripts/check-twins.sh"
TABLES = ROOT / "twins"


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


def accept(row: Sequence[str]) -> None:
    """Record that the twin is right for this form of its original too."""
    table().write_text(re.sub(rf"^{re.escape(' '.join(row[:3]))}\b.*", rf"\g<0> {row[3]}",
                              table().read_text(), flags=re.M))


def unwanted() -> list[str]:
    """The options in WITHOUT=."""
    if not os.environ.get("WITHOUT", "").replace(",", " ").strip():
        return []
    return selected(list(dict.fromkeys(row[0] for row in rows())), "WITHOUT", prefix="CONFIG_")
