"""Get files from Debian, without root and without touching the system's apt sources."""

import hashlib
import http.client
import shutil
import tempfile
import urllib.request
from pathlib import Path

from .bases import PINS
from .common import SHARED, Failure, logged, output, step

DOWNLOADS = SHARED / "downloads"

# It keeps every file that Debian has published, under its SHA-1.
SNAPSHOT = "https://snapshot.debian.org/file"
SILENT_SECONDS = 60


def mirror(suite: str = "") -> str:
    label = "Debian-Security" if suite.endswith("-security") else "Debian"
    mirrors = output(["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"])
    return (mirrors.split() or [f"https://deb.debian.org/{label.lower()}"])[0]


def private_apt(directory: Path, kind: str, *suites: str, options: tuple[str, ...] = ()
                ) -> list[str]:
    """An apt-get that has its sources and its state in this directory."""
    for name in ("lists/partial", "cache/archives/partial", "parts"):
        (directory / name).mkdir(parents=True)
    (directory / "sources.list").write_text(
        "".join(f"{kind} {mirror(suite)} {suite} main\n" for suite in suites))
    apt = ["apt-get", "-o", f"Dir::Etc::SourceList={directory}/sources.list",
           "-o", f"Dir::Etc::SourceParts={directory}/parts",
           "-o", f"Dir::State::Lists={directory}/lists",
           "-o", f"Dir::Cache={directory}/cache", "-o", "Debug::NoLocking=1", *options]
    logged(f"Reading Debian's {suites[-1]} index", f"{suites[-1]}-index",
           [*apt, "--error-on=any", "update"])
    return apt


def from_suite(package: str, directory: Path) -> None:
    pin = PINS[package]
    # The pinned checksum vouches for the tarball, so an older keyring or index will do.
    apt = private_apt(directory, "deb-src [trusted=yes check-valid-until=no]", pin["suite"])
    logged(f"Downloading {pin['tarball']}", f"{package}-download",
           [*apt, "source", "--download-only",
            f"{pin.get('package', package)}={pin['package_version']}"], cwd=directory)


def from_snapshot(package: str, directory: Path) -> None:
    pin = PINS[package]
    step(f"Downloading {pin['tarball']} from Debian's snapshot archive")
    with (urllib.request.urlopen(f"{SNAPSHOT}/{pin['sha1']}", timeout=SILENT_SECONDS) as reply,
          (directory / pin["tarball"]).open("wb") as file):
        shutil.copyfileobj(reply, file)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tarball(package: str) -> Path:
    """A pinned source package's tarball. Its checksum is verified every time."""
    pin = PINS[package]
    path = DOWNLOADS / pin["tarball"]
    if path.exists():
        if sha256(path) == pin["sha256"]:
            return path
        step(f"{path} is damaged or incomplete; downloading it again")
        path.unlink()

    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    causes = ""
    for place, fetch in (("apt", from_suite), ("Debian's snapshot archive", from_snapshot)):
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
            try:
                fetch(package, Path(scratch))
                fetched = Path(scratch, path.name)
                if (actual := sha256(fetched)) != pin["sha256"]:
                    raise Failure(f"its checksum was {actual}, and it was thrown away")
                return fetched.rename(path)
            except (Failure, OSError, http.client.HTTPException) as cause:
                causes += f"From {place}: {cause}\n"

    advice = f"Put that file, with SHA-256 {pin['sha256']}, in {DOWNLOADS}."
    if package.startswith("linux"):
        advice += (f"\nOr get Linux {pin['version']} from kernel.org, and pass its tarball or "
                   f"tree: KERNEL=/path/to/linux-{pin['version']}.tar.xz")
    raise Failure(f"{path.name} could not be downloaded.\n{causes}{advice}")


def unpacked(name: str, kind: str, suites: tuple[str, ...], *request: str,
             options: tuple[str, ...] = ()) -> Path:
    """The files of the binary packages that this apt-get command downloads."""
    target = DOWNLOADS / name
    if not target.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as directory:
            scratch = Path(directory)
            logged(f"Downloading {name}", f"{name}-download",
                   [*private_apt(scratch, kind, *suites, options=options), *request], cwd=scratch)
            for package in scratch.rglob("*.deb"):
                output(["dpkg-deb", "-x", package, scratch / "files"])
            try:
                (scratch / "files").rename(target)
            except OSError:
                # Another process may have been quicker.
                if not target.exists():
                    raise
    return target


def foreign_package(package: str, architecture: str) -> Path:
    return unpacked(f"{package}-{architecture}", f"deb [arch={architecture}]", ("bookworm",),
                    "download", f"{package}:{architecture}",
                    options=("-o", f"APT::Architectures::={architecture}"))


def with_dependencies(name: str, *packages: str) -> Path:
    """These packages for x86-64, and all that they depend on."""
    return unpacked(name, "deb [arch=amd64]", ("bookworm",), "install", "-y", "--download-only",
                    "--no-install-recommends", *packages,
                    options=("-o", "Dir::State::status=/dev/null", "-o", "APT::Architecture=amd64"))


def backport(package: str) -> Path:
    """A package from bookworm-backports, with what it needs and this machine lacks."""
    return unpacked(package, "deb", ("bookworm", "bookworm-backports"), "install", "-y",
                    "--download-only", "--no-install-recommends", "-t", "bookworm-backports",
                    package)
