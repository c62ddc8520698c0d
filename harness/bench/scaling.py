"""Count the work under shared locks, which bounds what more threads can gain."""

from dataclasses import replace
from itertools import starmap

from ..common import Failure, step
from ..report import figure, table
from . import groups, profile
from .cases import PATCHED, STOCK, Case, Group

CASES = (Case("exit"), Case("exit", "scattered"), Case("exit", "memfd"))


def locks(runs: int) -> str:
    def row(case: Case, which: str) -> list[str]:
        step(f"Profiling {case} on the {which} kernel")
        counted = profile.run(Group("", [case], "", 3072).boot(which, 1))
        held = [holds.instructions for holds in counted.locks.values()]
        if not all(held[:3 if case.memory == "memfd" else 2]):
            raise Failure(f"the profiler has missed a lock in {case}; see LOCK_TAKERS")
        return [f"{case.memory}, {which}",
                *(figure(count / case.units) for count in (counted.instructions, *held)),
                f"{max(holds.longest for holds in counted.locks.values()):,}",
                figure(counted.instructions / max(held))]

    return table("Locks in the exit of 1 GiB, in instructions for each page",
                 ["Memory, kernel", "In all", "Under zone->lock", "Under the lruvec lock",
                  "Under i_pages", "The longest hold", "Ceiling, threads"],
                 (row(case, which) for case in CASES for which in (STOCK, PATCHED)))


def fork(runs: int) -> str:
    """No two threads share a page table. All add to the child's RSS, under its counter's lock."""
    cases = [case for case in groups.FORKS if case.operation == "fork"]
    group = Group("", cases, "", 3072)
    stock = profile.windows(replace(group.boot(STOCK, 1), icount=True))
    parts = profile.windows(replace(group.boot(PATCHED, 2), icount=True),
                            cuts=("padata_do_multithreaded", "padata_mt_put_helpers"))
    if len(parts) != 3 * len(cases):
        raise Failure("a fork was not one job with helpers")

    def row(i: int, case: Case) -> list[str]:
        before, job, after = (part.functions.total() / case.units for part in parts[3 * i:][:3])
        alone, was = before + after, stock[i].functions.total() / case.units
        held = parts[3 * i + 1].functions["percpu_counter_add_batch"] / case.units
        return [str(case), figure(was), figure(alone), figure(job), figure(held),
                f"{job / held:,.0f}"]

    return table("Forking: instructions for each page",
                 ["Case", STOCK, "Caller alone", "Shared", "Under a shared lock",
                  "Ceiling, threads"], starmap(row, enumerate(cases)))
