"""The harness must not pass a bad guest or a bad build."""

import contextlib
import re
import subprocess

import pytest

from harness import guest, ktap, portability, tree, stressors, upstream
from harness.common import ROOT, Failure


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

    monkeypatch.setenv("ONLY", "pcrypt,flaky")
    monkeypatch.setattr(upstream.kernel, "build", lambda config, stock: stock)
    monkeypatch.setattr(upstream, "build_tests", list)
    monkeypatch.setattr(upstream, "all_commands", lambda tests: ["flaky"])
    monkeypatch.setattr(guest, "run", fake_guest)
    with pytest.raises(Failure, match="worse.*flaky") if worse else contextlib.nullcontext():
        upstream.main()
    assert left == {True: [], False: []}


@pytest.mark.parametrize("on_patched, on_stock, message", [
    ([], [], None), (["vm"], ["vm"], None), (["vm", "brk"], ["brk"], "only on the patched.*: vm$"),
    (stressors.NAMES, stressors.NAMES, "too many"),
])
def test_a_stressor_that_fails_is_run_on_stock(monkeypatch, on_patched, on_stock, message):
    def failed_on(stock, names, seed):
        others = [name for name in stressors.NAMES if name != "vm"]
        assert names == (on_patched if stock else ["vm", *others])
        return on_stock if stock else on_patched

    monkeypatch.setattr(stressors, "failed_on", failed_on)
    with pytest.raises(Failure, match=message) if message else contextlib.nullcontext():
        stressors.run(stressors.NAMES, 1)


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
