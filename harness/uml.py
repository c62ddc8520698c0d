"""Build and boot User-Mode Linux, which runs the kernel's mm code on the host's own CPUs."""

import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from . import guest, kernel, series, tree
from .common import BUILD, LOGS, ROOT, Failure, environment
from .series import git

PATCH = ROOT / "harness/uml.patch"
# UML has no hugetlbfs.
LACKS = "CONFIG_PARALLEL_FALLOCATE"

# Its memory is a file in $TMPDIR. Huge pages there stand in for those of x86's direct map.
ON_HUGE_PAGES = ("unshare", "--user", "--map-root-user", "--mount",
                 "sh", "-c", 'mount -t tmpfs -o huge=always,size=100% uml "$TMPDIR" && exec "$@"',
                 "sh")


@functools.cache
def build(stock: bool) -> Path:
    rev = git(tree.patched(), "rev-parse", "base" if stock else "HEAD").strip()
    src = tree.at_commit(series.commit(tree.PATCHED, rev, [series.Patch.load(PATCH)]),
                         tree.UML_STOCK if stock else tree.UML_PATCHED)
    wanted = kernel.options((kernel.CONFIGS / "uml.config").read_text())
    if not stock:
        wanted |= {name: value for name, value in kernel.series_options().items() if name != LACKS}
    kernel.configure(src, "um", wanted, "ARCH=um")
    kernel.make(f"Building the {src.parent.name} kernel", src, "um", "ARCH=um", "vmlinux")
    return src.parent / "um"


def on_cpus(count: int) -> list[str]:
    """A prefix for a command, so that it keeps to the same CPUs."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < count:
        raise Failure(f"this needs {count} CPUs, and may use only {len(cpus)}")
    return ["taskset", "--cpu-list", ",".join(map(str, cpus[-count:]))]


def run(boot: guest.Boot) -> guest.Result:
    """As guest.run(), for a machine of one node."""
    (node,) = boot.nodes
    LOGS.mkdir(parents=True, exist_ok=True)
    with (tempfile.TemporaryDirectory(dir=BUILD) as scratch,
          boot.console_log.open("w") as console, boot.output_log.open("w") as output):
        memory = Path(scratch, "memory")
        memory.mkdir()
        command: list[str | Path] = [
            *ON_HUGE_PAGES, *on_cpus(node.cpus), boot.kernel / "vmlinux", "seccomp=on",
            f"ncpus={node.cpus}", f"mem={node.mib}M", f"uml_dir={memory}",
            f"initrd={guest.initramfs(boot, Path(scratch))}", "con=null", "ssl=null",
            "ssl0=null,fd:1", f"ssl1=null,fd:{output.fileno()}", "console=ttyS0", "END=poweroff",
            *boot.cmdline.split()]
        # It has a host process for each of its own.
        with subprocess.Popen(command, env=environment({"TMPDIR": str(memory)}),
                              stdin=subprocess.DEVNULL, stdout=console, stderr=console,
                              pass_fds=[output.fileno()], start_new_session=True) as process:
            try:
                process.wait(boot.timeout)
            except subprocess.TimeoutExpired:
                raise boot.failure(f"did not finish in {boot.timeout} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
    return guest.finished(boot)
