"""Fit the series to a release that it has not met, by leaving out what is not surely right there.

Nothing is merged or guessed. A fast path whose original has changed stays off, so that the new
original runs. A patch that does not apply is left out, with all that may depend on it.
"""

import json
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import bases, series, source, twins
from .common import Failure, step
from .series import Patch, by_file

# No kernel is built from these, so a patch can do without its hunks in them.
NOT_BUILT = ("Documentation", "MAINTAINERS", "tools")
# The series that reads the record.
GUARD = "common-guard"

# A hunk that only adds to a list whose order does not matter, between its nearest lines.
LIST_ENTRY = r"(?:#include |\tselect ).*\n"
ADDS_TO_LIST = (rf"^@@ -(\d+),.*\n((?: .*\n)*)( .*\n(?:\+\n)*(?:\+{LIST_ENTRY})+(?:\+\n)* .*\n)"
                r"(?: .*\n)*(?=@@ |diff |\Z)")

RECORD_MESSAGE = f"""{series.RECORD}

These files are generated for one tree. They have the version of the
series, what was left out for this release, a hash of each function that
a fast path mirrors, as it now stands, and the symbols that hold its code.

This patch is not for posting.

Assisted-by: LLM
"""

GENERATED = """/* SPDX-License-Identifier: GPL-2.0-only */
/* Generated when the series was applied to this tree. */
"""
HEADER = GENERATED + """#define SERIES_VERSION "{version}"
#define SERIES_LEFT_OUT ""{left_out}
"""
TWIN = """#ifdef CONFIG_{0}
[MM_TWIN_{0}] = {{ "{0}", (const char *const[]) {{
{1}
}} }},
#endif
"""
# This has run before a live patch can be loaded.
BOOT_ONLY = "BATCHED_DEFERRED_INIT"


@dataclass
class Fit:
    patches: list[Patch] = field(default_factory=list)
    # What the release has cost, and what else is off, in a sentence each.
    losses: list[str] = field(default_factory=list)
    unwanted: list[str] = field(default_factory=list)

    @property
    def left_out(self) -> list[str]:
        return self.losses + self.unwanted


def is_strict() -> bool:
    value = os.environ.get("STRICT", "").strip().lower()
    if value not in ("", "0", "no", "1", "yes"):
        raise Failure(f"STRICT={value} is neither 0 nor 1")
    return value in ("1", "yes")


def files_read(patches: Sequence[Patch], base: bases.Base) -> set[str]:
    """All that fit() looks at."""
    return {"Makefile", *(name for patch in patches for name in by_file(patch.diff)),
            *(row[1] for row in twins.rows(base))}


def misfits(files: Path, patch: Patch) -> list[str]:
    """Apply the patch, or return the files that it does not fit."""
    with suppress(Failure):
        series.apply_to(files, patch.diff)
        return []

    names = []
    for name, diff in by_file(patch.diff).items():
        try:
            series.apply_to(files, diff, "--check")
        except Failure:
            names.append(name)
    return names


def with_less_context(hunks: str, names: Sequence[str]) -> str:
    """Upstream often adds an #include or a select near one of ours, which is no conflict."""
    def narrowed(hunk: re.Match[str]) -> str:
        if not re.search(f"^ {LIST_ENTRY}", hunk[3], re.M):
            return hunk[0]
        start, length = int(hunk[1]) + hunk[2].count("\n"), hunk[3].count("\n")
        return f"@@ -{start},2 +{start},{length} @@\n{hunk[3]}"

    return "".join(re.sub(ADDS_TO_LIST, narrowed, diff, flags=re.M) if name in names else diff
                   for name, diff in by_file(hunks).items())


def dependants(patch: Patch, later: Sequence[Patch]) -> list[Patch]:
    """The rest of its series, and the series that need that one."""
    folders = {one.folder for one in series.every()
               if patch.folder in {needed.folder for needed in series.with_needs([one.name])}}
    return [other for other in later if other.folder in folders]


def apply_what_fits(files: Path, patches: Sequence[Patch]) -> Fit:
    done, left, stale = Fit(), list(patches), set()
    while left:
        patch = left.pop(0)
        names = misfits(files, patch)
        if not names:
            done.patches.append(patch)
        elif (hunks := with_less_context(patch.hunks, names)) != patch.hunks:
            left.insert(0, replace(patch, hunks=hunks))
        elif all(name.startswith(NOT_BUILT) and name not in patch.adds for name in names):
            stale.update(names)
            left.insert(0, replace(patch, hunks="".join(
                diff for name, diff in by_file(patch.hunks).items() if name not in names)))
        else:
            lost = dependants(patch, left)
            left = [other for other in left if other not in lost]
            where = ", ".join(dict.fromkeys(other.series_name for other in lost))
            done.losses.append(
                f"'{patch.subject}' of {patch.series_name} is left out: it does not fit "
                f"{', '.join(names)}." + f" So are the later patches of {where}." * bool(lost))

    if stale:
        done.losses.append(f"Our text is missing from {', '.join(sorted(stale))}: it does not fit.")
    return done


def requirements(patches: Iterable[Patch]) -> dict[str, list[str]]:
    """Each option that these patches let a user choose, and the words in its "depends on"."""
    entries = re.findall(r"^\+config (\w+)\n(\+\tbool \".*\n(?:\+\t.*\n)*)",
                         "".join(patch.hunks for patch in patches), re.M)
    return {name: re.findall(r"\w+", " ".join(re.findall(r"\tdepends on (.*)", text)))
            for name, text in entries if "KUNIT" not in name}


def why_off(changed: Sequence[Sequence[str]], patches: Sequence[Patch]) -> dict[str, str]:
    """For each option that has to stay off."""
    functions = defaultdict(list)
    for option, _, function, _ in changed:
        functions[option].append(f"{function}()")

    off = {}
    for option, needs in requirements(patches).items():
        if option in functions:
            off[option] = f"upstream has changed {', '.join(functions[option])}"
        elif missing := [name for name in needs if name in off]:
            off[option] = f"it needs {missing[0]}"
    return off


def marked_broken(files: Path, names: Iterable[str], options: Iterable[str]) -> str:
    """Hunks after which no config can have these options."""
    entry = rf"^config (?:{'|'.join(options)})\n\tbool .*\n"
    texts = {name: (files / name).read_text() for name in names if Path(name).name == "Kconfig"}
    return "".join(
        series.file_diff(name, text, re.sub(entry, r"\g<0>\tdepends on BROKEN\n", text, flags=re.M))
        for name, text in texts.items())


def originals(files: Path, patches: Sequence[Patch], base: bases.Base) -> str:
    """The rows of the table in livepatch.c. An option goes off with any that it needs,
    which all come before it."""
    symbols, text = twins.symbols(files, base), GENERATED
    for option, needs in requirements(patches).items():
        if option in symbols and option != BOOT_ONLY:
            symbols[option].update(*(symbols.get(name, ()) for name in needs))
            names = ", ".join([*map(json.dumps, sorted(symbols[option])), "NULL"])
            text += TWIN.format(option, textwrap.indent(textwrap.fill(names, 92), "\t"))
    return text


def add_record(files: Path, done: Fit, off: Iterable[str], base: bases.Base) -> None:
    readers = [patch for patch in done.patches if patch.series_name == GUARD]
    if not readers:
        return

    touched = dict.fromkeys(name for patch in done.patches for name in by_file(patch.hunks))
    lines = "".join(" \\\n\t" + json.dumps(f"{line}\n") for line in done.left_out)
    record = Patch(readers[0].folder, "00-record.patch", RECORD_MESSAGE, {
        "localversion-padata": f"-padata{series.VERSION}\n",
        "mm/parallel/fitted.h": HEADER.format(version=series.VERSION, left_out=lines),
        "mm/parallel/originals.h": originals(files, done.patches, base),
        "scripts/check-twins.txt": "# SPDX-License-Identifier: GPL-2.0-only\n"
                                   + twins.as_text(twins.found_in(files, base)),
    }, marked_broken(files, touched, off))
    series.apply_to(files, record.diff)
    done.patches.insert(done.patches.index(readers[0]), record)


def fit(files: Path, patches: Sequence[Patch], base: bases.Base = bases.CURRENT,
        strict: bool = False) -> Fit:
    """Patch a scratch copy of a stock kernel, which needs to have only files_read()."""
    changed, unwanted = twins.changed(files, base), twins.unwanted()
    done = apply_what_fits(files, patches)
    off = why_off([row for row in changed if row[0] not in unwanted], done.patches)
    done.losses += [f"{option} is off: {why}." for option, why in off.items()]
    done.unwanted = [f"{option} is off: WITHOUT= asked for that." for option in unwanted]

    if done.losses and (strict or is_strict()):
        raise Failure("\n    ".join([
            f"not all of the series fits this Linux {source.version_of(files)}:", *done.losses]))
    add_record(files, done, [*off, *unwanted], base)
    return done


def report(left_out: Sequence[str]) -> None:
    if left_out:
        step("\n    ".join(["This kernel runs upstream's code in place of some of the series:",
                            *left_out]))
