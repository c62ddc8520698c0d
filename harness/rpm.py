"""make rpm: the packages of make deb, for distributions that use RPM."""

import shutil
from pathlib import Path

from . import arch, package, series, tree
from .common import BUILD, logged

OUT = BUILD / "rpm"

# The programs are static, and the host's tools could not strip those of a cross build.
TOOLS_SPEC = f"""\
%global __os_install_post %{{nil}}
%global _build_id_links none
Name: {package.TOOLS}
Epoch: {package.EPOCH}
Version: {series.VERSION}
Release: 1
Summary: {package.SUMMARY}
License: GPL-2.0-only
AutoReqProv: no

%description
{package.SUMMARY}.

%install
cp -a %{{_topdir}}/root/. %{{buildroot}}

%files
%defattr(-, root, root)
/usr/bin/*
/usr/lib/{package.TOOLS}
%license /{package.LICENCE}
"""


def architecture() -> str:
    return arch.current().name.replace("arm64", "aarch64")


def kernel_packages(theirs: dict[str, str] | None) -> list[Path]:
    """The kernel, and then what builds modules for it. A cross build cannot make that."""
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
    return [path.replace(OUT / path.name) for kind in ("kernel", "kernel-devel")
            for path in made.glob(f"*/{kind}-{ending}")]


def tools_package() -> Path:
    with package.tools() as root:
        (root.parent / "tools.spec").write_text(TOOLS_SPEC)
        logged("Packing the tools", "rpm-tools",
               ["rpmbuild", "-bb", "--target", f"{architecture()}-linux", "--define",
                f"_topdir {root.parent}", root.parent / "tools.spec"])
        path, = root.parent.glob("RPMS/*/*.rpm")
        return path.replace(OUT / path.name)


def main() -> None:
    package.announce([*kernel_packages(package.users_config()), tools_package()])
