"""Count a guest's instructions by function and by lock, with profiler.c."""

import bisect
import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .. import guest, programs, qemu
from ..common import LOGS, Failure, output

# A lock is of a kind if any of these functions takes it with interrupts off.
LOCK_TAKERS = {
    "zone": {"free_pcppages_bulk", "free_one_page", "free_blocks", "deferred_order_slice_done"},
    "lruvec": {"folio_lruvec_lock_irqsave"},
    "i_pages": {"filemap_remove_folio", "truncate_range"},
}
IPI_HANDLERS = ("sysvec_call_function", "sysvec_call_function_single", "sysvec_reschedule_ipi")
KERNEL_START = 1 << 63
WINDOW = ("window_opens", "window_closes")


@dataclass
class Holds:
    count: int = 0
    instructions: int = 0
    longest: int = 0


@dataclass
class Profile:
    by_cpu: list[int]
    # The kernel's instructions.
    functions: Counter[str]
    locks: dict[str, Holds]
    # Of any spinlock.
    holds: int
    atomics: int
    ipis: int
    # The function at which the window closed.
    end: str
    # How often the kernel's block of code at each address has run.
    blocks: Counter[int]

    @property
    def instructions(self) -> int:
        return sum(self.by_cpu)


class Symbols:
    def __init__(self, nm_output: str) -> None:
        rows = sorted((int(address, 16), name) for address, _, name in
                      (line.split() for line in nm_output.splitlines()))
        self.addresses = [address for address, _ in rows]
        self.names = [name for _, name in rows]

    def address(self, name: str) -> int:
        if name not in self.names:
            raise Failure(f"the profiler needs the symbol {name}, which this build lacks")
        return self.addresses[self.names.index(name)]

    def function(self, address: int) -> str:
        return self.names[bisect.bisect_right(self.addresses, address) - 1].split(".")[0]


def parse(printed: str, symbols: Symbols) -> list[Profile]:
    def rows(text: str, kind: str) -> list[list[int]]:
        return [[*map(int, line.split())] for line in re.findall(rf"^{kind} (.*)", text, re.M)]

    known = {name: {lock for lock, caller, locker, *_ in rows(printed, "hold")
                    if symbols.function(caller) in takers
                    and re.search("irq|trylock", symbols.function(locker))}
             for name, takers in LOCK_TAKERS.items()}
    handlers = {symbols.address(name) for name in IPI_HANDLERS}

    def holds(sites: list[list[int]]) -> Holds:
        return Holds(sum(site[3] for site in sites), sum(site[4] for site in sites),
                     max((site[5] for site in sites), default=0))

    def window(text: str) -> Profile:
        blocks = [block for block in rows(text, "block") if block[0] >= KERNEL_START]
        sites = rows(text, "hold")
        functions: Counter[str] = Counter()
        runs: Counter[int] = Counter()
        for address, times, instructions, _ in blocks:
            runs[address] += times
            functions[symbols.function(address)] += instructions
        return Profile(
            [row[1] for row in rows(text, "cpu")], functions,
            {name: holds([site for site in sites if site[0] in known[name]]) for name in known},
            holds(sites).count, sum(block[3] for block in blocks),
            sum(block[1] for block in blocks if block[0] in handlers),
            symbols.function(rows(text, "end")[0][0]), runs)

    return [window(text) for text in printed.split("window\n")[1:]]


def windows(boot: guest.Boot, window: tuple[str, str] = WINDOW, cuts: Sequence[str] = ()
            ) -> list[Profile]:
    """Profile a guest each time it gets from one function, of the kernel or its first
    program, to another.

    A window is cut in two wherever it reaches one of the cuts.

    Locks are seen only if its CPUs take turns. They then share their translated code, and
    QEMU 10 tells a plugin which one translated it, so by_cpu is right only in sum.
    """
    symbols = Symbols("".join(output(["nm", "--defined-only", binary])
                              for binary in (boot.kernel / "vmlinux", *boot.programs[:1])))
    # QEMU 9 refuses the first version of the interface.
    version = 2 if qemu.version(qemu.program()) >= (9, 0) else 1
    plugin = programs.build("programs/profiler", flags=(
        "-shared", "-fPIC", "-Wno-unused-parameter", f"-DPLUGIN_VERSION={version}"))
    marks = {"open": window[0], "close": window[1]}
    if boot.icount:
        marks |= {"lock_start": "__lock_text_start", "lock_end": "__lock_text_end"}
    arguments = ",".join(f"{key}={symbols.address(name)}" for key, name in
                         [*marks.items(), *(("mark", cut) for cut in cuts)])
    qemu_args = [*boot.qemu_args, "-plugin", f"{plugin},{arguments}"]
    found = parse(guest.run(dataclasses.replace(boot, qemu_args=qemu_args)).qemu_output, symbols)
    if not found:
        raise boot.failure(f"never ran {window[0]}")

    (LOGS / f"{boot.name}.profile.log").write_text("\n".join("".join(
        f"{count / one.functions.total():6.1%} {count:12} {name}\n"
        for name, count in one.functions.most_common(40)) for one in found))
    return found


def run(boot: guest.Boot, window: tuple[str, str] = WINDOW) -> Profile:
    """The last window. Several CPUs run on threads of their own."""
    alone = sum(node.cpus for node in boot.nodes) == 1
    return windows(dataclasses.replace(boot, icount=alone), window)[-1]
