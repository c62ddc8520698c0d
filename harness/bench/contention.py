"""What a job and its busy neighbours do to each other."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .. import guest
from ..common import step
from ..report import in_turn, median, ratio, table
from .cases import PATCHED, WARM_UP, Group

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
MODES = {"serial": (1, 1), "parallel": (0, 1), "not lending": (0, 0), "control": (1, 1)}

SETUP = WARM_UP + """
    echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/neighbours
"""


def times(operation: str, mib: int, sysctl: str, loads: Sequence[str], runs: int, first: str = "",
          qemu_args: Sequence[str] = ()) -> str:
    cells = [(load, mode) for run in range(runs) for load in loads
             for mode in in_turn(list(MODES), run)]
    job = first + SETUP + "".join(
        f"echo {MODES[mode][0]} >/proc/sys/vm/{sysctl}\n"
        f"echo {MODES[mode][1]} >/sys/kernel/debug/padata_lend_priority\n"
        f"{LOADS[load]} teardown --raw {operation} 4k {mib}\n" for load, mode in cells)
    step(f"Measuring {len(cells) // runs} mixes of load and helpers, {runs} times each")
    text = guest.run(Group("", [], job, mib + 1536, "", qemu_args).boot(PATCHED, CPUS)).output
    found = defaultdict(list)
    for cell, figures in zip(cells, re.findall(r"^teardown \S+ \S+ \d+ (\d+) \S+ \S+ (\d+) (\d+)",
                                               text, re.M), strict=True):
        wall, ran, late = map(int, figures)
        found[cell].append((wall / 1e6, 100 * ran / wall / CPUS, late / 1e3))

    def row(name: str, load: str, column: int) -> list[str]:
        serial, *others = ([run[column] for run in found[load, mode]] for mode in MODES)
        return [name, median(serial), median(others[0]), *(ratio(serial, one) for one in others)]

    def rows(load: str) -> Iterator[list[str]]:
        yield row(f"{load}: ms", load, 0)
        if not load.startswith("none"):
            yield row("- their share of all CPU time, %", load, 1)
        if "sleepers" in load:
            yield row("- their mean wake-up latency, µs", load, 2)

    return table(
        f"{operation} of {mib} MiB on {CPUS} CPUs beside neighbours: medians of {runs} runs, "
        "and the serial figure over each other",
        ["CPUs busy", "serial", "parallel", "Ratio", "Without lending", "Control"],
        (row for load in loads for row in rows(load)))


def unmapping(runs: int) -> str:
    return times("munmap", 1024, "unmap_threads", list(LOADS), runs)


def pinning(runs: int) -> str:
    return times("pin", 512, "populate_threads", ["none", "half", "all"], runs, guest.VFIO,
                 guest.VFIO_MACHINE)
