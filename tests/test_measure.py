"""scripts/bench-deferred-init.sh, and the teardown benchmark as users run it."""

import gzip
import json
import os
import quopri
import re
import shutil
import subprocess
import textwrap

import pytest

from harness import guest, kernel, programs, qemu
from harness.common import ROOT

HEADER = "format,benchmark,subject,kernel,threads,run,ms,cpu_ms\n"
INIT, BOOT = "deferred init", "boot up to init"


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
TABLE = {
    INIT: [["stock", "800.0", "-", "1.00x", "-", "1"],
           ["1", "400.0", "141.4", "2.07x", "-", "2"],
           ["4", "100.0", "-", "8.00x", "-", "1"]],
    BOOT: [["stock", "2800.0", "-", "1.00x", "-", "1"],
           ["1", "2400.0", "141.4", "1.17x", "-", "2"],
           ["4", "2100.0", "-", "1.33x", "-", "1"]],
}


def old_boot(ms):
    """As RHEL 7 logs it."""
    return [(0, "Linux version 3.10.0-1160.el7.x86_64 (gcc) #1 SMP"),
            (0, "Kernel command line: ro"),
            (1 + ms / 2e3, f"node 0 initialised, 12345678 pages in {ms // 2}ms"),
            (1 + ms / 1e3, f"node 1 initialised, 12345678 pages in {ms}ms"),
            (4, "Freeing unused kernel memory: 1984k freed"),
            (4.1, "Freeing unused kernel memory: 392k freed"),
            (9, "dax0.0 initialised, 4096 pages in 7ms")]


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


@pytest.fixture
def guests(script, tmp_path, monkeypatch):
    """Runs the guest mode with a QEMU that prints, for each row, its next boot."""
    fake = tmp_path / "qemu-system-x86_64"
    fake.write_text("""#!/bin/bash
name=stock
[[ $* =~ deferred_init_threads=([0-9]+) ]] && name=${BASH_REMATCH[1]}
[[ $name == stock && $* =~ time=1\\ mm_parallel=off ]] && name=off
echo $name >>booted
cat $name.$(grep -cx $name booted)
""")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def run(boots, *args):
        for name, logs in boots.items():
            for number, lines in enumerate(logs, 1):
                (tmp_path / f"{name}.{number}").write_text(log(lines))
        baseline = ["--baseline", __file__] if "stock" in boots else []
        counts = [name for name in boots if name != "stock"]
        return script("--memory", "1", "--sparse", "--threads", " ".join(counts), "--repeats",
                      str(len(boots[counts[0]])), *baseline, *args, __file__)
    return run


def timed(threads, *times):
    return [boot(threads, ms * 1000) for ms in times]


def table(done):
    """The rows under each title, in their order."""
    assert done.returncode == 0, done.stderr
    return {title: [re.split(r"(?<!no) +", line.strip()) for line in body.splitlines()]
            for title, body in re.findall(r"(.+)\n threads +ms .*\n((?: .*\n)+)", done.stdout)}


@pytest.mark.parametrize("form", TIMED)
def test_report(script, form):
    done = script("report", "-", stdin=log(BOOTS, TIMED[form]))
    assert table(done) == TABLE
    assert "boot 3, threads 4, node 0: 50.0 ms\n" in done.stdout


@pytest.mark.parametrize("form", UNTIMED)
def test_report_without_timestamps(script, form):
    done = script("report", "-", stdin=log(BOOTS, UNTIMED[form]))
    assert table(done) == {INIT: TABLE[INIT]}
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
    assert [row[:2] for row in table(done)[INIT]] == [row[:2] for row in TABLE[INIT][1:]]
    assert "3 of its boots lack their start" in done.stderr


def test_a_log_without_a_boot_hides_no_other(script, tmp_path):
    (tmp_path / "kern.log.1").write_text("usb 1-1: new device\n")
    done = script("report", "kern.log.1", "-", stdin=log(BOOTS))
    assert table(done) == TABLE and "kern.log.1: no deferred init lines" in done.stderr


def test_speed_ups_share_a_base(script):
    text = log(boot(None, 800000), UNTIMED["journal"]) + log(boot(1, 400000))
    rows = table(script("report", "-", stdin=text))
    assert rows[INIT][1][3] == "2.00x"
    assert rows[BOOT] == [["1", "2400.0", "-", "-", "-", "1"]]


@pytest.mark.parametrize("stock, patched, expected", [
    ((800, 900, 1000), (300, 500), ["no difference", "0.18-30.10"]),
    ((800, 900, 1000), (300, 310, 330, 340), ["2.80x", "2.22-3.54"]),
    ((300, 310, 330, 340), (800, 900, 1000), ["0.36x", "0.28-0.45"]),
    ((800, 900), (400,), ["2.12x", "-"]),
    ((0, 4), (2, 3), ["-", "-"]),
    ((2, 3), (0, 4), ["-", "-"]),
])
def test_unpaired_intervals(script, stock, patched, expected):
    text = log(sum(timed(None, *stock) + timed(2, *patched), []))
    assert table(script("report", "-", stdin=text))[INIT][1][3:5] == expected


def test_runs_without_spread(script):
    saved = HEADER + "".join(f"1,deferred-init,node 0,7.3.8,{threads},{threads}-{run},{ms},\n"
                             for threads, ms, runs in (("stock", 12, 7), (1, 12, 3), (2, 4, 2))
                             for run in range(runs))
    assert [row[3:5] for row in table(script("report", "-", stdin=saved))[INIT][1:]] == [
        ["no difference", "1.00-1.00"], ["3.00x", "3.00-3.00"]]


def test_an_old_kernel_has_no_boot_time(script):
    done = script("report", "-", stdin=log(old_boot(1200) + old_boot(1400)))
    assert table(done) == {INIT: [["stock", "1300.0", "141.4", "1.00x", "-", "2"]]}
    assert "before 4.19" in done.stderr and "too fast" not in done.stderr


def test_old_boots_are_told_apart_without_their_start(script):
    old, new = old_boot(1200), old_boot(1400)
    done = script("report", "-", stdin=log(old[4:] + old[2:3] + old[4:] + new[3:] + old[4:]))
    assert "boot 2, threads stock, node 1: 1400.0 ms" in done.stdout


def test_the_end_of_a_lost_boot_is_ignored(script):
    done = script("report", "-", stdin=log(BOOTS[4:5] + old_boot(1200)[2:]))
    assert table(done) == {INIT: [["stock", "1200.0", "-", "1.00x", "-", "1"]]}


def test_boot_time_is_not_taken_from_freeing_memory(script):
    lines = old_boot(1200)[:-1] + [(4.5, "Run /init as init process"),
                                   (4.6, "Run /sbin/init as init process")]
    assert table(script("report", "-", stdin=log(lines)))[BOOT][0][1] == "4500.0"


def test_a_stopped_clock_is_pointed_out(script):
    done = script("report", "-", stdin=log(old_boot(1)))
    assert "12345678 pages in 1 ms is too fast to be true" in done.stderr


def test_mixed_kernels_are_named(script):
    text = log(boot(None, 900000)).replace("7.3.8", "6.1.0") + log(BOOTS)
    assert "stock, mixes the kernels 6.1.0 and 7.3.8" in script("report", "-", stdin=text).stderr


@pytest.mark.parametrize("cmdline, threads", [
    ("ro", "0"), ("deferred_init_threads=many", "0"), ("ro -- deferred_init_threads=3", "0"),
    ('deferred_init_threads=2 deferred-init-threads="03"', "3"),
    ("deferred_init_threads=3 \\\nquiet", "3"),
])
def test_threads_are_read_as_the_kernel_reads_them(script, cmdline, threads):
    done = script("report", "-", stdin=log(boot(0, 1000, cmdline)))
    assert table(done)[INIT][0][0] == threads


CAUSES = {"empty", "wrapped", "quiet", "too early", "older than 4.2", "CONFIG_", "little memory"}


@pytest.mark.parametrize("lines, causes", [
    ([], {"empty"}),
    (BOOTS[4:5], {"wrapped", "quiet"}),
    (BOOTS[:2], {"too early", "quiet", "CONFIG_", "little memory"}),
    (BOOTS[:2] + BOOTS[4:5], {"CONFIG_", "little memory"}),
    (old_boot(2)[:2] + old_boot(2)[4:], {"older than 4.2", "CONFIG_", "little memory"}),
    ([(0, "Linux version 4.14.0")] + old_boot(2)[4:], {"CONFIG_", "little memory"}),
])
def test_a_log_without_the_lines(script, lines, causes):
    done = script("report", "-", stdin=log(lines))
    assert done.returncode and {cause for cause in CAUSES if cause in done.stderr} == causes


def test_format_1_opens(script):
    saved = HEADER + ("1,deferred-init,node 0,7.3.8,stock,a,80.5,\n1,boot,,7.3.8,stock,a,900,\n"
                      "1,deferred-init,node 0,7.3.8,2,b,40.25,\n")
    for text in (saved, "\ufeff" + saved.replace(",", ";").replace(".5", ",5")):
        assert table(script("report", "-", stdin=text)) == {
            INIT: [["stock", "80.5", "-", "1.00x", "-", "1"],
                   ["2", "40.2", "-", "2.00x", "-", "1"]],
            BOOT: [["stock", "900.0", "-", "1.00x", "-", "1"]]}
    assert 'line 5: format "4" is unknown' in script("report", "-", stdin=saved + "4,x").stderr
    assert "more cells" in script("report", "-", stdin=saved.replace("900", '"1,900.5"')).stderr


def with_phases(threads, us, text=None):
    *lines, init = boot(threads, us)
    text = text or f"memory init: {us + 7500} us, memmap 7000, deferred {us}, page_ext 500"
    return [*lines, (1.9, text), init]


PHASED = [*boot(None, 800000), *with_phases(0, 50000), *with_phases(1, 300000),
          *with_phases(1, 500000)]
PHASES = """
memory init, mean ms of each phase
 threads          1       auto
  memmap        7.0        7.0
deferred      400.0       50.0
page_ext        0.5        0.5
     all      407.5       57.5
"""


@pytest.mark.parametrize("form", [*TIMED.values(), *UNTIMED.values()], ids=[*TIMED, *UNTIMED])
def test_phases_are_reported(script, form):
    done = script("report", "-", stdin=log(PHASED, form))
    assert done.stdout.endswith(PHASES)
    assert [row[1] for row in table(done)[INIT]] == ["800.0", "400.0", "50.0"]


def test_phases_join_a_file_of_format_1(script, tmp_path):
    script("report", "--csv", "saved", "-", stdin=log(BOOTS[:5]))
    old = (tmp_path / "saved").read_text()
    assert {line[0] for line in old.splitlines()[1:]} == {"1"}

    for lines in (PHASED[5:11], PHASED[11:], PHASED):
        done = script("record", "--csv", "saved", "-", stdin=log(lines))
    assert PHASES in done.stdout and script("report", "saved").stdout.endswith(PHASES)
    assert (tmp_path / "saved").read_text().startswith(old)


def test_phases_that_are_cut_short_are_left_out(script):
    cut = with_phases(1, 900000, "memory init: 907500 us, memmap 7000, deferred 90")
    assert script("report", "-", stdin=log(PHASED + cut)).stdout.endswith(PHASES)


def test_phases_are_plotted(script, tmp_path):
    assert script("plot", "--output", "plot.svg", "-", stdin=log(PHASED)).stderr == ""
    picture = (tmp_path / "plot.svg").read_text()
    for label in ("memory init, ms", "memmap", "deferred", "page_ext", f"{INIT}, over stock"):
        assert f">{label}<" in picture


REFUSAL = 'deferred_init_threads: ignoring "{}", which is not a number of threads'


def logged(cmdline, us, *said):
    """A boot with phases, in which the kernel says this about its parameters."""
    version, *lines = boot(0, us, cmdline)
    *_, phases, init = with_phases(0, us)
    return [version, *((0, text) for text in said), *lines[:-1], phases, init]


def off_boot(us, more=""):
    return logged(f"ro mm_parallel=off {more}", us, "mm_parallel: off")


def without_cmdline(lines):
    return [line for line in lines if "command line" not in line[1]]


def test_off_is_the_baseline(script, tmp_path):
    for lines in (logged("ro", 7900), off_boot(34200)):
        done = script("record", "--threads", "0 1", "-", stdin=log(lines))
    assert done.stdout.endswith("deferred_init_threads=1, without mm_parallel=off\n")
    for done in (done, script("report", "deferred-init.csv")):
        assert table(done)[INIT] == [["off", "34.2", "-", "1.00x", "-", "1"],
                                     ["0", "7.9", "-", "4.33x", "-", "1"]]
        assert [row[0] for row in table(done)[BOOT]] == ["off", "0"]
        assert re.search(r"threads +off +auto\n.*\ndeferred +34.2 +7.9\n", done.stdout)
        assert done.stderr == ""
    saved = [row.split(",") for row in (tmp_path / "deferred-init.csv").read_text().split("\n")]
    assert {(row[0], row[4]) for row in saved[1:-1]} == {("1", "0"), ("2", "0"), ("3", "off")}


MIXED = [*with_phases(1, 200000), *off_boot(300000, "deferred_init_threads=2"),
         *off_boot(400000), *with_phases(0, 100000)]


def test_off_follows_stock_and_keeps_its_thread_count(script):
    done = script("report", "-", stdin=log(MIXED + boot(None, 800000, "mm_parallel=off")))
    assert [(row[0], row[3]) for row in table(done)[INIT]] == [
        ("stock", "1.00x"), ("off", "2.00x"), ("off/2", "2.67x"), ("1", "4.00x"), ("0", "8.00x")]
    assert re.search(r"threads +off +off/2 +1 +auto\n", done.stdout)


@pytest.mark.parametrize("stock, base, dots", [([], "mm_parallel=off", 3), (BOOTS[:5], "stock", 4)])
def test_off_is_plotted(script, tmp_path, stock, base, dots):
    assert script("plot", "--output", "plot.svg", "-", stdin=log(MIXED + stock)).stderr == ""
    picture = (tmp_path / "plot.svg").read_text()
    for label in (f"{INIT}, over {base}", f"{INIT} when off, over {base}", "off", "off/2"):
        assert f">{label}<" in picture
    assert picture.count("xlink:href='#gpPt6'") == 2 * (dots + 2)


@pytest.mark.parametrize("cmdline, row", [
    *((f"mm_parallel={value}", "off") for value in "off OFF of 0 n No false disabled".split()),
    *((f"mm_parallel=off mm_parallel={value}", "0") for value in "on 1 Yes true enable".split()),
    *((f"mm_parallel=off mm_parallel{value}", "off") for value in ("", "=", "=o", "=2", "='on'")),
    ("mm-parallel=off", "off"), ('mm_parallel="off"', "off"), ('"mm_parallel=off"', "off"),
    ("quiet \\\nmm_parallel=off", "off"), ("-- mm_parallel=off", "0"), ("x.mm_parallel=off", "0"),
    ('a="b mm_parallel=off c"', "0"), ('a="b -- c" mm_parallel=off', "off"),
    ('a="b deferred_init_threads=2 c"', "0"), ("deferred_init_threads=+2 mm_parallel=0", "off/2"),
])
@pytest.mark.parametrize("form", ["dmesg", "journal json"])
def test_the_switch_is_read_as_the_kernel_reads_it(script, form, cmdline, row):
    done = script("report", "-", stdin=log(boot(0, 1000, cmdline), TIMED[form]))
    assert table(done)[INIT][0][0] == row


def test_6_12_knows_fewer_spellings(script):
    text = log(boot(0, 1000, "mm_parallel=disable")).replace("7.3.8", "6.12.60")
    done = script("report", "-", stdin=text)
    assert table(done)[INIT][0][0] == "0" and 'refused "mm_parallel=disable"' in done.stderr


@pytest.mark.parametrize("first", [0, 1], ids=["with version", "without"])
def test_off_without_a_command_line(script, first):
    boots = [off_boot(400000), logged("", 100000),
             logged("", 200000, "mm_parallel: off", "mm_parallel: on"), off_boot(600000)]
    done = script("report", "-", stdin="".join(log(without_cmdline(b)[first:]) for b in boots))
    assert [row[:2] for row in table(done)[INIT]] == [["off", "500.0"], ["8", "150.0"]]
    assert "4 of its boots lack their start" in done.stderr


def test_record_asks_for_off(script):
    done = script("record", "--threads", "1 off", "-", stdin=log(boot(1, 1000)))
    assert done.stdout.endswith("next with mm_parallel=off, without deferred_init_threads=\n")


FORMAT_2 = HEADER + """\
1,deferred-init,node 0,7.3.8,0,17100-17,17.100,
1,deferred-init,node 1,7.3.8,0,17100-17,34.200,
2,memory-init,memmap,7.3.8,0,17100-17,7.000,
2,memory-init,deferred,7.3.8,0,17100-17,34.200,
2,memory-init,page_ext,7.3.8,0,17100-17,0.500,
1,boot,,7.3.8,0,17100-17,2034.200,
"""


def test_off_joins_a_file_of_format_2(script, tmp_path):
    (tmp_path / "saved").write_text(FORMAT_2)
    done = script("report", "--csv", "saved", "-", stdin=log(off_boot(68400)))
    assert [row[:2] for row in table(done)[INIT]] == [["off", "68.4"], ["0", "34.2"]]
    assert done.stdout.endswith("     all       75.9       41.7\n") and done.stderr == ""

    done = script("report", "--csv", "saved", "-", stdin=log(off_boot(34200)))
    assert "run 17100-17 is in the rows 0 and off" in done.stderr
    assert (tmp_path / "saved").read_text().startswith(FORMAT_2)


def cut(line, width):
    return [line[at:at + width] for at in range(0, len(line), width)]


def at_spaces(line, width):
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


WRAPS = {
    "at spaces": at_spaces,
    "at hyphens and in long words": textwrap.wrap,
    "at a column": cut,
    "flowed": lambda line, width: [f"{part} \r" for part in at_spaces(line, width)],
    "quoted": lambda line, width: [f"> {part}" for part in at_spaces(line, width)],
    "quoted, at a column": lambda line, width: [f">> {part}" for part in cut(line, width)],
    "quoted, then wrapped": lambda line, width: at_spaces(f"> > {line}", width),
    "twice": lambda line, width: [again for part in at_spaces(line, width + 4)
                                  for again in at_spaces(f"> {part}", width)],
}


def long_boots(us):
    """Every kind of message, among others, and command lines that are easy to misread."""
    start = 'BOOT_IMAGE=/vmlinuz-7.3.8 root=UUID=0a1b2c3d-1234-5678 "acpi_osi=Windows 2020" ro'
    boots = [old_boot(us // 100), boot(16, us, f"{start} deferred-init-threads=16 quiet"),
             boot(1, us + 1, f"{start} deferred_init_threads=1 3 -- mm_parallel=off"),
             boot(0, us + 2, f'{start} \\\nmm_parallel="off"'),
             logged(f"{start} deferred_init_threads=50%", us + 4, REFUSAL.format("50%")),
             off_boot(us + 6)]
    others = ["usb 1-1: new device on node 0", "42 pages are reserved"]
    return [line for lines in boots for at, text in lines
            for line in ((at, text), (at, others[len(text) % 2]))]


@pytest.mark.parametrize("wrap, form", [
    *((wrap, form) for wrap in WRAPS for form in ("dmesg", "no time")),
    *((wrap, form) for wrap in ("quoted", "at a column")
      for form in ("caller", "iso", "kmsg", "syslog", "journal", "journal json")),
])
def test_a_wrapped_log(script, wrap, form):
    logs = {width: log(long_boots(width * 10000), {**TIMED, **UNTIMED}[form])
            for width in range(16, 133)}
    clean = script("report", "-", stdin="".join(logs.values()))
    wrapped = script("report", "-", stdin="".join(
        f"{part}\n" for width, text in logs.items() for line in text.splitlines()
        for part in WRAPS[wrap](line, width)))
    assert [(row[0], int(row[5]) / len(logs)) for row in table(clean)[INIT]] == [
        ("stock", 1), ("off", 2), ("1", 1), ("16", 1), ("0", 1)]
    assert wrapped.stdout.splitlines() == clean.stdout.splitlines()
    assert wrapped.stderr.splitlines() == clean.stderr.splitlines()
    assert "cannot be read" not in clean.stderr


@pytest.mark.parametrize("mail", [
    lambda text: textwrap.fill(text, 72),
    lambda text: text.replace("  ", "\xa0 ").replace("\n", "\n\n"),
    lambda text: "Content-Transfer-Encoding: quoted-printable\n\n"
                 + quopri.encodestring(text.encode()).decode(),
    lambda text: text.replace("=16 quiet\n", "=16 quiet\n\nLater I try mm_parallel=off too.\n"),
], ids=["refilled", "no-break spaces", "quoted-printable", "with a remark"])
def test_a_mailed_log(script, mail):
    text = log(long_boots(500000))
    assert script("report", "-", stdin=mail(text)).stdout == \
        script("report", "-", stdin=text).stdout != ""


@pytest.mark.parametrize("form", [dmesg, UNTIMED["no time"]], ids=["dmesg", "no time"])
def test_unreadable_lines_are_named(script, form):
    broken = ["node 7 initialised, 4000000 pages in", "node 6 deferred pages initialised in 9",
              "node 5 deferred init: 99 pages, 2 thr#ads, 7 us", "mm_parallel: o",
              "memory init: 907500 us, memmap 7000, deferred 90", "Run /sbin/init as",
              "deferred_init_threads: ignor", "node 4 deferred init: 9 pages, 2 threads, 50"]
    lines = [*BOOTS[:4], *((1.9, text) for text in broken), (1.9, "usb 1-1: new"), *BOOTS[4:]]
    done = script("report", "-", stdin=log(lines, form))
    assert table(done)[INIT] == TABLE[INIT] and "-: 8 of its lines cannot be read" in done.stderr
    assert [text for text in broken if f"\n  {text}" not in done.stderr] == []


@pytest.mark.parametrize("command", ["record", "report"])
@pytest.mark.parametrize("cmdline, refused, row", [
    *((f"deferred_init_threads={value}", f"deferred_init_threads={value}", "0")
      for value in ("50%", "-1", "0x4", "2.5", "auto", "")),
    ("deferred_init_threads", "deferred_init_threads=", "0"),
    ('deferred-init-threads=4 deferred_init_threads="8 "', "deferred_init_threads=8 ", "4"),
    ("mm_parallel=maybe", "mm_parallel=maybe", "0"),
])
def test_a_refused_value_is_named(script, command, cmdline, refused, row):
    done = script(command, "--csv", "saved", "-", stdin=log(boot(0, 1000, cmdline)))
    assert f'boot 1: the kernel refused "{refused}". It ran with deferred_init_threads={row}' \
        in done.stderr
    assert f'up to 8 threads on a node, and counts in the row "{row}"' in done.stderr
    assert ("percentage" in done.stderr) == ("%" in cmdline)
    assert table(script("report", "saved"))[INIT][0][0] == row


def test_a_refusal_without_a_command_line(script):
    lines = without_cmdline(logged("", 1000, REFUSAL.format("50%"))) + boot(2, 2000)
    done = script("report", "-", stdin=log(lines))
    assert [row[0] for row in table(done)[INIT]] == ["2", "0"]
    assert re.findall("boot .: the kernel refused \\S+", done.stderr) == [
        'boot 1: the kernel refused "deferred_init_threads=50%".']


def test_a_clamped_value_is_named(script):
    lines = logged("deferred_init_threads=64", 1000,
                   "deferred_init_threads: more than node 0 can use, clamped to 8")
    done = script("report", "-", stdin=log(lines))
    assert table(done)[INIT][0][0] == "64" and "clamped the threads of a node to 8" in done.stderr


def test_a_sweep_on_a_server(script, tmp_path):
    def record(threads, us):
        return script("record", "--cpus", "6", "--threads", "1, 50%", "--repeats", "2", "-",
                      stdin=log(boot(threads, us))).stdout.splitlines()[-1]

    for threads, us, left, following in [(None, 900000, 4, 1), (1, 400000, 3, 3),
                                         (1, 400000, 3, 3), (3, 200000, 2, 1), (1, 402000, 1, 3)]:
        assert record(threads, us).endswith(
            f"to go: {left}. Boot next with deferred_init_threads={following}")
    assert record(3, 202000).endswith("The sweep is complete.")
    assert [row[:2] for row in table(script("report", "deferred-init.csv"))[INIT]] == [
        ["stock", "900.0"], ["1", "401.0"], ["3", "201.0"]]

    assert script("plot", "--output", "it's.svg", "deferred-init.csv").returncode == 0
    assert ">deferred init, over stock<" in (tmp_path / "it's.svg").read_text()


def test_report_covers_the_file_that_it_adds_to(script):
    script("report", "--csv", "saved", "-", stdin=log(BOOTS[5:]))
    for _ in range(2):
        assert table(script("report", "--csv", "saved", "-", stdin=log(BOOTS[:5]))) == TABLE


@pytest.mark.parametrize("threads, base, tics", [
    ((None, 1, 2, 0), "stock", ["1", "2", "auto"]),
    ((None, 0), "stock", ["auto"]),
    ((1, 4), "1 thread", ["1", "2", "4"]),
    ((2, 6, 0), "2 threads", ["1", "2", "4", "8", "auto"]),
])
def test_plot(script, tmp_path, threads, base, tics):
    text = log(line for at, count in enumerate(threads) for line in boot(count, 900000 >> at))
    assert script("plot", "--output", "plot.svg", "-", stdin=text).stderr == ""
    picture = (tmp_path / "plot.svg").read_text()
    assert f">{INIT}, over {base}<" in picture and f">{BOOT}, over {base}<" in picture
    assert re.findall(r'"middle">\s*<text>(?:<tspan[^>]*>)?(\d+|auto)<', picture) == tics
    # Each of the two curves has one more dot in the key.
    assert picture.count("xlink:href='#gpPt6'") == 2 * (len(set(threads) - {None}) + 1)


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
    (_, ms, _, _, _, runs), = table(done)["exit 4k 8 MiB"]
    assert float(ms) > 0 and runs == "3"


def test_teardown_prints_a_table():
    header, row = subprocess.check_output([programs.teardown(), "exit", "4k", "64"],
                                          text=True).splitlines()
    assert re.split(r" {2,}", header)[:4] == ["Operation", "Memory", "MiB", "Wall ms"]
    assert len(header) == len(row)
    mib, ms, _, per_gib = map(float, row.split()[2:])
    assert mib == 64 and per_gib == pytest.approx(16 * ms, abs=0.2) and ms > 0


def test_teardown_surveys_a_machine_within_its_limit(machine):
    job = """
        cd /sys/fs/cgroup
        echo +memory >cgroup.subtree_control
        mkdir -p limited/inner
        echo 16M >limited/memory.max
        echo $$ >limited/inner/cgroup.procs
        teardown
    """
    text = guest.run(machine("survey", job, programs=[programs.teardown()])).output
    assert "runs with 4 MiB" in text
    times = re.findall(r"^\w.* ([\d.]+) +[\d.]+ +[\d.]+$", text, re.M)
    assert len(times) == 6 and all(map(float, times))


@pytest.mark.parametrize("args, message", [
    (["--threads", "1,two"], "'two' is not a whole number"),
    (["--threads", "200%"], "from 1 to 100"),
    (["--cpus", "3", "--nodes", "2"], "cannot be shared evenly"),
    (["--memory", "65536"], "the guest needs 67108864 MiB"),
    (["--memory", "65536", "--sparse"], "the guest needs 2097664 MiB"),
    (["--baseline", "no such image"], "cannot read the kernel image"),
])
@pytest.mark.usefixtures("guests")
def test_a_guest_is_refused(script, args, message):
    done = script(*args, __file__)
    assert done.returncode and message in done.stderr


def test_rounds_are_paired_and_rotated(script, guests, tmp_path):
    # The host drifts far more than the kernels differ. In round 2 the control boots first.
    done = guests({"stock": timed(None, 100, 104, 390, 400, 900, 910),
                   "2": timed(2, 80, 330, 700)}, "--csv", "saved")
    assert (tmp_path / "booted").read_text().split() == [
        "stock", "stock", "2", "stock", "2", "stock", "2", "stock", "stock"]
    assert done.stdout.startswith("""deferred init
 threads         ms  deviation       speed-up  95% interval  runs
   stock      400.0      404.1          1.00x             -     3
 control      390.0      408.6  no difference     0.92-1.07     3
       2      330.0      311.9          1.25x     1.16-1.34     3

boot up to init
""")
    assert done.stderr == "round 1 of 3\nround 2 of 3\nround 3 of 3\n"

    header, *saved = (tmp_path / "saved").read_text().splitlines(keepends=True)
    assert header == HEADER
    assert {(row.count(","), row.split(",")[4]) for row in saved} == {(7, "stock"), (7, "2")}
    assert [(row[0], row[3], row[5]) for row in table(script("report", "saved"))[INIT]] == [
        ("stock", "1.00x", "3"), ("2", "no difference", "3")]


def test_rounds_are_paired_without_a_baseline(guests):
    rows = table(guests({"1": timed(1, 100, 900), "0": timed(0, 50, 440)}))[INIT]
    assert [[row[0], *row[3:5]] for row in rows] == [["1", "1.00x", "-"],
                                                     ["0", "2.02x", "1.75-2.33"]]


def test_guests_with_off(guests):
    done = guests({"0": [logged("ro", 100000)], "off": [off_boot(400000)]})
    assert [(row[0], row[3]) for row in table(done)[INIT]] == [("off", "1.00x"), ("0", "4.00x")]


def test_off_is_appended(script, guests):
    done = guests({"stock": [off_boot(800000), off_boot(810000)], "0": [off_boot(400000)],
                   "2": [off_boot(200000, "deferred_init_threads=2")]},
                  "--append", "mm_parallel=off", "--csv", "saved")
    assert [row[0] for row in table(done)[INIT]] == ["stock", "control", "off", "off/2"]
    assert [row[0] for row in table(script("report", "saved"))[INIT]] == ["stock", "off", "off/2"]


def test_guests_that_run_alike_are_not_merged(guests):
    done = guests({"1": timed(4, 100), "2": timed(4, 200)}, "--append", "deferred_init_threads=4")
    assert done.returncode and '1 and 2 both ran as "4"' in done.stderr


def test_one_round_with_an_old_baseline(guests):
    rows = table(guests({"stock": [old_boot(1200), old_boot(1250)], "1": timed(1, 600)}))
    assert [[row[0], *row[3:5]] for row in rows[INIT]] == [
        ["stock", "1.00x", "-"], ["control", "0.96x", "-"], ["1", "2.00x", "-"]]
    assert rows[BOOT] == [["1", "2600.0", "-", "-", "-", "1"]]


@pytest.mark.parametrize("crash, blames_qemu", [
    ("Oops: int3: 0000 [#1] SMP", True), ("Oops: invalid opcode: 0000 [#1] SMP", False)])
def test_a_crashed_guest_is_not_booted_again(guests, tmp_path, crash, blames_qemu):
    done = guests({"1": [[(1, crash), (1, " Code: 90 0f <1f> 44"), *BOOTS[5:12]], BOOTS[5:12]]})
    assert done.returncode and (tmp_path / "booted").read_text() == "1\n"
    assert ("as QEMU can make" in done.stderr) == blames_qemu
    assert crash in (tmp_path / done.stderr.split("its log is ")[1].strip()).read_text()


def test_guests(script, debug_kernel, monkeypatch):
    monkeypatch.setenv("PATH", str(qemu.program().parent), prepend=os.pathsep)
    done = script("--threads", "50%, 02", "--repeats", "1", "--memory", "5", "--cpus", "4",
                  "--nodes", "2", "--csv", "saved", kernel.image(debug_kernel))
    rows = table(done)
    assert [row[0] for row in rows[INIT]] == [row[0] for row in rows[BOOT]] == ["1", "2"]
    assert rows[INIT][0][3] == rows[BOOT][0][3] == "1.00x"
    assert 0 < float(rows[INIT][1][1]) < float(rows[BOOT][1][1])
    assert table(script("report", "saved")) == rows
    assert re.search(r"^  blocks( +\d+\.\d){2}$", done.stdout, re.M)
