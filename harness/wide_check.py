"""One job of each kind on 128 CPUs and 8 nodes, for what a few CPUs would hide."""

import re
from itertools import combinations

from . import guest, kernel, programs
from .common import step
from .guest import Node
from .job_trace import jobs_in

# x86 numbers the nodes that have CPUs first.
NODES = (*[Node(19, 768)] * 6, Node(14, 0), Node(0, 768))
MEMORYLESS, CPULESS, NEAR_CPULESS = 6, 7, 4
DISTANCES = [arg for a, b in combinations(range(len(NODES)), 2) for arg in (
    "-numa", f"dist,src={a},dst={b},val={14 if (a, b) == (NEAR_CPULESS, CPULESS) else 20}")]
NODE_THREADS = 8

# Of the 16 KiB of a task's stack.
LEAST_STACK_LEFT = 8192

# CPUs that wait for their turn to start would spin, and each would calibrate its delay loop.
CMDLINE = ("cpuhp.parallel=0 lpj=4000000 trace_buf_size=256K "
           "trace_event=padata_job_start,padata_job_end,padata_chunk")

JOB = guest.DISK + guest.LOWEST_FLOORS + """
    mkdir /disk
    mount -t ext4 /dev/zram1 /disk
    cd /disk
    for call in "populate interleaved" "munmap node-runs" "exit node-runs" "dontneed 4k" \\
            "fork node-runs" "populate memfd" "fallocate memfd" "truncate-memfd memfd" \\
            "pin-io_uring 4k" "uffd-copy-whole 4k" "fadvise cached-file" "munmap thp" \\
            "grow-pool hugetlb"; do
        teardown $call 192
    done
    teardown munmap node-runs 2100
    echo 24 >/proc/sys/vm/nr_hugepages
    teardown fallocate hugetlb 48

    # From the node without memory, and last on the one without CPUs.
    taskset -c 114-127 teardown exit 4k 48
    teardown munmap last-node 192

    cat /sys/kernel/tracing/trace
    echo helpers $(cat /proc/sys/kernel/padata_max_helpers)
    echo helpers $(cat /sys/kernel/padata/helpers)
"""
KINDS = {"deferred_init", "page_ext", "populate", "unmap", "exit", "fork", "truncate", "pin",
         "unpin", "copy", "release", "hugetlb_pool", "fallocate"}


def main() -> None:
    boot = guest.Boot("wide", kernel.build("wide"), NODES, JOB, CMDLINE, [programs.teardown()],
                      qemu_args=("-smp", "sockets=128", *DISTANCES), timeout=1500)
    step("Running a job of each kind on 128 CPUs")
    result = guest.run(boot)

    jobs = jobs_in(result.output)
    # With so many CPUs on so few, a short job can be over before its helpers start.
    if missing := KINDS - {job.kind for job in jobs if job.result in ("parallel", "serial_busy")}:
        raise boot.failure(f"had no helpers for {', '.join(sorted(missing))}")

    widest = max(job.threads for job in jobs)
    cap, left = map(int, re.findall(r"^helpers (\d+)", result.output, re.M))
    if left or not NODE_THREADS < widest <= min(cap + 1, NODE_THREADS * len(NODES)):
        raise boot.failure(f"had up to {widest} threads under a cap of {cap}, and {left} are left")

    places = [place for job in jobs for place in job.places]
    if missed := set(range(MEMORYLESS)) - {work for work, _ in places}:
        raise boot.failure(f"had no help for the memory of nodes {sorted(missed)}")
    if (homes := [job.homes for job in jobs if job.kind == "unmap"][-1]) != {NEAR_CPULESS}:
        raise boot.failure(f"gave the work of the node without CPUs to nodes {sorted(homes)}")

    local = [work == cpu for work, cpu in places if work != -1]
    if sum(local) < len(local) / 2:
        raise boot.failure(f"had only {sum(local)} of {len(local)} chunks on their own node")

    stack = min(map(int, re.findall(r"stack depth: (\d+) bytes left", result.console)))
    if stack < LEAST_STACK_LEFT:
        raise boot.failure(f"had only {stack} bytes of a stack left")
    print(f"    {len(jobs)} jobs had up to {widest} threads. Helpers did {sum(local)} of "
          f"{len(local)} chunks on their own node. {stack} bytes of stack were left.")
