"""Recognise and copy a kernel's source."""

import os
import shutil
from pathlib import Path

from . import bases, series
from .common import Failure, logged, step

VERSION = bases.CURRENT.version


def users_kernel() -> Path | None:
    """The path in KERNEL=, if there is one."""
    name = os.environ.get("KERNEL")
    if not name:
        return None
    path = Path(os.path.expanduser(name)).resolve()
    if not path.exists():
        raise Failure(f"KERNEL={name} does not exist")
    return path


def version_of(tree: Path, shown: Path | None = None) -> str:
    if not (version := bases.version_in(tree)):
        raise Failure(f"{shown or tree} is not the top of a Linux source tree")
    return version


def base_of(tree: Path, shown: Path) -> bases.Base:
    version = version_of(tree, shown)
    for base in bases.ALL:
        if base.covers(version):
            return base
    oldest = ", ".join(base.oldest for base in bases.ALL)
    raise Failure(f"{shown} is Linux {version}, but the series is for {oldest} and later "
                  "releases of those lines")


def check_base(tree: Path, shown: Path) -> None:
    if (base := base_of(tree, shown)) != bases.CURRENT:
        raise Failure(f"{shown} is Linux {base.name}, not {bases.CURRENT.name}; "
                      f"use BASE={base.name}")


def check_unpatched_base(tree: Path, shown: Path) -> None:
    check_base(tree, shown)
    if any((tree / name).exists() for name in series.our_files()):
        raise Failure(f"{shown} is already patched with this series")


def unpack(tarball: Path, target: Path) -> None:
    target.mkdir(parents=True)
    logged(f"Unpacking {tarball.name}", "unpack",
           ["tar", "--force-local", "-xf", tarball, "--strip-components=1",
            "--no-same-owner", "-C", target])


def copy_kernel(origin: Path, target: Path) -> None:
    """Put a clean copy of the base kernel, from a tree or tarball, at target."""
    if origin.is_dir():
        check_unpatched_base(origin, origin)
        step(f"Copying {origin}")
        shutil.copytree(origin, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        logged("Cleaning the copy", "mrproper", ["make", "mrproper"], cwd=target)
    else:
        unpack(origin, target)
        check_unpatched_base(target, origin)
