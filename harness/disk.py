"""Disks with Debian's own programs, for guests to run in a chroot."""

import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from . import download
from .common import SHARED, output, step

# For jobs.
MOUNT = """
    mkdir /mnt
    mount -t ext4 /dev/vda /mnt
    for name in proc sys dev; do mkdir -p /mnt/$name; mount -o rbind /$name /mnt/$name; done
"""


def as_drive(path: Path, options: str = "") -> tuple[str, str]:
    """For QEMU."""
    return "-drive", f"if=virtio,format=raw,{options}file={str(path).replace(',', ',,')}"


def snapshot_of(path: Path) -> tuple[str, str]:
    """The same, for a guest whose writes are forgotten."""
    return as_drive(path, "snapshot=on,")


def image(kind: str, *packages: str, prepare: Callable[[Path], object] | None = None) -> Path:
    """No package's scripts are run, so this needs no root. prepare can do their part."""
    name = f"{kind}-{zlib.crc32(repr(sorted(packages)).encode()):08x}"
    path = SHARED / "workloads" / name
    if not path.exists():
        files = download.with_dependencies(name, "bash", "busybox-static", *packages)
        draft = path.with_suffix(".new")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        step(f"Making a root file system for the {kind}")
        output([shutil.which("mke2fs") or "/sbin/mke2fs", "-q", "-t", "ext4", "-d", files, draft,
                "4G"])
        if prepare:
            prepare(draft)
        draft.rename(path)
    return path
