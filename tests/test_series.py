"""make patches and make apply."""

import os
import re
import subprocess

import pytest

from harness import series, source, tree
from harness.common import ROOT, environment
from harness.series import git


@pytest.fixture
def users_tree(tmp_path):
    """The files of the stock kernel that the series touches, in an awkward place."""
    path = tmp_path / "my $(linux) 'tree'"
    path.mkdir()
    names = git(tree.patched(), "diff", "--name-only", "--diff-filter=M", "base").split()
    git(tree.patched(), "archive", "-o", tmp_path / "base.tar", "base", "Makefile", *names)
    subprocess.run(["tar", "-xf", tmp_path / "base.tar", "-C", path], check=True)
    return path


def put_under_git(path):
    git(path, "init", "-q")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "base")


@pytest.fixture(params=["plain", "git", "inside another repository"])
def prepare(request):
    return {"plain": lambda path: None, "git": put_under_git,
            "inside another repository": lambda path: put_under_git(path.parent)}[request.param]


def make_apply(path):
    return subprocess.run(["make", "-C", ROOT, "apply", f"KERNEL={path}"], env=environment(),
                          capture_output=True, text=True)


def state(path):
    files = {file: file.read_bytes() for file in path.rglob("*")
             if file.is_file() and ".git" not in file.parts}
    return files, (path / ".git").exists() and git(path, "rev-parse", "HEAD")


def assert_patched(path):
    for name in git(tree.patched(), "diff", "--name-only", "base").split():
        assert (path / name).read_bytes() == (tree.PATCHED / name).read_bytes()
        assert os.access(path / name, os.X_OK) == os.access(tree.PATCHED / name, os.X_OK)


def assert_refused(path, message):
    before = state(path)
    done = make_apply(path)
    assert done.returncode
    assert message in done.stderr and "left as it was" in done.stderr
    assert state(path) == before


def test_apply_once_only(users_tree, prepare):
    prepare(users_tree)
    assert make_apply(users_tree).returncode == 0
    assert_patched(users_tree)
    if (users_tree / ".git").exists():
        assert int(git(users_tree, "rev-list", "--count", "HEAD")) == 1 + len(series.load())
        assert not git(users_tree, "status", "--short")
    assert_refused(users_tree, "already patched")


def set_version(path, version):
    makefile = path / "Makefile"
    makefile.write_text(re.sub(
        r"^VERSION = .*\n.*\n.*", "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = {}".format(
            *version.split(".")), makefile.read_text(), flags=re.M))


@pytest.mark.parametrize("version", ["6.3.8", "7.3.3", "7.3.80"])
def test_wrong_version(users_tree, version):
    set_version(users_tree, version)
    assert_refused(users_tree, f"{version}, but the series is for {source.OLDEST} to ")


def test_the_oldest_version(users_tree, prepare):
    """This is where 7.3.4 differs near a hunk."""
    set_version(users_tree, source.OLDEST)
    path = users_tree / "mm/page_alloc.c"
    path.write_text(path.read_text().replace("num_node_state(N_MEMORY) > 1)", "older())"))
    prepare(users_tree)
    assert make_apply(users_tree).returncode == 0
    assert "older())" in path.read_text() and "zone_check_recovered" in path.read_text()


def test_a_late_hunk_does_not_fit(users_tree, prepare):
    (users_tree / "mm/mmu_gather.c").write_text("changed\n")
    prepare(users_tree)
    assert_refused(users_tree, "mm/mmu_gather.c")


def test_uncommitted_work_is_kept(users_tree):
    put_under_git(users_tree)
    with (users_tree / "mm/memory.c").open("a") as file:
        file.write("/* mine */\n")
    assert_refused(users_tree, "mm/memory.c")


def test_not_a_kernel(tmp_path):
    assert_refused(tmp_path, "not the top of a Linux source tree")
    assert "does not exist" in make_apply(tmp_path / "nothing").stderr
    assert "name the tree" in make_apply("").stderr


def test_git_am_takes_the_patches(users_tree):
    out = tree.export()
    first = {path.name: path.read_text() for path in out.iterdir()}
    assert first == {path.name: path.read_text() for path in tree.export().iterdir()}
    assert "***" not in first.pop("cover-letter.txt")
    for text in first.values():
        assert "\nAssisted-by: LLM\n---\n" in text
        assert not re.search(r"^(Signed-off|Reviewed|Tested)-by:", text, re.M)

    put_under_git(users_tree)
    git(users_tree, "am", *sorted(out.glob("*.patch")))
    assert_patched(users_tree)


def test_stored_patches_are_fresh():
    assert series.from_commits(tree.patched(), "base") == series.load()


def test_every_kernel_file_is_in_one_patch():
    present = [str(path.relative_to(ROOT)) for top in
               ("Documentation", "include", "kernel", "mm", "scripts", "tools")
               for path in (ROOT / top).rglob("*") if path.is_file()]
    assert sorted(present) == sorted(series.our_files())
