"""The patched kernel must boot with the largest hugetlb pool that the stock one boots with."""

import bisect
import re

from . import guest, kernel
from .common import Failure, step

NODES = [guest.Node(cpus=2, mib=8192)] * 2
ALL_PAGES = sum(node.mib for node in NODES) // 2

CMDLINE = "hugetlb_free_vmemmap=on hugepage_alloc_threads=4 hugepages={}"


def boot(pages: int, stock: bool) -> None:
    machine = guest.Boot(f"pool-{'stock' if stock else 'patched'}", kernel.build("pool", stock),
                         NODES, "cat /proc/meminfo", CMDLINE.format(pages), icount=True)
    got, = re.findall(r"^HugePages_Total: +(\d+)", guest.run(machine).output, re.M)
    if int(got) != pages:
        raise machine.failure(f"got {got} of {pages} huge pages")


def too_many_for_stock(pages: int) -> bool:
    try:
        boot(pages, stock=True)
    except Failure:
        return True
    return False


def main() -> None:
    least = ALL_PAGES - ALL_PAGES // 32
    boot(least, stock=True)
    step("Looking for the largest pool that the stock kernel boots with")
    most = bisect.bisect_left(range(ALL_PAGES), True, least, key=too_many_for_stock) - 1
    boot(most, stock=False)
    print(f"    Both boot with {most} huge pages, of {ALL_PAGES} in all")
