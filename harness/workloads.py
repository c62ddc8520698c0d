"""make workloads: Debian's own servers, on the stock kernel and on the patched one."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

from . import download, guest, kernel
from .bench.cases import CONTROL, PATCHED, STOCK
from .bench.main import publish
from .common import BUILD, ROOT, make, output, positive_option, selected, step
from .report import in_turn, median, ratio, table

PACKAGES = {
    "redis": "redis-server",
    "postgresql": "postgresql-15",
    "jvm": "openjdk-17-jre-headless",
    "qemu": "qemu-system-x86",
}
SCRIPT = ROOT / "harness/programs/workloads.sh"
IMAGE = BUILD / "workloads/image"
MACHINE = [guest.Node(cpus=2, mib=6144)]


def boot(name: str, built: Path, drive: str, steps: list[str], backed: bool = False) -> str:
    job = f"""
        mkdir /mnt
        mount -t ext4 /dev/vda /mnt
        for name in proc sys dev; do mkdir -p /mnt/$name; mount -o rbind /$name /mnt/$name; done
        cp /bin/{SCRIPT.name} /mnt
        chroot /mnt /bin/bash /{SCRIPT.name} {' '.join(steps)}
        mount -o remount,ro /mnt
    """
    return guest.run(guest.Boot(
        f"workloads-{name}", built, MACHINE, job, "quiet", [SCRIPT],
        qemu_args=("-drive", f"if=virtio,format=raw,{drive}"), timeout=1800, backed=backed)).output


def file_option(path: Path) -> str:
    return f"file={str(path).replace(',', ',,')}"


def make_image() -> None:
    """No package's scripts are run, so this needs no root. A first boot does their part."""
    files = download.with_dependencies("workloads", "bash", "busybox-static", *PACKAGES.values())
    IMAGE.parent.mkdir(parents=True, exist_ok=True)
    draft = IMAGE.with_suffix(".new")
    draft.unlink(missing_ok=True)
    step("Making a root file system, and a database in it")
    output([shutil.which("mke2fs") or "/sbin/mke2fs", "-q", "-t", "ext4", "-d", files, draft, "4G"])
    boot("prepare", kernel.build("bench", stock=True), file_option(draft), ["prepare"])
    draft.rename(IMAGE)


def results(text: str) -> list[tuple[str, float]]:
    return [(name, int(usec) / 1000) for usec, name in re.findall(r"^took (\d+) (.*)", text, re.M)]


def main() -> None:
    names = selected(list(PACKAGES))
    runs = positive_option("RUNS", default=5, limit=1000)
    built = {which: kernel.build("bench", which != PATCHED) for which in (STOCK, PATCHED, CONTROL)}
    if not IMAGE.exists():
        make_image()

    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in range(runs):
        for which in in_turn(list(built), run):
            step(f"Round {run + 1} of {runs}: {which}")
            text = boot(f"{which}-{run + 1}", built[which], f"snapshot=on,{file_option(IMAGE)}",
                        names, backed=True)
            for name, ms in results(text):
                times[name][which].append(ms)

    publish("workloads", table(
        f"Median ms of {runs} boots with 2 CPUs and 6 GiB, and speed-up over stock",
        ["Case", STOCK, PATCHED, "Speed-up", "Control"],
        ([name, median(ms[STOCK]), median(ms[PATCHED]), ratio(ms[STOCK], ms[PATCHED]),
          ratio(ms[STOCK], ms[CONTROL])] for name, ms in times.items())),
        make("workloads") + ("" if names == list(PACKAGES) else f" ONLY={','.join(names)}"))
