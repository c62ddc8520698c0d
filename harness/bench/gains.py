"""How much of each gain in instructions an older base keeps, against its own stock kernel."""

import re
import statistics
from collections.abc import Callable, Mapping

from .. import bases, kernel
from ..common import step
from ..report import TABLES, published, table

# Of the factor that the newest base gains.
WANTED = 0.8


def factors(text: str) -> dict[str, float]:
    """By case. Deferred init has a row for each kernel instead."""
    found = {case: float(factor) for case, factor in
             re.findall(r"^\| (.*?) +\|.* ([\d.]+)x \|$", text, re.M)}
    if counts := re.findall(r"^\| (?:stock|patched) +\| +([\d.]+) ", text, re.M):
        found["deferred init of 16 GiB"] = float(counts[0]) / float(counts[1])
    return found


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


def compare(benchmarks: Mapping[str, Callable[[int], str]]) -> str:
    here, newest = bases.CURRENT.version, bases.NEWEST.version
    rows, misses = [], []
    for name, benchmark in benchmarks.items():
        ours, theirs = factors(measured(name, benchmark)), factors(published(name))
        shares = {case: ours[case] / theirs[case] for case in theirs}
        rows.append([f"`{name}`", str(len(shares)), f"{statistics.median(ours.values()):.2f}x",
                     f"{statistics.median(shares.values()):.0%}", f"{min(shares.values()):.0%}"])
        misses += [[case, f"{ours[case]:.2f}x", f"{share:.1%}"]
                   for case, share in shares.items() if share < WANTED]

    text = table(f"Fewer instructions than stock {here}, and as a share of the gain on {newest}",
                 ["Table", "Cases", "Median", "Median share", "Lowest share"], rows)
    return text + (f"\n{table(f'Below {WANTED:.0%}', ['Case', 'Fewer', 'Share'], misses)}"
                   if misses else "")
