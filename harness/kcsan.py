"""Tell which of KCSAN's reports are ours. Stock has many of its own."""

import re
from collections.abc import Iterator

from . import tree

# Races that stock has too, as patterns for their titles.
INHERITED = re.compile("data-race in (" + "|".join([
    # Reclaim reads folio->mapping under RCU alone, which page_cache_delete() clears likewise.
    "__shmem_truncate_batched / folio_mapping$",
    # The node is read from the flags of a locked folio, in which a waiter sets its bit.
    "(__)?lruvec_stat_mod_folio / shmem_get_folio_gfp",
    # The same as a folio is deactivated, while any unmap or GUP sets its referenced bit.
    "folio_mark_accessed / lru_gen_clear_refs$",
    "folio_batch_move_lru / folio_mark_accessed$",
    # Any wake-up: the scheduler asks if its timer runs, and a sequence count makes it ask again.
    "__hrtimer_run_queues / hrtimer_active$",
    # Any two tasks that map a large folio: one reads the word in which the other waits for a bit.
    "__folio_large_mapcount_sanity_checks / ",
    # With PREEMPT_RT, any contended spinlock: its owner is cleared with a plain store.
    "rt_mutex_slowunlock / rt",
]) + ")")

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


def our_races(ours: set[str], console: str) -> Iterator[str]:
    """Those with a function of ours on either stack, unless that side only does READ_ONCE()."""
    for report in console.split("BUG: KCSAN: ")[1:]:
        title = report.splitlines()[0]
        if not INHERITED.match(title) and any(
                ours & set(stack) and not (title.startswith("data-race") and
                                           kind.endswith("read (marked)"))
                for kind, stack in accesses(report)):
            yield title
