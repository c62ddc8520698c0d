"""Tell which of KCSAN's reports are ours. Stock has many of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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
PAGE_FLAGS = re.compile(r"0xffffea[0-9a-f]{8}[048c]0 of 8 bytes")

# What an interrupt has interrupted is on its stack, and has no part in its race.
INTERRUPT = re.compile(r"asm_(sysvec_|common_interrupt)|handle_softirqs")


@dataclass(frozen=True)
class Access:
    """One side of a race: what it does, to which address and size, and in which functions."""

    kind: str
    target: str
    stack: list[str]


def our_functions() -> set[str]:
    """From the source, as some of our files are included in upstream's."""
    text = "".join((tree.patched() / name).read_text() for patch in tree.patches()
                   for name in patch.adds
                   if name.endswith((".c", ".h")) and not re.search("^tools/|/tests/", name))
    return set(re.findall(r"^(?:\w[^(\n]*[ *])?([a-z_]\w*)\([^;{]*\)\n\{", text, re.M))


def accesses(report: str) -> list[Access]:
    return [Access(kind, target, re.findall(r"\] +(\w+)[\w.]*\+0x", INTERRUPT.split(stack)[0]))
            for kind, target, stack in re.findall(
                r"\] (.*) to (0x\w+ of \d+ bytes).*\n((?:.*\] +[\w.]+\+0x.*\n)*)", report)]


def reads_flags_beside_bit_change(sides: list[Access]) -> bool:
    """A folio's node and zone share a word with its flags, and are read with a plain load."""
    kinds = {side.kind.replace("read-write", "write") for side in sides}
    return kinds == {"read", "write (marked)"} and all(
        PAGE_FLAGS.fullmatch(side.target) for side in sides)


def is_inherited(title: str, sides: list[Access]) -> bool:
    """Only a base that annotates those loads can tell them from any of ours."""
    return bool(INHERITED.match(title)) or (
        "annotated-flags" in bases.CURRENT.lacks and reads_flags_beside_bit_change(sides))


def our_races(ours: set[str], console: str) -> Iterator[str]:
    """Those with a function of ours on either stack, unless that side only does READ_ONCE()."""
    for report in console.split("BUG: KCSAN: ")[1:]:
        title, sides = report.splitlines()[0], accesses(report)
        if not is_inherited(title, sides) and any(
                ours & set(side.stack) and not (title.startswith("data-race") and
                                                side.kind.endswith("read (marked)"))
                for side in sides):
            yield title
