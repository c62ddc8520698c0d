"""Build the static programs that run in guests."""

import functools
import os
import re
import shutil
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
           ["make", "-C", tree.patched(), f"-j{os.cpu_count()}", f"O={out}",
            f"ARCH={arch.current().name}", "headers"])
    return f"KHDR_INCLUDES=-isystem {out}/usr/include"


def selftest_names() -> list[str]:
    needs = {"ahead_test": "BATCHED_FAULT_AHEAD", "fill_test": "BATCHED_FILL",
             "cache_test": "BATCHED_MAP"}
    return [path.stem for path in sorted((ROOT / SELFTESTS).glob("*_test.c"))
            if arch.has(needs.get(path.stem, ""))]


@functools.cache
def selftests() -> list[Path]:
    out = directory() / "selftests"
    # Asked for by name, a program whose library is missing is an error.
    wanted = [out / name for name in selftest_names()]
    options = [f"CROSS_COMPILE={arch.current().cross}", "USERCFLAGS=-Werror", "USERLDFLAGS=-static"]
    if arch.current().cross:
        uuid = download.foreign_package("uuid-dev", arch.current().name) / "usr"
        options += [f"ARCH={arch.current().name}", "HAVE_LIBVFIO=y",
                    f"USERCFLAGS+=-I{uuid}/include",
                    f"USERLDFLAGS+=-L{uuid}/lib/{arch.current().cross[:-1]}"]
    logged("Building the selftests", "selftests",
           ["make", "-C", tree.patched() / SELFTESTS, f"-j{os.cpu_count()}", f"OUTPUT={out}",
            *options, headers_option(), *wanted])
    return wanted


@functools.cache
def build(*sources: str, flags: tuple[str, ...] = ("-static",)) -> Path:
    """Compile C files of the harness into a program that is named after the first."""
    program = directory() / Path(sources[0]).name
    # Another test process may be copying the program into a guest.
    draft = program.with_suffix(f".{os.getpid()}")
    output([f"{arch.current().cross}gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread",
            "-D_GNU_SOURCE", "-o", draft, *(ROOT / f"harness/{name}.c" for name in sources),
            *flags])
    return draft.replace(program)


def from_here(names: str) -> Path:
    return build(*(f"programs/{name}" for name in names.split()))


def pinning(names: str, pinners: str, *flags: str) -> Path:
    """With these files of the selftests. Debian has no rdma-core for cross-compilers."""
    if not arch.current().cross:
        flags += ("-DHAVE_LIBIBVERBS", "-DRDMA_STATIC_PROVIDERS=rxe",
                  *output(["pkg-config", "--static", "--libs", "libibverbs"]).split())
    return build(*(f"programs/{name}" for name in names.split()),
                 *(f"../{SELFTESTS}/{name}" for name in pinners.split()),
                 flags=("-static", f"-I{ROOT / SELFTESTS}", "-Wno-missing-field-initializers",
                        *flags))


@functools.cache
def iproute2() -> list[Path]:
    """The host's rdma and vdpa, with their libraries. See guest.SOFT_ROCE for running them."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    tools = [shutil.which(name, path=path) or name for name in ("rdma", "vdpa")]
    libraries = re.findall(r"(/\S+) \(0x", output(["ldd", *tools]))
    return [*map(Path, tools + sorted(set(libraries)))]


# In these lists, a file uses only those after it.
def teardown() -> Path:
    return pinning("teardown time_unmap time_populate time_fork time_faults time_files "
                   "time_hosts time_limits window neighbours memory vfio util", "pinners")


def worker() -> Path:
    return pinning("worker race_populate race_fork race_ahead race_files race_ksm area users "
                   "vfio util",
                   "pinners gup_pinners", f"-I{tree.patched()}")


def differential() -> Path:
    return pinning("differential diff_changes diff_limits diff_figures diff_calls diff_scene util",
                   "pinners gup_pinners", f"-I{tree.patched()}", "-Wno-unused-parameter")


def tenant() -> Path:
    return from_here("tenant util")
