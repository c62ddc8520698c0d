"""make demo: boot the patched kernel on two nodes, serial and parallel in turn."""

import re
from collections import defaultdict

from . import guest, kernel, programs
from .bench.cases import WARM_UP
from .common import positive_option, step
from .report import in_turn, median, ratio, table

# As with CXL memory, the second node has no CPUs.
NODES = [guest.Node(cpus=2, mib=2048), guest.Node(cpus=0, mib=8192)]
SERIAL = "deferred_init_threads=1 sysctl.vm.unmap_threads=1"
MODES = {"serial": SERIAL, "control": SERIAL, "parallel": ""}
JOB = WARM_UP + """
    dmesg | grep 'node . deferred'
    teardown --raw munmap 4k 1024
    teardown --raw exit 4k 1024
"""
FIGURES = {
    "deferred init, 8 GiB": (r"node 1 deferred init: .* (\d+) us", 1e3),
    "munmap, 1 GiB": (r"teardown munmap 4k 1024 (\d+)", 1e6),
    "exit, 1 GiB": (r"teardown exit 4k 1024 (\d+)", 1e6),
}


def main() -> None:
    runs = positive_option("RUNS", default=5, limit=1000)
    built = kernel.build("bench")
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for run in range(runs):
        for mode in in_turn(list(MODES), run):
            step(f"Booting a {mode} guest, round {run + 1} of {runs}")
            boot = guest.Boot(f"demo-{mode}", built, NODES, JOB, f"quiet {MODES[mode]}",
                              [programs.teardown()])
            text = guest.run(boot).output
            print(*(line for line in text.splitlines() if "deferred" in line), sep="\n", flush=True)
            for name, (pattern, per_ms) in FIGURES.items():
                found = re.search(pattern, text)
                if not found:
                    raise boot.failure(f"printed no time for {name}")
                times[name, mode].append(int(found[1]) / per_ms)

    how = "emulated CPUs" if guest.accel() == "tcg" else "CPUs"
    print("\n" + table(
        f"Median ms of {runs} boots on 2 {how}; speed-up, and its 95% confidence interval",
        ["", "serial", "parallel", "speed-up", "control: serial again"],
        ([name, median(times[name, "serial"]), median(times[name, "parallel"]),
          *(ratio(times[name, "serial"], times[name, mode]) for mode in ("parallel", "control"))]
         for name in FIGURES)))
    print("All columns are the patched kernel. 'make bench' compares it with the stock one.")
