"""Run teardown.c on the stock kernel and on the patched one."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from .. import guest, kernel, programs
from ..common import step
from .report import figure, ratio, spread, table

STOCK, OFF, PATCHED = "stock", "helpers off", "patched"
KERNELS = (STOCK, OFF, PATCHED)

IN_A_CGROUP = """
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/bench
    echo 0 >/sys/fs/cgroup/bench/cgroup.procs
"""

# The emulator translates code the first time it runs, which takes milliseconds.
WARM_UP = """
    teardown exit 4k 80 >/dev/null
    teardown workaround thp 64 >/dev/null
"""


@dataclass(frozen=True)
class Case:
    operation: str
    memory: str = "4k"
    mib: int = 1024
    mglru: bool = True
    repeats: int = 1
    # Commands to run first, and what to say of them in the table.
    setup: str = ""
    note: str = ""

    @property
    def pages(self) -> int:
        return self.mib * 256

    def __str__(self) -> str:
        size = f"{self.mib // 1024} GiB" if self.mib >= 1024 else f"{self.mib} MiB"
        notes = [self.note, "" if self.mglru else "MGLRU off"]
        return ", ".join(filter(None, [self.operation, self.memory, size, *notes]))

    def script(self) -> str:
        return (f"echo {'y' if self.mglru else 'n'} >/sys/kernel/mm/lru_gen/enabled\n"
                f"{self.setup}\n"
                f"teardown {self.operation} {self.memory} {self.mib} {self.repeats}\n")


@dataclass
class Times:
    """Milliseconds or, when instructions are counted, millions of those."""

    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    waited: list[float] = field(default_factory=list)


def boot(which: str, name: str, job: str, cpus: int, mib: int, cmdline: str = "",
         qemu_args: Sequence[str] = ()) -> guest.Boot:
    off = "sysctl.kernel.padata_max_helpers=0" if which == OFF else ""
    return guest.Boot(f"bench-{name}-{which.split()[-1]}", kernel.build("bench", which == STOCK),
                      [guest.Node(cpus, mib)], IN_A_CGROUP + job, f"quiet {off} {cmdline}",
                      [programs.teardown()], qemu_args=qemu_args,
                      timeout=300 + 60 * job.count("teardown"))


def measure(cases: Sequence[Case], kernels: Sequence[str], runs: int, *, icount: bool = False,
            first: str = WARM_UP, mib: int = 0, cmdline: str = "",
            qemu_args: Sequence[str] = ()) -> dict[tuple[Case, str], Times]:
    """Boot the kernels in turn, running every case once in each boot."""
    results: dict[tuple[Case, str], Times] = defaultdict(Times)
    job = first + "".join(case.script() for case in cases)
    mib = mib or max(case.mib for case in cases) + 1536
    for run in range(runs):
        step(f"Measuring {len(cases)} cases, round {run + 1} of {runs}")
        for which in kernels:
            machine = boot(which, "teardown", job, 1 if icount else 2, mib, cmdline, qemu_args)
            text = guest.run(replace(machine, icount=icount)).output
            lines = iter(re.findall(r"^teardown \S+ \S+ \d+ (\d+) (-?\d+) .* (\d+)$", text, re.M))
            for case in cases:
                times = results[case, which]
                for column, values in zip((times.wall, times.cpu, times.waited),
                                          zip(*(next(lines) for _ in range(case.repeats)))):
                    column.append(statistics.median(map(int, values)) / 1e6)
    return results


def timed(title: str, cases: Sequence[Case], runs: int, first: str = WARM_UP, mib: int = 0,
          cmdline: str = "", qemu_args: Sequence[str] = ()) -> str:
    times = measure(cases, KERNELS, runs, first=first, mib=mib, cmdline=cmdline,
                    qemu_args=qemu_args)

    def rows(case: Case) -> Iterator[list[str]]:
        stock, _, patched = each = [times[case, which] for which in KERNELS]
        yield [str(case), *(spread(one.wall) for one in each), ratio(stock.wall, patched.wall),
               *(figure(statistics.median(one.cpu)) for one in (stock, patched))]
        if any(patched.waited):
            yield ["its other thread's longest wait", *(spread(one.waited) for one in each),
                   ratio(stock.waited, patched.waited), "", ""]

    return table(
        f"{title}: ms on 2 CPUs, median ± half the interquartile range of {runs} boots",
        ["Case", *KERNELS, "Speed-up", "CPU ms, stock", "CPU ms, patched"],
        (row for case in cases for row in rows(case)))


def small_pages(runs: int) -> str:
    return timed("Teardown of 4K pages", [
        Case("munmap"), Case("exit"), Case("workaround"),
        Case("munmap", "scattered"), Case("exit", "scattered"),
        Case("munmap", mglru=False), Case("munmap", "scattered", mglru=False),
    ], runs)


def huge_pages(runs: int) -> str:
    return timed("Teardown of THP", [
        Case("munmap", "thp", 16, repeats=9), Case("munmap", "thp", 256, repeats=3),
        Case("munmap", "thp", 512, repeats=2), Case("munmap", "thp", 8192),
    ], runs)


def fresh_memory(runs: int) -> str:
    """What the order of the free lists could affect, and helpers that do not exist yet."""
    return timed("Straight after boot", [
        Case("munmap", mib=64), Case("populate", "thp", 1024), Case("random-writes", mib=256),
    ], runs, first="", cmdline="sysctl.vm.populate_threads=1")


def instructions(runs: int) -> str:
    """These repeat to 0.1%, so one run of each is enough."""
    cases = [
        Case("munmap"), Case("exit"), Case("munmap", "scattered"), Case("exit", "scattered"),
        Case("munmap", "thp"), Case("exit", "thp"), Case("munmap", mib=10240),
        Case("munmap", mglru=False), Case("munmap", "scattered", mglru=False),
        Case("exit", "memfd"), Case("exit", "many-vmas", 1000), Case("munmap", "mlocked"),
        Case("dontneed"), Case("munmap", "dirty-file"), Case("munmap", "clean-file"),
        Case("munmap", "copied-file"),
    ]
    small = {"64 KiB map and unmap": Case("small-map", repeats=9),
             "fork and exit": Case("small-fork", repeats=9)}
    reserved = Case("munmap", "one-page", 1 << 20, repeats=3)
    counts = measure([*small.values(), reserved, *cases], (STOCK, PATCHED), 1, icount=True,
                     mib=12 * 1024)

    def row(name: str, case: Case, units: int) -> list[str]:
        stock, patched = (counts[case, which].wall[0] * 1e6 / units for which in (STOCK, PATCHED))
        return [name, figure(stock), figure(patched), f"{stock / patched:.3f}x"]

    return table("Instructions on 1 CPU, per 4 KiB or per small operation",
                 ["Case", STOCK, PATCHED, "Fewer"],
                 [*(row(str(case), case, case.pages) for case in cases),
                  *(row(name, case, 200) for name, case in small.items()),
                  row("munmap of 1 TiB with one page", reserved, 1)])
