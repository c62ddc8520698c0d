"""Install the packages in Debian, boot them through GRUB, test them and remove them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import deb, download, guest, kernel, package, programs
from .common import BUILD, ROOT, Failure, logged, output, step

DEBIAN = BUILD / "debian"
DISK = DEBIAN / "disk"
# Its GRUB is the first of Debian's with GRUB_TOP_LEVEL.
SUITE = "trixie"

# The modules that stay. Those that are built in do, but for debug info.
NEEDED = re.compile(r"CONFIG_(VIRTIO|VIRTIO_PCI\w*|VIRTIO_BLK|EXT4_FS|AUTOFS_FS|CRYPTO_CRC32C)$")

# The steps of docs/installing.md.
GRUB_CHOICE = "/etc/default/grub.d/padata.cfg"
KEEP_DEFAULT = f'echo "GRUB_TOP_LEVEL=/boot/vmlinuz-$(uname -r)" | tee {GRUB_CHOICE}'
BOOT_ONCE = """grub-reboot "1>$(grep -o "gnulinux-{}-advanced-[^']*" /boot/grub/grub.cfg)\""""
END_TRIAL = f"rm {GRUB_CHOICE}; update-grub"

# The selftests compare global counters, which udev's workers move when they exit.
BECOME_IDLE = """
    udevadm settle
    systemctl stop '*.timer' 'systemd-udevd*'
"""

# Time is counted in instructions, so that a busy host cannot make a helper late. A slow
# clock makes the CPUs take short turns, and idle time is real, as the disk needs.
STEADY_CLOCK = ("-icount", "shift=3,sleep=on")


def trimmed_config() -> dict[str, str]:
    options = kernel.options((DEBIAN / "config").read_text())
    options |= {name: "n" for name, value in options.items()
                if value == "m" and not NEEDED.match(name) or name.startswith("CONFIG_DEBUG_INFO")}
    return options | {"CONFIG_DEBUG_INFO_NONE": "y"}


def boot(name: str, job: str, files: Sequence[Path] = (), *qemu_args: str,
         icount: bool = False) -> tuple[str, str]:
    """The kernel that came up, and what the job printed."""
    step(f"Booting Debian to {name}")
    text = guest.run(guest.Boot(
        f"debian-{name}", DEBIAN, [guest.Node(2, 3072)] * 2, "uname -r\n" + job, programs=files,
        icount=icount, qemu_args=qemu_args, timeout=3600, disk=DISK)).output
    return text.split("\n", 1)[0].strip(), text


def fresh_disk() -> str:
    """Returns the release of Debian's own kernel."""
    if not (DEBIAN / "image").exists():
        DEBIAN.mkdir(parents=True, exist_ok=True)
        logged("Making a Debian image, which needs root", "debian-image",
               [*(["sudo"] if os.geteuid() else []), ROOT / "harness/debian-image.sh", DEBIAN,
                download.mirror(), SUITE])
    output(["cp", "--sparse=always", DEBIAN / "image", DISK])
    return boot("install-grub", "grub-install /dev/vda; update-grub", (),
                "-kernel", f"{DEBIAN}/vmlinuz", "-initrd", f"{DEBIAN}/initrd",
                "-append", "root=LABEL=root console=ttyS0 panic=-1")[0]


@contextmanager
def installed(image: Path) -> Iterator[None]:
    """The one boot that the block makes is of this kernel. Afterwards it is removed."""
    name = image.name.split("_")[0]
    ours, debians = name.removeprefix("linux-image-"), fresh_disk()
    boot("install", f"{KEEP_DEFAULT}; dpkg -i bin/*.deb; {BOOT_ONCE.format(ours)}",
         [image, deb.tools_package()])

    running, text = boot("try", "padata-status; dmesg | grep ' init: '\n"
                                "bench-deferred-init.sh record")
    if running != ours:
        raise Failure(f"GRUB booted {running} instead of {ours}")
    if not re.search(r"node 1 deferred init: .*memory init: ", text, re.S):
        raise Failure(f"{name} did not log its deferred init and its phases")
    if boot("end-the-trial", f"{END_TRIAL}; {BOOT_ONCE.format(ours)}")[0] != debians:
        raise Failure(f"the boot after the trial was not one of {debians}")
    yield

    boot("go-back", BOOT_ONCE.format(debians))
    before, _ = boot("remove", f"dpkg --purge {name} {package.TOOLS}")
    after, left = boot("look", "ls /boot /lib/modules; cat /boot/grub/grub.cfg")
    if {before, after} != {debians} or "padata" in left:
        raise Failure(f"removing {name} did not lead back to {debians}")


def run_selftests() -> None:
    """Cases may skip, as this is not a machine made for them."""
    steady = guest.accel() != "kvm"
    _, text = boot("test", f"{BECOME_IDLE}{guest.STEADY}"
                   f"/{package.SELFTESTS}/run_kselftest.sh || true", (),
                   *(STEADY_CLOCK if steady else ()), icount=steady)
    ran = re.findall(r"^# selftests: padata: (\w+)$(.*?)^(not )?ok ", text, re.S | re.M)
    passed = re.findall(r"^# ok \d+ (?!.*SKIP)", text, re.M)
    skipped = re.findall(r"^# ok \d+ .*SKIP", text, re.M)
    print(f"    {len(passed)} cases passed, {len(skipped)} skipped")
    if len(ran) != len(programs.selftest_names()) or len(passed) <= len(skipped):
        raise Failure("too few of the installed selftests ran")

    for program, lines, failed in ran:
        if failed:
            raise Failure(f"the installed {program} did not pass:\n{lines}")


def small() -> None:
    with installed(deb.kernel_packages(None)[0]):
        _, text = boot("test", "padata-teardown munmap 4k 256; grep unmap_parallel /proc/vmstat")
        if not re.search(r"^unmap_parallel [1-9]", text, re.M):
            raise Failure("the small kernel unmapped nothing in parallel")


def debian() -> None:
    if not (DEBIAN / "config").exists():
        fresh_disk()
    with installed(deb.kernel_packages(trimmed_config())[0]):
        run_selftests()
