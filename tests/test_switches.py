"""vm.batch_pages and mm_parallel=off. make bench ONLY=regressions counts what they cost."""

import re

import pytest

from harness import guest, programs

# Stock takes each page through the per-CPU lists, and so out of them again.
COUNT_DRAINS = """
    echo 1536 >/sys/kernel/debug/unmap_min_pages
    echo 1536 >/sys/kernel/debug/populate_min_pages
    echo 1000 >/proc/sys/vm/percpu_pagelist_high_fraction
    cd /sys/kernel/tracing
    echo 8192 >buffer_size_kb
    drains() {
        echo >trace
        echo 1 >events/kmem/mm_page_pcpu_drain/enable
        teardown munmap "$1" 16 >/dev/null
        echo 0 >events/kmem/mm_page_pcpu_drain/enable
        awk '/^entries/ { n += $2 } END { print "drained", n }' per_cpu/cpu*/stats
    }
    # A CPU's lists come down to their new size only when it frees pages.
    for cpu in $(seq 0 $(($(nproc) - 1))); do
        taskset -c $cpu teardown munmap 4k 16 >/dev/null
    done
"""
PAGES = 16 * 256


def batched(output):
    return [int(count) < PAGES / 2 for count in re.findall(r"^drained (\d+)", output, re.M)]


def test_batch_pages(steady_machine):
    job = COUNT_DRAINS + """
        knob=/proc/sys/vm/batch_pages
        drains 4k; drains memfd
        printf ' 0\\r\\n' >$knob
        for bad in 2 -1 on; do
            if echo $bad >$knob; then exit 1; fi
        done
        drains 4k; drains memfd
        echo 1 >$knob
        drains 4k
    """
    result = guest.run(steady_machine("batch-pages", job, programs=[programs.teardown()]))
    assert batched(result.output) == [True, True, False, False, True]
    assert "batch_pages: ignoring a value that is neither 0 nor 1" in result.console


@pytest.mark.parametrize("value, message", [
    ("off", "mm_parallel: off"),
    ("maybe", 'mm_parallel: ignoring "maybe", which is neither on nor off'),
])
def test_mm_parallel(steady_machine, value, message):
    job = COUNT_DRAINS + """
        echo 0 >/proc/sys/vm/batch_pages
        echo 01 >/proc/sys/vm/batch_pages || true
        jobs_in() {
            before=$(cat /sys/kernel/padata/parallel)
            "$@"
            echo jobs $(($(cat /sys/kernel/padata/parallel) - before))
        }
        jobs_in drains 4k
        jobs_in teardown populate thp 64
        jobs_in teardown fallocate hugetlb 64
        echo 2048 >/sys/kernel/debug/fork_min_pages
        echo 1 | tee /proc/sys/vm/unmap_threads /proc/sys/vm/populate_threads >/dev/null
        jobs_in teardown fork 4k 64
        teardown --csv munmap 4k 1
    """
    result = guest.run(steady_machine(f"mm-parallel-{value}", job,
                                      cmdline=f"mm_parallel={value} hugepages=32",
                                      programs=[programs.teardown()]))
    on = value != "off"
    assert message in result.console
    assert batched(result.output) == [on]
    assert [count != "0" for count in re.findall(r"^jobs (\d+)", result.output, re.M)] == [on] * 4
    assert re.findall(r"^(\d),teardown,.*?,.*?,(\w+),", result.output, re.M) == [
        ("1", "1") if on else ("3", "off")]
    assert ("batch_pages: stays 0, as the kernel was booted" in result.console) != on
