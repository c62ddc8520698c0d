"""Apply series to a user's tree: all that were asked for, or nothing."""

import re
from collections.abc import Sequence
from pathlib import Path

from . import bases, export, series, source, twins
from .common import Failure, output, selected, step


def apply_as_commits(tree: Path, patches: Sequence[series.Patch]) -> None:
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


def apply_as_files(tree: Path, patches: Sequence[series.Patch]) -> None:
    try:
        # Inside some other repository, git would take the paths to be that one's.
        series.git(tree, *series.APPLY, stdin="".join(patch.diff for patch in patches),
                   env={"GIT_DIR": "/dev/null"})
    except Failure as failure:
        raise Failure(f"the series does not fit {tree}:\n{failure}") from None


def missing_patches(tree: Path, base: bases.Base) -> list[series.Patch]:
    """Those that SERIES= asks for or needs, less the series that the tree has."""
    patches = export.patches_for(base)
    words = {word for one in series.every() for word in one.words}
    there = {patch.folder for patch in patches
             if any((tree / name).exists() for name in patch.adds)}
    chosen = series.with_needs([series.COMMON, *selected(sorted(words), "SERIES")])
    return series.part(patches, [one for one in chosen if one.folder not in there])


def main() -> None:
    tree = source.users_kernel()
    if not tree:
        raise Failure("name the tree to patch: make apply KERNEL=/path/to/linux")
    if not tree.is_dir():
        raise Failure(f"{tree} is not a directory; if it is a tarball, unpack it first")

    try:
        if bases.asked_for():
            source.check_base(tree, tree)
        base = source.base_of(tree, tree)
        patches = missing_patches(tree, base)
        if not patches:
            raise Failure(f"{tree} is already patched with this series")
        twins.check(tree, [name for patch in patches
                           for name in re.findall(r"^\+config (\w+)", patch.diff, re.M)], base)
        (apply_as_commits if (tree / ".git").exists() else apply_as_files)(tree, patches)
    except Failure as failure:
        raise Failure(f"{failure}\nThe tree was left as it was.") from None

    names = dict.fromkeys(patch.folder.partition("-")[2] for patch in patches)
    step(f"Applied {len(patches)} patches to {tree}: {', '.join(names)}")
    step("To turn the features on, configure it as usual and then run: make padata.config")
    for name in twins.left_out():
        step(f"Before you build it, run: scripts/config -d {name}")
