"""Trace what the fast paths skip, and fail if a function there is neither guarded nor excused.

A guest makes each large call twice over, with batching and without. QEMU counts how often each
block of code runs, and the debug symbols say which functions that is in, inlined ones too.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from . import guest, module_check, twins
from .bench import groups, profile
from .bench.cases import BOOTED_OFF, PATCHED, Case, Group
from .common import Failure, output, step

UNGUARDED = twins.TABLES / "unguarded.txt"

MIB = 32
PAGES = MIB * 256
CALLS = Group("Tracing", [replace(case, mib=MIB) for case in (
    *(Case("populate", memory) for memory in ("4k", "interleaved", "mlocked", "memfd")),
    Case("populate-read", "memfd"), Case("fallocate", "memfd"),
    *groups.pins("pin"), Case("pin-io_uring", "memfd"), *groups.pins("kill-pinned"),
    Case("fork"), Case("child-exit"), Case("dontneed"), Case("exit", "memfd"),
    *(Case("munmap", memory) for memory in ("4k", "thp", "mlocked", *groups.FILES)),
    Case("munmap", "thp", folio_kib=16), Case("munmap", mglru=False), Case("populate", mglru=False),
    *(Case("write", memory) for memory in ("4k", "sysv")), Case("write-shared"),
    Case("write-reused"), Case("uffd-copy"), Case("uffd-copy", "memfd"),
    Case("write-file", "memfd"), Case("read", "memfd"),
    Case("populate-resident", "cached-file", setup=groups.EXT4),
    Case("unlink", "cached-file"), Case("fadvise", "cached-file"),
)], groups.TMPFS + groups.DRIVERS, 1024, qemu_args=guest.VFIO_MACHINE, far_mib=256, iproute2=True)


def functions_at(vmlinux: Path, addresses: Iterable[int]) -> dict[int, list[str]]:
    """Those in C files. What headers have is inlined into one of them."""
    printed = output(["addr2line", "-afi", "-e", vmlinux],
                     stdin="".join(f"{address:#x}\n" for address in addresses))
    return {int(address, 16): re.findall(r"^(\w+)\S*\n\S+\.c:", text, re.M)
            for address, text in re.findall(r"^(0x\w+)\n((?:(?!0x).*\n)*)", printed, re.M)}


def runs(kernel: Path, which: str) -> list[Counter[str]]:
    """For each call, how often the busiest block of each function has run."""
    windows = profile.windows(replace(CALLS.boot(which, 1, kernel), icount=True))
    places = functions_at(kernel / "vmlinux", {at for one in windows for at in one.blocks})
    found: list[Counter[str]] = [Counter() for _ in windows]
    for most, window in zip(found, windows):
        for address, count in window.blocks.items():
            most |= Counter(dict.fromkeys(places[address], count))
    return found


def bypassed(kernel: Path) -> dict[str, Case]:
    """Each function that runs for most pages without batching and for few with it, and when."""
    return {name: case for case, slow, fast in
            zip(CALLS.cases, runs(kernel, BOOTED_OFF), runs(kernel, PATCHED), strict=True)
            for name, count in slow.items() if count >= PAGES / 5 and fast[name] < count / 8}


def excused() -> set[str]:
    """Each paragraph is a reason, as a comment, and the functions that it holds for."""
    return {name for names in re.findall(r"^# .*\n((?:\w.*\n)+)", UNGUARDED.read_text(), re.M)
            for name in names.split()}


def main() -> None:
    kernel = module_check.unpacked()
    step("Tracing the large calls with and without batching")
    found, guarded = bypassed(kernel), {row[2] for row in twins.rows()}
    print(f"    {len(found)} functions are bypassed, and {len(guarded & set(found))} are guarded")
    if not guarded.intersection(found):
        raise Failure("the trace shows none of the guarded functions")
    if unknown := sorted(set(found) - guarded - excused()):
        raise Failure("\n    ".join([
            f"batching bypasses these. Read each, and add it to {twins.table()}, or to {UNGUARDED} "
            "under a reason:", *(f"{name}() in {found[name]}" for name in unknown)]))
