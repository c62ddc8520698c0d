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
def build(source: str, *flags: str) -> Path:
    """Compile one of the harness's own C files."""
    OUT.mkdir(parents=True, exist_ok=True)
    program = OUT / Path(source).stem
    output(["gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", *(flags or ["-static"]),
            "-o", program, ROOT / source])
    return program


def teardown() -> Path:
    return build("harness/bench/teardown.c")
