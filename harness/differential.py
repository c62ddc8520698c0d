"""Run harness/programs/differential.c in a guest, and judge what it prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from . import arch, bases, guest, programs
from .common import Failure, make
from .guest import Node

# The program counts on these CPUs, and on no more memory than this.
NODES = (Node(3, 320), Node(1, 192))
ONE_CPU_A_SOCKET = ("-smp", "sockets=4")

# What a job or a batch of each kind adds to in /proc/vmstat.
COUNTED = ("populate_parallel", "unmap_parallel", "fork_parallel",
           "batch_populated", "batch_unmapped", "batch_forked",
           *["batch_filled_ahead", "batch_taken_back"] * arch.has("BATCHED_FAULT_AHEAD"),
           *["batch_filled", "batch_mapped", "batch_evicted"] * arch.has("BATCHED_FILL"))

# The other steps must take exactly the faults that they would on a stock kernel.
SWEEP_THEN_STOP = """
    differential sweep {seed}
    echo 0 | tee /proc/sys/vm/fault_ahead /proc/sys/vm/reuse_around >/dev/null
"""

# The pages in a step of a job.
STEP = 512

SETUP = """
    cd /sys/kernel/debug
    echo 64 >populate_min_pages
    echo 256 | tee unmap_min_pages fork_min_pages >/dev/null

    # Nothing may move or collapse pages behind the program's back.
    echo 0 >/proc/sys/kernel/randomize_va_space
    echo 0 >/proc/sys/vm/compaction_proactiveness
    echo 4000000000 >/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs

    # The commit limit includes the swap space, and must still be able to go below what is in use.
    echo 0 | tee /proc/sys/vm/user_reserve_kbytes /proc/sys/vm/admin_reserve_kbytes >/dev/null
    cat /sys/class/zram-control/hot_add >/dev/null
    echo 8M >/sys/block/zram0/disksize
    echo 32M >/sys/block/zram1/disksize
    mkswap /dev/zram0 >/dev/null
    swapon /dev/zram0
    chmod a+r /dev/zram1

    # Without this, a move to another cgroup waits for a grace period, and the call is over by then.
    mount -o remount,favordynmods /sys/fs/cgroup
    echo +memory +cpuset >/sys/fs/cgroup/cgroup.subtree_control
"""

COUNTERS = f"""
    grep -E '^({"|".join(COUNTED)}) ' /proc/vmstat | sed 's/^/count /'
"""


@dataclass(frozen=True)
class Figure:
    """A value, and by how much another run's may differ."""

    value: int = 0
    bound: int = 0


@dataclass(frozen=True)
class Line:
    """What the program did, and the figures that came of it."""

    title: str
    figures: dict[str, Figure]

    def __getitem__(self, name: str) -> Figure:
        return self.figures.get(name, Figure())


def boot(kernel: Path, seed: int, parallel: bool) -> guest.Boot:
    """With init_on_alloc=0, a page that a batch fails to zero shows in the contents."""
    job = [SETUP, f"export BASE_LACKS={','.join(bases.CURRENT.lacks)}",
           SWEEP_THEN_STOP.format(seed=seed) * arch.has("BATCHED_FAULT_AHEAD"),
           f"differential compare {seed}", COUNTERS]
    if parallel:
        job.append(f"differential change {seed}")
    return guest.Boot(
        "differential" if parallel else "differential-off", kernel, NODES, "\n".join(job),
        cmdline="init_on_alloc=0" + " mm_parallel=off" * (not parallel),
        programs=[programs.differential()], icount=True, qemu_args=ONE_CPU_A_SOCKET, timeout=900)


def lines(output: str, word: str) -> list[Line]:
    """Those that start with this word."""
    return [Line(title, {name: Figure(int(value), int(bound or 0)) for name, value, bound
                         in re.findall(r"(\w+)=(-?\d+)(?:~(\d+))?", rest)})
            for title, rest in re.findall(rf"^{word} (.*?):(.*)", output, re.M)]


def counts(output: str, word: str) -> dict[str, int]:
    """From the lines that have this word, a name and a number."""
    return {name: int(n) for name, n in re.findall(rf"^{word} (\S+) (\d+)", output, re.M)}


def differences(off: str, default: str) -> Iterator[str]:
    """Describe each step whose figures differ by more than their bounds."""
    for first, second in zip_longest(lines(off, "step"), lines(default, "step"),
                                     fillvalue=Line("nothing", {})):
        if first.title != second.title:
            yield f"'{first.title}' with mm_parallel=off is '{second.title}' by default"
            return

        found = []
        for name in first.figures | second.figures:
            bound = max(first[name].bound, second[name].bound)
            if abs(first[name].value - second[name].value) > bound:
                found.append(f"  {name} is {first[name].value} with mm_parallel=off and "
                             f"{second[name].value} by default"
                             + f", which is more than {bound} apart" * bool(bound))
        if found:
            yield "\n".join([f"{first.title}:", *found])


def overshoots(output: str) -> Iterator[str]:
    """Describe each change that a call did not obey in time, or that could not have shown it."""
    for line in lines(output, "change"):
        threads, allowed = line["threads"].value, line["threads"].value * STEP
        if line["overshoot"].value > allowed:
            yield (f"{line.title}: {line['overshoot'].value} pages too many were taken, "
                   f"and {threads} threads may take {allowed}")
        elif line["left"].value < 2 * allowed:
            yield f"{line.title}: the change came when only {line['left'].value} pages were left"


def gaps(off: str, default: str) -> Iterator[str]:
    """Describe what the boots should have exercised and did not."""
    for word in ("step", "change"):
        if not lines(default, word):
            yield f"there was no {word}"
    for output in (off, default):
        met = counts(output, "met")
        if not (met and all(met.values())):
            yield f"a limit was never met: {met}"
    for name in COUNTED:
        without, with_them = counts(off, "count")[name], counts(default, "count")[name]
        if without or not with_them:
            yield f"{name} is {without} with mm_parallel=off and {with_them} by default"


def check(kernel: Path, seed: int) -> None:
    off, default = (guest.run(boot(kernel, seed, parallel)).output for parallel in (False, True))
    if found := [*differences(off, default), *overshoots(default), *gaps(off, default)]:
        raise Failure(f"the differential test has {len(found)} findings. The first is: {found[0]}\n"
                      f"For this seed alone: {make('test')} ONLY=differential SEED={seed}")
