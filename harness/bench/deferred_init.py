"""Deferred init: its time, through the script that users run, and its work."""

import subprocess

from .. import guest, kernel
from ..common import ROOT, Failure, step
from . import profile
from .report import TABLES, figure, table

GIB = 16


def script(title: str, runs: int, *args: str) -> str:
    baseline = ["--baseline", str(kernel.image(kernel.build("bench", True)))]
    image = kernel.image(kernel.build("bench", False))
    step(title)
    done = subprocess.run(
        [str(ROOT / "scripts/bench-deferred-init.sh"), "--accel", guest.accel(),
         "--sparse", "--prealloc", "--repeats", str(runs), *baseline, *args, str(image)],
        stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise Failure("scripts/bench-deferred-init.sh failed, for the reason above")
    return f"{title}\n\n```\n{done.stdout}```\n"


def times(runs: int) -> str:
    csv = TABLES / "boot.csv"
    csv.unlink(missing_ok=True)
    return script(f"Deferred init of a {GIB} GiB node with 2 CPUs", runs,
                  "--memory", str(GIB), "--threads", "1 2", "--csv", str(csv))


def special_cases(runs: int) -> str:
    return "\n".join([
        script("Deferred init of a 12 GiB node without CPUs", runs,
               "--memory", "1", "--cpuless", "12", "--threads", "1 0"),
        *(script(f"Deferred init of 8 GiB with {option}", runs,
                 "--memory", "8", "--threads", "0", "--append", option)
          for option in ("nohz_full=1", "isolcpus=1")),
    ])


def instructions(runs: int) -> str:
    rows = []
    for name in ("stock", "patched"):
        boot = guest.Boot(f"bench-deferred-{name}", kernel.build("bench", name == "stock"),
                          [guest.Node(1, GIB * 1024)], cmdline="quiet")
        counted, _ = profile.run(boot, ("deferred_init_memmap", "hugetlb_bootmem_struct_page_init"))
        zone = counted.locks["zone"]
        rows.append([name, f"{counted.instructions / 1e6:.1f}", f"{zone.count:,}",
                     f"{zone.instructions / 1e6:.2f}", f"{zone.longest:,}",
                     figure(counted.instructions / zone.instructions)])
    return table(f"Deferred init of {GIB} GiB on 1 CPU",
                 ["Kernel", "Million instructions", "zone->lock holds", "Million under it",
                  "Longest hold", "Ceiling, threads"], rows)
