"""Boot a kernel in QEMU, run a shell script in it, and judge how that went."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import arch, kernel, programs, qemu
from .common import BUILD, LOGS, ROOT, Failure, environment, output
from .disk import as_drive

TROUBLE = re.compile(
    r"(WARNING:|BUG:|Oops|Kernel panic|Bad page|bad page|"
    r"detected (expedited )?stall|blocked for more than|blocked in I/O|page allocation failure).*")

# A test that has failed, and what kselftest's harness says of the cause.
FAILED_TEST = re.compile(r"^[# ]*not ok|:Expected |Test (terminated|exited) ")

# For the selftests: nothing else runs, so they can ask more of helpers and counters.
STEADY = "export PADATA_TEST_STEADY=1\n"

# For jobs. The first zram device is swap, and the second a disk with ext4.
SWAP = """
    echo 2G >/sys/block/zram0/disksize
    mkswap /dev/zram0 >/dev/null
    swapon /dev/zram0
"""
DISK = """
    cat /sys/class/zram-control/hot_add >/dev/null
    echo 3G >/sys/block/zram1/disksize
    mke2fs -b 4096 -i 4194304 /dev/zram1 >/dev/null
"""

KSM = """
    echo 400 >/sys/kernel/mm/ksm/pages_to_scan
    echo 1 >/sys/kernel/mm/ksm/run
"""

# At nice 19 it waits 68 times as long as it has run, maybe in an RCU read section.
# A busy guest on a slow emulator makes that a stall.
RENICE_KHUGEPAGED = """
    [ ! -d /sys/kernel/mm/transparent_hugepage ] || renice 0 -p "$(pidof khugepaged)"
"""

# Other people's tests are too small for helpers otherwise. A stock kernel has none of these.
LOWEST_FLOORS = """
    if [ -e /sys/kernel/debug/unmap_min_pages ]; then
        echo 64 >/sys/kernel/debug/unmap_min_pages
        echo 1 >/sys/kernel/debug/release_bulk_min_pages
        echo 640 >/sys/kernel/debug/populate_min_pages
        echo 1 >/sys/kernel/debug/fork_min_pages
    fi
"""

# A device behind an IOMMU, and what gives it to VFIO.
VFIO_MACHINE = (*arch.current().iommu, "-device", "edu,addr=04.0,dma_mask=0xffffffffff")
VFIO = """
    export PADATA_TEST_VFIO=0000:00:04.0
    echo 1234 11e8 >/sys/bus/pci/drivers/vfio-pci/new_id
"""
# These need programs.iproute2(), whose libraries are in /bin like every program.
SOFT_ROCE = """
    [ -e /sys/class/net/dummy0 ] || ip link add dummy0 type dummy
    ld-linux-x86-64.so.2 --library-path /bin /bin/rdma link add rxe0 type rxe netdev dummy0
"""
VDPA = """
    ld-linux-x86-64.so.2 --library-path /bin /bin/vdpa dev add name vdpa0 mgmtdev vdpasim_blk
    export PADATA_TEST_VDPA=/dev/vhost-vdpa-0
"""
# Otherwise the simulator pins nothing, takes few ranges, and sets them all up again for each.
VDPA_CMDLINE = ("vdpa_sim.use_va=0 vdpa_sim.batch_mapping=0 vdpa_sim.max_iotlb_entries=1000000 "
                "vhost_vdpa.max_iotlb_entries=1000000")

# QEMU refuses to turn on XSAVE, which protection keys need, without XSAVEOPT.
NEWER_CPU = ("-cpu", "qemu64,+pdpe1gb,+xsave,+xsaveopt,+pku")


def bind_seed(kind: str, mode: str, driver: str, region: str = "0") -> str:
    """In /sys/bus/nd/devices, give a region's namespace to its spare device, which is then $seed.

    Its number is 1 if the namespace's probe held 0 while it was made.
    """
    return f"""
        until seed=$(cat region{region}/{kind}_seed) && [ -e ./$seed/uuid ]; do sleep 0.2; done
        cat /proc/sys/kernel/random/uuid >$seed/uuid
        echo {mode} >$seed/mode
        echo namespace{region}.0 >$seed/namespace
        echo $seed >../drivers/{driver}/bind
    """


@dataclass(frozen=True)
class Node:
    cpus: int
    mib: int


@dataclass(frozen=True)
class Boot:
    """What to boot, on which machine, and what to run there."""

    name: str
    kernel: Path
    nodes: Sequence[Node]
    job: str = ""
    cmdline: str = ""
    programs: Sequence[Path] = ()
    # Make a guest nanosecond one instruction, summed over all CPUs. They then take
    # turns by that clock, so nothing in the guest depends on how busy the host is.
    icount: bool = False
    qemu_args: Sequence[str] = ()
    timeout: int = 300
    # The start of a kind of warning that the caller judges for itself.
    tolerated: str | None = None
    # An image to boot instead of the kernel. The initramfs is then its second disk.
    disk: Path | None = None
    # The host takes all its memory beforehand, so that no first touch of a page is timed.
    backed: bool = False

    @property
    def console_log(self) -> Path:
        return LOGS / f"{self.name}{arch.current().suffix}.console.log"

    @property
    def output_log(self) -> Path:
        return LOGS / f"{self.name}{arch.current().suffix}.output.log"

    def failure(self, cause: str) -> Failure:
        return Failure(f"guest {self.name} {cause}\n"
                       f"The logs are {self.console_log} and {self.output_log}")


@dataclass(frozen=True)
class Result:
    console: str
    output: str
    qemu_output: str = ""


def accel() -> str:
    """Emulation, unless the user asks otherwise. Never probed for."""
    name = os.environ.get("ACCEL", "").strip().lower() or "tcg"
    if name not in ("tcg", "kvm"):
        raise Failure(f"ACCEL={name} is neither tcg nor kvm")
    if name == "kvm" and arch.current() != arch.X86_64:
        raise Failure("ACCEL=kvm is only for x86-64 guests")
    return name


def machine_args(boot: Boot) -> list[str]:
    if boot.icount:
        args = ["-accel", "tcg", "-icount", "shift=0,sleep=off", "-cpu", arch.current().cpu]
    elif accel() == "kvm" and "-plugin" not in boot.qemu_args:
        args = ["-accel", "kvm", "-cpu", "host,la57=off"]
    else:
        args = ["-accel", "tcg,thread=multi", "-cpu", arch.current().cpu]

    # x86 warns if the cores of one socket are on different nodes.
    cpus = sum(node.cpus for node in boot.nodes)
    sockets = sum(1 for node in boot.nodes if node.cpus)
    args += ["-smp", f"{cpus},sockets={sockets}",
             "-m", f"{sum(node.mib for node in boot.nodes)}M"]

    backing = "prealloc=on" if boot.backed else "reserve=off"
    first = 0
    for nid, node in enumerate(boot.nodes):
        spec = f"node,nodeid={nid}"
        if node.mib:
            args += ["-object", f"memory-backend-ram,id=node{nid},size={node.mib}M,{backing}"]
            spec += f",memdev=node{nid}"
        if node.cpus:
            spec += f",cpus={first}-{first + node.cpus - 1}"
        args += ["-numa", spec]
        first += node.cpus
    return args


def initramfs(boot: Boot, scratch: Path) -> Path:
    root = scratch / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(ROOT / "harness/init.sh", root / "init")
    for program in (programs.busybox(), *boot.programs):
        shutil.copy(program, root / "bin")
    (root / "job").write_text(boot.job)
    archive = scratch / "initramfs.cpio"
    output(["cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive], cwd=root,
           stdin="".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*"))))
    return archive


def boot_args(boot: Boot, archive: Path) -> list[str | Path]:
    if boot.disk:
        return [*as_drive(boot.disk), *as_drive(archive)]
    return ["-kernel", kernel.image(boot.kernel), "-initrd", archive,
            "-append", f"{arch.current().cmdline} oops=panic panic=-1 {boot.cmdline}"]


@contextlib.contextmanager
def started(boot: Boot) -> Iterator[subprocess.Popen[str]]:
    """QEMU, running. It is killed on the way out."""
    LOGS.mkdir(parents=True, exist_ok=True)
    for log in (boot.console_log, boot.output_log):
        log.write_text("")
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        command: list[str | Path] = [
            qemu.program(), "-nodefaults", "-no-user-config", "-display", "none",
            "-no-reboot", *machine_args(boot), "-serial", f"file:{boot.console_log}",
            "-chardev", f"file,id=output,path={str(boot.output_log).replace(',', ',,')}",
            *arch.current().machine, *boot.qemu_args,
            *boot_args(boot, initramfs(boot, Path(scratch)))]
        with subprocess.Popen(command, env=environment(), text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()


def result(boot: Boot) -> Result:
    """What the guest has printed, if its kernel has not complained."""
    console = boot.console_log.read_text(errors="replace")
    for trouble in TROUBLE.finditer(console):
        if not (boot.tolerated and trouble[0].startswith(boot.tolerated)):
            raise boot.failure(f"warned: {trouble[0]}")
    return Result(console, boot.output_log.read_text(errors="replace"))


def finished(boot: Boot) -> Result:
    """The same, if its job has succeeded too."""
    done = result(boot)
    text, _, status = done.output.rpartition("guest: job exited with status ")
    if status.strip() != "0":
        lines = done.output.splitlines()
        shown = list(filter(FAILED_TEST.search, lines)) or lines[-5:]
        raise boot.failure("did not succeed:\n" + "\n".join(shown))
    return Result(done.console, text)


def run(boot: Boot) -> Result:
    """Boot, and fail unless the job succeeded and the kernel stayed quiet."""
    with started(boot) as process:
        try:
            printed, errors = process.communicate(timeout=boot.timeout)
        except subprocess.TimeoutExpired:
            result(boot)
            raise boot.failure(f"did not finish in {boot.timeout} s") from None
    if process.returncode:
        raise boot.failure(f"could not run, QEMU status {process.returncode}: {errors.strip()}")
    return replace(finished(boot), qemu_output=printed)
