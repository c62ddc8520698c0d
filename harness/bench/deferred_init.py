"""Deferred init: its time, through the script that users run, and its work."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from .. import guest, kernel, qemu
from ..common import ROOT, Failure, environment, output, step
from ..report import TABLES, figure, table
from . import profile

SCRIPT = ROOT / "scripts/bench-deferred-init.sh"
GIB = 16
# A timed guest's memory is all backed by the host.
TIMED_GIB = 10


def script(title: str, runs: int, *args: str) -> str:
    baseline = ["--baseline", str(kernel.image(kernel.build("bench", True)))]
    image = kernel.image(kernel.build("bench", False))
    step(title)
    done = subprocess.run(
        [str(SCRIPT), "--accel", guest.accel(),
         "--sparse", "--prealloc", "--repeats", str(runs), *baseline, *args, str(image)],
        stdout=subprocess.PIPE, text=True,
        env=environment({"PATH": f"{qemu.program().parent}:{environment()['PATH']}"}))
    if done.returncode:
        raise Failure("scripts/bench-deferred-init.sh failed, for the reason above")
    return f"{title}\n\n```\n{done.stdout}```\n"


def times(runs: int) -> str:
    csv = TABLES / "boot.csv"
    csv.unlink(missing_ok=True)
    text = script(f"Deferred init of a {TIMED_GIB} GiB node with 2 CPUs", runs,
                  "--memory", str(TIMED_GIB), "--threads", "1 2 0", "--csv", str(csv))
    output([SCRIPT, "plot", "--output", TABLES / "boot.png", csv])
    return text


def special_cases(runs: int) -> str:
    return "\n".join([
        script("Deferred init of a 8 GiB node without CPUs", runs,
               "--memory", "1", "--cpuless", "8", "--threads", "1 0"),
        *(script(f"Deferred init of 8 GiB with {option}", runs,
                 "--memory", "8", "--threads", "0", "--append", option)
          for option in ("nohz_full=1", "isolcpus=1")),
    ])


def count(built: Path, nodes: Sequence[guest.Node] = (guest.Node(1, GIB * 1024),),
          cmdline: str = "") -> profile.Profile:
    boot = guest.Boot(f"bench-deferred-{built.parent.name}", built, nodes, "", f"quiet {cmdline}")
    return profile.run(boot, ("deferred_init_memmap", "files_maxfiles_init"))


def instructions(runs: int) -> str:
    rows = []
    for name in ("stock", "patched"):
        counted = count(kernel.build("bench", name == "stock"))
        zone = counted.locks["zone"]
        rows.append([name, f"{counted.instructions / 1e6:.1f}", f"{zone.count:,}",
                     f"{zone.instructions / 1e6:.2f}", f"{zone.longest:,}",
                     figure(counted.instructions / zone.instructions)])
    return table(f"Deferred init of {GIB} GiB on 1 CPU",
                 ["Kernel", "Million instructions", "zone->lock holds", "Million under it",
                  "Longest hold", "Ceiling, threads"], rows)
