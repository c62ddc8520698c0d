"""The main rows of the counted tables, and how much of each gain an older base keeps."""

import re
import statistics
from collections.abc import Callable, Mapping

from .. import bases, kernel
from ..common import step
from ..report import TABLES, published, table

Benchmarks = Mapping[str, Callable[[int], str]]

# For each table, its rows, and what they are called here.
ROWS = {
    "boot-slope": {"All of it, on 1 CPU": "A whole boot, in millions for each GiB",
                   "All of it, 80% in 1 GiB pages": "The same, with 80% in 1 GiB pages"},
    "online": {"10 GiB": "Onlining, in millions for each GiB"},
    "work": {"munmap, 4k, 1 GiB": "`munmap()`",
             "munmap, scattered, 1 GiB": "`munmap()`, scattered",
             "munmap, thp, 1 GiB": "`munmap()` of THP",
             "munmap, dirty-file, 1 GiB": "`munmap()` of a file that stays",
             "exit, memfd, 1 GiB": "Exit, with a memfd"},
    "unpinning": {"kill-pinned, 4k, 1 GiB, type 1": "A kill, and unpinning for VFIO"},
    "taking": {"populate, 4k, 1 GiB": "Populating, zeroing aside",
               "populate, memfd, 1 GiB": "Populating a memfd, zeroing aside",
               "pin, 4k, 1 GiB, type 1": "Pinning for VFIO, zeroing aside"},
    "forking": {"fork, 4k, 1 GiB": "`fork()`", "child-exit, 4k, 1 GiB": "The exit of its child"},
    "faults": {"write, 4k, 128 MiB": "Writing in order",
               "write, memfd, 128 MiB": "Writing in order to a memfd",
               "write-heap, 4k, 128 MiB": "Writing to a heap that grows by `brk()`",
               "write-shared, 4k, 128 MiB": "Writing in order after a fork",
               "write-reused, 4k, 128 MiB": "Writing after the child's exit",
               "write-random, 4k, 128 MiB": "Writing at random"},
    "contents": {"uffd-copy, 4k, 128 MiB": "`UFFDIO_COPY`, 4 MiB a call",
                 "write-file, memfd, 128 MiB": "`write()` to a new memfd",
                 "read, memfd, 128 MiB": "Reading a resident memfd through a mapping",
                 "read, cached-file, 128 MiB": "The same of a cached file",
                 "populate-resident, cached-file, 128 MiB": "Populating that for reading",
                 "unlink, cached-file, 128 MiB": "Unlinking a cached file",
                 "fadvise, cached-file, 128 MiB": "`POSIX_FADV_DONTNEED`",
                 "drop-caches, cached-file, 128 MiB": "`vm.drop_caches`"},
}

# Of the factor that the newest base gains.
WANTED = 0.8


def cells(text: str) -> dict[str, list[str]]:
    """By case: stock's count, ours, and the factor between them."""
    return {case: rest for case, *rest in
            re.findall(r"^\| (.*?) +\| +(\S+) \| +(\S+) \| +([\d.]+x) \|$", text, re.M)}


def measured(name: str, benchmark: Callable[[int], str]) -> str:
    """A table that is newer than both kernels is not counted again."""
    path = TABLES / f"{name}.md"
    built = max(kernel.image(kernel.build("bench", stock)).stat().st_mtime
                for stock in (True, False))
    if path.exists() and path.stat().st_mtime > built:
        step(f"Using {path}")
    else:
        path.write_text(benchmark(1))
    return path.read_text()


def main_rows(benchmarks: Benchmarks) -> str:
    rows = []
    for name, titles in ROWS.items():
        found = cells(measured(name, benchmarks[name]))
        rows += [[title, *found[case]] for case, title in titles.items()]
    return table("Instructions on 1 CPU, for each 4 KiB", ["Case", "stock", "patched", "Fewer"],
                 rows)


def gains(benchmarks: Benchmarks) -> str:
    ours, theirs = ({case: float(row[2][:-1]) for case, row in cells(text).items()}
                    for text in (main_rows(benchmarks), published("instructions")))
    shares = {case: ours[case] / theirs[case] for case in ours}
    return table(
        f"Fewer instructions than stock {bases.CURRENT.version}, and as a share of the gain on "
        f"{bases.NEWEST.version}, of which the median is {statistics.median(shares.values()):.0%}",
        ["Case", "Fewer", "Share", f"Below {WANTED:.0%}"],
        ([case, f"{ours[case]:.2f}x", f"{share:.0%}", "yes" * (share < WANTED)]
         for case, share in shares.items()))
