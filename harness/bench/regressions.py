"""Look for any case in which the patched kernel does more work than stock."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .. import guest, kernel
from ..common import Failure, step
from ..report import TABLES, table
from . import deferred_init, groups, profile, slope
from .cases import BOOTED_OFF, OFF, PATCHED, STOCK, SYSCTLS_OFF, Case, Group

# Helpers are on, but the splitter gives none to a task as nice as this.
REFUSED = "helpers unobtainable"
SWITCHED_OFF = (SYSCTLS_OFF, BOOTED_OFF)
MODES = (PATCHED, OFF, REFUSED, *SWITCHED_OFF)
INSTRUCTIONS, HOLDS, ATOMICS, IPIS = COLUMNS = ("instructions", "lock holds", "atomics", "IPIs")
Counts = dict[str, float]

TOLERANCE = 0.03
# For the instructions of a kernel that is switched off. One case varies by more, so this is
# for their median.
TOLERANCE_OFF = 0.01
# With less than this share of stock's instructions, it is not off.
STILL_ON = 0.8
# A tick, or a drain of a per-CPU list, can be a tenth of a case. One that seems to have a fault
# is therefore counted afresh on every kernel, stock too, this many times.
CLOSER_LOOKS = 6
# Now and then a run finds the per-CPU lists just right, and the least is then a matter of luck.
# More work in every run would show at each of these ranks.
RANKS = (0, 0.25, 0.5, 0.75)
# Stock's own counts differ from boot to boot, as ticks and RCU fall: by two, and by one more
# in this many instructions.
NOISE_PERIOD = {HOLDS: 1_000_000, ATOMICS: 1_000_000, IPIS: 4_000_000}


@dataclass(frozen=True)
class Reason:
    """Why some cells may exceed stock."""

    why: str
    modes: Sequence[str]
    # A regular expression.
    cases: str
    # By how much in each column: a share of stock's count, plus a number.
    allows: dict[str, tuple[float, int]]


JOBS = r" (64|128|256) MiB| GiB"
REASONS = [
    Reason("Waking, placing and joining helpers: up to 16 IPIs, 300 lock holds and 500 atomics.",
           [PATCHED], JOBS, {HOLDS: (0, 300), ATOMICS: (0, 500), IPIS: (0, 16)}),
    Reason("In a large unmap, a helper's TLB flush interrupts the caller: one IPI for 64 MiB.",
           [PATCHED], "munmap, 4k, 4 GiB", {IPIS: (0, 64)}),
    Reason("Unbatched, a pin of 64 KiB varies from boot to boot, above and below stock: "
           "by 9% of its instructions and 12% of its atomics.",
           SWITCHED_OFF, "^pin.* 64 KiB", {INSTRUCTIONS: (0.09, 0), ATOMICS: (0.12, 0)}),
    Reason("In some runs, on stock too, the benchmark takes a page fault of its own while it "
           "grows a pool by one page: 10 atomics.",
           MODES, "^grow-pool.* 2 MiB", {ATOMICS: (0, 10)}),
    Reason("Finding that a large range holds no work: up to 3,000 instructions and 10 atomics.",
           MODES, "-again", {INSTRUCTIONS: (0, 3000), ATOMICS: (0, 10)}),
]

SMALL, LARGE = (1 / 16, 2), 128
KINDS = [Case("munmap", memory) for memory in (
    "4k", "scattered", "interleaved", "last-node", "mlocked", "thp", "memfd", "dirty-file",
    "half-zero", "half-copied")] + [
    Case("munmap", memory, folio_kib=kib) for memory in ("thp", "memfd") for kib in (16, 64)]


def sized(cases: Sequence[Case], *sizes: float, repeats: int = 0) -> list[Case]:
    """An interrupt is much of a small case, so that counts as the least of several runs."""
    return [replace(case, mib=mib, repeats=repeats or (5 if mib <= 2 else 1))
            for case in cases for mib in sizes]


# The per-CPU lists tune their size to all that went before, so only one group lets them.
STEADY = "norandmaps sysctl.vm.percpu_pagelist_high_fraction=100 sysctl.vm.stat_interval=3600"
# RCU frees what the last case has left, and compaction drains the per-CPU lists.
SETTLE = "\nsleep 0.2; echo 1 >/proc/sys/vm/compact_memory"
GROUPS = [
    Group("giving back", [
        *sized(KINDS, *SMALL, LARGE),
        *sized([Case("exit"), Case("dontneed")], *SMALL, LARGE),
        # A drain of a per-CPU list more or less is a twelfth of these.
        *sized([Case("exit"), Case("dontneed")], 16, repeats=7),
        # It has so few atomics that those of RCU and the ticks can be a fifth of them.
        *sized([Case("grow-pool", "hugetlb")], SMALL[1], LARGE, repeats=7),
        *sized([Case("threaded"), Case("exit", "thp"), Case("exit", "memfd"),
                Case("punch-again", "memfd")], LARGE),
    ], groups.TMPFS, 2048, STEADY, far_mib=1024),
    Group("taking", [
        *sized([Case("populate", memory) for memory in ("4k", "thp", "memfd")], *SMALL, LARGE),
        *sized([Case("populate", "interleaved"), Case("populate-again"),
                Case("populate-again", "thp"), Case("populate-forked")], LARGE),
        *sized([Case("populate", "thp", folio_kib=16), Case("populate", "mlocked"),
                *groups.pins("kill-pinned")[2:]], LARGE),
        *sized([Case("fallocate", "hugetlb"), Case("populate", "hugetlb")], LARGE, repeats=5),
        *sized([Case("fallocate", "memfd"), *groups.pins("pin")], SMALL[0], LARGE),
    ], groups.DRIVERS, 2048, f"{STEADY} hugepages={LARGE // 2}", guest.VFIO_MACHINE, far_mib=1024,
        iproute2=True),
    Group("forking", [
        replace(groups.SMALL_FORK, repeats=2),
        *sized([Case("fork"), Case("child-exit")], *SMALL, LARGE),
        *sized([Case("fork", memory) for memory in (
            "scattered", "interleaved", "many-vmas", "half-zero", "half-copied", "memfd")
        ] + [Case("fork", "thp", folio_kib=16), Case("second-fork"),
             Case("child-exit", "half-copied")], 2 * LARGE),
        # A refill of a per-CPU list is a twentieth of it.
        Case("fork", "thp", 2 * LARGE, repeats=5),
    ], groups.TMPFS, 2048, STEADY, far_mib=1024),
    Group("page faults", [
        *sized([Case("write"), Case("write", "memfd"), Case("write-shared"), Case("write-reused")],
               *SMALL),
        *(replace(case, mib=16 * (16 if case.operation == "write-sparse" else 1))
          for case in groups.WRITES if case.memory in ("4k", "memfd")),
    ], groups.TMPFS, 2048, STEADY),
    Group("pages with contents", [
        *sized(groups.CONTENTS[:-1], SMALL[0], LARGE // 4),
        *sized([Case("uffd-copy-whole"), Case("populate-resident", "cached-file"),
                Case("unlink", "cached-file"), Case("unlink", "dirty-file")], LARGE),
        Case("write-file", "dirty-file", SMALL[1], repeats=5),
    ], groups.TMPFS + groups.EXT4, 2048, STEADY),
    Group("as hosts are run", sized(groups.HOSTS, LARGE),
          groups.CGROUPS + groups.TMPFS + groups.EXT4, 2048, STEADY),
    Group("the per-CPU lists", [
        Case("unlink-late", "dirty-file", LARGE), Case("reuse", mib=8, repeats=2),
        Case("reuse", mib=64),
    ], groups.TMPFS + groups.EXT4, 2048, "norandmaps"),
]
# Slow, and more of the same for a kernel that starts no helper.
LARGEST = Group("the largest", [Case("threaded", "thp", 2048), Case("munmap", mib=4096)], "")


def counts_of(window: profile.Profile) -> Counts:
    return dict(zip(COLUMNS, (window.functions.total(), window.holds, window.atomics, window.ipis)))


def ranked(runs: Sequence[Counts], rank: float = 0) -> Counts:
    """In each column, the count that this share of the runs is below."""
    return {column: sorted(run[column] for run in runs)[int(rank * len(runs))]
            for column in COLUMNS}


def measure(group: Group, mode: str) -> dict[str, list[Counts]]:
    step(f"Counting {group.title}: {mode}")
    group = replace(group, cases=[replace(case, setup=case.setup + SETTLE)
                                  for case in group.cases])
    if mode == REFUSED:
        group = replace(group, first=f"{group.first}\nrenice -n 15 -p $$\n")
    windows = iter(profile.windows(replace(group.boot(mode, 2), icount=True)))
    by_case: dict[str, list[Counts]] = defaultdict(list)
    for case in group.cases:
        by_case[str(case)] += [counts_of(next(windows)) for _ in range(case.repeats)]
    return by_case


def least(group: Group, mode: str) -> dict[str, Counts]:
    return {case: ranked(runs) for case, runs in measure(group, mode).items()}


def faults(case: str, mode: str, stock: Counts, ours: Counts) -> Iterator[str]:
    for column in COLUMNS:
        share = TOLERANCE
        number = 2 + stock[INSTRUCTIONS] // NOISE_PERIOD[column] if column in NOISE_PERIOD else 0
        for reason in REASONS:
            if mode in reason.modes and re.search(reason.cases, case):
                more_share, more = reason.allows.get(column, (0, 0))
                share, number = max(share, more_share), number + more

        if ours[column] > stock[column] * (1 + share) + number:
            yield f"{case}, {mode}: {ours[column]:,.0f} {column}, stock {stock[column]:,.0f}"
        elif (mode in SWITCHED_OFF and column == INSTRUCTIONS
              and ours[column] < stock[column] * STILL_ON - number):
            yield f"{case}, {mode}: not off, {ours[column] / stock[column]:.0%} of stock's {column}"


def report(results: dict[str, dict[str, Counts]]) -> str:
    """The argument has the counts of each mode and case. Raises if one is too high."""
    stock = results[STOCK]
    cells = [(case, mode, stock[case], results[mode][case])
             for case in stock for mode in MODES if case in results[mode]]
    everything = TABLES / "regressions-all.md"
    everything.write_text(table("Counts on 2 CPUs", ["Case, kernel", *COLUMNS], (
        [f"{case}, {mode}", *(f"{count:,.0f}" for count in results[mode][case].values())]
        for case in stock for mode in (STOCK, *MODES) if case in results[mode])))

    def pairs(mode: str, column: str) -> list[tuple[float, float]]:
        return [(before[column], after[column]) for _, one, before, after in cells if one == mode]

    def median(mode: str) -> float:
        return statistics.median(after / before for before, after in pairs(mode, INSTRUCTIONS))

    found = [fault for cell in cells for fault in faults(*cell)]
    found += [f"{mode}: the median case takes {median(mode):.1%} of stock's instructions"
              for mode in SWITCHED_OFF if median(mode) > 1 + TOLERANCE_OFF]
    if found:
        raise Failure("\n".join(["worse than stock, for no stated reason:", *found,
                                 f"All counts are in {everything}"]))

    def span(mode: str, column: str) -> str:
        if column == IPIS:
            return f"at most {max(after - before for before, after in pairs(mode, column)):+.0f}"
        shares = [after / before for before, after in pairs(mode, column) if before]
        return f"{min(shares):.0%} to {max(shares):.0%}"

    return table(
        f"{len(stock)} cases on 2 CPUs: the best and the worst, beside stock",
        ["Kernel", "Median instructions", *COLUMNS],
        ([mode, f"{median(mode):.1%}", *(span(mode, column) for column in COLUMNS)]
         for mode in MODES)
    ) + "\nWhere it may exceed stock:\n\n" + "".join(f"- {reason.why}\n" for reason in REASONS)


def boot_counts(mode: str) -> dict[str, Counts]:
    built, cmdline = kernel.build("bench", mode == STOCK), mode if mode == BOOTED_OFF else ""
    machines = {"gigantic pages": slope.Machine(huge_mib=1024, cmdline=cmdline),
                "CMA": slope.Machine(cmdline=f"hugetlb_cma=8G {cmdline}")}
    return {
        f"deferred init, {deferred_init.GIB} GiB": counts_of(
            deferred_init.count(built, cmdline=cmdline)),
        **{f"boot with {name}, 20 GiB": counts_of(slope.whole(built, machine, 20))
           for name, machine in machines.items()},
        "onlining, 128 MiB": ranked([*map(counts_of, slope.online(built, 1, cmdline))]),
    }


def nr_faults(case: str, by_mode: dict[str, Counts]) -> int:
    return sum(1 for mode in MODES for _ in faults(case, mode, by_mode[STOCK], by_mode[mode]))


def measure_closely(group: Group) -> dict[str, dict[str, Counts]]:
    found = {mode: least(group, mode) for mode in (STOCK, *MODES)}
    doubtful = [case for case in group.cases
                if nr_faults(str(case), {mode: found[mode][str(case)] for mode in found})]
    if doubtful:
        closer = replace(group, title=f"{len(doubtful)} of those closely",
                         cases=[case for case in doubtful for _ in range(CLOSER_LOOKS)])
        runs = {mode: measure(closer, mode) for mode in found}
        for case in map(str, doubtful):
            best = min(({mode: ranked(runs[mode][case], rank) for mode in runs} for rank in RANKS),
                       key=partial(nr_faults, case))
            for mode in found:
                found[mode][case] = best[mode]
    return found


def compare(runs: int) -> str:
    results: dict[str, dict[str, Counts]] = {mode: {} for mode in (STOCK, *MODES)}
    for mode in (STOCK, PATCHED, BOOTED_OFF):
        results[mode] |= boot_counts(mode)
    for mode in (STOCK, PATCHED):
        results[mode] |= least(LARGEST, mode)
    for group in GROUPS:
        for mode, found in measure_closely(group).items():
            results[mode] |= found
    return report(results)
