"""The older bases: how their series is stored, and make apply on their trees."""

import re
import subprocess

import pytest

from harness import backports, bases, download, fit, series, twins
from harness.bench import instructions
from harness.common import ROOT, Failure, environment
from harness.series import git

NEWER, *_, OLDEST = bases.OLDER


def make(*args):
    return subprocess.run(["make", "-C", ROOT, *args], env=environment({"BASE": ""}),
                          capture_output=True, text=True)


@pytest.mark.parametrize("base, pin", [
    *((base, base.pin) for base in bases.OLDER), (OLDEST, f"oldest-{OLDEST.name}"),
], ids=lambda value: getattr(value, "name", value))
def test_all_of_it_fits_and_the_base_is_found(base, pin, tmp_path):
    version = bases.PINS[pin]["version"]
    patches = backports.load(base, version)
    names = fit.files_read(patches, base) - {
        name for patch in patches
        for name in re.findall(r"^--- /dev/null\n\+\+\+ b/(.*)", patch.diff, re.M)}
    subprocess.run(["tar", "-xf", download.tarball(pin), "-C", tmp_path, "--strip-components=1",
                    *(f"linux-{version}/{name}" for name in names)], check=True)
    kernel = f"KERNEL={tmp_path}"
    assert f"is Linux {base.name}, not 7.3; use BASE=" in make("apply", kernel, "BASE=7.3").stderr

    guarded = {row[2] for row in twins.rows(base)}
    assert not [function for _, file, function, *_ in twins.rows(bases.NEWEST)
                if function not in guarded and twins.definition(tmp_path, file, function)]

    assert make("apply", kernel, "STRICT=1", "SERIES=taking").returncode == 0
    assert make("apply", kernel, "STRICT=1").returncode == 0
    assert (tmp_path / "include/linux/padata_compat.h").read_text() == (
        backports.folder(base) / "include/linux/padata_compat.h").read_text()
    # Later releases have this check themselves.
    assert ("memfd_keep_folio" in (tmp_path / "mm/gup.c").read_text()) == (pin != OLDEST.pin)
    assert subprocess.run([tmp_path / "scripts/check-twins.sh", tmp_path, "-"], text=True,
                          input="".join(f"CONFIG_{row[0]}=y\n" for row in twins.rows(base))
                          ).returncode == 0


@pytest.mark.parametrize("name", ["linux-source-6.12.tar.xz", "linux_6.12.130.orig.tar.xz"])
def test_a_tarball_names_its_base(monkeypatch, name):
    monkeypatch.setenv("KERNEL", f"/usr/src/7.3/{name}")
    assert bases.implied() == OLDEST


def test_every_twin_is_guarded_on_every_base():
    newest = {row[0] for row in twins.rows(bases.NEWEST)}
    for base in bases.OLDER:
        assert {row[0] for row in twins.rows(base)} == newest


@pytest.mark.parametrize("typed", ["6.12", " 6.12 ", "v6.12", "6.12.y", OLDEST.version])
def test_names_of_a_base(monkeypatch, typed):
    monkeypatch.setenv("BASE", typed)
    assert bases.asked_for() == OLDEST


def test_an_unknown_base():
    done = make("tree", "BASE=6.1$(x)")
    assert done.returncode and "BASE=6.1$(x) is not one of: 7.3, 7.0, 6.18, 6.12" in done.stderr


TEXT = "".join(f"line {n}\n" for n in range(9))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A patch, and a tree in which it is ported to an older base and saved."""
    root, kernel = tmp_path / "project", tmp_path / "kernel"
    for path in (root / "patches", kernel):
        path.mkdir(parents=True)
    for module, name, value in [(series, "ROOT", root), (series, "PATCHES", root / "patches"),
                                (backports, "BACKPORTS", root / "backports")]:
        monkeypatch.setattr(module, name, value)

    def commit(message, **files):
        for name, text in files.items():
            (kernel / f"{name}.c").write_text(text)
        git(kernel, "add", "-A")
        git(kernel, "commit", "-q", "--allow-empty", "-m", f"{message}\n\nAssisted-by: LLM")

    def history(**files):
        git(kernel, "reset", "-q", "--hard", "base")
        commit("series: 1-first")
        commit("add", same=TEXT + "hook\n", **files)

    git(kernel, "init", "-q")
    commit("base", same=TEXT, new=TEXT, old=TEXT)
    git(kernel, "tag", "base")
    history(new=TEXT + "hook\n", ours=TEXT, unwanted=TEXT)
    for name in ("ours.c", "unwanted.c"):
        (root / name).write_text(TEXT)
    series.save(series.from_commits(kernel))
    history(old=TEXT + "hook\n", ours=TEXT.replace("line 7", "adapted"), compat="wrappers\n")
    backports.save(kernel, NEWER)
    return root


def stored(project):
    return project / "backports" / NEWER.name / "patches/add.patch"


def test_only_what_differs_is_stored(project):
    text = stored(project).read_text()
    assert text.startswith("---\nAdds: compat.c\nWithout: new.c\nWithout: unwanted.c\n")
    assert list(series.by_file(text)) == ["old.c", "ours.c"]
    assert (backports.folder(NEWER) / "compat.c").read_text() == "wrappers\n"

    kernel = project.parent / "kernel"
    for base in bases.OLDER:
        assert not git(kernel, "diff", series.commit(kernel, "base", backports.load(base)), "HEAD")


def test_a_fix_is_made_once(project):
    (project / "ours.c").write_text(TEXT.replace("line 1", "fixed"))
    assert backports.load(OLDEST)[0].adds["ours.c"] == TEXT.replace("line 1", "fixed").replace(
        "line 7", "adapted")

    (project / "ours.c").write_text(TEXT.replace("line 7", "fixed"))
    with pytest.raises(Failure, match="add.patch no longer fits ours.c"):
        backports.load(NEWER)


def test_a_note_reaches_the_message_and_outlasts_a_save(project):
    stored(project).write_text(f"Why.\n{stored(project).read_text()}")
    backports.save(project.parent / "kernel", NEWER)
    assert backports.load(NEWER)[0].message == (
        f"add\n\n[ {NEWER.name}:\n  Why. ]\n\nAssisted-by: LLM\n")


def test_what_belongs_to_no_patch_is_refused(project):
    git(project.parent / "kernel", "commit", "-q", "--allow-empty", "-m", "one more")
    with pytest.raises(Failure, match="the same commits as the newest base"):
        backports.save(project.parent / "kernel", NEWER)

    stored(project).rename(stored(project).with_name("gone.patch"))
    with pytest.raises(Failure, match="gone.patch is for no patch"):
        backports.load(NEWER)


def test_a_lost_gain_is_listed(monkeypatch):
    def table(*factors):
        return "".join(f"| {case} | 9 | 1 | {factor:.2f}x |\n"
                       for case, factor in zip("abc", factors))

    monkeypatch.setattr(instructions, "ROWS", {"work": {"a": "a", "b": "b"}})
    monkeypatch.setattr(instructions, "measured", lambda name, benchmark: table(3, 4))
    monkeypatch.setattr(instructions, "published", lambda name: table(4, 4, 9))
    assert re.findall(r"(\d+)% \| +(\w*) \|", instructions.gains({"work": None})) == [
        ("75", "yes"), ("100", "")]
