"""make bench: the patched kernel beside the stock one."""

import re
from collections.abc import Callable

from .. import bases, guest, qemu
from ..common import make, positive_option, selected, step
from ..report import PAGE, TABLES
from . import contention, deferred_init, groups, instructions, native, native_faults
from . import native_files, placement, regressions, scaling, slope

COUNTED: dict[str, Callable[[int], str]] = {
    "boot-work": deferred_init.instructions,
    "boot-slope": slope.boots,
    "online": slope.onlining,
    **{name: group.counted for name, group in groups.COUNTED.items()},
    "locks": scaling.locks,
    "fork-locks": scaling.fork,
    "regressions": regressions.compare,
}
COUNTED["instructions"] = lambda runs: instructions.main_rows(COUNTED)
if bases.CURRENT != bases.NEWEST:
    COUNTED["gains"] = lambda runs: instructions.gains(COUNTED)
NATIVE = {"native": native.compare, "native-faults": native_faults.compare,
          "native-files": native_files.compare}
BENCHMARKS = (NATIVE if bases.CURRENT == bases.NEWEST else {}) | COUNTED | {
    "boot": deferred_init.times,
    "boot-special": deferred_init.special_cases,
    **{name: group.timed for name, group in groups.TIMED.items()},
    "placement": placement.shares,
    "contention": contention.unmapping,
    "pin-contention": contention.pinning,
}


def with_table(page: str, command: str, text: str) -> str:
    """A page has a command's table only if it has a place for it."""
    return re.sub(rf"(<!-- {command} -->\n).*?(<!-- end -->)",
                  lambda place: f"{place[1]}{text}{place[2]}", page, flags=re.S)


def how(name: str) -> str:
    if name in NATIVE:
        return native.machine()
    way = "emulated by" if name in COUNTED or guest.accel() == "tcg" else "with KVM and"
    return "{} QEMU {}.{}".format(way, *qemu.version(qemu.program()))


def publish(name: str, text: str, command: str) -> None:
    """Print a table and save it, with how it was made."""
    text += f"\n`{command}`, {how(name)}.\n"
    print(f"\n{text}", flush=True)
    TABLES.mkdir(parents=True, exist_ok=True)
    (TABLES / f"{name}.md").write_text(text)
    PAGE.write_text(with_table(PAGE.read_text(), command, text))


def main() -> None:
    runs = positive_option("RUNS", default=10, limit=1000)
    TABLES.mkdir(parents=True, exist_ok=True)
    for name in selected(list(BENCHMARKS)):
        publish(name, BENCHMARKS[name](runs), f"{make('bench')} ONLY={name}")
    step(f"The tables are in {TABLES}, and the main ones in {PAGE}")
