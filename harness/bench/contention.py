"""What an unmap and its busy neighbours do to each other."""

import itertools
import re
import statistics

from .. import guest
from ..common import step
from . import teardown
from .report import spread, table

CPUS, MIB = 2, 1024
OWN_CGROUP = "NEIGHBOURS=/sys/fs/cgroup/neighbours/cgroup.procs"

LOADS = {
    "none": "teardown munmap",
    "half": "teardown half-busy",
    "all": "teardown all-busy",
    "all, in their own cgroup": f"{OWN_CGROUP} teardown all-busy",
}
# vm.unmap_threads, and whether the caller lends its priority.
MODES = {"serial": (1, 1), "nice 19": (0, 0), "with lending": (0, 1)}

SETUP = teardown.WARM_UP + """
    echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/neighbours
"""


def times(runs: int) -> str:
    cells = list(itertools.product(LOADS, MODES))
    job = SETUP + runs * "".join(
        f"echo {MODES[mode][0]} >/proc/sys/vm/unmap_threads\n"
        f"echo {MODES[mode][1]} >/sys/kernel/debug/padata_lend_priority\n"
        f"{LOADS[load]} 4k {MIB}\n" for load, mode in cells)
    step(f"Measuring {len(cells)} mixes of load and helpers, {runs} times each")
    text = guest.run(teardown.boot(teardown.PATCHED, "contention", job, CPUS, MIB + 1536)).output
    found = [(int(wall), int(neighbours)) for wall, neighbours in
             re.findall(r"^teardown \S+ \S+ \d+ (\d+) \S+ \S+ (\d+)", text, re.M)]

    def cell(load: str, mode: str) -> str:
        mine = found[cells.index((load, mode))::len(cells)]
        share = statistics.median(neighbours / wall / CPUS for wall, neighbours in mine)
        return spread([wall / 1e6 for wall, _ in mine]) + (f", {share:.1%}" if share else "")

    return table(
        f"munmap of 1 GiB on {CPUS} CPUs: ms, and the neighbours' share of all CPU time, "
        f"median of {runs}", ["CPUs busy", *MODES],
        ([load, *(cell(load, mode) for mode in MODES)] for load in LOADS))
