"""The patched kernel must get as large a hugetlb pool at boot as the stock one."""

import re

from . import guest, kernel
from .common import Failure, step

NODES = [guest.Node(cpus=2, mib=8192)] * 2
ALL_PAGES = sum(node.mib for node in NODES) // 2

CMDLINE = f"hugetlb_free_vmemmap=on hugepage_alloc_threads=4 hugepages={ALL_PAGES}"

# The stock kernel's own count varies by a dozen pages from boot to boot.
BOOTS = 4

OUT_OF_MEMORY = re.compile("page allocation failure|deadlocked on memory")


def largest_pool(boot: guest.Boot) -> int:
    """With all its memory in the pool, any kernel may run out later in the boot."""
    try:
        console = guest.run(boot).console
    except Failure:
        console = boot.console_log.read_text(errors="replace")
        if not (first := guest.TROUBLE.search(console)) or not OUT_OF_MEMORY.search(first[0]):
            raise
    if not (found := re.search(r"2.00 MiB page size, pre-allocated (\d+) pages", console)):
        raise boot.failure("made no pool")
    return int(found[1])


def largest_pools(stock: bool) -> list[int]:
    built = kernel.build("pool", stock)
    step(f"Booting the {built.parent.name} kernel {BOOTS} times")
    boot = guest.Boot(f"pool-{built.parent.name}", built, NODES, cmdline=CMDLINE, icount=True)
    return sorted(largest_pool(boot) for _ in range(BOOTS))


def main() -> None:
    stock, patched = largest_pools(stock=True), largest_pools(stock=False)
    counts = f"of {ALL_PAGES} huge pages, the stock kernel got {stock}, and ours {patched}"
    if min(stock) < ALL_PAGES * 0.95 or max(patched) < min(stock):
        raise Failure(counts)
    print(f"    {counts}")
