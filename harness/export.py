"""make patches: the series as they are posted."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import figures, fit, series, source, tree
from .common import BUILD, step
from .series import Patch, git


def every_patch() -> list[Patch]:
    """With their figures."""
    return tree.fitted(tree.patched(), "base", figures.filled_in(tree.patches())).patches


def touched_files(patches: Sequence[Patch]) -> str:
    """A commit of only these files of the stock kernel, which is far quicker to build on."""
    names = {name for patch in patches for name in series.by_file(patch.hunks)}
    with series.index_of(tree.patched(), "base", names) as index:
        files = git(tree.PATCHED, "write-tree", env=index).strip()
    return git(tree.PATCHED, "commit-tree", "-m", "base", files).strip()


def write(target: Path, parent: str, patches: Sequence[Patch], cover: series.Series,
          *options: str) -> None:
    git(tree.PATCHED, "format-patch", "--zero-commit", "--no-signature", "--cover-letter", *options,
        "--full-index", "-o", target, f"{parent}..{series.commit(tree.PATCHED, parent, patches)}")
    template = target / "0000-cover-letter.patch"
    text = template.read_text().replace("*** SUBJECT HERE ***", cover.subject)
    template.unlink()
    # Its date is the only thing in the series that depends on the clock.
    text = re.sub(r"^Date: .*\n", "", text, count=1, flags=re.M)
    (target / series.COVER).write_text(
        text.replace("*** BLURB HERE ***\n",
                     f"{figures.filled(cover.text)}\nThis is version {series.VERSION}.\n"))


def whole(target: Path, patches: Sequence[Patch]) -> Path:
    """Write all the patches in a row, for git am."""
    patches = series.part(patches, series.every())
    shutil.rmtree(target, ignore_errors=True)
    write(target, touched_files(patches), patches, series.cover(series.PATCHES / series.COVER))
    return target


def main(target: Path = BUILD / "patches") -> Path:
    """Also write each series in a folder, as it applies on only those that it needs."""
    patches = every_patch()
    whole(target, patches)
    stock, version = touched_files(patches), source.version_of(tree.PATCHED)
    present = series.present(patches)
    for one in present:
        # The guard's hashes are those of functions with all their hunks.
        needs = [other for other in present if other != one and (
            one.name == fit.GUARD or other in series.with_needs(one.needs))]
        listed = "".join(f"  {other.subject}\n" for other in needs)
        text = f"{one.text}\nThis series applies to Linux {version}" + (
            f" on top of these, in this order:\n\n{listed}" if needs else ", and needs no other.\n")
        # A third line of context could be one that another series adds.
        write(target / one.folder, series.commit(tree.PATCHED, stock, series.part(patches, needs)),
              series.part(patches, [one]), replace(one, text=text), f"-U{series.CONTEXT}")
    step(f"Wrote {len(list(target.glob('*.patch')))} patches to {target}, and the same as "
         f"{len(present)} series in its folders")
    return target
