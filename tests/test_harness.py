"""The harness must not lose work, use a bad download or pass a bad guest."""

import contextlib
import os
import re
import shlex
import subprocess

import pytest

from harness import guest, ktap, portability, series, source, tree, upstream
from harness.common import ROOT, Failure
from harness.series import git


@pytest.mark.parametrize("text, message", [
    ("ok 1 a\n", "no plan"),
    ("1..0 # SKIP all\n", "no plan"),
    ("1..2\nok 1 a\n", "2 tests were planned"),
    ("1..1\nok 1 a # SKIP no reason\n", "skipped"),
    ("1..1\n    not ok 1 inner\nok 1 a\n", "not ok 1 inner"),
])
def test_bad_ktap(text, message):
    with pytest.raises(Failure, match=message):
        ktap.passed(text)


@pytest.mark.parametrize("job, timeout, message", [
    ("false; echo unreached", 300, "did not succeed"),
    ("echo '# a.c:1:b:Expected 1 > 2'; seq 9; echo not ok 1 b; false", 300, "1 > 2\nnot ok 1 b"),
    ("echo '<4>WARNING: made up' >/dev/kmsg", 300, "warned.*made up"),
    ("sleep 100", 2, "did not finish"),
])
def test_bad_guest(machine, job, timeout, message):
    with pytest.raises(Failure, match=message):
        guest.run(machine("bad-guest", job, nodes=[guest.Node(1, 512)], timeout=timeout))


@pytest.mark.parametrize("stock, patched, worse", [
    ("PPPPPP", "FFFFFF", True), ("PPPPPP", "FPFFPF", True),
    ("PFPPFP", "FPPFFP", False), ("FFFFFF", "PPPPPP", False),
])
def test_both_kernels_get_the_same_runs(monkeypatch, stock, patched, worse):
    left = {True: list(stock), False: list(patched)}

    def fake_guest(boot):
        text = "".join(f"\n@@ {name}\n@passed\n" + (
            "" if name == "flaky" and left[boot.kernel].pop(0) == "F" else "ok 1 a\n")
            for name in re.findall(r"@@ (\w+)", boot.job))
        return guest.Result("", text + "unmap_parallel 1\n")

    monkeypatch.delenv("ONLY", raising=False)
    monkeypatch.setattr(upstream.kernel, "build", lambda config, stock: stock)
    monkeypatch.setattr(upstream, "build_tests", list)
    monkeypatch.setattr(upstream, "all_commands", lambda tests: ["flaky"])
    monkeypatch.setattr(guest, "run", fake_guest)
    with pytest.raises(Failure, match="worse.*flaky") if worse else contextlib.nullcontext():
        upstream.main()
    assert left == {True: [], False: []}


def test_a_warning_fails_every_commit_that_has_it(monkeypatch, tmp_path):
    sources = {"adds": "bad", "keeps": "bad", "fixes": "good", "last": "good"}
    compiled = []

    def incremental_build(rev, config, wanted, target):
        built = tmp_path / config / "a.o"
        if built.exists() and built.read_text() == sources[rev]:
            return ""
        built.parent.mkdir(exist_ok=True)
        built.write_text(sources[rev])
        compiled.append(rev)
        return "a.c:1: warning: unused" if sources[rev] == "bad" else ""

    monkeypatch.setattr(portability, "BUILD", tmp_path)
    monkeypatch.setattr(tree, "COMMITS", tmp_path / "linux")
    monkeypatch.setattr(portability, "revisions", lambda: sources)
    monkeypatch.setattr(portability, "git", lambda *args: args[-1])
    monkeypatch.setattr(portability.kernel, "build_commit", incremental_build)
    for _ in range(2):
        with pytest.raises(Failure) as failure:
            portability.every_commit()
        assert re.findall(r"'(\w+)' does not build", str(failure.value)) == ["adds", "keeps"]
    assert compiled == ["adds", "keeps", "fixes", "adds", "keeps"]


def test_emulation_is_the_default(machine, monkeypatch):
    monkeypatch.delenv("ACCEL", raising=False)
    assert "kvm" not in " ".join(guest.machine_args(machine("unused")))
    monkeypatch.setenv("ACCEL", "fast")
    with pytest.raises(Failure, match="neither tcg nor kvm"):
        guest.accel()


def test_without_root_or_sudo_the_packages_are_named(tmp_path):
    for name, script in [("id", "echo 1000"), ("dpkg-query", "exit 1")]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    done = subprocess.run([ROOT / "harness/deps.sh", "demo"], env={"PATH": str(tmp_path)},
                          capture_output=True, text=True)
    assert done.returncode
    assert "apt-get install" in done.stderr and "busybox-static" in done.stderr


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project with one patch, for a kernel of two files."""
    base, root = tmp_path / "base", tmp_path / "project"
    base.mkdir()
    (root / "patches/1-first").mkdir(parents=True)
    (root / "patches/line-marks.txt").touch()
    (base / "Makefile").write_text(
        "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = {}\nmrproper:\n".format(
            *source.VERSION.split(".")))
    (base / "theirs.c").write_text("upstream\n")
    (root / "ours.c").write_text("one\n")
    (root / "patches/1-first/01-add.patch").write_text("Subject: [PATCH] add\n---\nAdds: ours.c\n")

    monkeypatch.setenv("KERNEL", str(base))
    for module, name, value in [
            (series, "ROOT", root), (series, "PATCHES", root / "patches"), (tree, "ROOT", root),
            (tree, "BUILD", tmp_path), (tree, "PATCHED", tmp_path / "patched"),
            (tree, "COMMITS", tmp_path / "commits"), (tree.twins, "check", lambda *_: None),
            (tree, "DEBIAN", tmp_path / "debian"), (tree.backports, "load", series.load),
            (tree.bases, "NEWEST", tree.bases.CURRENT),
            (tree, "STOCK", tmp_path / "stock"), (tree, "patched", tree.patched.__wrapped__)]:
        monkeypatch.setattr(module, name, value)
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
