"""Count the work under shared locks, and project it to larger machines."""

from ..common import step
from . import profile, teardown
from .report import figure, table
from .teardown import PATCHED, STOCK, Case

CASES = (Case("exit"), Case("exit", "scattered"))
MACHINES = [(cpus, nodes) for cpus in (8, 32, 128) for nodes in (1, 2, 4)]

# As in mm/unmap_job.c.
AUTO_NODE_THREADS = {"4k": 8, "scattered": 4}


def projection(profiles: dict[tuple[Case, str], profile.Profile], case: Case,
               cpus: int, nodes: int) -> float:
    """Each node's threads share the work evenly, until its busiest lock is always held."""
    stock, patched = profiles[case, STOCK], profiles[case, PATCHED]
    threads = min(cpus // nodes, AUTO_NODE_THREADS[case.memory])
    busiest = max(holds.instructions for holds in patched.locks.values())
    return stock.instructions * nodes / max(patched.instructions / threads, busiest)


def locks(runs: int) -> str:
    profiles = {}
    for case in CASES:
        for which in (STOCK, PATCHED):
            step(f"Profiling {case} on the {which} kernel")
            boot = teardown.boot(which, f"locks-{case.memory}", case.script(), 1, 3072)
            profiles[case, which], _ = profile.run(boot, ("window_opens", "window_closes"))

    return table(
        "Locks in the exit of 1 GiB, in instructions",
        ["Memory, kernel, lock", "Holds", "Held per page", "Of stock's whole cost",
         "Of its own", "Longest hold"],
        ([f"{case.memory}, {which}, {lock}", f"{holds.count:,}",
          figure(holds.instructions / case.pages),
          f"{holds.instructions / profiles[case, STOCK].instructions:.1%}",
          f"{holds.instructions / counted.instructions:.1%}", f"{holds.longest:,}"]
         for (case, which), counted in profiles.items() for lock, holds in counted.locks.items())
    ) + "\n" + table(
        "A projection from those counts: speed-up over stock, with the automatic thread count",
        ["CPUs, nodes", *(case.memory for case in CASES)],
        ([f"{cpus}, {nodes}",
          *(f"{projection(profiles, case, cpus, nodes):.0f}x" for case in CASES)]
         for cpus, nodes in MACHINES))
