"""The statistics and the page of make bench."""

import re

import pytest

from harness import bases, report, series, tree, uml
from harness.bench import main, native, regressions
from harness.bench.cases import BOOTED_OFF, OFF, PATCHED, STOCK, Case, Group
from harness.common import Failure


@pytest.mark.parametrize("before, after, text", [
    # Drift that both sides share does not widen the interval.
    ([100, 200, 400], [50, 100, 200], "2.00x (2.00-2.00)"),
    # The logs are ln 2 and ln 2 ± 0.1, so the margin is 4.303 * 0.1 / sqrt(3).
    ([221.034, 200, 180.967], [100] * 3, "2.00x (1.56-2.56)"),
    ([150, 100, 130], [100] * 3, "no difference (0.75-2.08)"),
    ([50, 51, 49], [100] * 3, "0.50x (0.48-0.53)"),
    ([3], [2], "1.50x (one run)"),
])
def test_ratio(before, after, text):
    assert report.ratio(before, after) == text


@pytest.mark.parametrize("freedom, published", [(3, 3.182), (4, 2.776), (9, 2.262), (30, 2.042)])
def test_student_t(freedom, published):
    assert report.student_t(freedom) == pytest.approx(published, rel=0.01)


def test_every_kernel_goes_first_equally_often():
    rounds = [report.in_turn("abcd", run) for run in range(8)]
    assert all(sorted(order) == list("abcd") for order in rounds)
    assert sorted(order[0] for order in rounds) == list("aabbccdd")


def test_native_times_are_medians_for_each_page():
    calls = [native.Call("small", "", "", repeats=3), native.Call("large", "", "", repeats=1)]
    text = "".join(f"teardown a b {mib} {ns} 1 0x0 0 0 0\r\n"
                   for mib, ns in ((0.5, 12800), (0.5, 256), (0.5, 384), (2, 5120)))
    assert native.per_page(text, calls) == {"small": 3, "large": 10}
    with pytest.raises(Failure, match="printed 4 times for 1 calls"):
        native.per_page(text, calls[:1])


if bases.CURRENT == bases.NEWEST:
    @pytest.mark.parametrize("rev", ["base", "HEAD"])
    def test_the_patch_of_user_mode_linux_fits(debug_kernel, rev):
        changed = series.commit(tree.PATCHED, rev, [series.Patch.load(uml.PATCH)])
        assert "arch/um/kernel/native.c" in series.git(tree.PATCHED, "diff", "--stat", rev, changed)


def test_a_table_replaces_only_its_own_place():
    def page(text):
        return ("<!-- make bench ONLY=boot-work -->\nkept\n<!-- end -->\n"
                f"<!-- make bench ONLY=boot -->\n{text}<!-- end -->\nprose <!-- end -->\n")

    assert main.with_table(page("old\n"), "make bench ONLY=boot", "\\1 x\n") == page("\\1 x\n")


def test_every_place_in_the_page_has_its_table():
    places = re.findall(r"<!-- make bench ONLY=(\S+) -->\n(.*?)<!--", main.PAGE.read_text(), re.S)
    assert places
    for name, text in places:
        assert name in main.BENCHMARKS | main.NATIVE and f"`make bench ONLY={name}`" in text


@pytest.mark.parametrize("case, mode, change, fault", [
    ("munmap", OFF, {"instructions": 1_029_000, "atomics": 1_030, "IPIs": 2}, None),
    ("munmap", OFF, {"instructions": 300_000}, None),
    ("munmap", OFF, {"instructions": 1_031_000}, "1,031,000 instructions, stock 1,000,000"),
    ("munmap", OFF, {"lock holds": 1_040}, "1,040 lock holds"),
    ("munmap", OFF, {"atomics": 1_040}, "1,040 atomics"),
    ("munmap", BOOTED_OFF, {"instructions": 300_000}, "not off, 30%"),
    ("pin", PATCHED, {"IPIs": 7}, None),
    ("pin", PATCHED, {"IPIs": 8}, "8 IPIs"),
    ("pin", OFF, {"IPIs": 7}, "7 IPIs"),
    ("munmap", PATCHED, {"IPIs": 7}, "7 IPIs"),
])
def test_a_regression_needs_a_reason_that_covers_it(monkeypatch, case, mode, change, fault):
    monkeypatch.setattr(regressions, "REASONS",
                        [regressions.Reason("", [PATCHED], "^pin", {"IPIs": (0, 5)})])
    stock = {"instructions": 1_000_000, "lock holds": 1_000, "atomics": 1_000, "IPIs": 0}
    found = list(regressions.faults(case, mode, stock, stock | change))
    assert len(found) == bool(fault) and all(fault in text for text in found)


@pytest.mark.parametrize("stock, off, faulty", [
    ([1000], [1000], False),
    ([1000], [1100], True),
    # Stock was lucky once, and then the other was unlucky twice.
    ([900, 1000, 1000, 1000], [1000] * 4, False),
    ([1000] * 4, [1000, 1000, 1200, 1200], False),
    ([900, 1000, 1100, 1200], [950, 1050, 1150, 1250], True),
])
def test_a_closer_look_treats_every_kernel_alike(monkeypatch, stock, off, faulty):
    asked = []

    def measure(group, mode):
        asked.append((mode, [case.operation for case in group.cases]))
        ours, theirs = ([1100], [1000]) if len(group.cases) == 2 else (off, stock)
        return {str(case): [dict.fromkeys(regressions.COLUMNS, 1) | {"instructions": count} for
                            count in (ours if (mode, case.operation) == (OFF, "exit") else theirs)]
                for case in group.cases}

    monkeypatch.setattr(regressions, "measure", measure)
    found = regressions.measure_closely(Group("", [Case("munmap"), Case("exit")]))
    assert asked[len(found):] == [(mode, ["exit"] * regressions.CLOSER_LOOKS) for mode in found]
    case = str(Case("exit"))
    assert any(regressions.faults(case, OFF, found[STOCK][case], found[OFF][case])) == faulty


def test_off_must_be_within_one_percent(monkeypatch, tmp_path):
    def results(off):
        return {mode: {"munmap": dict.fromkeys(regressions.COLUMNS, 1)
                       | {"instructions": off if mode == BOOTED_OFF else 1000}}
                for mode in (STOCK, *regressions.MODES)}

    monkeypatch.setattr(regressions, "TABLES", tmp_path)
    assert "100.9%" in regressions.report(results(1009))
    with pytest.raises(Failure, match="mm_parallel=off: the median case takes 101.1%"):
        regressions.report(results(1011))
