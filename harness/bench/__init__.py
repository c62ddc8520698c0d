"""make bench: the patched kernel beside the stock one."""

from collections.abc import Callable

from .. import guest
from ..common import positive_option, selected, step
from . import contention, deferred_init, kinds, placement, scaling, taking, teardown
from .report import TABLES

BENCHMARKS: dict[str, Callable[[int], str]] = {
    "boot": deferred_init.times,
    "boot-special": deferred_init.special_cases,
    "boot-work": deferred_init.instructions,
    "teardown": teardown.small_pages,
    "thp": teardown.huge_pages,
    "fresh": teardown.fresh_memory,
    "shared": kinds.shared,
    "files": kinds.files,
    "private": kinds.private,
    "zeroing": kinds.zeroing,
    "work": teardown.instructions,
    "locks": scaling.locks,
    "placement": placement.shares,
    "contention": contention.unmapping,
    "prefault": taking.prefault,
    "pin": taking.pinning,
    "pin-contention": contention.pinning,
    "hugetlbfs": taking.huge_pages,
    "pmem": taking.persistent_memory,
    "small": taking.small,
}


def main() -> None:
    runs = positive_option("RUNS", default=10, limit=1000)
    TABLES.mkdir(parents=True, exist_ok=True)
    for name in selected(list(BENCHMARKS)):
        text = BENCHMARKS[name](runs)
        print(f"\n{text}", flush=True)
        (TABLES / f"{name}.md").write_text(text)
    if guest.accel() == "tcg":
        print("All of these figures come from emulation.")
    step(f"The tables are also in {TABLES}")
