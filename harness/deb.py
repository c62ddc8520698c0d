"""make deb: packages of the patched kernel, and of the tests and benchmarks for it."""

from pathlib import Path

from . import arch, bases, package, series, source, tree
from .common import BUILD, output

OUT = BUILD / "deb"


def architecture() -> str:
    return arch.current().name.replace("x86_64", "amd64")


def source_for(theirs: dict[str, str] | None) -> Path:
    """A kernel that is to replace Debian's own keeps its fixes, and the options that they add."""
    src = tree.patched()
    if theirs and bases.CURRENT.debian_pin in bases.PINS and tree.is_pinned():
        return tree.on_debian()
    return src


def kernel_packages(theirs: dict[str, str] | None) -> list[Path]:
    """The image, its headers and its symbols. A cross build lacks the libraries for headers."""
    built = package.configured(source_for(theirs), theirs, OUT)
    without = ["nokerneldbg"] * (not built.has_debug_info) + ["nokernelheaders"] * bool(
        arch.current().cross)
    profiles = " ".join(f"pkg.linux-upstream.{name}" for name in without)
    version = f"{source.version_of(built.src)}+padata{series.VERSION}-1"
    release = built.make(f"DEB_BUILD_PROFILES={profiles}", f"KDEB_PKGVERSION={version}",
                         "bindeb-pkg")

    # linux-libc-dev would replace Debian's own, and the series changes nothing in it.
    packages = [path.replace(OUT / path.name)
                for name in (f"image-{release}", f"headers-{release}", f"image-{release}-dbg")
                for path in built.src.parent.glob(f"linux-{name}_{version}_{architecture()}.deb")]
    for rest in built.src.parent.glob("linux-*_*"):
        rest.unlink()
    return packages


def tools_package() -> Path:
    path = OUT / f"{package.TOOLS}_{series.VERSION}_{architecture()}.deb"
    with package.tools() as root:
        (root / "DEBIAN").mkdir()
        (root / "DEBIAN/control").write_text(
            f"Package: {package.TOOLS}\nVersion: {package.EPOCH}:{series.VERSION}\n"
            f"Architecture: {architecture()}\nMaintainer: {series.AUTHOR['GIT_AUTHOR_NAME']} "
            f"<{series.AUTHOR['GIT_AUTHOR_EMAIL']}>\nSuggests: gnuplot-nox\n"
            f"Description: {package.SUMMARY}\n")
        output(["chmod", "-R", "u=rwX,go=rX", root / "DEBIAN"])
        output(["dpkg-deb", "--root-owner-group", "--build", root, path])
    return path


def main() -> None:
    package.announce([*kernel_packages(package.users_config()), tools_package()])
