"""What each GiB costs a boot, and what it costs when it is onlined later."""

import functools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import guest, kernel
from ..common import Failure, step
from ..report import table
from . import profile

# From 64 GiB on, x86 has larger memory blocks.
SIZES = (20, 40, 60)
# The emulator counts their clearing by the byte.
HASHES = " ".join(f"{name}hash_entries=65536" for name in ("d", "i", "m", "mp", "t", "u"))
WHOLE_BOOT = ("x86_64_start_kernel", "run_init_process")
# Deferred init is between these two.
CUTS = ("page_alloc_init_late", "buffer_init")
DEFERRED = CUTS[1]
SYSFS = """
    cd /sys/devices/system
    find memory node/*/memory* | sort | xargs stat -c '%A %N'
    cd memory
    grep . memory*/state memory*/valid_zones memory*/phys_index
"""


@dataclass(frozen=True)
class Machine:
    cpus: int = 1
    nodes: int = 1
    # The size in MiB of the hugetlb pages that take 80% of the memory.
    huge_mib: int = 0
    cmdline: str = ""

    def boot(self, built: Path, gib: int) -> guest.Boot:
        cmdline = f"quiet {HASHES} {self.cmdline}"
        if self.huge_mib:
            # Or the pool would be zeroed, and the host would have to hold it.
            cmdline += (f" init_on_alloc=0 hugepagesz={self.huge_mib}M"
                        f" hugepages={gib * 1024 * 4 // 5 // self.huge_mib}")
        nodes = [guest.Node(self.cpus // self.nodes, gib * 1024 // self.nodes)] * self.nodes
        job = SYSFS + "awk '/Hugetlb/ { print $2 }' /proc/meminfo\n"
        return guest.Boot(f"bench-slope-{built.parent.name}", built, nodes, job, cmdline,
                          icount=True, qemu_args=guest.NEWER_CPU, timeout=900)


ONE_CPU, LARGE = Machine(), Machine(cpus=16, nodes=4)
POOLS = {
    "2 MiB pages": Machine(huge_mib=2),
    "1 GiB pages": Machine(huge_mib=1024),
    "2 MiB pages, vmemmap optimised": Machine(huge_mib=2, cmdline="hugetlb_free_vmemmap=on"),
    "1 GiB pages, vmemmap optimised": Machine(huge_mib=1024, cmdline="hugetlb_free_vmemmap=on"),
}


@dataclass(frozen=True)
class Booted:
    steps: Sequence[profile.Profile]
    output: str

    def functions(self, but: str) -> Counter[str]:
        return sum((one.functions for one in self.steps if one.end != but), Counter())


def count(built: Path, machine: Machine, gib: int) -> Booted:
    step(f"Counting a {built.parent.name} boot of {gib} GiB: {machine}")
    boot = machine.boot(built, gib)
    booted = Booted(profile.windows(boot, WHOLE_BOOT, CUTS), boot.output_log.read_text())
    if machine.huge_mib and f"\n{gib * 4 // 5 << 20}\n" not in booted.output:
        raise boot.failure("did not fill its hugetlb pool")
    return booted


def whole(built: Path, machine: Machine, gib: int) -> profile.Profile:
    return profile.windows(replace(machine.boot(built, gib), job=""), WHOLE_BOOT)[0]


def slopes(counts: Sequence[Counter[str]], sizes: Sequence[int]) -> dict[str, float]:
    """Each function's million instructions for a GiB, by least squares."""
    return {name: statistics.linear_regression(sizes, [one[name] / 1e6 for one in counts]).slope
            for name in set().union(*counts)}


def row(name: str, stock: float, patched: float) -> list[str]:
    return [name, f"{stock:.3f}", f"{patched:.3f}", f"{stock / patched:.2f}x"]


def boots(runs: int) -> str:
    kernels = [kernel.build("bench", stock) for stock in (True, False)]

    @functools.cache
    def measure(machine: Machine, sizes: Sequence[int]) -> list[list[Booted]]:
        stock, patched = ([count(built, machine, gib) for gib in sizes] for built in kernels)
        if any(a.output != b.output for a, b in zip(stock, patched)):
            raise Failure(f"sysfs shows other memory blocks than on stock, with {machine}")
        return [stock, patched]

    def by_function(machine: Machine, but: str, sizes: Sequence[int] = SIZES
                    ) -> list[dict[str, float]]:
        return [slopes([one.functions(but) for one in each], sizes)
                for each in measure(machine, sizes)]

    def total(name: str, found: Sequence[dict[str, float]]) -> list[str]:
        return row(name, *(sum(one.values()) for one in found))

    everything = by_function(ONE_CPU, "")
    largest = sorted(set().union(*everything), key=lambda name: -sum(
        one.get(name, 0) for one in everything))[:12]
    return table(
        f"Million instructions for each GiB, from the kernel's entry to init, at {SIZES[0]} to "
        f"{SIZES[-1]} GiB", ["Part", "stock", "patched", "Fewer"], [
            total("All of it, on 1 CPU", everything),
            total("- but deferred init", by_function(ONE_CPU, DEFERRED)),
            total("What one CPU does alone, of 16 on 4 nodes", by_function(LARGE, DEFERRED)),
            *(total(f"All of it, 80% in {name}", by_function(machine, "", SIZES[::2]))
              for name, machine in POOLS.items()),
        ]) + "\n" + table("The first row, by function", ["Function", "stock", "patched"], (
            [f"`{name}`", *(f"{max(one.get(name, 0), 0):.3f}" for one in everything)]
            for name in largest))


def online(built: Path, gib: int, cmdline: str = "") -> list[profile.Profile]:
    """A window for each block of 128 MiB."""
    step(f"Onlining {gib} GiB on the {built.parent.name} kernel")
    job = f"""
        cd /sys/devices/system/memory
        for block in $(seq 48 {47 + gib * 8}); do
            printf '%#x' $((block << 27)) >probe
            echo online >memory$block/state
        done
    """
    boot = guest.Boot(f"bench-online-{built.parent.name}", built,
                      [guest.Node(1, (5 + gib) * 1024)], job, f"quiet mem=6G {cmdline}")
    return profile.windows(replace(boot, icount=True), ("online_pages", "mem_hotplug_done"))


def onlining(runs: int) -> str:
    def each_gib(gib: int, stock: bool) -> float:
        return sum(one.instructions for one in online(kernel.build("bench", stock), gib)) / gib

    return table("Onlining blocks of 128 MiB on 1 CPU: million instructions for each GiB",
                 ["Memory", "stock", "patched", "Fewer"],
                 (row(f"{gib} GiB", each_gib(gib, True) / 1e6, each_gib(gib, False) / 1e6)
                  for gib in (1, 10)))
