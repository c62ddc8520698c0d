"""For make check: one selftest case for each kind of memory and job, in one boot."""

import re

from harness import guest, ktap
from harness.guest import Node
from test_selftests import COMPARE_THE_SETTINGS, LOWER_THE_FLOOR, NOTE_THE_SETTINGS

# memmap_test, neighbour_test and zeroing_test need other machines.
CASES = {
    "accounting_test": "mixed.mglru.counters_return",
    "cgroup_test": "vm.exit_has_the_domains_cpus",
    "device_test": "device.notifier_sees_exactly_the_range",
    "fairness_test": "fair.time_is_in_cpu_stat",
    "file_test": "mapped.tmpfs.dirty",
    "hugetlb_test": "filled_pool.zeroes_only_what_is_new",
    "oom_test": "victim.is_helped",
    "pin_test": "pin.type1.sigkill",
    "populate_test": "prefault.populate_write",
    "shmem_test": "shared.memfd.freed_by_the_last_exit",
    "unmap_test": "large.small_pages.munmap_spares_neighbours",
}


def test_one_case_of_each_kind(steady_machine, selftests):
    job = "\n".join([LOWER_THE_FLOOR, guest.SWAP, guest.VFIO, NOTE_THE_SETTINGS,
                     *(f"{program} -r {case}" for program, case in CASES.items()),
                     COMPARE_THE_SETTINGS])
    text = guest.run(steady_machine(
        "check", job, nodes=(Node(2, 512), Node(2, 512)), timeout=900,
        programs=[selftests[name] for name in CASES], qemu_args=guest.VFIO_MACHINE)).output

    runs = re.split(r"^TAP version.*", text, flags=re.M)[1:]
    assert [ktap.passed(run) for run in runs] == [[case] for case in CASES.values()]
