"""Compare the struct pages of persistent memory that was enabled in parallel and serially."""

import struct

from harness import guest
from harness.guest import Node
from stopped_guest import STRUCT_PAGE, stopped

PAGES = 0x18000
# Two devices with small pages and two with 2 MiB pages. The first of each is serial.
FIRST_PFNS = (0x100000, 0x120000, 0x140000, 0x160000)

JOB = f"""
    echo 512 >/sys/kernel/debug/populate_min_pages
    cd /sys/bus/nd/devices
    for n in 0 1 2 3; do
        until [ -e /dev/pmem$n ]; do sleep 0.2; done
        echo namespace$n.0 >../drivers/nd_pmem/unbind
    done
    for n in 0 1 2 3; do
        echo $((1 - n % 2)) >/proc/sys/vm/populate_threads
        before=$(cat /sys/kernel/padata/caller_chunks /sys/kernel/padata/helper_chunks)
        if [ $n -lt 2 ]; then
            echo namespace$n.0 >../drivers/nd_pmem/bind
        else
            {guest.bind_seed("dax", "ram", "dax_pmem", "$n")}
            until [ -e /dev/dax$n.0 ]; do sleep 0.2; done
        fi
        after=$(cat /sys/kernel/padata/caller_chunks /sys/kernel/padata/helper_chunks)
        [ "$before" = "$after" ] && echo serial $(cat region$n/resource) ||
            echo parallel $(cat region$n/resource)
    done
"""


def words(memory, first_pfn):
    """With pointers to struct pages made relative, and the device's pgmap named."""
    base = memory.vmemmap + first_pfn * STRUCT_PAGE
    found = [word for word, in
             struct.iter_unpack("<Q", memory.struct_pages(first_pfn, first_pfn + PAGES))]
    pgmap, = {word for word in found if word >> 40 == 0xffff88}
    assert found.count(pgmap) >= PAGES // 512 - 1
    return ["pgmap" if word == pgmap else
            word - base if 0 <= word - base < PAGES * STRUCT_PAGE else word for word in found]


def test_same_as_serial(machine, tmp_path):
    boot = machine("device-memmap", JOB, nodes=[Node(4, 5120)], cmdline=" ".join(
        f"memmap={PAGES << 12:#x}!{pfn << 12:#x}" for pfn in FIRST_PFNS))
    with stopped(boot, tmp_path) as memory:
        devices = {pfn: words(memory, pfn) for pfn in FIRST_PFNS}

    lines = [line.split() for line in guest.result(boot).output.splitlines()[:4]]
    assert [how for how, _ in lines] == ["serial", "parallel"] * 2
    small, small_parallel, huge, huge_parallel = (devices[int(at, 16) >> 12] for _, at in lines)
    for serial, parallel in ((small, small_parallel), (huge, huge_parallel)):
        assert not [i for i, (a, b) in enumerate(zip(serial, parallel)) if a != b][:10]
    assert small != huge
