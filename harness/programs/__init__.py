"""Build the static programs that run in guests."""

import functools
import os
from pathlib import Path

from .. import arch, download, tree
from ..common import BUILD, ROOT, logged, output

SELFTESTS = "tools/testing/selftests/padata"


def directory() -> Path:
    out = BUILD / ("guest" if arch.current() == arch.X86_64 else f"guest-{arch.current().name}")
    (out / "selftests").mkdir(parents=True, exist_ok=True)
    return out


def busybox() -> Path:
    if arch.current() == arch.X86_64:
        return Path("/bin/busybox")
    return download.foreign_package("busybox-static", arch.current().name) / "bin/busybox"


@functools.cache
def headers_option() -> str:
    """For make. The kernel's VFIO test library needs newer headers than Debian's."""
    out = directory() / "headers"
    logged("Exporting the kernel's headers", "headers",
           ["make", "-C", tree.patched(), f"-j{os.cpu_count()}", f"O={out}", "headers"])
    return f"KHDR_INCLUDES=-isystem {out}/usr/include"


def selftest_names() -> list[str]:
    """Debian has no libuuid for cross-compilers, and pin_test needs it."""
    return [path.stem for path in sorted((ROOT / SELFTESTS).glob("*_test.c"))
            if path.stem != "pin_test" or not arch.current().cross]


@functools.cache
def selftests() -> list[Path]:
    out = directory() / "selftests"
    # Asked for by name, a program whose library is missing is an error.
    wanted = [out / name for name in selftest_names()]
    options = [f"CROSS_COMPILE={arch.current().cross}", "USERCFLAGS=-Werror", "USERLDFLAGS=-static"]
    logged("Building the selftests", "selftests",
           ["make", "-C", tree.patched() / SELFTESTS, f"-j{os.cpu_count()}", f"OUTPUT={out}",
            *options, *([] if arch.current().cross else [headers_option()]), *wanted])
    return wanted


@functools.cache
def build(*sources: str, flags: tuple[str, ...] = ("-static",)) -> Path:
    """Compile C files of the harness into a program that is named after the first."""
    program = directory() / Path(sources[0]).name
    # Another test process may be copying the program into a guest.
    draft = program.with_suffix(f".{os.getpid()}")
    output([f"{arch.current().cross}gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread",
            "-D_GNU_SOURCE", *flags, "-o", draft,
            *(ROOT / f"harness/{name}.c" for name in sources)])
    return draft.replace(program)


def from_here(names: str) -> Path:
    return build(*(f"programs/{name}" for name in names.split()))


# In these lists, a file uses only those after it.
def teardown() -> Path:
    return from_here("teardown time_unmap time_populate time_hosts window neighbours memory "
                     "vfio util")


def worker() -> Path:
    return from_here("worker race_populate area users vfio util")
