"""Time or count cases of the teardown program, on the stock kernel and on the patched one."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from .. import guest, kernel, programs
from ..common import Failure, step
from ..report import figure, in_turn, median, ratio, table

# The control is the stock kernel again. What it gains over stock is noise.
STOCK, CONTROL, OFF, PATCHED = "stock", "control", "helpers off", "patched"
SYSCTLS_OFF, BOOTED_OFF = "sysctls off", "mm_parallel=off"
CMDLINES = {
    OFF: "sysctl.kernel.padata_max_helpers=0",
    SYSCTLS_OFF: "sysctl.vm.batch_pages=0 sysctl.vm.unmap_threads=1 sysctl.vm.populate_threads=1 "
                 "sysctl.vm.fork_threads=1",
    BOOTED_OFF: "mm_parallel=off",
}
# What the emulator counts for zeroing a page: one instruction for each word.
ZEROING = 512
THP = "/sys/kernel/mm/transparent_hugepage"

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
    mib: float = 1024
    mglru: bool = True
    repeats: int = 1
    # The size of folios, if "thp" is not to have PMDs, or shared memory not small pages.
    folio_kib: int = 0
    # Commands to run first, and what to say of them in the table.
    setup: str = ""
    note: str = ""
    # For a case that is counted whole and not by the page: its name, and its operations.
    name: str = ""
    operations: int = 1

    @property
    def units(self) -> int:
        return self.operations if self.name else int(self.mib * 256)

    def __str__(self) -> str:
        size = (f"{self.mib / 1024:g} GiB" if self.mib >= 1024 else
                f"{self.mib:g} MiB" if self.mib >= 1 else f"{self.mib * 1024:g} KiB")
        memory = f"{self.memory} of {self.folio_kib} KiB" if self.folio_kib else self.memory
        notes = [self.note, "" if self.mglru else "MGLRU off"]
        return self.name or ", ".join(filter(None, [self.operation, memory, size, *notes]))

    def command(self) -> str:
        size = f"{self.mib * 1024:g}k" if self.mib % 1 else int(self.mib)
        return f"teardown --raw {self.operation} {self.memory} {size} {self.repeats}"

    def script(self) -> str:
        run = f"{self.command()}\n"
        if self.folio_kib:
            knob = "enabled" if self.memory == "thp" else "shmem_enabled"
            pmd, folio = (f"{THP}/hugepages-{kib}kB/{knob}" for kib in (2048, self.folio_kib))
            run = (f"echo never >{pmd}; echo always >{folio}\n"
                   f"{run}echo never >{folio}; echo inherit >{pmd}\n")
        return (f"echo {'y' if self.mglru else 'n'} >/sys/kernel/mm/lru_gen/enabled\n"
                f"{self.setup}\n{run}")


@dataclass(frozen=True)
class Row:
    """What teardown --raw prints for one repeat. Times are in nanoseconds."""

    mib: float
    wall: float
    cpu: float
    waited: float
    resident_bytes: float


def medians(text: str, repeats: Sequence[int]) -> list[Row]:
    """For each of the commands that printed this text, which had so many repeats."""
    rows = [list(map(float, row)) for row in re.findall(
        r"^teardown \S+ \S+ (\S+) (\d+) (-?\d+) \S+ \S+ (\d+) (\d+)", text, re.M)]
    if len(rows) != sum(repeats):
        raise Failure(f"teardown printed {len(rows)} times for {len(repeats)} calls:\n{text}")

    rest = iter(rows)
    return [Row(*(statistics.median(column) for column in zip(*islice(rest, count))))
            for count in repeats]


@dataclass
class Times:
    """For each round, milliseconds or, when instructions are counted, millions of those."""

    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    waited: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Group:
    """Cases that share a boot, after the commands in first."""

    title: str
    cases: Sequence[Case]
    first: str = WARM_UP
    mib: int = 0
    cmdline: str = ""
    qemu_args: Sequence[str] = ()
    # The memory of a second node, which has no CPUs.
    far_mib: int = 0
    # Leave the zeroing of each page out of the instructions, unless it is only preallocated.
    net: bool = False
    backed: bool = False
    iproute2: bool = False

    def boot(self, which: str, cpus: int, built: Path | None = None) -> guest.Boot:
        job = IN_A_CGROUP + self.first + "".join(case.script() for case in self.cases)
        nodes = [guest.Node(cpus, self.mib or int(max(case.mib for case in self.cases)) + 1536),
                 *([guest.Node(0, self.far_mib)] if self.far_mib else [])]
        tools = programs.iproute2() if self.iproute2 else []
        return guest.Boot(
            f"bench-{which.replace(' ', '-')}",
            built or kernel.build("bench", which in (STOCK, CONTROL)), nodes, job,
            f"quiet {CMDLINES.get(which, '')} {self.cmdline}", [programs.teardown(), *tools],
            qemu_args=self.qemu_args, timeout=300 + 60 * job.count("teardown"),
            backed=self.backed)

    def measure(self, kernels: Sequence[str], runs: int, icount: bool = False
                ) -> dict[tuple[Case, str], Times]:
        """In each round, boot every kernel and run every case."""
        results: dict[tuple[Case, str], Times] = defaultdict(Times)
        for run in range(runs):
            step(f"{self.title}: round {run + 1} of {runs}")
            for which in in_turn(kernels, run):
                boot = replace(self.boot(which, 1 if icount else 2), icount=icount)
                rows = medians(guest.run(boot).output, [case.repeats for case in self.cases])
                for case, row in zip(self.cases, rows):
                    times = results[case, which]
                    times.wall.append(row.wall / 1e6)
                    times.cpu.append(row.cpu / 1e6)
                    times.waited.append(row.waited / 1e6)
        return results

    def timed(self, runs: int) -> str:
        kernels = (STOCK, PATCHED, OFF, CONTROL)
        times = self.measure(kernels, runs)

        def row(name: str, stock: list[float], *others: list[float]) -> list[str]:
            return [name, median(stock), median(others[0]), *(ratio(stock, one) for one in others)]

        def rows(case: Case) -> Iterator[list[str]]:
            each = [times[case, which] for which in kernels]
            yield [*row(str(case), *(one.wall for one in each)),
                   f"{median(each[0].cpu)}, {median(each[1].cpu)}"]
            if all(all(one.waited) for one in each):
                waits = (one.waited for one in each)
                yield [*row("- the longest wait of another task", *waits), ""]

        return table(f"{self.title}: median ms of {runs} boots, 2 CPUs, and speed-up over stock",
                     ["Case", STOCK, PATCHED, "Speed-up", "With helpers off", "Control",
                      "CPU ms: stock, patched"], (row for case in self.cases for row in rows(case)))

    def instructions(self) -> dict[Case, list[float]]:
        """Stock's and ours, for each unit. These repeat to about 1%, so one run is enough."""
        counts = self.measure((STOCK, PATCHED), 1, icount=True)
        return {case: [counts[case, which].wall[0] * 1e6 / case.units for which in (STOCK, PATCHED)]
                for case in self.cases}

    def counted(self, runs: int) -> str:
        counts = self.instructions()

        def row(case: Case) -> list[str]:
            aside = ZEROING if self.net and case.operation != "fallocate" else 0
            stock, patched = (count - aside for count in counts[case])
            return [str(case), figure(stock), figure(patched), f"{stock / patched:.2f}x"]

        return table(f"{self.title}: instructions on 1 CPU, for each 4 KiB or small operation",
                     ["Case", STOCK, PATCHED, "Fewer"], map(row, self.cases))
