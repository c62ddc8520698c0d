"""make patches, and the rules for the stored series."""

import re

import pytest
from trees import assert_patched, put_under_git

from harness import backports, bases, export, figures, fit, series, tree
from harness.common import ROOT, Failure
from harness.series import git


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export.main(tmp_path_factory.mktemp("patches"))


def test_git_am_takes_the_patches(users_tree, exported, tmp_path):
    def files(out):
        return {path.relative_to(out): path.read_text() for path in out.rglob("*.*")}

    assert files(exported) == files(export.main(tmp_path / "again"))
    for path, text in files(exported).items():
        if path.suffix == ".txt":
            assert "***" not in text and f"This is version {series.VERSION}." in text
        else:
            assert "\nAssisted-by: LLM\n---\n" in text
        assert not re.search(r"^((Signed-off|Reviewed|Tested)-by|Figure):", text, re.M)

    put_under_git(users_tree)
    git(users_tree, "am", *sorted(exported.glob("*.patch")))
    assert_patched(users_tree)


@pytest.mark.parametrize("one", series.present(backports.load()), ids=lambda one: one.name)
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

Second

| Case | stock | patched | Faster |
| ---- | ----: | ------: | -----: |
| a: b |     9 |       3 |  3.00x |

`make bench ONLY={name}`, by hand.
""")
    assert figures.filled("Figure: work/2: a: b\n").endswith(
        "\nSecond, by hand\n  a: b: 9 to 3, 3.00x\n")
    assert figures.filled("Text.\n\nFigure: work: a: b\n\nMore.\n").endswith(
        "\nTitle of work, by hand\n  a: b: 1,200 to 300, 4.00x; with helpers off, 2.00x\n\nMore.\n")
    with pytest.raises(Failure, match="'work' in .* has no row 'a'"):
        figures.filled("Figure: work: a\n")


def test_stored_hunks_are_fresh():
    def upstream_part(patches):
        # A backport takes most hunks from the newest base, with its line numbers and context.
        return [(patch.path, patch.message, patch.adds,
                 bases.CURRENT == bases.NEWEST and patch.hunks) for patch in patches]

    pairs = zip(upstream_part(series.from_commits(tree.patched())), upstream_part(backports.load()),
                strict=True)
    assert not [saved[0].name for saved, stored in pairs if saved != stored], "run make save"


def test_every_kernel_file_is_in_one_patch():
    present = [str(path.relative_to(ROOT)) for top in
               ("Documentation", "include", "kernel", "mm", "scripts", "tools")
               for path in (ROOT / top).rglob("*") if path.is_file()]
    assert sorted(present) == sorted(series.our_files())


@pytest.mark.parametrize("option, function", [("BATCHED_EVICT", "folios_put_refs"),
                                              ("BATCHED_FILL", "do_anonymous_page")])
def test_a_live_patch_stops_what_needs_a_twin_at_second_hand(users_tree, option, function):
    rows = fit.originals(users_tree, backports.load(), bases.CURRENT).split("MM_TWIN_")
    assert f'"{function}"' in next(row for row in rows if row.startswith(option + "]"))
