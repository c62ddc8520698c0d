"""Debian's stress-ng and trinity, under KASAN and lockdep, in a guest that has no network."""

import re
from collections.abc import Sequence

from . import disk, guest, kernel, programs
from .common import Failure, step

# Those that check their memory or their files, and need no more than our guests have.
STRESSORS = """
    bigheap brk copy-file dev-shm fallocate fork fpunch hdd iomix madvise malloc memfd mincore mlock
    mmap mmapaddr mmapfixed mmapfork mmaphuge mmapmany mprotect mremap msync munmap numa pagemove
    pageswap readahead remap rmap seal sendfile shm shm-sysv stack stackmmap tlb-shootdown tmpfs
    userfaultfd vm vm-addr vm-rw vm-splice
""".split()
TRINITY = "trinity"
NAMES = [*STRESSORS, TRINITY]

# This one always runs, and first, so that every counter must rise in any choice of the others.
POPULATES = "vm"

SECONDS_EACH = 8
CALLS = 20_000
MEMORY_CALLS = """
    mmap munmap mremap mprotect madvise mincore mlock mlock2 munlock msync mbind move_pages
    memfd_create fallocate ftruncate fadvise64 readahead pwrite64
""".split()

# The defaults are for a machine that is a hundred times as fast.
SIZES = " ".join(f"--{name}-bytes 24M" for name in (
    "fallocate", "hdd", "iomix", "memfd", "mmap", "mremap", "msync", "readahead",
    "shm", "shm-sysv", "userfaultfd", "vm", "vm-rw", "vm-splice"))

NODES = [guest.Node(cpus=2, mib=1024), guest.Node(cpus=2, mib=1024)]
SETUP = guest.SWAP + guest.DISK + disk.MOUNT + """
    mkdir -p /mnt/work /mnt/dev/shm /mnt/etc /mnt/tmp
    mount -t ext4 /dev/zram1 /mnt/work
    mount -t tmpfs tmpfs /mnt/dev/shm
    mount -t tmpfs -o size=64M tmpfs /mnt/tmp
    ln -s /proc/mounts /mnt/etc/mtab
    chmod 777 /mnt/work
    echo nobody:x:65534:65534::/work:/bin/false >/mnt/etc/passwd
    echo 1 >/proc/sys/vm/unprivileged_userfaultfd
    ulimit -l 65536
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control

    in_new_cgroup() {
        local cgroup=/sys/fs/cgroup/stressor

        mkdir $cgroup
        (echo 0 >$cgroup/cgroup.procs && exec "$@")
        echo 1 >$cgroup/cgroup.kill
        until rmdir $cgroup 2>/dev/null; do sleep 1; done
    }
""" + guest.KSM + guest.RENICE_KHUGEPAGED + guest.LOWEST_FLOORS

# Beside the second half, KSM merges pages, and a process that checks them breaks them again.
# That has batches and jobs of its own, so those are counted before it starts.
JOB = """
    {first}
    grep -E '^({counters}) ' /proc/vmstat || true # A stock kernel has none.
    (echo -1000 >/proc/self/oom_score_adj && exec worker {seed} 1000000 ksm) &
    {second}
    timeout 120 sh -c 'until grep -q "^cow_ksm [1-9]" /proc/vmstat; do sleep 1; done'
    kill $!
    grep cow_ksm /proc/vmstat
"""
COUNTERS = "batch_populated|batch_unmapped|batch_forked|unmap_parallel|populate_parallel"


def command(name: str, seed: int) -> str:
    """Not as root, who could poison pages and change the machine's settings."""
    if name == TRINITY:
        calls = " ".join(f"-c {call}" for call in MEMORY_CALLS)
        run = (f"trinity -- -qq -l off -a 64 -C 3 -N {CALLS} -s {seed} "
               f"--disable-fds=sockets,perf,drm {calls}")
    else:
        run = (f"stress-ng -- --{name} 2 --verify --oomable --seed {seed} -t {SECONDS_EACH} "
               f"--vm-populate {SIZES}")
    return ("in_new_cgroup chroot /mnt /bin/bash -c 'cd /work; /bin/busybox start-stop-daemon "
            f"-S -p /none -c 65534:65534 -x /usr/bin/{run}; echo @ended {name} $?'\n")


def failed_on(stock: bool, names: Sequence[str], seed: int) -> list[str]:
    image = disk.image("stressors", "stress-ng", "trinity")
    commands, half = [command(name, seed) for name in names], (len(names) + 1) // 2
    job = JOB.format(first="".join(commands[:half]), second="".join(commands[half:]), seed=seed,
                     counters=COUNTERS)
    boot = guest.Boot(
        f"stressors-{'stock' if stock else 'patched'}", kernel.build("debug", stock), NODES,
        SETUP + job, programs=[programs.worker()], qemu_args=disk.snapshot_of(image),
        timeout=900 + 20 * SECONDS_EACH * len(names))
    text = guest.run(boot).output.replace("\r", "")
    for idle in re.findall(rf"^({COUNTERS}) 0", text, re.M):
        raise boot.failure(f"left {idle} at 0")
    passed = re.findall(r"^@ended (\S+) 0$", text, re.M)
    return [name for name in names if name not in passed]


def run(names: Sequence[str], seed: int) -> None:
    names = list(dict.fromkeys([POPULATES, *names]))
    step(f"Running {len(names)} of Debian's stressors with seed {seed}")
    failed = failed_on(False, names, seed)
    on_stock = failed_on(True, failed, seed) if failed else []
    if worse := [name for name in failed if name not in on_stock]:
        raise Failure(f"failed only on the patched kernel, SEED={seed}: {', '.join(worse)}")
    if len(failed) > len(names) / 4:
        raise Failure(f"too many fail on both kernels to show anything: {', '.join(failed)}")
    print(f"{len(names) - len(failed)} of {len(names)} pass."
          + f" These fail on the stock kernel too: {', '.join(failed)}" * bool(failed))
