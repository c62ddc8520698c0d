"""Teardown of the kinds of memory that people really have."""

from .. import guest
from .teardown import WARM_UP, Case, timed

POOL = "/proc/sys/vm/nr_hugepages"
TMPFS = "mount -t tmpfs -o size=90% tmpfs /tmp; cd /tmp\n"


def shared(runs: int) -> str:
    return timed("Shared memory", [
        *(Case("exit", memory) for memory in ("memfd", "unlinked", "shared-anon", "sysv")),
        Case("munmap", "memfd", note="and close"),
        Case("unlink", "dirty-file"), Case("truncate", "dirty-file"),
        Case("crowd", "sysv", note="200 processes"),
    ], runs, first=WARM_UP + TMPFS + "teardown exit memfd 80 >/dev/null\n")


def files(runs: int) -> str:
    # No writeback may run meanwhile.
    ext4 = guest.DISK + """
        echo 90 >/proc/sys/vm/dirty_ratio
        echo 80 >/proc/sys/vm/dirty_background_ratio
        echo 0 >/proc/sys/vm/dirty_writeback_centisecs
        mkdir /disk; mount -t ext4 /dev/zram1 /disk; cd /disk; umount /tmp
    """
    return timed("Mapped files that stay", [
        Case("munmap", memory, note=name, setup=setup if memory == "clean-file" else "")
        for name, setup in (("tmpfs", ""), ("ext4", ext4))
        for memory in ("clean-file", "dirty-file", "copied-file")
    ], runs, first=WARM_UP + TMPFS + "teardown unlink dirty-file 80 >/dev/null\n", mib=3584)


def private(runs: int) -> str:
    return timed("Other private memory", [
        Case("exit", "many-vmas", 1000, note="in 4,000 mappings"), Case("munmap", "mlocked"),
        Case("dontneed"), Case("exec"), Case("kill"), Case("contended"),
        Case("oom", setup="mkdir /sys/fs/cgroup/victim"),
        Case("munmap", "half-swapped", setup=guest.SWAP),
        Case("shrink-pool", "hugetlb"),
        Case("exit", "hugetlb", setup=f"echo 512 >{POOL}", repeats=3),
    ], runs)


def zeroing(runs: int) -> str:
    return timed("With init_on_free=1", [
        Case("munmap"), Case("munmap", "thp"), Case("shrink-pool", "hugetlb"),
        Case("exit", "hugetlb", setup="echo 512 >/proc/sys/vm/nr_overcommit_hugepages",
             note="surplus"),
    ], runs, cmdline="init_on_free=1")
