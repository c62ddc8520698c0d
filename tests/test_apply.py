"""make apply and make unapply, also on releases that the series has not met."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from trees import assert_patched, put_under_git

from harness import backports, bases, series, tree, twins
from harness.common import ROOT, environment
from harness.series import git

FOLIO, = (row[1] for row in twins.rows() if row[2] == "folios_put_refs")


@pytest.fixture(params=["plain", "git", "inside another repository"])
def prepare(request):
    return {"plain": lambda path: None, "git": put_under_git,
            "inside another repository": lambda path: put_under_git(path.parent)}[request.param]


def make_apply(path, *options, target="apply"):
    return subprocess.run(["make", "-C", ROOT, target, f"KERNEL={path}", *options],
                          env=environment(), capture_output=True, text=True)


def state(path):
    files = {file: file.read_bytes() for file in path.rglob("*")
             if file.is_file() and ".git" not in file.parts}
    return files, (path / ".git").exists() and git(path, "rev-parse", "HEAD")


def assert_refused(path, message, *options, target="apply"):
    before = state(path)
    done = make_apply(path, *options, target=target)
    assert done.returncode
    assert message in done.stderr and "left as it was" in done.stderr
    assert state(path) == before
    return done.stderr


def test_apply_once_only(users_tree, prepare):
    prepare(users_tree)
    assert make_apply(users_tree).returncode == 0
    assert_patched(users_tree)
    if (users_tree / ".git").exists():
        assert int(git(users_tree, "rev-list", "--count", "HEAD")) == 2 + sum(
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


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def broken(path):
    return re.findall(r"^config (\w+)\n.*\n\tdepends on BROKEN$",
                      (path / "mm/batch/Kconfig").read_text(), re.M)


@pytest.mark.parametrize("asked, applied", [
    ("limits", ""),
    ("deferred-init", "batch-switch batch-deferred-init"),
    ("freeing", "batch-switch batch-freeing"),
    ("taking", "batch-switch batch-taking"),
    (" Freeing, deferred-init", "batch-switch batch-deferred-init batch-freeing"),
    ("batch", "batch-switch batch-deferred-init batch-freeing batch-taking batch-fork"
     " batch-faults batch-files"),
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
    edit(path / FOLIO, "if (is_huge_zero_folio(folio))", "if (fixed(folio))")


def test_a_changed_original_leaves_its_twin_off(users_tree, prepare):
    fix_upstream(users_tree)
    prepare(users_tree)
    lost = "BATCHED_RELEASE is off: upstream has changed folios_put_refs()."
    assert_refused(users_tree, lost, "STRICT=1")
    assert_refused(users_tree, "STRICT=maybe is neither 0 nor 1", "STRICT=maybe")
    assert "is off" not in make_apply(users_tree, "SERIES=splitter", "STRICT=1").stderr

    done = make_apply(users_tree)
    assert done.returncode == 0 and lost in done.stderr
    assert "BATCHED_UNPIN is off: it needs BATCHED_RELEASE." in done.stderr
    assert sorted(broken(users_tree)) == [
        "BATCHED_EVICT", "BATCHED_RELEASE", "BATCHED_SHMEM_TRUNCATE", "BATCHED_UNPIN"]
    assert lost in (users_tree / "mm/parallel/fitted.h").read_text()
    assert "if (fixed(folio))" in (users_tree / FOLIO).read_text()


def test_a_twin_can_be_left_off_by_name(users_tree):
    fix_upstream(users_tree)
    done = make_apply(users_tree, "WITHOUT=CONFIG_BATCHED_RELEASE,batched_zap", "STRICT=1")
    assert done.returncode == 0 and "BATCHED_ZAP is off: WITHOUT=" in done.stderr
    assert broken(users_tree) == ["BATCHED_ZAP", "BATCHED_RELEASE"]


def test_an_update_of_a_patched_tree_is_noticed_and_then_fitted(users_tree):
    assert make_apply(users_tree).returncode == 0
    fix_upstream(users_tree)
    config = enabled(users_tree)
    assert f"folios_put_refs() in {FOLIO} has changed" in guard(users_tree, config).stderr
    assert guard(users_tree, config.replace("CONFIG_BATCHED_RELEASE=y", "")).returncode == 0

    assert make_apply(users_tree).returncode == 0
    assert "BATCHED_RELEASE" in broken(users_tree)


@pytest.mark.parametrize("function", """
    __handle_mm_fault handle_pte_fault do_pte_missing __do_fault do_read_fault prep_new_page
    get_page_from_freelist __mem_cgroup_charge folio_mark_accessed follow_page_mask unpin_user_folio
    vfio_unpin_pages_remote memfd_pin_folios vhost_vdpa_pa_unmap""".split())
def test_what_a_fast_path_skips_is_guarded(users_tree, function):
    file = next(row[1] for row in twins.rows() if row[2] == function)
    text = twins.definition(users_tree, file, function)
    edit(users_tree / file, text, text.replace("\n{\n", "\n{\n\tfixed();\n"))
    assert {row[2] for row in twins.changed(users_tree)} == {function}


def test_a_live_patch_of_a_caller_counts(users_tree):
    symbols = twins.symbols(users_tree, bases.CURRENT)
    assert {"zap_present_ptes", "zap_pte_range"} <= symbols["BATCHED_ZAP"]
    # The first is not static, so a live patch replaces it and not the second, which calls it.
    assert {"copy_page_range", "dup_mmap"} & symbols["BATCHED_FORK"] == {"copy_page_range"}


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


def test_only_the_code_of_the_function_counts(users_tree):
    file = users_tree / FOLIO
    edit(file, "if (is_huge_zero_folio(folio))",
         "if ( /* it's \"new\"\n */ is_huge_zero_folio(folio)) // so /* is this")
    file.write_text("void folios_put_refs(int declared);\n" + file.read_text(), newline="\r\n")
    assert make_apply(users_tree, "SERIES=freeing", "STRICT=1").returncode == 0
    edit(file, "__page_cache_release", "renamed")
    assert f"__page_cache_release() in {FOLIO} is gone" in guard(
        users_tree, enabled(users_tree)).stderr


def test_a_string_is_no_comment(tmp_path):
    def hash_with(code):
        (tmp_path / "a.c").write_text(f'int f(void)\n{{\n\tg("/*", \'"\', {code}, "*/");\n}}\n')
        return subprocess.check_output([twins.SCRIPT, "--hashes", tmp_path], input=b"A a.c f\n")

    assert hash_with("1") == hash_with("1 /* one */") != hash_with("2")


def test_a_patch_that_does_not_fit_is_left_out_with_what_needs_it(users_tree, prepare):
    (users_tree / "mm/madvise.c").write_text("rewritten\n")
    prepare(users_tree)
    assert_refused(users_tree, "it does not fit mm/madvise.c", "STRICT=1")

    done = make_apply(users_tree)
    assert done.returncode == 0
    assert ("of split-unmap is left out: it does not fit mm/madvise.c. So are the later patches "
            "of split-unmap, both-unmap, both-selftests.") in done.stderr
    assert not (users_tree / "mm/parallel/unmap/hugetlb.c").exists()
    assert (users_tree / "mm/batch/zap.c").exists() and (users_tree / "mm/parallel/fork.c").exists()
    assert guard(users_tree, enabled(users_tree)).returncode == 0


def test_other_text_and_other_includes_cost_no_code(users_tree):
    (users_tree / "MAINTAINERS").write_text("rewritten\n")
    edit(users_tree / "mm/memory.c", "#include <asm/tlbflush.h>\n",
         "#include <asm/tlbflush.h>\n#include <asm/new.h>\n")
    done = make_apply(users_tree)
    assert "Our text is missing from MAINTAINERS" in done.stderr
    assert "left out" not in done.stderr and "is off" not in done.stderr
    assert (users_tree / "mm/memory.c").read_text().replace("#include <asm/new.h>\n", "") == (
        tree.PATCHED / "mm/memory.c").read_text()


def test_nothing_fits(users_tree):
    (users_tree / "mm/Makefile").write_text("rewritten\n")
    assert_refused(users_tree, "none of the series fits")


def test_unapply(users_tree, prepare):
    prepare(users_tree)
    assert_refused(users_tree, "has nothing of the series", target="unapply")
    stock, _ = state(users_tree)
    for asked in ("fork", "unmap"):
        assert make_apply(users_tree, f"SERIES={asked}").returncode == 0
    assert (users_tree / "mm/batch/fork.c").exists()

    assert make_apply(users_tree, target="unapply").returncode == 0
    assert state(users_tree)[0] == stock
    assert make_apply(users_tree).returncode == 0
    assert_patched(users_tree)


def test_another_version_is_upgraded(users_tree, prepare, tmp_path_factory):
    old = shutil.copytree(ROOT, tmp_path_factory.mktemp("old") / "series",
                          ignore=shutil.ignore_patterns(".git", "build"))
    (old / "VERSION").write_text("0.1\n")
    edit(old / "mm/batch/zap.c", "NR_RUNS", "OLD_NAME")
    edit(next(old.glob("patches/00-*/01-*")), "+S:\tMaintained", "+S:\tOld")
    prepare(users_tree)
    subprocess.run(["make", "-C", old, "apply", f"KERNEL={users_tree}"], env=environment(),
                   check=True)
    assert (users_tree / "localversion-padata").read_text() == "-padata0.1\n"

    assert f"of version {series.VERSION} to" in make_apply(users_tree).stderr
    assert_patched(users_tree)


def test_an_edit_of_our_lines_is_kept(users_tree, prepare):
    prepare(users_tree)
    assert make_apply(users_tree).returncode == 0
    edit(users_tree / "mm/batch/zap.c", "NR_RUNS", "MINE")
    for target in ("apply", "unapply"):
        assert_refused(users_tree, "mm/batch/zap.c", target=target)


def test_a_patched_tree_without_a_record(users_tree):
    assert make_apply(users_tree).returncode == 0
    (users_tree / ".padata-applied").unlink()
    for target in ("apply", "unapply"):
        assert_refused(users_tree, "has no record of how", target=target)


def test_uncommitted_work_is_kept(users_tree):
    put_under_git(users_tree)
    with (users_tree / "mm/memory.c").open("a") as file:
        file.write("/* mine */\n")
    assert_refused(users_tree, "mm/memory.c")


def test_not_a_kernel(tmp_path):
    assert_refused(tmp_path, "not the top of a Linux source tree")
    assert "does not exist" in make_apply(tmp_path / "nothing").stderr
    assert "name the tree" in make_apply("").stderr
