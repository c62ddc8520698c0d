"""scripts/bench-deferred-init.sh, and the teardown benchmark as users run it."""

import gzip
import json
import shutil
import subprocess

import pytest

from harness import kernel, programs
from harness.common import ROOT

HEADER = "format,benchmark,subject,kernel,threads,run,ms,cpu_ms\n"


def boot(threads, us, cmdline=None):
    """The seconds and the text of a boot's messages. Node 1 is the slower."""
    if cmdline is None:
        cmdline = "ro" if threads is None else f"ro deferred_init_threads={threads}"
    lines = [(0, "Linux version 7.3.8 (gcc) #1 SMP"),
             *((0.1, f"Kernel command line: {part}") for part in cmdline.split("\n"))]
    for node, time in enumerate((us // 2, us)):
        at = 1 + time / 1e6
        lines.append((at, f"node {node} deferred pages initialised in {time // 1000}ms"))
        if threads is not None:
            lines.append((at, f"node {node} deferred init: 99 pages, {threads or 8} threads, "
                              f"{time} us"))
    return [*lines, (2 + us / 1e6, "Run /sbin/init as init process")]


BOOTS = [*boot(None, 800000), *boot(1, 300000), *boot(4, 100000), *boot(1, 500000)]
TABLE = [["stock", "800.0", "-", "1.00x", "2800.0", "-", "1.00x", "1"],
         ["1", "400.0", "141.4", "2.00x", "2400.0", "141.4", "1.17x", "2"],
         ["4", "100.0", "-", "8.00x", "2100.0", "-", "1.33x", "1"]]


def dmesg(at, text):
    return f"[{at:12.6f}] {text}"


def log(lines, form=dmesg):
    return "".join(f"{form(*line)}\n" for line in lines)


TIMED = {
    "dmesg": dmesg,
    "raw": lambda at, text: f"<6>{dmesg(at, text)}",
    "decoded": lambda at, text: f"kern  :info  : {dmesg(at, text)}",
    "deltas": lambda at, text: f"[{at:12.6f} <    0.000123>] {text}",
    "coloured": lambda at, text: f"\x1b[32m[{at:12.6f}] \x1b[0m{text}",
    "caller": lambda at, text: f"[{at:12.6f}][    T1] {text}",
    "iso": lambda at, text: f"2026-01-02T23:59:{at + 7:09.6f}+00:00 {text}".replace(".", ",", 1),
    "json": lambda at, text: f'{{\n  "pri": 6,\n  "time": {at:12.6f},\n  "msg": "{text}"\n}},',
    "json, run on": lambda at, text: f'"time": {at:.6f},\n"msg": "{text}\\nLinux version 1"',
    "kmsg": lambda at, text: f"6,55,{at * 1e6:.0f},-;{text}",
    "syslog": lambda at, text: f"2026-01-02T10:00:00.5+01:00 db1 kernel: {dmesg(at, text)}",
    "journal monotonic": lambda at, text: f"[{at:12.6f}] db1 kernel: {text}",
    "journal json": lambda at, text: json.dumps(
        {"MESSAGE": text, "_SOURCE_MONOTONIC_TIMESTAMP": f"{at * 1e6:.0f}"}),
    "console": lambda at, text: f"\0[  77.1] {dmesg(at, text)}\r",
}
UNTIMED = {
    "no time": lambda at, text: text,
    "ctime": lambda at, text: f"[Fri Jan  2 10:00:00 2026] {text}",
    "relative": lambda at, text: f"[  +0.000123] {text}",
    "journal": lambda at, text: f"Jan 02 10:00:00 db1 kernel: {text}",
}


@pytest.fixture
def script(tmp_path):
    """Runs a copy, outside the checkout."""
    copy = shutil.copy(ROOT / "scripts/bench-deferred-init.sh", tmp_path)

    def run(*args, stdin=""):
        return subprocess.run([copy, *args], cwd=tmp_path, input=stdin, capture_output=True,
                              text=True)
    return run


def table(done):
    assert done.returncode == 0, done.stderr
    body = done.stdout.partition("runs\n")[2]
    return [line.split() for line in body.splitlines() if line.startswith(" ")]


@pytest.mark.parametrize("form", TIMED)
def test_report(script, form):
    done = script("report", "-", stdin=log(BOOTS, TIMED[form]))
    assert table(done) == TABLE
    assert "boot 3, threads 4, node 0: 50.0 ms\n" in done.stdout


@pytest.mark.parametrize("form", UNTIMED)
def test_report_without_timestamps(script, form):
    done = script("report", "-", stdin=log(BOOTS, UNTIMED[form]))
    assert table(done) == [[*row[:4], "-", "-", "-", row[7]] for row in TABLE]
    assert "4 of its boots have no boot time" in done.stderr


def test_copies_of_a_boot_count_once(script, tmp_path):
    (tmp_path / "kern.log.2.gz").write_bytes(gzip.compress(log(BOOTS, TIMED["syslog"]).encode()))
    (tmp_path / "a $(b) 'c'=d").write_text(log(BOOTS + BOOTS), encoding="utf-16")
    assert table(script("report", "kern.log.2.gz", "a $(b) 'c'=d")) == TABLE


@pytest.mark.parametrize("lines", [
    BOOTS[::-1],
    [line for line in BOOTS for _ in range(2)],
    [line for line in BOOTS if "initialised in 100ms" not in line[1]],
], ids=["reversed", "doubled", "garbled"])
def test_a_disturbed_log(script, lines):
    assert table(script("report", "-", stdin=log(lines))) == TABLE


def test_grep_of_a_log(script):
    done = script("report", "-", stdin=log(line for line in BOOTS if "deferred init:" in line[1]))
    assert [row[:2] for row in table(done)] == [row[:2] for row in TABLE[1:]]
    assert "3 of its boots lack their start" in done.stderr


def test_a_log_without_a_boot_hides_no_other(script, tmp_path):
    (tmp_path / "kern.log.1").write_text("usb 1-1: new device\n")
    done = script("report", "kern.log.1", "-", stdin=log(BOOTS))
    assert table(done) == TABLE and "kern.log.1: no deferred init lines" in done.stderr


def test_speed_ups_share_a_base(script):
    text = log(boot(None, 800000), UNTIMED["journal"]) + log(boot(1, 400000))
    assert table(script("report", "-", stdin=text))[1][3:7] == ["2.00x", "2400.0", "-", "-"]


def test_mixed_kernels_are_named(script):
    text = log(boot(None, 900000)).replace("7.3.8", "6.1.0") + log(BOOTS)
    assert "stock, mixes the kernels 6.1.0 and 7.3.8" in script("report", "-", stdin=text).stderr


@pytest.mark.parametrize("cmdline, threads", [
    ("ro", "0"), ("deferred_init_threads=many", "0"), ("ro -- deferred_init_threads=3", "0"),
    ('deferred_init_threads=2 deferred-init-threads="03"', "3"),
    ("deferred_init_threads=3 \\\nquiet", "3"),
])
def test_threads_are_read_as_the_kernel_reads_them(script, cmdline, threads):
    assert table(script("report", "-", stdin=log(boot(0, 1000, cmdline))))[0][0] == threads


@pytest.mark.parametrize("lines, cause", [
    ([], "it is empty"),
    (BOOTS[4:5], "ring buffer may have wrapped"),
    (BOOTS[:2], "ends too early"),
    (BOOTS[:2] + BOOTS[4:5], "lacks CONFIG_DEFERRED_STRUCT_PAGE_INIT"),
])
def test_a_log_without_the_lines(script, lines, cause):
    done = script("report", "-", stdin=log(lines))
    assert done.returncode and cause in done.stderr


def test_format_1_opens(script):
    saved = HEADER + ("1,deferred-init,node 0,7.3.8,stock,a,80.5,\n1,boot,,7.3.8,stock,a,900,\n"
                      "1,deferred-init,node 0,7.3.8,2,b,40.25,\n")
    for text in (saved, "\ufeff" + saved.replace(",", ";").replace(".5", ",5")):
        assert table(script("report", "-", stdin=text)) == [
            ["stock", "80.5", "-", "1.00x", "900.0", "-", "1.00x", "1"],
            ["2", "40.2", "-", "2.00x", "-", "-", "-", "1"]]
    assert 'line 5: format "2" is unknown' in script("report", "-", stdin=saved + "2,x").stderr
    assert "more cells" in script("report", "-", stdin=saved.replace("900", '"1,900.5"')).stderr


def test_a_sweep_on_a_server(script, tmp_path):
    def record(threads, us):
        return script("record", "--cpus", "6", "--threads", "1, 50%", "--repeats", "2", "-",
                      stdin=log(boot(threads, us))).stdout.splitlines()[-1]

    for threads, us, left, following in [(None, 900000, 4, 1), (1, 400000, 3, 3),
                                         (1, 400000, 3, 3), (3, 200000, 2, 1), (1, 402000, 1, 3)]:
        assert record(threads, us).endswith(
            f"to go: {left}. Boot next with deferred_init_threads={following}")
    assert record(3, 202000).endswith("The sweep is complete.")
    assert [row[:2] for row in table(script("report", "deferred-init.csv"))] == [
        ["stock", "900.0"], ["1", "401.0"], ["3", "201.0"]]

    assert script("plot", "--output", "it's.svg", "deferred-init.csv").returncode == 0
    assert ">deferred init<" in (tmp_path / "it's.svg").read_text()


def test_another_file_is_not_written_to(script, tmp_path):
    (tmp_path / "notes").write_text("mine\n")
    assert "not a file of results" in script("report", "--csv=notes", "-", stdin=log(BOOTS)).stderr
    assert (tmp_path / "notes").read_text() == "mine\n"
    assert "not a regular file" in script("report", "--csv=-", "-", stdin=log(BOOTS)).stderr


def test_teardown_writes_the_same_format(script):
    saved = subprocess.check_output([programs.teardown(), "--csv", "exit", "4k", "8", "3"],
                                    text=True)
    assert saved.startswith(HEADER)
    done = script("report", "-", stdin=saved + saved)
    assert done.stdout.startswith("exit 4k 8 MiB\n")
    (_, ms, _, _, runs), = table(done)
    assert float(ms) > 0 and runs == "3"


@pytest.mark.parametrize("args, message", [
    (["--threads", "1,two"], "'two' is not a whole number"),
    (["--threads", "200%"], "from 1 to 100"),
    (["--cpus", "3", "--nodes", "2"], "cannot be shared evenly"),
    (["--memory", "65536"], "the guest needs 67108864 MiB"),
    (["--memory", "65536", "--sparse"], "the guest needs 2097664 MiB"),
    (["--baseline", "no such image"], "cannot read the kernel image"),
])
def test_a_guest_is_refused(script, args, message):
    done = script(*args, __file__)
    assert done.returncode and message in done.stderr


def test_guests(script, debug_kernel):
    done = script("--threads", "50%, 02", "--repeats", "1", "--memory", "5", "--cpus", "4",
                  "--nodes", "2", "--csv", "saved", kernel.image(debug_kernel))
    rows = table(done)
    assert [row[0] for row in rows] == ["1", "2"]
    assert rows[0][3] == rows[0][6] == "1.00x"
    assert 0 < float(rows[1][1]) < float(rows[1][4])
    assert table(script("report", "saved")) == rows
