"""The guard for our faster twins of upstream functions, and going on without one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from . import backports, bases
from .common import ROOT, Failure, output, selected

SCRIPT = ROOT / "scripts/check-twins.sh"


def table(base: bases.Base) -> Path:
    return (ROOT if base == bases.NEWEST else backports.folder(base)) / "scripts/check-twins.txt"


def rows(base: bases.Base = bases.CURRENT) -> list[list[str]]:
    """Each is an option, a file, a function and its hashes."""
    return [line.split() for line in table(base).read_text().splitlines()
            if line and not line.startswith("#")]


def left_out() -> list[str]:
    """The options that WITHOUT= turns off."""
    if not os.environ.get("WITHOUT", "").replace(",", " ").strip():
        return []
    return selected(list(dict.fromkeys(row[0] for row in rows())), "WITHOUT", prefix="CONFIG_")


def check(tree: Path, options: Iterable[str], base: bases.Base = bases.CURRENT) -> None:
    """The build does the same by itself, but cannot know of WITHOUT=."""
    config = "".join(f"CONFIG_{name}=y\n" for name in set(options) - set(left_out()))
    try:
        output([SCRIPT, tree, "-", table(base)], stdin=config)
    except Failure as failure:
        names = dict.fromkeys([*left_out(), *re.findall(r"config -d (\w+)", str(failure))])
        said = re.sub("^error: ", "", str(failure), flags=re.M)
        raise Failure(f"{said}\nHere, run this command again with WITHOUT={','.join(names)}")
