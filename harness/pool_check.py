"""The patched kernel must get the largest hugetlb pool at boot that the stock one gets."""

import re

from . import guest, kernel
from .common import Failure, step

NODES = [guest.Node(cpus=2, mib=8192)] * 2
ALL_PAGES = sum(node.mib for node in NODES) // 2

CMDLINE = "hugetlb_free_vmemmap=on hugepage_alloc_threads=4 hugepages={}"


def pool(wanted: int, stock: bool) -> int:
    boot = guest.Boot(f"pool-{'stock' if stock else 'patched'}", kernel.build("pool", stock),
                      NODES, "cat /proc/meminfo", CMDLINE.format(wanted), icount=True,
                      qemu_args=("-seed", "1", "-rtc", "base=2027-01-01,clock=vm"))
    got, = re.findall(r"^HugePages_Total: +(\d+)", guest.run(boot).output, re.M)
    return int(got)


def main() -> None:
    step("Looking for the largest pool that the stock kernel can make")
    most = ALL_PAGES
    while (got := pool(most, stock=True)) < most:
        most = got
    if most < ALL_PAGES * 0.95:
        raise Failure(f"the stock kernel got only {most} of {ALL_PAGES} huge pages")

    if (got := pool(most, stock=False)) != most:
        raise Failure(f"the stock kernel gets {most} huge pages, and the patched one {got}")
    print(f"    Both get {most} huge pages, of {ALL_PAGES} in all")
