"""Page faults on the host's own CPU, beside stock with and without multi-size THP."""

import statistics
from functools import partial

from ..report import figure, median, ratio, table
from . import native
from .cases import CONTROL, IN_A_CGROUP, PATCHED, STOCK, THP, medians
from .native import Call

# What an expert would turn on instead of the series.
PEER = "64 KiB THP"
USE_THE_PEER = f"echo always | tee {THP}/hugepages-64kB/*enabled >/dev/null\n"
RESIDENT = ", resident"

MIB = 192
SMALL = {"192 KiB": 3 / 16, "1 MiB": 1, "7 MiB": 7}
# Those at random are last, as they leave scattered memory to whatever follows.
CALLS = [
    *(Call(f"In order, {name}", "write", "4k", mib=mib, repeats=31) for name, mib in SMALL.items()),
    *(Call(name, operation, memory, mib=MIB) for name, operation, memory in (
        ("In order", "write", "4k"),
        ("Downwards", "write-down", "4k"),
        ("A memfd", "write", "memfd"),
        ("SysV memory", "write", "sysv"),
        ("`read()` into new memory", "read-into", "4k"),
        ("One page in 16", "write-sparse", "4k"),
        ("After a fork", "write-shared", "4k"),
        ("After the child's exit", "write-reused", "4k"),
        ("The same, at random", "write-reused-random", "4k"),
        ("After a fork, at random", "write-shared-random", "4k"),
        ("At random", "write-random", "4k"))),
]


def one_boot(which: str) -> native.Round:
    job = "".join([IN_A_CGROUP, native.WARM_UP, "export BY_READV=1\n",
                   USE_THE_PEER * (which == PEER), *(f"{call.command()}\n" for call in CALLS)])
    text = native.boot(STOCK if which == PEER else which, 1, native.MACHINE_MIB, job).output
    rows = medians(text, [call.repeats for call in CALLS])
    return native.per_page(text, CALLS) | {
        call.name + RESIDENT: row.resident_bytes / 2**20 for call, row in zip(CALLS, rows)}


def compare(runs: int) -> str:
    times = native.measure(
        {which: partial(one_boot, which) for which in (STOCK, PATCHED, PEER, CONTROL)}, runs)

    def row(name: str) -> list[str]:
        stock, ours, peer, control = (times[name, one] for one in (STOCK, PATCHED, PEER, CONTROL))
        resident = (statistics.median(times[name + RESIDENT, one])
                    for one in (STOCK, PATCHED, PEER))
        return [name, median(stock), median(ours), ratio(stock, ours), ratio(stock, control),
                median(peer), ratio(peer, ours), ", ".join(map(figure, resident))]

    return table(
        f"Writing to {MIB} MiB on one real CPU: median ns for each 4 KiB in {runs} boots",
        ["Writes", STOCK, PATCHED, "Faster", "Control", PEER, "Faster than that",
         "MiB resident in the three"], (row(call.name) for call in CALLS))
