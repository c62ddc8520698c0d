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
from collections.abc import Sequence
from pathlib import Path

from . import backports, bases, download, fit, series, source, twins
from .common import BUILD, ROOT, Failure, make, output, step
from .series import git

PATCHED = BUILD / "patched/linux"
STOCK = BUILD / "stock/linux"
COMMITS = BUILD / "commits/linux"
DEBIAN = BUILD / "on-debian/linux"
UML_STOCK, UML_PATCHED = (BUILD / f"uml-{name}/linux" for name in ("stock", "patched"))
COPIES = (STOCK, COMMITS, DEBIAN, UML_STOCK, UML_PATCHED)
# This tag is the release that make follow is moving the tree to.
NEXT = "next"


def noted(key: str) -> str:
    return git(PATCHED, "config", "--default", "", f"harness.{key}").strip()


def is_pinned() -> bool:
    """As opposed to a tree that came from KERNEL=."""
    return noted("origin") == bases.PINS[bases.CURRENT.pin]["sha256"]


def patches() -> list[series.Patch]:
    return backports.load(version=source.version_of(PATCHED))


def stored() -> str:
    """A hash of what saving would overwrite."""
    text = "".join(patch.folder + patch.message + patch.diff for patch in backports.load())
    return hashlib.sha256(text.encode()).hexdigest()


def fingerprint() -> str:
    """A hash of all that goes into the tree."""
    text = f"{patches()} {series.VERSION} {twins.rows()} {twins.unwanted()} {fit.is_strict()}"
    return hashlib.sha256(text.encode()).hexdigest()


def fitted(tree: Path, stock: str, some: Sequence[series.Patch]) -> fit.Fit:
    """On the pinned release, a patch that does not fit is a mistake of ours."""
    with series.files_at(tree, stock, fit.files_read(some, bases.CURRENT)) as files:
        return fit.fit(files, some, strict=is_pinned())


def assemble() -> None:
    """Rewrites only the files that differ."""
    done = fitted(PATCHED, "base", patches())
    git(PATCHED, "reset", "-q", "--keep",
        series.commit(PATCHED, "base", done.patches, dividers=True))
    git(PATCHED, "tag", "-f", "assembled")
    git(PATCHED, "config", "harness.left-out", "\n".join(done.left_out))
    git(PATCHED, "config", "harness.stored", stored())
    git(PATCHED, "config", "harness.fingerprint", fingerprint())


def left_out() -> list[str]:
    return noted("left-out").splitlines() if PATCHED.exists() else []


def is_following() -> bool:
    return PATCHED.exists() and bool(git(PATCHED, "tag", "--list", NEXT))


def move_base(version: str) -> None:
    """What is saved is now for NEXT. The next target assembles it afresh."""
    git(PATCHED, "tag", "-f", "base", NEXT)
    git(PATCHED, "tag", "-f", "assembled")
    git(PATCHED, "tag", "-d", NEXT)
    git(PATCHED, "config", "harness.version", version)
    git(PATCHED, "config", "harness.fingerprint", "")
    for old in COPIES:
        shutil.rmtree(old, ignore_errors=True)


def uncommitted() -> str:
    return git(PATCHED, "status", "--short")


def refuse_unsaved_work() -> None:
    if is_following():
        raise Failure(f"{PATCHED} is moving to a new release. Finish that with "
                      f"'{make('follow')}', or run '{make('discard')}'.")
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
        for old in (PATCHED, *COPIES):
            shutil.rmtree(old, ignore_errors=True)
        fresh.rename(PATCHED)


@functools.cache
def patched() -> Path:
    """Bring the patched tree up to date."""
    import_base()
    if noted("fingerprint") != fingerprint():
        step("Applying the series")
        assemble()
    fit.report(left_out())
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


def at_commit(rev: str, copy: Path = COMMITS) -> Path:
    """A tree that moves from commit to commit, so that each build is incremental."""
    if not copy.exists():
        git(BUILD, "clone", "-q", "--shared", "--no-checkout", patched(), copy)
    git(copy, "checkout", "-qf", rev)
    return copy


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
    git(DEBIAN, "checkout", "-qf", series.commit(
        DEBIAN, tag, fitted(DEBIAN, tag, backports.load()).patches))
    return DEBIAN


def require_tree() -> None:
    if not PATCHED.exists():
        raise Failure(f"there is no assembled tree yet; '{make('tree')}' makes one")


def require_pinned() -> None:
    if source.version_of(PATCHED) != source.VERSION or left_out():
        raise Failure(f"{PATCHED} is not the whole series on Linux {source.VERSION}, so it cannot "
                      "be saved. Copy any work out of it, and delete it.")


def require_saveable() -> None:
    if git(PATCHED, "branch", "--show-current").strip() != "series":
        raise Failure(f"{PATCHED} is not on the branch 'series'; finish any rebase there first")
    if uncommitted():
        raise Failure(f"commit these in {PATCHED} first:\n{uncommitted()}")
    if noted("stored") != stored():
        raise Failure("the series has also changed here since the tree was assembled. "
                      "Set that aside with 'git stash', save, and then restore it.")


def store_newest(stock: str) -> None:
    patches = series.from_commits(PATCHED, stock)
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


def store(stock: str) -> None:
    """Write the tree's commits back: to patches/ and to our files, or to backports/."""
    if bases.CURRENT == bases.NEWEST:
        store_newest(stock)
    else:
        backports.save(PATCHED, bases.CURRENT, stock)


def save() -> None:
    require_tree()
    if is_following():
        refuse_unsaved_work()
    require_pinned()
    require_saveable()
    store("base")
    assemble()
    step(f"Saved {len(series.load())} patches")


def discard() -> None:
    require_tree()
    if any(PATCHED.glob(".git/rebase-*")):
        git(PATCHED, "rebase", "--quit")
    if is_following():
        git(PATCHED, "tag", "-d", NEXT)
    git(PATCHED, "checkout", "-qf", "-B", "series", "assembled")
    git(PATCHED, "clean", "-qfd")
