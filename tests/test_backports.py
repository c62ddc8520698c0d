"""The older bases: how their series is stored, and make apply on their trees."""

import re
import subprocess

import pytest

from harness import backports, bases, download, series, twins
from harness.bench import gains
from harness.common import ROOT, Failure, environment
from harness.series import git

NEWER, OLDEST = bases.OLDER


def make(*args):
    return subprocess.run(["make", "-C", ROOT, *args], env=environment({"BASE": ""}),
                          capture_output=True, text=True)


@pytest.mark.parametrize("base", bases.OLDER, ids=lambda base: base.name)
def test_apply_finds_the_base(base, tmp_path):
    patches = backports.load(base)
    names = {"Makefile", *(row[1] for row in twins.rows(base)),
             *(name for patch in patches for name in backports.by_file(patch.hunks))}
    subprocess.run(["tar", "-xf", download.tarball(base.pin), "-C", tmp_path,
                    "--strip-components=1", *(f"linux-{base.version}/{name}" for name in names)],
                   check=True)
    kernel = f"KERNEL={tmp_path}"
    assert f"is Linux {base.name}, not 7.3; use BASE=" in make("apply", kernel, "BASE=7.3").stderr

    swap = tmp_path / "mm/swap.c"
    original = swap.read_text()
    swap.write_text(original.replace("if (is_huge_zero_folio(folio))", "if (fixed(folio))"))
    assert "folios_put_refs() in mm/swap.c has changed" in make("apply", kernel).stderr
    swap.write_text(original)

    assert make("apply", kernel, "SERIES=taking").returncode == 0
    assert make("apply", kernel).returncode == 0
    assert "__folio_memcg(" in (tmp_path / "mm/folio_put_batch.c").read_text()
    assert subprocess.run([tmp_path / "scripts/check-twins.sh", tmp_path, "-"], text=True,
                          input="".join(f"CONFIG_{row[0]}=y\n" for row in twins.rows(base))
                          ).returncode == 0


def test_every_twin_is_guarded_on_every_base():
    for base in bases.OLDER:
        assert {row[0] for row in twins.rows(base)} == {row[0] for row in twins.rows(bases.NEWEST)}


@pytest.mark.parametrize("typed", ["6.12", " 6.12 ", "v6.12", "6.12.y", "6.12.107"])
def test_names_of_a_base(monkeypatch, typed):
    monkeypatch.setenv("BASE", typed)
    assert bases.asked_for() == OLDEST


def test_an_unknown_base():
    done = make("tree", "BASE=6.1$(x)")
    assert done.returncode and "BASE=6.1$(x) is not one of: 7.3, 6.18, 6.12" in done.stderr


THEIRS = "".join(f"line {n}\n" for n in range(9))
OURS = "new_name\n" + THEIRS


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Two patches, and a tree in which they are ported to an older base and saved."""
    root, kernel = tmp_path / "project", tmp_path / "kernel"
    for path in (root / "patches", kernel, *(root / "backports" / b.name for b in bases.OLDER)):
        path.mkdir(parents=True)
    for module, name, value in [(series, "ROOT", root), (series, "PATCHES", root / "patches"),
                                (backports, "BACKPORTS", root / "backports")]:
        monkeypatch.setattr(module, name, value)
    (root / "backports" / NEWER.name / "renames.txt").write_text("# why\nnew_(name)\t\told_\\1\n")
    (root / "backports" / OLDEST.name / "renames.txt").touch()

    def commit(message, **files):
        for name, text in files.items():
            (kernel / f"{name}.c").write_text(text)
        git(kernel, "add", "-A")
        git(kernel, "commit", "-q", "--allow-empty", "-m", f"{message}\n\nAssisted-by: LLM")

    def history(hook, ours):
        git(kernel, "reset", "-q", "--hard", "base")
        commit("series: 1-first")
        commit("add", ours=ours, same=THEIRS + "hook\n", **{hook: THEIRS + "hook\n"})
        commit("change", ours=ours + "late\n")

    git(kernel, "init", "-q")
    commit("base", same=THEIRS, new=THEIRS, old=THEIRS)
    git(kernel, "tag", "base")
    history("new", OURS)
    (root / "ours.c").write_text(OURS + "late\n")
    series.save(series.from_commits(kernel))
    history("old", OURS.replace("new_name", "old_name").replace("line 7", "adapted"))
    backports.save(kernel, NEWER)
    return root


def stored(project):
    return {path.name: path for path in project.glob(f"backports/{NEWER.name}/*/**/*.diff")}


def test_only_what_differs_is_stored(project):
    texts = {name: path.read_text() for name, path in stored(project).items()}
    assert set(texts) == {"add.diff", "ours.c.diff"}
    assert "same.c" not in texts["add.diff"] and "Without: new.c" in texts["add.diff"]
    assert "old_name" not in texts["ours.c.diff"]

    kernel = project.parent / "kernel"
    for base in bases.OLDER:
        tip = series.commit(kernel, "base", backports.load(base))
        assert not git(kernel, "diff", tip, "HEAD") + git(kernel, "diff", f"{tip}^", "HEAD^")


def test_a_fix_is_made_once(project):
    (project / "ours.c").write_text(OURS.replace("line 1", "fixed new_name") + "late\n")
    first = backports.load(OLDEST)[0].forms["ours.c"][1]
    assert "fixed old_name" in first and "adapted" in first and "late" not in first

    (project / "ours.c").write_text(OURS.replace("line 7", "fixed") + "late\n")
    with pytest.raises(Failure, match="ours.c.diff no longer fits ours.c"):
        backports.load(NEWER)


def test_notes_reach_the_message_and_outlast_a_save(project):
    for name, path in stored(project).items():
        path.write_text(f"About {name}\n{path.read_text()}")
    backports.save(project.parent / "kernel", NEWER)
    assert backports.load(NEWER)[0].message == "add\n\n" + "".join(
        f"[ {NEWER.name}:\n  About {name} ]\n\n" for name in ("add.diff", "ours.c.diff")
    ) + "Assisted-by: LLM\n"


def test_a_hunk_in_our_file_holds_from_its_commit_on(project):
    kernel, path = project.parent / "kernel", stored(project)["add.diff"].with_name("change.diff")
    hunk = "---\n" + series.file_diff("ours.c", THEIRS, THEIRS.replace("line 3", "pinned"))
    path.write_text(hunk)
    patches = backports.load(NEWER)
    assert ["pinned" in patch.forms["ours.c"][1] for patch in patches] == [False, True]

    git(kernel, "reset", "-q", "--hard", series.commit(kernel, "base", patches, dividers=True))
    backports.save(kernel, NEWER)
    assert path.read_text() == hunk and "+pinned" not in stored(project)["ours.c.diff"].read_text()


def test_what_belongs_to_no_patch_is_refused(project):
    git(project.parent / "kernel", "commit", "-q", "--allow-empty", "-m", "one more")
    with pytest.raises(Failure, match="the same commits and files as the newest base"):
        backports.save(project.parent / "kernel", NEWER)

    stored(project)["add.diff"].rename(stored(project)["add.diff"].with_name("gone.diff"))
    with pytest.raises(Failure, match="gone.diff is for no patch or file"):
        backports.load(NEWER)


def test_a_lost_gain_is_listed(monkeypatch):
    def lower(name, benchmark):
        lowest = min(gains.factors(gains.published(name)).values())
        return gains.published(name).replace(f" {lowest:.2f}x", f" {lowest * 0.75:.2f}x")

    monkeypatch.setattr(gains, "measured", lower)
    summary, _, misses = gains.compare({"unpinning": None, "boot-work": None}).partition("Below")
    assert summary.count("100% |") == 3 and misses.count("kill-") == 1
    assert [round(float(share)) for share in re.findall(r"([\d.]+)% \|", misses)] == [75]
