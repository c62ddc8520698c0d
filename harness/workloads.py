"""make workloads: Debian's own programs, on the stock kernel and on the patched one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from . import disk, guest, kernel
from .bench.cases import CONTROL, PATCHED, STOCK
from .bench.main import publish
from .common import ROOT, make, positive_option, selected, step
from .report import in_turn, median, ratio, table

PACKAGES = {
    "redis": "redis-server",
    "jvm": "openjdk-17-jre-headless",
    "qemu": "qemu-system-x86",
    "python": "python3-numpy",
    "compile": "g++-12",
    "restore": "criu",
    # It leaves the page cache full, so it is last.
    "postgresql": "postgresql-15",
}
SCRIPT = ROOT / "harness/programs/workloads.sh"
MACHINE = [guest.Node(cpus=2, mib=6144)]
# Debian 12's CRIU does not know the vDSO's layout from Linux 6.13 on.
CMDLINE = "quiet vdso=0"


def is_counted() -> bool:
    """An emulator's clock counts instructions, which hardly vary."""
    return guest.accel() == "tcg"


def boot(name: str, built: Path, drive: Sequence[str], steps: list[str], timed: bool = False
         ) -> str:
    job = disk.MOUNT + f"""
        cp /bin/{SCRIPT.name} /mnt
        chroot /mnt /bin/bash /{SCRIPT.name} {' '.join(steps)}
        mount -o remount,ro /mnt
    """
    return guest.run(guest.Boot(
        f"workloads-{name}", built, MACHINE, job, CMDLINE, [SCRIPT],
        qemu_args=drive, timeout=1800,
        icount=timed and is_counted(), backed=timed and not is_counted())).output


def make_database(draft: Path) -> None:
    boot("prepare", kernel.build("bench", stock=True), disk.as_drive(draft), ["prepare"])


def results(word: str, text: str) -> list[tuple[str, int]]:
    return [(name, int(value)) for value, name in re.findall(rf"^{word} (\d+) (.*)", text, re.M)]


def main() -> None:
    names = selected(list(PACKAGES))
    runs = positive_option("RUNS", default=2 if is_counted() else 5, limit=1000)
    built = {which: kernel.build("bench", which != PATCHED) for which in (STOCK, PATCHED, CONTROL)}
    image = disk.image("workloads", *PACKAGES.values(), prepare=make_database)

    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    peaks: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(runs):
        for which in in_turn(list(built), run):
            step(f"Round {run + 1} of {runs}: {which}")
            text = boot(f"{which}-{run + 1}", built[which], disk.snapshot_of(image), names,
                        timed=True)
            for name, usec in results("took", text):
                times[name][which].append(usec / 1000)
            for name, kib in results("held", text):
                peaks[name][which].append(kib / 1024)

    unit = "million instructions" if is_counted() else "ms"
    publish("workloads", table(
        f"Median {unit} of {runs} boots with 2 CPUs and 6 GiB, and the gain over stock",
        ["Case", STOCK, PATCHED, "Gain", "Control", "Peak MiB in the two"],
        ([name, median(ms[STOCK]), median(ms[PATCHED]), ratio(ms[STOCK], ms[PATCHED]),
          ratio(ms[STOCK], ms[CONTROL]),
          ", ".join(median(peaks[name][which]) for which in (STOCK, PATCHED) if name in peaks)]
         for name, ms in times.items())),
        make("workloads") + ("" if names == list(PACKAGES) else f" ONLY={','.join(names)}"))
