"""Apply the series to a user's tree: all of it, or nothing."""

from pathlib import Path

from . import series, source
from .common import Failure, output, step


def apply_as_commits(tree: Path) -> None:
    try:
        output(["git", "var", "GIT_COMMITTER_IDENT"], cwd=tree)
        committer = {}
    except Failure:
        committer = series.COMMITTER
    tip = series.commit(tree, "HEAD", committer)
    try:
        output(["git", "merge", "--ff-only", "--no-autostash", "--no-verify-signatures", tip],
               cwd=tree)
    except Failure as failure:
        raise Failure(f"git will not update {tree}:\n{failure}") from None


def apply_as_files(tree: Path) -> None:
    diff = "".join(patch.complete_diff() for patch in series.load())
    try:
        # Inside some other repository, git would take the paths to be that one's.
        series.git(tree, *series.APPLY, stdin=diff, env={"GIT_DIR": "/dev/null"})
    except Failure as failure:
        raise Failure(f"the series does not fit {tree}:\n{failure}") from None


def main() -> None:
    tree = source.users_kernel()
    if not tree:
        raise Failure("name the tree to patch: make apply KERNEL=/path/to/linux")
    if not tree.is_dir():
        raise Failure(f"{tree} is not a directory; if it is a tarball, unpack it first")

    try:
        source.check_unpatched_base(tree, tree)
        if (tree / ".git").exists():
            apply_as_commits(tree)
        else:
            apply_as_files(tree)
    except Failure as failure:
        raise Failure(f"{failure}\nThe tree was left as it was.") from None

    step(f"Applied {len(series.load())} patches to {tree}")
    step("To turn the features on, configure it as usual and then run: make padata.config")
