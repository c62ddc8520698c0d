"""make demo: boot the patched kernel on two nodes, and count its work beside stock's."""

from . import guest, kernel
from .bench import deferred_init
from .bench.cases import PATCHED, STOCK, Case, Group
from .common import step
from .report import figure, table

# As with CXL memory, the second node has no CPUs.
NODES = [guest.Node(cpus=2, mib=2048), guest.Node(cpus=0, mib=8192)]
CALLS = Group("Counting the calls", [
    Case(operation, memory, 256) for operation, memory in (
        ("populate", "4k"), ("fork", "4k"), ("munmap", "4k"), ("exit", "memfd"))
], cmdline="norandmaps")


def row(name: str, stock: float, patched: float) -> list[str]:
    return [name, figure(stock), figure(patched), f"{stock / patched:.1f}x"]


def main() -> None:
    built = {which: kernel.build("bench", which == STOCK) for which in (PATCHED, STOCK)}
    step("Booting the patched kernel")
    print(guest.run(guest.Boot("demo", built[PATCHED], NODES, "dmesg | grep 'node . deferred'",
                               "quiet")).output, flush=True)

    step("Counting deferred init")
    rows = [row("deferred init", *(deferred_init.count(built[which]).instructions
                                   / (deferred_init.GIB << 18) for which in (STOCK, PATCHED)))]
    rows += [row(str(case), *counts) for case, counts in CALLS.instructions().items()]

    print("\n" + table("Instructions for each 4 KiB, on one CPU and with zeroing",
                       ["", STOCK, PATCHED, "Fewer"], rows))
    print("Unlike an emulator's times, these repeat. 'make bench ONLY=native' has real times.")
