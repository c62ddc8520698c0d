"""Count the work under shared locks, and project it to larger machines."""

import math
from dataclasses import dataclass, replace
from itertools import starmap

from .. import kernel
from ..common import Failure, step
from ..report import figure, table
from . import deferred_init, groups, profile
from .cases import PATCHED, STOCK, Case, Group

CASES = (Case("exit"), Case("exit", "scattered"))
# Its threads share one i_pages lock on all nodes, which the projection does not model.
MEMFD = Case("exit", "memfd")
MACHINES = [(8, 1), (32, 2), (128, 4)]

# As in include/linux/mm_job.h.
AUTO_NODE_THREADS = {"4k": 8, "scattered": 6}

# Published for real machines. Aaron Lu's threads freed memory 1.85x faster, stuck on a lock.
# Daniel Jordan's second thread of deferred init saved 41% at worst, and his ninth nothing.
THREADS_ALONE = 1.85
EACH_DOUBLING = 1 / (1 - 0.41)
BANDWIDTH_THREADS = 8
# How often freeing a page goes over its struct page. Deferred init is taken as one pass.
PASSES = 6


@dataclass(frozen=True)
class Cost:
    """Instructions for each page, and those of them that are under each lock."""

    total: float
    held: dict[str, float]


def optimistic(stock: Cost, ours: Cost, threads: int, nodes: int) -> float:
    """Each node's threads share the work evenly, until its busiest lock is always held."""
    return nodes * stock.total / max(ours.total / threads, *ours.held.values())


def pessimistic(stock: Cost, ours: Cost, threads: int, nodes: int, init: float) -> float:
    """Contention makes each lock so slow that it alone would stop stock at THREADS_ALONE.

    init is stock's cost of a page in deferred init, which sets the memory bandwidth.
    """
    def gain(count: int) -> float:
        return math.pow(EACH_DOUBLING, math.log2(count))

    locks = [stock.total / THREADS_ALONE * ours.held[lock] / held
             for lock, held in stock.held.items() if held]
    bandwidth = PASSES * init / gain(BANDWIDTH_THREADS)
    return gain(nodes) * stock.total / max(ours.total / gain(threads), bandwidth, *locks)


def locks(runs: int) -> str:
    costs, rows = {}, []
    for case in (*CASES, MEMFD):
        for which in (STOCK, PATCHED):
            step(f"Profiling {case} on the {which} kernel")
            counted = profile.run(Group("", [case], "", 3072).boot(which, 1))
            costs[case, which] = cost = Cost(counted.instructions / case.units, {
                lock: holds.instructions / case.units for lock, holds in counted.locks.items()})
            rows.append([f"{case.memory}, {which}", figure(cost.total), *(
                cell for lock, holds in counted.locks.items()
                for cell in (figure(cost.held[lock]), f"{holds.count:,}", f"{holds.longest:,}"))])
    init = (deferred_init.count(kernel.build("bench", True)).instructions
            / (deferred_init.GIB << 18))

    def span(stock: Cost, ours: Cost, threads: int, nodes: int) -> str:
        return (f"{pessimistic(stock, ours, threads, nodes, init):.3g}x to "
                f"{optimistic(stock, ours, threads, nodes):.3g}x")

    return table(
        "Locks in the exit of 1 GiB, in instructions",
        ["Memory, kernel", "A page", "Under zone->lock", "Holds", "Longest",
         "Under the lruvec lock", "Holds", "Longest", "Under i_pages", "Holds", "Longest"], rows
    ) + "\n" + table(
        "A projection of the speed-up over stock, from the pessimistic model to the optimistic",
        ["CPUs, nodes", *(case.memory for case in CASES)], [
            ["8, 1: stock's code, threads alone",
             *(span(costs[case, STOCK], costs[case, STOCK], 8, 1) for case in CASES)],
            *([f"{cpus}, {nodes}",
               *(span(costs[case, STOCK], costs[case, PATCHED],
                      min(cpus // nodes, AUTO_NODE_THREADS[case.memory]), nodes) for case in CASES)]
              for cpus, nodes in MACHINES)])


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
                f"{job / held:,.0f}", *(f"{was / (alone + job / threads):.3g}x"
                                        for threads in (8, 32))]

    return table("Forking: instructions for each page, and a projection of the speed-up over stock",
                 ["Case", STOCK, "Caller alone", "Shared", "Under a shared lock",
                  "Ceiling, threads", "8 threads", "32 threads"], starmap(row, enumerate(cases)))
