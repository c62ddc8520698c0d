"""The cases that are measured."""

from dataclasses import replace

from .. import guest
from .cases import WARM_UP, Case, Group

TMPFS = "mount -t tmpfs -o size=90% tmpfs /tmp; cd /tmp\n"

# No writeback may run meanwhile.
EXT4 = guest.DISK + """
    echo 90 >/proc/sys/vm/dirty_ratio
    echo 80 >/proc/sys/vm/dirty_background_ratio
    echo 0 >/proc/sys/vm/dirty_writeback_centisecs
    mkdir /disk; mount -t ext4 /dev/zram1 /disk; cd /disk; umount /tmp
"""

# As ndctl does by default: the struct pages are on the device itself.
FSDAX = f"""
    cd /sys/bus/nd/devices
    until [ -e /dev/pmem0 ]; do sleep 0.1; done
    echo namespace0.0 >../drivers/nd_pmem/unbind
    {guest.bind_seed("pfn", "pmem", "nd_pmem")}
    export PMEM=$seed
"""

# For OOM kills and limits, and a VM's as libvirt lays them out.
CGROUPS = """(
    cd /sys/fs/cgroup
    echo '+cpu +cpuset' >cgroup.subtree_control
    mkdir -p victim vm/emulator vm/vcpus heavy
    echo threaded | tee vm/*/cgroup.type >/dev/null
    echo +cpuset >vm/cgroup.subtree_control
    echo 0 >vm/emulator/cpuset.cpus
    echo 10000 >heavy/cpu.weight
    echo 0 >/proc/sys/vm/oom_dump_tasks
)
"""
HOSTS = [Case("oom"), Case("kill-vm"), Case("populate-cached")]

FOUR_K = [Case("munmap"), Case("exit"), Case("munmap", "scattered"), Case("exit", "scattered"),
          Case("munmap", mglru=False), Case("munmap", "scattered", mglru=False)]
FILES = ("clean-file", "dirty-file", "copied-file")

SMALL_FORK = Case("small-fork", repeats=9, name="a small process's fork and exit", operations=200)
# The last leaves scattered memory to any case after it.
FORKS = [Case("fork"), Case("fork", "many-vmas", 500, note="in 2,000 mappings"),
         Case("child-exit"), Case("fork", "scattered")]

# Those at random are last, as they leave scattered memory to any case after them.
WRITES = [
    *(Case("write", memory, 128) for memory in ("4k", "memfd", "unlinked", "sysv")),
    *(Case(operation, mib=128) for operation in (
        "write-down", "write-heap", "read-into", "write-sparse", "write-shared", "write-reused",
        "write-reused-random", "write-shared-random", "write-random")),
]

# These need EXT4.
CONTENTS = [Case(operation, memory, 128) for operation, memories in (
    ("uffd-copy", "4k memfd"), ("uffd-copy-whole", "4k"), ("uffd-copy-small", "4k"),
    ("write-file", "memfd"), ("write-file-small", "memfd"), ("overwrite-file", "memfd"),
    ("read", "memfd cached-file cached-large"),
    ("populate-resident", "memfd cached-file cached-large"),
    ("unlink", "cached-file cached-large"), ("fadvise", "cached-file cached-large"),
    ("drop-caches", "cached-file")) for memory in memories.split()]

DRIVERS = guest.VFIO + guest.SOFT_ROCE


def pins(operation: str) -> list[Case]:
    return [Case(operation, setup="unset IOMMUFD", note="type 1"),
            Case(operation, setup="export IOMMUFD=1", note="iommufd"),
            Case(f"{operation}-io_uring"), Case(f"{operation}-rdma")]


COUNTED = {
    # How many empty entries the first case walks depends on its address.
    "work": Group("Giving memory back", [
        Case("munmap", "one-page", 1 << 20, repeats=3, name="munmap of 1 TiB with one page"),
        *FOUR_K[:4], Case("munmap", "interleaved"), Case("munmap", mib=4096), *FOUR_K[4:],
        *(Case(operation, mib=mib, repeats=9)
          for operation in ("dontneed", "munmap") for mib in (0.25, 4)),
        # After the small pages above, the first of these costs stock a fifth more than the rest.
        Case("munmap", "thp", repeats=3), Case("exit", "thp", repeats=3),
        *(Case("munmap", "thp", folio_kib=kib) for kib in (16, 32, 64, 128, 256)),
        Case("exit", "memfd"), Case("exit", "memfd", folio_kib=16),
        Case("exit", "many-vmas", 1000), Case("munmap", "mlocked"), Case("dontneed"),
        *(Case("munmap", file) for file in FILES),
    ], mib=5 * 1024, cmdline="norandmaps", far_mib=1024),
    "small": Group("Taking a little memory", [
        Case("small-map", repeats=9, name="populating and unmapping 64 KiB", operations=200),
        Case("small-pin", mib=16, repeats=9, name="pinning 64 KiB", operations=200),
        Case("small-pin", mib=16, repeats=9, setup="export IOMMUFD=1",
             name="pinning 64 KiB, iommufd", operations=200),
        Case("fallocate", "hugetlb", 2, repeats=9, name="fallocate of 2 MiB"),
        Case("enable-pmem", mib=128, repeats=9, name="enabling 128 MiB of pmem"),
        *(Case(operation, memory, 1 / 256, repeats=33, name=name) for operation, memory, name in (
            ("populate", "4k", "populating a page"), ("pin-io_uring", "4k", "registering a page"),
            ("fallocate", "memfd", "fallocate of a page"))),
    ], guest.VFIO + FSDAX, 4096, "memmap=128M!4G hugepages=1", guest.VFIO_MACHINE),
    # With init_on_alloc, stock zeroes shared memory twice.
    "taking": Group("Taking memory, its zeroing aside", [
        *(Case("populate", memory) for memory in ("4k", "interleaved", "mlocked", "memfd")),
        Case("fallocate", "memfd"), *pins("pin"), Case("pin-io_uring", "memfd"),
    ], DRIVERS, 4096, "init_on_alloc=0", guest.VFIO_MACHINE, far_mib=1024, net=True,
        iproute2=True),
    "unpinning": Group("Killed with its memory pinned", pins("kill-pinned"), DRIVERS,
                       qemu_args=guest.VFIO_MACHINE, iproute2=True),
    "forking": Group("Forking", [
        SMALL_FORK, *FORKS, Case("child-exit", "scattered"), Case("second-fork"),
        Case("fork", "thp"), Case("fork", "thp", folio_kib=64),
    ], ""),
    "faults": Group("Writing page by page, with its zeroing or copying", [
        Case("write", "thp", 128, folio_kib=64), *WRITES], TMPFS),
    "contents": Group("Copying pages in, mapping and evicting them", CONTENTS, TMPFS + EXT4),
}

TIMED = {
    "summary": Group("Giving memory back", [
        Case("munmap"), Case("exit", "scattered"), Case("exit", "memfd"),
        Case("munmap", "thp", repeats=3),
    ], WARM_UP + "teardown exit memfd 80 >/dev/null\n", backed=True),
    "start-up": Group("Taking memory", [
        Case("populate"), Case("populate", "memfd"), Case("fallocate", "memfd"),
        *(case for case in pins("pin") if case.note != "iommufd"),
        Case("populate", "hugetlb", setup="echo 512 >/proc/sys/vm/nr_hugepages", repeats=3),
    ], DRIVERS + WARM_UP + "teardown exit memfd 80 >/dev/null\n",
        qemu_args=guest.VFIO_MACHINE, backed=True, iproute2=True),
    "snapshot": Group("Forking", [*(replace(case, repeats=3) for case in FORKS[:-1]), FORKS[-1]],
                      WARM_UP + "teardown child-exit 4k 160 >/dev/null\n", backed=True),
    "teardown": Group("4 KiB pages", [*FOUR_K, Case("workaround")]),
    "thp": Group("THP", [Case("munmap", "thp", mib, repeats=repeats)
                         for mib, repeats in ((16, 9), (256, 3), (512, 2), (8192, 1))]),
    # What the order of the free lists could affect, and helpers that do not exist yet.
    "fresh": Group("Straight after boot", [
        Case("munmap", mib=64), Case("populate", "thp"), Case("random-writes", mib=256),
    ], "", cmdline="sysctl.vm.populate_threads=1"),
    "shared": Group("Shared memory", [
        *(Case("exit", memory) for memory in ("memfd", "unlinked", "shared-anon", "sysv")),
        Case("munmap", "memfd", note="and close"), Case("unlink", "dirty-file"),
        Case("truncate", "dirty-file"), Case("crowd", "sysv", note="200 processes"),
    ], WARM_UP + TMPFS + "teardown exit memfd 80 >/dev/null\n"),
    "files": Group("Mapped files that stay", [
        Case("munmap", file, note=name, setup=setup if file == FILES[0] else "")
        for name, setup in (("tmpfs", ""), ("ext4", EXT4)) for file in FILES
    ], WARM_UP + TMPFS + "teardown unlink dirty-file 80 >/dev/null\n", 3584),
    "private": Group("Other private memory", [
        Case("exit", "many-vmas", 1000, note="in 4,000 mappings"), Case("munmap", "mlocked"),
        Case("dontneed"), Case("exec"), Case("kill"), Case("contended"),
        Case("munmap", "half-swapped", setup=guest.SWAP), Case("shrink-pool", "hugetlb"),
        Case("exit", "hugetlb", setup="echo 512 >/proc/sys/vm/nr_hugepages", repeats=3),
    ]),
    "hosts": Group("As hosts are run", [
        *(replace(case, mib=512) for case in HOSTS),
        Case("populate-read", "memfd", 256, setup="export BUSY=1", note="a CPU busy"),
        Case("populate-synchronized", "memfd", 256, note="a CPU busy at weight 10,000",
             setup="export NEIGHBOURS=/sys/fs/cgroup/heavy/cgroup.procs"),
    ], CGROUPS + WARM_UP + TMPFS + EXT4, backed=True),
    "zeroing": Group("With init_on_free=1", [
        Case("munmap"), Case("munmap", "thp"), Case("shrink-pool", "hugetlb"),
        Case("exit", "hugetlb", setup="echo 512 >/proc/sys/vm/nr_overcommit_hugepages",
             note="surplus"),
    ], cmdline="init_on_free=1"),
    "prefault": Group("Populating", [
        *(Case("populate", memory) for memory in ("4k", "thp", "mlocked", "memfd")),
        Case("grow-pool", "hugetlb", repeats=3),
    ], WARM_UP, backed=True),
    "pin": Group("Long-term pins", [*pins("pin"), *pins("kill-pinned")],
                 DRIVERS + WARM_UP, qemu_args=guest.VFIO_MACHINE, backed=True, iproute2=True),
    "hugetlbfs": Group("hugetlbfs", [
        Case("fallocate", "hugetlb", repeats=5), Case("fallocate-1g", "hugetlb", repeats=5),
    ], mib=6144, cmdline="hugepagesz=1G hugepages=1 hugepagesz=2M hugepages=512",
        qemu_args=guest.NEWER_CPU),
    "pmem": Group("Persistent memory", [Case("enable-pmem", mib=8192, repeats=5)], FSDAX,
                  12 * 1024, "memmap=8G!4G"),
}
