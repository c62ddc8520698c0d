"""Look into the packages that no image here can install: RPMs, and those for arm64."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from . import arch, deb, guest, package, rpm as rpms
from .common import BUILD, Failure, output, step


def expect(path: Path, text: str, *patterns: str) -> None:
    for pattern in patterns:
        if not re.search(pattern, text, re.M):
            raise Failure(f"{path} has nothing like '{pattern}'")


def unpack(packages: Iterable[Path], root: Path) -> None:
    """Into a folder that a guest can boot from."""
    for path in packages:
        output(["dpkg-deb", "-x", path, root] if path.suffix == ".deb" else
               ["bsdtar", "-xf", path, "-C", root])
    packed, = root.rglob("vmlinuz*")
    (root / arch.current().image).parent.mkdir(parents=True)
    packed.rename(root / arch.current().image)


def check_files(image: Path, tools: Path) -> None:
    """Boot the kernel that is in the package, and ask the packed status command about it."""
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        root = Path(scratch)
        unpack((image, tools), root)

        step(f"Booting the kernel in {image.name}")
        result = guest.run(guest.Boot(
            "packed", root, [guest.Node(2, 2048)] * 2,
            "padata-teardown munmap 4k 256; padata-status; grep unmap_parallel /proc/vmstat",
            programs=list(root.glob("usr/bin/padata-*")), icount=True))
        expect(image, result.console, "Linux version .*-padata", "deferred init: .* 2 threads")
        expect(image, result.output, "^unmap_parallel [1-9]")
        if not (root / package.SELFTESTS / "padata/unmap_test").exists():
            raise Failure(f"{tools} has no selftests")


def rpm() -> None:
    image, *devel = rpms.kernel_packages(None)
    release = output(["rpm", "-qp", "--qf", "%{VERSION}", image]).replace("_", "-")
    modules = f"/lib/modules/{re.escape(release)}"
    expect(image, output(["rpm", "-qpl", image]),
           *(f"^{modules}/{name}$" for name in ("vmlinuz", "config", "System.map")),
           f"^/boot/vmlinuz-{release}$")
    expect(image, output(["rpm", "-qp", "--scripts", image]),
           f"kernel-install add {release} {modules}/vmlinuz", f"kernel-install remove {release}",
           f"depmod {release}")
    if not arch.current().cross:
        expect(image, "".join(output(["rpm", "-qpl", path]) for path in devel),
               f"^/usr/src/kernels/{release}/include/linux/padata_mt.h$")
    check_files(image, rpms.tools_package())


def cross_built() -> None:
    image, = deb.kernel_packages(None)
    expect(image, output(["dpkg-deb", "-f", image]), f"^Architecture: {deb.architecture()}$")
    check_files(image, deb.tools_package())
    rpm()
