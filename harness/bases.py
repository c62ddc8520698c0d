"""The kernel lines that the series is for, and the one that BASE= or KERNEL= asks for."""

import configparser
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

PINS_FILE = Path(__file__).with_name("base.ini")
PINS = configparser.ConfigParser(interpolation=configparser.ExtendedInterpolation())
PINS.read(PINS_FILE)


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def version_in(tree: Path) -> str:
    """That of a kernel's source, or nothing if it is not one."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    found = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)\nSUBLEVEL = (\d+)$", text, re.M)
    return ".".join(found.groups()) if found else ""


@dataclass(frozen=True)
class Base:
    # Its section of base.ini.
    pin: str
    version: str
    oldest: str
    # What tests and guests cannot use there.
    lacks: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def debian_pin(self) -> str:
        return f"debian-{self.name}"

    def covers(self, version: str) -> bool:
        return version.startswith(f"{self.name}.") and release(version) >= release(self.oldest)


ALL = [Base(name, pin["version"], pin["oldest_version"], tuple(pin.get("lacks", "").split()))
       for name, pin in PINS.items() if name.startswith("linux")]
# Our files and patches/ are written for this one.
NEWEST, *OLDER = ALL


def asked_for() -> Base | None:
    """Paths depend on this, so a bad name ends the program before anything else is imported."""
    name = os.environ.get("BASE", "").strip()
    for base in ALL:
        if name.lower().removeprefix("v").removesuffix(".y") in (base.name, base.version):
            return base
    if name:
        sys.exit(f"error: BASE={name} is not one of: {', '.join(base.name for base in ALL)}")
    return None


def implied() -> Base | None:
    """By the tree in KERNEL=, or by the name of the tarball."""
    if not os.environ.get("KERNEL"):
        return None
    path = Path(os.path.expanduser(os.environ["KERNEL"]))
    line = re.search(r"\d+\.\d+", version_in(path) or path.name)
    return next((base for base in ALL if line and base.name == line[0]), None)


CURRENT = asked_for() or implied() or NEWEST
