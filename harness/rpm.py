"""make rpm: the packages of make deb, for distributions that use RPM."""

import shutil
import tempfile
from pathlib import Path

from . import arch, package, series, tree
from .common import BUILD, logged

OUT = BUILD / "rpm"

# Nothing is to be stripped: the programs are static, and may be those of a cross build.
SPEC = """\
%global __os_install_post %{{nil}}
%global _build_id_links none
Name: {name}
Epoch: {epoch}
Version: {version}
Release: 1
Summary: {summary}
License: GPL-2.0-only
AutoReqProv: no

%description
{summary}.

%install
cp -a %{{_topdir}}/root/. %{{buildroot}}

%files
%defattr(-, root, root)
{files}
"""


def architecture() -> str:
    return arch.current().name.replace("arm64", "aarch64")


def pack(root: Path, name: str, version: str, summary: str, *files: str, epoch: int = 0) -> Path:
    """The folder is named root, and is alone in its parent."""
    spec = root.parent / "package.spec"
    spec.write_text(SPEC.format(name=name, epoch=epoch, version=version, summary=summary,
                                files="\n".join(files)))
    logged(f"Packing {name}", f"rpm-{name}", ["rpmbuild", "-bb", "--target",
           f"{architecture()}-linux", "--define", f"_topdir {root.parent}", spec])
    path, = root.parent.glob("RPMS/*/*.rpm")
    return path.replace(OUT / path.name)


def symbols_package(built: package.Kernel, release: str) -> Path:
    """Kbuild's own depends on the base and on rpm's version. Modules keep their symbols."""
    name = f"usr/lib/debug/lib/modules/{release}/vmlinux"
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        root = Path(scratch, "root")
        (root / name).parent.mkdir(parents=True)
        shutil.copy(built.out / "vmlinux", root / name)
        return pack(root, "kernel-debuginfo", release.replace("-", "_"),
                    "The kernel's debug symbols, for kdump", f"/{name}")


def kernel_packages(theirs: dict[str, str] | None) -> list[Path]:
    """The kernel, what builds modules for it, which a cross build cannot make, and its symbols."""
    built = package.configured(tree.patched(), theirs, OUT)
    made = built.out / "rpmbuild/RPMS"
    shutil.rmtree(made, ignore_errors=True)
    # Kbuild takes any CC but the host's, even ccache with it, for a cross compiler.
    devel = "--without=devel" if arch.current().cross else ""
    release = built.make(f"rpm-no-devel={devel}", "RPMOPTS=--without=debuginfo", "binrpm-pkg")

    # kernel-headers would replace the distribution's own, and the series changes nothing in it.
    ending = f"{release.replace('-', '_')}-*.{architecture()}.rpm"
    for old in OUT.glob(f"kernel*-{ending}"):
        old.unlink()
    packages = [path.replace(OUT / path.name) for kind in ("kernel", "kernel-devel")
                for path in made.glob(f"*/{kind}-{ending}")]
    return packages + ([symbols_package(built, release)] if built.has_debug_info else [])


def tools_package() -> Path:
    with package.tools() as root:
        return pack(root, package.TOOLS, series.VERSION, package.SUMMARY, "/usr/bin/*",
                    f"/usr/lib/{package.TOOLS}", f"%license /{package.LICENCE}",
                    epoch=package.EPOCH)


def main() -> None:
    package.announce([*kernel_packages(package.users_config()), tools_package()])
