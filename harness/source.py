"""Get the pinned sources, or the user's own copy of the kernel."""

import configparser
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from .common import BUILD, ROOT, Failure, logged, output, step

PINS = configparser.ConfigParser()
PINS.read(ROOT / "harness/base.ini")
VERSION = PINS["linux"]["version"]
OLDEST = PINS["linux"]["oldest_version"]
DOWNLOADS = BUILD / "downloads"


def users_kernel() -> Path | None:
    """The path in KERNEL=, if there is one."""
    name = os.environ.get("KERNEL")
    if not name:
        return None
    path = Path(os.path.expanduser(name)).resolve()
    if not path.exists():
        raise Failure(f"KERNEL={name} does not exist")
    return path


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def check_unpatched_base(tree: Path, shown: Path) -> None:
    """Refuse a tree that the series is not meant for."""
    makefile = tree / "Makefile"
    text = makefile.read_text(errors="replace") if makefile.is_file() else ""
    found = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)\nSUBLEVEL = (\d+)$", text, re.M)
    if not found:
        raise Failure(f"{shown} is not the top of a Linux source tree")
    version = ".".join(found.groups())
    if not release(OLDEST) <= release(version) <= release(VERSION):
        raise Failure(f"{shown} is Linux {version}, but the series is for {OLDEST} to {VERSION}")
    if (tree / "kernel/padata_mt/job.c").exists():
        raise Failure(f"{shown} is already patched with this series")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def mirror() -> str:
    mirrors = output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
    return (mirrors.split() or ["https://deb.debian.org/debian"])[0]


def private_apt(directory: Path, kind: str, suite: str, *options: str) -> list[str]:
    """An apt-get that needs no root, as it has its state in this directory."""
    for name in ("lists/partial", "cache/archives/partial", "parts"):
        (directory / name).mkdir(parents=True)
    (directory / "sources.list").write_text(f"{kind} {mirror()} {suite} main\n")
    apt = ["apt-get", "-o", f"Dir::Etc::SourceList={directory}/sources.list",
           "-o", f"Dir::Etc::SourceParts={directory}/parts",
           "-o", f"Dir::State::Lists={directory}/lists",
           "-o", f"Dir::Cache={directory}/cache", *options]
    logged(f"Reading Debian's {suite} index", f"{suite}-index", [*apt, "--error-on=any", "update"])
    return apt


def apt_source(package: str, directory: Path) -> None:
    pin = PINS[package]
    # The pinned checksum vouches for the tarball, so an older keyring or index will do.
    apt = private_apt(directory, "deb-src [trusted=yes check-valid-until=no]", pin["suite"])
    logged(f"Downloading {package} {pin['version']}", f"{package}-download",
           [*apt, "source", "--download-only", f"{package}={pin['package_version']}"],
           cwd=directory)


def foreign_package(package: str, architecture: str) -> Path:
    """The files of a Debian package for another architecture."""
    target = DOWNLOADS / f"{package}-{architecture}"
    if not target.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as name:
            scratch = Path(name)
            apt = private_apt(scratch, f"deb [arch={architecture}]", "bookworm",
                              "-o", f"APT::Architectures::={architecture}")
            logged(f"Downloading {package} for {architecture}", f"{package}-download",
                   [*apt, "download", f"{package}:{architecture}"], cwd=scratch)
            output(["dpkg-deb", "-x", *scratch.glob("*.deb"), scratch / "files"])
            (scratch / "files").rename(target)
    return target


def download(package: str) -> Path:
    """The package's tarball. Its checksum is verified every time."""
    pin = PINS[package]
    tarball = DOWNLOADS / pin["tarball"]
    if tarball.exists():
        if sha256(tarball) == pin["sha256"]:
            return tarball
        step(f"{tarball} is damaged or incomplete; downloading it again")
        tarball.unlink()

    if not shutil.which("apt-get"):
        raise Failure(f"downloading {package} needs apt-get; put Debian's {pin['tarball']} "
                      f"in {DOWNLOADS}, or name a kernel of your own with KERNEL=")
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        apt_source(package, Path(scratch))
        fetched = Path(scratch, pin["tarball"])
        actual = sha256(fetched)
        if actual != pin["sha256"]:
            raise Failure(f"the downloaded {fetched.name} has checksum {actual}, "
                          f"not {pin['sha256']}, and was thrown away")
        fetched.rename(tarball)
    return tarball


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
