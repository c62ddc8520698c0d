"""One job of each kind on 128 CPUs and 8 nodes, for what a few CPUs would hide."""

import re
from dataclasses import dataclass, field

import pytest

from harness import guest, programs
from harness.guest import Node

# x86 numbers the nodes that have CPUs first.
NODES = (*[Node(19, 768)] * 6, Node(14, 0), Node(0, 768))
MEMORYLESS, CPULESS = 6, 7
NODE_THREADS = 8

JOB = guest.DISK + guest.LOWEST_FLOORS + """
    mkdir /disk
    mount -t ext4 /dev/zram1 /disk
    cd /disk
    for call in "populate interleaved" "munmap node-runs" "exit node-runs" "dontneed last-node" \\
            "fork node-runs" "populate memfd" "fallocate memfd" "truncate-memfd memfd" \\
            "pin-io_uring 4k" "uffd-copy-whole 4k" "fadvise cached-file" "munmap thp" \\
            "grow-pool hugetlb" "fallocate hugetlb"; do
        teardown $call 48
    done
    # From the node without memory.
    taskset -c 114-127 teardown exit 4k 48

    cat /sys/kernel/tracing/trace
    echo cap $(cat /proc/sys/kernel/padata_max_helpers)
    echo left $(cat /sys/kernel/padata/helpers)
"""
KINDS = {"deferred_init", "page_ext", "populate", "unmap", "exit", "fork", "truncate", "pin",
         "unpin", "copy", "release", "hugetlb_pool", "fallocate"}


@dataclass
class Job:
    kind: str
    threads: int = 0
    # For each chunk of a helper, the node of the work and that of the CPU.
    places: list = field(default_factory=list)


@pytest.fixture(scope="module")
def output(steady_machine):
    return guest.run(steady_machine(
        "wide", JOB, nodes=NODES, programs=[programs.teardown()], timeout=1500,
        qemu_args=("-smp", "sockets=128"),
        cmdline="trace_buf_size=64K trace_event=padata_job_start,padata_job_end,padata_chunk")
    ).output


@pytest.fixture(scope="module")
def jobs(output):
    running, done = {}, []
    for task, event, rest in re.findall(r"^ *(\S+) .* padata_(\w+): (.*)", output, re.M):
        fields = dict(re.findall(r"(\w+)=(\S+)", rest))
        # Early in the boot, the trace cannot hash a job's address.
        if event == "job_start":
            running[task] = running[fields.get("job")] = Job(fields["kind"])
        elif event == "job_end":
            running[task].threads = int(fields["threads"])
            done.append(running[task])
        elif task.startswith("kworker") and "ptrval" not in rest:
            running[fields["job"]].places.append((int(fields["node"]), int(fields["cpu_node"])))
    return done


def test_every_kind_has_helpers(jobs):
    assert {job.kind for job in jobs if job.threads > 1} >= KINDS


def test_jobs_are_wide_and_keep_to_their_caps(jobs, output):
    cap = int(re.search(r"^cap (\d+)", output, re.M)[1])
    assert NODE_THREADS < max(job.threads for job in jobs) <= min(cap + 1,
                                                                  NODE_THREADS * len(NODES))
    assert re.search(r"^left 0\b", output, re.M)


def test_helpers_work_on_their_own_nodes(jobs):
    places = [place for job in jobs for place in job.places]
    assert {work for work, _ in places} >= set(range(len(NODES))) - {MEMORYLESS}

    reachable = [work == cpu for work, cpu in places if work not in (-1, CPULESS)]
    assert sum(reachable) > len(reachable) / 2
