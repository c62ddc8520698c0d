"""The assembled tree: saving work from it, and moving it to a later release."""

import os
import shlex
import shutil

import pytest

from harness import backports, bases, follow, series, source, tree, twins
from harness.common import Failure
from harness.series import git

LATER = f"{bases.CURRENT.name}.900"
ORIGINAL = "int original(void)\n{\n\treturn 1;\n}\n"


def write_makefile(kernel, version):
    (kernel / "Makefile").write_text(
        "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = {}\nmrproper:\n".format(*version.split(".")))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project with one patch, for a kernel of three files."""
    base, root = tmp_path / "base", tmp_path / "project"
    base.mkdir()
    (root / "patches/1-first").mkdir(parents=True)
    write_makefile(base, source.VERSION)
    (base / "original.c").write_text(ORIGINAL)
    (base / "theirs.c").write_text("upstream\n")
    (root / "ours.c").write_text("one\n")
    (root / "patches/1-first/01-add.patch").write_text("Subject: [PATCH] add\n---\nAdds: ours.c\n")

    shutil.copy(bases.PINS_FILE, root)
    monkeypatch.setenv("KERNEL", str(base))
    for module, name, value in [
            (series, "ROOT", root), (series, "PATCHES", root / "patches"), (tree, "ROOT", root),
            (tree, "BUILD", tmp_path), (tree, "PATCHED", tmp_path / "patched"),
            (tree, "COMMITS", tmp_path / "commits"), (twins, "TABLES", root),
            (tree, "DEBIAN", tmp_path / "debian"), (backports, "BACKPORTS", root / "backports"),
            (bases, "NEWEST", bases.CURRENT), (bases, "ALL", [bases.CURRENT]),
            (bases, "PINS_FILE", root / "base.ini"),
            (tree, "STOCK", tmp_path / "stock"), (tree, "patched", tree.patched.__wrapped__)]:
        monkeypatch.setattr(module, name, value)
    twins.table().write_text("TWIN original.c original\n")
    twins.accept(*twins.changed(base))
    tree.patched()
    return root


def test_an_edit_rewrites_only_its_file(project):
    untouched = (tree.PATCHED / "theirs.c").stat().st_mtime_ns
    (project / "ours.c").write_text("two\n")
    assert (tree.patched() / "ours.c").read_text() == "two\n"
    assert (tree.PATCHED / "theirs.c").stat().st_mtime_ns == untouched


def test_work_in_the_tree_is_kept_until_saved(project):
    (tree.PATCHED / "ours.c").write_text("edited\n")
    with pytest.raises(Failure, match="unsaved work"):
        tree.patched()
    git(tree.PATCHED, "commit", "-qa", "--amend", "--no-edit")
    (tree.PATCHED / "theirs.c").write_text("hunk\n")
    git(tree.PATCHED, "commit", "-qam", "second")
    with pytest.raises(Failure, match="unsaved work"):
        tree.patched()

    (project / "ours.c").write_text("edited here too\n")
    with pytest.raises(Failure, match="also changed here"):
        tree.save()
    (project / "ours.c").write_text("one\n")

    tree.save()
    assert (project / "ours.c").read_text() == "edited\n"
    assert "+hunk\n" in (project / "patches/1-first/02-second.patch").read_text()
    assert (tree.patched() / "theirs.c").read_text() == "hunk\n"


def test_only_a_list_comes_piece_by_piece(project):
    for text in ("first\n", "first\nsecond\n"):
        (tree.PATCHED / "Kconfig").write_text(text)
        git(tree.PATCHED, "add", "Kconfig")
        git(tree.PATCHED, "commit", "-qm", "list")
    tree.save()
    assert "+second\n" in (project / "patches/1-first/03-list.patch").read_text()
    assert (tree.patched() / "Kconfig").read_text() == text and not (project / "Kconfig").exists()

    (tree.PATCHED / "ours.c").write_text("late\n")
    git(tree.PATCHED, "commit", "-qam", "late")
    with pytest.raises(Failure, match="ours.c is changed after the commit that adds it"):
        tree.save()


def test_an_empty_commit_starts_a_series(project):
    git(tree.PATCHED, "commit", "-q", "--allow-empty", "-m", "series: 2-next")
    (tree.PATCHED / "theirs.c").write_text("hunk\n")
    git(tree.PATCHED, "commit", "-qam", "second")
    tree.save()
    assert (project / "patches/2-next/01-second.patch").exists()

    (tree.PATCHED / "theirs.c").write_text("would be lost\n")
    git(tree.PATCHED, "commit", "-qam", "series: 3-full")
    with pytest.raises(Failure, match="must be an empty commit"):
        tree.save()


@pytest.mark.parametrize("commands, message", [
    (["checkout -q HEAD^"], "finish any rebase"),
    (["mv ours.c renamed.c", "commit -qm rename"], "renames or deletes"),
    (["commit -q --allow-empty -m 'series: 1-first'"], "and once"),
])
def test_what_would_lose_a_patch_is_not_saved(project, commands, message):
    for command in commands:
        git(tree.PATCHED, *shlex.split(command))
    with pytest.raises(Failure, match=message):
        tree.save()
    assert (project / "patches/1-first/01-add.patch").exists() and (project / "ours.c").exists()


def test_a_base_that_is_updated_in_place_is_imported_again(project):
    (project.parent / "base/theirs.c").write_text("fixed\n")
    os.utime(project.parent / "base/Makefile", (0, 0))
    assert (tree.patched() / "theirs.c").read_text() == "fixed\n"


def test_discard(project):
    (tree.PATCHED / "ours.c").write_text("unwanted\n")
    tree.discard()
    assert (tree.patched() / "ours.c").read_text() == "one\n"


@pytest.fixture
def later(project, monkeypatch):
    """A release that changes the original, and the line to which a hunk of ours adds."""
    (tree.PATCHED / "theirs.c").write_text("upstream, and ours\n")
    git(tree.PATCHED, "commit", "-qam", "hook")
    tree.save()

    kernel = shutil.copytree(project.parent / "base", project.parent / "later")
    write_makefile(kernel, LATER)
    (kernel / "theirs.c").write_text("fixed\n")
    (kernel / "original.c").write_text(ORIGINAL.replace("1", "2"))
    monkeypatch.setenv("KERNEL", str(kernel))
    return kernel


def test_follow(project, later, monkeypatch, capsys):
    with pytest.raises(Failure, match="'hook' conflicts in theirs.c"):
        follow.main()
    for target, message in [(follow.main, "not finished"), (tree.patched, "is moving"),
                            (tree.save, "is moving")]:
        with pytest.raises(Failure, match=message):
            target()

    (tree.PATCHED / "theirs.c").write_text("fixed, and ours\n")
    git(tree.PATCHED, "add", "theirs.c")
    git(tree.PATCHED, "rebase", "--continue", env={"GIT_EDITOR": "true"})
    with pytest.raises(Failure, match="\nACCEPT=original$"):
        follow.main()
    shown = capsys.readouterr().out
    assert "original() in original.c, the original of TWIN" in shown
    assert "-\treturn 1;\n+\treturn 2;\n" in shown

    monkeypatch.setenv("ACCEPT", "original")
    follow.main()
    assert not twins.changed(later) and not twins.changed(project.parent / "base")
    assert f"\nversion = {LATER}\n" in bases.PINS_FILE.read_text()
    for kernel, version, text in [(later, LATER, "fixed"),
                                  (project.parent / "base", source.VERSION, "upstream")]:
        series.apply_to(kernel, "".join(patch.diff for patch in backports.load(version=version)))
        assert (kernel / "theirs.c").read_text() == f"{text}, and ours\n"


def test_follow_can_be_given_up(later):
    with pytest.raises(Failure, match="conflicts"):
        follow.main()
    tree.discard()
    assert (tree.patched() / "theirs.c").read_text() == "upstream, and ours\n"


def test_follow_needs_a_later_release(project, monkeypatch):
    with pytest.raises(Failure, match=f"the base is {source.VERSION} already"):
        follow.main()
    with pytest.raises(Failure, match="name the new release"):
        follow.main()


def test_a_tree_of_another_release_is_not_saved(project):
    write_makefile(project.parent / "base", LATER)
    tree.patched()
    with pytest.raises(Failure, match="is not the whole series on Linux"):
        tree.save()
