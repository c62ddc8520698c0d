"""Build the static programs that run in guests."""

import functools
from pathlib import Path

from . import tree
from .common import BUILD, ROOT, logged, output

OUT = BUILD / "guest"
SELFTESTS = "tools/testing/selftests/padata"


@functools.cache
def selftests() -> list[Path]:
    out = OUT / "selftests"
    out.mkdir(parents=True, exist_ok=True)
    logged("Building the selftests", "selftests",
           ["make", "-C", tree.patched() / SELFTESTS, f"OUTPUT={out}",
            "USERCFLAGS=-Werror", "USERLDFLAGS=-static"])
    return [out / path.stem for path in sorted((ROOT / SELFTESTS).glob("*_test.c"))]


@functools.cache
def build(*sources: str, flags: tuple[str, ...] = ("-static",)) -> Path:
    """Compile C files of the harness into a program that is named after the first."""
    OUT.mkdir(parents=True, exist_ok=True)
    program = OUT / Path(sources[0]).name
    output(["gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-D_GNU_SOURCE", *flags,
            "-o", program, *(ROOT / f"harness/{source}.c" for source in sources)])
    return program


def teardown() -> Path:
    return build("bench/teardown", "bench/memory", "bench/neighbours", "bench/csv")
