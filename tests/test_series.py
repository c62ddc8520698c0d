"""make patches and make apply."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import backports, bases, export, figures, series, tree, twins
from harness.common import ROOT, Failure, environment
from harness.series import git

FOLIO, = (row[1] for row in twins.rows() if row[2] == "folios_put_refs")


@pytest.fixture
def users_tree(tmp_path):
    """The files of the stock kernel that the series touches or mirrors, in an awkward place."""
    path = tmp_path / "my $(linux) 'tree'"
    path.mkdir()
    names = git(tree.patched(), "diff", "--name-only", "--diff-filter=M", "base").split()
    git(tree.patched(), "archive", "-o", tmp_path / "base.tar", "base", "Makefile", *names,
        *(row[1] for row in twins.rows()))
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


def make_apply(path, *options):
    return subprocess.run(["make", "-C", ROOT, "apply", f"KERNEL={path}", *options],
                          env=environment(), capture_output=True, text=True)


def state(path):
    files = {file: file.read_bytes() for file in path.rglob("*")
             if file.is_file() and ".git" not in file.parts}
    return files, (path / ".git").exists() and git(path, "rev-parse", "HEAD")


def assert_patched(path):
    for name in git(tree.patched(), "diff", "--name-only", "base").split():
        assert (path / name).read_bytes() == (tree.PATCHED / name).read_bytes()
        assert os.access(path / name, os.X_OK) == os.access(tree.PATCHED / name, os.X_OK)


def assert_refused(path, message, *options):
    before = state(path)
    done = make_apply(path, *options)
    assert done.returncode
    assert message in done.stderr and "left as it was" in done.stderr
    assert state(path) == before
    return done.stderr


def test_apply_once_only(users_tree, prepare):
    prepare(users_tree)
    assert make_apply(users_tree).returncode == 0
    assert_patched(users_tree)
    if (users_tree / ".git").exists():
        assert int(git(users_tree, "rev-list", "--count", "HEAD")) == 1 + sum(
            bool(patch.diff) for patch in backports.load())
        assert not git(users_tree, "status", "--short")
    assert_refused(users_tree, "already patched")


def set_version(path, version):
    makefile = path / "Makefile"
    makefile.write_text(re.sub(
        r"^VERSION = .*\n.*\n.*", "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = {}".format(
            *version.split(".")), makefile.read_text(), flags=re.M))


@pytest.mark.parametrize("version", ["6.3.8", "7.3.3", "7.4.0", "7.30.8", "6.12.106", "6.1.107"])
def test_wrong_version(users_tree, version):
    set_version(users_tree, version)
    assert_refused(users_tree, f"{version}, but the series is for {bases.NEWEST.oldest}, ")


def test_the_oldest_version(users_tree, prepare):
    """This is where 7.3.4 differs in a function that has a twin."""
    set_version(users_tree, bases.CURRENT.oldest)
    path, older = users_tree / "mm/page_alloc.c", "next_memory_node(pgdat->node_id) < MAX_NUMNODES)"
    path.write_text(path.read_text().replace("num_node_state(N_MEMORY) > 1)", older))
    prepare(users_tree)
    assert make_apply(users_tree).returncode == 0
    assert older in path.read_text() or bases.CURRENT != bases.NEWEST
    assert "batch/free.c" in path.read_text()


def test_a_later_point_release_is_tried(users_tree):
    set_version(users_tree, f"{bases.CURRENT.name}.800")
    assert make_apply(users_tree).returncode == 0
    assert_patched(users_tree)


def guard(path, config):
    return subprocess.run([path / "scripts/check-twins.sh", path, "-"], input=config,
                          capture_output=True, text=True)


def enabled(path):
    """The twins whose options the tree has."""
    defined = "".join(file.read_text() for file in path.glob("mm/**/Kconfig"))
    return "".join(f"CONFIG_{row[0]}=y\n" for row in twins.rows() if f"config {row[0]}" in defined)


@pytest.mark.parametrize("asked, applied", [
    ("limits", ""),
    ("deferred-init", "batch-switch batch-deferred-init"),
    ("freeing", "batch-switch batch-freeing"),
    ("taking", "batch-switch batch-taking"),
    (" Freeing, deferred-init", "batch-switch batch-deferred-init batch-freeing"),
    ("batch", "batch-switch batch-deferred-init batch-freeing batch-taking batch-fork"),
    ("splitter", "split-splitter"),
    ("split-unmap", "split-splitter split-unmap"),
    ("populate", "split-splitter split-populate"),
    ("split", "split-splitter split-boot split-unmap split-populate split-pinning split-fork"),
    ("fork", "batch-switch batch-fork split-splitter split-fork"),
    ("unmap", "batch-switch batch-freeing split-splitter split-unmap both-unmap"),
    ("boot", "batch-switch batch-deferred-init split-splitter split-boot split-populate both-boot"),
    ("pinning",
     "batch-switch batch-taking split-splitter split-populate split-pinning both-pinning"),
])
def test_some_series_and_later_the_rest(users_tree, asked, applied):
    names = ["common-switch", "common-limits", *applied.split(), "common-docs", "common-guard"]
    assert f": {', '.join(names)}\n" in make_apply(users_tree, f"SERIES={asked}").stderr
    assert (users_tree / "mm/batch").exists() == ("batch" in applied)
    assert (users_tree / "kernel/padata_mt").exists() == ("split" in applied)
    assert guard(users_tree, enabled(users_tree)).returncode == 0
    assert_refused(users_tree, "already patched", f"SERIES={asked}")

    assert make_apply(users_tree).returncode == 0
    assert_patched(users_tree)


def test_an_unknown_series_or_twin(users_tree):
    assert_refused(users_tree, "SERIES=$(boot) is not one of: batch, ", "SERIES=$(boot)")
    assert_refused(users_tree, "WITHOUT=zap is not one of: BATCHED_", "WITHOUT=zap")


def fix_upstream(path):
    file = path / FOLIO
    file.write_text(file.read_text().replace("if (is_huge_zero_folio(folio))", "if (fixed(folio))"))


def test_a_changed_original_stops_apply_until_its_twin_is_left_out(users_tree):
    fix_upstream(users_tree)
    said = assert_refused(users_tree, f"folios_put_refs() in {FOLIO} has changed")
    assert "again with WITHOUT=BATCHED_RELEASE\n" in said
    assert make_apply(users_tree, "SERIES=splitter").returncode == 0
    done = make_apply(users_tree, "WITHOUT=CONFIG_BATCHED_RELEASE")
    assert done.returncode == 0 and "scripts/config -d BATCHED_RELEASE" in done.stderr

    config = enabled(users_tree)
    assert f"folios_put_refs() in {FOLIO} has changed" in guard(users_tree, config).stderr
    assert guard(users_tree, config.replace("CONFIG_BATCHED_RELEASE=y", "")).returncode == 0


def test_a_changed_original_stops_kbuild(debug_kernel, tmp_path):
    """A tree of links, in which only the changed file is its own."""
    src, out = tmp_path / "linux", tmp_path / "out"
    for folder in (".", "mm"):
        (src / folder).mkdir()
        for path in (tree.PATCHED / folder).iterdir():
            if path.name in ("Makefile", Path(FOLIO).name):
                shutil.copy(path, src / folder)
            elif path.name != "mm":
                (src / folder / path.name).symlink_to(path)
    fix_upstream(src)
    out.mkdir()
    shutil.copy(debug_kernel / ".config", out)
    done = subprocess.run(["make", f"O={out}", "olddefconfig", "prepare"], cwd=src,
                          env=environment(), capture_output=True, text=True)
    assert done.returncode and f"folios_put_refs() in {FOLIO} has changed" in done.stderr
    assert "scripts/config -d BATCHED_RELEASE" in done.stderr


def test_only_the_function_itself_counts(users_tree):
    file = users_tree / FOLIO
    file.write_text("void folios_put_refs(int declared);\n" + file.read_text(), newline="\r\n")
    assert make_apply(users_tree, "SERIES=freeing").returncode == 0
    file.write_text(file.read_text().replace("__page_cache_release", "renamed"))
    assert f"__page_cache_release() in {FOLIO} is gone" in guard(
        users_tree, enabled(users_tree)).stderr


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


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export.main(tmp_path_factory.mktemp("patches"))


def test_git_am_takes_the_patches(users_tree, exported, tmp_path):
    def files(out):
        return {path.relative_to(out): path.read_text() for path in out.rglob("*.*")}

    assert files(exported) == files(export.main(tmp_path / "again"))
    for path, text in files(exported).items():
        if path.suffix == ".txt":
            assert "***" not in text
        else:
            assert "\nAssisted-by: LLM\n---\n" in text
        assert not re.search(r"^((Signed-off|Reviewed|Tested)-by|Figure):", text, re.M)

    put_under_git(users_tree)
    git(users_tree, "am", *sorted(exported.glob("*.patch")))
    assert_patched(users_tree)


@pytest.mark.parametrize("one", series.every(), ids=lambda one: one.name)
def test_a_series_applies_on_what_its_cover_letter_names(users_tree, exported, one):
    letter = (exported / one.folder / series.COVER).read_text()
    named = [other for other in series.every()
             if f"  {other.subject}\n" in letter.partition("This series applies to Linux")[2]]
    if one.words[1] in ("batch", "split"):
        assert {other.words[1] for other in named} <= {series.COMMON, one.words[1]}

    put_under_git(users_tree)
    for other in (*named, one):
        git(users_tree, "am", *sorted((exported / other.folder).glob("*.patch")))


def test_patches_are_small():
    for patch in series.load():
        code = [diff for name, diff in series.by_file(patch.diff).items()
                if not re.match(r"Documentation/|tools/|scripts/|\S*tests/", name)]
        assert len(re.findall(r"^\+(?!\+\+ )", "".join(code), re.M)) <= 620, patch.name


def test_no_patch_removes_a_line_of_an_earlier_one():
    def removed(*revs):
        counts = git(tree.patched(), *revs, "--format=", "--numstat", "--diff-algorithm=minimal")
        return sum(int(line.split()[1]) for line in counts.splitlines() if line)

    assert removed("log", "base..") == removed("diff", "base", "HEAD") > 0


def test_a_figure_comes_from_its_table(monkeypatch):
    monkeypatch.setattr(figures, "published", lambda name: f"""
Title of {name}

| Case | stock | patched | Fewer | With helpers off |
| ---- | ----: | ------: | ----: | ---------------: |
| a: b | 1,200 |     300 | 4.00x |            2.00x |
""")
    assert figures.filled("Text.\n\nFigure: work: a: b\n\nMore.\n").endswith(
        "\nTitle of work\n  a: b: 1,200 to 300, 4.00x; with helpers off, 2.00x\n\nMore.\n")
    with pytest.raises(Failure, match="'work' in .* has no row 'a'"):
        figures.filled("Figure: work: a\n")


def test_stored_hunks_are_fresh():
    def upstream_part(patches):
        # A backport takes most hunks from the newest base, with its line numbers and context.
        return [(patch.path, patch.message, patch.adds,
                 bases.CURRENT == bases.NEWEST and patch.hunks) for patch in patches]

    assert upstream_part(series.from_commits(tree.patched())) == upstream_part(backports.load())


def test_every_kernel_file_is_in_one_patch():
    present = [str(path.relative_to(ROOT)) for top in
               ("Documentation", "include", "kernel", "mm", "scripts", "tools")
               for path in (ROOT / top).rglob("*") if path.is_file()]
    assert sorted(present) == sorted(series.our_files())
