"""Compare every struct page of a zone with what the long path makes of it.

The zone is movable and has no CPUs, so nothing has allocated from it by the
time the guest is stopped. Its memory is read from outside, through QEMU.
"""

import dataclasses
import functools
import re
import struct
from dataclasses import dataclass

import pytest

from harness import guest
from harness.guest import Node
from stopped_guest import STRUCT_PAGE, VMEMMAP, stopped

NODES = (Node(4, 3072), Node(0, 1024))
PG_BUDDY_TYPE = 0xf0000000

# The zone is 4.25 to 5 GiB. The holes are not aligned to anything.
FIRST_PFN, END_PFN = 0x110000, 0x140000
# One hole is a whole section, which has no struct pages.
ABSENT = range(0x130000, 0x138000)
# CMA frees this later, in an order that varies.
CMA = range(0x118000, 0x11a000)
LAYOUT = ("movablecore=768M memmap=20K$0x11a003000 memmap=9M$0x123f11000 "
          "memmap=128M$0x130000000 cma=32M@0x118000000")
# The allocator passes over a node whose kswapd has not yet gone to sleep, so
# files that are unpacked while kswapd starts can land in the zone.
EARLY_UNPACK = "initramfs_async=0"

JUNK = 0x5a
# Free pages in the middle of the zone, which the guest finds full of junk.
SAMPLE, SAMPLE_BYTES = 0x128000000, 8 << 20

JOB = """
    echo 1 >/proc/sys/vm/stat_refresh
    # Each CPU tunes this limit of its own list when it next has work.
    sed -n '/^Node 1, zone *Movable/,$p' /proc/zoneinfo | grep -v high:
    grep 'Node *1, zone *Movable' /proc/pagetypeinfo
"""


@dataclass
class Zone:
    memmap: bytes
    counters: str
    sample: set


@pytest.fixture(scope="module")
def zone(machine, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("memmap")
    (scratch / "junk").write_bytes(bytes([JUNK]) * SAMPLE_BYTES)

    @functools.cache
    def read(options):
        boot = machine(re.sub(r"\W+", "-", f"memmap-{options}"), JOB, nodes=NODES,
                       cmdline=f"{LAYOUT} {EARLY_UNPACK} {options}")
        junk = ["-device", f"loader,file={scratch}/junk,addr={SAMPLE},force-raw=on"]
        with stopped(dataclasses.replace(boot, qemu_args=junk), scratch) as memory:
            memmap = (memory.struct_pages(FIRST_PFN, ABSENT.start)
                      + bytes(len(ABSENT) * STRUCT_PAGE)
                      + memory.struct_pages(ABSENT.stop, END_PFN))
            return Zone(memmap, guest.result(boot).output,
                        set(memory.read("pmemsave", SAMPLE, SAMPLE_BYTES)))
    return read


def long_path(options):
    """One thread, and an option that forces the long path but changes no struct page."""
    # The page tables that debug_pagealloc needs come out of the zone.
    return "deferred_init_threads=1 " + (options if "pagealloc" in options else "init_on_free=1")


def pages(memmap):
    """Each as its flags, next and previous links, other fields and page type."""
    for pfn, page in enumerate(struct.iter_unpack("<QQQ24sI12s", memmap), FIRST_PFN):
        flags, *links, rest, page_type, last = page
        if page_type == PG_BUDDY_TYPE:
            # The heads of the lists are in the node, whose address varies.
            links = [link if link >= VMEMMAP and pfn not in CMA else None for link in links]
        yield flags, *links, rest + last, page_type


def assert_free_lists_ascend(memmap):
    links = 0
    for pfn, (_, following, _, _, page_type) in enumerate(pages(memmap), FIRST_PFN):
        if page_type == PG_BUDDY_TYPE and following:
            assert (following - VMEMMAP) // STRUCT_PAGE > pfn
            links += 1
    assert links > 100


@pytest.mark.parametrize("options, contents", [
    ("deferred_init_threads=1", JUNK),
    ("deferred_init_threads=3", JUNK),
    ("init_on_free=1", 0),
    ("page_poison=1", 0xaa),
    ("debug_pagealloc=on", JUNK),
    ("sysctl.vm.mem_profiling=1", JUNK),
])
def test_same_as_the_long_path(zone, options, contents):
    booted, reference = zone(options), zone(long_path(options))
    assert booted.counters == reference.counters
    different = [hex(pfn) for pfn, (a, b) in
                 enumerate(zip(pages(booted.memmap), pages(reference.memmap)), FIRST_PFN) if a != b]
    assert not different[:10]
    assert re.search(r"nr_free_cma +8192$", booted.counters, re.M)
    assert booted.sample == {contents}
    assert_free_lists_ascend(booted.memmap)
