"""Count a guest's instructions by function and by lock, with profiler.c."""

import bisect
import dataclasses
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .. import guest, programs
from ..common import LOGS, Failure, output

# A lock is of a kind if any of these functions takes it.
LOCK_TAKERS = {
    "zone": {"free_pcppages_bulk", "free_one_page", "free_prepared_blocks",
             "deferred_free_blocks"},
    "lruvec": {"folio_lruvec_lock_irqsave"},
}


@dataclass
class Holds:
    count: int = 0
    instructions: int = 0
    longest: int = 0


@dataclass
class Profile:
    functions: Counter[str]
    locks: dict[str, Holds]

    @property
    def instructions(self) -> int:
        return self.functions.total()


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


def run(boot: guest.Boot, window: tuple[str, str]) -> tuple[Profile, guest.Result]:
    """Profile a one-CPU guest from one function, of the kernel or a program, to another."""
    symbols = Symbols("".join(output(["nm", "--defined-only", binary])
                              for binary in (boot.kernel / "vmlinux", *boot.programs)))
    plugin = programs.build("bench/profiler", flags=("-shared", "-fPIC", "-Wno-unused-parameter"))
    arguments = ",".join(f"{key}={symbols.address(name)}" for key, name in [
        ("open", window[0]), ("close", window[1]),
        ("lock_start", "__lock_text_start"), ("lock_end", "__lock_text_end")])
    result = guest.run(dataclasses.replace(
        boot, icount=True, qemu_args=["-plugin", f"{plugin},{arguments}"]))

    rows = [(kind, [int(field) for field in fields])
            for kind, *fields in map(str.split, result.qemu_output.splitlines())]
    functions: Counter[str] = Counter()
    for address, instructions in (row for kind, row in rows if kind == "block"):
        functions[symbols.function(address)] += instructions
    if not functions:
        raise boot.failure(f"never ran {window[0]}")

    sites = [row for kind, row in rows if kind == "hold"]
    locks = {}
    for name, takers in LOCK_TAKERS.items():
        addresses = {lock for lock, caller, *_ in sites if symbols.function(caller) in takers}
        mine = [site for site in sites if site[0] in addresses]
        locks[name] = Holds(sum(site[2] for site in mine), sum(site[3] for site in mine),
                            max((site[4] for site in mine), default=0))

    save(LOGS / f"{boot.name}.profile.log", functions)
    return Profile(functions, locks), result


def save(path: Path, functions: Counter[str]) -> None:
    path.write_text("".join(f"{count / functions.total():6.1%} {count:12} {name}\n"
                            for name, count in functions.most_common(40)))
