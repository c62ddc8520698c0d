"""Tell which of KCSAN's reports are ours. Stock has many of its own."""

import re
from collections.abc import Iterator

from . import bases, tree

# Races that stock has too, as patterns for their titles.
INHERITED = re.compile("data-race in (" + "|".join([
    # Reclaim reads folio->mapping under RCU alone, which page_cache_delete() clears likewise.
    "__shmem_truncate_batched / folio_mapping$",
    # Any wake-up: the scheduler asks if its timer runs, and a sequence count makes it ask again.
    "__hrtimer_run_queues / hrtimer_active$",
    # Any two tasks that map a large folio: one reads the word in which the other waits for a bit.
    "__folio_large_mapcount_sanity_checks / ",
    # With PREEMPT_RT, any contended spinlock: its owner is cleared with a plain store.
    "rt_mutex_slowunlock / rt",
]) + ")")

# On x86-64, the first word of a struct page in the memmap, which is its flags.
PAGE_FLAGS = re.compile(r" to 0xffffea[0-9a-f]{8}[048c]0 of 8 bytes")

# What an interrupt has interrupted is on its stack, and has no part in its race.
INTERRUPT = re.compile(r"asm_(sysvec_|common_interrupt)|handle_softirqs")


def our_functions() -> set[str]:
    """From the source, as some of our files are included in upstream's."""
    text = "".join((tree.patched() / name).read_text() for patch in tree.patches()
                   for name in patch.adds
                   if name.endswith((".c", ".h")) and not re.search("^tools/|/tests/", name))
    return set(re.findall(r"^(?:\w[^(\n]*[ *])?([a-z_]\w*)\([^;{]*\)\n\{", text, re.M))


def accesses(report: str) -> Iterator[tuple[str, list[str]]]:
    """The kind of each access, and the functions on its stack."""
    for kind, stack in re.findall(r"\] (.*) to 0x\w+ of .*\n((?:.*\] +[\w.]+\+0x.*\n)*)", report):
        yield kind, re.findall(r"\] +(\w+)[\w.]*\+0x", INTERRUPT.split(stack)[0])


def reads_flags_beside_bit_change(report: str) -> bool:
    """A folio's node and zone share a word with its flags, and are read with a plain load."""
    kinds = {kind.replace("read-write", "write") for kind, _ in accesses(report)}
    return kinds == {"read", "write (marked)"} and len(PAGE_FLAGS.findall(report)) == 2


def is_inherited(report: str) -> bool:
    """Only a base that annotates those loads can tell them from any of ours."""
    return bool(INHERITED.match(report.splitlines()[0])) or (
        "annotated-flags" in bases.CURRENT.lacks and reads_flags_beside_bit_change(report))


def our_races(ours: set[str], console: str) -> Iterator[str]:
    """Those with a function of ours on either stack, unless that side only does READ_ONCE()."""
    for report in console.split("BUG: KCSAN: ")[1:]:
        title = report.splitlines()[0]
        if not is_inherited(report) and any(
                ours & set(stack) and not (title.startswith("data-race") and
                                           kind.endswith("read (marked)"))
                for kind, stack in accesses(report)):
            yield title
