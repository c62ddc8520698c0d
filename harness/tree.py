"""The kernel trees in build/.

The patched tree is a git repository. The tag "base" is the stock kernel, and
the tag "assembled" is the series as this repository last had it. Any difference
from that is somebody's work, and is only ever saved or explicitly discarded.
"""

import functools
import hashlib
import re
import shutil
import tempfile
from pathlib import Path

from . import backports, bases, download, series, source, twins
from .common import BUILD, ROOT, Failure, make, output, step
from .series import git

PATCHED = BUILD / "patched/linux"
STOCK = BUILD / "stock/linux"
COMMITS = BUILD / "commits/linux"
DEBIAN = BUILD / "on-debian/linux"


def fingerprint() -> str:
    text = "".join(patch.folder + patch.message + patch.diff for patch in backports.load())
    return hashlib.sha256(text.encode()).hexdigest()


def noted(key: str) -> str:
    return git(PATCHED, "config", "--default", "", f"harness.{key}").strip()


def assemble() -> None:
    """Rewrites only the files that differ."""
    git(PATCHED, "reset", "-q", "--keep",
        series.commit(PATCHED, "base", backports.load(), dividers=True))
    git(PATCHED, "tag", "-f", "assembled")
    git(PATCHED, "config", "harness.fingerprint", fingerprint())


def uncommitted() -> str:
    return git(PATCHED, "status", "--short")


def refuse_unsaved_work() -> None:
    head, assembled = git(PATCHED, "rev-parse", "HEAD", "assembled").split()
    work = uncommitted() or ("new or changed commits\n" if head != assembled else "")
    if work:
        raise Failure(f"{PATCHED} has unsaved work:\n{work}"
                      f"Commit it there and run '{make('save')}', or run '{make('discard')}'.")


def import_base() -> None:
    """Start the tree from the stock kernel, unless it already has this one."""
    users = source.users_kernel()
    origin = bases.PINS[bases.CURRENT.pin]["sha256"]
    if users:
        # A tree that is updated in place has a new version in its Makefile.
        dated = users / "Makefile" if (users / "Makefile").exists() else users
        origin = f"{users} {dated.stat().st_mtime_ns}"
    if PATCHED.exists():
        refuse_unsaved_work()
        if noted("version") == source.VERSION and (not users or noted("origin") == origin):
            return
        if side := git(PATCHED, "for-each-ref", "--no-merged=series", "--format=%(refname)",
                       "refs/heads", "refs/stash"):
            raise Failure(f"a new base would replace {PATCHED}; first save or delete:\n{side}")

    PATCHED.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        fresh = Path(scratch, "linux")
        source.copy_kernel(users or download.tarball(bases.CURRENT.pin), fresh)
        step("Importing it into git (about a minute)")
        git(fresh, "init", "-q", "-b", "series")
        git(fresh, "config", "gc.auto", "0")
        git(fresh, "config", "harness.origin", origin)
        git(fresh, "config", "harness.version", source.VERSION)
        # One uncompressed pack is far quicker to write than a file per object.
        git(fresh, "-c", "core.bigFileThreshold=1", "-c", "pack.compression=0", "add", "-Af")
        git(fresh, "commit", "-qm", f"Linux {source.VERSION}")
        git(fresh, "tag", "base")
        git(fresh, "tag", "assembled")
        for old in (PATCHED, STOCK, COMMITS, DEBIAN):
            shutil.rmtree(old, ignore_errors=True)
        fresh.rename(PATCHED)


@functools.cache
def patched() -> Path:
    """Bring the patched tree up to date."""
    import_base()
    if noted("fingerprint") != fingerprint():
        step("Applying the series")
        # This says more than a hunk that does not fit.
        if source.users_kernel():
            twins.check(PATCHED, [row[0] for row in twins.rows()])
        assemble()
    return PATCHED


def stock() -> Path:
    patched()
    if not STOCK.exists():
        step("Checking out the stock kernel")
        STOCK.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git(PATCHED, "read-tree", "base", env=index)
            git(PATCHED, "checkout-index", "-a", f"--prefix={scratch}/linux/", env=index)
            Path(scratch, "linux").rename(STOCK)
    return STOCK


def at_commit(rev: str) -> Path:
    """A tree that moves from commit to commit, so that each build is incremental."""
    if not COMMITS.exists():
        git(BUILD, "clone", "-q", "--shared", "--no-checkout", patched(), COMMITS)
    git(COMMITS, "checkout", "-qf", rev)
    return COMMITS


def on_debian() -> Path:
    """The series on top of the patches of Debian's own kernel."""
    pin = bases.CURRENT.debian_pin
    if not DEBIAN.exists():
        git(BUILD, "clone", "-q", "--shared", "--no-checkout", patched(), DEBIAN)
    tag = f"debian-{bases.PINS[pin]['sha1']}"
    if not git(DEBIAN, "tag", "--list", tag):
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            source.unpack(download.tarball(pin), Path(scratch, "debian"))
            quilt = Path(scratch, "debian/patches")
            git(DEBIAN, "checkout", "-qf", "base")
            for name in re.findall(r"^[^#\s]+", (quilt / "series").read_text(), re.M):
                output(["patch", "-p1", "-s", "--no-backup-if-mismatch", "-i", quilt / name],
                       cwd=DEBIAN)
        git(DEBIAN, "add", "-Af")
        git(DEBIAN, "commit", "-qm", f"Debian's {bases.PINS[pin]['version']}")
        git(DEBIAN, "tag", tag)

    step(f"Applying the series to Debian's {bases.PINS[pin]['version']}")
    git(DEBIAN, "checkout", "-qf", series.commit(DEBIAN, tag, backports.load()))
    return DEBIAN


def require_tree() -> None:
    if not PATCHED.exists():
        raise Failure(f"there is no assembled tree yet; '{make('tree')}' makes one")


def save_newest() -> None:
    patches = series.from_commits(PATCHED)
    before = set(series.our_files())
    after = {name for patch in patches for name in patch.adds}
    for name in after - before:
        if (ROOT / name).exists():
            raise Failure(f"saving would overwrite {name}, which is not part of the series")

    for name in before - after:
        (ROOT / name).unlink()
    for name in after:
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PATCHED / name, ROOT / name)
    series.save(patches)


def save() -> None:
    """Write the tree's commits back: to patches/ and to our files, or to backports/."""
    require_tree()
    if git(PATCHED, "branch", "--show-current").strip() != "series":
        raise Failure(f"{PATCHED} is not on the branch 'series'; finish any rebase there first")
    if uncommitted():
        raise Failure(f"commit these in {PATCHED} first:\n{uncommitted()}")
    if noted("fingerprint") != fingerprint():
        raise Failure("the series has also changed here since the tree was assembled. "
                      "Set that aside with 'git stash', save, and then restore it.")

    if bases.CURRENT == bases.NEWEST:
        save_newest()
    else:
        backports.save(PATCHED, bases.CURRENT)
    assemble()
    step(f"Saved {len(series.load())} patches")


def discard() -> None:
    require_tree()
    if any(PATCHED.glob(".git/rebase-*")):
        git(PATCHED, "rebase", "--quit")
    git(PATCHED, "checkout", "-qf", "-B", "series", "assembled")
    git(PATCHED, "clean", "-qfd")
