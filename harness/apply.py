"""Put the series on a user's tree, upgrade it there, or take it off: all of that, or nothing."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import backports, bases, figures, fit, series, source
from .common import Failure, output, selected, step
from .series import Patch, by_file, git

# A tree without git keeps here the diff that was applied to it.
APPLIED = ".padata-applied"
TAKE_OFF = "padata: take the series off"


def has_git(tree: Path) -> bool:
    return (tree / ".git").exists()


def applied_diffs(tree: Path) -> list[str]:
    """Whichever version of the series the tree has, from its last change to its first."""
    if not has_git(tree):
        return [(tree / APPLIED).read_text()] if (tree / APPLIED).exists() else []

    ours = output(["git", "log", "--topo-order", "--no-merges", "--no-show-signature",
                   "--format=%H %s", "-F", f"--author={series.AUTHOR['GIT_AUTHOR_EMAIL']}"],
                  cwd=tree).splitlines()
    return [output(["git", "diff-tree", "-p", "--no-commit-id", line.split()[0]], cwd=tree)
            for line in itertools.takewhile(lambda line: not line.endswith(TAKE_OFF), ours)]


def snapshot(files: Path) -> str:
    git(files, "add", "-Af")
    return git(files, "write-tree").strip()


@contextmanager
def without_series(tree: Path, names: set[str]) -> Iterator[tuple[Path, str]]:
    """A copy of these files and of all that are patched, with the series off; and how it was."""
    diffs = applied_diffs(tree)
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch)
        for name in names.union(*map(by_file, diffs)):
            if (tree / name).is_file():
                (files / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(tree / name, files / name)
        git(files, "init", "-q")
        before = snapshot(files)

        try:
            for diff in diffs:
                series.apply_to(files, diff, "--reverse")
        except Failure as failure:
            raise Failure(f"the series cannot come off {tree}, as its lines have been changed "
                          f"there since. Undo that, or start from a stock tree:\n{failure}"
                          ) from None
        if any((files / name).exists() for name in series.our_files()):
            raise Failure(f"{tree} is already patched with this series, but has no record of "
                          "how. Start from a stock tree.")
        yield files, before


def commit(tree: Path, patches: Sequence[Patch]) -> None:
    try:
        output(["git", "var", "GIT_COMMITTER_IDENT"], cwd=tree)
        committer = {}
    except Failure:
        committer = series.COMMITTER
    tip = series.commit(tree, "HEAD", patches, committer)
    try:
        output(["git", "merge", "--ff-only", "--no-autostash", "--no-verify-signatures", tip],
               cwd=tree)
    except Failure as failure:
        raise Failure(f"git will not update {tree}:\n{failure}") from None


def update(tree: Path, files: Path, before: str, stock: str, patches: Sequence[Patch]) -> None:
    """Make the tree like its copy, which has gone from before to stock and then got patches."""
    def diff(old: str, new: str) -> str:
        return git(files, "diff", "--no-renames", old, new)

    after = snapshot(files)
    if after == before:
        raise Failure(f"{tree} is already patched with this series" if patches else
                      f"{tree} has nothing of the series")
    if has_git(tree):
        take_off = Patch("", "", f"{TAKE_OFF}\n\nAssisted-by: LLM\n", {}, diff(before, stock))
        commit(tree, [patch for patch in (take_off, *patches) if patch.diff])
        return

    series.apply_to(tree, diff(before, after))
    if patches:
        (tree / APPLIED).write_text(diff(stock, after))
    else:
        (tree / APPLIED).unlink()


def wanted_patches(tree: Path) -> list[Patch]:
    """Those that SERIES= asks for or needs, and the series that the tree has already."""
    patches = figures.filled_in(backports.load(version=source.version_of(tree)))
    words = {word for one in series.present(patches) for word in one.words}
    there = [patch.series_name for patch in patches
             if any((tree / name).exists() for name in patch.adds)]
    return series.part(patches, series.with_needs(
        [series.COMMON, *there, *selected(sorted(words), "SERIES")]))


@contextmanager
def users_tree(target: str) -> Iterator[Path]:
    tree = source.users_kernel()
    if not tree:
        raise Failure(f"name the tree: make {target} KERNEL=/path/to/linux")
    if not tree.is_dir():
        raise Failure(f"{tree} is not a directory; if it is a tarball, unpack it first")
    try:
        yield tree
    except Failure as failure:
        raise Failure(f"{failure}\nThe tree was left as it was.") from None


def main() -> None:
    with users_tree("apply") as tree:
        source.check_base(tree, tree)
        patches = wanted_patches(tree)
        with without_series(tree, fit.files_read(patches, bases.CURRENT)) as (files, before):
            stock = snapshot(files)
            done = fit.fit(files, patches)
            if not done.patches:
                raise Failure("\n    ".join([f"none of the series fits {tree}:", *done.losses]))
            update(tree, files, before, stock, done.patches)

    names = dict.fromkeys(patch.series_name for patch in done.patches)
    step(f"Applied {len(done.patches)} patches of version {series.VERSION} to {tree}: "
         f"{', '.join(names)}")
    fit.report(done.left_out)
    step("To turn the features on, configure it as usual and then run: make padata.config")


def take_off() -> None:
    with users_tree("unapply") as tree, without_series(
            tree, set(series.our_files())) as (files, before):
        update(tree, files, before, snapshot(files), [])
    step(f"Took the series off {tree}")
