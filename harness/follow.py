"""make follow: move a base to a later release of its line.

The assembled tree holds the state. The tag "next" is the new release, and the series is rebased
onto it. Each run goes on from there, until nothing is left to resolve or to read.
"""

import difflib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import backports, bases, download, series, source, tree, twins
from .common import Failure, make, selected, step
from .series import git
from .tree import NEXT


def again() -> str:
    return f"run '{make('follow')}' again"


def import_next(origin: Path) -> None:
    with tempfile.TemporaryDirectory(dir=tree.PATCHED.parent) as scratch:
        fresh = Path(scratch, "linux")
        source.copy_kernel(origin, fresh)
        version = source.version_of(fresh)
        if bases.release(version) <= bases.release(source.VERSION):
            raise Failure(f"{origin} is Linux {version}, and the base is {source.VERSION} already")

        step("Importing it into git")
        env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_DIR": str(tree.PATCHED / ".git"),
               "GIT_WORK_TREE": str(fresh)}
        git(fresh, "add", "-Af", env=env)
        files = git(fresh, "write-tree", env=env).strip()

    git(tree.PATCHED, "config", "harness.next", str(origin))
    git(tree.PATCHED, "tag", NEXT,
        git(tree.PATCHED, "commit-tree", "-p", "base", "-m", f"Linux {version}", files).strip())


def rebase() -> None:
    hint = (f"Resolve that in {tree.PATCHED}, run 'git rebase --continue' there, and "
            f"{again()}. '{make('discard')}' gives up.")
    if any(tree.PATCHED.glob(".git/rebase-*")):
        raise Failure(f"the rebase is not finished:\n{tree.uncommitted()}{hint}")
    if git(tree.PATCHED, "rev-list", f"HEAD..{NEXT}"):
        try:
            git(tree.PATCHED, "rebase", "--empty=keep", "--onto", NEXT, "base")
        except Failure:
            subject = git(tree.PATCHED, "log", "-1", "--format=%s", "REBASE_HEAD").strip()
            names = git(tree.PATCHED, "diff", "--name-only", "--diff-filter=U").split()
            raise Failure(f"'{subject}' conflicts in {', '.join(names)}.\n{hint}") from None


def accepted(functions: Sequence[str]) -> list[str]:
    return selected(functions, "ACCEPT") if os.environ.get("ACCEPT", "").strip() else []


def review_twins() -> None:
    names = {row[1] for row in twins.rows()}
    with (series.files_at(tree.PATCHED, "base", names) as old,
          series.files_at(tree.PATCHED, NEXT, names) as new):
        read = accepted(list(dict.fromkeys(row[2] for row in twins.rows())))
        for row in twins.changed(new):
            if row[2] in read:
                twins.accept(row)

        changed = twins.changed(new)
        unread = list(dict.fromkeys((file, function) for _, file, function, _ in changed))
        for file, function in unread:
            options = [row[0] for row in changed if row[1:3] == [file, function]]
            print(f"=== {function}() in {file}, the original of {' and '.join(options)}")
            was, now = (twins.definition(files, file, function).splitlines()
                        for files in (old, new))
            print(*list(difflib.unified_diff(was, now, lineterm=""))[2:], "", sep="\n", flush=True)

    if unread:
        raise Failure(
            "the originals above have changed. Amend each twin that needs it in "
            f"{tree.PATCHED}. Then {again()} with those that you have read:\n"
            f"ACCEPT={','.join(function for _, function in unread)}")


def set_pin(section: str, **values: str) -> None:
    text = bases.PINS_FILE.read_text()
    for key, value in values.items():
        text = re.sub(rf"^(\[{re.escape(section)}\]\n(?:.+\n)*?{key} =).*", rf"\g<1> {value}", text,
                      flags=re.M)
    bases.PINS_FILE.write_text(text)


def pin_file(section: str, path: Path, **values: str) -> None:
    set_pin(section, **values, sha1=hashlib.sha1(path.read_bytes()).hexdigest(),
            sha256=download.sha256(path))
    if path.parent != download.DOWNLOADS.resolve():
        download.DOWNLOADS.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, download.DOWNLOADS)


def pin(origin: Path, version: str) -> None:
    """Only Debian's source package can be downloaded again, and 'apt-get source' leaves that."""
    base = bases.CURRENT
    set_pin(base.pin, version=version)
    debians = sorted(origin.parent.glob(f"linux_{version}-*.debian.tar.xz"))
    if origin.name != f"linux_{version}.orig.tar.xz" or not debians:
        step(f"Put Debian's package of {version} and its checksums in {bases.PINS_FILE}")
        return

    pin_file(base.pin, origin, tarball=origin.name,
             package_version=debians[-1].name.removeprefix("linux_").partition(".debian")[0])
    if base.debian_pin in bases.PINS:
        pin_file(base.debian_pin, debians[-1])
    git(tree.PATCHED, "config", "harness.origin", download.sha256(origin))


def main() -> None:
    # The tree is that of the old release, and not KERNEL=.
    origin = source.users_kernel()
    os.environ.pop("KERNEL", None)
    if not tree.is_following():
        if not origin:
            raise Failure("name the new release: make follow KERNEL=/path/to/its/tarball")
        tree.patched()
        tree.require_pinned()
        import_next(origin)

    rebase()
    review_twins()
    tree.require_saveable()

    version = git(tree.PATCHED, "log", "-1", "--format=%s", NEXT).split()[1]
    older = git(tree.PATCHED, "rev-parse", "base", "assembled").split()
    tree.store(NEXT)
    backports.save_older(tree.PATCHED, version, *older)
    pin(Path(tree.noted("next")), version)
    tree.move_base(version)
    step(f"The base {bases.CURRENT.name} is now Linux {version}. Run '{make('test')}'.")
