"""The patches as they are stored in patches/, and as git commits.

Each folder is a series. A stored patch is what git format-patch writes, except that it does
not repeat our own files: an "Adds:" line stands for each one that it brings.
"""

import difflib
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .common import ROOT, Failure, output

VERSION = (ROOT / "VERSION").read_text().strip()
PATCHES = ROOT / "patches"
COVER = "cover-letter.txt"
# The stack of series that every other needs, and that is always applied.
COMMON = "common"
# Of our files, only these come piece by piece. They exist as hunks alone.
LISTS = ("Kconfig", "Makefile")

# In the assembled tree, an empty commit with this subject and a folder's name starts a series.
DIVIDER = "series: "
# The subject of the one commit that is generated for each tree, and never stored.
RECORD = "padata: record how the series was fitted to this tree"

# Fixed, so that the same inputs give the same commits.
AUTHOR = {
    "GIT_AUTHOR_NAME": "Parallelmemory maintainers",
    "GIT_AUTHOR_EMAIL": "maintainers@users.noreply.parallelmemory.example",
    "GIT_AUTHOR_DATE": "2026-12-25T00:00:00+0000",
}
COMMITTER = {key.replace("AUTHOR", "COMMITTER"): value for key, value in AUTHOR.items()}
# The outermost line of a hunk's context can differ with the release and the other series.
CONTEXT = 2
APPLY = ("apply", f"-C{CONTEXT}", "--whitespace=nowarn")
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


def git(tree: Path, *args: str | Path, stdin: str = "",
        env: Mapping[str, str] | None = None) -> str:
    """Run git in one of our own trees, unaffected by the user's settings."""
    return output(["git", *args], cwd=tree, stdin=stdin,
                  env={**NO_USER_CONFIG, **AUTHOR, **COMMITTER, **(env or {})})


def apply_to(files: Path, diff: str, *options: str) -> None:
    """All of it or nothing. Inside a repository, git would take the paths to be that one's."""
    git(files, *APPLY, "--allow-empty", *options, stdin=diff, env={"GIT_DIR": "/dev/null"})


@contextmanager
def index_of(tree: Path, rev: str, names: Iterable[str]) -> Iterator[dict[str, str]]:
    """The environment for a scratch index, with those of these files that a commit has."""
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(tree, "update-index", "--index-info", env=index,
            stdin=git(tree, "ls-tree", rev, "--", *names))
        yield index


@contextmanager
def files_at(tree: Path, rev: str, names: Iterable[str]) -> Iterator[Path]:
    """A scratch copy of those files, and of the Makefile."""
    with index_of(tree, rev, ["Makefile", *names]) as index, tempfile.TemporaryDirectory() as copy:
        files = Path(copy)
        git(tree, "checkout-index", "-a", f"--prefix={files}/", env=index)
        yield files


@dataclass
class Patch:
    folder: str
    name: str
    message: str
    # The text of each of our files that it brings.
    adds: dict[str, str]
    hunks: str

    @classmethod
    def load(cls, path: Path) -> "Patch":
        head, body = split(path)
        subject, _, text = head.partition("Subject: [PATCH] ")[2].partition("\n")
        if not subject:
            raise Failure(f"{path} has no 'Subject: [PATCH]' line")
        return cls(path.parent.name, path.name, f"{subject}\n{text}\n", added(path, body, ROOT),
                   "".join(by_file(body).values()))

    @property
    def diff(self) -> str:
        return self.hunks + "".join(file_diff(name, None, text) for name, text in self.adds.items())

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def series_name(self) -> str:
        return self.folder.partition("-")[2]

    @property
    def path(self) -> Path:
        return PATCHES / self.folder / self.name

    def save(self) -> None:
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_text("".join([
            "From: {GIT_AUTHOR_NAME} <{GIT_AUTHOR_EMAIL}>\n".format(**AUTHOR),
            f"Subject: [PATCH] {self.message}---\n", *(f"Adds: {name}\n" for name in self.adds),
            self.hunks and f"\n{self.hunks}"]))


def split(path: Path) -> tuple[str, str]:
    """What comes before a stored patch's "---" line, and what follows it."""
    head, line, body = f"\n{path.read_text()}".partition("\n---\n")
    if not line:
        raise Failure(f"{path} has no '---' line after its message")
    return head.strip(), body


def added(path: Path, body: str, folder: Path) -> dict[str, str]:
    names = re.findall(r"^Adds: (.*)", body, re.M)
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise Failure(f"{path} adds {missing[0]}, which does not exist")
    return {name: (folder / name).read_text() for name in names}


def by_file(diff: str) -> dict[str, str]:
    """A backport can have several parts for one file, which apply one after the other."""
    found: dict[str, str] = {}
    for one in re.finditer(r"^diff --git a/(\S+) .*?(?=^diff --git |\Z)", diff, re.M | re.S):
        found[one[1]] = found.get(one[1], "") + one[0]
    return found


def file_diff(name: str, before: str | None, after: str) -> str:
    def lines(text: str) -> list[str]:
        """Each ends with a newline, even a last one that had none."""
        return [f"{line}\n" for line in re.findall(r"^(?!\Z).*", text, re.M)]

    header = f"diff --git a/{name} b/{name}\n"
    if before is None:
        header += f"new file mode 100{755 if after.startswith('#!') else 644}\n"
    return "" if before == after else header + "".join(difflib.unified_diff(
        lines(before or ""), lines(after), "/dev/null" if before is None else f"a/{name}",
        f"b/{name}", n=CONTEXT))


def load() -> list[Patch]:
    """As they are for the newest base."""
    return [Patch.load(path) for path in sorted(PATCHES.glob("*/*.patch"))]


def our_files() -> list[str]:
    return [name for patch in load() for name in patch.adds]


@dataclass(frozen=True)
class Series:
    """Its folder is named NUMBER-STACK-TOPIC."""

    folder: str
    subject: str
    needs: list[str]
    text: str

    @property
    def name(self) -> str:
        return self.folder.partition("-")[2]

    @property
    def words(self) -> list[str]:
        """SERIES= takes its name, its stack or its topic."""
        return [self.name, *self.name.split("-", 1)]


def cover(path: Path) -> Series:
    """A cover letter is its subject, perhaps a "Needs:" line, an empty line and its text."""
    head, _, text = path.read_text().partition("\n\n")
    if not text:
        raise Failure(f"{path} has no empty line between its subject and its text")
    subject, _, needs = head.partition("\nNeeds:")
    return Series(path.parent.name, subject, needs.split(), text)


def every() -> list[Series]:
    """In the order in which they apply."""
    found: list[Series] = []
    for folder in sorted({path.parent for path in PATCHES.glob("*/*")}):
        if not (folder / COVER).exists() or not any(folder.glob("*.patch")):
            raise Failure(f"{folder} must have both patches and a {COVER}")
        one = cover(folder / COVER)
        if unknown := set(one.needs) - {other.name for other in found}:
            raise Failure(f"{folder / COVER} needs {unknown.pop()}, which is not an earlier series")
        one.needs.extend(other.name for other in found if COMMON in other.words)
        found.append(one)
    return found


def with_needs(words: Sequence[str]) -> list[Series]:
    """The series that these words stand for, and those that they need."""
    wanted = set(words)
    for one in reversed(every()):
        if wanted.intersection(one.words):
            wanted.update(one.needs)
    return [one for one in every() if wanted.intersection(one.words)]


def part(patches: Sequence[Patch], some: Sequence[Series]) -> list[Patch]:
    """The patches of these series, but for those that a backport leaves out."""
    return [patch for patch in patches if patch.folder in {one.folder for one in some}
            and (patch.hunks or patch.adds)]


def present(patches: Sequence[Patch]) -> list[Series]:
    """An older base may go without a whole series."""
    return [one for one in every() if part(patches, [one])]


def commit(tree: Path, parent: str, patches: Sequence[Patch],
           committer: Mapping[str, str] = COMMITTER, dividers: bool = False) -> str:
    """Commit these on parent, touching no file or branch. Returns the last commit."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index", **AUTHOR, **committer}

        def run(*args: str, stdin: str = "") -> str:
            return output(["git", *args], cwd=tree, stdin=stdin, env=env).strip()

        def add(message: str) -> str:
            return run("commit-tree", "--no-gpg-sign", "-p", parent, run("write-tree"),
                       stdin=message)

        run("read-tree", parent)
        for previous, patch in zip([None, *patches], patches):
            if dividers and not (previous and previous.folder == patch.folder):
                parent = add(f"{DIVIDER}{patch.folder}\n")
            try:
                run(*APPLY, "--allow-empty", "--cached", stdin=patch.diff)
            except Failure as failure:
                raise Failure(f"'{patch.subject}' does not fit {tree}:\n{failure}") from None
            parent = add(patch.message)
    return parent


def commits(tree: Path, base: str = "base", tip: str = "HEAD") -> dict[str, list[str]]:
    """Those of the assembled tree, by folder."""
    found: dict[str, list[str]] = {}
    for line in git(tree, "log", "--reverse", "--format=%H %s", f"{base}..{tip}").splitlines():
        rev, _, subject = line.partition(" ")
        if subject == RECORD:
            continue
        if folder := re.fullmatch(rf"{DIVIDER}(\d+-[\w-]+)", subject):
            if git(tree, "diff", "--name-only", f"{rev}^", rev):
                raise Failure(f"'{subject}' only starts a series, and must be an empty commit")
            if found and folder[1] <= max(found):
                raise Failure(f"'{subject}' must come before the series {max(found)}, and once")
            found[folder[1]] = []
        elif found:
            found[list(found)[-1]].append(rev)
        else:
            raise Failure(f"{rev[:12]} comes before the first '{DIVIDER}N-name' commit")
    return found


def from_commits(tree: Path, base: str = "base", tip: str = "HEAD") -> list[Patch]:
    """The commits of the assembled tree, in the form in which they are stored."""
    def changed(kind: str, *revs: str) -> list[str]:
        return git(tree, "diff", "--no-renames", "--name-only", f"--diff-filter={kind}",
                   *revs).splitlines()

    def stored(folder: str, number: int, rev: str) -> Patch:
        slug, message = git(tree, "log", "-1", "--format=%f%n%B", rev).split("\n", 1)
        if re.search(r"^---(\s|$)", message, re.M):
            raise Failure(f"the message of {rev[:12]} has a '---' line, which would cut it short")
        adds = changed("A", f"{rev}^", rev)
        if gone := set(adds) - ours:
            raise Failure(f"{rev[:12]} adds {gone.pop()}, which a later commit renames or deletes; "
                          "give it its final name from the start")
        whole = {name: git(tree, "show", f"{rev}:{name}") for name in adds if name not in pieced}
        names = [name for name in changed("AMD", f"{rev}^", rev) if name not in whole]
        hunks = git(tree, "diff", f"{rev}^", rev, "--", *names) if names else ""
        return Patch(folder, f"{number:02}-{slug.lower()[:52].rstrip('-.')}.patch",
                     message.rstrip("\n") + "\n", whole,
                     re.sub(r"^index \w+\.\.\w+.*\n", "", hunks, flags=re.M))

    ours = set(changed("A", base, tip))
    pieced = ours.intersection(git(tree, "log", "--no-renames", "--name-only", "--format=",
                                   "--diff-filter=M", f"{base}..{tip}").splitlines())
    if late := sorted(name for name in pieced if Path(name).name not in LISTS):
        raise Failure(f"{late[0]} is changed after the commit that adds it, which must bring it "
                      "whole. Fold the change in with 'git commit --fixup' and "
                      "'git rebase --autosquash base'.")
    return [stored(folder, number, rev) for folder, revs in commits(tree, base, tip).items()
            for number, rev in enumerate(revs, 1)]


def save(patches: Sequence[Patch]) -> None:
    for old in PATCHES.glob("*/*.patch"):
        old.unlink()
    for patch in patches:
        patch.save()
