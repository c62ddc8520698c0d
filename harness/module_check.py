"""Build a live patch against the headers package, as DKMS would, and load it."""

import functools
import re
import shutil
from pathlib import Path

from . import deb, guest, kernel, package, package_check, programs, rpm, tree
from .common import BUILD, ROOT, Failure, logged, output, step

UNPACKED = BUILD / "unpacked"

JOB = """
    try() {
        echo "@@ $1"
        grep -E '^(batch_|(unmap|populate)_parallel)' /proc/vmstat >/before
        teardown populate 4k 256 >/dev/null
        grep -E '^(batch_|(unmap|populate)_parallel)' /proc/vmstat | diff /before - |
            sed -n 's/^+\\([a-z_]*\\) .*/ran \\1/p'
        sh /bin/padata-status.sh
    }
    for function in "$@"; do
        insmod /bin/live_patch.ko function=$function
        patch=/sys/kernel/livepatch/live_patch
        while [ "$(cat $patch/transition)" = 1 ]; do sleep 0.2; done
        try $function
        echo 0 >$patch/enabled
        until rmmod live_patch 2>/dev/null; do sleep 0.2; done
    done
"""

# In this order: a function to replace, the options that go off with it, and what then stops.
PATCHES: list[tuple[str, list[str], list[str]]] = [
    ("sysrq_handle_crash", [], []),
    # It is not mirrored itself, but __mlock_new_folio() is inlined into it.
    ("mlock_folio_batch", ["BATCHED_RELEASE", "BATCHED_SHMEM_TRUNCATE", "BATCHED_UNPIN",
                           "BATCHED_FAULT", "BATCHED_SHMEM_ALLOC", "BATCHED_FAULT_AHEAD",
                           "BATCHED_FILL", "BATCHED_MAP", "BATCHED_EVICT"], ["batch_populated"]),
    ("__account_locked_vm", ["PARALLEL_POPULATE", "PARALLEL_FALLOCATE"], ["populate_parallel"]),
]
COUNTERS = {"batch_populated", "batch_unmapped", "populate_parallel", "unmap_parallel"}


def users_config() -> dict[str, str]:
    src = tree.patched()
    kernel.configure(src, "modules", kernel.fragments(src, "modules"))
    return kernel.options((src.parent / "modules/.config").read_text())


@functools.cache
def unpacked() -> Path:
    """The image, headers and symbols of make deb, in a folder that a guest can boot from."""
    packages = deb.kernel_packages(users_config())
    if len(packages) != 3:
        raise Failure(f"make deb gave only {', '.join(path.name for path in packages)}")

    shutil.rmtree(UNPACKED, ignore_errors=True)
    package_check.unpack(packages, UNPACKED)
    next(UNPACKED.glob("usr/lib/debug/lib/modules/*/vmlinux")).rename(UNPACKED / "vmlinux")
    return UNPACKED


def module() -> Path:
    folder = unpacked() / "module"
    folder.mkdir()
    shutil.copy(ROOT / "harness/programs/live_patch.c", folder)
    (folder / "Kbuild").write_text("obj-m += live_patch.o\n")
    logged("Building a module against the headers package", "module",
           ["make", "-C", next(UNPACKED.glob("usr/src/linux-headers-*")), f"M={folder}", "modules"])
    return folder / "live_patch.ko"


def symbol(function: str) -> str:
    """The compiler may have added a suffix."""
    found = re.search(rf" [tT] ({function}(\.(?!cold)\S+)?)$",
                      output(["nm", UNPACKED / "vmlinux"]), re.M)
    if not found:
        raise Failure(f"{function}() is not in {UNPACKED}/vmlinux")
    return found[1]


def live_patches() -> None:
    files = [module(), programs.teardown(), package.STATUS]
    step("Loading it as three live patches")
    result = guest.run(guest.Boot(
        "live-patch", UNPACKED, [guest.Node(2, 1024)],
        f"set -- {' '.join(symbol(patch[0]) for patch in PATCHES)}\n{JOB}", programs=files,
        icount=True))

    off, running = set(), set(COUNTERS)
    for (function, options, stopped), text in zip(PATCHES, result.output.split("@@ ")[1:],
                                                  strict=True):
        lines = {f"{option} is off: a live patch has replaced {function}()." for option in options}
        off |= lines
        running -= set(stopped)
        if (set(re.findall(r"^Left out +(.*\.)", text, re.M)) != off
                or any(line not in result.console for line in lines)
                or COUNTERS.intersection(re.findall(r"^ran (\w+)", text, re.M)) != running):
            raise Failure(f"replacing {function}() should turn off only {options}:\n{text}")


def rpm_symbols() -> None:
    path = rpm.kernel_packages(users_config())[-1]
    package_check.expect(path, output(["rpm", "-qpl", path]),
                         r"^/usr/lib/debug/lib/modules/.*-padata.*/vmlinux$")
