"""tools/testing/selftests/padata, and what only a guest made for it can show."""

import os
import re
import shutil

import pytest

from harness import arch, disk, guest, ktap, programs
from harness.common import output
from harness.guest import Node

NAMES = programs.selftest_names()

# Under KASAN and lockdep, an emulated CPU faults in only a few MiB a second.
LOWER_THE_FLOOR = """
    echo 1536 >/sys/kernel/debug/unmap_min_pages
    echo 1536 >/sys/kernel/debug/populate_min_pages
"""

DAX = """
    until [ -e /dev/pmem0 ]; do sleep 1; done
    mke2fs -b 4096 -i 4194304 /dev/pmem0 >/dev/null
    export PADATA_TEST_DAX=/dev/pmem0
"""

EXT4 = guest.DISK + "export PADATA_TEST_EXT4=/dev/zram1"

XFS_AND_BTRFS = """
    export PADATA_TEST_XFS=/dev/vda PADATA_TEST_BTRFS=/dev/vdb
    echo 128 | tee /sys/block/vd?/queue/read_ahead_kb >/dev/null
"""

# For core scheduling. Linux would not look for threads on the emulator's AMD processor, and
# shows a cookie only once it has random numbers.
SMT = ("-smp", "threads=2") + (("-cpu", "qemu64,vendor=GenuineIntel,+rdrand")
                               if arch.current() == arch.X86_64 else ())

FAIL_ANY_ALLOCATION = """
    cd /sys/kernel/debug/fail_page_alloc
    echo 0 | tee verbose min-order ignore-gfp-wait ignore-gfp-highmem >/dev/null
    echo 0 | tee ../failslab/verbose ../failslab/ignore-gfp-wait >/dev/null
"""

LOWER_THE_FORK_FLOOR = "echo 2048 >/sys/kernel/debug/fork_min_pages\n"

MEMORY_ON_V1 = """
    mkdir /sys/fs/cgroup/memory
    mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory
"""

SETUP = {
    "fork_test": LOWER_THE_FORK_FLOOR + FAIL_ANY_ALLOCATION,
    "snapshot_test": LOWER_THE_FORK_FLOOR + guest.SWAP,
    "fault_test": FAIL_ANY_ALLOCATION,
    "longterm_test": guest.SOFT_ROCE + guest.VDPA,
    "tmpfs_test": guest.SWAP,
    "device_test": DAX,
    "memmap_test": DAX,
    "hugetlb_test": "mount -o remount,memory_hugetlb_accounting /sys/fs/cgroup",
    "pin_test": guest.VFIO + "echo 32 >/proc/sys/vm/nr_hugepages",
    "populate_test": guest.SWAP + EXT4,
    "file_test": guest.SWAP + EXT4,
    "unmap_test": guest.SWAP,
    "cache_test": EXT4 + XFS_AND_BTRFS,
    "limits_test": guest.SWAP + EXT4,
    "stall_test": LOWER_THE_FORK_FLOOR,
    "memsw_test": guest.SWAP + MEMORY_ON_V1,
}
# With init_on_alloc=0, memory is zero only if the code under test has made it so.
MACHINES = {
    "fault_test": {"cmdline": "init_on_alloc=0"},
    "fill_test": {"cmdline": "init_on_alloc=0"},
    "longterm_test": {"cmdline": guest.VDPA_CMDLINE},
    "device_test": {"cmdline": "memmap=128M!1G"},
    "memmap_test": {"cmdline": "memmap=4G!4G", "nodes": (Node(2, 1536), Node(2, 6144))},
    "pin_test": {"qemu_args": guest.VFIO_MACHINE},
    "populate_test": {"cmdline": "init_on_alloc=0", "qemu_args": guest.NEWER_CPU},
    "hugetlb_test": {"cmdline": "hugepagesz=1G hugepages=1 init_on_alloc=0",
                     "qemu_args": guest.NEWER_CPU, "nodes": (Node(2, 1536), Node(2, 3584))},
    "fairness_test": {"nodes": (Node(3, 1536), Node(3, 2560)),
                      "cmdline": "isolcpus=2 nohz_full=5"},
    "neighbour_test": {"nodes": (Node(4, 4096),), "qemu_args": SMT},
    "zeroing_test": {"cmdline": "init_on_free=1 init_on_alloc=0",
                     "nodes": (Node(2, 512), Node(2, 512))},
    **{f"{name}_test": {"nodes": (Node(4, 1024), Node(0, 512))}
       for name in ("limits", "memsw", "refusal", "stall")},
}

# QEMU's arm64 machine is given no persistent memory or protection keys, and its kernel has no
# soft-dirty bits. Debian has no RDMA libraries for cross-compilers.
LEFT_OUT = {}
if arch.current() != arch.X86_64:
    NAMES.remove("memmap_test")
    LEFT_OUT = {"device_test": " -T dax", "populate_test": " -T protection_key",
                "longterm_test": " -V rdma -V vdpa",
                "snapshot_test": " -V soft_dirty",
                "stall_test": " -T helpers_flush_only_their_range"}
    del SETUP["longterm_test"], MACHINES["longterm_test"]
    del SETUP["device_test"], MACHINES["device_test"]
    del MACHINES["hugetlb_test"]["qemu_args"], MACHINES["populate_test"]["qemu_args"]

# The others count on a page table that maps less than they do, and here it maps 512 MiB.
if arch.current() == arch.ARM64_64K:
    NAMES = ["populate_test", "fault_test"]
    MACHINES["populate_test"] = {"nodes": (Node(2, 4096), Node(2, 4096)),
                                 "cmdline": "init_on_alloc=0"}
    LOWER_THE_FLOOR = LOWER_THE_FLOOR.replace("1536", "256")

# make test INIT_ON_ALLOC=0 gives every selftest that setting, and two nodes.
if os.environ.get("INIT_ON_ALLOC") == "0":
    MACHINES["neighbour_test"]["nodes"] = (Node(4, 3072), Node(0, 1024))
    for details in (MACHINES.setdefault(name, {}) for name in NAMES):
        details["cmdline"] = f"{details.get('cmdline', '')} init_on_alloc=0"

# make test SERVER=1 runs them on real threads and fragmented memory, beside a busy process.
# These would skip every case: they are about who gets which CPU, or have memory on cgroup v1.
SERVER = os.environ.get("SERVER") == "1"
if SERVER:
    NAMES = [name for name in NAMES if name.removesuffix("_test")
             not in ("cgroup", "fairness", "neighbour", "stall", "memsw")]

# Whatever can be both read and written is a setting. Reading stat_refresh is a command.
NOTE_THE_SETTINGS = """
    settings() {
        find /proc/sys/vm /proc/sys/kernel /sys/kernel/mm /sys/kernel/debug/*_pages \\
            /sys/kernel/debug/padata_* /sys/kernel/debug/fail* \\
            /sys/devices/system/cpu/cpu*/online /sys/devices/system/node/node*/hugepages \\
            /sys/fs/cgroup/cgroup.subtree_control $(ls /sys/kernel/debug/*/tlb_* 2>/dev/null) \\
            -type f -perm -600 ! -name stat_refresh ! -name ns_last_pid | xargs grep -s '' | sort
        find /sys/fs/cgroup -type d
        ls /sys/kernel/tracing/instances
        echo /sys/bus/nd/drivers/*/namespace*
        cat /proc/self/cgroup /proc/sysvipc/shm
    }
    settings >/settings
    grep -q padata_max_helpers /settings
"""
COMPARE_THE_SETTINGS = "settings | diff -U0 /settings -"


def other_file_systems(directory):
    """QEMU's arguments for a disk with XFS and one with btrfs."""
    for kind in ("xfs", "btrfs"):
        image = directory / kind
        output(["truncate", "-s", "320M", image])
        output([shutil.which(f"mkfs.{kind}") or f"/sbin/mkfs.{kind}", "-q", image])
        yield from disk.as_drive(image)


@pytest.mark.parametrize("name", NAMES)
def test_selftest(machine, steady_machine, selftests, name, tmp_path):
    if name == "cache_test":
        MACHINES[name] = {**MACHINES.get(name, {}), "qemu_args": [*other_file_systems(tmp_path)]}
    job = "\n".join([LOWER_THE_FLOOR, "tenant" * SERVER, SETUP.get(name, ""), NOTE_THE_SETTINGS,
                     name + LEFT_OUT.get(name, ""), "pidof tenant" * SERVER, COMPARE_THE_SETTINGS])
    tools = programs.iproute2() if "rdma" in SETUP.get(name, "") else []
    tools += [programs.tenant()] if SERVER else []
    boot = (machine if SERVER else steady_machine)(
        name, job, programs=[selftests[name], *tools], timeout=900,
        **MACHINES.get(name, {}))
    assert ktap.passed(guest.run(boot).output, "PADATA_TEST_STEADY" if SERVER else None)


def test_not_one_page_is_lost(steady_machine):
    """Nothing else allocates from a movable zone without CPUs, so its count is exact."""
    page_kib, mib, zone_gib = (64, 1536, 3) if arch.current() == arch.ARM64_64K else (4, 32, 1)
    job = """
        count() {
            # This also drains the LRU's batches.
            echo 1 >/proc/sys/vm/compact_memory
            # A refresh shrinks the per-CPU lists after it has summed up the free pages.
            last= now=first
            until [ "$now" = "$last" ]; do
                echo 1 >/proc/sys/vm/stat_refresh
                last=$now
                now=$(awk '/^Node/ { on = $2 == "2," && $4 == "Movable" }
                           on && /pages free/ { n += $3 } on && /count:/ { listed += $2 }
                           END { print "free", n + listed, listed }' /proc/zoneinfo)
            done
            echo "$now"
        }
    """ + f"""
        count
        teardown munmap last-node {mib}
        count
        teardown exit last-node {mib}
        count
        grep unmap_parallel /proc/vmstat
        grep pgalloc_movable /proc/vmstat
    """
    text = guest.run(steady_machine(
        "exact", LOWER_THE_FLOOR + job,
        nodes=(Node(2, 1536), Node(2, 1536), Node(0, 1024 * (zone_gib + 1))),
        cmdline=f"movablecore={zone_gib}G", programs=[programs.teardown()])).output

    counts = re.findall(r"^free (\d+)", text, re.M)
    assert len(counts) == 3 and len(set(counts)) == 1
    assert int(re.search(r"unmap_parallel (\d+)", text)[1]) >= 2
    assert int(re.search(r"pgalloc_movable (\d+)", text)[1]) >= 2 * mib * 1024 // page_kib


def test_bad_sysctl_values_are_named_in_the_log(machine):
    job = """
        ! echo many >/proc/sys/vm/unmap_threads
        echo 999 >/proc/sys/kernel/padata_max_helpers
    """
    console = guest.run(machine("sysctls", job)).console
    assert "unmap_threads: ignoring a value that is not a number of threads, keeping 0" in console
    assert "padata_max_helpers: more than the possible CPUs, clamped to 4" in console
