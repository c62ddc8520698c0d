"""What a job and its busy neighbours do to each other."""

import itertools
import re
from collections.abc import Iterator, Sequence

from .. import guest
from ..common import step
from . import teardown
from .report import spread, table

CPUS = 2
OWN_CGROUP = "NEIGHBOURS=/sys/fs/cgroup/neighbours/cgroup.procs"

LOADS = {
    "none": "BUSY=0",
    "half": "BUSY=1",
    "all": "BUSY=2",
    "none, sleepers in their own cgroup": f"{OWN_CGROUP} BUSY=0",
    "all, and sleepers, in their own cgroup": f"{OWN_CGROUP} BUSY=2",
}
# The sysctl for the job's threads, and whether the caller lends its priority.
MODES = {"serial": (1, 1), "nice 19": (0, 0), "with lending": (0, 1)}

SETUP = teardown.WARM_UP + """
    echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/neighbours
"""


def times(operation: str, mib: int, sysctl: str, loads: Sequence[str], runs: int, first: str = "",
          qemu_args: Sequence[str] = ()) -> str:
    cells = list(itertools.product(loads, MODES))
    job = first + SETUP + runs * "".join(
        f"echo {MODES[mode][0]} >/proc/sys/vm/{sysctl}\n"
        f"echo {MODES[mode][1]} >/sys/kernel/debug/padata_lend_priority\n"
        f"{LOADS[load]} teardown {operation} 4k {mib}\n" for load, mode in cells)
    step(f"Measuring {len(cells)} mixes of load and helpers, {runs} times each")
    text = guest.run(teardown.boot(teardown.PATCHED, "contention", job, CPUS, mib + 1536,
                                   qemu_args=qemu_args)).output
    found = [tuple(map(int, figures)) for figures in
             re.findall(r"^teardown \S+ \S+ \d+ (\d+) \S+ \S+ (\d+) (\d+)", text, re.M)]

    def rows(load: str) -> Iterator[list[str]]:
        each = [found[cells.index((load, mode))::len(cells)] for mode in MODES]
        yield [load, *(spread([wall / 1e6 for wall, _, _ in mine]) for mine in each)]
        if not load.startswith("none"):
            yield ["- their share of all CPU time, %",
                   *(spread([100 * ran / wall / CPUS for wall, ran, _ in mine]) for mine in each)]
        if "sleepers" in load:
            yield ["- their mean wake-up latency, µs",
                   *(spread([late / 1e3 for _, _, late in mine]) for mine in each)]

    return table(
        f"{operation} of {mib} MiB on {CPUS} CPUs beside neighbours: ms, "
        f"median ± half the interquartile range of {runs}",
        ["CPUs busy", *MODES], (row for load in loads for row in rows(load)))


def unmapping(runs: int) -> str:
    return times("munmap", 1024, "unmap_threads", list(LOADS), runs)


def pinning(runs: int) -> str:
    return times("pin", 512, "populate_threads", ["none", "half", "all"], runs, guest.VFIO,
                 guest.VFIO_MACHINE)
