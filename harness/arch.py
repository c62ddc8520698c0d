"""The architectures that guests can have, and the one that ARCH= asks for."""

import os
from dataclasses import dataclass, replace

from .common import Failure


@dataclass(frozen=True)
class Arch:
    name: str
    # The prefix of its compiler, and where Kbuild leaves the kernel.
    cross: str
    image: str
    qemu: str
    qemu_package: str
    cpu: str
    cmdline: str
    machine: tuple[str, ...]
    iommu: tuple[str, ...]
    # What it adds to the name of a config.
    suffix: str = ""
    # The options of the series that Kconfig does not offer on it.
    lacks: tuple[str, ...] = ()


# On both, the console is the first serial port, and the guest's ttyS1 is "output".
X86_64 = Arch("x86_64", "", "arch/x86/boot/bzImage", "qemu-system-x86_64", "qemu-system-x86",
              "qemu64", "console=ttyS0 tsc=reliable no_timer_check", ("-serial", "chardev:output"),
              ("-machine", "q35", "-device", "intel-iommu,intremap=on"))
ARM64 = Arch("arm64", "aarch64-linux-gnu-", "arch/arm64/boot/Image", "qemu-system-aarch64",
             "qemu-system-arm", "cortex-a72", "console=ttyAMA0",
             ("-machine", "virt,gic-version=3", "-chardev", "null,id=unused",
              "-device", "pci-serial-2x,chardev1=unused,chardev2=output"),
             ("-machine", "iommu=smmuv3"), "-arm64",
             ("BATCHED_FAULT_AHEAD", "BATCHED_REUSE", "BATCHED_FILL", "BATCHED_MAP",
              "BATCHED_EVICT"))
ARM64_64K = replace(ARM64, suffix="-arm64-64k")

NAMES = {"": X86_64, "x86": X86_64, "x86_64": X86_64, "amd64": X86_64,
         "arm64": ARM64, "aarch64": ARM64, "arm64-64k": ARM64_64K}


def current() -> Arch:
    name = os.environ.get("ARCH", "").strip().lower()
    if name not in NAMES:
        raise Failure(f"ARCH={name} is none of x86_64, arm64 and arm64-64k")
    return NAMES[name]


def has(option: str) -> bool:
    return option not in current().lacks
