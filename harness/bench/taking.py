"""Taking memory: prefaulting, pinning, huge pages and persistent memory."""

from .. import guest
from . import teardown
from .teardown import STOCK, PATCHED, WARM_UP, Case, timed
from .report import figure, table

PMEM_GIB = 8

# The first touch of a guest's page is a fault on the host, which takes far longer.
TOUCH = "teardown populate thp 1152 >/dev/null\n"

# As ndctl does by default: the struct pages are on the device itself.
FSDAX = """
    cd /sys/bus/nd/devices
    until [ -e /dev/pmem0 ]; do sleep 0.1; done
    echo namespace0.0 >../drivers/nd_pmem/unbind
    export PMEM=pfn0.0
    cat /proc/sys/kernel/random/uuid >$PMEM/uuid
    echo pmem >$PMEM/mode
    echo namespace0.0 >$PMEM/namespace
    echo $PMEM >../drivers/nd_pmem/bind
"""


def prefault(runs: int) -> str:
    return timed("Prefaulting", [
        Case("populate"), Case("populate", "thp"), Case("populate", "mlocked"),
        Case("populate", "memfd"),
    ], runs, first=TOUCH + WARM_UP)


def pinning(runs: int) -> str:
    return timed("VFIO", [
        Case(operation, setup=setup, note=name)
        for name, setup in (("type 1", ""), ("iommufd", "export IOMMUFD=1"))
        for operation in ("pin", "kill-pinned")
    ], runs, first=guest.VFIO + TOUCH + WARM_UP, qemu_args=guest.VFIO_MACHINE)


def huge_pages(runs: int) -> str:
    return timed("hugetlbfs", [
        Case("fallocate", "hugetlb", repeats=5), Case("fallocate-1g", "hugetlb", repeats=5),
    ], runs, mib=6144, cmdline="hugepagesz=1G hugepages=1 hugepagesz=2M hugepages=512",
        qemu_args=guest.NEWER_CPU)


def persistent_memory(runs: int) -> str:
    return timed("Persistent memory", [Case("enable-pmem", mib=PMEM_GIB * 1024, repeats=5)], runs,
                 first=FSDAX, mib=(PMEM_GIB + 4) * 1024, cmdline=f"memmap={PMEM_GIB}G!4G")


def small(runs: int) -> str:
    cases = {
        "200 prefaults of 64 KiB": Case("small-map", repeats=9),
        "200 pins of 64 KiB": Case("small-pin", mib=16, repeats=9),
        "200 pins of 64 KiB, iommufd": Case("small-pin", mib=16, repeats=9,
                                            setup="export IOMMUFD=1"),
        "fallocate of 2 MiB": Case("fallocate", "hugetlb", 2, repeats=9),
        "enabling 128 MiB of pmem": Case("enable-pmem", mib=128, repeats=9),
    }
    counts = teardown.measure(list(cases.values()), (STOCK, PATCHED), 1, icount=True, mib=4096,
                              first=guest.VFIO + FSDAX, cmdline="memmap=128M!4G hugepages=1",
                              qemu_args=guest.VFIO_MACHINE)

    def row(name: str, case: Case) -> list[str]:
        stock, patched = (counts[case, which].wall[0] * 1e3 for which in (STOCK, PATCHED))
        return [name, figure(stock), figure(patched), f"{stock / patched:.3f}x"]

    return table("Thousands of instructions on 1 CPU", ["Case", STOCK, PATCHED, "Fewer"],
                 (row(*item) for item in cases.items()))
