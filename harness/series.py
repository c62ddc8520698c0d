"""The series as it is stored in patches/, and as git commits.

A stored patch is a commit message, a line "---", one "Adds:" line for each of
our files that the commit adds, and its hunks in upstream files.
"""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .common import ROOT, Failure, output

PATCHES = ROOT / "patches"

# Fixed, so that the same inputs give the same commits.
AUTHOR = {
    "GIT_AUTHOR_NAME": "Parallelmemory maintainers",
    "GIT_AUTHOR_EMAIL": "maintainers@users.noreply.parallelmemory.example",
    "GIT_AUTHOR_DATE": "2026-12-25T00:00:00+0000",
}
COMMITTER = {key.replace("AUTHOR", "COMMITTER"): value for key, value in AUTHOR.items()}
# An older release differs in the outermost line of context of a hunk.
APPLY = ("apply", "-C2", "--whitespace=nowarn")
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


def git(tree: Path, *args: str | Path, stdin: str = "",
        env: Mapping[str, str] | None = None) -> str:
    """Run git in one of our own trees, unaffected by the user's settings."""
    return output(["git", *args], cwd=tree, stdin=stdin,
                  env={**NO_USER_CONFIG, **AUTHOR, **COMMITTER, **(env or {})})


@dataclass(frozen=True)
class Patch:
    name: str
    message: str
    adds: tuple[str, ...]
    hunks: str

    @classmethod
    def load(cls, path: Path) -> "Patch":
        parts = re.fullmatch(r"(.*?\n)---\n((?:Adds: [^\n]+\n)*)\n*(.*)", path.read_text(), re.S)
        if not parts:
            raise Failure(f"{path} has no '---' line after its message")
        adds = tuple(line.removeprefix("Adds: ") for line in parts[2].splitlines())
        for name in adds:
            if not (ROOT / name).is_file():
                raise Failure(f"{path} adds {name}, which does not exist")
        return cls(path.name, parts[1], adds, parts[3])

    def stored(self) -> str:
        adds = "".join(f"Adds: {name}\n" for name in self.adds)
        return f"{self.message}---\n{adds}" + (f"\n{self.hunks}" if self.hunks else "")

    def complete_diff(self) -> str:
        """The hunks, and our files as new ones."""
        diff = self.hunks
        for name in self.adds:
            path = ROOT / name
            lines = path.read_text().removesuffix("\n").split("\n")
            mode = "100755" if path.stat().st_mode & 0o100 else "100644"
            diff += (f"diff --git a/{name} b/{name}\nnew file mode {mode}\n"
                     f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@\n"
                     + "".join(f"+{line}\n" for line in lines))
        return diff


def load() -> list[Patch]:
    return [Patch.load(path) for path in sorted(PATCHES.glob("*.diff"))]


def our_files() -> list[str]:
    return [name for patch in load() for name in patch.adds]


def commit(tree: Path, parent: str, committer: Mapping[str, str] = COMMITTER) -> str:
    """Commit the series on parent, touching no file or branch. Returns its tip."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index", **AUTHOR, **committer}

        def run(*args: str, stdin: str = "") -> str:
            return output(["git", *args], cwd=tree, stdin=stdin, env=env).strip()

        run("read-tree", parent)
        for patch in load():
            try:
                run(*APPLY, "--cached", stdin=patch.complete_diff())
            except Failure as failure:
                raise Failure(f"patches/{patch.name} does not fit {tree}:\n{failure}") from None
            parent = run("commit-tree", "--no-gpg-sign", "-p", parent, run("write-tree"),
                         stdin=patch.message)
    return parent


def from_commits(tree: Path, base: str) -> list[Patch]:
    """The commits from base to HEAD, in the form in which they are stored."""
    def changed(kind: str, *commits: str) -> list[str]:
        return git(tree, "diff", "--no-renames", "--name-only", f"--diff-filter={kind}",
                   *commits).splitlines()

    ours = set(changed("A", base, "HEAD"))
    patches = []
    for number, rev in enumerate(git(tree, "rev-list", "--reverse", f"{base}..HEAD").split(), 1):
        slug, message = git(tree, "log", "-1", "--format=%f%n%B", rev).split("\n", 1)
        if re.search(r"^---(\s|$)", message, re.M):
            raise Failure(f"the message of {rev[:12]} has a '---' line, which would cut it short")
        upstream = [name for name in changed("MD", f"{rev}^", rev) if name not in ours]
        hunks = git(tree, "diff", f"{rev}^", rev, "--", *upstream) if upstream else ""
        patches.append(Patch(
            name=f"{number:02}-{slug.lower()[:52].rstrip('-.')}.diff",
            message=message.rstrip("\n") + "\n",
            adds=tuple(name for name in changed("A", f"{rev}^", rev) if name in ours),
            hunks=re.sub(r"^index \w+\.\.\w+.*\n", "", hunks, flags=re.M)))
    return patches
