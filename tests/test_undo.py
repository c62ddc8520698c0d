"""A selftest that is cut short leaves the machine as it found it."""

import re

from harness import guest
from harness.guest import Node
from test_selftests import (COMPARE_THE_SETTINGS, DAX, LOWER_THE_FLOOR, LOWER_THE_FORK_FLOOR,
                            MACHINES, NOTE_THE_SETTINGS)

# Some changes last for milliseconds, so the watcher starts no process and reads little.
CUT_SHORT = """
    has() {
        while read -r line; do
            case $line in $2) return 0; esac
        done <$1
        return 1
    }
    watch() {
        until read -r program </pid; do :; done
        until eval "$1"; do kill -0 $program; done
        # The case is the next process that leads a group.
        group=$((program + 1))
        until [ -e /proc/$group ] && kill -0 -$group 2>/dev/null; do
            kill -0 $program
            group=$((group + 1))
        done
        eval "$2"
    }
    cut_short() {
        echo "== $1"
        : >/pid
        watch "$2" "$3" &
        # The guardian keeps the pipe open until it is done.
        setsid sh -c "echo \\$\\$ >/pid; exec $1" | cat
        wait $!
    }
"""

# A command, the change at which it is cut short, how, and the results that it then prints.
ENDS = [
    # As must() does. The second case would skip if it found the pool of the first.
    ("hugetlb_test -r filled_pool.zeroes_only_what_is_new -r filled_pool.pool_runs_out",
     "has /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages 75",
     "kill -ABRT -$group", ["not ok", "ok"]),
    ("oom_test -r victim.needs_no_allocation",
     "has /sys/kernel/debug/failslab/probability 100", "kill -KILL -$group", ["not ok"]),
    ("memmap_test", "[ ! -e /dev/pmem0 ]", "kill -KILL -$group", ["not ok"]),
    # It runs into its time-out.
    ("cgroup_test -r vm.time_is_in_cpuacct",
     'has /proc/cgroups "cpuacct?[1-9]?2?1"', "kill -STOP -$group", ["not ok"]),
    # As Ctrl-C does.
    ("snapshot_test -r fork.ksm.child_has_the_same_entries",
     "has /sys/kernel/mm/ksm/run 1", "kill -INT -$program", []),
    ("accounting_test -r mixed.large_folios.counters_return",
     'has /sys/kernel/mm/transparent_hugepage/hugepages-64kB/enabled "*?madvise]*"',
     "kill -TERM $program", []),
    ("fairness_test -r fair.leave_when_cpu_goes_offline",
     "has /sys/devices/system/cpu/online 0-2", "kill -KILL -$program", []),
]


def test_the_machine_is_left_as_it_was(steady_machine, selftests):
    job = "\n".join([LOWER_THE_FLOOR, LOWER_THE_FORK_FLOOR, DAX, CUT_SHORT, NOTE_THE_SETTINGS,
                     *(f"cut_short '{command}' '{change}' '{end}'\n{COMPARE_THE_SETTINGS}"
                       for command, change, end, _ in ENDS)])
    text = guest.run(steady_machine(
        "undo", job, nodes=(Node(2, 768), Node(2, 768)), timeout=900, **MACHINES["device_test"],
        programs=[selftests[command.split()[0]] for command, *_ in ENDS])).output

    runs = re.split(r"^== .*", text, flags=re.M)[1:]
    assert [re.findall(r"^(not ok|ok) ", run, re.M) for run in runs] == [end[-1] for end in ENDS]
    assert re.findall(r"Test terminated .*by (\w+)", text) == [
        "assertion", "signal", "signal", "timeout"]
    assert "SKIP" not in text and "could not clean up" not in text
