"""Every way of running deferred init must end with the same memory."""

import functools
import re
from dataclasses import dataclass

import pytest

from harness import arch, bases, guest, job_trace
from harness.guest import Node

# With 64 KiB pages, a small node is done before a helper's CPU has had its turn. KASAN's
# shadow limits the size, so the turns are made shorter too.
GIB, TURNS, CMA = ((8192, ("-icount", "shift=3"), "16G@8G") if arch.current() == arch.ARM64_64K
                   else (1024, (), "1G@1536M"))
TOPOLOGIES = {
    "plain": (Node(2, 3 * GIB // 2), Node(2, 5 * GIB // 2)),
    # Node 0 is done at once. While it keeps its CPUs busy, another node's helper may not get one.
    "lopsided": (Node(2, GIB // 4), Node(2, 19 * GIB // 4)),
    # Node 1 has no memory, and nodes 2 and 3 have no CPUs.
    "odd": (Node(2, 3 * GIB // 2), Node(2, 0), Node(0, 5 * GIB // 2), Node(0, GIB)),
}

# Workers' stacks and the like, under KASAN. A lost block would be 1024 pages.
WORKER_PAGES = 768


@dataclass
class Booted:
    console: str
    managed: dict
    free: int
    threads: dict


@pytest.fixture(scope="module")
def boot(steady_machine):
    @functools.cache
    def run(topology, value, more=""):
        parameter = "" if value is None else f"deferred_init_threads={value}"
        result = guest.run(steady_machine(
            re.sub(r"\W+", "-", f"boot-{topology}-{value}-{more}"),
            "echo 1 >/proc/sys/vm/stat_refresh; cat /proc/zoneinfo /proc/meminfo",
            # The kernel keeps copies of its command line, which can take one more page.
            cmdline=f"{parameter} {more} padding=".ljust(160, "x"),
            nodes=TOPOLOGIES[topology], qemu_args=TURNS))

        lines = re.findall(r"node (\d) deferred init: [1-9]\d* pages, (\d+) threads, \d+ us$",
                           result.console, re.M)
        for node, _ in lines:
            assert re.search(rf"node {node} deferred pages initialised in \d+ms$",
                             result.console, re.M)

        def total(name):
            return sum(map(int, re.findall(rf"^ *{name}:? +(\d+)", result.output, re.M)))

        # How full the slab caches are differs from boot to boot.
        return Booted(
            result.console + result.output,
            dict(re.findall(r"^(Node \d, zone +\w+).*?managed +(\d+)", result.output, re.M | re.S)),
            total("pages free") + total("count") + total("nr_slab_unreclaimable"),
            {int(node): int(threads) for node, threads in lines})
    return run


def assert_same_memory(booted, serial):
    assert booted.managed == serial.managed
    assert sum(map(int, serial.managed.values())) > 30_000
    assert abs(booted.free - serial.free) <= WORKER_PAGES


def test_one_thread_is_serial(boot):
    assert boot("plain", "1").threads == {0: 1, 1: 1}


@pytest.mark.parametrize("value, message", [
    (None, None),
    ("0", None),
    ("2", None),
    ("99999999999999999999", "more than node 1 can use, clamped to 2"),
    ("-3", 'ignoring "-3", which is not a number of threads'),
    ("2x", 'ignoring "2x", which is not a number of threads'),
])
def test_parameter(boot, value, message):
    booted = boot("plain", value)
    assert_same_memory(booted, boot("plain", "1"))
    assert booted.threads == {0: 2, 1: 2}
    complaints = re.findall(r"deferred_init_threads: (.*)", booted.console)
    assert message in complaints if message else not complaints


def test_cpuless_and_memoryless_nodes(boot):
    booted, serial = boot("odd", None), boot("odd", "1")
    assert_same_memory(booted, serial)
    assert booted.threads == {0: 2, 2: 2, 3: 2}
    assert serial.threads == {0: 1, 2: 1, 3: 1}


def test_nohz_full_cpus_help_and_hugetlb_fills_its_pool(boot):
    # There, workqueues have only CPU 0.
    topology = "lopsided" if "nohz-workers" in bases.CURRENT.lacks else "plain"
    booted = boot(topology, None, "nohz_full=1-3 default_hugepagesz=2M hugepages=101 "
                                  "hugepage_alloc_threads=4")
    assert booted.managed == boot(topology, "1").managed
    assert booted.threads[1] == 2
    assert topology == "lopsided" or booted.threads[0] == 2
    assert re.search(r"HugePages_Total: +101$", booted.console, re.M)


def test_a_node_without_workqueue_cpus_gets_the_nearest(boot):
    booted = boot("lopsided", None, "workqueue.unbound_cpus=0-1")
    assert booted.managed == boot("lopsided", "1").managed
    assert booted.threads[1] == 2


LARGE_PAGES = "" if arch.current() == arch.ARM64_64K else "hugepagesz=1G hugepages=1:2"


@pytest.fixture(scope="module")
def steps(steady_machine):
    """The most threads that each kind of job had, and the log."""
    @functools.cache
    def run(options, job="", large_pages=LARGE_PAGES):
        result = guest.run(steady_machine(
            re.sub(r"\W+", "-", f"steps-{options}"), f"{job}cat /sys/kernel/tracing/trace",
            nodes=(Node(2, 3 * GIB), Node(2, 5 * GIB // 2 + 1024)),
            qemu_args=guest.NEWER_CPU if arch.current() == arch.X86_64 else TURNS,
            cmdline=f"{large_pages} cma={CMA} trace_event=padata_job_start,padata_job_end "
                    f"{options}"))
        threads = {}
        for job in job_trace.jobs_in(result.output):
            threads[job.kind] = max(threads.get(job.kind, 0), job.threads)
        return threads, result.console
    return run


# With 64 KiB pages, the guest has room for no gigantic page.
STEPS = {"deferred_init", "cma", "page_ext"} | ({"gigantic_init"} if LARGE_PAGES else set())


def test_every_step_has_threads(steps):
    assert {kind for kind, count in steps("")[0].items() if count > 1} >= STEPS


@pytest.mark.parametrize("options, left", [("deferred_init_threads=1", set()),
                                           ("mm_parallel=off", {"deferred_init"})])
def test_steps_are_switched_off(steps, options, left):
    assert STEPS & set(steps(options)[0]) == left


def test_onlining_has_threads(steps):
    """Without gigantic pages, which stock 6.12 lets cross into the movable zone."""
    threads, _ = steps("movablecore=1G", """
        echo 512 >/sys/kernel/debug/populate_min_pages
        cd /sys/devices/system/memory
        for zones in $(grep -lx Movable memory*/valid_zones | head -n 4); do
            echo offline >${zones%/*}/state && echo online >${zones%/*}/state
        done
    """, large_pages="")
    assert threads["online_memmap"] > 1 and threads["online_free"] > 1


def test_phases_are_logged(steps):
    console = steps("")[1]
    total, rest = re.search(r"memory init: (\d+) us, (.*)", console).groups()
    phases = {name: int(us) for name, us in map(str.split, rest.split(","))}
    assert list(phases) == ["memmap", "reserved", "deferred", "hugetlb", "zones", "page_ext",
                            "blocks", "cma"]
    assert sum(phases.values()) == int(total)
    assert all(us for name, us in phases.items() if name != "zones")

    # The guest's clock counts instructions, so the two ways of timing it must agree. This early,
    # local_clock() is held to within a tick of the last one's time.
    tick = 4000
    nodes = [(float(end) * 1e6, int(us)) for end, us in
             re.findall(r"([\d.]+)\] node \d+ deferred init: .* (\d+) us", console)]
    # The CPUs take turns, so the nodes do not begin together.
    span = max(end for end, _ in nodes) - min(end - us for end, us in nodes)
    assert max(us for _, us in nodes) - tick < phases["deferred"] < 1.2 * span
