"""Count the instructions before and after each patch that claims speed, for its message.

A message asks for that with a row in its table: a case, "1 CPU" or "busier of 2 CPUs"
or "both of 2 CPUs", and two numbers. Counts on two CPUs vary a little, and need an idle host.
"""

import functools
import re
from dataclasses import replace

from .. import guest, kernel, series, tree
from ..common import Failure
from ..report import table
from . import deferred_init, groups, profile, slope
from .cases import PATCHED, Case, Group

ROW = re.compile(r"^  (\S.*), (1 CPU|(?:busier|both) of 2 CPUs) +[\d.]+ +[\d.]+$", re.M)
MIB = 256

# A profile covers all that is timed, so there is no warm-up.
PLAIN = Group("", [], first="")
HUGE = replace(groups.TIMED["hugetlbfs"], first="")
VFIO = replace(PLAIN, first=guest.VFIO, qemu_args=guest.VFIO_MACHINE)
CASES = {str(case): replace(group, cases=[case]) for group, cases in [
    (PLAIN, [*(Case("exit", memory, MIB) for memory in ("4k", "scattered", "memfd", "mlocked")),
             Case("munmap", "dirty-file", MIB), Case("dontneed", mib=MIB),
             Case("munmap", "thp", MIB, folio_kib=16), Case("munmap", "thp"),
             Case("populate", mib=MIB), Case("populate-again", mib=MIB),
             Case("populate", "memfd", MIB), Case("fallocate", "memfd", MIB),
             Case("grow-pool", "hugetlb", MIB), Case("fork", mib=MIB), Case("fork"),
             Case("child-exit", mib=MIB)]),
    (replace(PLAIN, cmdline="init_on_free=1"), [Case("shrink-pool", "hugetlb", MIB)]),
    (VFIO, [Case("pin", mib=MIB), Case("kill-pinned", mib=MIB)]),
    (replace(PLAIN, first=guest.SOFT_ROCE), [
        Case(f"{operation}-{driver}", mib=MIB)
        for operation in ("pin", "kill-pinned") for driver in ("io_uring", "rdma")]),
    (HUGE, [Case("fallocate", "hugetlb", MIB), Case("populate", "hugetlb", MIB),
            Case("fallocate-1g", "hugetlb")]),
    (groups.TIMED["pmem"], [Case("enable-pmem", mib=8192)]),
] for case in cases}
# The memory of each node. Only the first has CPUs.
BOOTS = {"deferred init, 16 GiB": [16384], "CPU-less node, 16 GiB": [512, 16384]}
WHOLE_BOOTS = {
    "boot, 20 GiB": slope.ONE_CPU,
    "boot, 20 GiB, 16 of them CMA": slope.Machine(cmdline="hugetlb_cma=16G"),
    "boot, 20 GiB, 16 in 1 GiB pages": slope.POOLS["1 GiB pages"],
    "boot, 20 GiB, 16 in optimised pages": slope.POOLS["1 GiB pages, vmemmap optimised"],
}
ONLINING = "onlining the 80th block"


@functools.cache
def count(rev: str, case: str, cpus: int) -> profile.Profile:
    kernel.build_commit(rev, "bench", kernel.fragments(tree.PATCHED, "bench"), "bzImage")
    built = tree.COMMITS.parent / "bench"
    if case in BOOTS:
        first, *others = BOOTS[case]
        return deferred_init.count(built, [guest.Node(cpus, first),
                                           *(guest.Node(0, mib) for mib in others)])
    if case in WHOLE_BOOTS:
        return slope.whole(built, WHOLE_BOOTS[case], 20)
    if case == ONLINING:
        return slope.online(built, 10)[-1]
    if case not in CASES:
        raise Failure(f"a patch has figures for '{case}', which {__file__} does not know")
    return profile.run(CASES[case].boot(PATCHED, cpus, built))


def millions(rev: str, case: str, how: str) -> str:
    counted = count(rev, case, 1 if how == "1 CPU" else 2)
    # A caller that works alone can move from one CPU to the other, which saves it no time.
    shared = "busier" in how and (case not in CASES or counted.functions["helper_fn"])
    return f"{(max(counted.by_cpu) if shared else counted.instructions) / 1e6:.1f}"


def figures(runs: int) -> str:
    """Each message is saved as soon as it is measured."""
    revs = [rev for some in series.commits(tree.patched()).values() for rev in some]
    found = []
    for patch, rev in zip(series.load(), revs):
        rows = list(ROW.finditer(patch.message))
        parent = series.git(tree.PATCHED, "rev-parse", f"{rev}^").strip()
        counts = [[millions(at, row[1], row[2]) for row in rows] for at in (parent, rev)]
        for row, before, after in zip(rows, *counts):
            case = f"{row[1]}, {row[2]}"
            patch.message = patch.message.replace(row[0], f"  {case:<52}{before:>8}{after:>8}")
            found.append([f"{patch.folder}/{patch.name[:2]}: {case}", before, after])
        patch.save()
    return table("Million instructions at each patch", ["Patch", "Before", "After"], found)
