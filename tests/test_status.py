"""padata-status, which an operator runs on the installed machine."""

import re
import subprocess

import pytest

from harness import download, guest, package, programs, series

JOB = """
    status() {
        echo "@@ $1"
        shift
        sh /bin/padata-status.sh "$@" 2>&1 && echo exit 0 || echo exit $?
    }
    echo 1536 >/sys/kernel/debug/unmap_min_pages
    teardown munmap 4k 32 >/dev/null
    echo 1 >/proc/sys/vm/unmap_threads
    teardown munmap 4k 32 >/dev/null
    taskset 1 teardown write 4k 5 >/dev/null
    echo 3 >/proc/sys/vm/fork_threads
    status on
    status prometheus --prometheus

    cd /sys/fs/cgroup
    echo +cpu +memory >cgroup.subtree_control
    mkdir -p 'a b/c'
    sleep 1000 &
    echo $! >'a b/c/cgroup.procs'
    status free $!
    taskset -p 1 $! >/dev/null
    status one-cpu $!
    taskset -p f $! >/dev/null
    renice -n 11 -p $!
    status nice $!
    echo 300000 100000 >'a b/cpu.max'
    status quota 'a b/c'
    echo 10 >'a b/cpu.weight'
    echo 0 >/proc/sys/vm/unmap_threads
    echo 50000 >'a b/cpu.max'
    sh -c 'echo $$ >"a b/c/cgroup.procs"; teardown munmap 4k 32 >/dev/null; true'
    echo 4M >'a b/memory.high'
    status weak '/sys/fs/cgroup/a b/c/'
    kill $!
    status no-process 99999
    status no-cgroup '$(reboot)'

    mkdir /series
    echo 0.1 >/series/version
    echo 'A is off: it needs B.' >/series/left_out
    mount --bind /series /sys/kernel/mm/padata_series
    status left-out
    umount /sys/kernel/mm/padata_series

    printf 'mm_parallel=on "mm-parallel=Off" mm_parallel=maybe -- mm_parallel=on\\n' >/cmdline
    mount --bind /cmdline /proc/cmdline
    status booted-off
    umount /proc/cmdline

    echo 0 | tee /proc/sys/vm/batch_pages /proc/sys/kernel/padata_max_helpers >/dev/null
    status sysctls-off

    dmesg -c >/dev/null
    mount -t tmpfs tmpfs /proc/sys
    mount -t tmpfs tmpfs /sys/kernel
    status stock
    status stock-prometheus --prometheus
    umount /proc/sys
"""


@pytest.fixture(scope="module")
def result(steady_machine):
    return guest.run(steady_machine("status", JOB, programs=[package.STATUS, programs.teardown()]))


@pytest.fixture
def said(result):
    return {name: re.sub(" +", " ", text) for name, text in
            re.findall(r"^@@ (\S+)\n(.*?^exit \d)", result.output, re.M | re.S)}


def test_the_machine(said):
    assert re.search(r"Batching on; pages: \d{5} populated, \d{5} unmapped, [1-9]\d* forked"
                     r", \d+ filled, [1-9]\d* mapped, \d+ evicted\n", said["on"])
    assert "\nHelpers on, up to 4; " in said["on"]
    assert "- unmap off (vm.unmap_threads=1); 1 parallel; serial: off 1\n" in said["on"]
    assert "- fork on, up to 3 threads; 0 parallel\n" in said["on"]
    assert "Boot node 1 deferred init: " in said["on"]
    assert re.search(r"is active in \S+\nexit 0", said["on"])

    assert said["booted-off"].count("off (mm_parallel=off)") == 7
    assert "- fork off (no helpers)" in said["sysctls-off"]
    assert said["stock"].count("not built") == 7 and "is not in" in said["stock"]
    assert all(said[name].endswith("exit 1") for name in ("booted-off", "sysctls-off", "stock"))


def test_page_faults(said):
    assert re.search(r"- fault ahead on; pages: \d+ taken back, \d{4} filled ahead, \d+ copied "
                     r"ahead\n- reuse on; pages: \d+ reused\n", said["on"])
    assert "- fault ahead off (no batching)" in said["sysctls-off"]
    assert 'padata_batched_pages_total{call="filled_ahead"} ' in said["prometheus"]


def test_the_version(result, said):
    assert f"padata series: version {series.VERSION}, with nothing left out" in result.console
    assert said["on"].startswith(f"Version {series.VERSION}\nBatching")
    assert f"-padata{series.VERSION}.\nexit 0" in said["on"]
    assert said["left-out"].startswith("Version 0.1\nLeft out A is off: it needs B.\n")


@pytest.mark.parametrize("name, lines", [
    ("free", [", sleep\nCgroup /a b/c", "Gets Up to 4 threads", "all the CPUs", "None has been"]),
    ("one-cpu", ["Gets No helpers.\nWhy not more It may run only on CPU 0. Widen"]),
    ("nice", ["Gets No helpers.\nWhy not more Its nice value is 11."]),
    ("quota", ["Gets Up to 3 threads", "/a b has cpu.max=300000 100000."]),
    ("weak", ["Gets No helpers.", "/a b has cpu.weight=10.", "/a b has cpu.max=50000 100000.",
              "/a b is at its memory.high", "had too low a priority or weight"]),
    ("no-process", ["there is no process 99999\nexit 2"]),
    ("no-cgroup", ["'$(reboot)' is neither a process nor a cgroup v2\nexit 2"]),
])
def test_a_process_or_a_cgroup(said, name, lines):
    assert not [line for line in lines if line not in said[name]], said[name]


@pytest.mark.parametrize("name, samples", [
    ("prometheus", ["padata_active 1", "# TYPE padata_batched_pages_total counter",
                    'padata_setting{sysctl="fork_threads"} 3',
                    'padata_calls_total{kind="unmap",result="serial_off"} 1',
                    f'padata_series_info{{version="{series.VERSION}"}} 1']),
    ("stock-prometheus", ["padata_active 0"]),
])
def test_prometheus(said, name, samples):
    text = said[name].removesuffix("exit 0")
    assert set(samples) <= set(text.splitlines())
    files = download.unpacked("prometheus", "deb", ("bookworm",), "download", "prometheus")
    subprocess.run([files / "usr/bin/promtool", "check", "metrics"], input=text, text=True,
                   check=True)
