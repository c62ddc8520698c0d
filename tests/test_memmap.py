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

from harness import arch, bases, guest, kernel, programs
from harness.guest import Node
from stopped_guest import STRUCT_PAGE, stopped

X86 = arch.current() == arch.X86_64
MIB = 1 << 20
# With 64 KiB pages, a section and a MAX_PAGE_ORDER block are both 512 MiB.
PAGE, SECTION, SCALE = ((65536, 512 * MIB, 4) if arch.current() == arch.ARM64_64K else
                        (4096, 128 * MIB, 1))
PG_BUDDY, PG_HUGETLB = 0xf0000000, 0xf4000000
MEMBLOCK_MIRROR = 2

# Where the zone's node starts.
NODE = 4096 * MIB
JUNK, SAMPLE_BYTES = 0x5a, 8 * MIB

# The allocator passes over a node whose kswapd has not yet gone to sleep, so
# files that are unpacked while kswapd starts can land in the zone.
COMMON = "initramfs_async=0"

DISTANCES = [arg for a, b, distance in ((0, 1, 30), (0, 2, 20), (1, 2, 30))
             for arg in ("-numa", f"dist,src={a},dst={b},val={distance}")]

JOB = """
    # The long path can leave a pageblock of CMA on a CPU's list. Each refresh shrinks that.
    echo 1000000 >/proc/sys/vm/percpu_pagelist_high_fraction
    for _ in $(seq 30); do echo 1 >/proc/sys/vm/stat_refresh; done
    # x86 numbers the nodes that have CPUs first.
    node=$(grep -o '.$' /sys/devices/system/node/has_memory)
    # Each CPU tunes this limit of its own list when it next has work.
    sed -n "/^Node $node, zone *Movable/,/start_pfn/p" /proc/zoneinfo | grep -v high:
    grep "Node *$node, zone *Movable" /proc/pagetypeinfo
    cd /sys/devices/system
    find memory node/*/memory* | sort | xargs stat -c '%A %N'
    grep . memory/memory*/state memory/memory*/valid_zones
"""


@dataclass(frozen=True)
class Layout:
    cmdline: str
    mib: int = 1024 * SCALE
    # Commands that come first.
    setup: str = ""
    # What shows in the log or the counters if the layout is as it is meant to be.
    signs: tuple = ()
    # The addresses of a section that has no struct pages, and of a CMA area.
    absent: range = range(0)
    cma: range = range(0)
    # How much of the untouched top of the zone below is compared too.
    below: int = 0
    early: object = None
    # A third node has CPUs and no memory. It is near the first, or it would use the zone.
    memoryless: bool = False
    # Several threads give memory back to the zone, so the order of its free lists varies.
    shuffled: bool = False


def mirror_node_0(debugger):
    """As EFI firmware would report it."""
    early = "early-core-init" not in bases.CURRENT.lacks
    debugger.run_to("mm_core_init_early" if early else "free_area_init")
    regions = debugger.address("memblock_memory_init_regions")
    for at in range(regions, regions + 16 * 24, 24):
        base, size, flags = struct.unpack("<QQI", debugger.read(at, 20))
        if size and base < NODE:
            debugger.write(at + 16, struct.pack("<I", flags | MEMBLOCK_MIRROR))
    debugger.write(debugger.address("system_has_some_mirror"), b"\1")


def area(start_mib, mib):
    return range(NODE + start_mib * MIB, NODE + (start_mib + mib) * MIB)


def to_kmem(memmap_on_memory):
    return f"""
        echo 512 >/sys/kernel/debug/populate_min_pages
        echo online_movable >/sys/devices/system/memory/auto_online_blocks
        cd /sys/bus/nd/devices
        until [ -e /dev/pmem0 ]; do sleep 0.2; done
        echo namespace0.0 >../drivers/nd_pmem/unbind
        {guest.bind_seed("dax", "ram", "dax_pmem")}
        until [ -e /dev/dax0.0 ]; do sleep 0.2; done
        cd /sys/bus/dax
        echo dax0.0 >drivers/device_dax/unbind
        echo {memmap_on_memory} >devices/dax0.0/memmap_on_memory
        echo dax0.0 >drivers/kmem/new_id
        until [ -e devices/dax0.0/driver ]; do sleep 0.2; done
    """


# The second kernel is told which it is, and runs the same job.
HANDOVER = """
    if ! grep -q second /proc/cmdline; then
        (cd / && printf '%s\\n' init job bin bin/busybox | cpio -o -H newc >/tmp/initramfs)
        kexec /bin/*Image /tmp/initramfs "$(cat /proc/cmdline) second=1"
    fi
"""


def all_free(cma_bytes):
    """arm64 takes a DMA pool out of the area."""
    return rf"^ +{'nr_free_cma' if X86 else 'cma'} +{cma_bytes // PAGE}$"


MOVABLE = f"movablecore={768 * SCALE}M"
# The holes are not aligned to anything. Only x86 can have some with no memory at all.
HOLES = (f"reserve_mem={5 * PAGE}:{64 * SCALE}M:a reserve_mem={9 * MIB + PAGE}:{256 * SCALE}M:b "
         + "memmap=20K$0x11a003000 memmap=9M$0x123f11000 memmap=128M$0x130000000" * X86)
ABSENT = area(768, 128 * X86)
CMA = area(320, 34) if SCALE == 1 else area(1536, 512)
LAYOUTS = {
    "holes": Layout(f"{MOVABLE} {HOLES} cma={len(CMA)}@{CMA.start:#x}", absent=ABSENT, cma=CMA,
                    signs=(all_free(len(CMA)),), below=64 * MIB * SCALE),
    "mirror": Layout(f"kernelcore=mirror {HOLES}", absent=ABSENT, early=mirror_node_0,
                     memoryless=True, signs=(rf"start_pfn: +{NODE // PAGE}$",)),
    "handover": Layout(f"{MOVABLE} kho=on kho_scratch=512M,1G,{256 * SCALE}M", setup=HANDOVER,
                       signs=("found kexec handover data", r"Movable, type +CMA.* [1-9]\d* $")),
    "large-cma": Layout(f"movablecore=3G cma=2G@{area(1024, 0).start:#x}", 4096,
                        cma=area(1024, 2048), signs=(all_free(2048 * MIB),)),
}
if "handover" in bases.CURRENT.lacks:
    del LAYOUTS["handover"]
# With 64 KiB pages, a gigantic page is 16 GiB.
if SCALE == 1:
    LAYOUTS["gigantic"] = Layout("movablecore=3G hugepagesz=1G hugepages=1:2", 4096,
                                 signs=("1.00 GiB page size, pre-allocated 2 pages",))
# Stock's set_zone_contiguous() then reads their struct pages as poison, unless a hole comes first.
if X86 and "early-gigantic" in bases.CURRENT.lacks:
    LAYOUTS["gigantic"] = dataclasses.replace(
        LAYOUTS["gigantic"], absent=ABSENT,
        cmdline="movablecore=3584M memmap=128M$0x130000000 hugepagesz=1G hugepages=1:2")
# arm64 has no vmemmap optimisation, and its guests have no memory to add.
if X86:
    LAYOUTS["optimised"] = dataclasses.replace(
        LAYOUTS["gigantic"], cmdline=LAYOUTS["gigantic"].cmdline + " hugetlb_free_vmemmap=on",
        shuffled="early-vmemmap-optimisation" in bases.CURRENT.lacks)
    for name, on_memory, managed in (("onlined", 0, 3 * 32768), ("self-hosted", 1, 3 * 32256)):
        LAYOUTS[name] = Layout("memmap=512M!4G memory_hotplug.memmap_on_memory=1", 512,
                               to_kmem(on_memory), (rf"managed +{managed}$",))


@dataclass
class Zone:
    pages: list
    # From each free block of the CMA area to the next on its list.
    cma_steps: list
    counters: str
    console: str
    sample: set


def pages(memmap, first_pfn, vmemmap, layout, cma_steps):
    """Each as its number, flags, next and previous links, other fields and page type."""
    def link(address):
        """The heads of the lists are in the node, whose address varies."""
        offset = address - vmemmap
        return offset // STRUCT_PAGE if 0 <= offset < 1 << 32 else None

    for pfn, page in enumerate(struct.iter_unpack("<QQQ24sI12s", memmap), first_pfn):
        flags, *links, rest, page_type, last = page
        # These are pooled in an order that varies. The long path frees CMA by pageblocks,
        # through the list of whichever CPU it is on.
        if page_type == PG_HUGETLB or (pfn * PAGE in layout.cma and pfn % 512 == 0):
            if page_type == PG_BUDDY and link(links[0]):
                cma_steps.append(link(links[0]) - pfn)
            links = [None, None]
        elif page_type == PG_BUDDY:
            links = [None, None] if layout.shuffled else map(link, links)
        yield pfn, flags, *links, rest + last, page_type


@pytest.fixture(scope="module")
def zone(machine, debug_kernel, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("memmap")
    (scratch / "junk").write_bytes(bytes([JUNK]) * SAMPLE_BYTES)

    @functools.lru_cache(2)
    def read(name, options):
        layout = LAYOUTS[name]
        # Free pages in the middle of the zone, which the guest finds full of junk.
        sample = NODE + (640 if SCALE == 1 else 1024) * MIB if name == "holes" else NODE
        boot = machine(
            re.sub(r"\W+", "-", f"memmap-{name}-{options}"), layout.setup + JOB,
            nodes=[Node(2, 3072), Node(0, layout.mib), *[Node(2, 0)] * layout.memoryless],
            # The kernel keeps copies of its command line, which can take one more page.
            cmdline=f"{layout.cmdline} {COMMON} {options.ljust(80)} last=1", timeout=600,
            programs=[programs.from_here("kexec"), kernel.image(debug_kernel)]
            if layout.setup == HANDOVER else [],
            qemu_args=["-device", f"loader,file={scratch}/junk,addr={sample},force-raw=on",
                       *guest.NEWER_CPU * X86, *DISTANCES * layout.memoryless])
        with stopped(boot, scratch, layout.early) as memory:
            result = guest.result(boot)
            start, spanned = (int(re.search(rf"{key} +(\d+)", result.output)[1]) * PAGE
                              for key in ("start_pfn:", "spanned"))
            edges = [start - layout.below, start + spanned]
            edges[1:1] = [layout.absent.start, layout.absent.stop] if layout.absent else []
            cma_steps = []
            found = [page for first, end in zip(edges[::2], edges[1::2]) for page in pages(
                memory.struct_pages(first // PAGE, end // PAGE), first // PAGE, memory.vmemmap,
                layout, cma_steps)]
            return Zone(found, cma_steps, result.output, result.console,
                        set(memory.read("pmemsave", sample, SAMPLE_BYTES)))
    return read


def assert_same_as_the_long_path(zone, name, options=""):
    # These two take memory out of the zone, or set flags in it.
    kept = options if "pagealloc" in options else ""
    reference = zone(name, f"mm_parallel=off deferred_init_threads=1 {kept}")
    booted = zone(name, options)

    for sign in LAYOUTS[name].signs:
        assert re.search(sign, booted.counters + booted.console, re.M)
    assert booted.counters == reference.counters
    assert len(booted.pages) == len(reference.pages) >= 3 * SECTION // PAGE
    assert not [(a, b) for a, b in zip(booted.pages, reference.pages) if a != b][:5]
    return booted


@pytest.mark.parametrize("options, contents", [
    ("deferred_init_threads=1", JUNK),
    ("deferred_init_threads=2", JUNK),
    ("init_on_free=1", 0),
    ("page_poison=1", 0xaa),
    ("sysctl.vm.mem_profiling=1", JUNK),
    ("debug_pagealloc=on", JUNK),
])
def test_with_holes(zone, options, contents):
    booted = assert_same_as_the_long_path(zone, "holes", options)
    assert booted.sample == {contents}

    ascending = [following > pfn for pfn, _, following, _, _, page_type in booted.pages
                 if page_type == PG_BUDDY and following]
    assert all(ascending) and len(ascending) > (100 if SCALE == 1 else 1)


@pytest.mark.parametrize("name", list(LAYOUTS)[1:])
def test_layout(zone, name):
    booted = assert_same_as_the_long_path(zone, name)
    if LAYOUTS[name].cma:
        assert booted.cma_steps and max(booted.cma_steps) < 0
