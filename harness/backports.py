"""The series for an older base: that for the next newer one, and what backports/ has for it.

docs/developing.md describes the folder.
"""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from . import bases, series
from .common import ROOT, Failure
from .series import Patch, by_file, git

BACKPORTS = ROOT / "backports"
HUNK = r"^@@ .*\n(?:[-+ \\].*\n)*"
# Starts what a patch needs only for the releases before that one.
BEFORE = r"^Before (\d+\.\d+\.\d+):\n"


def folder(base: bases.Base) -> Path:
    return BACKPORTS / base.name


def chain(base: bases.Base) -> list[bases.Base]:
    """The bases whose folders apply to this one, from the newer to the older."""
    return bases.OLDER[:bases.ALL.index(base)]


def patch_path(base: bases.Base, patch: Patch) -> Path:
    """Without the numbers, which change when a patch is inserted."""
    return folder(base) / "patches" / patch.name.partition("-")[2]


def read(path: Path) -> tuple[str, str, dict[str, str]]:
    """The message that says how the patch differs, what differs, and what does before a release."""
    note, body = series.split(path) if path.exists() else ("", "")
    body, *rest = re.split(BEFORE, body, flags=re.M)
    return note, body, dict(zip(rest[::2], rest[1::2]))


def write(path: Path, note: str, body: str, before: dict[str, str]) -> None:
    body += "".join(f"Before {version}:\n{before[version]}"
                    for version in sorted(before, key=bases.release, reverse=True))
    if body:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{note}\n---\n{body}".lstrip())
    else:
        path.unlink(missing_ok=True)


def applied(diff: str, name: str, text: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        series.apply_to(Path(scratch), diff)
        return file.read_text()


def first_change(hunk: str) -> str:
    """A hunk goes by this line of it."""
    return " ".join(max(re.findall(r"^[-+].*", hunk, re.M), key=lambda line: len(line) > 3).split())


def without(diff: str, changes: Sequence[str]) -> str:
    """One file's diff, less the hunks that go by these lines."""
    left = re.sub(HUNK, lambda hunk: "" if first_change(hunk[0]) in changes else hunk[0], diff,
                  flags=re.M)
    return "".join(part for part in re.split(r"^(?=diff --git )", left, flags=re.M)
                   if "\n@@ " in part)


def edit(patch: Patch, base: bases.Base, body: str) -> None:
    path = patch_path(base, patch)
    hunks = by_file(patch.hunks)
    for name, change in re.findall(r"^Without: (\S+) ?(.*)", body, re.M):
        left = without(hunks.get(name, ""), [change]) if change else ""
        if left == hunks.get(name, "") and patch.adds.pop(name, None) is None:
            raise Failure(f"{path} leaves out what the patch does not have: {name} {change}")
        hunks[name] = left

    patch.adds |= series.added(path, body, folder(base))
    for name, diff in by_file(body).items():
        if name not in patch.adds:
            hunks[name] = hunks.get(name, "") + diff
            continue
        try:
            patch.adds[name] = applied(diff, name, patch.adds[name])
        except Failure as failure:
            raise Failure(f"{path} no longer fits {name}:\n{failure}") from None
    patch.hunks = "".join(hunks.values())


def adapt(patch: Patch, base: bases.Base) -> None:
    note, body, _ = read(patch_path(base, patch))
    patch.adds |= {name: (folder(base) / name).read_text() for name in patch.adds
                   if (folder(base) / name).exists()}
    edit(patch, base, body)

    # Where the stable trees have theirs: before the trailers.
    if note:
        text, _, trailers = patch.message.rpartition("\n\n")
        note = f"[ {base.name}:\n{note} ]".replace("\n", "\n  ")
        patch.message = f"{text}\n\n{note}\n\n{trailers}"


def load(base: bases.Base = bases.CURRENT, version: str = "") -> list[Patch]:
    """For one release of a base, or for the latest."""
    patches = series.load()
    for older in chain(base):
        if unused := set(folder(older).glob("patches/*")) - {
                patch_path(older, patch) for patch in patches}:
            raise Failure(f"{min(unused)} is for no patch of the series; rename or delete it")
        for patch in patches:
            adapt(patch, older)

    for patch in patches if version else ():
        for first, body in read(patch_path(base, patch))[2].items():
            if bases.release(version) < bases.release(first):
                edit(patch, base, body)
    return patches


def refit(tree: Path, rev: str, name: str, theirs: str) -> tuple[list[str], str]:
    """The hunks of the newer base that do not help a commit, and what it does beyond the rest."""
    before, after = (git(tree, "show", f"{at}:{name}") for at in (f"{rev}^", rev))

    def beyond(left_out: Sequence[str]) -> str:
        return series.file_diff(name, applied(without(theirs, left_out), name, before), after)

    changes = list(dict.fromkeys(map(first_change, re.findall(HUNK, theirs, re.M))))
    with suppress(Failure):
        if not beyond([]):
            return [], ""

    useless = changes
    for change in changes:
        fewer = [one for one in useless if one != change]
        with suppress(Failure):
            useless = min(useless, fewer, key=lambda left_out: len(beyond(left_out)))
    whole = useless and useless == changes
    return [name] if whole else [f"{name} {change}" for change in useless], beyond(useless)


def differences(tree: Path, rev: str, newer: Patch, patch: Patch, whole: Sequence[str]) -> str:
    """What a commit has to store, as the newer base's patch would not give the same."""
    theirs, ours = by_file(newer.hunks), by_file(patch.hunks)
    refitted = [refit(tree, rev, name, theirs.get(name, "")) for name in ours
                if ours[name] != theirs.get(name)]
    return "".join([
        *(f"Adds: {name}\n" for name in whole if name not in newer.adds),
        *(f"Without: {name}\n" for name in theirs | newer.adds if name not in ours | patch.adds),
        *(f"Without: {hunk}\n" for useless, _ in refitted for hunk in useless),
        *(diff for _, diff in refitted),
        *(series.file_diff(name, newer.adds[name], text) for name, text in patch.adds.items()
          if name not in whole)])


def revs(tree: Path, *span: str) -> list[str]:
    return [rev for some in series.commits(tree, *span).values() for rev in some]


def save(tree: Path, base: bases.Base, stock: str = "base") -> None:
    """Store how the commits of an assembled tree differ from those of the next newer base."""
    newer, saved = load(bases.ALL[bases.ALL.index(base) - 1]), series.from_commits(tree, stock)
    if [one.path for one in newer] != [one.path for one in saved]:
        raise Failure("a backport has the same commits as the newest base; "
                      f"add, move or rename those with BASE={bases.NEWEST.name}")

    for rev, theirs, ours in zip(revs(tree, stock), newer, saved):
        whole = [name for name in ours.adds
                 if name not in theirs.adds or (folder(base) / name).exists()]
        for name in whole:
            (folder(base) / name).parent.mkdir(parents=True, exist_ok=True)
            (folder(base) / name).write_text(ours.adds[name])
        note, _, before = read(path := patch_path(base, ours))
        write(path, note, differences(tree, rev, theirs, ours, whole), before)


def save_older(tree: Path, version: str, *span: str) -> None:
    """The series is now for this release. Let those before it keep the commits in the span."""
    latest = {patch.path: patch for patch in load()}
    for rev, ours in zip(revs(tree, *span), series.from_commits(tree, *span)):
        note, body, before = read(path := patch_path(bases.CURRENT, ours))
        if ours.path in latest and (old := differences(tree, rev, latest[ours.path], ours, [])):
            write(path, note, body, before | {version: old})
