"""Copying pages in, mapping and evicting them, on the host's own CPUs."""

from functools import partial

from ..report import median, ratio, table
from . import native
from .cases import CONTROL, IN_A_CGROUP, OFF, PATCHED, STOCK
from .native import Call, two

# The files are sparse, so the smallest disk will do.
SETUP = """
    mke2fs -b 4096 /dev/ram0 >/dev/null
    mkdir /disk; mount -t ext4 /dev/ram0 /disk; cd /disk
    export BY_READV=1
"""

MIB = 256
SMALL = {"96 KiB": 3 / 32, "7 MiB": 7}
LARGE = [Call(name, operation, memory, mib=MIB) for name, operation, memory in (
    ("`UFFDIO_COPY`, 4 MiB a call", "uffd-copy", "4k"),
    ("The same to a memfd", "uffd-copy", "memfd"),
    ("`UFFDIO_COPY`, one call", "uffd-copy-whole", "4k"),
    ("`UFFDIO_COPY`, 12 KiB a call", "uffd-copy-small", "4k"),
    ("`write()` to a new memfd", "write-file", "memfd"),
    ("Reading a resident memfd", "read", "memfd"),
    ("Reading a cached file", "read", "cached-file"),
    ("Populating it", "populate-resident", "cached-file"),
    ("Unlinking it", "unlink", "cached-file"),
    ("`POSIX_FADV_DONTNEED`", "fadvise", "cached-file"),
    ("Populating, large folios", "populate-resident", "cached-large"),
    ("Unlinking, large folios", "unlink", "cached-large"))]


def smaller(call: Call, size: str) -> Call:
    return Call(f"{call.name}, {size}", call.operation, call.memory, mib=SMALL[size], repeats=31)


def one_boot(which: str, cpus: int) -> native.Round:
    calls = [smaller(call, size) for call in LARGE for size in SMALL] * (cpus == 1) + LARGE
    job = "".join([IN_A_CGROUP, native.WARM_UP, SETUP, *(f"{call.command()}\n" for call in calls)])
    return native.per_page(native.boot(which, cpus, native.MACHINE_MIB, job).output, calls)


def compare(runs: int) -> str:
    times = native.measure({
        **{which: partial(one_boot, which, 1) for which in (STOCK, PATCHED, CONTROL)},
        **{two(which): partial(one_boot, which, 2) for which in (STOCK, PATCHED, OFF)}}, runs)

    def gain(call: Call, which: str, stock: str = STOCK) -> str:
        return ratio(times[call.name, stock], times[call.name, which])

    return table(
        f"{MIB} MiB on real CPUs: median ns for each 4 KiB in {runs} boots, and gains over stock",
        ["Call", STOCK, PATCHED, "Faster", "Control", "2 CPUs", "2 CPUs, helpers off", *SMALL],
        ([call.name, median(times[call.name, STOCK]), median(times[call.name, PATCHED]),
          gain(call, PATCHED), gain(call, CONTROL),
          *(gain(call, two(which), two(STOCK)) for which in (PATCHED, OFF)),
          *(gain(smaller(call, size), PATCHED) for size in SMALL)] for call in LARGE))
